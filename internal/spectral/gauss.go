package spectral

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Rule is Gauss's quadrature for a spectrum. Its n nodes integrate polynomials
// of degree below 2n under that spectrum, and of degree below n under any other.
type Rule struct {
	Nodes []float64
	// Polynomials are orthonormal under the spectrum: a row for each degree, at the spectrum's own points.
	Polynomials [][]float64
	// Weights has a row for each degree. A spectrum's weights at the nodes are the
	// sum of the rows, each times the spectrum's mean of that polynomial.
	Weights linalg.Mat[float64]
}

// Gauss returns the rule of up to count nodes for fractions, which sum to 1, at the
// points x (Stieltjes's procedure, then Golub and Welsch's).
func Gauss(x, fractions []float64, count int) Rule {
	count = min(count, len(x)) // rounding would otherwise add a node that lies anywhere
	jacobi, weighted := linalg.NewMat[float64](count, count), make([]float64, len(x))
	r := Rule{Polynomials: [][]float64{make([]float64, len(x))}}
	linalg.Fill(r.Polynomials[0], 1)
	for d := 0; ; d++ {
		next := make([]float64, len(x))
		linalg.Prod(next, x, r.Polynomials[d])
		for e, earlier := range r.Polynomials {
			linalg.Prod(weighted, fractions, next)
			overlap := linalg.Dot(weighted, earlier)
			linalg.Axpy(next, -overlap, earlier)
			jacobi.Set(e, d, overlap)
			jacobi.Set(d, e, overlap)
		}
		linalg.Prod(weighted, fractions, next)
		norm := math.Sqrt(linalg.Dot(weighted, next))
		if d+1 == count || norm < 1e-6 {
			break
		}
		linalg.Scale(next, 1/norm, next)
		r.Polynomials = append(r.Polynomials, next)
	}
	n := len(r.Polynomials)
	r.Nodes, r.Weights = linalg.EigenSymmetric(jacobi.View(0, 0, n, n).Clone())
	for d := n - 1; d >= 0; d-- {
		linalg.Prod(r.Weights.Row(d), r.Weights.Row(d), r.Weights.Row(0))
	}
	return r
}
