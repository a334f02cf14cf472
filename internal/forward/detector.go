package forward

import (
	"math"

	"github.com/lambdarca/lrca/options"
)

// Detector is the part of the response that does not scale with wavelength.
type Detector options.Detector

// Response returns the transfer function at a frequency in cycles per pixel.
func (d Detector) Response(fx, fy float64) float64 {
	return sinc(fx) * sinc(fy) * d.blur(fx*fx+fy*fy) * d.coupling(math.Cos(2*math.Pi*fx), math.Cos(2*math.Pi*fy))
}

// blur is the transform of a gamma mixture of Gaussians, (1 + τu)^(−1/τ), which tends to e⁻ᵘ as τ → 0.
func (d Detector) blur(frequencySquared float64) float64 {
	u := 2 * math.Pi * math.Pi * d.Diffusion * frequencySquared
	if d.Tail*u <= 0 {
		return math.Exp(-u)
	}
	return math.Exp(-math.Log1p(d.Tail*u) / d.Tail)
}

func (d Detector) coupling(cosX, cosY float64) float64 {
	return 1 - 2*d.CouplingX*(1-cosX) - 2*d.CouplingY*(1-cosY) - 4*d.CouplingDiagonal*(1-cosX*cosY)
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}
