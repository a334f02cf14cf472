package fit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/cmplx"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// refractionParams holds the tuned constants of the atmosphere.
var refractionParams = struct {
	// The air's density relative to sea level: 0.62 at 4200 m, 0.78 at 2200 m. The stars refine it.
	density, densitySigma float64
	directionSigmaRad     float64 // the parallactic angle changes during an exposure
	// The χ² at which the stars overrule the pointing (a dispersion corrector, a wrong header), and at which they
	// establish a refraction without one.
	maxPointingChiSquared, minDetectionChiSquared float64
	maxSignSigma                                  float64 // limits the significance of the sign that the skewness gives
	// ownLightFraction of the refraction remains in offsets from centroids, which weight a skewed star otherwise than the model does.
	ownLightFraction                  float64
	seeingExponent, maxSeeingExponent float64 // Kolmogorov's, and midway from it to diffraction's
	// Seeing has a FWHM in this range and is sampled, and dominates diffraction only below maxSeeingNM.
	seeingArcsec             [2]float64
	minSeeingPx, maxSeeingNM float64
	wideLogOdds              float64 // for a PSF of that size; few telescopes in space are so small
	minApertureM             float64 // a PSF wider than the diffraction of this aperture is seeing or a geometric blur, at any sampling
	maxDiffractionArcsec     float64 // no seeing is narrower, so such a PSF is diffraction, however poor the stars' colours are
}{
	density: 0.76, densitySigma: 0.1, directionSigmaRad: 0.03, maxPointingChiSquared: 16, minDetectionChiSquared: 20,
	maxSignSigma: 2.5, ownLightFraction: 0.15, seeingExponent: -0.2, maxSeeingExponent: 0.4,
	seeingArcsec: [2]float64{0.35, 6}, minSeeingPx: 2, maxSeeingNM: 2500, wideLogOdds: 25, minApertureM: 0.07, maxDiffractionArcsec: 0.25,
}

const arcsecPerRad = 180 * 3600 / math.Pi

// estimateOpticalFWHMPx returns the FWHM without the pixel and a slight blur, which make up about 0.8 px of it.
func estimateOpticalFWHMPx(fwhmPx float64) float64 { return math.Sqrt(max(fwhmPx*fwhmPx-0.64, 0.2)) }

// computeSeeingLogOdds returns twice the log of the prior odds that the PSF is seeing or a geometric blur, and not diffraction.
func computeSeeingLogOdds(p *problem, it iterate) float64 {
	set, grid, fwhmPx := p.data.Set, it.Instrument.Grid, p.data.FWHMPx
	// Seeing is seldom undersampled, and diffraction seldom is not.
	logOdds := linalg.ClampScalar(15*(fwhmPx-2.8), -9, 5)
	arcsec, limits := fwhmPx*set.PixelScaleArcsec, refractionParams.seeingArcsec
	isWide := arcsec > limits[0] && arcsec < limits[1] && grid.ReferenceNM < refractionParams.maxSeeingNM
	apertureM := grid.ReferenceNM * 1e-9 * arcsecPerRad / (estimateOpticalFWHMPx(fwhmPx) * set.PixelScaleArcsec) // whose diffraction is as wide
	switch {
	case (set.Pointing != nil || grid.Refracts() || it.ExposureRefractionPx != nil) && (isWide || arcsec == 0 && logOdds > 0):
		return math.Inf(1)
	case isWide && fwhmPx > refractionParams.minSeeingPx, apertureM < refractionParams.minApertureM:
		return refractionParams.wideLogOdds
	case arcsec > 0 && arcsec < refractionParams.maxDiffractionArcsec && set.Pointing == nil:
		return math.Inf(-1)
	}
	return logOdds
}

// computeRefractivity returns n − 1 of dry air at sea level and 15 °C (Edlén 1953).
func computeRefractivity(wavelengthNM float64) float64 {
	wavenumberSquared := 1e6 / (wavelengthNM * wavelengthNM)
	return 1e-6 * (64.328 + 29498.1/(146-wavenumberSquared) + 255.4/(41-wavenumberSquared))
}

// predictRefraction returns the refraction that the pointing implies, in field pixels as x + iy, or 0 without a pointing
// or a pixel scale. Without a WCS, only its length is known.
func predictRefraction(set *star.Set, it iterate) (refractionPx complex128, hasDirection bool) {
	grid, band := it.Instrument.Grid, it.Instrument.Band
	if set.Pointing == nil {
		return 0, false
	}
	slope := (computeRefractivity(band.MinNM) - computeRefractivity(band.MaxNM)) / (grid.Dispersion(band.MinNM) - grid.Dispersion(band.MaxNM))
	arcsec := refractionParams.density * slope * math.Tan(set.Pointing.ZenithAngleDeg*math.Pi/180) * arcsecPerRad
	// The field has the axes of the first chip, at its centre. Blue light is lifted towards the zenith.
	if chip := set.Chip(set.ChipIDs()[0]); chip.WCS != nil {
		east, north := math.Sincos(set.Pointing.ParallacticAngleDeg * math.Pi / 180)
		return complex(wcs.Apply(wcs.Inverse(chip.WCS.Jacobian(chip.Centre())), -arcsec*east, arcsec*north)), true
	}
	if set.PixelScaleArcsec == 0 {
		return 0, false
	}
	return complex(arcsec/set.PixelScaleArcsec, 0), false
}

// refractionPosterior combines the pointing with what the stars show.
type refractionPosterior struct {
	likelihood.RefractionEvidence
	predictedPx  complex128
	hasDirection bool
	fixedCentres bool
}

// computePriorCost returns −2 log of the prior: a Gaussian about the prediction, on a uniform floor.
func (r refractionPosterior) computePriorCost(z complex128) float64 {
	if r.predictedPx == 0 {
		return refractionParams.minDetectionChiSquared * math.Ceil(min(cmplx.Abs(z), 1))
	}
	ratio := z / r.predictedPx
	if !r.hasDirection {
		ratio = complex(cmplx.Abs(ratio), 0)
	}
	along, across := (real(ratio)-1)*refractionParams.density/refractionParams.densitySigma, imag(ratio)/refractionParams.directionSigmaRad
	cost := min(along*along+across*across, refractionParams.maxPointingChiSquared)
	// The direction of an imprecise pointing still gives the sign, and only a detection establishes one without it.
	if real(ratio) < 0 || z != 0 && !r.hasDirection {
		cost += refractionParams.minDetectionChiSquared
	}
	return cost
}

// computeCost returns −2 log of the posterior of a refraction z. The catalogue's positions follow
// each star's own light or do not, whichever explains the offsets better.
func (r refractionPosterior) computeCost(z complex128) float64 {
	offsets := r.Offsets.ChiSquared(z)
	if !r.fixedCentres {
		ownLight := r.Offsets
		ownLight.Sigma = math.Hypot(ownLight.Sigma, refractionParams.ownLightFraction*cmplx.Abs(z))
		offsets = min(offsets, ownLight.ChiSquared(0))
	}
	return r.computePriorCost(z) + offsets + r.Elongation.ChiSquared(z*z) + r.Skewness.ChiSquared(z*z*z)
}

// findMode returns the most probable refraction, by compass search from the value that each source of information gives alone.
func (r refractionPosterior) findMode() (mode complex128) {
	root := cmplx.Sqrt(r.Elongation.Value)
	for _, z := range []complex128{r.predictedPx, r.Offsets.Value, root, -root} {
		for step := 0.1 * z; cmplx.Abs(step) > 1e-4; step /= 2 {
			for _, move := range []complex128{step, -step, 1i * step, -1i * step} {
				for r.computeCost(z+move) < r.computeCost(z) {
					z += move
				}
			}
		}
		if r.computeCost(z) < r.computeCost(mode) {
			mode = z
		}
	}
	return mode
}

// applyRefractionEvidence returns it with the most probable refraction, or with that of the options.
func applyRefractionEvidence(p *problem, it iterate, evidence likelihood.RefractionEvidence) iterate {
	r := refractionPosterior{RefractionEvidence: evidence, fixedCentres: p.FixedCentres()}
	r.predictedPx, r.hasDirection = predictRefraction(p.data.Set, it)
	// A coma that changes with colour passes for skewness, so that may choose the sign but overrule nothing.
	r.Skewness.Sigma = max(r.Skewness.Sigma, 2*cmplx.Abs(r.Skewness.Value)/refractionParams.maxSignSigma)
	mode := r.findMode()
	it.refractionErrorsPx = r.computeDeviations(mode)
	refractionPx := *cmp.Or(p.RefractionPx, &[2]float64{real(mode), imag(mode)})
	if p.FixedCentres() {
		it.Instrument.Grid.RefractionPx = refractionPx
	} else {
		it.State = likelihood.SetRefraction(p.data, it.State, refractionPx)
	}
	return it
}

// initialiseRefraction sets the refraction from the pointing and the stars' first centroids.
func initialiseRefraction(p *problem, it iterate) iterate {
	evidence := likelihood.MeasureOffsets(p.data, it.State)
	if p.FixedCentres() { // no centroids were kept
		evidence.Offsets.Sigma = math.Inf(1)
	}
	return applyRefractionEvidence(p, it, evidence)
}

// refineRefraction measures the refraction against the PSF of measured. Only seeing keeps its shape
// across the band, so the elongation of other PSFs says nothing of the refraction.
func refineRefraction(ctx context.Context, p *problem, it iterate, measured likelihood.State) (iterate, error) {
	if p.RefractionPx != nil || it.ExposureRefractionPx != nil || !it.Instrument.Band.Chromatic() || it.Instrument.Grid.Exponent > refractionParams.maxSeeingExponent {
		return it, nil
	}
	evidence, err := likelihood.MeasureRefraction(ctx, p.data, measured)
	if err != nil {
		return it, err
	}
	// Once the stars have shapes of their own, the skewness is no longer reliable, and the sign stays as it is.
	if present := complex(it.Instrument.Grid.RefractionPx[0], it.Instrument.Grid.RefractionPx[1]); it.Noise.StarShapes && present != 0 {
		evidence.Skewness = likelihood.Measurement{Value: present * present * present}
	}
	it = applyRefractionEvidence(p, it, evidence)
	p.unknowns.SeeingLogOdds = computeSeeingLogOdds(p, it)
	return it, nil
}

// listRefractionCaveats says what the fit had to do without, or found wrong, in the pointing.
func listRefractionCaveats(p *problem, it iterate) []string {
	grid := it.Instrument.Grid
	if p.RefractionPx != nil || it.PriorMean != nil || !it.Instrument.Band.Chromatic() || p.data.Set.Exposures != nil {
		return nil
	}
	r, found := refractionPosterior{}, complex(grid.RefractionPx[0], grid.RefractionPx[1])
	r.predictedPx, r.hasDirection = predictRefraction(p.data.Set, it)
	missing := "The zenith angle and the parallactic angle (ZD and PARANG) are unknown"
	switch {
	case r.hasDirection && r.predictedPx != 0 && r.computePriorCost(found) >= refractionParams.maxPointingChiSquared:
		return []string{fmt.Sprintf("The pointing implies a refraction of (%.2f, %.2f) pixels, but the stars show (%.2f, %.2f), which the model has. "+
			"That is expected behind a dispersion corrector; otherwise check ZD, PARANG and the stars' colours.",
			real(r.predictedPx), imag(r.predictedPx), real(found), imag(found))}
	case r.hasDirection || p.unknowns.SeeingLogOdds <= 0 || grid.Exponent > refractionParams.maxSeeingExponent:
		return nil
	case p.data.Set.Pointing != nil:
		missing = "The stars have no WCS to give the direction to the zenith"
	}
	if grid.Refracts() {
		return []string{missing + ", so the refraction comes from the stars alone. Check its sign before you use the PSF's shift with wavelength."}
	}
	return []string{missing + ", and the stars show no refraction, so the model has none."}
}
