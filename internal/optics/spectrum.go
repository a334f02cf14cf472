package optics

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

// spectrum is the stars' mean SED, over wavenumbers 1/λ.
type spectrum struct{ wavenumbers, fractions []float64 }

func meanSpectrum(wavelengthNM []float64, stars []Star) spectrum {
	s := spectrum{make([]float64, len(wavelengthNM)), make([]float64, len(wavelengthNM))}
	for v, nm := range wavelengthNM {
		s.wavenumbers[v] = 1 / nm
	}
	for _, star := range stars {
		for v, fraction := range star.SED {
			s.fractions[v] += float64(fraction) / float64(len(stars))
		}
	}
	return s
}

// centreNM returns the wavelength of the mean wavenumber.
func (s spectrum) centreNM() float64 { return 1 / linalg.Dot(s.wavenumbers, s.fractions) }

// width returns the relative standard deviation of the wavenumber.
func (s spectrum) width() float64 {
	centre, variance := s.centreNM(), 0.0
	for v, k := range s.wavenumbers {
		variance += s.fractions[v] * (k*centre - 1) * (k*centre - 1)
	}
	return math.Sqrt(variance)
}

// quadrature stands for any star's SED by a few wavelengths.
type quadrature struct {
	wavelengthNM []float64           // increasing
	weights      linalg.Mat[float32] // takes an SED to fractions at wavelengthNM
}

// newQuadrature returns the Gaussian rule of the spectrum in 1/λ, with up to n nodes.
func (s spectrum) newQuadrature(n int) quadrature {
	// −1/λ puts the nodes in order of wavelength.
	x, centre := make([]float64, len(s.fractions)), s.centreNM()
	linalg.Scale(x, -centre, s.wavenumbers)
	knots := spectral.Gauss(x, s.fractions, n).Nodes
	q, lagrange := quadrature{weights: linalg.NewMat[float32](len(x), len(knots))}, make([]float64, len(knots))
	for _, knot := range knots {
		q.wavelengthNM = append(q.wavelengthNM, -centre/knot)
	}
	for v, at := range x {
		spectral.Lagrange(lagrange, knots, at)
		linalg.Convert(q.weights.Row(v), lagrange)
	}
	return q
}

// computeFractions stores a star's weight at each node.
func (q quadrature) computeFractions(dst, sed []float32) {
	linalg.Mul(linalg.AsMat(dst, 1, len(dst)), linalg.AsMat(sed, 1, len(sed)), q.weights)
}
