package model

import (
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// samplerKey describes the samples along one axis of a stamp.
type samplerKey struct {
	grid        forward.FourierGrid
	sampleCount int
	stepPx      float64
}

// computeWaves returns the Fourier grid's waves, a row each, for a PSF at offsetPx.
func (k samplerKey) computeWaves(offsetPx float64) forward.Matrix {
	sampler := k.grid.NewSampler(k.sampleCount, 1, k.stepPx)
	sampler.SetCentre(offsetPx, 0)
	waves, _ := sampler.Waves()
	return waves
}

// sampleStamp stores the stamp of a square of coefficients: Fourier coefficients if e is nil,
// and otherwise the leading components on its profiles.
func (plan *renderPlan) sampleStamp(w *linalg.Workspace, dst []float32, coefficients forward.Matrix, e *truncatedExpansion, g Grid, t Target) {
	// Samples beyond the Fourier grid's reach, where the image would repeat, are zero.
	maxSide := 2*int(min(plan.reachPx/g.StepPx, MaxSize)) + 1
	evaluateAxis := func(sampleCount int, offsetPx float64) forward.Matrix {
		key := samplerKey{plan.grid, min(sampleCount, maxSide), g.StepPx}
		if e == nil {
			return key.computeWaves(offsetPx)
		}
		return e.getSampler(key).evaluate(w, coefficients.Rows, offsetPx)
	}
	x, y := evaluateAxis(g.Nx, t.OffsetX), evaluateAxis(g.Ny, t.OffsetY)
	stamp := linalg.AsMat(dst, g.Ny, g.Nx)
	if x.Cols < g.Nx || y.Cols < g.Ny {
		stamp.Zero()
	}
	half := newPaddedMatrix(w, coefficients.Rows, x.Cols)
	linalg.Mul(half, coefficients, x)
	linalg.MulTA(stamp.View(g.Ny/2-y.Cols/2, g.Nx/2-x.Cols/2, y.Cols, x.Cols), y, half)
}

// newPaddedMatrix returns a matrix whose rows start on cache lines.
func newPaddedMatrix(w *linalg.Workspace, rows, cols int) forward.Matrix {
	return w.Mat[float32](rows, (cols+15)&^15).View(0, 0, rows, cols)
}
