package posterior

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
)

func newNormalMatrix(r *rand.Rand, rows, cols int) matrix {
	m := linalg.NewMat[float64](rows, cols)
	for i := range m.Data {
		m.Data[i] = r.NormFloat64()
	}
	return m
}

func TestPriorFactorHasItsAdjointAndDerivatives(t *testing.T) {
	const m, columnCount, step = 2, 5, 1e-6
	r, coupling := rand.New(rand.NewPCG(1, 2)), [couplingTerms]float64{0.9, 0.4, 0.7, -0.3} // ρ reaches its limit at outer rings
	for _, planes := range [][]knot{{{}}, {{-0.3, -0.25}, {0.01, 0}, {0.2, 0.25}}} {
		for _, rings := range []int{1, 14} {
			sigma := newNormalMatrix(r, min(len(planes), 2), rings).Data
			z, weights := newNormalMatrix(r, len(sigma), columnCount), newNormalMatrix(r, len(planes)*rings, columnCount)
			evaluateProduct := func(coupling [couplingTerms]float64) float64 {
				l, theta := newPriorFactor(heap, m, sigma, coupling, planes), weights.Clone()
				l.multiply(heap, theta, z)
				return linalg.Dot(weights.Data, theta.Data)
			}
			l := newPriorFactor(heap, m, sigma, coupling, planes)
			if got, expected := linalg.Dot(l.multiplyTransposed(heap, weights).Data, z.Data), evaluateProduct(coupling); !(math.Abs(got-expected) < 1e-11) {
				t.Errorf("%d planes, %d rings: ⟨Lᵀw, z⟩ = %g but ⟨w, Lz⟩ = %g", len(planes), rings, got, expected)
			}
			jacobians := l.computeJacobians(heap, z)
			for i, byGradient := range l.computeGradient(heap, weights, z) {
				above, below := coupling, coupling
				above[i] += step
				below[i] -= step
				expected := (evaluateProduct(above) - evaluateProduct(below)) / (2 * step)
				byJacobian := linalg.Dot(weights.Data, jacobians.View(0, i*columnCount, jacobians.Rows, columnCount).Clone().Data)
				if !(math.Abs(byGradient-expected) < 1e-6 && math.Abs(byJacobian-expected) < 1e-6) {
					t.Errorf("%d planes, %d rings, term %d: got %g and %g, expected %g", len(planes), rings, i, byGradient, byJacobian, expected)
				}
			}
		}
	}
}
