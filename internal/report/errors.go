package report

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/uncertainty"
	"github.com/lambdarca/lrca/star"
)

// ErrorPoint holds the posterior standard deviations of the model's shape at one point of the field.
type ErrorPoint struct {
	X    float64 `json:"x"`
	Y    float64 `json:"y"`
	Size float64 `json:"size"` // relative
	E1   float64 `json:"e1"`
	E2   float64 `json:"e2"`
}

// mapErrors measures the errors on a grid over each chip's stars, for the spectrum and the exposure of one star.
func mapErrors(r *Report, reference *star.Star) error {
	byChip := map[int][]basis.Point{}
	for i, s := range r.Set().Stars {
		if r.Stars[i].Measurement != nil {
			byChip[s.Chip] = append(byChip[s.Chip], basis.Point{s.X, s.Y})
		}
	}
	side := max(int(mapCells/math.Sqrt(float64(len(byChip)))), 1)
	var propagator *uncertainty.Propagator
	var previous *model.Model
	for _, chip := range slices.Sorted(maps.Keys(byChip)) {
		psf, layout, err := r.Fit().Part(chip)
		if err != nil || psf.Params().Posterior == nil {
			return err
		}
		if psf != previous {
			if propagator, err = uncertainty.NewPropagator(psf); err != nil {
				return err
			}
			previous = psf
		}
		target := model.Target{Chip: chip, Exposure: reference.Exposure, Orientation: layout.Orientation(chip)}
		if psf.Chromatic() {
			target.WavelengthNM, target.Shares = r.Set().WavelengthNM, r.Set().ComputeMeanSED()
		}
		lo, hi := basis.FindBounds(byChip[chip])
		for cell := range side * side {
			x := lo[0] + (hi[0]-lo[0])*(float64(cell%side)+0.5)/float64(side)
			y := lo[1] + (hi[1]-lo[1])*(float64(cell/side)+0.5)/float64(side)
			if target.Position, err = layout.Field(chip, x, y); err != nil {
				return err
			}
			measured, err := propagator.MeasureTarget(target)
			if err != nil {
				continue // a PSF without moments has no errors of them
			}
			var point ErrorPoint
			point.X, point.Y = r.ToField(chip, x, y)
			point.Size, point.E1, point.E2 = measured.Covariance.Propagate(measured.Shape)
			point.Size /= measured.Size()
			r.Errors = append(r.Errors, point)
		}
	}
	return nil
}

// newErrorPanels maps the errors of size and of ellipticity.
func newErrorPanels(points []ErrorPoint) []panel {
	if len(points) == 0 {
		return nil
	}
	var m fieldMap
	var sizes, ellipticities []float64
	for _, p := range points {
		m.x, m.y = append(m.x, p.X), append(m.y, p.Y)
		sizes, ellipticities = append(sizes, 100*p.Size), append(ellipticities, math.Hypot(p.E1, p.E2)/math.Sqrt2)
	}
	m.sidePx = max(slices.Max(m.x)-slices.Min(m.x), slices.Max(m.y)-slices.Min(m.y), 1)
	newMap := func(title string, values []float64, format string) panel {
		p := m.colours(title, values, figure.Sequential[:5], 0, magnitudeQuantile(0.98, values)+1e-12, format)
		p.Caption = fmt.Sprintf("The median is "+format, magnitudeQuantile(0.5, values))
		return p
	}
	return []panel{newMap("Error of the model’s size", sizes, "%.2g%%"), newMap("Error of each ellipticity", ellipticities, "%.2g")}
}
