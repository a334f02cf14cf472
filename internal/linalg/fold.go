package linalg

// Fold stores the parts of an image that are even or odd about its centre, in 2×2 blocks of equal size: the right blocks
// are odd in x, and the lower odd in y. Element (i, j) of a block sums the four samples that lie i rows and j columns
// from the innermost, so the middle of an odd side counts twice. Blocks may be wider than that. They must not overlap image.
func Fold[T Float](blocks, image Mat[T]) { fold(&blocks, &image, false) }

// Unfold stores the image whose parts are blocks. For even sides it is the adjoint of Fold, and four times its inverse.
// Along an odd side, the odd parts must be zero in the middle.
func Unfold[T Float](image, blocks Mat[T]) { fold(&blocks, &image, true) }

func fold[T Float](blocks, image *Mat[T], unfold bool) {
	rows, cols, width := (image.Rows+1)/2, (image.Cols+1)/2, blocks.Cols/2
	mustMatch(blocks.Rows == 2*rows && width >= cols && blocks.hasAllElements() && image.hasAllElements())
	if rows == 0 || cols == 0 {
		return
	}
	even, oddY, right := blocks.Data, blocks.Data[rows*blocks.Stride:], image.Cols/2
	up, down := image.Rows/2*image.Stride, (rows-1)*image.Stride
	if hasRowwise[T](rows, cols) {
		routine := foldAsm
		if unfold {
			routine = unfoldAsm
		}
		routine(sizeOf[T]()/8, address(even), address(even[width:]), address(oddY), address(oddY[width:]),
			address(image.Data[up+right:]), address(image.Data[up:]), address(image.Data[down+right:]), address(image.Data[down:]),
			blocks.Stride, blocks.Stride, blocks.Stride, blocks.Stride, image.Stride, image.Stride, -image.Stride, -image.Stride, rows, cols)
		return
	}
	for i := range rows {
		upper, lower := image.Data[up+i*image.Stride:], image.Data[down-i*image.Stride:]
		p, q := even[i*blocks.Stride:], oddY[i*blocks.Stride:]
		for j := range cols {
			if left := cols - 1 - j; unfold {
				upper[right+j], upper[left], lower[right+j], lower[left] = butterfly(p[j], p[width+j], q[j], q[width+j])
			} else {
				p[j], p[width+j], q[j], q[width+j] = butterfly(upper[right+j], upper[left], lower[right+j], lower[left])
			}
		}
	}
}

// butterfly is the Hadamard transform of order 4.
func butterfly[T Float](a, b, c, d T) (_, _, _, _ T) {
	return (a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)
}
