// Package prox holds proximal maps, and the splitting algorithms that minimise
// sums of smooth and simple functions with them. It knows only vectors,
// gradients and linear operators.
//
// Steps are vectors, one per coordinate: the proximal map of g is then
// argmin g(y) + Σ (yᵢ − xᵢ)²/2τᵢ. All maps work in place.
package prox

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Simplex projects x onto {y ≥ floors, Σ y = 1} in the metric of the positive
// steps. The floors must sum to less than 1.
//
// The solution is yᵢ = max(xᵢ − θτᵢ, floorᵢ). Newton's method on the sum, which is
// convex and piecewise linear in θ, reaches θ from below in a few passes (Michelot 1986).
func Simplex(x, steps, floors []float32) {
	theta := math.Inf(-1)
	for {
		excess, slope := float64(linalg.Sum(floors))-1, 0.0
		for i, v := range x {
			if above := float64(v - floors[i]); above > theta*float64(steps[i]) {
				excess, slope = excess+above, slope+float64(steps[i])
			}
		}
		if !(excess/slope > theta) {
			break
		}
		theta = excess / slope
	}
	for i, v := range x {
		x[i] = max(float32(float64(v)-theta*float64(steps[i])), floors[i])
	}
}

// Hyperplane projects x onto {⟨normal, y⟩ = offset} in the metric of the steps.
func Hyperplane(x, steps, normal []float32, offset float32) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	direction := w.Slice[float32](len(x))
	linalg.Prod(direction, steps, normal)
	linalg.Axpy(x, (offset-linalg.Dot(normal, x))/linalg.Dot(normal, direction), direction)
}

// Soft is the proximal map of Σ wᵢ|xᵢ|: it moves each xᵢ towards zero by its threshold τᵢwᵢ.
func Soft(x, thresholds []float32) {
	const signBit = 1 << 31 // signs are random, so branches on them would be slow
	for i, threshold := range thresholds {
		bits := math.Float32bits(x[i])
		left := math.Float32bits(math.Float32frombits(bits&^signBit) - threshold)
		x[i] = math.Float32frombits(left&^uint32(int32(left)>>31) | bits&signBit)
	}
}

// Hard is the proximal map of an ℓ₀ penalty: it zeroes each xᵢ of a magnitude
// below its threshold, which is √(2τᵢwᵢ) for a step τᵢ and a weight wᵢ.
func Hard(x, thresholds []float32) {
	for i, threshold := range thresholds {
		if -threshold < x[i] && x[i] < threshold {
			x[i] = 0
		}
	}
}
