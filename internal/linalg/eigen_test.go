package linalg

import (
	"math"
	"slices"
	"testing"
)

func TestOrderOfValuesAndLayoutOfVectors(t *testing.T) {
	a := AsMat([]float64{1, 2, 2, -2}, 2, 2)
	values, vectors := EigenSymmetric(a)
	if !(math.Abs(values[0]+3)+math.Abs(values[1]-2) <= 1e-12) || !(math.Abs(vectors.At(0, 1)/vectors.At(1, 1)-2) <= 1e-12) {
		t.Errorf("got %g and %g", values, vectors.Data)
	}
	if values, rows := EigenPrincipal(a); !(math.Abs(values[0]-2) <= 1e-12) || !(math.Abs(rows.At(0, 0)/rows.At(0, 1)-2) <= 1e-12) {
		t.Errorf("got %g and %g", values, rows.Data)
	}
	if values, _ := EigenSemidefinite(a); values[0] != 0 {
		t.Errorf("got %g", values)
	}
	a.Set(0, 0, math.NaN())
	if values, _ := EigenSymmetric(a); !slices.Equal(values, []float64{0, 0}) {
		t.Errorf("a matrix with NaN gave %g", values)
	}
}

func TestEigenSymmetricReconstructsMatrix(t *testing.T) {
	r := newRandom()
	for _, n := range []int{1, 2, 3, 4, 5, 9, 16, 31, 70} {
		full, lowRank := random[float64](r, n, n), random[float64](r, 1+n/4, n)
		graded, repeated, zeroDiagonal := full.Clone(), NewMat[float64](n, n), NewMat[float64](n, n)
		for i := range n {
			for j := range n {
				graded.Set(i, j, full.At(i, j)*math.Pow(1e-3, float64(min(j, n-1-j))))
			}
			repeated.Set(i, i, float64(i%2))
			zeroDiagonal.Set(i, max(i-1, 0), float64(min(i, 1)))
			zeroDiagonal.Set(max(i-1, 0), i, float64(min(i, 1)))
		}
		indefinite := Heap.Transpose(full)
		Add(indefinite.Data, indefinite.Data, full.Clone().Data)
		for _, a := range []Mat[float64]{indefinite, Heap.MulTA(lowRank, lowRank), Heap.MulTA(graded, graded), repeated, zeroDiagonal} {
			for _, scale := range []float64{1, 1e200, 1e-200} {
				scaled := a.Clone()
				Scale(scaled.Data, scale, scaled.Data)
				values, vectors := EigenSymmetric(scaled)
				if !slices.IsSorted(values) {
					t.Errorf("order %d: the values %g do not rise", n, values)
				}
				Scale(values, 1/scale, values)
				ScaleColumns(scaled, vectors, values)
				tolerance := 20 * float64(n) * epsilon[float64]()
				assertNear(t, "V·Λ·Vᵀ", Heap.MulTB(scaled, vectors), tolerance*max(values[n-1], -values[0]), elements(a))
				assertNear(t, "Vᵀ·V", Heap.MulTA(vectors, vectors), tolerance, func(i, j int) float64 { return max(0, 1-math.Abs(float64(i-j))) })
			}
		}
	}
}
