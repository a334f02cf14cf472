package ot

import (
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// logBlur is a grid's Gibbs kernel in the log domain. Along each axis it computes
//
//	g(i) = log Σₖ exp(f(k) − (i − k)²/γ)
//
// to rounding error for any f and γ, without an exponential for every pair (i, k):
//
//   - The terms that matter move right as i does. So one output's window of such
//     terms bounds the windows of all outputs on either side, and the outputs are
//     halved, each half with its own window.
//   - With i and k measured from the centres of their ranges, the exponent is
//     u(k) + v(i) + 2ik/γ. Once exp(2ik/γ) cannot overflow, the sum is a matrix
//     product between one exponential per input and one logarithm per output.
type logBlur struct {
	Grid
	gamma   float64
	threads int
	ramp    []float64 // 0, 1, 2, …
}

const (
	negligible = 36      // a term this far below the largest exponent is lost in rounding
	maxTilt    = 300     // the largest |2ik/γ|: terms lost to underflow stay negligible
	maxBlock   = 1 << 18 // pairs (i, k) in one product
	laneWidth  = 64      // columns that share their windows
	noMass     = -1e300
)

func newLogBlur(g Grid, gamma float64, threads int) *logBlur {
	b := &logBlur{g, gamma, threads, make([]float64, max(g.Rows, g.Cols))}
	for i := range b.ramp {
		b.ramp[i] = float64(i)
	}
	if g.Rows*g.Cols < 100*100 {
		b.threads = 1
	}
	return b
}

func (b *logBlur) reciprocal(dst, x []float64) bool {
	turned := linalg.Borrow[float64](b.Cols, b.Rows)
	defer turned.Release()
	b.pass(turned.Mat, linalg.AsMat(x, b.Rows, b.Cols))
	b.pass(linalg.AsMat(dst, b.Rows, b.Cols), turned.Mat)
	linalg.Scale(dst, -1, dst)
	return true
}

func (b *logBlur) project(s *scaling[float64], mass []float64, exponent float64) bool {
	return projectSymmetric(b, domain[float64]{true}, s, mass, exponent)
}

// pass blurs down the columns of f, and stores the transpose of the result.
func (b *logBlur) pass(dst, f linalg.Mat[float64]) {
	parallel.For(b.threads, (f.Cols+laneWidth-1)/laneWidth, func(_, lane int) {
		n, width := f.Rows, min(laneWidth, f.Cols-lane*laneWidth)
		memory := linalg.Borrow[float64](1, (3*n+1)*width)
		defer memory.Release()
		all := linalg.AsMat(memory.Data, 3*n+1, width)
		l := logLane{b, all.View(0, 0, n, width), all.View(n, 0, n, width), all.View(2*n, 0, n, width), all.Row(3 * n)}
		linalg.Copy(l.f, f.View(0, lane*laneWidth, n, width))
		l.solve(0, n, 0, n)
		linalg.Transpose(dst.View(lane*laneWidth, 0, width, n), l.g)
	})
}

// logLane is a few columns of a pass, in contiguous matrices.
type logLane struct {
	*logBlur
	f, g, terms linalg.Mat[float64]
	top         []float64
}

// solve computes the outputs [first, end), whose terms lie in [lo, hi).
func (l *logLane) solve(first, end, lo, hi int) {
	centre := float64(first+end-1) / 2
	terms := l.terms.View(0, 0, hi-lo, l.f.Cols)
	linalg.Fill(l.top, noMass)
	for k := lo; k < hi; k++ {
		offset := float64(k) - centre
		linalg.AddScalar(terms.Row(k-lo), -offset*offset/l.gamma, l.f.Row(k))
		linalg.Max(l.top, l.top, terms.Row(k-lo))
	}
	if float64((end-first-1)*(hi-lo-1)) <= min(2*maxTilt*l.gamma, maxBlock) {
		l.multiply(first, end, lo, terms)
		return
	}
	matters := func(k int) bool {
		row := terms.Row(k - lo)
		linalg.Sub(row, row, l.top)
		_, maximum := linalg.Bounds(row)
		return maximum > -negligible
	}
	left, right := lo, hi-1
	for left < right && !matters(left) {
		left++
	}
	for right > left && !matters(right) {
		right--
	}
	middle := (first + end) / 2
	l.solve(first, middle, lo, right+1)
	l.solve(middle, end, left, hi)
}

// multiply sums the terms, which are exponents at the centre of [first, end), for each output there.
func (l *logLane) multiply(first, end, lo int, terms linalg.Mat[float64]) {
	for k := range terms.Rows {
		linalg.Sub(terms.Row(k), terms.Row(k), l.top)
	}
	linalg.Exp(terms.Data, terms.Data)

	memory := linalg.Borrow[float64](1, (end-first+1)*terms.Rows)
	defer memory.Release()
	tilt, offsets := linalg.AsMat(memory.Data[terms.Rows:], end-first, terms.Rows), memory.Data[:terms.Rows]
	centre, half := float64(first+end-1)/2, float64(terms.Rows-1)/2
	linalg.AddScalar(offsets, -half, l.ramp[:terms.Rows])
	for i := range tilt.Rows {
		linalg.Scale(tilt.Row(i), 2*(float64(first+i)-centre)/l.gamma, offsets)
	}
	linalg.Exp(tilt.Data, tilt.Data)

	g := l.g.View(first, 0, end-first, terms.Cols)
	linalg.Mul(g, tilt, terms)
	linalg.Log(g.Data, g.Data)
	for i := range g.Rows {
		row, offset := g.Row(i), float64(first+i)-centre
		linalg.Add(row, row, l.top)
		linalg.AddScalar(row, offset*(2*(float64(lo)+half-centre)-offset)/l.gamma, row)
	}
}
