package sim

import "github.com/lambdarca/lrca/internal/linalg"

// Frame returns the light of one node before it meets the detector, on size×size
// samples that scale with the PSF: steps of λ/2D, for a telescope in space. The
// size is at most 96.
func (t *Telescope) Frame(x, y float64, node, size int) []float32 {
	whole := t.light.at(linalg.Heap, t.plane.locate(0, x, y), t.wavelengthNM[node:node+1])(0)
	return whole.View(t.width/2-size/2, t.width/2-size/2, size, size).Clone().Data
}

// Detector returns the function that takes such a frame, at a node, to the PSF
// as it is scored, leaving out any coupling between pixels.
func (t *Telescope) Detector(node, size int) func(frame []float32) []float32 {
	whole := linalg.NewMat[float32](TruthSize, t.width)
	t.responses[node].fill(whole, TruthOversample, 0, 1.0/TruthOversample)
	sampling := whole.View(0, t.width/2-size/2, TruthSize, size)
	return func(frame []float32) []float32 {
		half, psf := linalg.NewMat[float32](TruthSize, size), linalg.NewMat[float32](TruthSize, TruthSize)
		linalg.Mul(half, sampling, linalg.AsMat(frame, size, size))
		linalg.MulTB(psf, half, sampling)
		return psf.Data
	}
}
