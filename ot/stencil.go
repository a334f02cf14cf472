package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// linearGibbs is a kernel on a grid, in the plain domain, with what derivatives need.
type linearGibbs[T linalg.Float] interface {
	gibbs[T]
	// Sandwich sets dst = base + a·p·K(q·x). dst may be any of the inputs.
	Sandwich(dst, base []T, a T, p, q, x []T)
}

// minTap is where the kernel of an Unrolled barycenter ends, if that makes it a stencil.
const minTap = 1e-7

func newLinearGibbs[T linalg.Float](g Grid, gamma float64) linearGibbs[T] {
	radius := max(1, math.Floor(math.Sqrt(-gamma*math.Log(minTap))))
	if radius > linalg.MaxRadius {
		return newBlur[T](g, gamma, 1)
	}
	s := &stencil[T]{linalg.Stencil[T]{Rows: g.Rows, Cols: g.Cols, Radius: int(radius)}}
	for i := range s.Radius {
		s.Taps[i] = math.Exp(-float64((i+1)*(i+1)) / gamma)
	}
	return s
}

type stencil[T linalg.Float] struct{ linalg.Stencil[T] }

func (s *stencil[T]) reciprocal(dst, x []T) bool {
	s.Reciprocal(dst, x)
	lo, hi := linalg.Bounds(dst)
	_, span := limits[T]()
	return float64(lo) >= 1/span && float64(hi) <= span
}

func (s *stencil[T]) project(plan *scaling[T], mass []T, exponent T) bool {
	return projectSymmetric(s, domain[T]{}, plan, mass, exponent)
}

// limits returns a number of type T just above those that count as zero, and how
// far a sum may lie from 1 and still dwarf the terms that it loses to underflow.
func limits[T linalg.Float]() (minimum, span float64) {
	if _, single := any(T(0)).(float32); single {
		return 1e-37, 1e25
	}
	return 1e-307, 1e285
}
