// Package polar is a basis of band-limited images that separates radius from angle:
//
//	g_n(z)·cos mθ and g_n(z)·sin mθ,   g_n(z) = (ν/z)^(α+1) J_ν(z),   ν = n+α+1,
//
// for n = m, m+2, …, where z is π times the radius in samples. Each function's
// spectrum is a disc polynomial that falls to zero at the grid's Nyquist
// frequency (Sonine's integral). g_n is a ring near z = n, and a coefficient is
// about the image's value there. So a prior can follow the steep fall of a PSF's
// wings, and a round blur or weight never mixes two orders m.
package polar

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// apodisation is α. An aperture's transfer function ends as the power 3/2.
const apodisation = 2

// negligible is where values are cut to zero, so that no product becomes subnormal.
const negligible = 1e-18

// Bessel stores J_n(z) in row n of dst, for rising z > 0, by Miller's downward recurrence.
func Bessel(dst linalg.Mat[float64], z []float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	rows := w.Mat[float64](5, len(z))
	rows.Zero()
	above, at, sum, inverse, ratio := rows.Row(0), rows.Row(1), rows.Row(2), rows.Row(3), rows.Row(4)
	linalg.Reciprocal(inverse, z)
	// Past this order J is below 1e-18, so each z joins the recurrence there.
	findStart := func(i int) int {
		if i < 0 {
			return -1
		}
		return 2 * int((z[i]+12*math.Cbrt(z[i])+12)/2)
	}
	next := len(z) - 1
	start := findStart(next)
	for n := max(start, dst.Rows-1); n > 0; n-- {
		for ; start >= n; start = findStart(next) {
			at[next] = 1e-250
			next--
		}
		if n < dst.Rows {
			copy(dst.Row(n), at)
		}
		first := (next + 1) &^ 3 // whole vectors
		if n%2 == 0 {
			linalg.Axpy(sum[first:], 2, at[first:])
		}
		linalg.Prod(ratio[first:], inverse[first:], at[first:])
		linalg.Combine(above[first:], 2*float64(n), ratio[first:], -1, above[first:])
		above, at = at, above
	}
	copy(dst.Row(0), at)
	linalg.Add(sum, sum, at)
	linalg.Reciprocal(sum, sum)
	linalg.ScaleColumns(dst, dst, sum)
}

// evaluateRings stores g_n(z) in row n of dst, for rising z > 0.
func evaluateRings(dst linalg.Mat[float32], z []float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	bessel, factors := w.Mat[float64](dst.Rows+apodisation+1, len(z)), w.Slice[float64](len(z))
	Bessel(bessel, z)
	for i := range z {
		factors[i] = power(1/z[i], apodisation+1)
	}
	for n := range dst.Rows {
		order, row := n+apodisation+1, dst.Row(n)
		scale := power(float64(order), apodisation+1)
		for i, value := range bessel.Row(order) {
			row[i] = 0
			if value *= scale * factors[i]; math.Abs(value) > 1e-10 {
				row[i] = float32(value)
			}
		}
	}
}

// Spectra stores in row k the Hankel transform Φ of g_(m+2k) times gains, at frequencies ρ
// in units of Nyquist's: g(z) = ∫ Φ(ρ) J_m(zρ) ρ dρ, with
//
//	Φ = ν^(α+1) k!/(2^α (k+α)!) · ρᵐ (1−ρ²)^α P_k^(m,α)(1−2ρ²).
func Spectra(dst linalg.Mat[float64], m int, frequencies, gains []float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	computeScale := func(k int) float64 {
		scale := power(float64(m+2*k+apodisation+1), apodisation+1)
		for i := 1; i <= apodisation; i++ {
			scale /= float64(2 * (k + i))
		}
		return scale
	}
	first, base, squares := dst.Row(0), w.Slice[float64](dst.Cols), w.Slice[float64](dst.Cols)
	linalg.Clamp(base, frequencies, 0, 1)
	linalg.Prod(squares, base, base)
	linalg.Scale(first, computeScale(0), gains)
	multiplyByPower(first, base, m)
	linalg.Scale(base, -1, squares)
	linalg.AddScalar(base, 1, base)
	multiplyByPower(first, base, apodisation)
	for i, value := range first {
		if math.Abs(value) < negligible*negligible {
			first[i] = 0
		}
	}
	a, b := float64(m), float64(apodisation)
	for k := 1; k < dst.Rows; k++ {
		// The three-term recurrence of Jacobi polynomials, on rows that hold their scales.
		n, s := float64(k), 2*float64(k)+a+b
		lead := 2 * n * (n + a + b) * (s - 2) / computeScale(k)
		byLast := (s - 1) / (lead * computeScale(k-1))
		slope, offset, row := byLast*s*(s-2), byLast*(a*a-b*b), dst.Row(k)
		linalg.Prod(row, squares, dst.Row(k-1))
		linalg.Combine(row, -2*slope, row, slope+offset, dst.Row(k-1))
		if k > 1 {
			linalg.Axpy(row, -2*(n+a-1)*(n+b-1)*s/(lead*computeScale(k-2)), dst.Row(k-2))
		}
	}
}

// multiplyByPower multiplies dst by baseⁿ, and overwrites base.
func multiplyByPower(dst, base []float64, n int) {
	for ; n > 0; n /= 2 {
		if n%2 == 1 {
			linalg.Prod(dst, dst, base)
		}
		linalg.Prod(base, base, base)
	}
}

func power(x float64, n int) float64 {
	result := 1.0
	for ; n > 0; n, x = n/2, x*x {
		if n%2 == 1 {
			result *= x
		}
	}
	return result
}
