package ot

import "github.com/lambdarca/lrca/internal/linalg"

// domain is how positive vectors are held: as they are, or as their logarithms.
// The iterations are written once, in its operations.
type domain[T linalg.Float] struct{ logarithmic bool }

func (d domain[T]) fillOnes(dst []T) {
	if d.logarithmic {
		clear(dst)
	} else {
		linalg.Fill(dst, 1)
	}
}

func (d domain[T]) times(dst, x, y []T) {
	if d.logarithmic {
		linalg.Add(dst, x, y)
	} else {
		linalg.Prod(dst, x, y)
	}
}

// power returns xᵖ: x itself if p is 1, and otherwise dst, which may be x.
func (d domain[T]) power(dst, x []T, p T) []T {
	switch {
	case p == 1:
		return x
	case d.logarithmic:
		linalg.Scale(dst, p, x)
	case p == 0.5:
		linalg.Sqrt(dst, x)
	default:
		linalg.Log(dst, x)
		linalg.Scale(dst, p, dst)
		linalg.Exp(dst, dst)
	}
	return dst
}

// convert sets dst to x, which is held in the domain from.
func (d domain[T]) convert(dst, x []T, from domain[T]) {
	switch {
	case d == from:
		if &dst[0] != &x[0] {
			copy(dst, x)
		}
	case d.logarithmic:
		linalg.Log(dst, x)
	default:
		linalg.Exp(dst, x)
	}
}

func (d domain[T]) toLog(dst, x []T)     { domain[T]{true}.convert(dst, x, d) }
func (d domain[T]) fromLog(dst, x []T)   { d.convert(dst, x, domain[T]{true}) }
func (d domain[T]) toPlain(dst, x []T)   { domain[T]{}.convert(dst, x, d) }
func (d domain[T]) fromPlain(dst, x []T) { d.convert(dst, x, domain[T]{}) }

// scaling is the plan diag(a)·K·diag(b), whose marginals are a·Kb and b·Kᵀa.
type scaling[T linalg.Float] struct {
	a, overKb []T // 1/Kb
	b, overKa []T // 1/Kᵀa
}

func newScaling[T linalg.Float](w *linalg.Workspace, rows, cols int) scaling[T] {
	return scaling[T]{w.Slice[T](rows), w.Slice[T](rows), w.Slice[T](cols), w.Slice[T](cols)}
}

// gibbs is the kernel K = exp(−C/γ), for vectors of one domain. Its methods
// report false when a result is beyond what that domain holds accurately.
type gibbs[T linalg.Float] interface {
	// reciprocal sets dst = 1/Kx.
	reciprocal(dst, x []T) bool
	// project is half a Sinkhorn iteration: given b, it sets a = mass/(Kb)^φ, which
	// for φ = 1 makes mass the first marginal, and it updates overKb and overKa.
	project(s *scaling[T], mass []T, exponent T) bool
}

// projectSymmetric is project for a symmetric kernel.
func projectSymmetric[T linalg.Float](k gibbs[T], d domain[T], s *scaling[T], mass []T, exponent T) bool {
	if !k.reciprocal(s.overKb, s.b) {
		return false
	}
	d.times(s.a, mass, d.power(s.a, s.overKb, exponent))
	return k.reciprocal(s.overKa, s.a)
}
