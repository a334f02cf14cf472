package posterior

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// coefficient is a hyperparameter's factor in a linear combination.
type coefficient struct {
	index  int
	factor float64
}

// hyperparameters holds hyperparameters, each with a Gaussian prior of its own.
type hyperparameters struct{ value, mean, sigma []float64 }

// appendParameters appends n hyperparameters and returns the index of the first.
func (h *hyperparameters) appendParameters(n int, mean, sigma float64) int {
	for range n {
		h.value, h.mean, h.sigma = append(h.value, mean), append(h.mean, mean), append(h.sigma, sigma)
	}
	return len(h.value) - n
}

// fix holds hyperparameter i at its prior's mean.
func (h *hyperparameters) fix(i int) { h.value[i], h.sigma[i] = h.mean[i], fixedSigma }

func (h hyperparameters) clone() hyperparameters {
	return hyperparameters{slices.Clone(h.value), slices.Clone(h.mean), slices.Clone(h.sigma)}
}

func evaluateSum(values []float64, terms []coefficient) (total float64) {
	for _, t := range terms {
		total += t.factor * values[t.index]
	}
	return total
}

// computeNewtonStep returns the step for the log evidence's gradient and curvature, both of which it overwrites.
// It reads the lower triangle of curvature.
func (h *hyperparameters) computeNewtonStep(gradient []float64, curvature matrix) []float64 {
	for i, sigma := range h.sigma {
		precision := 1 / (sigma * sigma)
		gradient[i] -= (h.value[i] - h.mean[i]) * precision
		curvature.Set(i, i, curvature.At(i, i)*(1+1e-12)+precision)
	}
	if !linalg.Cholesky(curvature) {
		return make([]float64, len(gradient))
	}
	linalg.CholeskySolve(curvature, linalg.AsMat(gradient, len(gradient), 1))
	return gradient
}

// varianceStats holds the sufficient statistics of coefficients z that share one prior variance,
// in units where that variance is 1. Each has a degree of freedom γ = 1 − var z
// between 0 and 1, and the log evidence's slope in the log variance is ½ Σ (z² − γ).
type varianceStats struct {
	logVariance              []coefficient // of the log variance, by rising index
	squares, dof, dofSquared float64
}

// fitVariances moves log variances towards the evidence's maximum. For a change δ
// it models the log evidence as −½ (a·e^−δ + b·δ), which is exact where γ = 1 and
// has the right slope and mean curvature elsewhere.
func (h *hyperparameters) fitVariances(stats []varianceStats) {
	n := len(h.value)
	w := linalg.AcquireWorkspace()
	defer w.Release()
	change, gradient, curvature := make([]float64, n), make([]float64, n), w.Mat[float64](n, n)
	for range 3 {
		clear(gradient)
		curvature.Zero()
		for _, t := range stats {
			if t.dof < 1e-6 {
				continue
			}
			sharpness := linalg.ClampScalar(t.dofSquared/t.dof, params.minCurvature, 1)
			a := t.squares * sharpness
			current := a * math.Exp(-evaluateSum(change, t.logVariance))
			slope, secondDerivative := (current-a+t.squares-t.dof)/2, max(current, (current+t.dof*sharpness)/2)/2
			for i, u := range t.logVariance {
				gradient[u.index] += slope * u.factor
				row, weight := curvature.Row(u.index), secondDerivative*u.factor
				for _, v := range t.logVariance[:i+1] {
					row[v.index] += weight * v.factor
				}
			}
		}
		step, maxChange := h.computeNewtonStep(gradient, curvature), 0.0
		for _, t := range stats {
			if t.dof > 0.05 {
				maxChange = max(maxChange, math.Abs(evaluateSum(step, t.logVariance)))
			}
		}
		length := min(1, params.maxLogStep/maxChange)
		linalg.Axpy(h.value, length, step)
		linalg.Axpy(change, length, step)
		if maxChange < 0.5 {
			return
		}
	}
}
