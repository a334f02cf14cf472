package ot

import (
	"context"
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Entropic is the solution of an entropic transport problem. Its plan is
// πᵢⱼ = aᵢ·bⱼ·exp((Fᵢ + Gⱼ − Cᵢⱼ)/γ).
type Entropic struct {
	Convergence
	// Value is the whole objective OTγ, with any penalties on the marginals.
	Value float64
	// F and G are the dual potentials. They are defined where there is no mass too.
	F, G []float64

	geometry   Geometry
	options    Options
	logA, logB []float64 // of the scalings
	marginal   []float64 // the plan's second
	netValue   float64   // Value less γ·|a|·|b|, which dwarfs it for great masses
}

// Sinkhorn solves the entropic problem from a to b, which must have equal mass
// unless there is a Reach. The result reads g again, so keep that unchanged.
func Sinkhorn(ctx context.Context, g Geometry, a, b []float64, o Options) (*Entropic, error) {
	return solvePair(ctx, g, a, b, o, false)
}

func solvePair(ctx context.Context, g Geometry, a, b []float64, o Options, symmetric bool) (*Entropic, error) {
	e, o, err := check(g, o)
	if err != nil {
		return nil, err
	}
	if b, err = matched(e, a, b, o.Reach == 0); err != nil {
		return nil, err
	}
	p := &pair{inputs: [2][]float64{a, b}, symmetric: symmetric, scaling: newScaling[float64](linalg.Heap, len(a), len(b))}
	w := linalg.AcquireWorkspace()
	defer w.Release()
	s, err := newSolver(w, p, g, e, o, 1, 0)
	if err != nil {
		return nil, err
	}
	if err := s.run(ctx, !symmetric); err != nil {
		return nil, err
	}
	r := &Entropic{Convergence: s.Convergence, geometry: g, options: o, marginal: make([]float64, len(b))}
	p.storeMarginal(r.marginal)
	var first, second float64
	r.F, r.logA, first = p.dual(a, p.overKb, o)
	r.G, r.logB, second = p.dual(b, p.overKa, o)
	r.netValue = first + second - o.Gamma*linalg.Sum(r.marginal)
	r.Value = r.netValue + o.Gamma*linalg.Sum(a)*linalg.Sum(b)
	return r, nil
}

// pair is Sinkhorn's iteration a = α/(Kb)^φ, b = β/(Kᵀa)^φ. Its state is log(b/β).
type pair struct {
	domain[float64]
	scaling[float64]
	inputs, measures [2][]float64
	gibbs            gibbs[float64]
	phi              float64
	symmetric        bool
}

func (p *pair) prepare(o Options, d domain[float64], newKernel func() gibbs[float64]) {
	p.domain, p.gibbs, p.phi = d, newKernel(), o.exponent()
	for side, input := range p.inputs {
		p.measures[side] = linalg.Make[float64](len(input))
		d.fromPlain(p.measures[side], input)
	}
	copy(p.b, p.measures[1])
}

func (p *pair) step() bool {
	if !p.gibbs.project(&p.scaling, p.measures[0], p.phi) {
		return false
	}
	p.times(p.b, p.measures[1], p.power(p.b, p.overKa, p.phi))
	if p.symmetric { // a = b at the solution, and their mean converges in tens of steps for any γ
		p.times(p.b, p.b, p.a)
		p.power(p.b, p.b, 0.5)
	}
	return true
}

func (p *pair) skipAhead(context.Context, int) int { return 0 }

func (p *pair) load(state linalg.Mat[float64]) {
	p.fromLog(p.b, state.Data)
	p.times(p.b, p.b, p.measures[1])
}

func (p *pair) store(state, masses linalg.Mat[float64]) {
	x := state.Data
	p.toLog(x, p.overKa)
	if p.symmetric {
		p.toLog(masses.Data, p.overKb)
		linalg.Combine(x, 0.5, x, 0.5, masses.Data)
	}
	linalg.Scale(x, p.phi, x)
	p.storeMarginal(masses.Data)
}

// storeMarginal stores the plan's second marginal, β·(Kᵀa)^(1−φ).
func (p *pair) storeMarginal(dst []float64) {
	if p.phi == 1 {
		copy(dst, p.inputs[1])
		return
	}
	p.times(dst, p.measures[1], p.power(dst, p.overKa, p.phi-1))
	p.toPlain(dst, dst)
}

// dual returns one side's potential, the logarithm of its scaling, and its term of the dual objective.
func (p *pair) dual(mass, overK []float64, o Options) (potential, logScaling []float64, term float64) {
	potential, logScaling = make([]float64, len(mass)), make([]float64, len(mass))
	p.toLog(potential, overK)
	linalg.Log(logScaling, mass)
	linalg.Axpy(logScaling, p.phi, potential)
	linalg.Scale(potential, o.Gamma*p.phi, potential)
	if o.Reach == 0 {
		return potential, logScaling, linalg.Dot(mass, potential)
	}
	rho := o.Reach * o.Reach
	for i, m := range mass {
		if m > 0 {
			term -= rho * m * math.Expm1(-potential[i]/rho)
		}
	}
	return potential, logScaling, term
}
