package moments

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Gradient is the derivative of an image's adaptive Cxx, Cxy and Cyy by its samples. Each is the
// Gaussian times a polynomial.
type Gradient struct {
	Shape
	factors [3][terms]float64
}

// GradientOf returns the gradient at the shape that Adaptive found for an image without weights.
//
// At the fit Σ G (I − G) φ = 0 for the Gaussian G, so a change n of the image moves the
// coefficients of log G by H⁻¹ Σ G n φ, with H = Σ G (2G − I) φ φᵀ. Then δC = −C δ(C⁻¹) C.
func GradientOf(image Image, s Shape) (Gradient, error) {
	peak := s.Flux / (2 * math.Pi * math.Sqrt(s.determinant()))
	data, model := image.sums(s, exact.reach)
	curvatureSums := hessianSums(&data, &model, peak, 1)
	var curvature [terms * terms]float64
	gram(&curvature, &curvatureSums)
	factor := linalg.AsMat(curvature[:], terms, terms)
	if !linalg.Cholesky(factor) {
		return Gradient{}, ErrNoShape
	}
	g, columns := Gradient{Shape: s}, [2][2]float64{{s.Cxx, s.Cxy}, {s.Cxy, s.Cyy}}
	for i := range g.factors {
		u, v := columns[i/2], columns[(i+1)/2]
		g.factors[i] = [terms]float64{3: 2 * u[0] * v[0] / peak, 4: (u[0]*v[1] + u[1]*v[0]) / peak, 5: 2 * u[1] * v[1] / peak}
		linalg.CholeskySolve(factor, linalg.AsMat(g.factors[i][:], terms, 1))
	}
	return g, nil
}

// Sample stores the three derivatives in the rows of dst, each on a square grid of an odd side. toImage takes
// an offset from that grid's middle sample to one in the image's samples.
func (g *Gradient) Sample(dst linalg.Mat[float32], side int, toImage [2][2]float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	monomials, gaussian := w.Mat[float32](terms, side*side), w.Slice[float32](side*side)
	x, y := monomials.Row(1), monomials.Row(2)
	for row := range side {
		for column := range side {
			u, v := float64(column-side/2), float64(row-side/2)
			x[row*side+column] = float32(toImage[0][0]*u + toImage[0][1]*v - g.X)
			y[row*side+column] = float32(toImage[1][0]*u + toImage[1][1]*v - g.Y)
		}
	}
	linalg.Fill(monomials.Row(0), 1)
	linalg.Prod(monomials.Row(3), x, x)
	linalg.Prod(monomials.Row(4), x, y)
	linalg.Prod(monomials.Row(5), y, y)
	pxx, pxy, pyy := inverse(g.Cxx, g.Cxy, g.Cyy)
	linalg.Combine(gaussian, float32(-pxx/2), monomials.Row(3), float32(-pyy/2), monomials.Row(5))
	linalg.Axpy(gaussian, float32(-pxy), monomials.Row(4))
	linalg.Clamp(gaussian, gaussian, -30, 0) // keeps later products from being subnormal
	linalg.Exp(gaussian, gaussian)
	factors := w.Mat[float32](len(g.factors), terms)
	for i := range g.factors {
		linalg.Convert(factors.Row(i), g.factors[i][:])
	}
	linalg.Mul(dst, factors, monomials)
	for i := range dst.Rows {
		linalg.Prod(dst.Row(i), dst.Row(i), gaussian)
	}
}

// Covariance is that of a shape's Cxx, Cxy and Cyy.
type Covariance [3][3]float64

// Transform returns the covariance of the moments that Shape.Transform gives.
func (c *Covariance) Transform(jacobian [2][2]float64) Covariance {
	var slopes [3][3]float64
	for j, unit := range [3]Shape{{Cxx: 1}, {Cxy: 1}, {Cyy: 1}} {
		d := unit.Transform(jacobian)
		slopes[0][j], slopes[1][j], slopes[2][j] = d.Cxx, d.Cxy, d.Cyy
	}
	return c.apply(slopes)
}

// Propagate returns the standard deviations of a shape's size and ellipticities, to first order.
func (c *Covariance) Propagate(s Shape) (size, e1, e2 float64) {
	plus, cross := s.Ellipticity()
	v := c.apply([3][3]float64{{1, 0, 1}, {1 - plus, 0, -1 - plus}, {-cross, 2, -cross}})
	return math.Sqrt(v[0][0]), math.Sqrt(v[1][1]) / s.Size(), math.Sqrt(v[2][2]) / s.Size()
}

// apply returns slopes·c·slopesᵀ.
func (c *Covariance) apply(slopes [3][3]float64) (result Covariance) {
	for i := range result {
		for j := range result {
			for k, row := range c {
				result[i][j] += slopes[i][k] * (row[0]*slopes[j][0] + row[1]*slopes[j][1] + row[2]*slopes[j][2])
			}
		}
	}
	return result
}
