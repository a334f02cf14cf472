package optics

import (
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// system is the normal equations of some unknowns, each in units of its prior
// spread: the posterior's precision is I + curvature, and its mode lies at
// (I + curvature)⁻¹·gradient from where the stars were linearised.
type system struct {
	unknowns         []unknown
	spread, gradient []float64
	// curvature is a lower triangle. Both squares keep their memory from one use to the next.
	curvature    linalg.Mat[float64]
	cholesky     blockCholesky
	exposures    []exposureSystem // of a series
	changeSpread change
	threads      int
}

// reshape makes m a square of undefined values.
func reshape(m *linalg.Mat[float64], side int) {
	if cap(m.Data) < side*side {
		m.Data = linalg.Make[float64](min(2*side*side, max(side, priorTuning.maxUnknowns)*max(side, priorTuning.maxUnknowns)))
	}
	*m = linalg.AsMat(m.Data, side, side)
}

// assemble sets the equations around w, at which n was made. An unknown that
// the prior has since left out moves to zero.
func (s *system) assemble(n *normalEquations, w *wavefront, p *prior, previous []unknown) {
	s.unknowns = p.unknowns()
	count := len(s.unknowns)
	s.spread, s.gradient = make([]float64, count), make([]float64, count)
	reshape(&s.curvature, count)
	reshape(&s.cholesky.lower, count)
	for i, u := range s.unknowns {
		s.spread[i] = math.Sqrt(p.variance(u))
		s.gradient[i] = s.spread[i]*n.gradient(u) - *w.value(u)/s.spread[i]
	}
	removed := slices.DeleteFunc(slices.Clone(previous), func(v unknown) bool { return p.variance(v) > 0 || *w.value(v) == 0 })
	parallel.For(s.threads, count, func(_, i int) {
		row := s.curvature.Row(i)[:i+1]
		n.computeCurvatures(row, s.unknowns[i], s.unknowns)
		linalg.Prod(row, row, s.spread[:i+1])
		linalg.Scale(row, s.spread[i], row)
		couplings := make([]float64, len(removed))
		n.computeCurvatures(couplings, s.unknowns[i], removed)
		for j, v := range removed {
			s.gradient[i] += s.spread[i] * couplings[j] * *w.value(v)
		}
	})
	s.eliminateChanges(n, w, p, removed)
}

// factor sets the Cholesky factor of (1 + damping)·I + curvature, if it has one.
// Rounding can make the curvature of very bright stars indefinite; more damping corrects that.
func (s *system) factor(damping float64) bool {
	l := s.cholesky.lower
	parallel.For(s.threads, l.Rows, func(_, i int) {
		copy(l.Row(i), s.curvature.Row(i)[:i+1])
		l.Set(i, i, l.At(i, i)*(1+1e-6)+1+damping)
	})
	return s.cholesky.factor(s.threads)
}

// step returns the damped move from w, and the predicted decrease in cost. Damping does not
// reach the changes of a series, which take changeFraction of their own step.
func (s *system) step(w *wavefront, damping, changeFraction float64) (*wavefront, float64) {
	// The second column finds how the others follow the tail, should it turn negative.
	solution := linalg.NewMat[float64](len(s.gradient), 2)
	for i, gradient := range s.gradient {
		solution.Set(i, 0, gradient)
	}
	solution.Set(termTail, 1, 1)
	linalg.CholeskySolve(s.cholesky.lower, solution)
	back := max(0, -(w.At(termTail, 0)/s.spread[termTail]+solution.At(termTail, 0))/solution.At(termTail, 1))
	moved, predictedDecrease, steps := w.newZero(), 0.0, make([]float64, len(s.unknowns))
	for i, u := range s.unknowns {
		step := solution.At(i, 0) + back*solution.At(i, 1)
		steps[i] = step
		*moved.value(u) = *w.value(u) + s.spread[i]*step
		predictedDecrease += step * (s.gradient[i] + damping*step)
	}
	moved.Set(termTail, 0, max(moved.At(termTail, 0), 0))
	changes, changeDecrease := s.stepChanges(w, steps, changeFraction)
	moved.changes = changes
	return moved, predictedDecrease + changeDecrease
}

// candidate is a fit in progress.
type candidate struct {
	*wavefront
	prior   prior
	damping float64
	// misfit is the stars' cost, and determined the number of unknowns that they determine.
	misfit, determined float64
	curvatures         map[int]*starCurvature // by Star.ID, at the resolution of the last step
}

func (c *candidate) cost() float64 { return c.misfit + c.prior.cost(c.wavefront) }

// learn adapts the prior to the linearised stars.
func (c *candidate) learn(s *system, n *normalEquations, previous []unknown, hyperparameterSteps int) {
	for range hyperparameterSteps {
		s.assemble(n, c.wavefront, &c.prior, previous)
		if !s.factor(0) {
			return
		}
		mode, _ := s.step(c.wavefront, 0, 1)
		variances := s.cholesky.computeInverseDiagonal(s.threads)
		mean, determined := make([]float64, len(variances)), make([]float64, len(variances))
		for i, u := range s.unknowns {
			mean[i], determined[i] = *mode.value(u), max(1-float64(variances[i]), 0)
		}
		previousCount := c.determined
		c.determined = linalg.Sum(determined) + c.prior.learnChanges(s, mode.changes)
		c.prior.learn(s.unknowns, mean, determined)
		if math.Abs(c.determined-previousCount) < priorTuning.learnTolerance*c.determined {
			return
		}
	}
}

// minimiserSettings says how far to take a candidate.
type minimiserSettings struct {
	steps               int
	tolerance           float64 // the decrease in cost below which iteration stops, per unknown or, if learning, per determined one
	hyperparameterSteps int     // the most that adapt the prior before each step
	maxDrift            float64 // see updateCurvatures
}

// minimiseLM improves a candidate by Levenberg–Marquardt steps. The problem is not
// convex: this finds the nearest minimum.
func (c *parallelEvaluator) minimiseLM(ctx context.Context, fit *candidate, stars []*Star, d minimiserSettings) {
	const attempts = 4
	s := &c.system
	learn, current := d.hyperparameterSteps > 0, c.evaluate(ctx, fit.wavefront, stars, true)
	fit.misfit = current.cost
	for step := 0; step < d.steps && ctx.Err() == nil; step++ {
		start := *fit
		if learn {
			fit.prior.addNeighbourBlocks(len(stars))
		}
		n, previous := c.linearise(ctx, fit, current, stars, d.maxDrift), fit.prior.unknowns()
		fit.learn(s, n, previous, d.hyperparameterSteps)
		s.assemble(n, fit.wavefront, &fit.prior, previous)
		before, decrease := fit.cost(), 0.0
		minDecrease := d.tolerance * float64(len(s.unknowns))
		if learn {
			minDecrease = d.tolerance * fit.determined
		}
		for attempt := 0; attempt < attempts && decrease <= 0; attempt++ {
			if !s.factor(fit.damping) {
				fit.damping = 10*fit.damping + 10
				continue
			}
			trial := *fit
			var predictedDecrease float64
			trial.wavefront, predictedDecrease = s.step(fit.wavefront, fit.damping, math.Ldexp(1, -attempt))
			if learn && attempt == 0 && fit.damping < 1 && predictedDecrease < minDecrease {
				// The quadratic model has predicted the last steps, and this one ends the iteration: it needs no check.
				trial.misfit = before - predictedDecrease - trial.prior.cost(trial.wavefront)
				*fit = trial
				decrease = predictedDecrease
				break
			}
			evaluated := c.evaluate(ctx, trial.wavefront, stars, step+1 < d.steps)
			trial.misfit = evaluated.cost
			decrease = before - trial.cost()
			if decrease > 0 {
				*fit, current = trial, evaluated
			}
			switch {
			case decrease <= 0:
				fit.damping = 6*fit.damping + 3
			case decrease < predictedDecrease/4:
				fit.damping = 2*fit.damping + 1
			case decrease > predictedDecrease/2:
				fit.damping /= 5
			}
			if predictedDecrease < minDecrease {
				break
			}
		}
		if !(decrease > 0) { // the wavefront has not moved, and may need blocks that the new prior leaves out
			fit.prior, fit.determined = start.prior, start.determined
		}
		if decrease < minDecrease {
			break
		}
	}
	fit.wavefront = fit.restricted(fit.prior.unknowns())
}
