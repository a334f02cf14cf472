package optics

import (
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// blockSide is that of the blocks by which threads share a factorisation.
const blockSide = 64

// blockOf returns the view of a on some rows and columns of blocks, from the first to before the end.
func blockOf[T linalg.Float](a linalg.Mat[T], firstRow, endRow, firstCol, endCol int) linalg.Mat[T] {
	i, j := firstRow*blockSide, firstCol*blockSide
	return a.View(i, j, min(endRow*blockSide, a.Rows)-i, min(endCol*blockSide, a.Cols)-j)
}

func countBlocks(side int) int { return (side + blockSide - 1) / blockSide }

func subtractBlock(dst, a linalg.Mat[float64]) {
	for row := range dst.Rows {
		linalg.Sub(dst.Row(row), dst.Row(row), a.Row(row))
	}
}

// blockCholesky is a left-looking Cholesky factorisation by blocks.
type blockCholesky struct {
	lower    linalg.Mat[float64]   // L, undefined above the diagonal
	inverses []linalg.Mat[float64] // of its diagonal blocks
}

// factor replaces the lower triangle of c.lower by its factor. It reports false unless that matrix is positive definite.
func (c *blockCholesky) factor(threads int) bool {
	l, count := c.lower, countBlocks(c.lower.Rows)
	c.inverses = nil
	for j := range count {
		parallel.For(threads, count-j, func(_, i int) {
			w := linalg.AcquireWorkspace()
			defer w.Release()
			subtractBlock(blockOf(l, j+i, j+i+1, j, j+1), w.MulTB(blockOf(l, j+i, j+i+1, 0, j), blockOf(l, j, j+1, 0, j)))
		})
		diagonal := blockOf(l, j, j+1, j, j+1)
		if !linalg.Cholesky(diagonal) {
			return false
		}
		c.inverses = append(c.inverses, linalg.NewMat[float64](diagonal.Rows, diagonal.Rows))
		linalg.InvertLower(c.inverses[j], diagonal)
		parallel.For(threads, count-j-1, func(_, i int) {
			w := linalg.AcquireWorkspace()
			defer w.Release()
			block := blockOf(l, j+i+1, j+i+2, j, j+1)
			linalg.Copy(block, w.MulTB(block, c.inverses[j]))
		})
	}
	return true
}

// computeInverseDiagonal returns the diagonal of (L·Lᵀ)⁻¹, which is the squared norms of the columns of L⁻¹.
// Single precision suffices, since the condition number of L is the square root of the matrix's.
func (c *blockCholesky) computeInverseDiagonal(threads int) []float32 {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	n, count := c.lower.Rows, len(c.inverses)
	l := w.Mat[float32](n, n) // −L
	diagonal, inverses := make([]float32, n), make([]linalg.Mat[float32], count)
	parallel.For(threads, count, func(_, i int) {
		inverses[i] = linalg.ToFloat32(c.inverses[i])
		for row := i * blockSide; row < min((i+1)*blockSide, n); row++ {
			linalg.Convert(l.Row(row)[:row], c.lower.Row(row)[:row])
			linalg.Scale(l.Row(row)[:row], -1, l.Row(row)[:row])
		}
	})
	parallel.For(threads, count, func(_, j int) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		columns := w.Mat[float32](n-j*blockSide, inverses[j].Cols)
		linalg.Copy(blockOf(columns, 0, 1, 0, 1), inverses[j])
		for i := j + 1; i < count; i++ {
			linalg.Mul(blockOf(columns, i-j, i-j+1, 0, 1), inverses[i], w.Mul(blockOf(l, i, i+1, j, i), blockOf(columns, 0, i-j, 0, 1)))
		}
		for row := range columns.Rows {
			linalg.ProdAdd(diagonal[j*blockSide:][:columns.Cols], columns.Row(row), columns.Row(row))
		}
	})
	return diagonal
}
