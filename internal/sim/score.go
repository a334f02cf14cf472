package sim

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/parallel"
)

// Score holds the errors of drawn PSFs, as bench/score.py defines them. The
// last three are NaN if a drawn PSF has no adaptive moments.
type Score struct {
	Pix  float64 // mean of ‖drawn − truth‖ / ‖truth‖, in percent
	E    float64 // rms error per component of the ellipticity
	R2   float64 // rms relative error of the size squared
	Bias float64 // mean relative error of the size squared
}

// Compare scores square images against their truths, each after Align.
func Compare(drawn, truth [][]float32) Score {
	each := make([]Score, len(truth))
	parallel.For(0, len(truth), func(_, i int) { each[i] = compareOne(Align(drawn[i], truth[i])) })
	var sum Score
	for _, s := range each {
		sum = Score{sum.Pix + s.Pix, math.Hypot(sum.E, s.E), math.Hypot(sum.R2, s.Bias), sum.Bias + s.Bias}
	}
	n := float64(len(each))
	return Score{sum.Pix / n, sum.E / math.Sqrt(n), sum.R2 / math.Sqrt(n), sum.Bias / n}
}

func compareOne(drawn, truth []float32) Score {
	pix := PixError(drawn, truth)
	want, errTruth := moments.Adaptive(moments.Image{Pixels: truth, Nx: side(truth)}, moments.Round(2.5))
	got, errDrawn := moments.Adaptive(moments.Image{Pixels: drawn, Nx: side(truth)}, moments.Round(2.5))
	if errTruth != nil || errDrawn != nil {
		return Score{Pix: pix, E: math.NaN(), Bias: math.NaN()}
	}
	e1, e2 := got.Ellipticity()
	t1, t2 := want.Ellipticity()
	return Score{Pix: pix, E: math.Hypot(e1-t1, e2-t2) / math.Sqrt2, Bias: got.Size()/want.Size() - 1}
}

// PixError returns ‖drawn − truth‖ / ‖truth‖ in percent, for images that it scales to unit sum but does not shift.
func PixError(drawn, truth []float32) float64 {
	difference := make([]float32, len(truth))
	linalg.Combine(difference, linalg.Sum(truth)/linalg.Sum(drawn), drawn, -1, truth)
	return 100 * math.Sqrt(float64(linalg.Dot(difference, difference)/linalg.Dot(truth, truth)))
}

func side(square []float32) int { return int(math.Sqrt(float64(len(square)))) }

// Align returns copies of two square images, each of unit sum, with the first
// shifted to where it best matches the second: tools centre PSFs differently.
func Align(drawn, truth []float32) (shifted, unitTruth []float32) {
	n, w := side(truth), linalg.AcquireWorkspace()
	defer w.Release()
	unit := func(image []float32) linalg.Mat[float64] {
		m := w.Mat[float64](n, n)
		linalg.Convert(m.Data, image)
		linalg.Scale(m.Data, 1/linalg.Sum(m.Data), m.Data)
		return m
	}
	a, b := unit(drawn), unit(truth)
	ax, ay := coreCentroid(a)
	bx, by := coreCentroid(b)
	x, y := ax-bx, ay-by
	for range 6 { // Newton's method on the cross-correlation ⟨S(y)·A·S(x)ᵀ, B⟩
		var left, right [3]linalg.Mat[float64]
		for order := range 3 {
			left[order], right[order] = w.Mul(shiftMatrix(w, n, y, order), a), w.Mul(b, shiftMatrix(w, n, x, order))
		}
		derivative := func(inX, inY int) float64 { return linalg.Dot(left[inY].Data, right[inX].Data) }
		gx, gy, hxx, hxy, hyy := derivative(1, 0), derivative(0, 1), derivative(2, 0), derivative(1, 1), derivative(0, 2)
		det := hxx*hyy - hxy*hxy
		x -= linalg.ClampScalar((hyy*gx-hxy*gy)/det, -0.5, 0.5)
		y -= linalg.ClampScalar((hxx*gy-hxy*gx)/det, -0.5, 0.5)
	}
	return linalg.ToFloat32(w.MulTB(w.Mul(shiftMatrix(w, n, y, 0), a), shiftMatrix(w, n, x, 0))).Data, linalg.ToFloat32(b).Data
}

// coreCentroid is the centroid of the image's fourth power, which the wings do not move.
func coreCentroid(image linalg.Mat[float64]) (x, y float64) {
	total := 0.0
	for i, v := range image.Data {
		weight := v * v * v * v
		x, y, total = x+weight*float64(i%image.Cols), y+weight*float64(i/image.Cols), total+weight
	}
	return x / total, y / total
}

// shiftMatrix returns a derivative by d of S(d), the periodic sinc interpolation of n samples at i + d.
func shiftMatrix(w *linalg.Workspace, n int, d float64, order int) linalg.Mat[float64] {
	kernel := make([]float64, 2*n) // two periods, by j − i
	for index := -n / 2; index < n-n/2; index++ {
		k := 2 * math.Pi * float64(index) / float64(n)
		gain := math.Pow(k, float64(order)) / float64(n)
		for lag := range n {
			kernel[lag] += gain * math.Cos(k*(d-float64(lag))+float64(order)*math.Pi/2)
		}
	}
	copy(kernel[n:], kernel[:n])
	m := w.Mat[float64](n, n)
	for i := range n {
		copy(m.Row(i), kernel[n-i:])
	}
	return m
}
