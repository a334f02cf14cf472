// Package moments measures the centre, size and ellipticity of an image by
// adaptive moments.
package moments

import "math"

// Shape is an elliptical Gaussian, Flux · exp(−½ dᵀC⁻¹d) / (2π √det C), where d
// is the offset from its centre.
type Shape struct {
	Flux          float64
	X, Y          float64 // centre, in samples from element [ny/2][nx/2]
	Cxx, Cxy, Cyy float64 // covariance C, in squared samples
}

// Round returns a circular shape in the middle of the image, to start from.
func Round(sigma float64) Shape {
	return Shape{Cxx: sigma * sigma, Cyy: sigma * sigma}
}

// Size is the squared size R² = Cxx + Cyy, often called T.
func (s Shape) Size() float64 { return s.Cxx + s.Cyy }

// Ellipticity is the distortion (Cxx − Cyy, 2 Cxy) / (Cxx + Cyy).
func (s Shape) Ellipticity() (e1, e2 float64) {
	return (s.Cxx - s.Cyy) / s.Size(), 2 * s.Cxy / s.Size()
}

// FWHM is the full width at half maximum of the round Gaussian of equal area.
func (s Shape) FWHM() float64 {
	return math.Sqrt(8 * math.Ln2 * math.Sqrt(s.determinant()))
}

// Transform returns the shape in coordinates (u, v), such as the sky's, given
// the Jacobian {{∂u/∂x, ∂u/∂y}, {∂v/∂x, ∂v/∂y}}. The covariance becomes J C Jᵀ.
func (s Shape) Transform(jacobian [2][2]float64) Shape {
	u, v := jacobian[0], jacobian[1]
	form := func(a, b [2]float64) float64 {
		return a[0]*b[0]*s.Cxx + (a[0]*b[1]+a[1]*b[0])*s.Cxy + a[1]*b[1]*s.Cyy
	}
	return Shape{
		Flux: s.Flux,
		X:    u[0]*s.X + u[1]*s.Y, Y: v[0]*s.X + v[1]*s.Y,
		Cxx: form(u, u), Cxy: form(u, v), Cyy: form(v, v),
	}
}

func (s Shape) determinant() float64 { return s.Cxx*s.Cyy - s.Cxy*s.Cxy }

// inverse inverts a symmetric 2×2 matrix.
func inverse(xx, xy, yy float64) (ixx, ixy, iyy float64) {
	det := xx*yy - xy*xy
	return yy / det, -xy / det, xx / det
}
