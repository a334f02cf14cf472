package model

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// maxFourierSize limits the side of a drawing's Fourier grid.
const maxFourierSize = 4096

// planKey is what a PSF's Fourier coefficients depend on, besides covariates and spectrum.
type planKey struct {
	reachPx      float64
	orientation  forward.Orientation
	noPixel      bool
	refractionPx [2]float64
}

// renderPlan maps the model's planes to one Fourier grid. It is immutable.
type renderPlan struct {
	planKey
	model     *Model
	grid      forward.FourierGrid
	operator  *forward.Operator // at no wavelength
	warper    func() *forward.Warper
	expansion func() *truncatedExpansion // nil if it would be too large
}

// findPlan returns the plan that covers a target's stamp, or all of the model's flux if that is less.
func (m *Model) findPlan(g Grid, t Target) (*renderPlan, error) {
	extent := m.params.ExtentPx() + tuning.detectorReachPx
	if math.Abs(math.Sin(2*t.Orientation.AngleRad)) > 0.1 {
		extent *= math.Sqrt2
	}
	reach := max(float64(max(g.Nx, g.Ny)/2)*g.StepPx, tuning.minReachSteps*0.5/m.params.Cutoff())
	// The offset is rounded, so that all sub-pixel offsets share a plan.
	key := planKey{math.Ceil(min(reach, extent) + math.Floor(max(t.maxOffsetPx(), g.SharedOffsetPx)+0.499)), t.Orientation, g.NoPixel, m.params.GetRefractionPx(t.Exposure)}
	if plan, ok := m.plans.Load(key); ok {
		return plan.(*renderPlan), nil
	}
	p := m.params
	grid := forward.NewFourierGrid(key.reachPx+0.5, p.Cutoff())
	if grid.Size > maxFourierSize {
		return nil, fmt.Errorf("a stamp of radius %g pixels needs %d Fourier terms a side, above the limit of %d; draw a smaller one", key.reachPx, grid.Size, maxFourierSize)
	}
	transfer := grid.Transfer(p.Detector)
	if key.noPixel { // the square pixel's sinc has no exact zero in floating point
		linalg.Div(transfer, transfer, grid.Transfer(forward.Detector{}))
	}
	instrument := p.Instrument()
	instrument.Grid.RefractionPx = key.refractionPx
	plan := &renderPlan{planKey: key, model: m, grid: grid, operator: forward.NewOperator(instrument, grid, transfer, key.orientation, nil)}
	plan.warper = sync.OnceValue(grid.NewWarper)
	plan.expansion = sync.OnceValue(plan.newExpansion)
	if m.cachedLen.Add(int64(grid.Len())) > tuning.maxCachedLen {
		m.plans.Clear()
		m.cachedLen.Store(0)
	}
	cached, _ := m.plans.LoadOrStore(key, plan)
	return cached.(*renderPlan), nil
}

// sumExactly returns a target's Fourier coefficients, summed over every component and wavelength.
func (plan *renderPlan) sumExactly(w *linalg.Workspace, features []float64, wavelengthNM []float64, fractions []float32) forward.Matrix {
	m, p := plan.model, plan.model.params
	planes := w.Mat[float32](m.planeCount, p.planeLen())
	planes.Zero()
	for i, coefficient := range mulVec(w, p.Alpha, p.convertFeatures(w, features)) {
		linalg.Axpy(planes.Data, float32(coefficient), m.planes.Row(i))
	}
	var litNM []float64
	var litFractions []float32
	for v, fraction := range fractions {
		if fraction > 0 {
			litNM, litFractions = append(litNM, wavelengthNM[v]), append(litFractions, fraction)
		}
	}
	total, partial := w.Slice[float32](plan.grid.Len()), w.Mat[float32](1, plan.grid.Len())
	clear(total)
	for batch := range slices.Chunk(litNM, max(tuning.maxBatchLen/plan.grid.Len(), 1)) {
		plan.operator.WithWavelengths(batch).Apply(partial, linalg.AsMat(litFractions, 1, len(batch)), planes)
		linalg.Add(total, total, partial.Data)
		litFractions = litFractions[len(batch):]
	}
	return plan.grid.Matrix(total)
}
