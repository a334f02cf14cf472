package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// dense is the Gibbs kernel of any costs, in the log domain at the speed of the
// plain one (Schmitzer 2019). It stores exp(fᵢ + gⱼ − Cᵢⱼ/γ), with offsets f and g
// that absorbed the scalings when these last left the range of a float64.
type dense struct {
	costs   costRows
	gamma   float64
	threads int
	stored  linalg.Mat[float64] // no entry exceeds 1
	f, g    []float64
	shared  bool                // another dense reads stored, f and g
	upwards bool                // the direction of the present pass
	u, v    []float64           // the scalings, less their offsets
	partial linalg.Mat[float64] // one row of column totals for each chunk
}

const (
	chunkEntries = 1 << 18 // in a task, at least
	maxChunks    = 64
	cacheEntries = 1 << 15 // in the rows that project reads twice
	minSum       = 1e-280  // dwarfs the terms lost to underflow
)

func newDense(costs costRows, e extent, threads int) *dense {
	return &dense{costs: costs, threads: threads, stored: linalg.Mat[float64]{Rows: e.sources, Cols: e.targets}, shared: true}
}

// reset builds the kernel for gamma, absorbing no scalings.
func (k *dense) reset(gamma float64) {
	k.own()
	k.gamma = gamma
	clear(k.g)
	k.build()
}

// fork returns a kernel that shares the matrix until either must rebuild it.
func (k *dense) fork() *dense {
	k.shared = true
	twin := *k
	twin.allocateScratch()
	return &twin
}

func (k *dense) own() {
	if n, m := k.stored.Rows, k.stored.Cols; k.shared {
		k.stored, k.f, k.g, k.shared = linalg.NewMat[float64](n, m), make([]float64, n), make([]float64, m), false
		k.allocateScratch()
	}
}

func (k *dense) allocateScratch() {
	n, m := k.stored.Rows, k.stored.Cols
	k.u, k.v = linalg.Make[float64](n), linalg.Make[float64](m)
	k.partial = linalg.NewMat[float64](min(n, maxChunks, 1+n*m/chunkEntries), m)
}

// chunks runs task on a fixed partition of the rows, each part with its row of partial.
func (k *dense) chunks(task func(lo, hi int, totals, scratch []float64)) {
	n, count := k.stored.Rows, k.partial.Rows
	parallel.For(k.threads, count, func(_, c int) {
		c = k.orderedIndex(c, count)
		scratch := linalg.Borrow[float64](1, k.stored.Cols)
		defer scratch.Release()
		task(c*n/count, (c+1)*n/count, k.partial.Row(c), scratch.Row(0))
	})
}

// orderedIndex returns the part to visit i-th of count. Passes go up and down in turn, so each starts with what is cached.
func (k *dense) orderedIndex(i, count int) int {
	if k.upwards {
		return count - 1 - i
	}
	return i
}

// gather combines the rows of partial.
func (k *dense) gather(dst []float64, combine func(dst, x, y []float64)) {
	copy(dst, k.partial.Row(0))
	for c := 1; c < k.partial.Rows; c++ {
		combine(dst, dst, k.partial.Row(c))
	}
}

// exponentials stores exp(x − Cᵢ/γ − top) and returns top, the largest exponent.
func (k *dense) exponentials(dst, x []float64, i int) (top float64) {
	linalg.Combine(dst, 1, x, -1/k.gamma, k.costs(dst, i))
	return expBelowMax(dst)
}

// build chooses f, given g, so that each row peaks at 1.
func (k *dense) build() {
	k.chunks(func(lo, hi int, _, _ []float64) {
		for i := lo; i < hi; i++ {
			k.f[i] = -k.exponentials(k.stored.Row(i), k.g, i)
		}
	})
}

// absorb chooses g so that each column of the plan with scaling a peaks at 1.
func (k *dense) absorb(a []float64) {
	k.own()
	k.chunks(func(lo, hi int, tops, scratch []float64) {
		linalg.Fill(tops, math.Inf(-1))
		for i := lo; i < hi; i++ {
			linalg.Scale(scratch, -1/k.gamma, k.costs(scratch, i))
			linalg.AddScalar(scratch, a[i], scratch)
			linalg.Max(tops, tops, scratch)
		}
	})
	k.gather(k.g, linalg.Max)
	linalg.Scale(k.g, -1, k.g)
	k.build()
}

// expBelowMax replaces x by exp(x − top) and returns top, the maximum of x.
func expBelowMax(x []float64) (top float64) {
	_, top = linalg.Bounds(x)
	linalg.AddScalar(x, -top, x)
	linalg.Exp(x, x)
	return top
}

// project reads the matrix from memory once: a few rows give their part of a,
// and then, from the cache, their part of Kᵀa.
func (k *dense) project(s *scaling[float64], mass []float64, exponent float64) bool {
	linalg.Sub(k.v, s.b, k.g)
	top := expBelowMax(k.v)
	step := max(4, cacheEntries/k.stored.Cols&^3)
	k.upwards = !k.upwards
	k.chunks(func(first, hi int, totals, scratch []float64) {
		clear(totals)
		blocks := (hi - first + step - 1) / step
		for block := range blocks {
			lo := first + step*k.orderedIndex(block, blocks)
			end := min(lo+step, hi)
			rows, u, overKb, a := k.stored.View(lo, 0, end-lo, len(totals)), k.u[lo:end], s.overKb[lo:end], s.a[lo:end]
			linalg.Mul(linalg.AsMat(u, len(u), 1), rows, linalg.AsMat(k.v, len(k.v), 1))
			linalg.Log(overKb, u)
			for i, sum := range u {
				overKb[i] = k.f[lo+i] - top - overKb[i]
				if sum < minSum {
					overKb[i] = -k.exponentials(scratch, s.b, lo+i)
					overKb[i] -= math.Log(linalg.Sum(scratch))
				}
				a[i] = mass[lo+i] + exponent*overKb[i]
				u[i] = a[i] - k.f[lo+i] + top
			}
			linalg.Exp(u, u)
			linalg.MulAdd(linalg.AsMat(totals, 1, len(totals)), linalg.AsMat(u, 1, len(u)), rows)
		}
	})
	return k.columns(s.overKa, -top) || k.reciprocal(s.overKa, s.a)
}

// reciprocal sets dst = 1/Kᵀx.
func (k *dense) reciprocal(dst, x []float64) bool {
	attempt := func() bool {
		linalg.Sub(k.u, x, k.f)
		top := expBelowMax(k.u)
		k.chunks(func(lo, hi int, totals, _ []float64) {
			rows := k.stored.View(lo, 0, hi-lo, len(totals))
			linalg.Mul(linalg.AsMat(totals, 1, len(totals)), linalg.AsMat(k.u[lo:], 1, hi-lo), rows)
		})
		return k.columns(dst, top)
	}
	if attempt() {
		return true
	}
	k.absorb(x)
	return attempt()
}

// columns turns the column totals of u·exp(top) into 1/Kᵀa, if they are accurate.
func (k *dense) columns(dst []float64, top float64) bool {
	k.gather(dst, linalg.Add)
	minimum, _ := linalg.Bounds(dst)
	if _, maximum := linalg.Bounds(k.u); !(minimum >= minSum*max(1, maximum) && linalg.Sum(dst) <= math.MaxFloat64) {
		return false
	}
	linalg.Log(dst, dst)
	linalg.Sub(dst, k.g, dst)
	linalg.AddScalar(dst, -top, dst)
	return true
}
