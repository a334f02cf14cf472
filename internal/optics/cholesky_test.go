package optics

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
)

func TestBlockCholeskyMatchesDenseInverse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, side := range []int{1, blockSide, 2*blockSide + 7} {
		rows, matrix, inverse := linalg.NewMat[float64](side+3, side), linalg.NewMat[float64](side, side), linalg.NewMat[float64](side, side)
		for i := range rows.Data {
			rows.Data[i] = random.NormFloat64()
		}
		linalg.Gram(matrix, rows)
		c := blockCholesky{lower: matrix.Clone()}
		if _, ok := linalg.InvertSPD(inverse, matrix); !ok || !c.factor(2) {
			t.Fatalf("side %d: the matrix was found indefinite", side)
		}
		for i, got := range c.computeInverseDiagonal(2) {
			if want := inverse.At(i, i); !(math.Abs(float64(got)/want-1) <= 1e-4) {
				t.Errorf("side %d: element %d is %g, want %g", side, i, got, want)
			}
		}
		matrix.Set(side-1, side-1, -1)
		if c.lower = matrix; c.factor(2) {
			t.Errorf("side %d: an indefinite matrix was factored", side)
		}
	}
}
