package optics

import (
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
)

// Star is a star that is ready to be fitted. Its flux and sky level are fitted anew.
type Star struct {
	ID int // unique, and the same in every problem that a solution is refitted to
	// Stamp and Weight have Problem.Ny rows of Problem.Nx pixels. Weight is the
	// inverse variance, the star's own photon noise included, and 0 where masked.
	Stamp, Weight []float32
	Position      basis.Point
	Exposure      int                 // in a series, from 1
	Orientation   forward.Orientation // of its chip
	// Offset is the centre's distance in pixels from element [Ny/2][Nx/2]: a
	// first guess, unless centres are fixed.
	Offset [2]float64
	SED    []float32 // fractions at Problem.WavelengthNM
	Signal float64   // the square of its signal-to-noise ratio
	// Doubtful marks what may not be a point source. It has no part in the search.
	Doubtful bool
}

// Problem is the input of Fit.
type Problem struct {
	Pupil            *Pupil
	PixelScaleArcsec float64
	Nx, Ny           int
	WavelengthNM     []float64 // increasing; a single one for stars without SEDs
	Stars            []Star
	ExposureCount    int // of a series, whose exposures each have their own changes; otherwise 0
	// Min and Max bound the field.
	Min, Max     basis.Point
	FixedCentres bool
	// Detector is nil if it is to be fitted.
	Detector *forward.Detector
	Seed     uint64
	Threads  int
	// Progress, if set, is called after the search of each neighbourhood.
	Progress func(done, total int)
}

// Cutoff returns D/λ, the highest frequency that the pupil passes, in cycles per pixel.
func (p *Problem) Cutoff(wavelengthNM float64) float64 {
	const radiansPerArcsec = math.Pi / 648000
	return p.Pupil.DiameterM * p.PixelScaleArcsec * radiansPerArcsec / (wavelengthNM * 1e-9)
}

// point returns the position at the given fractions of the field's sides.
func (p *Problem) point(u, v float64) basis.Point {
	return basis.Point{p.Min[0] + u*(p.Max[0]-p.Min[0]), p.Min[1] + v*(p.Max[1]-p.Min[1])}
}
