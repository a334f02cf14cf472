package linalg

import (
	"cmp"
	"math"
	"slices"
)

// EigenSymmetric returns the eigenvalues of a contiguous symmetric matrix, rising, and the eigenvectors as columns.
// Both are zero if the matrix is not finite. It reads the upper triangle. The method is the symmetric QR algorithm
// (Golub and Van Loan, Matrix Computations, §8.3), with the eigenvectors kept as rows so that every update is a vector loop.
func EigenSymmetric(a Mat[float64]) ([]float64, Mat[float64]) {
	n, w := a.Rows, AcquireWorkspace()
	defer w.Release()
	values, vectors := make([]float64, n), NewMat[float64](n, n)
	if total := Sum(a.Data); total-total != 0 || n == 0 {
		return values, vectors
	}
	reduced := w.Clone(a)
	mirrorUpper(reduced)
	lo, hi := Bounds(reduced.Data)
	scale := max(-lo, hi, 1e-300) // with elements up to 1, no square overflows
	Scale(reduced.Data, 1/scale, reduced.Data)
	t := tridiagonalise(w, reduced)
	if !t.diagonalise(w) {
		return values, vectors
	}
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(t.diagonal[i], t.diagonal[j]) })
	for i, source := range order {
		values[i] = scale * t.diagonal[source]
		copy(reduced.Row(i), t.basis.Row(source))
	}
	Transpose(vectors, reduced)
	return values, vectors
}

// tridiagonal is a symmetric matrix as basisᵀ·T·basis, with T tridiagonal. The rows of basis are padded with zeros to whole vectors.
type tridiagonal struct {
	diagonal, offDiagonal []float64
	basis                 Mat[float64]
}

// tridiagonalise applies Householder reflections I − v·vᵀ to a, and leaves each v in a row of a, right of the diagonal.
func tridiagonalise(w *Workspace, a Mat[float64]) tridiagonal {
	n := a.Rows
	t := tridiagonal{w.Slice[float64](n), w.Slice[float64](n), w.Mat[float64](n, (n+3)&^3)}
	scratch := w.Slice[float64](3 * n)
	for k := range n {
		v, size := a.Row(k)[k+1:], n-1-k
		t.diagonal[k], t.offDiagonal[k] = a.At(k, k), 0
		norm := math.Sqrt(Dot(v, v))
		if norm < negligibleOffDiagonal {
			clear(v)
			continue
		}
		t.offDiagonal[k] = -math.Copysign(norm, v[0])
		v[0] -= t.offDiagonal[k]
		Scale(v, 1/math.Sqrt(norm*math.Abs(v[0])), v)
		// The rest loses v·pᵀ + p·vᵀ, for p = rest·v − ½(vᵀ·rest·v)·v.
		rest, rows := a.View(k+1, k+1, size, size), AsMat(scratch, 3, size)
		copy(rows.Row(0), v)
		copy(rows.Row(2), v)
		Mul(rows.View(1, 0, 1, size), AsMat(v, 1, size), rest)
		Axpy(rows.Row(1), -Dot(rows.Row(1), v)/2, v)
		left, right := rows.View(0, 0, 2, size), rows.View(1, 0, 2, size)
		multiply(&rest, &left, &right, transposed, subtract)
	}
	t.basis.Zero()
	for k := n - 1; k >= 0; k-- {
		size := n - 1 - k
		rest, v, projection := t.basis.View(k+1, k+1, size, size), AsMat(a.Row(k)[k+1:], 1, size), AsMat(scratch, size, 1)
		MulTB(projection, rest, v)
		multiply(&rest, &projection, &v, asIs, subtract)
		t.basis.Set(k, k, 1)
	}
	return t
}

// negligibleOffDiagonal is far below the rounding error of a matrix whose greatest element is 1.
const negligibleOffDiagonal = 1e-22

// diagonalise runs QR steps until the off-diagonal elements vanish, and reports whether they did.
func (t *tridiagonal) diagonalise(w *Workspace) bool {
	n := len(t.diagonal)
	cosines, sines := w.Slice[float64](n), w.Slice[float64](n)
	for last, remainingSteps := n-1, 30*n; last > 0; remainingSteps-- {
		first := last
		for first > 0 && math.Abs(t.offDiagonal[first-1]) > 0x1p-54*(math.Abs(t.diagonal[first-1])+math.Abs(t.diagonal[first]))+negligibleOffDiagonal {
			first--
		}
		if first == last {
			last--
			continue
		}
		if remainingSteps <= 0 {
			return false
		}
		count := last - first
		chaseBulge(t.diagonal[first:last+1], t.offDiagonal[first:last], cosines[:count], sines[:count])
		upper, lower := t.basis.View(first, 0, count, t.basis.Cols), t.basis.View(first+1, 0, count, t.basis.Cols)
		RotateRows(upper, lower, upper, lower, cosines[:count], sines[:count])
	}
	return true
}

// chaseBulge makes one implicit QR step, with Wilkinson's shift, on the diagonal d and the off-diagonal e, and stores its rotations.
func chaseBulge(d, e, cosines, sines []float64) {
	last := len(e)
	gap, square := (d[last-1]-d[last])/2, e[last-1]*e[last-1]
	x, bulge := d[0]-d[last]+square/(gap+math.Copysign(math.Sqrt(gap*gap+square), gap)), e[0]
	for k := range e {
		c, s, r := 1.0, 0.0, math.Sqrt(x*x+bulge*bulge)
		if r > 1e-150 { // below it, the squares lose precision
			c, s = x/r, bulge/r
		}
		if k > 0 {
			e[k-1] = r
		}
		cosines[k], sines[k] = c, s
		mixed := (d[k+1]-d[k])*s + 2*c*e[k]
		d[k] += s * mixed
		d[k+1] -= s * mixed
		x = c*mixed - e[k]
		if k+1 < last {
			bulge = s * e[k+1]
			e[k+1] *= c
		}
	}
	e[last-1] = x
}

// EigenPrincipal is EigenSymmetric with the largest eigenvalue first, and the eigenvectors as rows.
func EigenPrincipal(a Mat[float64]) ([]float64, Mat[float64]) {
	values, columns := EigenSymmetric(a)
	slices.Reverse(values)
	for i := range columns.Rows {
		slices.Reverse(columns.Row(i))
	}
	vectors := NewMat[float64](a.Rows, a.Rows)
	Transpose(vectors, columns)
	return values, vectors
}

// EigenSemidefinite is EigenSymmetric for a matrix whose eigenvalues are negative only by rounding. It returns those as 0.
func EigenSemidefinite(a Mat[float64]) ([]float64, Mat[float64]) {
	values, vectors := EigenSymmetric(a)
	for i := range values {
		values[i] = max(values[i], 0)
	}
	return values, vectors
}
