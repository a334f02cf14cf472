package star

import (
	"math"

	"github.com/lambdarca/lrca/wcs"
)

// gapFraction is how far off a chip, as a fraction of its longer side, a position
// still belongs to it. It covers the gaps of a mosaic.
const gapFraction = 0.1

// Footprint is the region of sky that a chip sees.
type Footprint struct {
	chip              Chip
	centre            wcs.Direction
	maxDistanceArcsec float64 // beyond this distance from the centre, nothing is near the chip
	gapPx             float64
}

// NewFootprint needs a chip with a WCS. One of unknown size has no bounds.
func NewFootprint(chip Chip) Footprint {
	f := Footprint{chip, chip.WCS.Direction(chip.Centre()), math.Inf(1), math.Inf(1)}
	if chip.Nx > 0 && chip.Ny > 0 {
		f.maxDistanceArcsec = 2 * f.centre.ChordArcsec(chip.WCS.Direction(0, 0))
		f.gapPx = gapFraction * float64(max(chip.Nx, chip.Ny))
	}
	return f
}

// Pixel returns the position of a direction, and how many pixels it lies off
// the chip: negative inside, and +Inf beyond the gap around it.
func (f Footprint) Pixel(d wcs.Direction) (x, y, outside float64) {
	if d.ChordArcsec(f.centre) <= f.maxDistanceArcsec {
		midX, midY := f.chip.Centre()
		x, y = f.chip.WCS.Pixel(d, midX, midY)
		outside = max(math.Abs(x-midX)-float64(f.chip.Nx)/2, math.Abs(y-midY)-float64(f.chip.Ny)/2)
		if outside <= f.gapPx {
			return x, y, outside
		}
	}
	return math.NaN(), math.NaN(), math.Inf(1)
}
