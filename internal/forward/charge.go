package forward

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// chargePotential is the potential of one unit of collected charge, as Gaussians: the softened 1/r of
// a thick sensor, whose pixels' areas then change about as r⁻³. The stars fix only its amplitude.
var chargePotential = [...]struct{ sigmaPx, weight float64 }{{0.9, 0.55}, {2.6, 0.45}}

// ChargeDisplacement is the brighter-fatter effect on stamps of one shape (Coulton et al. 2018). Collected
// charge moves each boundary between pixels by the gradient of its potential φ, and an image P changes by
//
//	δP = ½ ∇·(P ∇φ) · strength,   φ = kernel ∗ P,
//
// in differences between neighbouring pixels, so that flux is conserved exactly. It is immutable.
type ChargeDisplacement struct {
	x, y   [len(chargePotential)]Matrix // the kernel's factors along each axis
	stride int                          // samples between neighbouring pixels
	scale  float32
}

// NewChargeDisplacement returns the operator for nx × ny samples, stepPx apart.
func NewChargeDisplacement(nx, ny int, stepPx float64) *ChargeDisplacement {
	c := &ChargeDisplacement{stride: max(int(math.Round(1/stepPx)), 1)}
	c.scale = float32(0.25 / (float64(c.stride*c.stride) * stepPx * stepPx))
	for i, term := range chargePotential {
		newFactor := func(n int) Matrix {
			factor := linalg.NewMat[float32](n, n)
			for j := range factor.Data {
				distance := float64(j/n-j%n) * stepPx / term.sigmaPx
				factor.Data[j] = float32(max(-distance*distance/2, -40) + math.Log(term.weight)/2)
			}
			linalg.Exp(factor.Data, factor.Data)
			return factor
		}
		c.x[i], c.y[i] = newFactor(nx), newFactor(ny)
	}
	return c
}

// Apply stores δP for a contiguous stamp of unit flux. strength is the source's flux times the detector's coefficient.
func (c *ChargeDisplacement) Apply(dst, stamp Matrix, strength float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	potential := w.Mat[float32](stamp.Rows, stamp.Cols)
	potential.Zero()
	for i := range chargePotential {
		linalg.MulAdd(potential, c.y[i], w.Mul(stamp, c.x[i]))
	}
	dst.Zero()
	for axis, lag := range [2]int{c.stride, c.stride * stamp.Cols} {
		n := max(len(stamp.Data)-lag, 0)
		flow, density := w.Slice[float32](n), w.Slice[float32](n)
		linalg.Sub(flow, potential.Data[:n], potential.Data[len(stamp.Data)-n:])
		linalg.Add(density, stamp.Data[:n], stamp.Data[len(stamp.Data)-n:])
		linalg.Prod(flow, flow, density)
		for end := stamp.Cols; axis == 0 && end < n; end += stamp.Cols { // no charge flows from a row's end to the next row
			clear(flow[max(end-c.stride, 0):end])
		}
		linalg.Axpy(dst.Data[:n], -c.scale*float32(strength), flow)
		linalg.Axpy(dst.Data[len(stamp.Data)-n:], c.scale*float32(strength), flow)
	}
}
