package lrca

import (
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

// Flags are the reasons why a target's PSF is extrapolated or undefined. Zero is none.
type Flags uint8

// The bits of Flags.
const (
	// FlagBeyondStars marks a position outside the field that the stars span. It has the PSF of the field's edge.
	FlagBeyondStars Flags = 1 << iota
	// FlagOffChip marks a position outside its chip's pixels.
	FlagOffChip
	// FlagNoPSF marks a position that is not finite, or is on a chip that has no model. It cannot be drawn.
	FlagNoPSF
)

// Flags classifies a target's position.
func (m *Model) Flags(t Target) (flags Flags) {
	if math.IsNaN(t.X+t.Y) || math.IsInf(t.X+t.Y, 0) {
		return FlagOffChip | FlagNoPSF
	}
	p, err := m.part(t.Chip)
	if err != nil {
		return FlagNoPSF
	}
	chip, err := p.layout.Chip(t.Chip)
	if err != nil {
		return FlagNoPSF
	}
	if lo, hi := getChipBounds(chip, p.Params); chip.Nx > 0 && chip.Ny > 0 && !isInside([2]float64{t.X, t.Y}, lo, hi) {
		flags |= FlagOffChip
	}
	if position, _ := p.layout.Field(t.Chip, t.X, t.Y); !isInside(position, p.Params.Field.Min, p.Params.Field.Max) {
		flags |= FlagBeyondStars
	}
	return flags
}

// Covers reports whether a target lies in the field that the stars span.
func (m *Model) Covers(t Target) bool { return m.Flags(t)&(FlagBeyondStars|FlagNoPSF) == 0 }

func isInside(p, lo, hi [2]float64) bool {
	return lo[0] <= p[0] && p[0] <= hi[0] && lo[1] <= p[1] && p[1] <= hi[1]
}

// getChipBounds returns the edges of a chip's pixels or, if its size is unknown, of the stars' field.
func getChipBounds(chip Chip, p *model.Params) (lo, hi [2]float64) {
	if chip.Nx > 0 && chip.Ny > 0 {
		return [2]float64{0.5, 0.5}, [2]float64{float64(chip.Nx) + 0.5, float64(chip.Ny) + 0.5}
	}
	lo, hi = p.Field.Min, p.Field.Max
	return lo, [2]float64{max(hi[0], lo[0]+1), max(hi[1], lo[1]+1)}
}

// listChips returns the chips of the given IDs, or all if there are none.
func listChips(m *Model, ids []int) []Chip {
	set := &star.Set{Chips: m.contents.Chips}
	if len(set.Chips) == 0 {
		set.Chips = []Chip{{}}
	}
	if len(ids) == 0 {
		return set.Chips
	}
	chips := make([]Chip, len(ids))
	for i, id := range ids {
		chips[i] = set.Chip(id)
		if id == 0 && len(set.Chips) == 1 { // a single detector also answers to 0
			chips[i] = set.Chips[0]
		}
	}
	return chips
}

// coverageTuning defines where stars leave the field uncovered.
var coverageTuning = struct {
	pointsPerSide int // of the grid that tests a chip; it resolves the fraction to a few percent
	// starsPerCell is the mean count in a cell. A point is uncovered if the 3×3 cells around it
	// are empty, which for uniform stars has the probability e⁻¹⁸, or e⁻⁸ in a corner.
	starsPerCell float64
	minFraction  float64 // a few dozen uniform stars leave less than this outside their bounding box
}{pointsPerSide: 24, starsPerCell: 2, minFraction: 0.1}

// describeCoverage returns a note if the used stars leave a large part of the given chips, or of all, uncovered.
func describeCoverage(m *Model, chipIDs []int) []string {
	selected := listChips(m, chipIDs)
	var pointCount, uncoveredCount int
	for _, p := range m.parts {
		isNearStar := newStarLookup(m, p)
		for _, chip := range selected {
			if m.contents.PerChip && chip.ID != p.Chip {
				continue
			}
			lo, hi := getChipBounds(chip, p.Params)
			n := coverageTuning.pointsPerSide
			for i := range n * n {
				x, y := lo[0]+(float64(i%n)+0.5)/float64(n)*(hi[0]-lo[0]), lo[1]+(float64(i/n)+0.5)/float64(n)*(hi[1]-lo[1])
				position, _ := p.layout.Field(chip.ID, x, y)
				if !isInside(position, p.Params.Field.Min, p.Params.Field.Max) || !isNearStar(position) {
					uncoveredCount++
				}
			}
			pointCount += n * n
		}
	}
	if fraction := float64(uncoveredCount) / float64(pointCount); fraction > coverageTuning.minFraction {
		return []string{fmt.Sprintf("The stars leave %.0f%% of the field uncovered. The PSF there is extrapolated, and beyond the outermost stars it is that of their edge.", 100*fraction)}
	}
	return nil
}

// newStarLookup returns a function that reports whether a used star of a part lies in the 3×3 cells around a field position.
func newStarLookup(m *Model, p part) func(position [2]float64) bool {
	var positions [][2]float64
	for _, s := range m.contents.Stars {
		if s.Status == model.StatusUsed && (!m.contents.PerChip || s.Chip == p.Chip) {
			position, _ := p.layout.Field(s.Chip, s.X, s.Y)
			positions = append(positions, position)
		}
	}
	lo, hi := getChipBounds(Chip{}, p.Params)
	side := math.Sqrt(coverageTuning.starsPerCell * (hi[0] - lo[0]) * (hi[1] - lo[1]) / float64(len(positions)))
	getCell := func(position [2]float64) [2]int {
		return [2]int{int((position[0] - lo[0]) / side), int((position[1] - lo[1]) / side)}
	}
	isNear := map[[2]int]bool{}
	for _, position := range positions {
		cell := getCell(position)
		for i := range 9 {
			isNear[[2]int{cell[0] + i%3 - 1, cell[1] + i/3 - 1}] = true
		}
	}
	return func(position [2]float64) bool { return isNear[getCell(position)] }
}

// IgnoredSpectrumNote is the note for a spectrum that is given to a model that does not depend on wavelength.
const IgnoredSpectrumNote = "The model is achromatic, so it ignores the wavelength or spectrum."

// IsChromatic reports whether a model's PSF depends on wavelength.
func IsChromatic(m *Model) bool {
	return slices.ContainsFunc(m.parts, func(p part) bool { return p.Params.Chromatic() })
}

func describeIgnoredSpectrum(m *Model, hasSpectrum bool) []string {
	if hasSpectrum && !IsChromatic(m) {
		return []string{IgnoredSpectrumNote}
	}
	return nil
}
