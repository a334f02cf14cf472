package sim

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// fourier is the transform F·X·Fᵀ of n×n complex cells, centred on their middle,
// to m×m samples, centred on [m/2][m/2]. At these sizes matrix products beat an FFT.
type fourier struct {
	m, n int
	left linalg.Mat[float32] // F in real form: [Re −Im; Im Re]
	re   linalg.Mat[float32] // Re Fᵀ
	im   linalg.Mat[float32] // Im Fᵀ
}

func newFourier(m, n int) fourier {
	f := fourier{m, n, linalg.NewMat[float32](2*m, 2*n), linalg.NewMat[float32](n, m), linalg.NewMat[float32](n, m)}
	for i := range m {
		for j := range n {
			sin, cos := math.Sincos(-2 * math.Pi * float64(i-m/2) * (float64(j) - float64(n-1)/2) / float64(m))
			re, im := float32(cos), float32(sin)
			f.re.Set(j, i, re)
			f.im.Set(j, i, im)
			f.left.Set(i, j, re)
			f.left.Set(i, n+j, -im)
			f.left.Set(m+i, j, im)
			f.left.Set(m+i, n+j, re)
		}
	}
	return f
}

// fourierScratch holds complex matrices as the real part above the imaginary one.
type fourierScratch struct{ in, half, other, out linalg.Mat[float32] }

func (f fourier) scratch(w *linalg.Workspace) fourierScratch {
	return fourierScratch{w.Mat[float32](2*f.n, f.n), w.Mat[float32](2*f.n, f.m), w.Mat[float32](2*f.n, f.m), w.Mat[float32](2*f.m, f.m)}
}

func (s fourierScratch) input() (re, im []float32) { return halves(s.in) }

func halves(m linalg.Mat[float32]) (top, bottom []float32) {
	return m.Data[:len(m.Data)/2], m.Data[len(m.Data)/2:]
}

// apply transforms the scratch's input.
func (f fourier) apply(s fourierScratch) (re, im []float32) {
	linalg.Mul(s.half, s.in, f.re)
	linalg.Mul(s.other, s.in, f.im)
	re, im = halves(s.half)
	reByIm, imByIm := halves(s.other)
	linalg.Sub(re, re, imByIm)
	linalg.Add(im, im, reByIm)
	linalg.Mul(s.out, f.left, s.half)
	return halves(s.out)
}
