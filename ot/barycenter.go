package ot

import (
	"context"
	"fmt"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Barycenter returns the entropic barycenter of measures on the sources of g, as
// a measure on its targets. Weights are scaled to unit sum, and nil means equal.
//
// The plain barycenter minimises Σ wₖ·(⟨C, πₖ⟩ + γ·Σ πₖ·(log πₖ − 1)) over plans from
// each measure to it, and is blurred by about the Gibbs kernel. The debiased one
// minimises the weighted Divergence instead, and needs the same points on both
// sides of g. Both treat the measures as of equal mass, and have their mean mass.
//
// With a Reach, mass also appears and vanishes: on both sides of each plan, as in
// Chizat et al. (2016), or, if debiased, on the barycenter's side alone. The latter
// has the mean mass, and tends to the measures' pointwise mean as the reach shrinks.
func Barycenter(ctx context.Context, g Geometry, measures [][]float64, weights []float64, o Options) ([]float64, Convergence, error) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	s, p, err := newBarycenter(w, g, measures, weights, o)
	if err == nil {
		p.workspace = linalg.AcquireWorkspace()
		err = s.run(ctx, true)
		p.workspace.Release()
	}
	if err != nil {
		return nil, Convergence{}, err
	}
	if o.Reach == 0 || o.Debiased {
		linalg.Scale(p.result, p.mass/linalg.Sum(p.result), p.result)
	}
	return p.result, s.Convergence, nil
}

// barycenter is the fixedPoint of iteration. Its state is log(bₖ/d), then log d.
type barycenter struct {
	iteration[float64]
	workspace    *linalg.Workspace // of one call of prepare
	iterate      iterate[float64]
	inputs       [][]float64
	mass         float64
	mean, result []float64
	logOverK1    []float64 // if debiased

	single                   *singleBarycenter // if float32 applies
	retryDelay, retryBackoff int               // float64 iterations before the next burst, and after a failed one
}

func newBarycenter(w *linalg.Workspace, g Geometry, measures [][]float64, weights []float64, o Options) (*solver, *barycenter, error) {
	e, o, err := check(g, o)
	if err != nil {
		return nil, nil, err
	}
	if weights, err = normaliseWeights(weights, len(measures)); err != nil {
		return nil, nil, err
	}
	p := &barycenter{mean: linalg.Make[float64](e.targets)}
	for k, measure := range measures {
		total, err := totalMass(fmt.Sprint("measure ", k+1), measure, e.sources)
		if err != nil {
			return nil, nil, err
		}
		if weights[k] > 0 {
			input := w.Slice[float64](e.sources)
			if copy(input, measure); o.Reach == 0 {
				linalg.Scale(input, 1/total, input)
			}
			p.inputs, p.weights, p.mass = append(p.inputs, input), append(p.weights, weights[k]), p.mass+weights[k]*total
		}
	}
	others := 0
	if o.Debiased {
		if others, err = 1, onOneSupport(g); err != nil {
			return nil, nil, err
		}
	}
	s, err := newSolver(w, p, g, e, o, len(p.inputs), others)
	return s, p, err
}

func (p *barycenter) prepare(o Options, d domain[float64], newKernel func() gibbs[float64]) {
	p.iteration = newIteration[float64](p.weights, o)
	p.domain = d
	p.workspace.Release()
	p.workspace = linalg.AcquireWorkspace()
	if p.result = p.mean; o.Debiased || d.logarithmic {
		p.result = linalg.Make[float64](len(p.mean))
	}
	for _, input := range p.inputs {
		measure := input
		if d.logarithmic || p.psi != 1 {
			measure = linalg.Make[float64](len(input))
			d.fromPlain(measure, input)
		}
		p.kernels = append(p.kernels, newKernel())
		p.measures = append(p.measures, d.power(measure, measure, p.psi))
	}
	if o.Debiased {
		p.kernels = append(p.kernels, newKernel())
	}
	p.iterate = p.newIterate(p.workspace, len(p.inputs[0]), len(p.mean))
	p.start(&p.iterate)
	p.single = newSingleBarycenter(p, o)
	if o.Debiased {
		p.logOverK1 = linalg.Make[float64](len(p.mean))
		p.kernels[len(p.inputs)].reciprocal(p.logOverK1, p.iterate.d)
		p.toLog(p.logOverK1, p.logOverK1)
	}
}

func (p *barycenter) step() bool {
	if !p.average(p.mean, &p.iterate) {
		return false
	}
	p.barycenter(p.result, p.mean, &p.iterate)
	return p.advance(&p.iterate, p.mean, &p.iterate)
}

// skipAhead runs a burst in float32. After one that is too short to pay, it waits for exponentially more iterations.
func (p *barycenter) skipAhead(ctx context.Context, maxCount int) int {
	const minUsefulCount = 2
	p.retryDelay--
	if p.single == nil || p.retryDelay >= 0 || maxCount < finalDoubleIterations+minUsefulCount {
		return 0
	}
	count := p.single.runBurst(ctx, p.iterate.plans, maxCount-finalDoubleIterations)
	p.retryBackoff = 3*p.retryBackoff/2 + 2
	if count >= minUsefulCount {
		p.retryBackoff = 0
	}
	p.retryDelay = p.retryBackoff
	return count
}

func (p *barycenter) load(state linalg.Mat[float64]) {
	if p.debiased {
		p.fromLog(p.iterate.d, state.Row(len(p.weights)))
	}
	for k, plan := range p.iterate.plans {
		if p.fromLog(plan.b, state.Row(k)); p.debiased {
			p.times(plan.b, plan.b, p.iterate.d)
		}
	}
}

func (p *barycenter) store(state, masses linalg.Mat[float64]) {
	count := len(p.weights)
	if p.debiased {
		p.toFiniteLog(state.Row(count), p.iterate.d)
	}
	for k, plan := range p.iterate.plans {
		x := state.Row(k)
		if p.toFiniteLog(x, plan.b); p.debiased {
			linalg.Sub(x, x, state.Row(count))
		}
		linalg.Scale(masses.Row(k), p.weights[k], p.result)
	}
	if p.debiased {
		p.raiseCollapsedScaling(state.Row(count), masses.Row(count))
	}
}

// raiseCollapsedScaling raises log d to a part of the shortfall (m − Kd)/K1, and stores the mass d·m.
// Wherever d has collapsed to nothing, multiplying it makes no visible progress, and
// the iteration would seem to have converged although Kd still falls short of m there.
func (p *barycenter) raiseCollapsedScaling(logD, mass []float64) {
	const part = 0.5
	scratch := linalg.Borrow[float64](1, len(logD))
	defer scratch.Release()
	floor := scratch.Row(0)
	p.times(floor, p.mean, p.iterate.overKd)
	p.toPlain(floor, floor)
	linalg.Reciprocal(floor, floor)
	linalg.Scale(floor, -part, floor)
	linalg.AddScalar(floor, part, floor)
	linalg.Clamp(floor, floor, 0, part)
	linalg.Log(floor, floor)
	p.toLog(mass, p.mean)
	linalg.Add(floor, floor, mass)
	linalg.Add(floor, floor, p.logOverK1)
	linalg.Max(logD, logD, floor)
	linalg.Add(mass, mass, logD)
	linalg.Exp(mass, mass)
}

// toFiniteLog is toLog, where a plain scaling that underflowed counts as the minimum number.
func (p *barycenter) toFiniteLog(dst, x []float64) {
	if p.toLog(dst, x); !p.logarithmic {
		linalg.Clamp(dst, dst, -710, 710)
	}
}
