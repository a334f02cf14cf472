package modelfile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

// The tables of a series, and of a model that was taken from one.
const (
	exposuresTable     = "EXPOSURES"
	exposureChipsTable = "EXPOSURE_CHIPS" // NCHIPS rows for each exposure, in order
	modesTable         = "MODES"
	fieldChipsTable    = "FIELD_CHIPS"
)

func writeSeries(w *fits.Writer, c *Contents) error {
	if len(c.FieldChips) > 0 {
		return star.WriteChipTable(w, fieldChipsTable, c.FieldChips)
	}
	count := len(c.Exposures)
	if count == 0 {
		return nil
	}
	var chips []star.Chip
	var names, modeNames, units []string
	var chipCounts []int32
	var dates, zenithAngles, parallacticAngles []float64
	for _, e := range c.Exposures {
		pointing := cmp.Or(e.Pointing, &star.Pointing{ZenithAngleDeg: math.NaN(), ParallacticAngleDeg: math.NaN()})
		names, dates = append(names, e.Name), append(dates, e.MJD)
		zenithAngles, parallacticAngles = append(zenithAngles, pointing.ZenithAngleDeg), append(parallacticAngles, pointing.ParallacticAngleDeg)
		chips, chipCounts = append(chips, e.Chips...), append(chipCounts, int32(len(e.Chips)))
	}
	w.Table(exposuresTable, nil, fits.Strings("NAME", names), fits.Numbers("MJD", dates).WithUnit("d"), fits.Numbers("NCHIPS", chipCounts),
		fits.Numbers("ZD", zenithAngles).WithUnit("deg"), fits.Numbers("PARANG", parallacticAngles).WithUnit("deg"))
	for _, mode := range c.Modes {
		modeNames, units = append(modeNames, mode.Name), append(units, mode.Unit)
	}
	w.Table(modesTable, nil, fits.Strings("NAME", modeNames), fits.Strings("UNIT", units),
		fits.Cells("COEFF", len(c.Modes), func(row int) []float64 { return c.Modes[row].Coefficients }, count))
	return star.WriteChipTable(w, exposureChipsTable, chips)
}

func readSeries(file *fits.File, c *Contents) (err error) {
	if c.FieldChips, err = star.ReadChipTable(file, fieldChipsTable, star.MaxChips); err != nil || file.Find(exposuresTable) == nil {
		return err
	}
	table, err := file.Table(exposuresTable)
	if err != nil {
		return err
	}
	if table.NumRows > star.MaxExposures || c.PerChip {
		return table.Errorf("a series has up to %d exposures and is not per chip", star.MaxExposures)
	}
	chips, err := star.ReadChipTable(file, exposureChipsTable, table.NumRows*max(len(c.Chips), 1))
	if err != nil {
		return err
	}
	for row, err := range table.Rows() {
		if err != nil {
			return err
		}
		chipCount := int(table.Column("NCHIPS").Float(row))
		if chipCount < 0 || chipCount > len(chips) {
			return table.Errorf("NCHIPS is %d, and %d rows of %s remain", chipCount, len(chips), exposureChipsTable)
		}
		e := star.Exposure{Name: unescape(table.Column("NAME").Text(row)), MJD: table.Column("MJD").Float(row), Chips: chips[:chipCount:chipCount]}
		if zenithAngle := table.Column("ZD").Float(row); !math.IsNaN(zenithAngle) {
			e.Pointing = &star.Pointing{ZenithAngleDeg: zenithAngle, ParallacticAngleDeg: table.Column("PARANG").Float(row)}
		}
		c.Exposures, chips = append(c.Exposures, e), chips[chipCount:]
	}
	c.Modes, err = readModes(file, len(c.Exposures))
	return err
}

func readModes(file *fits.File, exposureCount int) (modes []model.Mode, err error) {
	table, err := file.Table(modesTable)
	if err != nil || table.NumRows == 0 {
		return nil, err
	}
	names, errNames := table.Texts("NAME")
	units, errUnits := table.Texts("UNIT")
	coefficients, err := fits.ReadColumn[float64](table, "COEFF")
	if err := cmp.Or(errNames, errUnits, err); err != nil {
		return nil, err
	}
	if len(coefficients) != len(names)*exposureCount {
		return nil, table.Errorf("COEFF has %d values, expected %d×%d (modes × exposures)", len(coefficients), len(names), exposureCount)
	}
	for i, name := range names {
		modes = append(modes, model.Mode{Name: name, Unit: unescape(units[i]), Coefficients: coefficients[i*exposureCount:][:exposureCount]})
	}
	return modes, nil
}

// listAllChips returns the chips of every table.
func (c *Contents) listAllChips() []star.Chip {
	chips := slices.Concat(c.Chips, c.FieldChips)
	for _, e := range c.Exposures {
		chips = append(chips, e.Chips...)
	}
	return chips
}

// describeSeries adds a line for each exposure.
func (c *Contents) describeSeries(line func(string, ...any)) {
	if len(c.Exposures) == 0 {
		return
	}
	usedCounts, names := map[int]int{}, make([]string, len(c.Modes))
	for _, s := range c.Stars {
		if s.Status == model.StatusUsed {
			usedCounts[s.Exposure]++
		}
	}
	for i, mode := range c.Modes {
		names[i] = mode.Name
	}
	line("a series of %d exposures, with %d modes of change: %s", len(c.Exposures), len(c.Modes), strings.Join(names, ", "))
	for i, e := range c.Exposures {
		date := ""
		if e.MJD > 0 {
			date = fmt.Sprintf(", MJD %.5f", e.MJD)
		}
		line("  %s: %d stars used%s", e.Label(i+1), usedCounts[i+1], date)
	}
}
