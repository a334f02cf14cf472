package star

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/wcs"
)

// ErrOffChips marks a sky position that no chip sees.
var ErrOffChips = errors.New("the position is on no chip")

// Layout places chips in one field plane. It is immutable.
//
// A single detector's field is its own pixels. A mosaic's is the sky's tangent
// plane at its middle, rotated, scaled and shifted to match the first chip at
// that chip's centre.
type Layout struct {
	chips   []Chip
	index   map[int]int // from an ID to its index in chips
	placed  []placement
	tangent wcs.Tangent
	toField wcs.Matrix
	origin  [2]float64
}

type placement struct {
	Footprint
	orientation forward.Orientation
}

// NewLayout places the chips. None at all is a single detector. Two or more each need a size and a WCS.
func NewLayout(chips []Chip) (*Layout, error) {
	if err := checkChips(chips); err != nil {
		return nil, err
	}
	if len(chips) == 0 {
		chips = []Chip{{}}
	}
	l := &Layout{chips: slices.Clone(chips), index: map[int]int{}, placed: make([]placement, len(chips))}
	var middle wcs.Direction
	for i, chip := range chips {
		l.index[chip.ID] = i
		if l.Mosaic() && (chip.WCS == nil || chip.Nx == 0 || chip.Ny == 0) {
			return nil, fmt.Errorf("chip %d lacks a size or a TAN, TPV or SIP WCS, so the %d chips cannot share one model; use FitOptions.PerChip",
				chip.ID, len(chips))
		}
		if chip.WCS != nil {
			l.placed[i].Footprint = NewFootprint(chip)
		}
		for axis := range middle {
			middle[axis] += l.placed[i].centre[axis]
		}
	}
	if l.Mosaic() {
		l.tangent = wcs.NewTangent(middle.RADec())
		if err := l.orient(); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// orient matches the field to the first chip, and finds how each chip lies in it.
func (l *Layout) orient() error {
	l.toField = wcs.Matrix{{1, 0}, {0, 1}}
	first := l.chips[0]
	midX, midY := first.Centre()
	toPixels := l.toPixels(first)
	rotation, scale := nearestOrientation(toPixels), math.Sqrt(math.Abs(wcs.Determinant(toPixels)))
	l.toField[0][0], l.toField[1][0] = rotation.Apply(scale, 0)
	l.toField[0][1], l.toField[1][1] = rotation.Apply(0, scale)
	u, v := l.project(first, midX, midY)
	l.origin = [2]float64{midX - u, midY - v}
	for i, chip := range l.chips {
		rotation := nearestOrientation(l.toPixels(chip))
		if !isFinite(rotation.AngleRad) {
			return fmt.Errorf("the WCS of chip %d does not place it beside the others; use FitOptions.PerChip", chip.ID)
		}
		for _, other := range l.placed[:i] {
			if _, _, outside := other.Pixel(l.placed[i].centre); outside < 0 {
				return fmt.Errorf("chips %d and %d overlap on the sky, so they are not of one exposure; fit exposures together with InputOptions.Series, or each by itself with FitOptions.PerChip", other.chip.ID, chip.ID)
			}
		}
		l.placed[i].orientation = forward.NewOrientation(rotation.AngleRad, rotation.Mirrored)
	}
	return nil
}

// toPixels returns the Jacobian from the field to a chip, at the chip's centre.
func (l *Layout) toPixels(chip Chip) wcs.Matrix {
	midX, midY := chip.Centre()
	return wcs.Inverse(wcs.Derivative(func(x, y float64) (u, v float64) { return l.project(chip, x, y) }, midX, midY))
}

// nearestOrientation returns the orthogonal factor of m's polar decomposition.
func nearestOrientation(m wcs.Matrix) forward.Orientation {
	mirrored := wcs.Determinant(m) < 0
	if mirrored {
		m[0][0], m[1][0] = -m[0][0], -m[1][0]
	}
	return forward.Orientation{AngleRad: math.Atan2(m[1][0]-m[0][1], m[0][0]+m[1][1]), Mirrored: mirrored}
}

func (l *Layout) project(chip Chip, x, y float64) (u, v float64) {
	u, v = l.tangent.Project(chip.WCS.Direction(x, y))
	u, v = wcs.Apply(l.toField, u, v)
	return u + l.origin[0], v + l.origin[1]
}

// Mosaic reports whether there are several chips, so that a position must name one.
func (l *Layout) Mosaic() bool { return len(l.chips) > 1 }

// Chip returns the chip with this ID. A single detector also answers to 0, and to any ID if its own is 0.
func (l *Layout) Chip(id int) (Chip, error) {
	if i, ok := l.index[id]; ok || !l.Mosaic() && (id == 0 || l.chips[0].ID == 0) {
		return l.chips[i], nil
	}
	return Chip{}, fmt.Errorf("there is no chip %d; the chips are %v", id, mapSlice(l.chips, func(c Chip) int { return c.ID }))
}

// Field returns a pixel's position in the field plane.
func (l *Layout) Field(chipID int, x, y float64) ([2]float64, error) {
	chip, err := l.Chip(chipID)
	if err == nil && l.Mosaic() {
		x, y = l.project(chip, x, y)
	}
	return [2]float64{x, y}, err
}

// Orientation returns how a chip's axes lie in the field: the zero value for the first chip.
func (l *Layout) Orientation(chipID int) forward.Orientation {
	return l.placed[l.index[chipID]].orientation
}

// Distortion returns the Jacobian from the field to a chip's pixels at a position, after the chip's Orientation, less
// the identity. It is applied to first order, so it is limited; a fit learns the rest. A single detector has none.
func (l *Layout) Distortion(chipID int, x, y float64) (e [2][2]float64) {
	const limit = 0.05
	if !l.Mosaic() {
		return e
	}
	chip, orientation := l.chips[l.index[chipID]], l.Orientation(chipID)
	// Over one pixel, forward differences are exact to 1e-6.
	u, v := l.project(chip, x, y)
	var toField wcs.Matrix
	for axis, step := range [2][2]float64{{1, 0}, {0, 1}} {
		nextU, nextV := l.project(chip, x+step[0], y+step[1])
		toField[0][axis], toField[1][axis] = orientation.Apply(nextU-u, nextV-v)
	}
	e = wcs.Inverse(toField)
	for i := range e {
		e[i][i]--
		for j, value := range e[i] {
			if e[i][j] = min(max(value, -limit), limit); !isFinite(value) {
				e[i][j] = 0
			}
		}
	}
	return e
}

// Locate returns the chip and pixel that see a sky position in degrees. A
// position in a gap goes to the nearest chip.
func (l *Layout) Locate(ra, dec float64) (chipID int, x, y float64, err error) {
	if l.chips[0].WCS == nil {
		return 0, 0, 0, errors.New("there is no WCS to convert RA and DEC; give X and Y")
	}
	direction, nearest := wcs.Towards(ra, dec), math.Inf(1)
	for _, placed := range l.placed {
		if px, py, outside := placed.Pixel(direction); outside < nearest {
			chipID, x, y, nearest = placed.chip.ID, px, py, outside
		}
	}
	if math.IsInf(nearest, 1) {
		return 0, 0, 0, fmt.Errorf("RA %.6f, DEC %.6f: %w", ra, dec, ErrOffChips)
	}
	return chipID, x, y, nil
}

// Jacobian returns {{∂u/∂x, ∂u/∂y}, {∂v/∂x, ∂v/∂y}} at a pixel, for u west and v
// north in arcseconds, and whether the chip has a WCS to give it.
func (l *Layout) Jacobian(chipID int, x, y float64) ([2][2]float64, bool) {
	chip, err := l.Chip(chipID)
	if err != nil || chip.WCS == nil {
		return wcs.Matrix{}, false
	}
	return chip.WCS.Jacobian(x, y), true
}
