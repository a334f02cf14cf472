package export

import (
	"math"
	"math/cmplx"

	"gonum.org/v1/gonum/stat"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

// Wings is an estimate of the flux that lies beyond the stars' stamps, and so is missing from the model.
type Wings struct {
	// Scale converts the model's samples to fractions of the total flux. Error is its relative standard deviation.
	Scale, Error float64
	// Pedestal is the constant, per pixel, that the model lacks because the stars' fitted skies took it.
	Pedestal float64
	RadiusPx float64 // within which the profile was measured
	Beyond   float64 // the fraction of the total flux outside that radius
}

// annulusCount annuli, evenly spaced in log r, summarise the wings. More would resolve
// diffraction rings, whose phase the profiles do not match.
const annulusCount = 5

var wingTuning = struct {
	// The annuli end at outerFraction of CoverPx, within the stars' stamps, and
	// start at innerFraction of that or at the FWHM, outside most of the aberrated core.
	outerFraction, innerFraction float64
	// The model's error is unknown, so the likelihood is summed over these values: one part is relative
	// to each annulus, and the other is white noise, relative to the mean annulus.
	relativeErrors, noiseLevels []float64
	// Struts make spikes, which have only even azimuthal orders. Their relative rms, about spikeAnisotropy, depends on the struts'
	// number more than on their area. A round PSF has as much in even orders as in odd ones, plus anisotropyFloor.
	spikeAnisotropy, anisotropyFloor float64
	minPedestalSigmas                float64 // keeps the scatter of true skies from passing for a pedestal
	familyError                      float64 // relative, in the flux beyond, for a profile that is in no family
}{
	outerFraction: 0.9, innerFraction: 0.3, relativeErrors: []float64{0.05, 0.1}, noiseLevels: []float64{0.005, 0.02, 0.08, 0.3, 1},
	spikeAnisotropy: 0.15, anisotropyFloor: 0.01, minPedestalSigmas: 3, familyError: 0.1,
}

// wingMeasurement summarises a PSF's wings by triangular windows in log r, whose peaks are at innerPx·exp(k·step), k = 1, 2, ….
type wingMeasurement struct {
	innerPx, step float64
	enclosed      float64               // the flux inside the last window's outer slope
	fluxes, areas [annulusCount]float64 // Σ w·PSF / enclosed, and Σ w²
	even, odd     float64               // the relative rms of the outer windows in azimuthal orders from 4
}

// measurePedestal returns the slope of the stars' fitted skies against their fluxes, shrunk by its error. A
// constant in the PSF is degenerate with such a slope, which a true sky cannot have. A negative slope is ignored: it
// is the fit's correction of a background that was estimated among the stars' wings.
func measurePedestal(stars []star.Record) float64 {
	var fluxes, skies []float64
	for _, s := range stars {
		if s.Status == model.StatusUsed && !math.IsNaN(s.Flux+s.Sky) {
			fluxes, skies = append(fluxes, s.Flux), append(skies, s.Sky)
		}
	}
	correlation := stat.Correlation(fluxes, skies, nil)
	significance := correlation * math.Sqrt(float64(len(fluxes)-2)/(1-correlation*correlation))
	if !(significance > wingTuning.minPedestalSigmas) {
		return 0
	}
	_, slope := stat.LinearRegression(fluxes, skies, nil, false)
	return slope * (1 - wingTuning.minPedestalSigmas*wingTuning.minPedestalSigmas/(significance*significance))
}

// measureWings measures the mean of a few PSFs across a source's region.
func measureWings(s *Source, pedestal float64) (m wingMeasurement, err error) {
	const oversample, firstOrder, orderCount = 4, 4, 14
	outerPx := min(wingTuning.outerFraction*s.CoverPx, MaxSize/2/oversample)
	m.innerPx = min(max(wingTuning.innerFraction*outerPx, s.FWHMPx), 2*wingTuning.innerFraction*outerPx)
	m.step = math.Log(outerPx/m.innerPx) / (annulusCount + 1)
	var points []Point
	for i := range 9 {
		points = append(points, s.interpolate(Point{(float64(i%3) + 0.5) / 3, (float64(i/3) + 0.5) / 3}))
	}
	size := 2*int(oversample*(outerPx+math.Hypot(s.CentrePx[0], s.CentrePx[1]))) + 1
	stamps := make([]float32, len(points)*size*size)
	if err := s.Draw(stamps, points, Sampling{size, oversample, 0}); err != nil {
		return m, err
	}
	var orders [orderCount]complex128
	for i := range size * size {
		value := pedestal / (oversample * oversample)
		for k := range points {
			value += float64(stamps[k*size*size+i]) / float64(len(points))
		}
		radius, angle := cmplx.Polar(complex(float64(i%size-size/2)/oversample-s.CentrePx[0], float64(i/size-size/2)/oversample-s.CentrePx[1]))
		u := math.Log(radius/m.innerPx) / m.step
		m.enclosed += value * linalg.ClampScalar(annulusCount+1-u, 0, 1)
		for k := range annulusCount {
			weight := max(1-math.Abs(u-float64(k+1)), 0)
			m.fluxes[k] += weight * value
			m.areas[k] += weight * weight
			for n := 0; n < orderCount && weight > 0 && k >= annulusCount-2; n++ {
				orders[n] += cmplx.Rect(weight*value, float64(firstOrder+n)*angle)
			}
		}
	}
	var power [2]float64
	for n, amplitude := range orders {
		power[n%2] += 2 * real(amplitude*cmplx.Conj(amplitude))
	}
	outerFlux := math.Abs(m.fluxes[annulusCount-1]+m.fluxes[annulusCount-2]) + math.SmallestNonzeroFloat32
	m.even, m.odd = math.Sqrt(power[0])/outerFlux, math.Sqrt(power[1])/outerFlux
	linalg.Scale(m.fluxes[:], 1/m.enclosed, m.fluxes[:])
	return m, nil
}

// predict returns a profile's fluxes in the windows and beyond them, relative to the enclosed flux.
func (m *wingMeasurement) predict(p profile, unitPx float64) (fluxes [annulusCount]float64, beyond float64) {
	// By parts, a window's flux is the difference between the mean outer fluxes over its two slopes.
	const nodeCount = 8
	var outer [annulusCount + 1]float64
	for k := range outer {
		for i := range nodeCount {
			outer[k] += p.computeOuterFlux(m.innerPx/unitPx*math.Exp(m.step*(float64(k)+(float64(i)+0.5)/nodeCount))) / nodeCount
		}
	}
	enclosed := 1 - outer[annulusCount]
	for k := range fluxes {
		fluxes[k] = (outer[k] - outer[k+1]) / enclosed
	}
	return fluxes, outer[annulusCount] / enclosed
}

// computeLikelihood returns the likelihood of predicted fluxes and of the anisotropy, up to a constant.
func (m *wingMeasurement) computeLikelihood(fluxes [annulusCount]float64, hasStruts bool) (likelihood float64) {
	var meanFlux float64
	for _, flux := range m.fluxes {
		meanFlux += math.Abs(flux) / annulusCount
	}
	meanArea := linalg.Sum(m.areas[:]) / annulusCount
	for _, relative := range wingTuning.relativeErrors {
		for _, noise := range wingTuning.noiseLevels {
			var cost float64
			for k, flux := range m.fluxes {
				variance := relative*relative*flux*flux + noise*noise*meanFlux*meanFlux*m.areas[k]/meanArea
				cost += (flux-fluxes[k])*(flux-fluxes[k])/variance + math.Log(variance/(meanFlux*meanFlux))
			}
			likelihood += math.Exp(-cost / 2)
		}
	}
	spread := wingTuning.anisotropyFloor + m.odd
	if hasStruts {
		spread += wingTuning.spikeAnisotropy
	}
	return likelihood * math.Exp(-m.even*m.even/(2*spread*spread)) / spread
}

// EstimateWings extrapolates a source's wings. It averages the flux beyond them over the profiles of
// listProfiles and over their widths, each weighted by its posterior probability (Bayesian model averaging).
func EstimateWings(s *Source) (Wings, error) {
	const widthCount = 24
	pedestal := measurePedestal(s.Stars)
	m, err := measureWings(s, pedestal)
	if err != nil {
		return Wings{}, err
	}
	var total, mean, meanSquare float64
	for _, p := range listProfiles() {
		variance := 1.0 / 12 // of the pixel. Under seeing the detector's blur is degenerate with the profile.
		if p.isDiffraction {
			variance += max(s.DetectorVariance, 0)
		}
		opticalFWHMPx := math.Sqrt(max(s.FWHMPx*s.FWHMPx-8*math.Ln2*variance, s.FWHMPx*s.FWHMPx/4))
		for i := range widthCount {
			fluxes, beyond := m.predict(p, opticalFWHMPx*minWidth*math.Pow(maxWidth/minWidth, float64(i)/(widthCount-1)))
			weight := p.prior * p.computeWidthPrior((float64(i)+0.5)/widthCount) * m.computeLikelihood(fluxes, p.hasStruts)
			total += weight
			mean += weight * beyond
			meanSquare += weight * beyond * beyond
		}
	}
	wings := Wings{Scale: 1, Pedestal: pedestal, RadiusPx: m.innerPx * math.Exp(m.step*(annulusCount+0.5))}
	if !(total > 0) { // The wings are fainter than any profile's, or match none: they are their own error.
		wings.Error = math.Abs(linalg.Sum(m.fluxes[:]))
		return wings, nil
	}
	mean /= total
	wings.Scale, wings.Beyond = 1/(m.enclosed*(1+mean)), mean/(1+mean)
	wings.Error = math.Hypot(math.Sqrt(max(meanSquare/total-mean*mean, 0)), wingTuning.familyError*mean) / (1 + mean)
	return wings, nil
}
