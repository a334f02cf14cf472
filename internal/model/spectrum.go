package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

const (
	// maxOutsideFraction of a target's photons may lie outside the band, as in a
	// filter's faint tails. They count at its nearer end.
	maxOutsideFraction = 1e-3
	// bandTolerance is the relative error of a wavelength that was rounded to float32.
	bandTolerance = 1e-6
)

// Errors in a target's spectrum.
var (
	ErrOutsideBand = errors.New("outside the fitted band")
	ErrNoSpectrum  = errors.New("the PSF depends on wavelength; give a wavelength or an SED")
)

// wavelengthCache holds what depends on a target's wavelengths alone.
type wavelengthCache struct {
	givenNM   []float64
	clampedNM []float64 // to the band
	outside   []int     // the indices of those outside it
	// legendre has P_s(u(λ)) in row s, or no rows until they are needed.
	legendre linalg.Mat[float32]
}

// normaliseSpectrum checks a spectrum, caches its wavelengths, and returns its photon fractions, which sum to 1.
func (c *wavelengthCache) normaliseSpectrum(w *linalg.Workspace, m *Model, wavelengthNM []float64, photons []float32) ([]float32, error) {
	band := m.params.Band
	switch {
	case len(photons) != len(wavelengthNM):
		return nil, fmt.Errorf("the SED has %d values for %d wavelengths; give one for each", len(photons), len(wavelengthNM))
	case len(photons) == 0 && m.Chromatic():
		return nil, ErrNoSpectrum
	case len(photons) == 0:
		wavelengthNM, photons = []float64{max(band.MinNM, 1)}, []float32{1}
	}
	if err := c.setWavelengths(band, wavelengthNM); err != nil {
		return nil, err
	}
	var total, outsideFraction float64
	for v, count := range photons {
		if !(count >= 0) || !finite(count) {
			return nil, fmt.Errorf("the SED is %g at %g nm; give finite photon counts of 0 or more", count, wavelengthNM[v])
		}
		total += float64(count)
	}
	if total == 0 {
		return nil, errors.New("the SED is empty (zero at every wavelength); give it photons in the band")
	}
	for _, v := range c.outside {
		outsideFraction += float64(photons[v]) / total
	}
	if outsideFraction > maxOutsideFraction {
		return nil, c.newOutsideBandError(band, photons, outsideFraction)
	}
	fractions := w.Slice[float32](len(photons))
	for v, count := range photons {
		fractions[v] = float32(float64(count) / total)
	}
	return fractions, nil
}

func (c *wavelengthCache) setWavelengths(band spectral.Band, wavelengthNM []float64) error {
	if slices.Equal(wavelengthNM, c.givenNM) {
		return nil
	}
	*c = wavelengthCache{clampedNM: make([]float64, len(wavelengthNM))}
	for v, nm := range wavelengthNM {
		if !(nm > 0) || !finite(nm) {
			return fmt.Errorf("the wavelength is %g nm; give a positive one", nm)
		}
		c.clampedNM[v] = min(max(nm, band.MinNM), band.MaxNM)
		if band.MaxNM > 0 && math.Abs(c.clampedNM[v]-nm) > bandTolerance*nm {
			c.outside = append(c.outside, v)
		}
	}
	c.givenNM = slices.Clone(wavelengthNM)
	return nil
}

func (c *wavelengthCache) newOutsideBandError(band spectral.Band, photons []float32, fraction float64) error {
	brightest := slices.MaxFunc(c.outside, func(a, b int) int { return cmp.Compare(photons[a], photons[b]) })
	if photons[brightest] == linalg.Sum(photons) {
		return fmt.Errorf("%.6g nm is %w, %.6g to %.6g nm", c.givenNM[brightest], ErrOutsideBand, band.MinNM, band.MaxNM)
	}
	return fmt.Errorf("%.3g%% of the SED's photons (as at %.6g nm) are %w, %.6g to %.6g nm; use the fit's bandpass",
		100*fraction, c.givenNM[brightest], ErrOutsideBand, band.MinNM, band.MaxNM)
}

// getLegendre returns the first n Legendre polynomials at the cached wavelengths.
func (c *wavelengthCache) getLegendre(band spectral.Band, n int) linalg.Mat[float32] {
	if c.legendre.Rows != n {
		c.legendre = evaluateLegendre(band, c.clampedNM, n)
	}
	return c.legendre
}

// logBand returns the band with t linear in log λ, on which u = 2t − 1.
func logBand(band spectral.Band) spectral.Band {
	return spectral.Band{MinNM: band.MinNM, MaxNM: band.MaxNM}
}

// evaluateLegendre returns P_s(u(λ_v)) in element (s, v), by Bonnet's recurrence.
func evaluateLegendre(band spectral.Band, wavelengthNM []float64, n int) linalg.Mat[float32] {
	values := linalg.NewMat[float32](n, len(wavelengthNM))
	for v, nm := range wavelengthNM {
		u := 2*logBand(band).T(nm) - 1
		previous, current := 0.0, 1.0
		for s := range n {
			values.Set(s, v, float32(current))
			previous, current = current, (float64(2*s+1)*u*current-float64(s)*previous)/float64(s+1)
		}
	}
	return values
}
