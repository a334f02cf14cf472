package optics

import (
	"context"
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// batchStars is how many stars' products are held at once, and so the most workers.
const batchStars = 64

// parallelEvaluator spreads the stars over workers.
type parallelEvaluator struct {
	*residualEvaluator
	workspaces []*starWorkspace
	system     system
	batch      linalg.Mat[float64] // a row of products per star
}

func (b *residualEvaluator) newParallelEvaluator(threads int) *parallelEvaluator {
	c := &parallelEvaluator{residualEvaluator: b, batch: linalg.NewMat[float64](batchStars, pairIndex(maxTerms+1, 0))}
	for range min(parallel.Workers(threads), batchStars) {
		c.workspaces = append(c.workspaces, b.newStarWorkspace())
	}
	c.system.threads = threads
	return c
}

// pairIndex packs the lower triangle j ≤ i of a symmetric matrix.
func pairIndex(i, j int) int { return i*(i+1)/2 + j }

// starCost is −2·log likelihood of a star whose noise level is free, n·log(χ²/n).
// A star that the model fits badly thus counts as a noisy one. The weight is its derivative by χ².
func starCost(chiSquared, pixels float64) (cost, weight float64) {
	// No pixel is trusted to be better than this fraction of its stated variance.
	const floor = 0.01
	variance := chiSquared/max(pixels, 1) + floor
	return pixels * math.Log(variance), 1 / variance
}

// evaluation compares a wavefront with some stars.
type evaluation struct {
	chiSquared, pixels []float64           // by star
	gradients          linalg.Mat[float32] // Jᵀr, with a row per star and a column per term
	cost               float64             // the sum of starCost
}

// evaluate fits each star's own parameters to a wavefront. The gradients are left out unless asked for.
func (c *parallelEvaluator) evaluate(ctx context.Context, w *wavefront, stars []*Star, withGradients bool) *evaluation {
	e, r := &evaluation{chiSquared: make([]float64, len(stars)), pixels: make([]float64, len(stars))}, c.model.newResponse(w.instrument())
	var coarse response
	var slopes *responseSlopes
	if withGradients {
		e.gradients = linalg.NewMat[float32](len(stars), maxTerms)
		coarse, slopes = c.jacobian.newResponse(w.instrument()), c.jacobian.newResponseSlopes(w.instrument())
	}
	parallel.For(len(c.workspaces), len(stars), func(worker, k int) {
		if ctx.Err() != nil {
			return
		}
		s, star := c.workspaces[worker], stars[k]
		coefficients := w.atStar(c.Problem, star)
		e.chiSquared[k] = s.fitNuisance(s.model, star, coefficients, r.withChange(w.changeOf(star)))
		e.pixels[k] = s.pixels
		if withGradients {
			s.computeGradient(e.gradients.Row(k), star, coefficients, coarse.withChange(w.changeOf(star)), slopes)
		}
	})
	for k := range stars {
		cost, _ := starCost(e.chiSquared[k], e.pixels[k])
		e.cost += cost
	}
	return e
}

// normalEquations is the Gauss–Newton model of the cost around a wavefront. Row
// pairIndex(i, j) of moments holds Σ over stars of element (i, j) of
// [r J]ᵀ[r J] times each polynomial, from which follow the normal
// equations of any set of unknowns, without another look at the stars.
type normalEquations struct {
	moments   linalg.Mat[float64]
	exposures []linalg.Mat[float64] // see addExposureMoments; empty for an exposure without stars
}

// linearise returns the model for the first terms, each up to a degree, around the candidate's wavefront, of which
// e is the evaluation. It renews the candidate's curvatures that have drifted by more than maxDrift.
func (c *parallelEvaluator) linearise(ctx context.Context, fit *candidate, e *evaluation, stars []*Star, maxDrift float64) *normalEquations {
	w := fit.wavefront
	terms, degree := fit.prior.extent()
	if len(w.changes) > 0 {
		terms = max(terms, minChangingTerms)
	}
	pairs, count := pairIndex(terms+1, 0), polynomialCount(2*degree)
	n := &normalEquations{linalg.NewMat[float64](pairs, count), make([]linalg.Mat[float64], len(w.changes))}
	curvatures := c.updateCurvatures(ctx, fit, stars, terms, maxDrift)
	polynomials := linalg.NewMat[float64](batchStars, count)
	for first := 0; first < len(stars) && ctx.Err() == nil; first += batchStars {
		batch := c.batch.View(0, 0, min(batchStars, len(stars)-first), pairs)
		for k := range batch.Rows {
			products, gradient, curvature := batch.Row(k), e.gradients.Row(first+k), curvatures[first+k].products
			for t := range terms {
				products[pairIndex(1+t, 0)] = float64(gradient[t])
				linalg.Convert(products[pairIndex(1+t, 1):][:t+1], curvature[pairIndex(t, 0):][:t+1])
			}
			_, weight := starCost(e.chiSquared[first+k], e.pixels[first+k])
			c.evaluatePolynomials(polynomials.Row(k), stars[first+k].Position)
			linalg.Scale(polynomials.Row(k), weight, polynomials.Row(k))
		}
		parallel.For(len(c.workspaces), countBlocks(pairs), func(_, i int) {
			linalg.MulAddTA(blockOf(n.moments, i, i+1, 0, countBlocks(count)), blockOf(batch, 0, countBlocks(batch.Rows), i, i+1), polynomials.View(0, 0, batch.Rows, count))
		})
		for k := 0; k < batch.Rows && len(w.changes) > 0; k++ {
			n.addExposureMoments(stars[first+k], batch.Row(k), polynomials.Row(k)[:polynomialCount(degree)], terms)
		}
	}
	return n
}

// unknown is the coefficient of T_a(x)·T_b(y) in one term.
type unknown struct{ term, a, b int }

func (u unknown) degree() int { return u.a + u.b }

// order returns the radial order of a Zernike term.
func (u unknown) order() int {
	return radialOrder(noll(u.term))
}

// computeCurvatures stores the elements of JᵀJ for u and each of the first of others.
func (n *normalEquations) computeCurvatures(dst []float64, u unknown, others []unknown) {
	products, term := &productIndices()[polynomialIndex(u.a, u.b)], -1
	var moments []float64
	for j, v := range others[:len(dst)] {
		if v.term != term {
			term = v.term
			moments = n.moments.Row(pairIndex(1+max(u.term, term), 1+min(u.term, term)))
		}
		i := &products[polynomialIndex(v.a, v.b)]
		dst[j] = (moments[i[0]] + moments[i[1]] + moments[i[2]] + moments[i[3]]) / 4
	}
}

// gradient returns the element of Jᵀr for an unknown.
func (n *normalEquations) gradient(u unknown) float64 {
	return n.moments.At(pairIndex(1+u.term, 0), polynomialIndex(u.a, u.b))
}
