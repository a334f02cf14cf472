package forward

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Orientation takes field axes to a chip's pixel axes: x is negated if
// Mirrored, then the plane is rotated anticlockwise by AngleRad.
type Orientation struct {
	AngleRad float64
	Mirrored bool
}

// angleQuantumRad is the rotation that moves a PSF of ellipticity 0.1 by about 4e-4 in e, at most.
const angleQuantumRad = math.Pi / 720

// NewOrientation rounds the angle, so that chips mounted alike share their work.
func NewOrientation(angleRad float64, mirrored bool) Orientation {
	const full = 1440
	quanta := (int(math.Round(angleRad/angleQuantumRad))%full + full) % full
	return Orientation{float64(quanta) * angleQuantumRad, mirrored}
}

// Apply returns a vector's components in chip axes.
func (o Orientation) Apply(x, y float64) (float64, float64) {
	if o.Mirrored {
		x = -x
	}
	sin, cos := math.Sincos(o.AngleRad)
	return cos*x - sin*y, sin*x + cos*y
}

// ApplyInverse returns a vector's components in field axes.
func (o Orientation) ApplyInverse(x, y float64) (float64, float64) {
	x, y = Orientation{AngleRad: -o.AngleRad}.Apply(x, y)
	return Orientation{Mirrored: o.Mirrored}.Apply(x, y)
}

// Rotation resamples images into a chip's axes. Mirrors and quarter turns permute
// samples; the rest of the angle is three shears (Paeth 1986) with sinc
// interpolation. It is immutable.
type Rotation struct {
	source []int32 // sample i of the permuted image is sample source[i]
	// shears hold, for each row, the sinc at the lags n−1 … −n+1 of its shift. Whole quarter turns need none.
	shears []Matrix
}

// NewRotation returns the rotation of images of the given size.
func NewRotation(o Orientation, size int) *Rotation {
	quarters := math.Round(o.AngleRad / (math.Pi / 2))
	coarse, rest := Orientation{quarters * math.Pi / 2, o.Mirrored}, o.AngleRad-quarters*math.Pi/2
	t := &Rotation{source: make([]int32, size*size)}
	middle := float64(size-1) / 2
	for i := range t.source {
		x, y := coarse.Apply(float64(i%size)-middle, float64(i/size)-middle)
		t.source[int(math.Round(y+middle))*size+int(math.Round(x+middle))] = int32(i)
	}
	if math.Abs(rest) > angleQuantumRad/2 {
		outer := newShear(size, -math.Tan(rest/2))
		t.shears = []Matrix{outer, newShear(size, math.Sin(rest)), outer}
	}
	return t
}

func newShear(size int, slope float64) Matrix {
	sincs := linalg.NewMat[float32](size, 2*size-1)
	for row := range size {
		shift := slope * (float64(row) - float64(size-1)/2)
		for i := range sincs.Cols {
			sincs.Set(row, i, float32(sinc(float64(size-1-i)+shift)))
		}
	}
	return sincs
}

// Apply rotates images in place, a row for each. Scratch is as long as they are.
func (t *Rotation) Apply(images Matrix, scratch []float32) {
	for p := range images.Rows {
		image := images.Row(p)
		copy(scratch, image)
		for i, from := range t.source {
			image[i] = scratch[from]
		}
	}
	t.shear(images, scratch, false)
}

// Adjoint applies the adjoint of Apply in place.
func (t *Rotation) Adjoint(images Matrix, scratch []float32) {
	t.shear(images, scratch, true)
	for p := range images.Rows {
		image := images.Row(p)
		copy(scratch, image)
		for i, from := range t.source {
			image[from] = scratch[i]
		}
	}
}

// shear shifts rows, then columns, then rows. A reversed row is convolved by a matrix
// whose element (k, i) depends on k + i, and that is the row of sincs with a stride of 1.
func (t *Rotation) shear(images Matrix, scratch []float32, adjoint bool) {
	out := linalg.AsMat(scratch, images.Rows, images.Cols)
	for pass, sincs := range t.shears {
		n := sincs.Rows
		for p := range images.Rows {
			slices.Reverse(images.Row(p))
		}
		for row := range n {
			mirror, taps := n-1-row, sincs.Row(row)
			if adjoint { // the mirror row has the opposite shift
				taps = sincs.Row(mirror)
			}
			linalg.Mul(out.View(0, row*n, out.Rows, n), images.View(0, mirror*n, out.Rows, n), Matrix{Rows: n, Cols: n, Stride: 1, Data: taps})
		}
		for p := range images.Rows {
			if pass < len(t.shears)-1 {
				linalg.Transpose(linalg.AsMat(images.Row(p), n, n), linalg.AsMat(out.Row(p), n, n))
			} else {
				copy(images.Row(p), out.Row(p))
			}
		}
	}
}
