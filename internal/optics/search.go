package optics

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// multiStartSearch looks for the best of the many minima of phase retrieval. Random
// starts on a whole field seldom reach it; on a few neighbours, whose wavefronts
// are nearly the same, they often do.
type multiStartSearch struct {
	*fitter
	evaluator        *parallelEvaluator
	serialEvaluators []*parallelEvaluator // single-threaded, one for each worker
}

func (f *fitter) newMultiStartSearch() *multiStartSearch {
	b := f.newResidualEvaluator(f.spectrum, imageTuning.draft)
	e := &multiStartSearch{fitter: f, evaluator: b.newParallelEvaluator(f.Threads)}
	for range min(parallel.Workers(f.Threads), searchTuning.rounds[0].count) {
		e.serialEvaluators = append(e.serialEvaluators, b.newParallelEvaluator(1))
	}
	return e
}

// findGlobalMinimum grows a wavefront over the pool from one neighbourhood after another, until two agree on the best.
func (e *multiStartSearch) findGlobalMinimum(ctx context.Context, pool []*Star) (*candidate, error) {
	var best *candidate
	expected := e.newCandidate().prior
	for attempt, centre := range selectFarthestPoints(pool[:min(len(pool), searchTuning.centreStars)]) {
		stars := sortByDistance(pool, centre)
		fit := e.minimiseFromRandomStarts(ctx, stars[:min(len(stars), searchTuning.nearStars)], &expected, attempt)
		fit.prior = expected
		fit = e.extendToAllStars(ctx, fit, stars)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		// In one minimum, scores differ only through the priors that were learned on the way.
		converged := best != nil && math.Abs(fit.score()-best.score()) < 3*math.Sqrt(best.determined)
		if best == nil || fit.score() < best.score() {
			best = fit
		}
		if attempt > 0 {
			if err := e.checkFit(ctx, best, pool); err != nil {
				return nil, err
			}
		}
		if e.Progress != nil {
			e.Progress(attempt+1, searchTuning.maxNeighbourhoods)
		}
		if converged {
			break
		}
		// Even a wrong minimum shows how large the aberrations of each order are.
		expected = e.newCandidate().prior
		for n := range expected.blocks {
			for d := range priorTuning.firstDegree + 1 {
				expected.blocks[n][d] = max(expected.blocks[n][d]/2, best.prior.blocks[n][d])
			}
		}
	}
	return best, nil
}

// score is Akaike's criterion, which compares candidates of different priors.
func (c *candidate) score() float64 { return c.misfit + 2*c.determined }

// checkFit returns ErrUnsuited if a candidate's residuals are far above the noise.
func (e *multiStartSearch) checkFit(ctx context.Context, fit *candidate, stars []*Star) error {
	each := e.evaluator.evaluate(ctx, fit.wavefront, stars, false)
	chiSquared, pixels := linalg.Sum(each.chiSquared), linalg.Sum(each.pixels)
	fraction := searchTuning.maxResidualFraction
	if chiSquared < searchTuning.maxChiSquared*pixels || chiSquared-pixels < fraction*fraction*sumSignal(stars) {
		return nil
	}
	return fmt.Errorf("%w: reduced χ² %.3g exceeds %.3g", ErrUnsuited, chiSquared/pixels, searchTuning.maxChiSquared)
}

func distance(s *Star, p basis.Point) float64 {
	return math.Hypot(s.Position[0]-p[0], s.Position[1]-p[1])
}

// sortByDistance returns the stars in order of their distance from a point.
func sortByDistance(stars []*Star, centre basis.Point) []*Star {
	return slices.SortedStableFunc(slices.Values(stars), func(a, b *Star) int { return cmp.Compare(distance(a, centre), distance(b, centre)) })
}

// selectFarthestPoints returns the position of the first star, then each time that of the farthest from those before.
func selectFarthestPoints(stars []*Star) []basis.Point {
	centres := []basis.Point{stars[0].Position}
	gap := func(s *Star) float64 {
		return distance(s, slices.MinFunc(centres, func(a, b basis.Point) int { return cmp.Compare(distance(s, a), distance(s, b)) }))
	}
	for len(centres) < searchTuning.maxNeighbourhoods {
		centres = append(centres, slices.MaxFunc(stars, func(a, b *Star) int { return cmp.Compare(gap(a), gap(b)) }).Position)
	}
	return centres
}

// minimiseFromRandomStarts returns the best minimum that constant wavefronts, drawn from a prior, reach on a
// few stars. It is successive halving: after each round of a few steps only the best starts go on.
func (e *multiStartSearch) minimiseFromRandomStarts(ctx context.Context, stars []*Star, expected *prior, attempt int) *candidate {
	var starts []*candidate
	for i := range searchTuning.rounds[0].count {
		rng, c := rand.New(rand.NewPCG(e.Seed, uint64(attempt*searchTuning.rounds[0].count+i))), e.newCandidate()
		c.prior = *expected
		size := 0.3 + 0.7*rng.Float64()
		for t := termsUpTo(1); t < maxTerms; t++ {
			c.Set(t, 0, size*rng.NormFloat64()*math.Sqrt(c.prior.variance(unknown{term: t})))
		}
		starts = append(starts, c)
	}
	for _, round := range searchTuning.rounds {
		starts = starts[:round.count]
		for i := 0; i < round.count && round.addTwins; i++ {
			starts = append(starts, starts[i].newTwin())
		}
		settings := searchTuning.local
		settings.steps = round.steps
		parallel.For(len(e.serialEvaluators), len(starts), func(worker, i int) {
			starts[i].prior = *expected
			starts[i].prior.truncate(round.order, round.degree)
			e.serialEvaluators[worker].minimiseLM(ctx, starts[i], stars[:min(len(stars), round.stars)], settings)
		})
		slices.SortStableFunc(starts, func(a, b *candidate) int { return cmp.Compare(a.cost(), b.cost()) })
	}
	return starts[0]
}

// newTwin returns the candidate with the opposite sign of its even orders.
func (c *candidate) newTwin() *candidate {
	twin := *c
	twin.wavefront = c.flipEvenOrders()
	return &twin
}

// resolveSignDegeneracy returns the candidate, or its twin if a few steps make that fit better.
func (c *parallelEvaluator) resolveSignDegeneracy(ctx context.Context, fit *candidate, stars []*Star) *candidate {
	twin := fit.newTwin()
	c.minimiseLM(ctx, twin, stars, searchTuning.fromTwin)
	if twin.cost() < fit.cost() {
		return twin
	}
	return fit
}

// extendToAllStars adds to the first nearStars, stage by stage, until it has fitted all the stars.
func (e *multiStartSearch) extendToAllStars(ctx context.Context, fit *candidate, stars []*Star) *candidate {
	const damping = 10 // the new stars are still far from the model
	stars = slices.Clone(stars)
	for n := searchTuning.nearStars; ; {
		n += e.sortByResidual(ctx, fit, stars[min(n, len(stars)):], n)
		near := stars[:min(n, len(stars))]
		fit.damping = damping
		e.evaluator.minimiseLM(ctx, fit, near, searchTuning.growth)
		if n <= searchTuning.maxTwinStars {
			fit = e.evaluator.resolveSignDegeneracy(ctx, fit, near)
		}
		if n >= len(stars) {
			return fit
		}
	}
}

// sortByResidual sorts stars by how well a candidate that was fitted to fittedCount others predicts
// them. It returns how many to add: one that is far from the model could pull it into another basin.
func (e *multiStartSearch) sortByResidual(ctx context.Context, fit *candidate, stars []*Star, fittedCount int) (count int) {
	each, residuals := e.evaluator.evaluate(ctx, fit.wavefront, stars, false), map[*Star]float64{}
	for k, s := range stars {
		residuals[s] = (each.chiSquared[k] - each.pixels[k]) / s.Signal
		if residuals[s] < searchTuning.maxJoiningResidual*searchTuning.maxJoiningResidual {
			count++
		}
	}
	slices.SortStableFunc(stars, func(a, b *Star) int { return cmp.Compare(residuals[a], residuals[b]) })
	return int(linalg.ClampScalar(float64(count), searchTuning.minGrowth*float64(fittedCount), searchTuning.maxGrowth*float64(fittedCount)))
}
