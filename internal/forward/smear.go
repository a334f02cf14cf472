package forward

import "github.com/lambdarca/lrca/internal/linalg"

// ComputeShifts stores in kernel the sum of shifts Σ_v weights_v·shift(offsetsPx_v), for AddConvolved.
func (c FourierGrid) ComputeShifts(kernel Matrix, offsetsPx [][2]float64, weights []float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	x, y := w.Mat[float32](len(weights), c.Size), w.Mat[float32](len(weights), c.Size)
	for v, weight := range weights {
		c.evaluateWaves(x.Row(v), offsetsPx[v][0])
		linalg.Scale(x.Row(v), float32(weight), x.Row(v))
		c.evaluateWaves(y.Row(v), offsetsPx[v][1])
	}
	linalg.MulTA(kernel, y, x)
}

// AddConvolved adds to dst the convolution of src with a kernel, or with its mirror image, which is the adjoint.
// Along each axis, the coefficients of a cosine and a sine multiply as one complex number.
func (c FourierGrid) AddConvolved(dst, src, kernel Matrix, adjoint bool) {
	half, sign := c.Size/2, float32(1)
	if adjoint {
		sign = -1
	}
	for j := range half {
		// Each name gives the function along y, then that along x.
		split := func(m Matrix) (cc, cs, sc, ss []float32) {
			return m.Row(j)[:half], m.Row(j)[half:][:half], m.Row(half + j)[:half], m.Row(half + j)[half:][:half]
		}
		cc, cs, sc, ss := split(src)
		kernelCC, kernelCS, kernelSC, kernelSS := split(kernel)
		dstCC, dstCS, dstSC, dstSS := split(dst)
		for i := range half {
			even, oddX, oddY, oddXY := kernelCC[i], sign*kernelCS[i], sign*kernelSC[i], kernelSS[i]
			dstCC[i] += even*cc[i] - oddX*cs[i] - oddY*sc[i] + oddXY*ss[i]
			dstCS[i] += even*cs[i] + oddX*cc[i] - oddY*ss[i] - oddXY*sc[i]
			dstSC[i] += even*sc[i] - oddX*ss[i] + oddY*cc[i] - oddXY*cs[i]
			dstSS[i] += even*ss[i] + oddX*sc[i] + oddY*cs[i] + oddXY*cc[i]
		}
	}
}
