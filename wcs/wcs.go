// Package wcs maps detector pixels to the sky by the FITS gnomonic projection
// (TAN), plain or with SIP or TPV distortion:
//
//	pixel − CRPIX ─SIP→ ─CD→ degrees ─TPV→ tangent plane at CRVAL → RA, Dec
//
// Pixels are 1-based and angles are in degrees.
package wcs

import (
	"math"

	"github.com/lambdarca/lrca/internal/fits"
)

// WCS is an immutable map between one detector and the sky.
type WCS struct {
	crpix    [2]float64
	cd       Matrix
	sip, tpv [2]polynomial // nil where there is none
	toPlane  Matrix        // from the axes' degrees to the tangent plane: their order, and LONPOLE
	tangent  Tangent
	cards    fits.Header
}

// Matrix is a linear map of the plane, by rows.
type Matrix = [2][2]float64

// Apply returns m·(x, y).
func Apply(m Matrix, x, y float64) (float64, float64) {
	return m[0][0]*x + m[0][1]*y, m[1][0]*x + m[1][1]*y
}

// Determinant returns det m.
func Determinant(m Matrix) float64 { return m[0][0]*m[1][1] - m[0][1]*m[1][0] }

// Inverse returns m⁻¹.
func Inverse(m Matrix) Matrix {
	det := Determinant(m)
	return Matrix{{m[1][1] / det, -m[0][1] / det}, {-m[1][0] / det, m[0][0] / det}}
}

// Derivative returns the Jacobian of a map of pixels by central differences,
// which are exact to 1e-9 for distortions on the scale of a detector.
func Derivative(f func(x, y float64) (u, v float64), x, y float64) Matrix {
	const half = 0.5
	ur, vr := f(x+half, y)
	ul, vl := f(x-half, y)
	ut, vt := f(x, y+half)
	ub, vb := f(x, y-half)
	return Matrix{{ur - ul, ut - ub}, {vr - vl, vt - vb}}
}

// polynomial is Σ c xⁱ yʲ rᵏ, with r² = x² + y².
type polynomial []term

type term struct {
	i, j, k int
	c       float64
}

func (p polynomial) at(x, y float64) float64 {
	xs, ys := powers(x), powers(y)
	sum := 0.0
	for _, t := range p {
		value := t.c * xs[t.i] * ys[t.j]
		if t.k > 0 {
			value *= math.Pow(math.Hypot(x, y), float64(t.k))
		}
		sum += value
	}
	return sum
}

func powers(x float64) (p [maxOrder + 1]float64) {
	p[0] = 1
	for i := range maxOrder {
		p[i+1] = p[i] * x
	}
	return p
}

// plane returns a pixel's position on the tangent plane.
func (w *WCS) plane(x, y float64) (u, v float64) {
	x, y = x-w.crpix[0], y-w.crpix[1]
	if w.sip[0] != nil || w.sip[1] != nil {
		x, y = x+w.sip[0].at(x, y), y+w.sip[1].at(x, y)
	}
	x, y = Apply(w.cd, x, y)
	if w.tpv[0] != nil {
		x, y = w.tpv[0].at(x, y), w.tpv[1].at(y, x)
	}
	return Apply(w.toPlane, x, y)
}

// Direction returns a pixel's direction on the sky.
func (w *WCS) Direction(x, y float64) Direction { return w.tangent.Deproject(w.plane(x, y)) }

// Sky returns a pixel's RA and Dec.
func (w *WCS) Sky(x, y float64) (ra, dec float64) { return w.Direction(x, y).RADec() }

// Pixel returns the pixel of a direction, or NaN if there is none.
// Newton's method starts from (x, y): give the detector's centre, since a
// distortion polynomial means nothing far from it.
func (w *WCS) Pixel(d Direction, x, y float64) (float64, float64) {
	const iterations, tolerancePx = 30, 1e-6
	targetU, targetV := w.tangent.Project(d)
	for range iterations {
		u, v := w.plane(x, y)
		dx, dy := Apply(Inverse(Derivative(w.plane, x, y)), targetU-u, targetV-v)
		if x, y = x+dx, y+dy; math.Abs(dx)+math.Abs(dy) < tolerancePx {
			return x, y
		}
	}
	return math.NaN(), math.NaN()
}

// Jacobian returns {{∂u/∂x, ∂u/∂y}, {∂v/∂x, ∂v/∂y}} at a pixel, for u west and v north in arcseconds.
func (w *WCS) Jacobian(x, y float64) Matrix {
	local := NewTangent(w.Sky(x, y))
	return Derivative(func(x, y float64) (u, v float64) { return local.Project(w.Direction(x, y)) }, x, y)
}

// ScaleArcsec returns the side of a square of a pixel's area.
func (w *WCS) ScaleArcsec(x, y float64) float64 {
	return math.Sqrt(math.Abs(Determinant(w.Jacobian(x, y))))
}
