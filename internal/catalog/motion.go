package catalog

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/wcs"
)

// The columns of proper motion, paired by index, and of the positions' epoch.
var (
	motionRANames  = []string{"PMRA", "PMRA", "PM_RA_COSDEC", "PM_RA"}
	motionDecNames = []string{"PMDEC", "PMDE", "PM_DEC", "PM_DEC"}
	epochNames     = []string{"REF_EPOCH", "EPOCH"}
)

// properMotion moves a table's sky positions to the date of the exposure.
type properMotion struct {
	ra, dec, epoch *table.Column // ra includes the factor cos δ
	arcsecPerUnit  float64
	defaultEpoch   float64 // a Julian year, or 0 to take the column
	observedYear   float64
}

func convertMJDToYear(mjd float64) float64 { return 2000 + (mjd-51544.5)/365.25 }

// FindObservationYear returns the date of an exposure as a Julian year, or 0 if its header has none.
func FindObservationYear(header fits.Header) float64 {
	const minMJD, maxMJD = 15_000, 100_000 // 1900 to 2132
	for _, key := range []string{"MJD-AVG", "MJD-OBS", "MJD_OBS", "MJDOBS", "EXPSTART", "OBSMJD", "MJD"} {
		if mjd := header.FloatOr(key, 0); mjd > minMJD && mjd < maxMJD {
			return convertMJDToYear(mjd)
		}
	}
	text := header.Text("DATE-OBS")
	date, err := time.Parse(time.DateOnly, text[:min(len(text), len(time.DateOnly))])
	if err != nil {
		return 0
	}
	const unixEpochMJD = 40587.5 // at noon, since the time of day is not read
	return convertMJDToYear(unixEpochMJD + float64(date.Unix())/86400)
}

// UseProperMotions makes the table give its sky positions for observedYear, if it has proper motions.
// The epoch of its positions is catalogEpoch or, if that is 0, a column's. It returns a note for the user, or "".
func (t *Table) UseProperMotions(observedYear, catalogEpoch float64) (note string, err error) {
	m := &properMotion{epoch: t.Column(epochNames...), defaultEpoch: catalogEpoch, observedYear: observedYear}
	m.ra, m.dec = t.findPair(motionRANames, motionDecNames)
	switch {
	case m.ra == nil || !t.HasSky():
		return "", nil
	case observedYear == 0:
		return t.Name + ": proper motions are not applied, since the image has neither MJD-OBS nor DATE-OBS", nil
	case m.epoch == nil && catalogEpoch == 0:
		return "", fmt.Errorf("%s: has proper motions, but no column REF_EPOCH; pass the year of its positions as InputOptions.Epoch: "+
			"2016 for Gaia DR3, or %.2f if they are already those of the exposure", t.Name, observedYear)
	}
	switch unit := strings.ToLower(m.ra.Unit); {
	case unit == "" || strings.HasPrefix(unit, "mas") || strings.HasPrefix(unit, "milliarcsec"):
		m.arcsecPerUnit = 1e-3
	case strings.HasPrefix(unit, "arcsec"):
		m.arcsecPerUnit = 1
	default:
		return "", fmt.Errorf("%s: %s is in %s; give proper motions in mas/yr", t.Name, m.ra.Name, m.ra.Unit)
	}
	t.motion = m
	return fmt.Sprintf("%s: positions are moved to %.2f by %s and %s", t.Name, observedYear, m.ra.Name, m.dec.Name), nil
}

// readSky returns a row's RA and Dec in degrees. A row without a proper motion keeps its position.
func (t *Table) readSky(row *table.Row) (ra, dec float64) {
	ra, dec = row.Degrees(t.RA, true), row.Degrees(t.Dec, false)
	m := t.motion
	if m == nil {
		return ra, dec
	}
	epoch := m.defaultEpoch
	if epoch == 0 {
		epoch = readEpoch(row, m.epoch)
	}
	scale := (m.observedYear - epoch) * m.arcsecPerUnit
	east, north := scale*row.Float(m.ra), scale*row.Float(m.dec)
	if math.IsNaN(ra + dec + east + north) {
		return ra, dec
	}
	return wcs.NewTangent(ra, dec).Deproject(-east, north).RADec()
}

// readEpoch reads a year, such as 2016.0 or J2016, a modified Julian date or a Julian date. Catalogues write 0 for none.
func readEpoch(row *table.Row, column *table.Column) float64 {
	const maxYear, mjdOffset = 3000, 2_400_000.5
	epoch, err := strconv.ParseFloat(strings.TrimPrefix(row.Text(column), "J"), 64)
	if err != nil {
		epoch = row.Float(column)
	}
	if epoch > maxYear {
		return convertMJDToYear(math.Mod(epoch, mjdOffset))
	}
	return cmp.Or(epoch, math.NaN())
}
