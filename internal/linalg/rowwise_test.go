package linalg

import "testing"

func TestDiagonalProducts(t *testing.T) {
	atEachLevel(t, testDiagonalProducts[float32], testDiagonalProducts[float64])
}

func testDiagonalProducts[T Float](t *testing.T) {
	r, tolerance := newRandom(), 4*epsilon[T]()
	for cols := range 36 {
		rows := r.IntN(6)
		for _, byRow := range []bool{true, false} {
			scale, addScaled, rotate, length := ScaleColumns[T], AddScaledColumns[T], RotateColumns[T], cols
			if byRow {
				scale, addScaled, rotate, length = ScaleRows[T], AddScaledRows[T], RotateRows[T], rows
			}
			a, isAIntact := guarded[T](r, rows, cols)
			b, isBIntact := guarded[T](r, rows, cols)
			u, v := random[T](r, 1, length).Row(0), random[T](r, 1, length).Row(0)
			product := func(factors []T, m Mat[T], i, j int) float64 {
				if byRow {
					return float64(factors[i]) * float64(m.At(i, j))
				}
				return float64(factors[j]) * float64(m.At(i, j))
			}
			oldA, oldB := a.Clone(), b.Clone()
			rotate(a, b, a, b, u, v)
			assertNear(t, "Rotate", a, tolerance, func(i, j int) float64 { return product(u, oldA, i, j) + product(v, oldB, i, j) })
			assertNear(t, "Rotate", b, tolerance, func(i, j int) float64 { return product(u, oldB, i, j) - product(v, oldA, i, j) })
			scale(a, oldA, u)
			addScaled(a, oldB, v)
			assertNear(t, "Scale, AddScaled", a, tolerance, func(i, j int) float64 { return product(u, oldA, i, j) + product(v, oldB, i, j) })
			if !isAIntact() || !isBIntact() {
				t.Fatalf("%d×%d wrote outside dst", rows, cols)
			}
		}
	}
}

func TestFold(t *testing.T) { atEachLevel(t, testFold[float32], testFold[float64]) }

func testFold[T Float](t *testing.T) {
	r := newRandom()
	for cols := 1; cols < 52; cols++ {
		rows := 1 + r.IntN(9)
		height, width := (rows+1)/2, (cols+1)/2
		image := random[T](r, rows, cols)
		blocks, isIntact := guarded[T](r, 2*height, 2*(width+r.IntN(3)))
		Fold(blocks, image)
		for parity := range 4 {
			signX, signY := float64(1-parity%2*2), float64(1-parity/2*2)
			block := blocks.View(parity/2*height, parity%2*blocks.Cols/2, height, width)
			assertNear(t, "Fold", block, 8*epsilon[T](), func(i, j int) float64 {
				sumRow := func(y int) float64 { return float64(image.At(y, cols/2+j)) + signX*float64(image.At(y, width-1-j)) }
				return sumRow(rows/2+i) + signY*sumRow(height-1-i)
			})
		}
		unfolded, isUnfoldedIntact := guarded[T](r, rows, cols)
		Unfold(unfolded, blocks)
		assertNear(t, "Unfold", unfolded, 32*epsilon[T](), func(i, j int) float64 { return 4 * float64(image.At(i, j)) })
		if !isIntact() || !isUnfoldedIntact() {
			t.Fatalf("%d×%d wrote outside dst", rows, cols)
		}
	}
}

func TestAccumulateRows(t *testing.T) {
	atEachLevel(t, testAccumulateRows[float32], testAccumulateRows[float64])
}

func testAccumulateRows[T Float](t *testing.T) {
	r := newRandom()
	for cols := 1; cols < 20; cols++ {
		rows, reversed := 1+r.IntN(6), r.IntN(2) == 0
		a, isIntact := guarded[T](r, rows, cols)
		factors, expected := random[T](r, 1, rows-1).Row(0), a.Clone()
		for k, factor := range factors {
			if reversed {
				Axpy(expected.Row(rows-2-k), factor, expected.Row(rows-1-k))
			} else {
				Axpy(expected.Row(k+1), factor, expected.Row(k))
			}
		}
		AccumulateRows(a, factors, reversed)
		assertNear(t, "AccumulateRows", a, 16*epsilon[T](), elements(expected))
		if !isIntact() {
			t.Fatalf("%d×%d wrote outside a", rows, cols)
		}
	}
}
