package sim

import (
	"math"
	"math/rand/v2"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// Mosaic is a grid of chips of Detector.Pixels a side, numbered from 1 along the rows, each with
// a TPV WCS. The zero value is a single detector without a WCS.
type Mosaic struct {
	Columns, Rows int
	GapPixels     float64
	// AngleDeg turns the camera on the sky. At 0, x runs west and y north on the first chip.
	AngleDeg float64
	// TurnedChips turns each chip by 90° more than the one before.
	TurnedChips bool
	// Distortion is k in s = f·(1 + k·|f|²), from the focal plane f to the sky s, with |f| = 1 in the corners. It needs Seeing.
	Distortion float64
	// HeightNM is the rms defocus that the chips' heights cause, as a Zernike coefficient. Their tilts add half as much at their edges.
	HeightNM float64
}

// The sky position of the middle of a mosaic, in degrees.
const mosaicRA, mosaicDec = 150.0, -30.0

// linearMap is a 2×2 matrix, by rows.
type linearMap [2][2]float64

var identity = linearMap{{1, 0}, {0, 1}}

func newRotation(angleRad float64) linearMap {
	sin, cos := math.Sincos(angleRad)
	return linearMap{{cos, -sin}, {sin, cos}}
}

func (m linearMap) apply(x, y float64) (float64, float64) {
	return m[0][0]*x + m[0][1]*y, m[1][0]*x + m[1][1]*y
}

func (m linearMap) applyTransposed(x, y float64) (float64, float64) {
	return m[0][0]*x + m[1][0]*y, m[0][1]*x + m[1][1]*y
}

func (m linearMap) times(right linearMap) (product linearMap) {
	product[0][0], product[1][0] = m.apply(right[0][0], right[1][0])
	product[0][1], product[1][1] = m.apply(right[0][1], right[1][1])
	return product
}

// site is a position in the field. The field's axes are those of the first chip, without distortion.
type site struct {
	u, v      float64   // in the unit square
	toPixels  linearMap // from offsets in the field, in nominal pixels, to offsets on the chip
	defocusNM float64   // of the chip's surface
}

// chip is one detector of a mosaic.
type chip struct {
	star.Chip
	x, y                 float64   // its centre in the focal plane, in pixels from the middle
	turn                 linearMap // from its pixels to the focal plane
	height, tiltX, tiltY float64   // in nm of defocus, the tilts at its edges
}

// focalPlane maps pixels to the field.
type focalPlane struct {
	chips      []chip    // nil for a single detector
	chipPixels float64   // the side of a chip
	sidePixels float64   // the side of the unit square
	distortion float64   // k, per squared pixel
	toSky      linearMap // from the field to east and north
}

func newFocalPlane(s *Setup, random *rand.Rand) (*focalPlane, error) {
	m, pixels := s.Mosaic, float64(s.Detector.Pixels)
	f := &focalPlane{chipPixels: pixels, sidePixels: pixels}
	if m.Columns == 0 {
		return f, nil
	}
	pitch := pixels + m.GapPixels
	width, height := pitch*float64(m.Columns)-m.GapPixels, pitch*float64(m.Rows)-m.GapPixels
	f.sidePixels, f.distortion = max(width, height), m.Distortion*4/(width*width+height*height)
	f.toSky = newRotation(m.AngleDeg * math.Pi / 180).times(linearMap{{-1, 0}, {0, 1}})
	for i := range m.Columns * m.Rows {
		c := chip{x: pitch*float64(i%m.Columns) + (pixels-width)/2, y: pitch*float64(i/m.Columns) + (pixels-height)/2, turn: identity}
		c.height, c.tiltX, c.tiltY = m.HeightNM*random.NormFloat64(), m.HeightNM/2*random.NormFloat64(), m.HeightNM/2*random.NormFloat64()
		for turns := i % 4; turns > 0 && m.TurnedChips; turns-- {
			c.turn = c.turn.times(linearMap{{0, -1}, {1, 0}})
		}
		solution, err := wcs.Parse(f.encodeWCS(c, s.Detector.PixelScaleArcsec/3600))
		if err != nil {
			return nil, err
		}
		c.Chip = star.Chip{ID: i + 1, Nx: s.Detector.Pixels, Ny: s.Detector.Pixels, WCS: solution}
		f.chips = append(f.chips, c)
	}
	return f, nil
}

// encodeWCS writes the cubic distortion as TPV's terms 7 (x³) and 9 (xy²).
func (f *focalPlane) encodeWCS(c chip, degreesPerPixel float64) (header fits.Header) {
	axisX, axisY := c.turn.applyTransposed(-c.x, -c.y) // the optical axis, from the chip's centre
	cd, cubic := f.toSky.times(c.turn), f.distortion/(degreesPerPixel*degreesPerPixel)
	for i, axis := range []string{"1", "2"} {
		header.Add("CTYPE"+axis, [...]string{"RA---TPV", "DEC--TPV"}[i], "")
		header.Add("CRVAL"+axis, [...]float64{mosaicRA, mosaicDec}[i], "")
		header.Add("CRPIX"+axis, (f.chipPixels+1)/2+[...]float64{axisX, axisY}[i], "")
		header.Add("CD"+axis+"_1", degreesPerPixel*cd[i][0], "")
		header.Add("CD"+axis+"_2", degreesPerPixel*cd[i][1], "")
		header.Add("PV"+axis+"_1", 1.0, "")
		header.Add("PV"+axis+"_7", cubic, "")
		header.Add("PV"+axis+"_9", cubic, "")
	}
	return header
}

// locate returns the site of a pixel. Chip 0 is a single detector, or the first chip.
func (f *focalPlane) locate(chipID int, x, y float64) site {
	if f.chips == nil {
		return site{u: (x - 0.5) / f.sidePixels, v: (y - 0.5) / f.sidePixels, toPixels: identity}
	}
	c := &f.chips[max(chipID, 1)-1]
	dx, dy := x-(f.chipPixels+1)/2, y-(f.chipPixels+1)/2
	fx, fy := c.turn.apply(dx, dy)
	fx, fy = fx+c.x, fy+c.y
	// ∂s/∂f = a·I + 2k·f·fᵀ with a = 1 + k|f|², whose inverse is (I − b·f·fᵀ)/a with b = 2k/(3a − 2).
	a := 1 + f.distortion*(fx*fx+fy*fy)
	b := 2 * f.distortion / (3*a - 2)
	undistort := linearMap{{(1 - b*fx*fx) / a, -b * fx * fy / a}, {-b * fx * fy / a, (1 - b*fy*fy) / a}}
	unturn := linearMap{{c.turn[0][0], c.turn[1][0]}, {c.turn[0][1], c.turn[1][1]}}
	return site{
		u: 0.5 + fx/f.sidePixels, v: 0.5 + fy/f.sidePixels, toPixels: unturn.times(undistort),
		defocusNM: c.height + 2*(c.tiltX*dx+c.tiltY*dy)/f.chipPixels,
	}
}

// findZenith returns the unit vector towards the zenith in the field. The angle runs
// from north through east on a mosaic, and from +x towards +y on a detector without a WCS.
func (f *focalPlane) findZenith(parallacticDeg float64) (x, y float64) {
	sin, cos := math.Sincos(parallacticDeg * math.Pi / 180)
	if f.chips == nil {
		return cos, sin
	}
	return f.toSky.applyTransposed(sin, cos)
}
