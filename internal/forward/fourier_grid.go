package forward

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Matrix is the type of planes, Fourier coefficients and stamps.
type Matrix = linalg.Mat[float32]

const (
	// marginPx separates the region of interest from the grid's edge,
	// where the image is tapered so that no flux wraps around.
	marginPx = 2
	// Lanes rounds sizes up to whole vector registers.
	Lanes = 16
)

// FourierGrid is a Fourier basis for images in detector coordinates. Along each
// axis its Size terms are the cosines, then the sines, of the frequencies
// (m + ½)/PeriodPx. Half-integer frequencies pair every cosine with a sine.
type FourierGrid struct {
	Size     int
	PeriodPx float64
}

// NewFourierGrid returns a grid that is exact within reachPx of the centre, for
// frequencies up to cutoff cycles per pixel.
func NewFourierGrid(reachPx, cutoff float64) FourierGrid {
	period := 2 * (reachPx + marginPx)
	return FourierGrid{Size: 8 * int(math.Ceil(2*cutoff*period/8)), PeriodPx: period}
}

// Len returns the number of coefficients of an image.
func (c FourierGrid) Len() int { return c.Size * c.Size }

// Matrix views Len coefficients as a square.
func (c FourierGrid) Matrix(data []float32) Matrix { return linalg.AsMat(data, c.Size, c.Size) }

func (c FourierGrid) frequency(m int) float64 { return (float64(m) + 0.5) / c.PeriodPx }

// evaluateWaves stores cos(2πνx), then sin(2πνx), for each frequency ν.
func (c FourierGrid) evaluateWaves(dst []float32, x float64) {
	sin, cos := math.Sincos(math.Pi * x / c.PeriodPx)
	wave, rotation := complex(cos, sin), complex(cos*cos-sin*sin, 2*sin*cos)
	half := c.Size / 2
	for m := range half {
		dst[m], dst[half+m] = float32(real(wave)), float32(imag(wave))
		wave *= rotation
	}
}

// Transfer returns the factors that apply the detector to Fourier coefficients, element by element.
func (c FourierGrid) Transfer(d Detector) []float32 {
	factors := c.Matrix(linalg.Make[float32](c.Len()))
	half := c.Size / 2
	for j := range half {
		row := factors.Row(j)
		for i := range half {
			row[i] = float32(d.Response(c.frequency(i), c.frequency(j)))
		}
		copy(row[half:], row[:half])
		copy(factors.Row(half+j), row)
	}
	return factors.Data
}

// Differentiate stores the coefficients of the image's derivative along x, or along y.
func (c FourierGrid) Differentiate(dst, coefficients Matrix, alongY bool) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	dst.Zero()
	addDerivative(dst, coefficients, c.computeOmegas(w, 1), alongY)
}

// computeOmegas returns factor·2πν for each frequency ν, and then their negatives.
func (c FourierGrid) computeOmegas(w *linalg.Workspace, factor float64) []float32 {
	omegas, half, spacing := w.Slice[float32](c.Size), c.Size/2, float32(factor*2*math.Pi/c.PeriodPx)
	for m := range half {
		omegas[m] = (float32(m) + 0.5) * spacing
		omegas[half+m] = -omegas[m]
	}
	return omegas
}

// addDerivative adds the derivative along x or y, times the factor of computeOmegas. The operator is antisymmetric.
func addDerivative(dst, coefficients Matrix, omegas []float32, alongY bool) {
	n, half := dst.Rows, dst.Rows/2
	if alongY {
		linalg.AddScaledRows(dst.View(0, 0, half, n), coefficients.View(half, 0, half, n), omegas[:half])
		linalg.AddScaledRows(dst.View(half, 0, half, n), coefficients.View(0, 0, half, n), omegas[half:])
		return
	}
	linalg.AddScaledColumns(dst.View(0, 0, n, half), coefficients.View(0, half, n, half), omegas[:half])
	linalg.AddScaledColumns(dst.View(0, half, n, half), coefficients.View(0, 0, n, half), omegas[half:])
}
