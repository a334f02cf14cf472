// Package sim simulates star catalogues and their true PSFs from optics. It
// fractions no code with the model, so that the mistakes of the two cannot cancel.
//
// Positions are 1-based detector pixels, wavelengths are in nm, and a spectrum
// is a list of fractions of the detected photons at the band's nodes. Everything
// follows from the seed, whatever the number of threads.
package sim

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/star"
)

// Setup describes an instrument and the stars that it observes.
type Setup struct {
	Seed    uint64
	Threads int // 0 for all cores

	// The PSF is that of Pupil and Aberrations, or of Seeing if its FWHM is set.
	Pupil       Pupil
	Aberrations Aberrations
	Seeing      Seeing
	Detector    Detector
	Mosaic      Mosaic
	Series      Series
	Band        Band

	Stars     int
	StampSize int
	Layout    Layout
	// SNR is the range of signal-to-noise ratios, which are uniform in their logarithm.
	SNR       [2]float64
	Noiseless bool // the stamps have no noise, though they claim it
	// MatchedNoise is Gaussian, with the variance of Poisson noise. Setups that differ
	// only in their light then have the same noise, which makes small effects show.
	MatchedNoise bool
	// TemperatureK is the range of the stars' temperatures. Equal ends give stars of one colour.
	TemperatureK [2]float64
	// Monochromatic stars each shine at one wavelength, as no real ones do. Their SEDs have no flaws.
	Monochromatic bool
	Flaws         Flaws
}

// Detector is the array of pixels, with the noise of the sky that falls on it.
type Detector struct {
	Pixels           int // along each side
	PixelScaleArcsec float64
	BlurPixels       float64 // σ of Gaussian charge diffusion
	// CouplingEdge and CouplingCorner are the fractions of a pixel's charge that
	// inter-pixel capacitance shows in each of its neighbours.
	CouplingEdge, CouplingCorner float64
	Gain                         float64 // electrons per stamp unit
	SkyElectrons                 float64 // rms of an empty pixel
	// BrighterFatter is the fraction of its area that a pixel loses for each electron in it. 5e-7 adds 2% to T at a peak of 1e5 electrons.
	BrighterFatter float64
}

// Flaws are the ways in which the catalogue departs from its description.
type Flaws struct {
	CentrePixels float64 // rms error of X and of Y
	// PositionsFollowLight adds the refraction of a star's own SED to X and Y, as a measured centroid does.
	PositionsFollowLight bool
	// Faults is the fraction of stars that have each Fault.
	Faults map[Fault]float64
	Sky    float64 // rms error of each star's sky, in units of the sky noise
	// The catalogue's SED is the true one times exp(tilt·u), where u runs from −1
	// to 1 across the band. The tilt has mean SEDBias and rms scatter SEDScatter.
	SEDBias, SEDScatter float64
	// SizeGrowth is the variance in pixels² that each axis of the brightest
	// possible star gains, and fainter ones in proportion. Detector.BrighterFatter is the physical effect.
	SizeGrowth float64
	// AssumedBand, if it has nodes, is the band for which the catalogue gives
	// SEDs, while the light comes from all of Setup.Band.
	AssumedBand Band
	NoSEDs      bool // the catalogue has none
}

// Limits on a setup.
const (
	MaxStars      = 1_000_000
	MaxStampSize  = 255
	MaxNodes      = 1000
	MaxExposures  = 10_000
	maxFrameWidth = 1024 // samples
)

func (s *Setup) listedBand() Band {
	if s.Flaws.AssumedBand.Nodes > 0 {
		return s.Flaws.AssumedBand
	}
	return s.Band
}

func (s *Setup) validate() error {
	var problems []error
	need := func(ok bool, format string, values ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, values...))
		}
	}
	isRange := func(r [2]float64) bool { return r[0] > 0 && r[1] >= r[0] && !math.IsInf(r[1], 0) }
	need(s.Stars >= 1 && s.Stars <= MaxStars, "cannot simulate %d stars: use 1 to %d", s.Stars, MaxStars)
	need(s.StampSize >= 5 && s.StampSize <= MaxStampSize, "cannot simulate stamps of %d pixels: use 5 to %d", s.StampSize, MaxStampSize)
	need(s.Band.Nodes >= 2 && s.Band.Nodes <= MaxNodes, "cannot simulate %d wavelengths: use 2 to %d", s.Band.Nodes, MaxNodes)
	need(s.Band.MinNM > 0 && s.Band.MaxNM > s.Band.MinNM, "the band %g to %g nm must be positive and increase", s.Band.MinNM, s.Band.MaxNM)
	need(isRange(s.SNR) && s.SNR[1] <= 1e6, "the signal-to-noise range %v must be in order, above 0 and at most 1e6", s.SNR)
	need(isRange(s.TemperatureK) && s.TemperatureK[0] >= 1000, "the temperature range %v must be in order and start at 1000 K or more", s.TemperatureK)
	need(slices.Contains(Layouts, s.Layout), "unknown layout %q: use one of %v", s.Layout, Layouts)
	need(math.Abs(s.Flaws.SizeGrowth) <= 1, "cannot simulate a size growth of %g pixels²: use −1 to 1", s.Flaws.SizeGrowth)
	d := s.Detector
	need(d.Pixels > 0 && d.PixelScaleArcsec > 0 && d.Gain > 0 && d.SkyElectrons > 0, "the detector needs a size, pixel scale, gain and sky noise")
	need(s.Seeing.FWHMArcsec > 0 || s.Pupil.DiameterM > 0, "the instrument needs a pupil or seeing")
	need(s.Aberrations.RMSNM >= 0 && s.Aberrations.RMSNM <= s.Band.MinNM,
		"cannot simulate %g nm rms of aberrations: use 0 to %g", s.Aberrations.RMSNM, s.Band.MinNM)
	m, series, turbulence, hasSeeing := s.Mosaic, s.Series, s.Seeing.Turbulence, s.Seeing.FWHMArcsec > 0
	need(d.BrighterFatter >= 0 && d.BrighterFatter <= 1e-5, "cannot simulate a brighter-fatter effect of %g per electron: use 0 to 1e-5", d.BrighterFatter)
	need(m == Mosaic{} || min(m.Columns, m.Rows) >= 1 && m.Columns*m.Rows <= star.MaxChips, "a mosaic needs 1 to %d chips, not %d×%d", star.MaxChips, m.Columns, m.Rows)
	need(m.HeightNM >= 0 && m.HeightNM <= 1000, "cannot simulate chip heights of %g nm of defocus: use 0 to 1000", m.HeightNM)
	need(turbulence.Size >= 0 && turbulence.Shear >= 0 && turbulence.Size+turbulence.Shear <= 0.3, "the turbulence's size and shear must add up to 0 to 0.3")
	need(turbulence.Size+turbulence.Shear == 0 || turbulence.LengthPixels > 0, "the turbulence needs a correlation length")
	need(hasSeeing || m.Distortion == 0 && s.Seeing == Seeing{Cycles: s.Seeing.Cycles}, "distortion, refraction, turbulence and coadds need seeing")
	need(series.Exposures >= 0 && series.Exposures <= MaxExposures, "cannot simulate %d exposures: use 0 to %d", series.Exposures, MaxExposures)
	need(s.Seeing.ZenithDeg >= 0 && s.Seeing.ZenithDeg <= 70, "cannot simulate %g° from the zenith: use 0 to 70", s.Seeing.ZenithDeg)
	const comaNoll = 8
	need(series.DefocusNM+series.AstigmatismNM+series.ComaNM == 0 || !hasSeeing && s.Aberrations.LastNoll >= comaNoll,
		"aberrations that change between exposures need a pupil with Noll's terms up to %d", comaNoll)
	need(m.HeightNM == 0 || hasSeeing || s.Aberrations.LastNoll >= FirstNoll, "chip heights need seeing, or a pupil with Noll's term %d", FirstNoll)
	return errors.Join(problems...)
}
