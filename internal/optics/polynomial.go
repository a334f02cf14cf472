package optics

import (
	"sync"

	"github.com/lambdarca/lrca/internal/basis"
)

// Functions of position are sums of T_a(x)·T_b(y), Chebyshev polynomials over
// the field's bounds, in order of the degree a + b and then of b.

const maxPolynomials = (maxDegree + 1) * (maxDegree + 2) / 2

// polynomialCount returns the number of polynomials up to a degree.
func polynomialCount(degree int) int { return (degree + 1) * (degree + 2) / 2 }

func polynomialIndex(a, b int) int { return polynomialCount(a+b-1) + b }

// evaluatePolynomials stores the first len(dst) polynomials at a position.
func (p *Problem) evaluatePolynomials(dst []float64, position basis.Point) {
	var t [2][2*maxDegree + 1]float64
	for axis := range t {
		t[axis][0] = 1
		if span := p.Max[axis] - p.Min[axis]; span > 0 {
			t[axis][1] = 2*(position[axis]-p.Min[axis])/span - 1
		}
		for a := 2; a < len(t[axis]); a++ {
			t[axis][a] = 2*t[axis][1]*t[axis][a-1] - t[axis][a-2]
		}
	}
	a, b := 0, 0
	for i := range dst {
		dst[i] = t[0][a] * t[1][b]
		if a, b = a-1, b+1; a < 0 {
			a, b = b, 0
		}
	}
}

// productIndices returns, for two polynomials, the four whose mean is their product: 2·T_a·T_c = T_{a+c} + T_{|a−c|} along each axis.
var productIndices = sync.OnceValue(func() *[maxPolynomials][maxPolynomials][4]uint8 {
	var degrees [][2]int
	for d := range maxDegree + 1 {
		for b := range d + 1 {
			degrees = append(degrees, [2]int{d - b, b})
		}
	}
	indices := new([maxPolynomials][maxPolynomials][4]uint8)
	for i, u := range degrees {
		for j, v := range degrees {
			xs, ys := [2]int{u[0] + v[0], max(u[0]-v[0], v[0]-u[0])}, [2]int{u[1] + v[1], max(u[1]-v[1], v[1]-u[1])}
			for k := range 4 {
				indices[i][j][k] = uint8(polynomialIndex(xs[k/2], ys[k%2]))
			}
		}
	}
	return indices
})
