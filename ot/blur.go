package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// blur is a grid's whole Gibbs kernel in the plain domain: matrix products along
// each axis, which skip only entries that underflow.
//
// A wide Gaussian is applied as two, through a coarser grid of spacing h:
//
//	exp(−(x − y)²/γ) = c·Σ exp(−2(x − z)²/γ)·exp(−2(z − y)²/γ)   over the nodes z,
//
// with c = 2h/√(πγ). Every term is positive, and by Poisson summation the relative
// error of every entry, however small, is 2·exp(−π²γ/4h²).
type blur[T linalg.Float] struct {
	Grid
	direct  stage[T]   // the kernel in one stage
	stages  []stage[T] // direct, or the two through the coarser grid
	threads int
}

// stage maps an image X to down·X·acrossᵀ.
type stage[T linalg.Float] struct{ down, across band[T] }

const (
	coarseSpacing = 0.28 // in units of √γ: the error is 4·10⁻¹⁴
	coarseMargin  = 10   // nodes beyond each edge, where the terms fall below that
	stripSize     = 32   // outputs in one block of a band
	parallelWork  = 2e6  // multiplications that repay starting a goroutine
)

func newBlur[T linalg.Float](g Grid, gamma float64, threads int) *blur[T] {
	newStage := func(toRows, toCols, fromRows, fromCols axis, gamma, gain float64) stage[T] {
		s := stage[T]{newBand[T](toRows, fromRows, gamma, gain), newBand[T](toCols, fromCols, gamma, gain)}
		s.across.transposeBlocks()
		return s
	}
	rows, cols := axis{g.Rows, 0, 1}, axis{g.Cols, 0, 1}
	direct := newStage(rows, cols, rows, cols, gamma, 1)
	b := &blur[T]{g, direct, []stage[T]{direct}, threads}
	if h := coarseSpacing * math.Sqrt(gamma); h > 1 {
		coarse := func(a axis) axis {
			return axis{int(math.Ceil(float64(a.size-1)/h)) + 2*coarseMargin + 1, -coarseMargin * h, h}
		}
		gain := 2 * coarseSpacing / math.SqrtPi
		first := newStage(coarse(rows), coarse(cols), rows, cols, gamma/2, 1)
		second := newStage(rows, cols, coarse(rows), coarse(cols), gamma/2, gain)
		if first.work()+second.work() < direct.work() {
			b.stages = []stage[T]{first, second}
		}
	}
	return b
}

func (s *stage[T]) work() int {
	return s.across.entries*s.down.inputs + s.down.entries*s.across.outputs
}

func (s *stage[T]) apply(dst, x linalg.Mat[T], threads int) {
	if threads == 1 || s.work() < parallelWork {
		for i := range s.across.blocks {
			s.strip(dst, x, i)
		}
		return
	}
	parallel.For(threads, len(s.across.blocks), func(_, i int) { s.strip(dst, x, i) })
}

// strip computes the columns of dst that block j of across gives. In this order,
// the right-hand factor of each product is compact and aligned.
func (s *stage[T]) strip(dst, x linalg.Mat[T], j int) {
	across := s.across.blocks[j]
	cols := linalg.Borrow[T](x.Rows, across.Cols)
	defer cols.Release()
	linalg.Mul(cols.Mat, x.View(0, across.first, x.Rows, across.Rows), across.Mat)
	for i, down := range s.down.blocks {
		linalg.Mul(dst.View(i*stripSize, j*stripSize, down.Rows, across.Cols), down.Mat, cols.View(down.first, 0, down.Cols, across.Cols))
	}
}

// apply sets dst = Kx. They must not overlap.
func (b *blur[T]) apply(dst, x []T) {
	from, last := linalg.AsMat(x, b.Rows, b.Cols), &b.stages[len(b.stages)-1]
	if first := &b.stages[0]; first != last {
		coarse := linalg.Borrow[T](first.down.outputs, first.across.outputs)
		defer coarse.Release()
		first.apply(coarse.Mat, from, b.threads)
		from = coarse.Mat
	}
	last.apply(linalg.AsMat(dst, b.Rows, b.Cols), from, b.threads)
}

func (b *blur[T]) reciprocal(dst, x []T) bool {
	b.apply(dst, x)
	lo, hi := linalg.Reciprocal(dst, dst)
	// An entry of K that underflows loses its fraction of the largest x, at most hi.
	_, span := limits[T]()
	return float64(hi) <= span && max(1, float64(hi)) <= span*float64(lo) && !math.IsNaN(float64(linalg.Sum(dst)))
}

func (b *blur[T]) project(s *scaling[T], mass []T, exponent T) bool {
	return projectSymmetric(b, domain[T]{}, s, mass, exponent)
}

func (b *blur[T]) Sandwich(dst, base []T, a T, p, q, x []T) {
	scratch := linalg.Borrow[T](2, len(x))
	defer scratch.Release()
	in, out := scratch.Row(0), scratch.Row(1)
	linalg.Prod(in, q, x)
	b.apply(out, in)
	linalg.Prod(out, out, p)
	linalg.Combine(dst, 1, base, a, out)
}

// axis is a set of evenly spaced positions.
type axis struct {
	size         int
	origin, step float64
}

func (a axis) at(i int) float64 { return a.origin + float64(i)*a.step }

// index returns the number of positions below x.
func (a axis) index(x float64) int {
	return int(min(max(math.Ceil((x-a.origin)/a.step), 0), float64(a.size)))
}

// band is the matrix gain·exp(−distance²/γ) between two axes, as blocks of stripSize outputs.
type band[T linalg.Float] struct {
	outputs, inputs, entries int
	blocks                   []block[T]
}

type block[T linalg.Float] struct {
	linalg.Mat[T]
	first int // input
}

func newBand[T linalg.Float](to, from axis, gamma, gain float64) band[T] {
	minimum, _ := limits[T]()
	reach := math.Sqrt(-gamma * math.Log(minimum/gain))
	b := band[T]{outputs: to.size, inputs: from.size}
	for top := 0; top < to.size; top += stripSize {
		rows := min(stripSize, to.size-top)
		first, end := from.index(to.at(top)-reach), from.index(math.Nextafter(to.at(top+rows-1)+reach, math.Inf(1)))
		exponents := linalg.NewMat[float64](rows, end-first)
		for i := range rows {
			for j := range exponents.Cols {
				distance := to.at(top+i) - from.at(first+j)
				exponents.Set(i, j, -distance*distance/gamma)
			}
		}
		linalg.Exp(exponents.Data, exponents.Data)
		linalg.Scale(exponents.Data, gain, exponents.Data)
		m := linalg.NewMat[T](rows, end-first)
		linalg.Convert(m.Data, exponents.Data)
		b.blocks, b.entries = append(b.blocks, block[T]{m, first}), b.entries+len(m.Data)
	}
	return b
}

// transposeBlocks readies the band for products from the right, with aligned rows.
func (b *band[T]) transposeBlocks() {
	for i, old := range b.blocks {
		b.blocks[i].Mat = linalg.NewMat[T](old.Cols, (old.Rows+7)/8*8|8).View(0, 0, old.Cols, old.Rows)
		linalg.Transpose(b.blocks[i].Mat, old.Mat)
	}
}
