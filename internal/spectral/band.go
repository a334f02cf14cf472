package spectral

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Band is the range of wavelengths that a model covers, and its map to the
// path's parameter t ∈ [0, 1]. The zero value is achromatic.
type Band struct {
	MinNM, MaxNM float64
	// Warp is κ: t is linear in λ^κ, and in log λ for κ = 0.
	Warp float64
}

// Chromatic reports whether the band has a width.
func (b Band) Chromatic() bool { return b.MaxNM > b.MinNM }

// T returns the path's parameter at a wavelength.
func (b Band) T(wavelengthNM float64) float64 {
	if !b.Chromatic() {
		return 0
	}
	at, span := math.Log(wavelengthNM/b.MinNM), math.Log(b.MaxNM/b.MinNM)
	if b.Warp == 0 {
		return at / span
	}
	return math.Expm1(b.Warp*at) / math.Expm1(b.Warp*span)
}

// WavelengthNM is the inverse of T.
func (b Band) WavelengthNM(t float64) float64 {
	if !b.Chromatic() {
		return b.MinNM
	}
	span := math.Log(b.MaxNM / b.MinNM)
	if b.Warp == 0 {
		return b.MinNM * math.Exp(t*span)
	}
	return b.MinNM * math.Exp(math.Log1p(t*math.Expm1(b.Warp*span))/b.Warp)
}

// Knots returns n Chebyshev–Lobatto points of [0, 1], on which polynomial
// interpolation is stable. A component's atoms stand at these values of t.
func Knots(n int) []float64 {
	knots := make([]float64, n)
	for i := 1; i < n; i++ {
		knots[i] = (1 - math.Cos(math.Pi*float64(i)/float64(n-1))) / 2
	}
	return knots
}

// Lagrange stores the weights that interpolate a polynomial at t from its values at the knots.
func Lagrange(dst, knots []float64, t float64) {
	for i, at := range knots {
		dst[i] = 1
		for j, other := range knots {
			if j != i {
				dst[i] *= (t - other) / (at - other)
			}
		}
	}
}

// Resample returns the weights that take a polynomial's values at Knots(from) to those at Knots(to).
func Resample(from, to int) linalg.Mat[float64] {
	weights, knots := linalg.NewMat[float64](to, from), Knots(from)
	for i, t := range Knots(to) {
		Lagrange(weights.Row(i), knots, t)
	}
	return weights
}
