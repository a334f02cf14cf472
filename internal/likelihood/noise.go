package likelihood

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
)

// The terms of a pixel's variance, for a star of flux f and PSF P.
const (
	skyTerm    = iota // the sky's variance as given
	photonTerm        // f·P over the gain, or times the typical sky noise if that is unknown
	// The rest is the model's own error.
	coreTerm      // (f·P)²
	wingTerm      // (f·max P)², summed over the star and its subtracted neighbours
	neighbourTerm // N², for the light N of those neighbours, which also adds to f·P in photonTerm
	noiseTermCount
)

// Noise is the model of the pixels' variance and of the nuisance parameters' priors.
type Noise struct {
	FixedCentres bool
	// StarShapes gives each star the nuisance parameters from colour on.
	StarShapes    bool
	pinsSky       bool // as in deblend.Stamp
	scale         [noiseTermCount]float64
	priorVariance [nuisanceCount]float64
	correlation   [2]float64 // of neighbouring pixels, along x and y
	// inflation is the noise's power at low frequencies over that of white noise.
	inflation float64
	pedestal  float64 // the sky offset that all stamps share, in units of its noise
}

func newNoise(d *Dataset) Noise {
	n := Noise{scale: [noiseTermCount]float64{1, 0, square(noiseParams.initialErrors[0]), square(noiseParams.initialErrors[1])}}
	if d.isGainKnown() {
		// A gain in other units could hide the stars, so the sky noise counts as at least one electron.
		n.scale[photonTerm] = min(1, d.typicalSigma*d.Sources[0].gain)
	}
	n.scale[neighbourTerm] = square(noiseParams.initialNeighbourError)
	n.inflation = 1
	n.priorVariance[sky] = square(noiseParams.initialSkySigma)
	n.ResetCentrePrior(d)
	return n
}

// ResetCentrePrior widens the prior of the stars' centres to its initial width.
func (n *Noise) ResetCentrePrior(d *Dataset) {
	variance := square(noiseParams.initialCentreSigma * d.FWHMPx)
	n.priorVariance[centreX], n.priorVariance[centreY] = variance, variance
}

// CoreError returns the model's error relative to a pixel's value.
func (n *Noise) CoreError() float64 { return math.Sqrt(n.scale[coreTerm]) }

// Settings returns the learned values, for the model file.
func (n *Noise) Settings(d *Dataset) []model.Setting {
	v := n.priorVariance
	settings := []model.Setting{
		{Key: "SKYVAR", Value: n.scale[skyTerm], Comment: "sky variance over that given or estimated"},
		{Key: "SKYSIGMA", Value: d.typicalSigma * math.Sqrt(n.scale[skyTerm]), Comment: "typical sky noise, in image units"},
		{Key: "PHOTVAR", Value: n.scale[photonTerm] / cmp.Or(d.Sources[0].gain, 1/d.typicalSigma), Comment: "variance per unit of signal: 1/effective gain"},
		{Key: "NOISECRX", Value: n.correlation[0], Comment: "correlation of neighbouring pixels along x"},
		{Key: "NOISECRY", Value: n.correlation[1], Comment: "and along y"},
		{Key: "COREERR", Value: n.CoreError(), Comment: "error of the model, relative to the pixel"},
		{Key: "NBRERR", Value: math.Sqrt(n.scale[neighbourTerm]), Comment: "error of subtracted neighbours, relative to them"},
		{Key: "WINGERR", Value: math.Sqrt(n.scale[wingTerm]), Comment: "error of the model, relative to the peak"},
		{Key: "SKYERR", Value: math.Sqrt(v[sky]), Comment: "scatter of sky offsets, in sky noise"},
		{Key: "SEDERR", Value: math.Sqrt(v[colour]), Comment: "scatter of colour errors, in colour spread"},
		{Key: "SIZEERR", Value: math.Sqrt(v[size]), Comment: "scatter of the stars' own relative size"},
		{Key: "SHAPEERR", Value: math.Sqrt(v[shear1] + v[shear2]), Comment: "and of their own ellipticity"},
	}
	if !n.FixedCentres {
		settings = append(settings, model.Setting{Key: "CENTRERR", Value: math.Sqrt(v[centreX] + v[centreY]), Comment: "[pixel] scatter of the catalogue's centres"})
	}
	return settings
}

func (n *Noise) countActive() int {
	if n.StarShapes {
		return nuisanceCount
	}
	return colour
}

func (d *Dataset) isGainKnown() bool {
	return !slices.ContainsFunc(d.Sources, func(s Source) bool { return s.gain == 0 })
}

// computeNoiseUnits returns each variance term's factor, for a star whose flux is scaled to 1.
func (d *Dataset) computeNoiseUnits(source *Source, s *StarState) [noiseTermCount]float64 {
	peak := 0.6 / square(d.FWHMPx)
	return [noiseTermCount]float64{1, 1 / (s.Flux * source.sigma * cmp.Or(source.gain, 1/d.typicalSigma)), 1, square(peak) + s.measurePeakPower(), 1}
}

// estimateSNRSquared takes the core to hold the light in about 2·FWHM² pixels. No star counts for more than S/N 500.
func estimateSNRSquared(d *Dataset, state *State, k int) float64 {
	s := &state.Stars[k]
	if !(s.Flux > 0) {
		return 0
	}
	return 1 / (2*square(d.FWHMPx/s.Flux) + state.Noise.scale[photonTerm]*d.computeNoiseUnits(&d.Sources[k], s)[photonTerm] + 4e-6)
}

// EstimateStarWeights returns about the squared signal-to-noise ratio of each used star, normalised to sum to 1.
func EstimateStarWeights(d *Dataset, state State) []float64 {
	weights := make([]float64, len(state.Stars))
	for _, k := range state.Stars.Used() {
		weights[k] = estimateSNRSquared(d, &state, k)
	}
	linalg.Scale(weights, 1/linalg.Sum(weights), weights)
	return weights
}

// computePrecision returns that of a star's prior on a nuisance parameter. Catalogues misplace
// a few stars by whole pixels, so the centre's prior is Student's t, with 4 degrees of freedom.
func (n *Noise) computePrecision(s *StarState, nuisance int) float64 {
	const maxPrecision = 1e12
	switch nuisance {
	case flux:
		return 0
	case colour:
		if s.UnknownColour {
			return 1 // the unit is the scatter of the stars' colours
		}
	case centreX, centreY:
		if n.FixedCentres {
			return maxPrecision
		}
		return 6 / (4*n.priorVariance[nuisance] + square(s.nuisance[centreX]) + square(s.nuisance[centreY]) + 1/maxPrecision)
	}
	return 1 / (n.priorVariance[nuisance] + 1/maxPrecision)
}

// update takes one step of Fisher scoring on the pixels' variance, and refits the nuisance parameters' priors.
func (n *Noise) update(d *Dataset, stars Stars) {
	var normal [noiseTermCount][noiseTermCount]float64
	var right [noiseTermCount]float64
	for _, k := range stars.Used() {
		stats, weight := &stars[k].Residuals.varianceStats, square(stars[k].RobustWeight)
		for t := range noiseTermCount {
			right[t] += weight * float64(stats.right[t])
			for u := range noiseTermCount {
				normal[t][u] += weight * float64(stats.normal[t][u])
			}
		}
	}
	// Bounded least squares, by coordinate descent.
	lower := [noiseTermCount]float64{skyTerm: noiseParams.maxSkyDecrease * n.scale[skyTerm]}
	for range 200 {
		for t := range noiseTermCount {
			if normal[t][t] > 0 {
				n.scale[t] = max(lower[t], n.scale[t]+(right[t]-linalg.Dot(normal[t][:], n.scale[:]))/normal[t][t])
			}
		}
	}
	n.updateCorrelation(stars)
	floor := [noiseTermCount]float64{0, 0, square(noiseParams.minErrors[0]), square(noiseParams.minErrors[1])}
	// A fit absorbs some of the noise, so a given gain is the photons' minimum, unless all the variance beyond the sky's is under half of that.
	if d.isGainKnown() && right[photonTerm]-normal[photonTerm][skyTerm]*n.scale[skyTerm] > normal[photonTerm][photonTerm]/2 {
		floor[photonTerm] = 1
	}
	floor[neighbourTerm] = floor[coreTerm]
	linalg.Max(n.scale[:], n.scale[:], floor[:])
	n.updateSkyVariances(d, stars, lower[skyTerm])
	slope := n.updatePedestal(stars)
	for e := centreX; e < n.countActive(); e++ {
		n.priorVariance[e] = estimateIntrinsicVariance(stars.collectEstimates(e))
	}
	// An error in the PSF's wings grows with the flux, and is no scatter of the sky. A wide prior would hide it from the solver.
	offsets, variances := stars.collectEstimates(sky)
	linalg.Axpy(offsets, -slope, stars.Collect(func(_ int, s *StarState) float64 { return s.Flux }))
	n.priorVariance[sky] = min(n.priorVariance[sky], max(estimateIntrinsicVariance(offsets, variances), square(noiseParams.maxWingSkySigma)*min(n.scale[skyTerm], 1)))
	n.priorVariance[colour] = min(n.priorVariance[colour], 1)
	for _, e := range []int{centreX, centreY} {
		n.priorVariance[e] = max(n.priorVariance[e], square(noiseParams.minCentreSigma*d.FWHMPx))
	}
}

// excludeUnknownColours returns the stars with no weight on those that lack an SED.
func (stars Stars) excludeUnknownColours() Stars {
	stars = slices.Clone(stars)
	for k := range stars {
		if stars[k].UnknownColour {
			stars[k].RobustWeight = 0
		}
	}
	return stars
}

// collectEstimates returns each used star's own estimate of a nuisance parameter, and its variance.
func (stars Stars) collectEstimates(nuisance int) (estimates, variances []float64) {
	return stars.Collect(func(_ int, s *StarState) float64 { return float64(s.Residuals.estimate[nuisance]) }),
		stars.Collect(func(_ int, s *StarState) float64 { return float64(s.Residuals.variance[nuisance]) })
}

// updatePedestal finds a sky offset that the stars share. An error in the PSF's
// wings looks the same but grows with the flux, so the offset is the intercept of a line in flux.
// It returns the slope of what is left.
func (n *Noise) updatePedestal(stars Stars) (slopeInFlux float64) {
	fluxes := stars.Collect(func(_ int, s *StarState) float64 { return s.Flux })
	offsets := stars.Collect(func(_ int, s *StarState) float64 { return n.pedestal + float64(s.Residuals.estimate[sky]) })
	weights := stars.Collect(func(_ int, s *StarState) float64 {
		return s.RobustWeight / (n.priorVariance[sky] + float64(s.Residuals.variance[sky]))
	})
	intercept, slope := stat.LinearRegression(fluxes, offsets, weights, false)
	mean, variance := stat.PopMeanVariance(fluxes, weights)
	chiSquared := 0.0
	for k, weight := range weights {
		chiSquared += weight * square(offsets[k]-intercept-slope*fluxes[k]) / float64(len(weights))
	}
	// Shrinking by the significance leaves a well-subtracted sky alone.
	significance := square(intercept) * linalg.Sum(weights) / (1 + square(mean)/variance) / max(chiSquared, 1)
	change := -n.pedestal
	if significance > 4 && variance > square(noiseParams.minFluxScatter*mean) {
		change += intercept * (1 - 4/significance)
	}
	n.pedestal += change
	for k := range stars {
		stars[k].nuisance[sky] -= change
		stars[k].Residuals.estimate[sky] -= float32(change)
	}
	linalg.AddScalar(offsets, -n.pedestal, offsets)
	_, slopeInFlux = stat.LinearRegression(fluxes, offsets, weights, true)
	return slopeInFlux
}

// estimateIntrinsicVariance returns the variance of true values, from estimates with known
// variances: where the likelihood, clipped at 3σ, has zero slope.
func estimateIntrinsicVariance(estimates, variances []float64) float64 {
	lo, hi := math.Log(1e-12), math.Log(1e4)
	for range 14 {
		middle := (lo + hi) / 2
		intrinsic, slope := math.Exp(middle), 0.0
		for k, estimate := range estimates {
			total := intrinsic + variances[k]
			slope += (min(estimate*estimate/total, 9) - 1) / total
		}
		if slope > 0 {
			lo = middle
		} else {
			hi = middle
		}
	}
	return math.Exp(lo)
}
