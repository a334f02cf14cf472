package sim

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Series describes how exposures of one instrument differ. Each has Setup.Stars stars of its
// own, and its own Turbulence. The smooth fields and the chips are the same in all.
type Series struct {
	Exposures int // 0 for a single exposure
	// DefocusNM is the rms change of Noll's term 4, and AstigmatismNM and ComaNM that of each of 5, 6 and 7, 8. They need a pupil.
	DefocusNM, AstigmatismNM, ComaNM float64
	// JitterPixels is the typical σ of an elliptical Gaussian blur, whose axes vary by 30% and have any direction.
	JitterPixels float64
	// SeeingScatter is the rms of the logarithm of the seeing's width.
	SeeingScatter float64
	// MovingZenith draws the zenith angle from 0 to Seeing.ZenithDeg, and any parallactic angle.
	MovingZenith bool
}

// ListFileSuffixes returns what ends the name of each exposure's files: -01, -02 and so on, or "" for a single one.
func (s Series) ListFileSuffixes() (suffixes []string) {
	if s.Exposures == 0 {
		return []string{""}
	}
	for i := range s.Exposures {
		suffixes = append(suffixes, fmt.Sprintf("-%0*d", max(2, len(strconv.Itoa(s.Exposures))), i+1))
	}
	return suffixes
}

// Exposure returns the instrument during one exposure of its series, numbered from 1.
// Its stars are its own, and its targets are those of every other exposure.
func (t *Telescope) Exposure(number int) *Telescope {
	e, series := *t, t.setup.Series
	e.exposure = number
	random := e.random(exposureStream, 0)
	if series.JitterPixels > 0 {
		drawSigma := func() float64 { return series.JitterPixels * math.Exp(0.3*random.NormFloat64()) }
		e.jitter = newRotation(math.Pi * random.Float64()).times(linearMap{{drawSigma(), 0}, {0, drawSigma()}})
	}
	switch source := t.light.(type) {
	case *diffraction:
		changed := *source
		changed.terms = slices.Clone(source.terms)
		for i, rms := range []float64{series.DefocusNM, series.AstigmatismNM, series.AstigmatismNM, series.ComaNM, series.ComaNM} {
			if change := rms * random.NormFloat64(); rms > 0 {
				changed.terms[i].mean += change
			}
		}
		e.light, e.terms = &changed, changed.terms
	case *atmosphere:
		seeing := &e.setup.Seeing
		seeing.FWHMArcsec *= math.Exp(series.SeeingScatter * random.NormFloat64())
		seeing.Turbulence.WindDeg = 180 * random.Float64()
		if series.MovingZenith {
			seeing.ZenithDeg, seeing.ParallacticDeg = seeing.ZenithDeg*random.Float64(), 360*random.Float64()
		}
		e.light = newAtmosphere(&e, e.width)
		e.tabulateResponses()
	}
	return &e
}

// applyJitter replaces each point by seven, whose moments are those of the jitter's Gaussian up to the fifth.
func (t *Telescope) applyJitter(at site, points []point) []point {
	if t.jitter == (linearMap{}) {
		return points
	}
	var spread []point
	toPixels := at.toPixels.times(t.jitter)
	for _, p := range points {
		spread = append(spread, point{p.dx, p.dy, p.flux / 2})
		for i := range 6 {
			sin, cos := math.Sincos(math.Pi / 3 * float64(i))
			dx, dy := toPixels.apply(2*cos, 2*sin)
			spread = append(spread, point{p.dx + dx, p.dy + dy, p.flux / 12})
		}
	}
	return spread
}
