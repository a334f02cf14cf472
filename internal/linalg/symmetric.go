package linalg

// Gram sets dst = aᵀ·a, in half the time of MulTA. They must not overlap.
func Gram[T Float](dst, a Mat[T]) {
	upperGram(dst, a, assign)
	mirrorUpper(dst)
}

// GramAdd adds aᵀ·a to the symmetric matrix dst. They must not overlap.
func GramAdd[T Float](dst, a Mat[T]) {
	upperGram(dst, a, add)
	mirrorUpper(dst)
}

// strip is the number of rows in which a triangle is computed at once. It is a
// multiple of the tile heights, and of the vector lengths.
const strip = 48

func upperGram[T Float](dst, a Mat[T], u update) {
	mustMatch(dst.Rows == a.Cols && dst.Cols == a.Cols && dst.hasAllElements() && a.hasAllElements())
	if a.Rows*a.Cols*sizeOf[T]() <= smallBytes {
		upperProduct(dst, a, u)
		return
	}
	depth := evenly(a.Rows, blockDepth, 1)
	pack := Borrow[T](depth, a.Cols)
	defer pack.Release()
	for p := 0; p < a.Rows; p += depth {
		block := pack.View(0, 0, min(depth, a.Rows-p), a.Cols)
		Copy(block, a.View(p, 0, block.Rows, block.Cols))
		upperProduct(dst, block, u)
		u = u.continued()
	}
}

// upperProduct updates dst, on and above its diagonal, with the leading rows of
// aᵀ·a. Elements below the diagonal may change too. a should have compact rows.
func upperProduct[T Float](dst, a Mat[T], u update) {
	if a.Rows == 0 {
		if u == assign {
			dst.Zero()
		}
		return
	}
	width := strip * (blockBytes / sizeOf[T]() / strip / 4 * 4)
	for first := 0; first < dst.Cols; first += width {
		last := min(first+width, dst.Cols)
		for i := 0; i < min(dst.Rows, last); i += strip {
			col := max(i, first)
			j := job[T]{dst.Data[i*dst.Stride+col:], a.Data[i:], a.Data[col:], dst.Stride, 1, a.Stride, a.Stride,
				min(strip, dst.Rows-i), last - col, a.Rows, u}
			j.run()
		}
	}
}

// mirrorUpper copies the upper triangle of a onto the lower.
func mirrorUpper[T Float](a Mat[T]) {
	n := a.Rows
	if n < 16 {
		for i := range n {
			for j := range i {
				a.Data[i*a.Stride+j] = a.Data[j*a.Stride+i]
			}
		}
		return
	}
	half := n / 16 * 8
	mirrorUpper(a.View(0, 0, half, half))
	Transpose(a.View(half, 0, n-half, half), a.View(0, half, half, n-half))
	mirrorUpper(a.View(half, half, n-half, n-half))
}
