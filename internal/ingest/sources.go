package ingest

import (
	"cmp"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/selection"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// scanSources calls visit for each row of t that its flags do not exclude.
func (r *reader) scanSources(t *catalog.Table, visit func(catalog.Source, *table.Row) error) error {
	return catalog.ScanRows(r.ctx, []*catalog.Table{t}, func(_ *catalog.Table, row *table.Row) error {
		r.rowCount++
		if r.Select == options.SelectAuto && t.IsFlagged(row) {
			r.selector.Add(catalog.Source{Rejected: "flagged"})
			return nil
		}
		if r.Select == options.SelectNone && r.rowCount > star.MaxStars {
			return fmt.Errorf("%s: has more rows than the limit of %d stars; leave out InputOptions.Select=none", t.Name, star.MaxStars)
		}
		source, err := t.ReadSource(row)
		if err != nil {
			return err
		}
		source.Sequence = r.rowCount
		return visit(source, row)
	})
}

// selectStars puts the selected sources in the set, in the same order and without stamps.
func (r *reader) selectStars(name string) (selection.Result, error) {
	result := r.selector.Select()
	if r.rowCount == 0 && r.isDetecting {
		return result, fmt.Errorf("%s: no source is detected; give an image with stars", name)
	}
	if r.rowCount == 0 {
		return result, fmt.Errorf("%s: the catalogue has no rows; give one with stars", name)
	}
	if r.Select == options.SelectAuto {
		noun := "rows"
		if r.isDetecting {
			noun = "detections"
		}
		r.addNote("selected %d stars of %d %s%s", len(result.Brightest), r.rowCount, noun, result.Details)
	}
	for _, s := range result.Sources {
		chip := r.set.Chips[s.ChipIndex]
		if chip.WCS != nil && (math.IsNaN(s.RA) || r.hasHead && !math.IsNaN(s.X)) {
			s.RA, s.Dec = chip.WCS.Sky(s.X, s.Y)
		}
		r.set.Stars = append(r.set.Stars, star.Star{ID: s.ID, X: s.X, Y: s.Y, Chip: chip.ID, RA: s.RA, Dec: s.Dec, Dropped: s.Dropped})
		r.origins = append(r.origins, s.Origin)
	}
	return result, nil
}

// setStampSize sets the stamp size to the option Stamp, else to the available nx×ny, and checks the limits.
func (r *reader) setStampSize(name string, nx, ny int) error {
	if r.Stamp > min(nx, ny) {
		return fmt.Errorf("%s: the stamps are %d×%d, less than InputOptions.Stamp=%d; cut larger ones from the image", name, nx, ny, r.Stamp)
	}
	r.set.Nx, r.set.Ny = cmp.Or(r.Stamp, nx), cmp.Or(r.Stamp, ny)
	if err := star.CheckSize(len(r.set.Stars), r.set.Nx, r.set.Ny); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
