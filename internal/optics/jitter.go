package optics

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// jitter is the elongation [[plus, cross], [cross, −plus]] of the covariance of
// a small blur, such as that of guiding errors. Its round part counts as the detector's diffusion,
// but for its change between the exposures of a series, which adds round to the diagonal.
type jitter struct{ plus, cross, round float64 }

// toChipAxes returns the jitter in a chip's axes, and in samples of the given size.
func (j jitter) toChipAxes(chip forward.Orientation, stepPx float64) jitter {
	if chip.Mirrored {
		j.cross = -j.cross
	}
	sin, cos := math.Sincos(2 * chip.AngleRad)
	return jitter{(cos*j.plus - sin*j.cross) / (stepPx * stepPx), (sin*j.plus + cos*j.cross) / (stepPx * stepPx), j.round / (stepPx * stepPx)}
}

// apply adds ½∇·(j∇image) to image, which is the blur to first order.
func (j jitter) apply(image, derivative forward.Matrix) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	plus, cross, round := float32(j.plus/2), float32(j.cross/2), float32(j.round/2)
	byX, byY, flow := w.Mul(image, derivative), w.MulTA(derivative, image), w.Mat[float32](image.Rows, image.Cols)
	linalg.Combine(flow.Data, round+plus, byX.Data, cross, byY.Data)
	linalg.MulAdd(image, flow, derivative)
	linalg.Combine(flow.Data, cross, byX.Data, round-plus, byY.Data)
	linalg.MulAddTA(image, derivative, flow)
}

// applyInSteps applies half of j twice, which halves the error of the first order.
func (j jitter) applyInSteps(image, derivative forward.Matrix) {
	j.halve().apply(image, derivative)
	j.halve().apply(image, derivative)
}

func (j jitter) halve() jitter { return jitter{j.plus / 2, j.cross / 2, j.round / 2} }

// secondDerivatives holds the factors that take Fourier coefficients to those of ∂²/∂x², ∂²/∂y² and ∂²/∂x∂y.
// Those of the last apply after cosines and sines are exchanged along both axes.
type secondDerivatives struct{ xx, yy, xy []float32 }

func newSecondDerivatives(grid forward.FourierGrid) secondDerivatives {
	ones, slopes := grid.Matrix(slices.Repeat([]float32{1}, grid.Len())), grid.Matrix(make([]float32, grid.Len()))
	grid.Differentiate(slopes, ones, true) // ω in a row of cosines, −ω in one of sines
	var d secondDerivatives
	for i := range grid.Len() {
		x, y := slopes.At(i%grid.Size, 0), slopes.At(i/grid.Size, 0)
		d.xx, d.yy, d.xy = append(d.xx, -x*x), append(d.yy, -y*y), append(d.xy, x*y)
	}
	return d
}

// computeBlur stores the Fourier coefficients of ½∇·(j∇image), for j in pixels².
func (d secondDerivatives) computeBlur(dst []float32, coefficients forward.Matrix, j jitter) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	size, half := coefficients.Rows, coefficients.Rows/2
	exchanged := w.Mat[float32](size, size)
	for row := range size {
		from := coefficients.Row((row + half) % size)
		copy(exchanged.Row(row), from[half:])
		copy(exchanged.Row(row)[half:], from[:half])
	}
	linalg.Prod(exchanged.Data, exchanged.Data, d.xy)
	linalg.Combine(dst, float32(j.round+j.plus)/2, d.xx, float32(j.round-j.plus)/2, d.yy)
	linalg.Prod(dst, dst, coefficients.Data)
	linalg.Axpy(dst, float32(j.cross), exchanged.Data)
}
