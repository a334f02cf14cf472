package modelfile

import (
	"cmp"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

// The neighbours of a crowded field's stars stand in one table, in the order of STARS, whose countColumn says how many each star has.
const (
	neighboursTable = "NEIGHBOURS"
	countColumn     = "NNEIGH"
	noBlend         = -1 // the count of a star that was not deblended
)

func hasBlends(stars []model.StarRecord) bool {
	return slices.ContainsFunc(stars, func(s model.StarRecord) bool { return s.Blend != nil })
}

func buildCountField(stars []model.StarRecord) fits.Field {
	return fits.Cells(countColumn, len(stars), func(row int) []int32 {
		if stars[row].Blend == nil {
			return []int32{noBlend}
		}
		return []int32{int32(len(stars[row].Blend.Neighbours))}
	})
}

func writeNeighbours(w *fits.Writer, stars []model.StarRecord) {
	var all []star.Neighbour
	for _, s := range stars {
		if s.Blend != nil {
			all = append(all, s.Blend.Neighbours...)
		}
	}
	w.Table(neighboursTable, nil,
		fits.Cells("DX", len(all), func(row int) []float32 { return []float32{all[row].OffsetX} }).WithUnit("pixel"),
		fits.Cells("DY", len(all), func(row int) []float32 { return []float32{all[row].OffsetY} }).WithUnit("pixel"),
		fits.Cells("FLUXRATIO", len(all), func(row int) []float32 { return []float32{all[row].FluxRatio} }))
}

// readNeighbours sets the Blend of the stars, which were read from starTable.
func readNeighbours(file *fits.File, starTable *fits.Table, stars []model.StarRecord) error {
	table, err := file.Table(neighboursTable)
	if err != nil {
		return err
	}
	counts, errCounts := fits.ReadColumn[float64](starTable, countColumn)
	x, errX := fits.ReadColumn[float32](table, "DX")
	y, errY := fits.ReadColumn[float32](table, "DY")
	ratios, errRatios := fits.ReadColumn[float32](table, "FLUXRATIO")
	if err := cmp.Or(errCounts, errX, errY, errRatios); err != nil {
		return err
	}
	all := make([]star.Neighbour, min(len(x), len(y), len(ratios)))
	for i := range all {
		if sum := x[i] + y[i] + ratios[i]; sum-sum != 0 {
			return table.Errorf("row %d is not finite", i+1)
		}
		all[i] = star.Neighbour{OffsetX: x[i], OffsetY: y[i], FluxRatio: ratios[i]}
	}
	for i, count := range counts[:min(len(counts), len(stars))] {
		if count == noBlend {
			continue
		}
		if !(count >= 0 && count <= float64(len(all))) {
			return table.Errorf("%s of star %d is %g, and %d rows are left", countColumn, i+1, count, len(all))
		}
		stars[i].Blend = &star.Blend{Neighbours: slices.Clip(all[:int(count)])}
		all = all[int(count):]
	}
	return nil
}
