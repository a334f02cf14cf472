package ot

import (
	"context"

	"github.com/lambdarca/lrca/internal/linalg"
)

// singleBarycenter does the iterations of a plain, balanced barycenter on a grid in float32, at
// less than half the cost. It works in bursts: each absorbs the separable part of every bₖ in
// the kernels, and iterates until the remainder leaves the range of float32.
type singleBarycenter struct {
	iteration[float32]
	grid          Grid
	blurs         []*absorbedBlur
	current, next iterate[float32]
	mean          []float32
}

const (
	// minSingleTolerance is the smallest tolerance that float32 iterations can meet.
	minSingleTolerance = 1e-6
	// minSingleIterations is the iteration count that repays building the float32 kernels.
	minSingleIterations = 8
	// finalDoubleIterations run in float64: one smooths out the rounding errors, and one measures the residual.
	finalDoubleIterations = 2
	// maxLogRange bounds the range of log bₖ, so that u·v cannot lift an entry of K that underflowed.
	maxLogRange = 600
)

// newSingleBarycenter returns nil if float32 does not apply to p, or would not be faster.
func newSingleBarycenter(p *barycenter, o Options) *singleBarycenter {
	double, ok := p.kernels[0].(*blur[float64])
	if !ok || o.Debiased || o.Reach > 0 || o.Tolerance < minSingleTolerance || o.Iterations < minSingleIterations {
		return nil
	}
	work := 0
	for _, s := range double.stages {
		work += s.work()
	}
	if double.direct.work() > 2*work {
		return nil
	}
	w, size := p.workspace, len(p.mean)
	s := &singleBarycenter{iteration: newIteration[float32](p.weights, o), grid: double.Grid, mean: w.Slice[float32](size)}
	scratch := linalg.Borrow[float64](1, size)
	defer scratch.Release()
	for _, input := range p.inputs {
		measure := w.Slice[float32](size)
		linalg.Scale(scratch.Row(0), massGain, input)
		linalg.Convert(measure, scratch.Row(0))
		s.measures = append(s.measures, measure)
		kernel := newAbsorbedBlur(w, s.grid, &double.direct, o.Threads)
		s.blurs = append(s.blurs, kernel)
		s.kernels = append(s.kernels, kernel)
	}
	a := w.Slice[float32](size) // read only within project, so all plans share it
	for range p.inputs {
		plan := scaling[float32]{a: a, overKb: a, b: w.Slice[float32](size), overKa: w.Slice[float32](size)}
		s.current.plans = append(s.current.plans, plan)
		plan.b = w.Slice[float32](size)
		s.next.plans = append(s.next.plans, plan)
	}
	return s
}

// runBurst advances the scalings b of plans by at most maxCount iterations, and returns their count.
func (s *singleBarycenter) runBurst(ctx context.Context, plans []scaling[float64], maxCount int) int {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	image := w.Mat[float64](s.grid.Rows, s.grid.Cols)
	if !s.absorb(plans, image) {
		return 0
	}
	count := 0
	for count < maxCount && ctx.Err() == nil && s.step() {
		count++
	}
	if count == 0 {
		return 0
	}
	for k, kernel := range s.blurs {
		storeOuterProduct(image, kernel.v.rows, kernel.v.cols)
		linalg.Convert(plans[k].b, s.current.plans[k].b)
		linalg.Prod(plans[k].b, plans[k].b, image.Data)
	}
	return count
}

// step does one iteration, or reports false and leaves the current scalings b unchanged.
func (s *singleBarycenter) step() bool {
	if !s.average(s.mean, &s.current) {
		return false
	}
	s.advance(&s.next, s.mean, &s.current)
	for _, plan := range s.next.plans {
		if !isSingleRange(plan.b) {
			return false
		}
	}
	s.current, s.next = s.next, s.current
	return true
}

func isSingleRange(x []float32) bool {
	lo, hi := linalg.Bounds(x)
	return lo >= 1/maxSum && hi <= maxSum && linalg.Sum(x) > 0 // the sum finds NaN
}

// absorb splits each bₖ into vₖ, the least-squares separable fit to its logarithm, and a remainder.
// That fit is linear, so Π vₖ^wₖ = Π bₖ^wₖ = 1, and the iteration keeps its form.
func (s *singleBarycenter) absorb(plans []scaling[float64], image linalg.Mat[float64]) bool {
	for k, kernel := range s.blurs {
		linalg.Log(image.Data, plans[k].b)
		if lo, hi := linalg.Bounds(image.Data); !(max(hi, 0)-min(lo, 0) <= maxLogRange) {
			return false
		}
		fitSeparable(kernel.v, image)
	}
	s.exponentiateCentred(func(v separable) []float64 { return v.rows })
	s.exponentiateCentred(func(v separable) []float64 { return v.cols })
	for k, kernel := range s.blurs {
		storeOuterProduct(image, kernel.v.rows, kernel.v.cols)
		linalg.Div(image.Data, plans[k].b, image.Data)
		linalg.Convert(s.current.plans[k].b, image.Data)
		if !isSingleRange(s.current.plans[k].b) {
			return false
		}
		kernel.rebuild()
	}
	return true
}

// fitSeparable sets dst so that dst.rows ⊕ dst.cols is nearest to image.
func fitSeparable(dst separable, image linalg.Mat[float64]) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	ones := w.Slice[float64](max(image.Rows, image.Cols))
	linalg.Fill(ones, 1)
	linalg.Mul(linalg.AsMat(dst.rows, image.Rows, 1), image, linalg.AsMat(ones, image.Cols, 1))
	linalg.Mul(linalg.AsMat(dst.cols, 1, image.Cols), linalg.AsMat(ones, 1, image.Rows), image)
	linalg.Scale(dst.rows, 1/float64(image.Cols), dst.rows)
	linalg.Scale(dst.cols, 1/float64(image.Rows), dst.cols)
	linalg.AddScalar(dst.cols, -linalg.Sum(dst.cols)/float64(image.Cols), dst.cols)
}

// exponentiateCentred turns one axis of every log vₖ into vₖ. It first subtracts their weighted
// mean, which is the float32 rounding error of the previous burst.
func (s *singleBarycenter) exponentiateCentred(selectAxis func(separable) []float64) {
	scratch := linalg.Borrow[float64](1, len(selectAxis(s.blurs[0].v)))
	defer scratch.Release()
	mean := scratch.Row(0)
	clear(mean)
	for k, kernel := range s.blurs {
		linalg.Axpy(mean, s.weights[k], selectAxis(kernel.v))
	}
	for _, kernel := range s.blurs {
		x := selectAxis(kernel.v)
		linalg.Sub(x, x, mean)
		linalg.Exp(x, x)
	}
}
