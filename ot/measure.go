package ot

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Normalised returns a measure scaled to unit mass.
func Normalised(measure []float64) ([]float64, error) {
	return normalised("the measure", measure, len(measure))
}

func normalised(name string, measure []float64, size int) ([]float64, error) {
	total, err := totalMass(name, measure, size)
	if err != nil {
		return nil, err
	}
	scaled := linalg.Make[float64](size)
	linalg.Scale(scaled, 1/total, measure)
	return scaled, nil
}

// normaliseWeights returns the weights of count measures, scaled to unit sum. Nil weights are equal.
func normaliseWeights(weights []float64, count int) ([]float64, error) {
	if count == 0 {
		return nil, badInput("a barycenter needs at least one measure")
	}
	if weights == nil {
		weights = slices.Repeat([]float64{1}, count)
	}
	if len(weights) != count {
		return nil, badInput("there are %d weights for %d measures", len(weights), count)
	}
	return normalised("the list of weights", weights, count)
}

// totalMass checks a measure that should have the given size, and returns its sum.
func totalMass(name string, masses []float64, size int) (float64, error) {
	if len(masses) != size {
		return 0, badInput("%s has %d elements, but the geometry has %d", name, len(masses), size)
	}
	total := 0.0
	for i, m := range masses {
		if !(m >= 0) || math.IsInf(m, 0) {
			return 0, badInput("%s holds %g at index %d; every element must be finite and not negative", name, m, i)
		}
		total += m
	}
	if total < 1e-300 || math.IsInf(total, 0) {
		return 0, badInput("%s sums to %g; its total must be positive and finite", name, total)
	}
	return total, nil
}

// massTolerance is how far, relatively, balanced masses may differ: float32 data do.
const massTolerance = 1e-5

// matched checks two measures, and returns b scaled to the mass of a if they must agree.
func matched(e extent, a, b []float64, balanced bool) ([]float64, error) {
	massA, err := totalMass("the first measure", a, e.sources)
	if err != nil {
		return nil, err
	}
	massB, err := totalMass("the second measure", b, e.targets)
	if err != nil || !balanced {
		return b, err
	}
	if math.Abs(massA-massB) > massTolerance*massA {
		return nil, badInput("the measures have masses %g and %g; scale them to the same", massA, massB)
	}
	scaled := make([]float64, len(b))
	linalg.Scale(scaled, massA/massB, b)
	return scaled, nil
}
