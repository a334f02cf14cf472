package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// Attach gives set.Stars[i] the SED of the row origins[i] or, with o.Colours, of
// its match in that table. It returns notes on the stars that get none.
func (s *Spectra) Attach(ctx context.Context, set *star.Set, origins []Origin, observedYear float64, o options.Input) (notes []string, err error) {
	set.WavelengthNM = s.band.NodesNM
	for i := range set.Stars {
		set.Stars[i].SED = nil
	}
	if o.Colours != "" {
		file, err := Open(o.Colours, o)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		j := joiner{ctx, set, origins, make([]Origin, len(origins)), observedYear, o}
		note, err := j.join(file)
		if err != nil {
			return nil, err
		}
		origins, notes = j.matches, []string{note}
	}
	if o.Colours == "" && slices.ContainsFunc(origins, Origin.IsDetected) {
		_, fractions, err := ReadSED(s.options)
		if err != nil {
			return nil, fmt.Errorf("%w. Detected stars have no columns: give one value for all, or a table in InputOptions.Colours", err)
		}
		for i := range set.Stars {
			set.Stars[i].SED = fractions
		}
	}
	readers, counts, unknown := map[*Table]sedReader{}, Counts{}, Counts{}
	err = ScanOrigins(ctx, origins, func(i int, t *Table, row *table.Row) (err error) {
		if readers[t] == nil {
			readers[t], err = s.newReader(t)
		}
		if err != nil {
			return err
		}
		k := &set.Stars[i]
		k.SED, err = readers[t](row)
		if reason, ok := errors.AsType[emptyCellError](err); ok && k.Dropped == "" {
			unknown[string(reason)]++
			return nil
		}
		if reason, ok := errors.AsType[noSEDError](err); ok && k.Dropped == "" {
			k.Dropped = string(reason)
			counts[k.Dropped]++
		}
		if k.Dropped != "" {
			return nil
		}
		return t.wrapRowError("star", k.ID, row, err)
	})
	if err == nil {
		set.Passband, err = s.Passband()
	}
	if len(unknown) > 0 {
		notes = append(notes, "stars that take the mean SED of the others: "+unknown.String())
	}
	if len(counts) > 0 {
		notes = append(notes, "stars dropped for lack of an SED: "+counts.String())
	}
	return notes, err
}

// joiner finds each star's row in the table of colours.
type joiner struct {
	ctx          context.Context
	set          *star.Set
	origins      []Origin
	matches      []Origin // for each star; Table is nil without a match
	observedYear float64  // 0 if unknown
	options.Input
}

// join fills in matches, and returns a note on the unmatched stars.
func (j joiner) join(file *table.File) (note string, err error) {
	tables, err := findTables(file, options.Input{}, func(*Table) error { return nil })
	if err != nil {
		return "", err
	}
	t := tables[0]
	starsHaveSky := slices.ContainsFunc(j.set.Stars, func(k star.Star) bool { return !math.IsNaN(k.RA) })
	switch {
	case t.HasSky() && starsHaveSky && j.Match != "id":
		err = j.matchBySky(tables)
		return j.describeMatches(fmt.Sprintf("within %g″", j.MatchRadiusArcsec)), err
	case slices.ContainsFunc(j.origins, Origin.IsDetected):
		return "", fmt.Errorf("%s: detected stars are matched only on the sky; give this table RA and DEC and the image a WCS, "+
			"or pass the table as InputOptions.Catalogs", t.Name)
	case t.ID != nil && j.Match != "sky":
		err = j.matchByID(tables)
		return j.describeMatches("by ID"), err
	case t.HasSky():
		return "", fmt.Errorf("%s: the stars have no sky positions to match; give them a WCS, or give this table their ID", t.Name)
	}
	return "", fmt.Errorf("%s: has no columns to match by, among %s; give it ID, or RA and DEC", t.Name, t.Names())
}

func (j joiner) describeMatches(criterion string) (note string) {
	const maxListed = 10
	var ids []string
	usableCount := j.set.Usable()
	for i := range j.set.Stars {
		if k := &j.set.Stars[i]; j.matches[i].Table == nil && k.Dropped == "" {
			ids = append(ids, cmp.Or(k.ID, strconv.Itoa(i+1)))
		}
	}
	note = fmt.Sprintf("%s: matched %d of %d stars %s", j.Colours, usableCount-len(ids), usableCount, criterion)
	if len(ids) > 0 {
		note += fmt.Sprintf("; %d unmatched, which take the mean SED: %s", len(ids), strings.Join(ids[:min(maxListed, len(ids))], ", "))
	}
	if len(ids) > maxListed {
		note += " and more"
	}
	return note
}

func (j joiner) matchByID(tables []*Table) error {
	type key struct {
		id   string
		chip int
	}
	matchChip := tables[0].Chip != nil && len(j.set.ChipIDs()) > 1
	newKey := func(id string, chip int) key {
		if !matchChip {
			chip = 0
		}
		return key{id, chip}
	}
	indices := map[key]int{}
	// A star without an ID in its table has its row number as one, which identifies nothing elsewhere.
	err := ScanOrigins(j.ctx, j.origins, func(i int, t *Table, row *table.Row) error {
		if t.ID == nil {
			return fmt.Errorf("%s: has no column of IDs to match %s by; name one with InputOptions.Columns as id=NAME, or give both sky positions", t.Name, j.Colours)
		}
		starKey := newKey(t.readID(row), j.set.Stars[i].Chip)
		if _, found := indices[starKey]; found {
			return fmt.Errorf("%s: several stars have the ID %s; give this table a column CHIP, or RA and DEC", j.Colours, starKey.id)
		}
		if starKey.id != "" {
			indices[starKey] = i
		}
		return nil
	})
	if err != nil {
		return err
	}
	return ScanRows(j.ctx, tables, func(t *Table, row *table.Row) error {
		target, err := t.ReadTarget(row, t.Chip)
		i, found := indices[newKey(target.ID, target.Chip)]
		if err != nil || !found {
			return err
		}
		if previous := j.matches[i]; previous.Table != nil {
			return fmt.Errorf("%s: rows %d and %d both have the ID %s; keep one", t.Name, previous.Row+1, row.Index+1, target.ID)
		}
		j.matches[i] = Origin{t, row.Index}
		return nil
	})
}

// matchBySky takes the nearest row within MatchRadiusArcsec. Each star is inserted in every
// cell of a 3-D hash grid that its match circle touches, so a row needs one cell look-up.
func (j joiner) matchBySky(tables []*Table) error {
	for _, t := range tables {
		// Few stars move as far as the radius, so motions that cannot be applied do not stop the match.
		_, _ = t.UseProperMotions(j.observedYear, j.Epoch)
	}
	radius := j.MatchRadiusArcsec / 3600 * math.Pi / 180
	computeCell := func(d wcs.Direction, corner int, shift float64) (cell [3]int64) {
		for axis := range cell {
			cell[axis] = int64(math.Floor((d[axis] + shift*float64(corner>>axis&1*2-1)) / (4 * radius)))
		}
		return cell
	}
	cells, directions := map[[3]int64][]int{}, make([]wcs.Direction, len(j.set.Stars))
	for i, k := range j.set.Stars {
		directions[i] = wcs.Towards(k.RA, k.Dec)
		for corner := 0; corner < 8 && !math.IsNaN(k.RA+k.Dec); corner++ {
			if cell := computeCell(directions[i], corner, radius); !slices.Contains(cells[cell], i) {
				cells[cell] = append(cells[cell], i)
			}
		}
	}
	minDistances := slices.Repeat([]float64{j.MatchRadiusArcsec}, len(directions))
	return ScanRows(j.ctx, tables, func(t *Table, row *table.Row) error {
		// The stars' own positions may be of the exposure's date or of the table's.
		for _, direction := range []wcs.Direction{wcs.Towards(t.readSky(row)), wcs.Towards(row.Degrees(t.RA, true), row.Degrees(t.Dec, false))} {
			for _, i := range cells[computeCell(direction, 0, 0)] {
				if distance := direction.ChordArcsec(directions[i]); distance < minDistances[i] {
					minDistances[i], j.matches[i] = distance, Origin{t, row.Index}
				}
			}
		}
		return nil
	})
}
