package series

import (
	"math"
	"testing"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
)

// newProjection returns a star of 400 pixels that measures one coefficient as value ± 0.1, and misfits otherwise by excess.
func newProjection(value, excess float64) likelihood.Projection {
	return likelihood.Projection{
		ChiSquared: 400 + excess + 100*value*value, PixelCount: 400, Gradient: []float32{float32(100 * value)}, Hessian: linalg.AsMat([]float32{100}, 1, 1),
	}
}

func TestSolveUnusualExposureWithOutlier(t *testing.T) {
	e := exposure{weights: make([]float64, 6)} // the comparison with the other exposures has rejected every star
	for range 5 {
		e.stars = append(e.stars, newProjection(8, 0))
	}
	e.stars = append(e.stars, newProjection(2, 3000))
	w := []float64{0}
	e.solve(w)
	if !(math.Abs(w[0]-8*500.0/501) < 0.01) {
		t.Errorf("the coefficient is %.3f, want 7.984", w[0])
	}
}

func TestWhitenKeepsEachExposurePSF(t *testing.T) {
	w := linalg.AsMat([]float64{1, 2, -3, 0.5, 2, -1}, 3, 2)
	e := Estimate{Table{Coefficients: w, Scales: []float64{1, 0.3}}, linalg.Heap.MulTA(w, w), linalg.AsMat([]float64{50, 10, 10, 20}, 2, 2)}
	linalg.Scale(e.secondMoment.Data, 1.0/3, e.secondMoment.Data)
	rotation := e.Whiten()
	// With the old modes' images as unit vectors, those of the new modes are the rows of Mixing.
	for i := range w.Rows {
		functions := linalg.NewMat[float64](1, 2)
		linalg.Prod(functions.Data, rotation.Coefficients.Row(i), rotation.Scales)
		for r, got := range linalg.Heap.Mul(functions, rotation.Mixing).Data {
			if want := w.At(i, r) * e.Scales[r]; !(math.Abs(got-want) < 1e-9) {
				t.Errorf("exposure %d has %g of old mode %d, want %g", i+1, got, r, want)
			}
		}
	}
	if gram := linalg.Heap.MulTA(rotation.Coefficients, rotation.Coefficients); !(math.Abs(gram.At(0, 0)-3)+math.Abs(gram.At(1, 1)-3)+math.Abs(gram.At(0, 1)) < 1e-9) {
		t.Errorf("the coefficients' Gram matrix is %v, want 3·I", gram.Data)
	}
}
