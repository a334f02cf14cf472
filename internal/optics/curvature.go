package optics

import (
	"context"
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// starCurvature is a star's JᵀJ. It costs dozens of images where the gradient costs one, and an error in it only
// slows the steps, so it is kept while the star's wavefront and weights stay near those it was computed for. It is immutable.
type starCurvature struct {
	products       []float32 // see computeCurvature
	coefficientsNM []float32
	information    float64 // see Star.computeInformation
}

// computeInformation returns Σ weight·pixel², to which the star's curvature is about proportional.
func (s *Star) computeInformation() (total float64) {
	for i, weight := range s.Weight {
		if weight > 0 {
			total += float64(weight * s.Stamp[i] * s.Stamp[i])
		}
	}
	return total
}

// updateCurvatures returns the stars' curvatures for the first terms. It renews those of the
// candidate whose wavefront has since changed by more than maxDrift wavelengths rms.
func (c *parallelEvaluator) updateCurvatures(ctx context.Context, fit *candidate, stars []*Star, terms int, maxDrift float64) []*starCurvature {
	r, slopes := c.jacobian.newResponse(fit.instrument()), c.jacobian.newResponseSlopes(fit.instrument())
	curvatures, maxDriftNM := make([]*starCurvature, len(stars)), maxDrift*c.centreNM
	parallel.For(len(c.workspaces), len(stars), func(worker, k int) {
		star := stars[k]
		coefficients, information := fit.atStar(c.Problem, star), star.computeInformation()
		if old := fit.curvatures[star.ID]; old != nil && len(old.products) >= pairIndex(terms, 0) {
			drift := make([]float32, len(coefficients))
			linalg.Sub(drift, coefficients, old.coefficientsNM)
			if math.Sqrt(float64(linalg.Dot(drift, drift))) < maxDriftNM && math.Abs(information-old.information) < searchTuning.maxWeightChange*information {
				curvatures[k] = old
			}
		}
		if curvatures[k] == nil && ctx.Err() == nil {
			products := c.workspaces[worker].computeCurvature(star, coefficients, terms, r.withChange(fit.changeOf(star)), slopes)
			curvatures[k] = &starCurvature{products, coefficients, information}
		}
	})
	fit.curvatures = make(map[int]*starCurvature, len(stars)) // copies of the candidate keep the old map
	for k, star := range stars {
		fit.curvatures[star.ID] = curvatures[k]
	}
	return curvatures
}
