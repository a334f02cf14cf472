package sim

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

const (
	chargeRadius     = 4   // pixels: the range of the repulsion
	chargeCore       = 0.7 // pixels: the potential is flat within this distance of a charge
	chargeAnisotropy = 1.2 // boundaries between rows yield this much more than those between columns
)

// chargePotential is the potential of a unit charge, a softened 1/r that ends at chargeRadius.
func chargePotential(dx, dy int) float64 {
	soft := func(r float64) float64 { return 1 / math.Hypot(r, chargeCore) }
	return max(0, soft(math.Hypot(float64(dx), float64(dy)))-soft(chargeRadius+0.5))
}

// displaceCharge applies the brighter-fatter effect (Antilogus et al. 2014) to an image Q, in place.
// The boundary between two pixels moves by their difference in the potential K∗Q, and
// the charge in the strip that it sweeps changes pixels, so the total is conserved:
//
//	flow(a → b) = ½ · (K∗Q(a) − K∗Q(b)) · (Q(a) + Q(b))/2
//
// The first ½ averages over the exposure, during which Q builds up. K is scaled so that
// an isolated pixel loses the fraction areaPerUnit of its area for each unit of Q.
func displaceCharge(w *linalg.Workspace, image linalg.Mat[float32], areaPerUnit float64) {
	n := image.Rows
	padded, potential := w.Mat[float32](n+2*chargeRadius, n+2*chargeRadius), w.Mat[float32](n, n)
	padded.Zero()
	potential.Zero()
	charge := padded.View(chargeRadius, chargeRadius, n, n)
	linalg.Copy(charge, image)
	scale := areaPerUnit / (2 * (1 + chargeAnisotropy) * (chargePotential(0, 0) - chargePotential(1, 0)))
	for dy := range 2*chargeRadius + 1 {
		for dx := range 2*chargeRadius + 1 {
			tap, shifted := float32(scale*chargePotential(dx-chargeRadius, dy-chargeRadius)), padded.View(dy, dx, n, n)
			for row := 0; row < n && tap > 0; row++ {
				linalg.Axpy(potential.Row(row), tap, shifted.Row(row))
			}
		}
	}
	exchange := func(row, col, nextRow, nextCol int, compliance float32) {
		flow := compliance * (potential.At(row, col) - potential.At(nextRow, nextCol)) * (charge.At(row, col) + charge.At(nextRow, nextCol)) / 4
		image.Row(row)[col] -= flow
		image.Row(nextRow)[nextCol] += flow
	}
	for i := range n {
		for j := range n - 1 {
			exchange(i, j, i, j+1, 1)
			exchange(j, i, j+1, i, chargeAnisotropy)
		}
	}
}
