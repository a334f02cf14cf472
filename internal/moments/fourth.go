package moments

import (
	"math"
	"math/cmplx"
)

// Fourth returns the standardised fourth moments of an image whose adaptive moments are s (Zhang et al. 2023).
// With z = C^(−1/2)·d as a complex number, for the offset d and the covariance C along the axes that the
// Jacobian leads to, they are the means of |z|⁴ and of |z|²z² under the weight I·exp(−|z|²/2): 2 and 0 for a Gaussian.
func Fourth(image Image, s Shape, jacobian [2][2]float64) (radial float64, spin2 complex128) {
	c := s.Transform(jacobian)
	// √C = (C + √det·1)/√(trace + 2√det), by the Cayley–Hamilton theorem.
	root := math.Sqrt(c.determinant())
	norm := math.Sqrt(c.Size() + 2*root)
	xx, xy, yy := inverse((c.Cxx+root)/norm, c.Cxy/norm, (c.Cyy+root)/norm)
	var z, conjugate [2]complex128 // factors of the image's x and y
	for axis := range z {
		u, v := jacobian[0][axis], jacobian[1][axis]
		z[axis] = complex(xx*u+xy*v, xy*u+yy*v)
		conjugate[axis] = cmplx.Conj(z[axis])
	}
	sums, _ := image.sums(s, exact.reach)
	return real(averageProduct(&sums, z, z, conjugate, conjugate)), averageProduct(&sums, z, z, z, conjugate)
}

// averageProduct returns the weighted mean of a product of four linear forms in x and y, given sums[i][j] = Σ w xⁱ yʲ.
func averageProduct(sums *[5][5]float64, forms ...[2]complex128) (mean complex128) {
	for choice := range 1 << len(forms) { // bit k selects x or y from form k
		term, yPower := complex(1, 0), 0
		for k, form := range forms {
			term *= form[choice>>k&1]
			yPower += choice >> k & 1
		}
		mean += term * complex(sums[len(forms)-yPower][yPower]/sums[0][0], 0)
	}
	return mean
}
