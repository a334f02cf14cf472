package kriging

import (
	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
)

// varianceScore is the score and the Fisher information, both doubled, that a star's held-out residuals give of a factor on the kriging variance.
type varianceScore struct{ score, information float64 }

func newVarianceScore(o *Observation, mean, variance Shape) (s varianceScore) {
	for j, value := range o.Value {
		total := variance[j] + o.Variance[j]
		fraction := variance[j] / total
		s.score += fraction * ((value-mean[j])*(value-mean[j])/total - 1)
		s.information += fraction * fraction
	}
	return s
}

// estimateVarianceFactor returns the factor on the kriging variance near the listed stars. One covariance serves the whole
// field, but edges are rougher than what lies between them. The prior has the 5 degrees of freedom of learnCovariance.
func estimateVarianceFactor(scores []varianceScore, neighbours []int) float64 {
	const priorInformation, minFactor = 5, 0.25
	total := varianceScore{information: priorInformation}
	for _, k := range neighbours {
		total.score += scores[k].score
		total.information += scores[k].information
	}
	return max(1+total.score/total.information, minFactor)
}

// storeErrorFactors stores L⁻¹, for the precision L·Lᵀ of shape j's plane on each chip. That is conditional
// on the smooth trend, whose own error the fit of the harmonics accounts for.
func storeErrorFactors(factors []linalg.Mat[float64], j int, f regressionFit) {
	const n = basis.PlaneRegressorCount
	for i, factor := range factors {
		first := f.precision.Rows - n*(len(factors)-i)
		precision, inverse := f.precision.View(first, first, n, n).Clone(), linalg.NewMat[float64](n, n)
		if linalg.Cholesky(precision) {
			linalg.InvertLower(inverse, precision)
			linalg.Copy(factor.View(n*j, n*j, n, n), inverse)
		}
	}
}
