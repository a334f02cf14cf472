package deblend

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// conditions are those under which a stamp was deblended.
type conditions struct {
	psf     []float32 // on the stamp's pixels, centred
	noise   Noise
	pinsSky bool
}

func (s *Solver) measureConditions(w *linalg.Workspace, stamp Stamp) conditions {
	psf := w.Mat[float32](s.ny, s.nx)
	s.sampler.SetCentre(0, 0)
	s.sampler.Apply(psf, stamp.PSF)
	if stamp.PinsSky {
		pedestal, _ := s.measurePedestal(stamp.PSF)
		linalg.AddScalar(psf.Data, float32(-pedestal), psf.Data)
	}
	return conditions{psf.Data, stamp.Noise, stamp.PinsSky}
}

// IsOutdated reports whether Subtract would change its earlier result r significantly, given the
// stamp's present PSF, Noise and PinsSky. It does not read the stamp's pixels.
func (s *Solver) IsOutdated(r Result, stamp Stamp) bool {
	before, noise := r.conditions, stamp.Noise
	// A lower error of the PSF lowers the contrast that a detection needs.
	if stamp.PinsSky != before.pinsSky || noise.computeMinContrast() < tuning.contrastRatio*before.noise.computeMinContrast() {
		return true
	}
	// The test is the χ² of the PSF's change in one source with the neighbours' sum of squared fluxes.
	squaredFlux := 0.0
	for _, source := range r.Sources[1:] {
		squaredFlux += square(source.Flux)
	}
	w := linalg.AcquireWorkspace()
	defer w.Release()
	psf, flux := s.measureConditions(w, stamp).psf, float32(math.Sqrt(squaredFlux))
	light, variance, change := w.Slice[float32](len(psf)), w.Slice[float32](len(psf)), w.Slice[float32](len(psf))
	_, peak := linalg.Bounds(psf)
	linalg.Scale(light, flux, psf)
	noise.computeVariance(variance, light, change, noise.Neighbour, noise.Sky+noise.Wing*squaredFlux*square(float64(peak)))
	scale := linalg.Dot(psf, psf) / linalg.Dot(psf, before.psf) // which the fluxes take up
	linalg.Combine(change, flux, psf, -flux*scale, before.psf)
	weighted := light
	linalg.Div(weighted, change, variance)
	return !(float64(linalg.Dot(weighted, change)) < tuning.maxDeltaChiSquared)
}
