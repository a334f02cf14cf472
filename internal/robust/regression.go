package robust

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// LowerScatter is Scatter for values with a heavy upper tail: the middle of their
// densest half, and the standard deviation that the values below it imply. It overwrites them.
func LowerScatter(values []float64) (mode, sigma float64) {
	if len(values) < 20 {
		return Scatter(values)
	}
	slices.Sort(values)
	half, best := len(values)/2, 0
	for first := range len(values) - half {
		if values[first+half]-values[first] < values[best+half]-values[best] {
			best = first
		}
	}
	middle := min(best+half/2, half)
	mode = values[middle]
	return mode, mode - Quantile(values[:middle+1], 0.317)
}

// FitSlope fits a line with Cauchy weights, and returns its slope and the slope's standard error. variances
// holds the noise in each y, or is nil. The scatter of the most precise quarter is a floor under them.
func FitSlope(x, y, variances []float64) (slope, standardError float64) {
	if len(x) < 3 {
		return 0, math.Inf(1)
	}
	if variances == nil {
		variances = make([]float64, len(x))
	}
	offset, quartile := 0.0, Quantile(slices.Clone(variances), 0.25)
	residuals, precisions, weights := make([]float64, len(x)), make([]float64, len(x)), make([]float64, len(x))
	for range 5 {
		var precise []float64
		for i := range x {
			residuals[i] = y[i] - offset - slope*x[i]
			if variances[i] <= quartile {
				precise = append(precise, residuals[i])
			}
		}
		median, floor := Scatter(precise)
		for i := range x {
			precisions[i] = 1 / max(variances[i], floor*floor, 1e-24)
			residuals[i] = (residuals[i] - median) * math.Sqrt(precisions[i])
		}
		_, sigma := Scatter(slices.Clone(residuals))
		for i, r := range residuals {
			z := r / (3*sigma + 1e-12)
			weights[i] = precisions[i] / (1 + z*z)
		}
		_, variance := stat.PopMeanVariance(x, weights)
		if !(variance > 1e-12) {
			return 0, math.Inf(1)
		}
		total := floats.Sum(weights)
		floats.Scale(float64(len(x))/total, weights) // gonum takes weights as counts
		offset, slope = stat.LinearRegression(x, y, weights, false)
		standardError = sigma / math.Sqrt(variance*total)
	}
	return slope, standardError
}
