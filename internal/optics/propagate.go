package optics

import (
	"math"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// complexImage is a complex image, of the pupil or of the focal plane.
type complexImage struct{ re, im []float32 }

func newComplexImage(w *linalg.Workspace, side int) complexImage {
	return complexImage{w.Slice[float32](side * side), w.Slice[float32](side * side)}
}

// setProduct sets w = from·factors.
func (w complexImage) setProduct(from complexImage, factors []float32) {
	linalg.Prod(w.re, from.re, factors)
	linalg.Prod(w.im, from.im, factors)
}

// computeIntensity stores |w|².
func (w complexImage) computeIntensity(dst []float32) {
	linalg.Prod(dst, w.re, w.re)
	linalg.ProdAdd(dst, w.im, w.im)
}

// newDFTMatrix returns the Fourier transform along one axis, from side cells of the
// pupil to size samples that lie step·λ/D apart. Its rows are the cosines, then
// the sines, of the cells on the positive side.
func newDFTMatrix(side, size int, step float64) forward.Matrix {
	dft, gain := linalg.NewMat[float32](side, size), math.Sqrt(step)/float64(side)
	for j := range side / 2 {
		for i := range size {
			u := forward.ModelGrid{Size: size}.Coordinate(i) * step
			sin, cos := math.Sincos(math.Pi * u * cellCentre(side/2+j, side))
			dft.Set(j, i, float32(gain*cos))
			dft.Set(side/2+j, i, float32(gain*sin))
		}
	}
	return dft
}

// propagate stores E(u, v) = Σ P(x, y)·exp(−2πi(ux + vy)). With P split into
// parts that are even or odd in x and in y, and c, s for cosines and sines,
//
//	E = ee·cx·cy − oo·sx·sy − i(oe·sx·cy + eo·cx·sy),
//
// which takes half the operations of complex matrix products.
func propagate(dst, pupil complexImage, dft forward.Matrix) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	side, size := dft.Rows, dft.Cols
	q := side * side / 4
	even, odd := w.Slice[float32](2*q), w.Slice[float32](2*q)                      // in x, of the real or the imaginary part
	byCos, bySin := w.Mat[float32](2*side, side/2), w.Mat[float32](2*side, side/2) // the factors of the cosines and the sines of x
	block := func(m forward.Matrix, i int) []float32 { return m.Data[i*q : (i+1)*q] }
	// Blocks 0 and 1 make the real part, from cy and sy; 2 and 3 the imaginary part.
	linalg.Add(even, pupil.re[:2*q], pupil.re[2*q:])
	linalg.Sub(odd, pupil.re[2*q:], pupil.re[:2*q])
	linalg.Add(block(byCos, 0), even[:q], even[q:])
	linalg.Sub(block(byCos, 3), even[q:], even[:q])
	linalg.Add(block(bySin, 2), odd[:q], odd[q:])
	linalg.Sub(block(bySin, 1), odd[:q], odd[q:])
	linalg.Add(even, pupil.im[:2*q], pupil.im[2*q:])
	linalg.Sub(odd, pupil.im[:2*q], pupil.im[2*q:])
	linalg.Add(block(byCos, 2), even[:q], even[q:])
	linalg.Sub(block(byCos, 1), even[:q], even[q:])
	linalg.Add(block(bySin, 0), odd[:q], odd[q:])
	linalg.Sub(block(bySin, 3), odd[q:], odd[:q])

	half := w.Mul(byCos, dft.View(0, 0, side/2, size))
	linalg.MulAdd(half, bySin, dft.View(side/2, 0, side/2, size))
	linalg.MulTA(linalg.AsMat(dst.re, size, size), dft, half.View(0, 0, side, size))
	linalg.MulTA(linalg.AsMat(dst.im, size, size), dft, half.View(side, 0, side, size))
}

// backPropagate is the adjoint of propagate. It also takes the transpose of dft.
func backPropagate(dst, field complexImage, dft, transposed forward.Matrix) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	side, size := dft.Rows, dft.Cols
	q, half := side*side/4, w.Mat[float32](2*side, size)
	linalg.Mul(half.View(0, 0, side, size), dft, linalg.AsMat(field.re, size, size))
	linalg.Mul(half.View(side, 0, side, size), dft, linalg.AsMat(field.im, size, size))
	byCos, bySin := w.Mul(half, transposed.View(0, 0, size, side/2)), w.Mul(half, transposed.View(0, side/2, size, side/2))
	even, odd := w.Slice[float32](2*q), w.Slice[float32](2*q)
	block := func(m forward.Matrix, i int) []float32 { return m.Data[i*q : (i+1)*q] }
	linalg.Sub(even[:q], block(byCos, 0), block(byCos, 3))
	linalg.Add(even[q:], block(byCos, 0), block(byCos, 3))
	linalg.Add(odd[:q], block(bySin, 2), block(bySin, 1))
	linalg.Sub(odd[q:], block(bySin, 2), block(bySin, 1))
	linalg.Sub(dst.re[:2*q], even, odd)
	linalg.Add(dst.re[2*q:], even, odd)
	linalg.Add(even[:q], block(byCos, 2), block(byCos, 1))
	linalg.Sub(even[q:], block(byCos, 2), block(byCos, 1))
	linalg.Sub(odd[:q], block(bySin, 0), block(bySin, 3))
	linalg.Add(odd[q:], block(bySin, 0), block(bySin, 3))
	linalg.Add(dst.im[:2*q], even, odd)
	linalg.Sub(dst.im[2*q:], even, odd)
}
