package optics

import (
	"math"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// resolution sets the cost and the accuracy of a residualEvaluator.
type resolution struct {
	window                 float64 // the most of a stamp that is fitted, in λ/D at the band's centre
	modelCells, slopeCells int     // across the pupil
	modelNodes, slopeNodes float64 // wavelengths beyond the first, per unit of spectrum.width
}

// residualEvaluator compares stars with the model in a window around each. Residuals come
// from an accurate opticalModel. Their derivatives, which are dozens of images each,
// come from a coarse one: an error in them costs a little of the stars'
// information and does not bias the fit.
type residualEvaluator struct {
	*Problem
	nx, ny          int
	centreNM        float64 // of the mean spectrum
	model, jacobian *opticalModel
}

func (p *Problem) newResidualEvaluator(s spectrum, r resolution) *residualEvaluator {
	centre := p.Cutoff(s.centreNM())
	window := max(imageTuning.minWindowPx, int(math.Round(r.window/centre)))
	b := &residualEvaluator{Problem: p, centreNM: s.centreNM(), nx: min(p.Nx, window), ny: min(p.Ny, window)}
	period := float64(max(b.nx, b.ny) + 2*imageTuning.guardPx)
	newModel := func(side int, nodes, cutoff float64) *opticalModel {
		c := &opticalModel{quadrature: s.newQuadrature(1 + int(math.Round(nodes*s.width()))), side: side, cells: map[forward.Orientation]*pupilGrid{}}
		cutoff = min(cutoff, p.Cutoff(c.wavelengthNM[0]))
		// The top tenth of the frequencies holds almost nothing, and may give way to a smaller grid.
		c.grid = forward.FourierGrid{Size: forward.Lanes * int(math.Ceil(0.9*2*cutoff*period/forward.Lanes)), PeriodPx: period}
		c.derivatives = newSecondDerivatives(c.grid)
		for _, nm := range c.wavelengthNM {
			dft, transposed := newDFTMatrix(side, c.grid.Size, p.Cutoff(nm)*period/float64(c.grid.Size)), linalg.NewMat[float32](c.grid.Size, side)
			linalg.Transpose(transposed, dft)
			c.dftMatrices, c.transposes = append(c.dftMatrices, dft), append(c.transposes, transposed)
		}
		for _, star := range p.Stars {
			if c.cells[star.Orientation] == nil {
				c.cells[star.Orientation] = p.Pupil.tabulate(side, star.Orientation)
			}
		}
		return c
	}
	b.model = newModel(r.modelCells, r.modelNodes, math.Inf(1))
	b.jacobian = newModel(r.slopeCells, r.slopeNodes, min(centre, imageTuning.pixelCutoff))
	return b
}
