package ot

import (
	"context"
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Convergence says how an iteration ended.
type Convergence struct {
	// Converged reports that Residual is within the tolerance.
	Converged bool
	// Residual is the L1 error of the marginals, to first order, as a fraction of the mass.
	Residual   float64
	Iterations int
	// LogDomain reports that the scalings ended as logarithms, as they always do off a grid.
	LogDomain bool
}

// fixedPoint is an iteration on scalings. Its state is a matrix of their
// logarithms, whose leading rows are potentials in units of γ.
type fixedPoint interface {
	// prepare starts cold, with kernels that newKernel makes.
	prepare(o Options, d domain[float64], newKernel func() gibbs[float64])
	// step does one iteration, and reports false if the domain cannot hold it.
	step() bool
	// skipAhead does from none to maxCount iterations by a faster route than step, and returns their count.
	skipAhead(ctx context.Context, maxCount int) int
	load(state linalg.Mat[float64])
	// store gives the state, and the mass on which each of its elements acts.
	store(state, masses linalg.Mat[float64])
}

// solver drives a fixedPoint.
type solver struct {
	Convergence
	workspace   *linalg.Workspace
	problem     fixedPoint
	geometry    Geometry
	extent      extent
	options     Options
	potentials  int // rows of the state
	dense       *dense
	accelerator *anderson

	state, image, masses, residual linalg.Mat[float64]
}

func newSolver(w *linalg.Workspace, p fixedPoint, g Geometry, e extent, o Options, potentials, others int) (*solver, error) {
	s := &solver{workspace: w, problem: p, geometry: g, extent: e, options: o, potentials: potentials}
	if size := max(-e.minimum, e.maximum); size > 1e15*o.Gamma {
		return nil, badInput("gamma %g is lost in rounding beside costs of %g; use exact transport", o.Gamma, size)
	}
	s.LogDomain = o.LogDomain
	if _, grid := g.(Grid); !grid {
		if err := e.storable(); err != nil {
			return nil, err
		}
		s.dense, s.LogDomain = newDense(g.rows(), e, o.Threads), true
	}
	for _, m := range []*linalg.Mat[float64]{&s.state, &s.image, &s.masses, &s.residual} {
		*m = w.Mat[float64](potentials+others, e.targets)
		m.Zero()
	}
	return s, nil
}

func (s *solver) prepare(o Options) {
	var shared gibbs[float64]
	switch grid, _ := s.geometry.(Grid); {
	case s.dense != nil:
		s.dense.reset(o.Gamma)
	case s.LogDomain:
		shared = newLogBlur(grid, o.Gamma, o.Threads)
	default:
		shared = newBlur[float64](grid, o.Gamma, o.Threads)
	}
	made := 0
	s.problem.prepare(o, domain[float64]{s.LogDomain}, func() gibbs[float64] {
		switch made++; {
		case shared != nil:
			return shared
		case made == 1:
			return s.dense
		}
		return s.dense.fork()
	})
}

// switchToLogDomain moves to the log domain after a failed step.
func (s *solver) switchToLogDomain(o Options) error {
	if s.LogDomain {
		return badInput("the scalings overflow at gamma %g; raise it", o.Gamma)
	}
	s.LogDomain = true
	s.prepare(o)
	return nil
}

// measuredStep does an iteration from the state, stores its image and their
// difference, and reports whether these are sound.
func (s *solver) measuredStep() bool {
	if s.Residual = math.NaN(); !s.problem.step() {
		return false
	}
	s.problem.store(s.image, s.masses)
	linalg.Scale(s.masses.Data, 1/linalg.Sum(s.masses.Data), s.masses.Data)
	r := s.residual.Data
	linalg.Sub(r, s.image.Data, s.state.Data)
	work := linalg.Borrow[float64](1, len(r))
	defer work.Release()
	magnitude := work.Row(0)
	linalg.Scale(magnitude, -1, r)
	linalg.Max(magnitude, magnitude, r)
	s.Residual = linalg.Dot(magnitude, s.masses.Data)
	s.Converged = s.Residual <= s.options.Tolerance
	return s.Residual <= math.MaxFloat64
}

func (s *solver) run(ctx context.Context, anneal bool) error {
	if s.options.Iterations > 0 {
		return s.repeat(ctx)
	}
	s.accelerator = newAnderson(s.workspace, len(s.state.Data))
	if anneal {
		return s.anneal(ctx)
	}
	return s.converge(ctx, s.options)
}

// repeat does the set number of plain iterations, from the start again if the domain fails.
func (s *solver) repeat(ctx context.Context) error {
	s.prepare(s.options)
	for s.Iterations < s.options.Iterations {
		if err := ctx.Err(); err != nil {
			return err
		}
		if count := s.problem.skipAhead(ctx, s.options.Iterations-s.Iterations); count > 0 {
			s.Iterations += count
			continue
		}
		s.Iterations++
		last := s.Iterations == s.options.Iterations
		if last && s.Iterations > 1 {
			s.problem.store(s.state, s.masses)
		}
		if last && s.measuredStep() || !last && s.problem.step() {
			continue
		}
		if err := s.switchToLogDomain(s.options); err != nil {
			return err
		}
		s.Iterations = 0
	}
	return nil
}

const (
	maxGammaFraction = 0.01 // of the range of the costs: at a greater γ, a cold start is quick
	gammaRatio       = 4
	stageTolerance   = 2e-3
	stageLimit       = 100 // iterations
)

// anneal solves roughly at a falling series of γ, each from the potentials of the
// last, since Sinkhorn iterations move a potential by only about γ.
func (s *solver) anneal(ctx context.Context) error {
	o := s.options
	stages := max(0, math.Floor(math.Log(maxGammaFraction*(s.extent.maximum-s.extent.minimum)/o.Gamma)/math.Log(gammaRatio)))
	for ; stages > 0; stages-- {
		coarse := o
		coarse.Gamma, coarse.Debiased, coarse.Tolerance = o.Gamma*math.Pow(gammaRatio, stages), false, stageTolerance
		coarse.MaxIterations = min(s.Iterations+stageLimit, o.MaxIterations/2)
		if err := s.converge(ctx, coarse); err != nil {
			return err
		}
		for k := range s.potentials {
			x := s.state.Row(k)
			linalg.Scale(x, gammaRatio, x)
			if lo, hi := linalg.Bounds(x); o.Reach == 0 { // a constant is free, and could overflow
				linalg.AddScalar(x, -(lo+hi)/2, x)
			}
		}
	}
	return s.converge(ctx, o)
}

// converge iterates from the state, with extrapolation, to the tolerance or the limit of o.
func (s *solver) converge(ctx context.Context, o Options) error {
	s.prepare(o)
	s.accelerator.restart(1)
	for s.Iterations < o.MaxIterations {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.problem.load(s.state)
		finite := s.measuredStep()
		if finite {
			if s.Iterations++; s.Residual <= o.Tolerance {
				break
			}
		}
		switch {
		case s.accelerator.rejectExtrapolation(s.state.Data, s.Residual):
		case finite:
			s.accelerator.advance(s.state.Data, s.image.Data, s.residual.Data, s.masses.Data, s.Residual)
		default:
			if err := s.switchToLogDomain(o); err != nil {
				return err
			}
		}
	}
	return nil
}
