package forward

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// NewDerivativeMatrix returns D such that image·D is ∂image/∂x.
func NewDerivativeMatrix(size int) Matrix {
	derivative := linalg.NewMat[float32](size, size)
	for from := range size {
		for to := range size {
			// The slope of the sinc is (−1)ᵈ/d. A taper limits the reach of the image's edges.
			if d := float64(to - from); d != 0 {
				derivative.Set(from, to, float32(math.Cos(math.Pi*d)/d*math.Exp(-d*d/50)))
			}
		}
	}
	return derivative
}
