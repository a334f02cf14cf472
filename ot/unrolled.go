package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Unrolled is the barycenter of positive images after a fixed number of
// iterations from a cold start, as a differentiable function of the images. It
// is meant for the inner loop of a fit: it takes float32, and its methods do not
// allocate. Unless it is unbalanced and not debiased, the result is scaled to
// the weighted mean of the images' masses.
//
// Below γ = 0.99 the kernel is cut at 10⁻⁷ of its peak, to 3, 5 or 7 taps. The
// arithmetic is float32, and float64 for images whose scalings outgrow that.
//
// An Unrolled records its last Forward, in about 5 images per input and
// iteration. Tangent and Adjoint only read that record, so they may run concurrently.
type Unrolled struct {
	single tape[float32]
	double tape[float64] // allocated on first need
	last   interface {
		tangent(dst, change []float32)
		adjoint(dst, byResult []float32)
	}
}

// NewUnrolled prepares the barycenter of one image per weight. Of the options it
// uses Gamma, Reach, Debiased and Iterations, which is required.
func NewUnrolled(g Grid, weights []float64, o Options) (*Unrolled, error) {
	o, err := o.resolve()
	if err != nil {
		return nil, err
	}
	if weights, err = normaliseWeights(weights, len(weights)); err != nil {
		return nil, err
	}
	if g.Rows < 1 || g.Cols < 1 || o.Iterations == 0 {
		return nil, badInput("an unrolled barycenter needs pixels and iterations, not %d×%d and %d", g.Rows, g.Cols, o.Iterations)
	}
	return &Unrolled{
		single: tape[float32]{iteration: newIteration[float32](weights, o), grid: g, options: o},
		double: tape[float64]{iteration: newIteration[float64](weights, o), grid: g, options: o},
	}, nil
}

// Forward stores the barycenter of the images, which lie one after another.
func (u *Unrolled) Forward(dst, images []float32) error {
	u.last = nil
	if size := u.single.grid.Rows * u.single.grid.Cols; len(dst) != size || len(images) != size*len(u.single.weights) {
		return badInput("%d pixels in and %d out do not fit %d images of %d", len(images), len(dst), len(u.single.weights), size)
	}
	if lo, _ := linalg.Bounds(images); !(lo >= 1e-37 && linalg.Sum(images) <= math.MaxFloat32) {
		return badInput("an unrolled barycenter needs finite, positive pixels; keep them above a floor")
	}
	switch {
	case u.single.forward(dst, images):
		u.last = &u.single
	case u.double.forward(dst, images):
		u.last = &u.double
	default:
		return badInput("the images differ too much for %d iterations at gamma %g; use fewer, a greater gamma or a higher floor",
			u.single.options.Iterations, u.single.options.Gamma)
	}
	return nil
}

// Tangent stores the derivative of the last Forward along a change of the images.
// It panics unless that Forward succeeded.
func (u *Unrolled) Tangent(dst, change []float32) { u.last.tangent(dst, change) }

// Adjoint stores the gradient by the images of the last Forward, given that by its
// result. It is the transpose of Tangent, and panics unless that Forward succeeded.
func (u *Unrolled) Adjoint(byImages, byResult []float32) { u.last.adjoint(byImages, byResult) }
