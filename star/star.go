// Package star holds the stars that a fit learns from and the targets that a
// model is drawn at, with the files that store them.
package star

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/options"
)

// Star is one stamp and what is known about it.
type Star struct {
	ID   string
	X, Y float64 // 1-based detector pixels
	Chip int     // the Chip.ID that X and Y refer to; 0 on a single detector
	// Exposure is the star's exposure in a series, numbered from 1. It is 0 outside a series.
	Exposure int
	// RA and Dec are in degrees, NaN if unknown.
	RA, Dec float64
	// Stamp holds Ny rows of Nx sky-subtracted pixels, NaN where bad.
	// Element [Ny/2][Nx/2] is the pixel nearest X, Y.
	Stamp []float32
	// Mask marks the pixels of Stamp that hold light of other objects, or is nil. A
	// fit ignores them, unless it can subtract that light as point sources.
	Mask []bool
	// Neighbours holds the offsets from X, Y of the other sources that a catalogue lists nearby, in pixels.
	Neighbours [][2]float32
	// Weight is the inverse variance of the sky in each pixel, or nil.
	Weight []float32
	// Sigma is the sky noise of one pixel, or 0 if unknown.
	Sigma float64
	// SED holds the fractions of detected photons at Set.WavelengthNM, summing to
	// 1. It is nil in an achromatic set, and for a star whose colour is unknown.
	SED []float32
	// Dropped says why the star cannot be used, and is empty if it can. Stamp
	// and SED may be nil for a dropped star.
	Dropped string
}

// Set is the input of a fit.
type Set struct {
	Nx, Ny       int // stamp size
	Stars        []Star
	WavelengthNM []float64 // increasing; nil if the stars have no SEDs
	Gain         float64   // electrons per stamp unit, or 0 if unknown
	// PixelScaleArcsec is the side of a pixel, or 0 if unknown.
	PixelScaleArcsec float64
	// Chips describes the detectors, those without stars too. It may be nil.
	Chips []Chip
	// Pointing is that of the exposure, or nil if unknown.
	Pointing *Pointing
	// Name and MJD, the modified Julian date, label the set as an exposure of a series. Both may be zero.
	Name string
	MJD  float64
	// Exposures lists those of a series, and is nil for one exposure. See [Join].
	Exposures []Exposure
	// InputOptions are those that the stars were read with, for a model to record.
	InputOptions options.Input
	// Passband is what the SEDs were made with, or nil if that is unknown.
	Passband *options.Passband
}

// Record is the outcome of a fit for one input star.
type Record struct {
	ID       string
	Chip     int
	Exposure int     // in a series, from 1; otherwise 0
	X, Y     float64 // as given
	Status   string  // "used", "reserved", or the reason for dropping the star
	// Flux, Sky and the centre's offset from X, Y are fitted; NaN if the star never was.
	Flux, Sky        float64
	OffsetX, OffsetY float64
	ChiSquared       float64 // per unmasked pixel
	BadPixels        int     // masked by the fit, such as cosmic rays
	Blend            *Blend  // nil unless the fit subtracted the neighbours
}

// Blend is what a fit found around a star in a crowded field. It must not be changed.
type Blend struct{ Neighbours []Neighbour }

// Neighbour is a point source beside a star.
type Neighbour struct {
	OffsetX, OffsetY float32 // from the X and Y of the star
	FluxRatio        float32 // its flux over that of the star
}

// Nearest returns the pixel that holds a position. One on an edge is in the upper pixel.
func Nearest(position float64) float64 { return math.Floor(position + 0.5) }

// Phase returns a position's offset from the centre of its pixel.
func Phase(position float64) float64 { return position - Nearest(position) }

// ComputeMeanSED returns the mean SED of the usable stars that have one, or nil if none has.
// It stands for the SED of the others.
func (s *Set) ComputeMeanSED() []float32 {
	sum, fractions := make([]float64, len(s.WavelengthNM)), make([]float64, len(s.WavelengthNM))
	for _, star := range s.Stars {
		if star.Dropped == "" && star.SED != nil {
			linalg.Convert(fractions, star.SED)
			linalg.Add(sum, sum, fractions)
		}
	}
	total := linalg.Sum(sum)
	if total == 0 {
		return nil
	}
	mean := make([]float32, len(sum))
	linalg.Scale(sum, 1/total, sum)
	linalg.Convert(mean, sum)
	return mean
}
