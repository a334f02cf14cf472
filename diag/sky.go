package diag

import (
	"math"

	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/wcs"
)

// Sky compares a star with the model in arcseconds: along west and north if the chip
// has a WCS, and otherwise along the chip's axes.
type Sky struct {
	// RA and Dec are in degrees, and nil without a WCS.
	RA    *float64 `json:"ra,omitempty"`
	Dec   *float64 `json:"dec,omitempty"`
	Star  SkyShape `json:"star"`
	Model SkyShape `json:"model"`
}

// SkyShape is a shape with its standardised fourth moments.
type SkyShape struct {
	Shape
	Rho4 float64 `json:"rho4"` // the radial moment, 2 for a Gaussian
	// E41 and E42 are the spin-2 moment: M₄₀ − M₀₄ and 2(M₃₁ + M₁₃).
	E41 float64 `json:"e41"`
	E42 float64 `json:"e42"`
}

// measureSky returns nil if there is neither a WCS nor a pixel scale.
func measureSky(c *comparison, observed, drawn moments.Shape) *Sky {
	sky, scale := &Sky{}, c.diagnosis.set.PixelScaleArcsec
	jacobian := wcs.Matrix{{scale, 0}, {0, scale}}
	if solution := c.diagnosis.set.ChipOf(c.star).WCS; solution != nil {
		ra, dec := solution.Sky(c.star.X, c.star.Y)
		sky.RA, sky.Dec = &ra, &dec
		jacobian = solution.Jacobian(c.star.X, c.star.Y)
	}
	sky.Star = measureSkyShape(c.image(c.data), observed, jacobian)
	sky.Model = measureSkyShape(c.image(c.psf), drawn, jacobian)
	if sum := sky.Star.Rho4 + sky.Model.Rho4; math.IsNaN(sum) || math.IsInf(sum, 0) { // as for a Jacobian of zeros
		return nil
	}
	return sky
}

func measureSkyShape(image moments.Image, shape moments.Shape, jacobian wcs.Matrix) SkyShape {
	radial, spin2 := moments.Fourth(image, shape, jacobian)
	shape = shape.Transform(jacobian)
	e1, e2 := shape.Ellipticity()
	return SkyShape{Shape{shape.Size(), e1, e2}, radial, real(spin2), imag(spin2)}
}
