package linalg

import (
	"math"
	"slices"
	"testing"
)

func TestProducts(t *testing.T) { atEachLevel(t, testProducts[float32], testProducts[float64]) }

func testProducts[T Float](t *testing.T) {
	r := newRandom()
	// Empty sides, vectors, and shapes that are streamed, packed or taken as inner products.
	shapes := [][3]int{{0, 3, 2}, {3, 0, 2}, {3, 2, 0}, {70, 1, 33}, {71, 1, 9}, {9, 1, 70}, {1, 70, 33},
		{3, 1100, 37}, {33, 530, 131}, {1000, 5, 7}, {530, 140, 240}, {53, 7, 1700}}
	for n := 1; n <= 82; n++ {
		shapes = append(shapes, [3]int{1 + r.IntN(23), n, 1 + r.IntN(20)})
	}
	for _, shape := range shapes {
		m, n, k := shape[0], shape[1], shape[2]
		a, b := random[T](r, m, k), random[T](r, k, n)
		at, bt, want := transposeOf(r, a), transposeOf(r, b), schoolbook(a, b)
		for _, c := range []struct {
			name string
			f    func(dst, a, b Mat[T])
			a, b Mat[T]
			keep float64
		}{
			{"Mul", Mul[T], a, b, 0}, {"MulTA", MulTA[T], at, b, 0}, {"MulTB", MulTB[T], a, bt, 0},
			{"MulAdd", MulAdd[T], a, b, 1}, {"MulAddTA", MulAddTA[T], at, b, 1}, {"MulAddTB", MulAddTB[T], a, bt, 1},
		} {
			dst, intact := guarded[T](r, m, n)
			old := dst.Clone()
			c.f(dst, c.a, c.b)
			assertNear(t, c.name, dst, float64(k+2)*epsilon[T](), func(i, j int) float64 {
				return want.At(i, j) + c.keep*float64(old.At(i, j))
			})
			if !intact() {
				t.Fatalf("%s %v wrote outside dst", c.name, shape)
			}
		}
	}
}

func TestTranspose(t *testing.T) { atEachLevel(t, testTranspose[float32], testTranspose[float64]) }

func testTranspose[T Float](t *testing.T) {
	r := newRandom()
	for rows := range 140 {
		a := random[T](r, rows, r.IntN(30))
		dst, intact := guarded[T](r, a.Cols, a.Rows)
		Transpose(dst, a)
		assertNear(t, "Transpose", dst, 0, elements(transposeOf(r, a)))
		if !intact() {
			t.Fatalf("%d×%d wrote outside dst", a.Rows, a.Cols)
		}
	}
}

func TestGram(t *testing.T) { atEachLevel(t, testGram[float32], testGram[float64]) }

func testGram[T Float](t *testing.T) {
	r := newRandom()
	for _, shape := range [][2]int{{0, 4}, {5, 1}, {7, 17}, {30, 100}, {700, 50}, {3, 401}} {
		a := random[T](r, shape[0], shape[1])
		want, tolerance := schoolbook(transposeOf(r, a), a), 8*float64(a.Rows)*epsilon[T]()*math.Log(float64(a.Rows+2))
		dst, intact := guarded[T](r, a.Cols, a.Cols)
		Gram(dst, a)
		assertNear(t, "Gram", dst, tolerance, want.At)
		GramAdd(dst, a)
		assertNear(t, "GramAdd", dst, 2*tolerance, func(i, j int) float64 { return 2 * want.At(i, j) })
		if !intact() {
			t.Fatalf("%v wrote outside dst", shape)
		}
	}
}

func TestCholesky(t *testing.T) { atEachLevel(t, testCholesky[float32], testCholesky[float64]) }

func testCholesky[T Float](t *testing.T) {
	r := newRandom()
	for _, n := range []int{1, 2, 7, 8, 9, 16, 17, 25, 49, 70, 131} {
		// A well-conditioned factor, and its square with NaN above the diagonal.
		want, logDet := random[T](r, n, n), 0.0
		for i := range n {
			Scale(want.Row(i), T(0.5/math.Sqrt(float64(n))), want.Row(i))
			clear(want.Row(i)[i:])
			want.Set(i, i, T(1+r.Float64()))
			logDet += 2 * math.Log(float64(want.At(i, i)))
		}
		full := NewMat[T](n, n)
		Convert(full.Data, schoolbook(want, transposeOf(r, want)).Data)
		a := full.Clone()
		for i := range n {
			Fill(a.Row(i)[i+1:], T(math.NaN()))
		}
		tolerance := 100 * epsilon[T]()

		l, intact := guarded[T](r, n, n)
		Copy(l, a)
		if !Cholesky(l) || !intact() {
			t.Fatalf("order %d: Cholesky failed or wrote outside", n)
		}
		assertNear(t, "Cholesky", l, tolerance, elements(want))
		for _, cols := range []int{1, 2, 3, 19} {
			x, intact := guarded[T](r, n, cols)
			b := x.Clone()
			CholeskySolve(l, x)
			assertNear(t, "CholeskySolve", b, tolerance, schoolbook(full, x).At)
			if !intact() {
				t.Fatalf("order %d: CholeskySolve wrote outside", n)
			}
		}

		indefinite := a.Clone()
		indefinite.Set(n-1, n-1, -1)
		if _, ok := InvertSPD(l, indefinite); ok || Cholesky(indefinite) {
			t.Errorf("order %d: an indefinite matrix was accepted", n)
		}
		if got, ok := InvertSPD(a, a); !ok || !(math.Abs(got-logDet) <= float64(n)*tolerance) {
			t.Errorf("order %d: log det is %g, %t, want %g", n, got, ok, logDet)
		}
		assertNear(t, "InvertSPD", schoolbook(a, full), tolerance, func(i, j int) float64 { return max(0, 1-math.Abs(float64(i-j))) })
	}
}

func TestProductsIndependentOfAlignment(t *testing.T) {
	atEachLevel(t, testAlignment[float32], testAlignment[float64])
}

func testAlignment[T Float](t *testing.T) {
	r := newRandom()
	a, want := random[T](r, 37, 37).Clone(), NewMat[T](37, 37)
	Mul(want, a, a)
	for offset := range 16 {
		moved, got := AsMat(Make[T](1400)[offset:], 37, 37), AsMat(Make[T](1400)[offset:], 37, 37)
		Copy(moved, a)
		Mul(got, moved, moved)
		if !slices.Equal(got.Data, want.Data) || Dot(moved.Data, got.Data) != Dot(a.Data, want.Data) {
			t.Fatalf("results change at offset %d", offset)
		}
	}
}

func TestShortDataPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("a matrix larger than its data reached the assembly")
		}
	}()
	a := NewMat[float32](8, 8)
	Mul(Mat[float32]{8, 8, 8, make([]float32, 63)}, a, a)
}
