// Package robust has the statistics that are robust to outliers.
package robust

import (
	"math"
	"math/bits"
	"slices"
)

// SigmaPerMAD is a Gaussian's standard deviation over its median absolute deviation.
const SigmaPerMAD = 1.4826

// Quantile reorders the values and returns the one below which the given fraction lies,
// interpolated as NumPy does. It is NaN if there are none. NaN counts as the least value.
func Quantile[T float32 | float64](values []T, fraction float64) T {
	if len(values) == 0 {
		return T(math.NaN())
	}
	whole, t := math.Modf(fraction * float64(len(values)-1))
	rank := int(whole)
	selectRank(values, rank)
	if t == 0 {
		return values[rank]
	}
	return T(1-t)*values[rank] + T(t)*slices.Min(values[rank+1:])
}

// selectRank reorders the values so that values[rank] is as in sorted order, with none greater before it and none less after it.
// It is quickselect, which falls back on sorting if the pivots keep failing.
func selectRank[T float32 | float64](values []T, rank int) {
	const maxSortedLen = 8
	for budget := 3 * bits.Len(uint(len(values))); len(values) > maxSortedLen && budget > 0; budget-- {
		a, b, c := values[len(values)/4], values[len(values)/2], values[3*len(values)/4]
		pivot := max(min(a, b), min(max(a, b), c))
		count := partition(values, pivot)
		if count == 0 || count == len(values) { // the pivot is NaN or the least value, as among many duplicates
			break
		}
		if rank < count {
			values = values[:count]
		} else {
			values, rank = values[count:], rank-count
		}
	}
	slices.Sort(values)
}

// partition moves the values that are less than pivot, or NaN, to the front, and returns their count. It compiles to no branch on the values.
func partition[T float32 | float64](values []T, pivot T) (count int) {
	for i, value := range values {
		values[i], values[count] = values[count], value
		increment := 1
		if value >= pivot {
			increment = 0
		}
		count += increment
	}
	return count
}

// Median is the Quantile of one half.
func Median[T float32 | float64](values []T) T { return Quantile(values, 0.5) }

// Scatter returns the median, and the standard deviation that the median absolute
// deviation implies for a Gaussian. It overwrites the values.
func Scatter(values []float64) (median, sigma float64) {
	median = Median(values)
	for i, v := range values {
		values[i] = math.Abs(v - median)
	}
	return median, SigmaPerMAD * Median(values)
}

// FiniteMedian returns the median of the finite values, or fallback if there are none. It does not modify values.
func FiniteMedian(values []float64, fallback float64) float64 {
	finite := slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return v-v != 0 })
	if len(finite) == 0 {
		return fallback
	}
	return Median(finite)
}
