package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// separable is the image rows ⊗ cols.
type separable struct{ rows, cols []float64 }

func newSeparable(g Grid) separable {
	return separable{linalg.Make[float64](g.Rows), linalg.Make[float64](g.Cols)}
}

// storeOuterProduct sets dst = x·yᵀ.
func storeOuterProduct(dst linalg.Mat[float64], x, y []float64) {
	linalg.Mul(dst, linalg.AsMat(x, len(x), 1), linalg.AsMat(y, 1, len(y)))
}

// absorbedBlur is the kernel diag(u)·K·diag(v) in float32, for separable images u and v.
// On a grid the scalings span hundreds of e-folds, too many for float32, but most of that is
// separable. With v the separable part of b, and u such that every row of the kernel has the
// same sum, the rest of both scalings fits, and the kernel is still applied axis by axis.
type absorbedBlur struct {
	Grid
	exact            *stage[float64]
	forward, adjoint stage[float32]
	u, v             separable
	ones             linalg.Mat[float64] // a row of stripSize
	threads          int
}

const (
	// axisGain is the sum of each row of the kernel along one axis. It defers the underflow of small entries.
	axisGain = 1e6
	// massGain multiplies the measures, and centres the scaling a in the range of float32.
	massGain = 1e5 * axisGain * axisGain
	// minSumRatio is the smallest normal float32 over its rounding error: a sum below
	// that fraction of its largest possible term may have lost accuracy to underflow.
	minSumRatio = 1e-31
	// maxSum keeps the reciprocal of a sum normal.
	maxSum = 1e37
)

func newAbsorbedBlur(w *linalg.Workspace, g Grid, exact *stage[float64], threads int) *absorbedBlur {
	k := &absorbedBlur{Grid: g, exact: exact, u: newSeparable(g), v: newSeparable(g), threads: threads}
	k.ones = w.Mat[float64](1, stripSize)
	linalg.Fill(k.ones.Data, 1)
	for _, s := range []*stage[float32]{&k.forward, &k.adjoint} {
		s.down = newSingleBand(w, &exact.down)
		s.across = newSingleBand(w, &exact.across)
	}
	return k
}

// newSingleBand returns a band with memory for the blocks of b, which scaleStage fills.
func newSingleBand(w *linalg.Workspace, b *band[float64]) band[float32] {
	single := band[float32]{outputs: b.outputs, inputs: b.inputs, entries: b.entries}
	for _, old := range b.blocks {
		single.blocks = append(single.blocks, block[float32]{Mat: w.Mat[float32](old.Rows, old.Stride)})
	}
	return single
}

// rebuild computes u and the kernel from v.
func (k *absorbedBlur) rebuild() {
	for i, b := range k.exact.down.blocks {
		linalg.Mul(linalg.AsMat(k.u.rows[i*stripSize:], b.Rows, 1), b.Mat, linalg.AsMat(k.v.rows[b.first:], b.Cols, 1))
	}
	for i, b := range k.exact.across.blocks {
		linalg.Mul(linalg.AsMat(k.u.cols[i*stripSize:], 1, b.Cols), linalg.AsMat(k.v.cols[b.first:], 1, b.Rows), b.Mat)
	}
	for _, u := range [][]float64{k.u.rows, k.u.cols} {
		linalg.Reciprocal(u, u)
		linalg.Scale(u, axisGain, u)
	}
	k.scaleStage(&k.forward, k.u, k.v)
	k.scaleStage(&k.adjoint, k.v, k.u)
}

// scaleStage sets dst = diag(outputs)·K·diag(inputs), without the inputs of a block whose entries all underflow.
func (k *absorbedBlur) scaleStage(dst *stage[float32], outputs, inputs separable) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	for i, b := range k.exact.down.blocks {
		scaled := scaleBlock(w, b.Mat, outputs.rows[i*stripSize:], inputs.rows[b.first:])
		first, count := findSupport(w.Mul(k.ones.View(0, 0, 1, b.Rows), scaled).Data)
		dst.down.blocks[i].store(scaled.View(0, first, b.Rows, count), b.first+first)
	}
	for i, b := range k.exact.across.blocks {
		scaled := scaleBlock(w, b.Mat, inputs.cols[b.first:], outputs.cols[i*stripSize:])
		first, count := findSupport(w.MulTB(k.ones.View(0, 0, 1, b.Cols), scaled).Data)
		dst.across.blocks[i].store(scaled.View(first, 0, count, b.Cols), b.first+first)
	}
}

// scaleBlock returns diag(left)·a·diag(right), with the stride of a.
func scaleBlock(w *linalg.Workspace, a linalg.Mat[float64], left, right []float64) linalg.Mat[float64] {
	scaled := w.Mat[float64](a.Rows, a.Stride).View(0, 0, a.Rows, a.Cols)
	storeOuterProduct(scaled, left[:a.Rows], right[:a.Cols])
	linalg.Prod(scaled.Data, scaled.Data, a.Data)
	return scaled
}

// findSupport returns the range of indices, never empty, outside which sums underflow in float32.
func findSupport(sums []float64) (first, count int) {
	const minNormal = 0x1p-126
	end := len(sums)
	for first < end-1 && sums[first] < minNormal {
		first++
	}
	for first < end-1 && sums[end-1] < minNormal {
		end--
	}
	return first, end - first
}

// store sets the block to m, which has its stride and fits in its memory.
func (b *block[T]) store(m linalg.Mat[float64], first int) {
	b.Mat = linalg.Mat[T]{Rows: m.Rows, Cols: m.Cols, Stride: m.Stride, Data: b.Data[:len(m.Data)]}
	b.first = first
	linalg.Convert(b.Data, m.Data)
}

// invert sets dst = 1/(s·x), and returns its maximum, or NaN if it is inaccurate.
// The elements of x may have lost up to lossScale times the smallest float32.
func (k *absorbedBlur) invert(dst []float32, s *stage[float32], x []float32, lossScale float64) float64 {
	s.apply(linalg.AsMat(dst, k.Rows, k.Cols), linalg.AsMat(x, k.Rows, k.Cols), k.threads)
	_, maxInput := linalg.Bounds(x)
	lo, hi := linalg.Reciprocal(dst, dst)
	if float64(hi) <= maxSum && float64(lo) >= minSumRatio*axisGain*max(axisGain*lossScale, float64(maxInput)) {
		return 1 / float64(lo)
	}
	return math.NaN()
}

func (k *absorbedBlur) reciprocal(dst, x []float32) bool {
	return !math.IsNaN(k.invert(dst, &k.forward, x, 1))
}

// project is for balanced transport: the exponent must be 1.
func (k *absorbedBlur) project(s *scaling[float32], mass []float32, _ float32) bool {
	maxOverKb := k.invert(s.overKb, &k.forward, s.b, 1)
	if math.IsNaN(maxOverKb) {
		return false
	}
	linalg.Prod(s.a, mass, s.overKb)
	return !math.IsNaN(k.invert(s.overKa, &k.adjoint, s.a, max(1, maxOverKb)))
}
