package linalg

import "testing"

func TestStencil(t *testing.T) { atEachLevel(t, testStencil[float32], testStencil[float64]) }

func testStencil[T Float](t *testing.T) {
	r := newRandom()
	for trial := range 150 {
		s := Stencil[T]{Rows: 1 + r.IntN(9), Cols: 1 + trial/3, Radius: 1 + trial%3, Taps: [...]float64{0.5, 0.25, 0.125}}
		n := s.Rows * s.Cols
		band := func(size int) Mat[T] {
			k := NewMat[T](size, size)
			for i := range k.Data {
				if distance := max(i/size-i%size, i%size-i/size); distance <= s.Radius {
					k.Data[i] = 1 / T(int(1)<<distance)
				}
			}
			return k
		}
		filtered := func(x []T) []float64 {
			down := NewMat[T](s.Rows, s.Cols)
			Convert(down.Data, schoolbook(band(s.Rows), AsMat(x, s.Rows, s.Cols)).Data)
			return schoolbook(down, band(s.Cols)).Data
		}
		in := random[T](r, 4, n)
		base, p, q, x := in.Row(0), in.Row(1), in.Row(2), in.Row(3)
		AddScalar(q, 2, q)
		dst, intact := guarded[T](r, 1, n)

		s.Reciprocal(dst.Row(0), q)
		want := filtered(q)
		assertNear(t, "Reciprocal", dst, 8*epsilon[T](), func(_, i int) float64 { return 1 / want[i] })

		s.Sandwich(dst.Row(0), base, -0.5, p, q, x)
		Prod(x, q, x)
		want = filtered(x)
		assertNear(t, "Sandwich", dst, 16*epsilon[T](), func(_, i int) float64 { return float64(base[i]) - float64(p[i])*want[i]/2 })
		if !intact() {
			t.Fatalf("%+v wrote outside dst", s)
		}
	}
}
