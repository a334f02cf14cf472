package series

import (
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
)

// Extend returns the table with up to count more modes. Their coefficients are the principal
// components of the exposures' residuals, each summarised by a few shapelets times harmonics of position.
func (t Table) Extend(ctx context.Context, d *likelihood.Dataset, s likelihood.State, count int) (Table, error) {
	features, weights, err := measureFeatures(ctx, d, s)
	if err != nil {
		return t, err
	}
	removeRegression(features, weighHarmonics(s.Design, params.staticHarmonics, weights))
	summaries, fitted := summariseExposures(d, features, weighHarmonics(s.Design, params.exposureHarmonics, weights), t.Coefficients.Rows)

	// What the present coefficients predict is left to their own modes.
	known := linalg.NewMat[float64](summaries.Rows, 1+len(t.Scales))
	for _, e := range fitted {
		known.Set(e, 0, 1)
		copy(known.Row(e)[1:], t.Coefficients.Row(e))
	}
	removeRegression(summaries, known)
	energies, components := linalg.EigenPrincipal(linalg.Heap.MulTA(summaries, summaries))
	const minEnergy = 1e-6 // over the first component's; below it, the exposures span no more
	count = min(count, len(energies), len(fitted)-known.Cols)
	extended := Table{Coefficients: linalg.NewMat[float64](summaries.Rows, len(t.Scales)+max(count, 0)), Scales: slices.Clone(t.Scales)}
	linalg.Copy(extended.Coefficients.View(0, 0, summaries.Rows, len(t.Scales)), t.Coefficients)
	scale := slices.Min(append([]float64{1}, t.Scales...))
	for i := 0; i < count && energies[i] > minEnergy*energies[0]; i++ {
		for _, e := range fitted {
			extended.Coefficients.Set(e, len(extended.Scales), linalg.Dot(summaries.Row(e), components.Row(i))*math.Sqrt(float64(len(fitted))/energies[i]))
		}
		extended.Scales = append(extended.Scales, scale*math.Sqrt(energies[i]/energies[0]))
	}
	return extended.Truncate(len(extended.Scales)), nil
}

// measureFeatures returns each source's residual on each shapelet, in units of its noise, and the root of the source's weight.
func measureFeatures(ctx context.Context, d *likelihood.Dataset, s likelihood.State) (features matrix, rootWeights []float64, err error) {
	count := (params.shapeletOrder + 1) * (params.shapeletOrder + 2) / 2
	features, rootWeights = linalg.NewMat[float64](len(s.Stars), count), make([]float64, len(s.Stars))
	err = likelihood.VisitStamps(ctx, d, s, s.Stars.Used(), func(k int, stamp likelihood.FittedStamp) {
		shapelets, precisions := make([]float64, count), make([]float64, count)
		centre, sigma := stamp.Centre(), params.shapeletFWHM*d.FWHMPx
		for i, weight := range stamp.Weight {
			x, y := float64(i%s.Window.Nx-s.Window.Nx/2)-centre[0], float64(i/s.Window.Nx-s.Window.Ny/2)-centre[1]
			if evaluateShapelets(shapelets, d.Sources[k].Orientation, x/sigma, y/sigma) {
				linalg.Axpy(features.Row(k), float64(weight*stamp.Residual[i]), shapelets)
				linalg.Prod(shapelets, shapelets, shapelets)
				linalg.Axpy(precisions, float64(weight), shapelets)
			}
		}
		for n, precision := range precisions {
			features.Row(k)[n] *= math.Sqrt(stamp.RobustWeight / max(precision, math.SmallestNonzeroFloat32))
		}
		rootWeights[k] = math.Sqrt(stamp.RobustWeight * linalg.Sum(precisions))
	})
	linalg.Scale(rootWeights, math.Sqrt(float64(len(s.Stars.Used()))/max(linalg.Dot(rootWeights, rootWeights), math.SmallestNonzeroFloat32)), rootWeights)
	return features, rootWeights, err
}

// evaluateShapelets stores the Gauss–Hermite functions in the field's axes, at an offset in the
// chip's axes in units of σ. It stores nothing and reports false where they all vanish.
func evaluateShapelets(dst []float64, chip forward.Orientation, x, y float64) bool {
	const maxRadius = 5
	if x*x+y*y > maxRadius*maxRadius {
		return false
	}
	x, y = chip.ApplyInverse(x, y)
	envelope, n := math.Exp(-(x*x+y*y)/2), 0
	for order := range params.shapeletOrder + 1 {
		for j := range order + 1 {
			dst[n] = envelope * hermite(order-j, x) * hermite(j, y)
			n++
		}
	}
	return true
}

// hermite returns the physicists' Hermite polynomial of degree n, over √(2ⁿ·n!).
func hermite(n int, x float64) float64 {
	previous, value := 0.0, 1.0
	for k := range n {
		previous, value = value, (math.Sqrt2*x*value-math.Sqrt(float64(k))*previous)/math.Sqrt(float64(k+1))
	}
	return value
}

// weighHarmonics returns up to count of each source's smoothest harmonics, times their typical amplitudes and its factor.
func weighHarmonics(design *basis.Design, count int, factors []float64) matrix {
	values := linalg.NewMat[float64](len(factors), min(count, design.Harmonics.Len()))
	for k, factor := range factors {
		values.Set(k, 0, factor)
		for j := 1; j < values.Cols; j++ {
			values.Set(k, j, factor*computeFalloff(j)*float64(design.Values.At(k, design.Offset+j-1)))
		}
	}
	return values
}

// factoriseRidge returns the Cholesky factor of designᵀ·design + ridge·I.
func factoriseRidge(design matrix, ridge float64) matrix {
	normal := linalg.Heap.MulTA(design, design)
	for j := range normal.Rows {
		normal.Row(j)[j] = normal.At(j, j)*(1+1e-9) + ridge
	}
	linalg.Cholesky(normal)
	return normal
}

// removeRegression subtracts from each column of values its regression on the columns of design.
func removeRegression(values, design matrix) {
	factors := linalg.Heap.MulTA(design, values)
	linalg.CholeskySolve(factoriseRidge(design, 1e-2), factors)
	linalg.Sub(values.Data, values.Data, linalg.Heap.Mul(design, factors).Data)
}

// summariseExposures returns, in a row for each exposure, the regression of its stars' features on their
// harmonics, and the indices of the exposures that have stars.
func summariseExposures(d *likelihood.Dataset, features, harmonics matrix, exposureCount int) (summaries matrix, fitted []int) {
	designs, values := make([][]float64, exposureCount), make([][]float64, exposureCount)
	for k, c := range d.Covariates {
		if e := c.Exposure - 1; harmonics.At(k, 0) > 0 {
			designs[e], values[e] = append(designs[e], harmonics.Row(k)...), append(values[e], features.Row(k)...)
		}
	}
	summaries = linalg.NewMat[float64](exposureCount, harmonics.Cols*features.Cols)
	for e := range exposureCount {
		if starCount := len(values[e]) / features.Cols; starCount > 0 {
			design, summary := linalg.AsMat(designs[e], starCount, harmonics.Cols), linalg.AsMat(summaries.Row(e), harmonics.Cols, features.Cols)
			linalg.MulTA(summary, design, linalg.AsMat(values[e], starCount, features.Cols))
			linalg.CholeskySolve(factoriseRidge(design, params.exposureRidge), summary)
			fitted = append(fitted, e)
		}
	}
	return summaries, fitted
}
