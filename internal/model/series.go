package model

import (
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
)

// GetRefractionPx returns the refraction in the exposure of a given number.
func (p *Params) GetRefractionPx(exposure int) [2]float64 {
	total := p.Grid.RefractionPx
	if exposure >= 1 && exposure <= len(p.ExposureRefractionPx) {
		linalg.Add(total[:], total[:], p.ExposureRefractionPx[exposure-1][:])
	}
	return total
}

// SelectExposure returns the parameters of one exposure of a series. They ignore Covariates.Exposure.
func (p Params) SelectExposure(number int) *Params {
	p.Grid.RefractionPx = p.GetRefractionPx(number)
	p.Terms, p.ExposureRefractionPx = basis.SelectExposure(p.Terms, number), nil
	p.Posterior = p.Posterior.SelectExposure(number)
	return &p
}

// sumModes returns parameters in which the modes of a series of one exposure are summed, which leaves fewer functions to draw with.
func (p Params) sumModes() *Params {
	if len(p.Terms) == 0 {
		return &p
	}
	p.Terms = slices.Clone(p.Terms)
	columns := linalg.NewMat[float64](p.Alpha.Cols, p.Alpha.Rows)
	linalg.Transpose(columns, p.Alpha)
	first := p.Field.Len()
	summed := slices.Clone(columns.Data[:first*columns.Cols])
	for i, term := range p.Terms {
		own := columns.Data[first*columns.Cols:][:term.Len()*columns.Cols]
		first += term.Len()
		if b, ok := term.Basis.(*basis.Exposures); ok && len(b.Coefficients) == 1 && len(b.Coefficients[0]) == len(b.Scales) {
			sum := make([]float64, b.PatternCount()*columns.Cols)
			for r, scale := range b.Scales {
				linalg.Axpy(sum, scale*b.Coefficients[0][r], own[r*len(sum):][:len(sum)])
			}
			own, p.Terms[i].Basis = sum, &basis.Exposures{Coefficients: [][]float64{{1}}, Scales: []float64{1}, Patterns: b.Patterns}
		}
		summed = append(summed, own...)
	}
	p.Alpha = linalg.NewMat[float64](columns.Cols, len(summed)/columns.Cols)
	linalg.Transpose(p.Alpha, linalg.AsMat(summed, p.Alpha.Cols, p.Alpha.Rows))
	return &p
}
