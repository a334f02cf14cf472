package linalg

import "math"

// Cholesky overwrites the symmetric matrix a, of which it reads the lower
// triangle, with the lower triangular L such that a = L·Lᵀ; the upper triangle
// becomes zero. It reports false, leaving a undefined, unless a is positive definite.
func Cholesky[T Float](a Mat[T]) bool {
	mustMatch(a.Rows == a.Cols)
	u := Borrow[T](a.Rows, a.Cols)
	defer u.Release()
	Transpose(u.Mat, a)
	if !factor(&u.Mat, 0, a.Rows) {
		return false
	}
	Transpose(a, u.Mat)
	for i := range a.Rows {
		clear(a.Row(i)[i+1:])
	}
	return true
}

// leaf is the number of rows that the recursions below take one at a time.
const leaf = 8

// halve returns where to split the rows [lo, hi), on a multiple of leaf.
func halve(lo, hi int) int { return lo + (hi-lo+leaf)/(2*leaf)*leaf }

// factor turns rows [lo, hi) of the upper triangle of u, from which the terms of
// earlier rows have been subtracted, into those of U = Lᵀ. Working on U makes
// every update a product along rows. The lower triangle becomes undefined.
func factor[T Float](u *Mat[T], lo, hi int) bool {
	n, s := u.Cols, u.Stride
	if hi-lo > leaf {
		mid := halve(lo, hi)
		if !factor(u, lo, mid) {
			return false
		}
		for p := lo; p < mid; p += blockDepth {
			upperProduct(u.View(mid, mid, hi-mid, n-mid), u.View(p, mid, min(blockDepth, mid-p), n-mid), subtract)
		}
		return factor(u, mid, hi)
	}
	for i := lo; i < hi; i++ {
		row := u.Data[i*s+lo : i*s+n]
		if i > lo {
			j := job[T]{row, u.Data[lo*s+i:], u.Data[lo*s+lo:], 0, 0, s, s, 1, len(row), i - lo, subtract}
			j.run()
		}
		pivot := float64(row[i-lo])
		if !(pivot > 0 && pivot <= math.MaxFloat64) {
			return false
		}
		Scale(row, T(1/math.Sqrt(pivot)), row)
	}
	return true
}

// CholeskySolve overwrites b, one right-hand side per column, with (L·Lᵀ)⁻¹·b.
func CholeskySolve[T Float](l, b Mat[T]) {
	mustMatch(l.Cols == l.Rows && b.Rows == l.Rows && l.hasAllElements() && b.hasAllElements())
	if b.Cols > 2 {
		triangle[T]{l: &l, b: &b}.forward(0, l.Rows)
		triangle[T]{l: &l, b: &b}.backward(0, l.Rows)
		return
	}
	// So few columns would leave the vectors empty: solve for each as a row.
	x := Borrow[T](b.Cols, b.Rows)
	defer x.Release()
	Transpose(x.Mat, b)
	for j := range b.Cols {
		solveVector(&l, x.Row(j))
	}
	Transpose(b, x.Mat)
}

func solveVector[T Float](l *Mat[T], x []T) {
	for lo := 0; lo < len(x); lo += leaf {
		hi := min(lo+leaf, len(x))
		part, block, known := AsMat(x[lo:], hi-lo, 1), l.View(lo, 0, hi-lo, lo), AsMat(x, lo, 1)
		multiply(&part, &block, &known, asIs, subtract)
		for i := lo; i < hi; i++ {
			row, sum := l.Data[i*l.Stride:], x[i]
			for j := lo; j < i; j++ {
				sum -= row[j] * x[j]
			}
			x[i] = sum * (1 / row[i])
		}
	}
	for hi := len(x); hi > 0; hi -= leaf {
		lo := max(hi-leaf, 0)
		for i := hi - 1; i >= lo; i-- {
			row := l.Data[i*l.Stride:]
			v := x[i] * (1 / row[i])
			x[i] = v
			for j := lo; j < i; j++ {
				x[j] -= row[j] * v
			}
		}
		rest, part, block := AsMat(x, 1, lo), AsMat(x[lo:], 1, hi-lo), l.View(lo, 0, hi-lo, lo)
		multiply(&rest, &part, &block, asIs, subtract)
	}
}

// triangle solves with the lower triangular l, in place on b. Its methods take
// the rows [lo, hi) of b, from which the terms of rows solved earlier have been subtracted.
type triangle[T Float] struct {
	l, b   *Mat[T]
	lowerB bool // b is lower triangular too, and forward skips its zeros
}

// forward applies L⁻¹.
func (t triangle[T]) forward(lo, hi int) {
	l, b, cols := t.l, t.b, t.b.Cols
	if hi-lo > leaf {
		mid := halve(lo, hi)
		t.forward(lo, mid)
		if t.lowerB {
			cols = mid
		}
		rest, block, known := b.View(mid, 0, hi-mid, cols), l.View(mid, lo, hi-mid, mid-lo), b.View(lo, 0, mid-lo, cols)
		multiply(&rest, &block, &known, asIs, subtract)
		t.forward(mid, hi)
		return
	}
	if t.lowerB {
		cols = hi
	}
	for i := lo; i < hi; i++ {
		t.eliminate(i, cols, lo, i-lo, l.Data[i*l.Stride+lo:], 1)
	}
}

// backward applies L⁻ᵀ.
func (t triangle[T]) backward(lo, hi int) {
	l, b := t.l, t.b
	if hi-lo > leaf {
		mid := halve(lo, hi)
		t.backward(mid, hi)
		rest, block, known := b.View(lo, 0, mid-lo, b.Cols), l.View(mid, lo, hi-mid, mid-lo), b.View(mid, 0, hi-mid, b.Cols)
		multiply(&rest, &block, &known, transposed, subtract)
		t.backward(lo, mid)
		return
	}
	for i := hi - 1; i >= lo; i-- {
		t.eliminate(i, b.Cols, i+1, hi-i-1, l.Data[min(i+1, hi-1)*l.Stride+i:], l.Stride)
	}
}

// eliminate solves for the leading columns of row i of b, given count solved
// rows from first on and their coefficients, which lie step apart.
func (t triangle[T]) eliminate(i, cols, first, count int, coefficients []T, step int) {
	b := t.b
	row := b.Data[i*b.Stride:][:cols]
	if count > 0 {
		j := job[T]{row, coefficients, b.Data[first*b.Stride:], 0, 0, step, b.Stride, 1, cols, count, subtract}
		j.run()
	}
	Scale(row, 1/t.l.At(i, i), row)
}

// InvertLower sets dst = L⁻¹ for a lower triangular L. They must not overlap.
func InvertLower[T Float](dst, l Mat[T]) {
	mustMatch(l.Rows == l.Cols && dst.Rows == l.Rows && dst.Cols == l.Cols && l.hasAllElements() && dst.hasAllElements())
	dst.Zero()
	for i := range dst.Rows {
		dst.Set(i, i, 1)
	}
	triangle[T]{l: &l, b: &dst, lowerB: true}.forward(0, l.Rows)
}

// InvertSPD sets dst = a⁻¹, reading the lower triangle of a, and returns
// log det a. It reports false unless a is positive definite. dst may be a.
func InvertSPD[T Float](dst, a Mat[T]) (logDet float64, ok bool) {
	n := a.Rows
	mustMatch(a.Cols == n && dst.Rows == n && dst.Cols == n && dst.hasAllElements())
	work := Borrow[T](2*n, n)
	defer work.Release()
	l, x := work.View(0, 0, n, n), work.View(n, 0, n, n)
	Transpose(x, a)
	if !factor(&x, 0, n) {
		return 0, false
	}
	Transpose(l, x)
	fraction, exponent := 1.0, 0 // of det L, which may overflow
	for i := range n {
		f, e := math.Frexp(fraction * float64(l.At(i, i)))
		fraction, exponent = f, exponent+e
	}
	InvertLower(x, l)
	// a⁻¹ = xᵀ·x, where column j of x is zero above row j.
	width := 2 * cacheLine / sizeOf[T]()
	for col := 0; col < n; col += width {
		last := min(col+width, n)
		j := job[T]{dst.Data[col:], x.Data[col*x.Stride:], x.Data[col*x.Stride+col:], dst.Stride, 1, x.Stride, x.Stride,
			last, last - col, n - col, assign}
		j.run()
	}
	mirrorUpper(dst)
	return 2 * (math.Log(fraction) + float64(exponent)*math.Ln2), true
}
