// Package starlet is the isotropic undecimated wavelet transform (Starck,
// Murtagh and Bertero 2011) of small images.
//
// With c₀ the image and cⱼ its smoothing by the B₃ spline with holes of 2ʲ⁻¹,
// scale j holds wⱼ = cⱼ₋₁ − cⱼ. The image is the sum of the scales and the last
// smoothing, which is left out here, since no penalty applies to it.
package starlet

import (
	"github.com/lambdarca/lrca/internal/linalg"
)

type matrix = linalg.Mat[float32]

// Transform is the operator Φ for one image size, with mirrored borders. It
// holds scratch memory, so each worker needs its own.
type Transform struct {
	// down[j] and across[j] smooth the columns and the rows from c₀ to cⱼ₊₁.
	// As matrices they run on the vector kernels, and transpose exactly.
	down, across []matrix
	half, smooth matrix
}

// New returns the transform of images with ny rows of nx samples.
func New(nx, ny, scales int) *Transform {
	return &Transform{smoothings(ny, scales), smoothings(nx, scales), linalg.NewMat[float32](ny, nx), linalg.NewMat[float32](ny, nx)}
}

func smoothings(n, scales int) []matrix {
	all := make([]matrix, scales)
	for j := range all {
		all[j] = linalg.NewMat[float32](n, n)
		for i := range n {
			for tap, weight := range [5]float32{1. / 16, 4. / 16, 6. / 16, 4. / 16, 1. / 16} {
				from := mirror(i+(tap-2)<<j, n)
				if j == 0 {
					all[j].Row(i)[from] += weight
				} else {
					linalg.Axpy(all[j].Row(i), weight, all[j-1].Row(from))
				}
			}
		}
	}
	return all
}

// mirror reflects about the image's edges, which makes the smoothings symmetric and so ‖Φ‖ ≤ 1.
func mirror(i, n int) int {
	i = (i%(2*n) + 2*n) % (2 * n)
	return min(i, 2*n-1-i)
}

func (t *Transform) scale(coefficients []float32, j int) []float32 {
	return coefficients[j*len(t.half.Data) : (j+1)*len(t.half.Data)]
}

// Forward stores the scales one after another, finest first. They must not overlap the image.
func (t *Transform) Forward(coefficients, image []float32) {
	copy(t.scale(coefficients, 0), image)
	for j := range t.down {
		linalg.Mul(t.half, t.down[j], linalg.AsMat(image, t.half.Rows, t.half.Cols))
		linalg.Mul(t.smooth, t.half, t.across[j])
		linalg.Axpy(t.scale(coefficients, j), -1, t.smooth.Data)
		if j+1 < len(t.down) {
			copy(t.scale(coefficients, j+1), t.smooth.Data)
		}
	}
}

// Adjoint stores Φᵀ of the coefficients, which must not overlap the image.
func (t *Transform) Adjoint(image, coefficients []float32) {
	copy(image, t.scale(coefficients, 0))
	for j := range t.down {
		linalg.Scale(t.smooth.Data, -1, t.scale(coefficients, j))
		if j+1 < len(t.down) {
			linalg.Axpy(t.smooth.Data, 1, t.scale(coefficients, j+1))
		}
		linalg.Mul(t.half, t.down[j], t.smooth)
		linalg.MulAdd(linalg.AsMat(image, t.half.Rows, t.half.Cols), t.half, t.across[j])
	}
}
