package moments

import (
	"math"
	"math/cmplx"
	"testing"
)

// For I = exp(−r²/2)·(1 + a·r⁴cos 2θ) under the weight exp(−r²/2), the mean of r⁴ is 2 and that of r⁴e^(2iθ) is 12a.
func TestFourthMatchesClosedForm(t *testing.T) {
	const side, sigma, a = 61, 4.0, 0.01
	image := Image{Pixels: make([]float32, side*side), Nx: side}
	for i := range image.Pixels {
		x, y := float64(i%side-side/2)/sigma, float64(i/side-side/2)/sigma
		image.Pixels[i] = float32(math.Exp(-(x*x+y*y)/2) * (1 + a*(x*x+y*y)*(x*x-y*y)))
	}
	sin, cos := math.Sincos(0.3)
	radial, spin2 := Fourth(image, Round(sigma), [2][2]float64{{0.2 * cos, -0.2 * sin}, {0.2 * sin, 0.2 * cos}})
	if want := cmplx.Rect(12*a, 0.6); !(math.Abs(radial-2) <= 1e-5 && cmplx.Abs(spin2-want) <= 1e-5) {
		t.Errorf("got %g and %g, want 2 and %g", radial, spin2, want)
	}
}
