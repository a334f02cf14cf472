package export

import (
	"math"

	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// MaxSize bounds the memory of an export, which holds hundreds of stamps.
const MaxSize = 511

// Point is a 1-based position on a chip, x and y, and a colour.
type Point [3]float64

// Sampling is a square grid in the chip's axes. The PSF's centre is OffsetPx from its middle sample on both axes.
type Sampling struct {
	Size                 int
	Oversample, OffsetPx float64
}

// Source is the PSF of one chip, pixel response included.
type Source struct {
	Chip star.Chip
	// Min and Max bound the exported region. Their colours are equal if the spectrum is fixed.
	Min, Max Point
	// Draw stores the stamp of each point in dst, one after another. It is nil for a chip without a model.
	Draw func(dst []float32, points []Point, s Sampling) error
	// Jacobian maps pixels to arcseconds west and north or, without a WCS, along the chip's axes.
	Jacobian func(x, y float64) wcs.Matrix
	// The model has data within CoverPx of the centre at every wavelength, and is zero beyond ExtentPx.
	CoverPx, ExtentPx float64
	// FWHMPx and CentrePx, the centroid's offset from the middle sample, are those of the bluest PSF at the middle of the region.
	CentrePx         [2]float64
	FWHMPx           float64
	DetectorVariance float64 // per axis in squared pixels, of diffusion and coupling
	Stars            []star.Record
}

// Settings override an export's defaults where they are not zero.
type Settings struct {
	Size       int // odd
	Oversample float64
	Tolerance  float64 // of the interpolation between positions, as a relative L2 error
	Threads    int
}

// interpolate returns the point at the given fractions of the region's sides.
func (s *Source) interpolate(fractions Point) (p Point) {
	for axis, fraction := range fractions {
		p[axis] = s.Min[axis] + fraction*(s.Max[axis]-s.Min[axis])
	}
	return p
}

// computeOddSize returns the side of the largest grid within a radius.
func computeOddSize(radiusPx, oversample float64) int {
	return max(2*int(min(radiusPx*oversample, (MaxSize+1)/2))-1, 1)
}

// computeRelativeError returns ‖got − want‖/‖want‖.
func computeRelativeError(got []float64, want []float32) float64 {
	var difference, norm float64
	for i, value := range want {
		difference += (got[i] - float64(value)) * (got[i] - float64(value))
		norm += float64(value) * float64(value)
	}
	return math.Sqrt(difference / norm)
}
