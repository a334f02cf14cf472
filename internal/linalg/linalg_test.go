package linalg

import (
	"math"
	"math/rand/v2"
	"testing"
)

// atEachLevel runs a test in both types with every set of instructions at hand.
func atEachLevel(t *testing.T, single, double func(*testing.T)) {
	t.Helper()
	defer func(l level) { active = l }(active)
	for _, active = range available() {
		t.Run(Instructions()+"/float32", single)
		t.Run(Instructions()+"/float64", double)
	}
}

func epsilon[T Float]() float64 {
	if sizeOf[T]() == 4 {
		return 0x1p-23
	}
	return 0x1p-52
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// guarded returns a random matrix, at a random alignment and stride, surrounded by
// NaN. A stray read spoils the result, and intact reports that there was no stray write.
func guarded[T Float](r *rand.Rand, rows, cols int) (m Mat[T], intact func() bool) {
	stride, first := cols+r.IntN(2)*r.IntN(5), 16+r.IntN(16)
	memory := make([]T, first+rows*stride+16)
	Fill(memory, T(math.NaN()))
	m = Mat[T]{rows, cols, stride, memory[first : first+rows*stride]}
	for i := range rows {
		for j := range cols {
			m.Set(i, j, T(2*r.Float64()-1))
		}
	}
	return m, func() bool {
		for i, v := range memory {
			i -= first
			if inside := i >= 0 && i < rows*stride && i%stride < cols; !inside && !math.IsNaN(float64(v)) {
				return false
			}
		}
		return true
	}
}

func random[T Float](r *rand.Rand, rows, cols int) Mat[T] {
	m, _ := guarded[T](r, rows, cols)
	return m
}

func assertNear[T Float](t *testing.T, name string, got Mat[T], tolerance float64, want func(i, j int) float64) {
	t.Helper()
	for i := range got.Rows {
		for j := range got.Cols {
			if g, w := float64(got.At(i, j)), want(i, j); !(math.Abs(g-w) <= tolerance) {
				t.Fatalf("%s, %d×%d: element (%d, %d) is %g, want %g", name, got.Rows, got.Cols, i, j, g, w)
			}
		}
	}
}

func elements[T Float](m Mat[T]) func(i, j int) float64 {
	return func(i, j int) float64 { return float64(m.At(i, j)) }
}

// schoolbook returns a·b in float64.
func schoolbook[T Float](a, b Mat[T]) Mat[float64] {
	c := NewMat[float64](a.Rows, b.Cols)
	for i := range a.Rows {
		for p, x := range a.Row(i) {
			for j, y := range b.Row(p) {
				c.Data[i*c.Stride+j] += float64(x) * float64(y)
			}
		}
	}
	return c
}

func transposeOf[T Float](r *rand.Rand, a Mat[T]) Mat[T] {
	b := random[T](r, a.Cols, a.Rows)
	for i := range a.Rows {
		for j, v := range a.Row(i) {
			b.Set(j, i, v)
		}
	}
	return b
}
