package likelihood

import (
	"math"

	"github.com/lambdarca/lrca/internal/kriging"
)

// GetShapeScatter returns the learned standard deviations of the stars' own size and ellipticities.
func (n *Noise) GetShapeScatter() kriging.Shape {
	shear := math.Sqrt((n.priorVariance[shear1] + n.priorVariance[shear2]) / 2)
	return kriging.Shape{math.Sqrt(n.priorVariance[size]), shear, shear}
}

// GetShapeUnit returns the factor, in squared pixels, of the PSF's second derivatives that makes a size or an ellipticity of 1.
func (d *Dataset) GetShapeUnit() float64 { return square(d.FWHMPx/fwhmPerSigma) / 2 }
