package likelihood

import (
	"context"

	"github.com/lambdarca/lrca/internal/kriging"
)

// ListShapes returns each source's size and ellipticities relative to the model that it was last fitted to.
// Rejected stars count too, since those that agree with their neighbours are no outliers.
func ListShapes(d *Dataset, stars Stars) []kriging.Observation {
	observations := make([]kriging.Observation, len(stars))
	for k := range stars {
		r, orientation := &stars[k].Residuals, d.Sources[k].Orientation
		// The ellipticity is the traceless matrix {{e1, e2}, {e2, −e1}}, whose two indices both rotate.
		xx, xy := orientation.ApplyInverse(float64(r.estimate[shear1]), float64(r.estimate[shear2]))
		yx, yy := orientation.ApplyInverse(float64(r.estimate[shear2]), -float64(r.estimate[shear1]))
		e1, _ := orientation.ApplyInverse(xx, yx)
		e2, _ := orientation.ApplyInverse(xy, yy)
		observations[k] = kriging.Observation{
			Covariates: d.Covariates[k], Valid: !stars[k].Reserved && !stars[k].OutsideSubsample && r.SNRSquared > 0,
			Value:    kriging.Shape{float64(r.estimate[size]), e1, e2},
			Variance: kriging.Shape{float64(r.variance[size]), float64(r.variance[shear1]), float64(r.variance[shear2])},
		}
	}
	return observations
}

// MeasureShapes is ListShapes for the state's PSF, with each star's shape left free and its bad pixels kept.
func MeasureShapes(ctx context.Context, d *Dataset, s State) ([]kriging.Observation, error) {
	for e := size; e < nuisanceCount; e++ {
		s.Noise.priorVariance[e] = 1
	}
	s.Noise.priorVariance[colour] = 0
	stars, psf := make(Stars, len(s.Stars)), computeCoefficients(d, s)
	copy(stars, s.Stars)
	shapeModes := computeShapeModes(d, s.Fourier, psf)
	err := mapReduceStars(ctx, d, &s, nil, psf, stars.Select((*StarState).IsInSubsample), func(b *starSolver, _, k int, psf matrix) {
		star, source := &stars[k], &d.Sources[k]
		star.Residuals = ResidualStats{}
		if b.fit(k, star, psf, shapeModes[source.Group], false) && b.marginalise(0) {
			b.measureRadii(star)
			star.Residuals = b.computeResidualStats(source, star)
		}
	})
	return ListShapes(d, stars), err
}
