package export

import (
	"math"
	"sync"
)

// profile is a circularly averaged PSF of unit flux. Its radii are in a unit near its FWHM.
type profile struct {
	computeOuterFlux         func(radius float64) float64
	prior                    float64
	isDiffraction, hasStruts bool
}

// computeWidthPrior returns the prior density at a fraction of the way from log minWidth to log
// maxWidth. That of diffraction rises, since optics in space are mostly near their diffraction limit.
func (p profile) computeWidthPrior(fraction float64) float64 {
	if p.isDiffraction {
		return 4 * fraction * fraction * fraction
	}
	return 1
}

const (
	// Aberrations widen the core but hardly change the wings, so a profile's unit
	// lies between these multiples of the measured FWHM without the detector.
	minWidth, maxWidth = 0.65, 1.15
	// Tables of outer flux resolve diffraction rings, and reach past any stamp.
	tableStep, tableLen = 0.05, 4000
)

// listProfiles returns the profiles of seeing and of diffraction, which have equal total priors.
var listProfiles = sync.OnceValue(func() []profile {
	const moffatCount = 24
	profiles := []profile{{tabulateKolmogorov(), 1.0 / 3, false, false}}
	for i := range moffatCount {
		beta := 1 + moffatCount/(1.2*float64(i+1)) // from 1.83, Kolmogorov's asymptote, evenly in 1/(β − 1)
		factor := 4 * (math.Pow(2, 1/beta) - 1)
		moffat := func(radius float64) float64 { return math.Pow(1+factor*radius*radius, 1-beta) }
		profiles = append(profiles, profile{moffat, 2.0 / 3 / moffatCount, false, false})
	}
	// Lengths are in units of the diameter. A strut's area over the open area is its width times the factor,
	// which is about 2.5 for four struts and 4.5 for six. The widths span those of space telescopes, from
	// Hubble's to Roman's. Half of the prior is for a pupil without struts.
	obscurations, halfBandwidths := []float64{0, 0.15, 0.25, 0.32, 0.4}, []float64{0, 0.15, 0.35}
	strutWidths, strutFactors := []float64{0.01, 0.015, 0.02, 0.03}, []float64{2.5, 4.5}
	prior := 0.5 / float64(len(obscurations)*len(halfBandwidths))
	for _, obscuration := range obscurations {
		rings := tabulateAiry(obscuration)
		for _, halfBandwidth := range halfBandwidths {
			broadRings := averageOverBand(rings, halfBandwidth)
			profiles = append(profiles, profile{broadRings, prior, true, false})
			for _, width := range strutWidths {
				spikes := tabulateSpikes(width)
				for _, factor := range strutFactors {
					fraction := factor * width
					mixture := func(radius float64) float64 { return (1-fraction)*broadRings(radius) + fraction*spikes(radius) }
					profiles = append(profiles, profile{mixture, prior / float64(len(strutWidths)*len(strutFactors)), true, true})
				}
			}
		}
	}
	return profiles
})

// tabulate returns a linear interpolant of f, which it calls at increasing radii.
func tabulate(f func(radius float64) float64) func(float64) float64 {
	values := make([]float64, tableLen)
	for i := range values {
		values[i] = f(float64(i) * tableStep)
	}
	return func(radius float64) float64 {
		index, fraction := math.Modf(min(radius/tableStep, tableLen-2))
		return (1-fraction)*values[int(index)] + fraction*values[int(index)+1]
	}
}

// integrateOuterFlux returns 1 − ∫ density dr, by the midpoint rule.
func integrateOuterFlux(density func(radius float64) float64) func(float64) float64 {
	outer := 1.0
	return tabulate(func(radius float64) float64 {
		if radius > 0 {
			outer -= tableStep * density(radius-tableStep/2)
		}
		return outer
	})
}

// tabulateAiry returns the outer flux of an annular pupil's pattern, for radii in λ/D.
func tabulateAiry(obscuration float64) func(float64) float64 {
	return integrateOuterFlux(func(radius float64) float64 {
		amplitude := math.J1(math.Pi*radius) - obscuration*math.J1(obscuration*math.Pi*radius)
		return 2 * amplitude * amplitude / (radius * (1 - obscuration*obscuration))
	})
}

// tabulateSpikes returns the outer flux of a slit's pattern, sinc²(width·r), for radii in λ/D.
func tabulateSpikes(width float64) func(float64) float64 {
	return integrateOuterFlux(func(radius float64) float64 {
		sinc := math.Sin(math.Pi*width*radius) / (math.Pi * width * radius)
		return 2 * width * sinc * sinc
	})
}

// averageOverBand averages a diffraction pattern over wavelengths within a fraction of the middle one.
func averageOverBand(outerFlux func(float64) float64, halfBandwidth float64) func(float64) float64 {
	const count = 9
	return tabulate(func(radius float64) (mean float64) {
		for i := range count {
			mean += outerFlux(radius/(1+halfBandwidth*float64(2*i+1-count)/(count-1))) / count
		}
		return mean
	})
}

// tabulateKolmogorov returns the outer flux of long-exposure seeing, for radii in FWHM:
// 1 − r ∫ exp(−(k/k₀)^(5/3)) J₁(kr) dk, which falls as r^(−5/3) beyond a few FWHM.
func tabulateKolmogorov() func(float64) float64 {
	const k0, asymptoteRadius, step, nodeCount = 2.92, 8, 0.01, 1500
	var last float64
	return tabulate(func(radius float64) float64 {
		if radius > asymptoteRadius {
			return last * math.Pow(radius/asymptoteRadius, -5.0/3)
		}
		last = 1
		for i := range nodeCount {
			k := (float64(i) + 0.5) * step
			last -= step * radius * math.Exp(-math.Pow(k/k0, 5.0/3)) * math.J1(k*radius)
		}
		return last
	})
}
