package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/posterior"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/options"
)

// ErrNotConverged marks a fit whose last solve missed its tolerance.
var ErrNotConverged = errors.New("the fit did not converge")

// iterationConfig configures one iteration: the stars and the noise, then the instrument, the PSF and its prior.
type iterationConfig struct {
	fixCentroids           bool // so that a poor model cannot move all the stars
	varyOverField          bool
	fitStarShapes          bool
	learnSpatialCovariance bool // only in a last iteration
	addLocalTerms          bool
	keepOrder              bool // of the model, as the last iteration had it
	holdOut                bool // some stars from here on, to test a pupil
	calibrate              bool
	selectPlanes           bool    // with the calibration, unless the optics will replace this fit
	tolerance              float64 // of the solve
	hyperparameterSteps    int
	optional               bool    // skipped once the fit has settled
	maxStars               float64 // if not 0, bounds the subsample
	excludedFraction       float64 // of the stars, which wait for later iterations
	table                  tableUpdate
}

// annealingIteration lets the noise model fall further.
var annealingIteration = iterationConfig{varyOverField: true, fitStarShapes: true, tolerance: 0.2, hyperparameterSteps: 1, optional: true}

// defaultSchedule fits the stars alone. The noise model starts high and falls as the PSF improves, which anneals the fit.
var defaultSchedule = []iterationConfig{
	{fixCentroids: true, tolerance: 10, maxStars: 100},
	{fixCentroids: true, varyOverField: true, tolerance: 10, hyperparameterSteps: 2, maxStars: 200},
	{varyOverField: true, calibrate: true, tolerance: 0.5, hyperparameterSteps: 2, maxStars: 300, selectPlanes: true},
	{varyOverField: true, calibrate: true, tolerance: 0.2, hyperparameterSteps: 2, maxStars: 1000, optional: true},
	{varyOverField: true, fitStarShapes: true, calibrate: true, tolerance: 0.1, hyperparameterSteps: 2},
	annealingIteration, annealingIteration, annealingIteration,
	{varyOverField: true, fitStarShapes: true, learnSpatialCovariance: true, tolerance: 0.1, hyperparameterSteps: 3},
}

// newSchedule returns defaultSchedule with a subsample that grows to all the stars.
func newSchedule(starCount int) []iterationConfig {
	last := len(defaultSchedule) - 1
	schedule, fraction := slices.Clone(defaultSchedule), 1.0
	for ; fraction*float64(starCount) > scheduleParams.maxInitialStars; fraction /= scheduleParams.subsampleGrowth {
		growth := iterationConfig{varyOverField: true, fitStarShapes: true, tolerance: 0.1, hyperparameterSteps: 2, excludedFraction: 1 - fraction}
		schedule = slices.Insert(schedule, last, growth)
	}
	for i := range last {
		schedule[i].excludedFraction = 1 - min(fraction, cmp.Or(schedule[i].maxStars/float64(starCount), 1))
	}
	return schedule
}

func (p *problem) runSchedule(ctx context.Context, it iterate, stage string, schedule []iterationConfig) (_ iterate, err error) {
	for i := 0; i < len(schedule) && err == nil; i++ {
		if !isSkipped(it, schedule[i]) {
			it, err = p.runScheduledIteration(ctx, it, stage, schedule, i)
		}
	}
	return it, err
}

func (p *problem) runScheduledIteration(ctx context.Context, it iterate, stage string, schedule []iterationConfig, i int) (_ iterate, err error) {
	config := schedule[i]
	if config.fitStarShapes {
		it = updateBrighterFatter(it)
	}
	it.quadratic = nil // before the next takes its memory
	if config.addLocalTerms {
		if it, err = addLocalTerms(ctx, p, it); err != nil {
			return it, err
		}
	}
	if config.holdOut {
		p.heldOut = selectHeldOut(it.Stars)
		it.Stars = reserveStars(it.Stars, p.heldOut)
	}
	if it, err = p.subtractNeighbours(ctx, it, config); err != nil {
		return it, err
	}
	if it, err = p.runIteration(ctx, it, config); err == nil {
		p.report(it.State, stage, i+1, len(schedule))
	}
	return it, err
}

// isSkipped reports whether an optional iteration would gain little, because the model's error in the stars' cores is small or has stopped falling.
func isSkipped(it iterate, config iterationConfig) bool {
	history := it.order.history
	if !config.optional || len(history) < 2 {
		return false
	}
	last, previous := history[len(history)-1].coreError, history[len(history)-2].coreError
	if config.calibrate {
		// The order may still be too low for the error to fall. A refraction or a series' table is estimated in turn with the instrument.
		return last <= scheduleParams.annealedError && !it.Instrument.Grid.Refracts() && config.table == keepTable
	}
	return last <= scheduleParams.annealedError || last >= scheduleParams.annealingRatio*previous
}

func (p *problem) report(s likelihood.State, stage string, done, total int) {
	if p.Progress != nil {
		chiSquared := robust.Median(s.Stars.Collect(func(_ int, s *likelihood.StarState) float64 {
			return s.Residuals.Total().ChiSquared / s.Residuals.Total().PixelCount
		}))
		p.Progress(options.Progress{Stage: stage, Done: done, Total: total, ChiSquared: chiSquared})
	}
}

func (p *problem) runIteration(ctx context.Context, it iterate, config iterationConfig) (iterate, error) {
	it.Stars = selectExposures(p, it.Stars, 1-config.excludedFraction)
	if config.table != keepTable {
		var err error
		if it, err = updateTable(ctx, p, it, config.table); err != nil {
			return it, err
		}
	}
	if config.varyOverField && !config.keepOrder {
		it = selectModelOrder(p, it)
	}
	it = p.resize(it)
	it.Noise.FixedCentres, it.Noise.StarShapes = p.FixedCentres() || config.fixCentroids, config.fitStarShapes
	q, err := likelihood.Linearise(ctx, p.data, it.State, countFunctions(it.Terms))
	if err != nil {
		return it, err
	}
	it.State, it.quadratic, it.start = q.State, q, posterior.Start{}
	if config.varyOverField && it.PriorMean == nil { // the first guess is no fit
		it.order.history = append(slices.Clip(it.order.history), newOrderTrial(it))
	}
	if config.calibrate {
		it.Terms = slices.Clone(it.Terms)
		it.Instrument, it.Terms[0].Prior = posterior.Calibrate(it.Instrument, boundStep(p, it), it.Terms[0].Prior, it.Theta[0], q.Statistics, p.Threads)
		if it, err = refineRefraction(ctx, p, it, q.State); err != nil {
			return it, err
		}
		if config.selectPlanes && p.Pupil == nil {
			it = p.selectPlanes(it, p.selectPath(it, spectral.Barycenter))
		}
		if it.Instrument.Grid.Refracts() {
			config.tolerance *= scheduleParams.refractedTolerance
		}
		q = q.Reparameterise(it.Instrument, it.Terms)
	}
	post, _, err := p.solve(ctx, &it, q, config.tolerance, scheduleParams.maxStepIterations)
	if err != nil {
		return it, err
	}
	it.Terms, it.Theta, it.start = post.Terms(), post.Theta, post.Start
	if config.hyperparameterSteps > 0 {
		if it.Terms, it.dof, err = post.Learn(config.hyperparameterSteps, config.learnSpatialCovariance); err != nil {
			return it, err
		}
	}
	if it.PriorMean == nil {
		it = normaliseFlux(p, it)
	}
	return it, nil
}

// solve returns the posterior of it.Terms under q. Slow convergence shows that the preconditioner overlooks what
// the stars see of truncated modes, as of bright wings at the window's edge. It then sets it.leakage, and starts again.
func (p *problem) solve(ctx context.Context, it *iterate, q *likelihood.Quadratic, tolerance float64, maxIterations int) (posterior.Posterior, posterior.Convergence, error) {
	preconditioner, err := posterior.NewPreconditioner(it.Terms, it.Theta[0], it.Instrument, q.Statistics, it.leakage, p.Threads)
	if err != nil {
		return posterior.Posterior{}, posterior.Convergence{}, err
	}
	budget := posterior.Budget{Tolerance: tolerance, DOF: sumDOF(it.dof), MaxIterations: maxIterations}
	if it.leakage == 0 {
		budget.MaxIterations = maxIterations / 2
	}
	post, c, err := posterior.Solve(ctx, q, preconditioner, it.start.Or(it.Theta), budget)
	if err != nil || c.Converged || it.leakage > 0 {
		return post, c, err
	}
	it.leakage, it.start = scheduleParams.leakage, posterior.Start{}
	return p.solve(ctx, it, q, tolerance, maxIterations)
}

// solveFinal solves the last linearisation to the final tolerance.
func (p *problem) solveFinal(ctx context.Context, it iterate) (posterior.Posterior, error) {
	post, c, err := p.solve(ctx, &it, it.quadratic.Reparameterise(it.Instrument, it.Terms), scheduleParams.finalTolerance, scheduleParams.maxFinalIterations)
	if err == nil && !c.Converged {
		err = fmt.Errorf("%w: after %d conjugate-gradient iterations χ² is %.2g per degree of freedom above its minimum; check the stars' noise and gain", ErrNotConverged, c.Iterations, c.Gap)
	}
	return post, err
}

func sumDOF(dof []posterior.EffectiveDOF) (total float64) {
	for _, term := range dof {
		total += linalg.Sum(term.ByFunction)
	}
	return total
}

// selectSubsample returns the stars with all but a fraction excluded. Multiples of the golden
// ratio choose them evenly from any stretch of the catalogue, and in step with no period of it.
func selectSubsample(stars likelihood.Stars, fraction float64) likelihood.Stars {
	stars = slices.Clone(stars)
	for k := range stars {
		_, phase := math.Modf(float64(k) * math.Phi)
		stars[k].OutsideSubsample = phase >= fraction
	}
	return stars
}

// normaliseFlux moves the mean PSF's flux into the stars'. It overwrites it.Theta.
func normaliseFlux(p *problem, it iterate) iterate {
	total, fluxes := 0.0, it.Terms[0].Modes.Fluxes()
	for plane, weight := range it.Instrument.PlaneWeights([]float64{it.Instrument.Grid.ReferenceNM}, it.order.planes).Data {
		total += weight * linalg.Dot(it.Theta[0].Profile(0, 0, 0, plane), fluxes)
	}
	if total > 0 {
		it.Theta.Combine(1/total, 0, it.Theta, p.Threads)
		it.Stars = slices.Clone(it.Stars)
		for k := range it.Stars {
			it.Stars[k].Flux *= total
		}
	}
	return it
}
