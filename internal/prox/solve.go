package prox

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// ErrNotFinite reports an iterate that overflowed, as steps that are too long make it do.
var ErrNotFinite = errors.New("the iteration diverged")

// Map stores the image of x in dst, which does not overlap it.
type Map func(dst, x []float32)

// Stop says why an iteration ended.
type Stop string

// The reasons to stop.
const (
	Converged Stop = "converged"
	Exhausted Stop = "iteration limit"
)

// Budget bounds an iteration.
type Budget struct {
	Iterations int
	Tolerance  float64 // on the relative change of one iteration, unless the solver says otherwise
}

// Result describes a finished iteration.
type Result struct {
	Stop       Stop
	Iterations int
}

// run repeats a step that returns its relative change.
func (b Budget) run(ctx context.Context, step func() float64) (Result, error) {
	for done := range b.Iterations {
		if err := ctx.Err(); err != nil {
			return Result{Iterations: done}, err
		}
		switch change := step(); {
		case math.IsNaN(change):
			return Result{Iterations: done + 1}, ErrNotFinite
		case change <= b.Tolerance:
			return Result{Converged, done + 1}, nil
		}
	}
	return Result{Exhausted, b.Iterations}, nil
}

func norm(x []float32) float64 { return math.Sqrt(float64(linalg.Dot(x, x))) }

// relative returns ‖change‖/‖x‖, or NaN if x is not finite.
func relative(change, x []float32) float64 {
	size := norm(x)
	if math.IsInf(size, 0) {
		return math.NaN()
	}
	return norm(change) / max(size, math.SmallestNonzeroFloat32)
}

// PowerMethod returns the largest eigenvalue of T^½ A T^½, for a positive
// semidefinite A and the diagonal T of the steps. It approaches from below.
func PowerMethod(ctx context.Context, a Map, steps []float32, budget Budget) (float64, Result, error) {
	n := len(steps)
	root, x, y := make([]float32, n), make([]float32, n), make([]float32, n)
	random := rand.New(rand.NewPCG(1, 1))
	for i, step := range steps {
		root[i], y[i] = float32(math.Sqrt(float64(step))), float32(random.NormFloat64())
	}
	value := norm(y)
	result, err := budget.run(ctx, func() float64 {
		linalg.Scale(y, float32(1/value), y)
		linalg.Prod(x, root, y)
		a(y, x)
		linalg.Prod(y, root, y)
		last := value
		if value = norm(y); value == 0 {
			return 0
		}
		return math.Abs(value-last) / value
	})
	return value, result, err
}

// ConjugateGradients improves x in place, towards the solution of Ax = b for a positive definite A. The
// tolerance is on rᵀPr, with r the residual and P the preconditioner: about twice the quadratic's excess over its minimum.
// A singular P keeps the change of x in its range.
func ConjugateGradients(ctx context.Context, a, precondition Map, b, x []float32, budget Budget) (Result, error) {
	residual, direction, scratch := slices.Clone(x), slices.Clone(x), slices.Clone(x)
	a(residual, x)
	linalg.Sub(residual, b, residual)
	precondition(direction, residual)
	gap := linalg.Dot(residual, direction)
	return budget.run(ctx, func() float64 {
		if gap <= 0 {
			return 0
		}
		a(scratch, direction)
		step := gap / linalg.Dot(direction, scratch)
		linalg.Axpy(x, step, direction)
		linalg.Axpy(residual, -step, scratch)
		precondition(scratch, residual)
		previous := gap
		gap = linalg.Dot(residual, scratch)
		linalg.Combine(direction, gap/previous, direction, 1, scratch)
		return float64(gap)
	})
}

// Problem is the minimisation of f(x) + g(x), for a smooth f.
type Problem struct {
	Gradient Map               // of f
	Prox     func(x []float32) // of g, in the metric of the steps
	Steps    []float32         // τ
}

// descend sets x = prox(x − τ·direction), and overwrites the direction with the change of x.
func (p *Problem) descend(x, direction, before []float32) {
	copy(before, x)
	linalg.Prod(direction, p.Steps, direction)
	linalg.Sub(x, x, direction)
	p.Prox(x)
	linalg.Sub(direction, x, before)
}

// ForwardBackward improves x in place by x ← prox(x − τ∇f(x)). No step raises the
// objective if ‖T^½ ∇²f T^½‖ ≤ 1, even for a g that is not convex; the limit is
// then only a local minimum.
func ForwardBackward(ctx context.Context, p Problem, x []float32, budget Budget) (Result, error) {
	direction, before := slices.Clone(x), slices.Clone(x)
	return budget.run(ctx, func() float64 {
		p.Gradient(direction, x)
		p.descend(x, direction, before)
		return relative(direction, x)
	})
}

// Composite is the term h(Lx), for a linear L.
type Composite struct {
	Forward, Adjoint Map               // L and Lᵀ
	Prox             func(y []float32) // of h, in the metric of the steps 1/σ
	Steps            []float32         // σ, of the dual variable
}

// Stack returns the sum of several terms of an x of length n, as one. It copies their steps.
func Stack(n int, terms ...Composite) Composite {
	var all Composite
	for _, h := range terms {
		all.Steps = append(all.Steps, h.Steps...)
	}
	each := func(y []float32, do func(h Composite, part []float32)) {
		for _, h := range terms {
			do(h, y[:len(h.Steps)])
			y = y[len(h.Steps):]
		}
	}
	scratch := make([]float32, n)
	all.Forward = func(y, x []float32) { each(y, func(h Composite, part []float32) { h.Forward(part, x) }) }
	all.Prox = func(y []float32) { each(y, func(h Composite, part []float32) { h.Prox(part) }) }
	all.Adjoint = func(x, y []float32) {
		clear(x)
		each(y, func(h Composite, part []float32) {
			h.Adjoint(scratch, part)
			linalg.Add(x, x, scratch)
		})
	}
	return all
}

// CondatVu improves x and the dual variable u in place, towards the minimum of
// f(x) + g(x) + h(Lx) (Condat 2013; Vũ 2013):
//
//	x⁺ = prox_g(x − τ(∇f(x) + Lᵀu)),   y = u/σ + L(2x⁺ − x),   u⁺ = σ(y − prox_h(y))
//
// For convex terms it converges if ½‖T^½ ∇²f T^½‖ + ‖Σ^½ L T^½‖² < 1.
func CondatVu(ctx context.Context, p Problem, h Composite, x, u []float32, budget Budget) (Result, error) {
	direction, scratch, y, nearest := slices.Clone(x), slices.Clone(x), slices.Clone(u), slices.Clone(u)
	return budget.run(ctx, func() float64 {
		p.Gradient(direction, x)
		h.Adjoint(scratch, u)
		linalg.Add(direction, direction, scratch)
		p.descend(x, direction, scratch)
		linalg.Add(scratch, x, direction)
		h.Forward(y, scratch)
		linalg.Div(nearest, u, h.Steps)
		linalg.Add(y, y, nearest)
		copy(nearest, y)
		h.Prox(nearest)
		linalg.Sub(y, y, nearest)
		linalg.Prod(y, y, h.Steps)
		linalg.Sub(nearest, y, u)
		copy(u, y)
		return max(relative(direction, x), relative(nearest, u))
	})
}
