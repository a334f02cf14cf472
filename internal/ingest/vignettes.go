package ingest

import (
	"fmt"
	"slices"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/selection"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// batchPixels is the total size of the stamps that are measured in parallel.
const batchPixels = 1 << 19

// vignetteTable is a catalogue's table of stamps, on one chip.
type vignetteTable struct {
	*catalog.Table
	nx, ny int
	sigma  float64 // of the sky, or 0 if unknown
}

// readVignettes builds the set from SExtractor catalogues, with a table for each chip.
func readVignettes(r *reader, inputs []input) error {
	var chips []vignetteTable
	var headers []fits.Header
	var names []string
	for _, in := range inputs {
		tables, err := catalog.FindTables(in.File, r.Input)
		if err == nil {
			err = applyCatalogHead(r, in, tables)
		}
		if err != nil {
			return err
		}
		for _, t := range tables {
			chip, err := newVignetteTable(t)
			if err != nil {
				return err
			}
			chips = append(chips, chip)
			headers, names = append(headers, t.Header), append(names, t.Name)
		}
	}
	if err := r.initChips(headers, names); err != nil {
		return err
	}
	nx, ny := chips[0].nx, chips[0].ny
	for i, chip := range chips {
		subtractSkyFromSaturation(&r.set.Chips[i], chip.Header.FloatOr("SEXBKGND", 0))
		nx, ny = min(nx, chip.nx), min(ny, chip.ny)
		if err := scanVignettes(r, chip, i); err != nil {
			return err
		}
	}
	result, err := r.selectStars(names[0])
	if err == nil {
		err = r.setStampSize(names[0], nx, ny)
	}
	if err != nil {
		return err
	}
	// One table may hold the rows of several chips, which its header cannot describe.
	isMerged := len(chips) == 1 && slices.ContainsFunc(result.Sources, func(s catalog.Source) bool { return s.Chip != result.Sources[0].Chip })
	return catalog.ScanOrigins(r.ctx, r.origins, func(i int, _ *catalog.Table, row *table.Row) error {
		k, chip := &r.set.Stars[i], chips[result.Sources[i].ChipIndex]
		k.Stamp, k.Sigma = chip.readStamp(row, k.X, k.Y).Crop(r.set.Nx, r.set.Ny, k.X, k.Y).Pixels, chip.sigma
		if isMerged {
			k.Chip, r.set.Chips = result.Sources[i].Chip, nil
		}
		return nil
	})
}

func newVignetteTable(t *catalog.Table) (vignetteTable, error) {
	if t.Vignet == nil {
		return vignetteTable{}, fmt.Errorf("%s: has no column VIGNET; add VIGNET(35,35) to SExtractor's parameters, "+
			"or give the image as the input and this file with InputOptions.Catalogs", t.Name)
	}
	if !t.HasPixels() {
		return vignetteTable{}, fmt.Errorf("%s: has no pixel positions; add X_IMAGE and Y_IMAGE to SExtractor's parameters", t.Name)
	}
	nx, ny, err := t.StampShape()
	return vignetteTable{t, nx, ny, findPositive(t.Header, "SEXBKDEV")}, err
}

func (v vignetteTable) readStamp(row *table.Row, x, y float64) image.Raster {
	x, y = v.VignetCentre(row, x, y)
	return image.NewStamp(table.Floats[float32](row, v.Vignet), v.nx, v.ny, x, y)
}

func scanVignettes(r *reader, chip vignetteTable, chipIndex int) error {
	var batch []catalog.Source
	var stamps []image.Raster
	var correlation float64
	getCutout := func(i int) selection.Cutout {
		sigma := chip.sigma
		if sigma == 0 {
			sigma = image.EstimateNoise(slices.DeleteFunc(slices.Clone(stamps[i].Pixels), star.Masked))
		}
		return selection.Cutout{Sigma: sigma, Correlation: correlation, Saturation: r.set.Chips[chipIndex].Saturation, Crop: func(side int) image.Raster {
			return stamps[i].Crop(min(chip.nx, side), min(chip.ny, side), batch[i].X, batch[i].Y)
		}}
	}
	measureBatch := func() {
		var edges []float32 // first rows, which hold little of the sources' light
		for _, stamp := range stamps {
			edges = append(edges, stamp.Pixels[:chip.nx]...)
		}
		correlation = image.EstimateCorrelation(slices.DeleteFunc(edges, star.Masked))
		r.selector.Measure(batch, getCutout)
		batch, stamps = batch[:0], stamps[:0]
	}
	err := r.scanSources(chip.Table, func(source catalog.Source, row *table.Row) error {
		source.ChipIndex = chipIndex
		if r.Select == options.SelectNone {
			r.selector.Add(source)
			return nil
		}
		batch, stamps = append(batch, source), append(stamps, chip.readStamp(row, source.X, source.Y))
		if len(batch)*chip.nx*chip.ny >= batchPixels {
			measureBatch()
		}
		return nil
	})
	measureBatch()
	return err
}
