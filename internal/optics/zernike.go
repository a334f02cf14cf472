package optics

import "math"

// zernikeCount returns the number of terms up to a radial order, piston included.
func zernikeCount(order int) int { return (order + 1) * (order + 2) / 2 }

// radialOrder returns that of term j ≥ 1, in the numbering of Noll (1976).
func radialOrder(j int) (n int) {
	for zernikeCount(n) < j {
		n++
	}
	return n
}

// evaluateZernikes stores terms 1 … len(dst) at a point of the unit disc. Each has unit
// rms over the disc; even j go with cos mθ and odd j with sin mθ.
func evaluateZernikes(dst []float64, x, y float64) {
	// With z = x + iy, V(n, m) = R(n, m)·exp(imθ) = z·V(n−1, m−1) + z̄·V(n−1, m+1) − V(n−2, m).
	// Orders n and n−1 use m of opposite parity, so one row holds both.
	var v [maxOrder + 2]complex128
	z, conj := complex(x, y), complex(x, -y)
	v[0], dst[0] = 1, 1
	for n, j := 1, 2; j <= len(dst); n++ {
		norm := math.Sqrt(float64(2 * (n + 1)))
		for m := n % 2; m <= n && j <= len(dst); m += 2 {
			if m == 0 {
				v[0] = complex(2*real(conj*v[1]), 0) - v[0]
				dst[j-1] = norm / math.Sqrt2 * real(v[0])
				j++
				continue
			}
			v[m] = z*v[m-1] + conj*v[m+1] - v[m]
			for last := min(j+1, len(dst)); j <= last; j++ {
				dst[j-1] = norm * [2]float64{real(v[m]), imag(v[m])}[j%2]
			}
		}
	}
}
