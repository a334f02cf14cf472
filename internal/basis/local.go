package basis

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// The names of the terms that follow the stars' shapes more closely than the harmonics can.
const (
	ChipTerm       = "chip"
	ShortRangeTerm = "short-range"
)

// ShapeCount is the number of functions of such a term: its amplitudes in size and in the two ellipticities.
const ShapeCount = 3

// PlaneRegressorCount is the number of a chip's regressors: its offset and two tilts.
const PlaneRegressorCount = 3

// newLocalDefinition returns a definition that builds nothing: the functions come from the stars' residuals.
func newLocalDefinition(name string, zero func() Basis) Definition {
	return Definition{Name: name, Degree: 20, Zero: zero, Build: func([]Covariates) Basis { return nil }}
}

// HeldOut holds a basis's values at each star of a fit, as predicted without that star. A [Design] takes
// them in place of Evaluate's, so that a star's own noise cannot pass for a function that explains it.
type HeldOut struct {
	StarValues linalg.Mat[float64] `json:"-"`
}

func (h HeldOut) getStarValues() linalg.Mat[float64] { return h.StarValues }

// Len returns ShapeCount.
func (HeldOut) Len() int { return ShapeCount }

// ChipPlane is one chip's offset and tilt.
type ChipPlane struct {
	Chip     int
	Min, Max Point                  // bound the chip's stars; beyond them the plane keeps its value
	Factors  [ShapeCount][3]float64 // of Regressors
}

// Regressors returns 1 and the position, scaled to ±1 over the chip.
func (p *ChipPlane) Regressors(position Point) [3]float64 {
	values := [3]float64{1}
	for axis, x := range position {
		values[1+axis] = linalg.ClampScalar((2*x-p.Min[axis]-p.Max[axis])/max(p.Max[axis]-p.Min[axis], 1), -1, 1)
	}
	return values
}

// ChipSteps is a plane on each chip, and 0 on any other.
type ChipSteps struct {
	HeldOut `json:"-"`
	Planes  []ChipPlane // sorted by chip
	// ErrorFactors has, during a fit, a factor F of the covariance FᵀF of each plane's Factors.
	ErrorFactors []linalg.Mat[float64] `json:"-"`
}

// Evaluate stores the planes' values.
func (b *ChipSteps) Evaluate(dst []float64, c Covariates) {
	clear(dst)
	if i, ok := slices.BinarySearchFunc(b.Planes, c.Chip, func(p ChipPlane, chip int) int { return p.Chip - chip }); ok {
		regressors := b.Planes[i].Regressors(c.Position)
		for j, f := range b.Planes[i].Factors {
			dst[j] = f[0] + f[1]*regressors[1] + f[2]*regressors[2]
		}
	}
}

// ShortRange interpolates values on a grid over the field, so its time does not depend on the number of stars.
type ShortRange struct {
	HeldOut  `json:"-"`
	Min, Max Point
	Nodes    [2]int // along x and y
	// Values has (y, x, function) for each exposure, from 1. Any other exposure has zeros, but an only grid serves them all.
	Values [][]float32
	// ErrorFactors has, during a fit, a row for each exposure with the standard errors of the shapes
	// that its Values follow, in the units of those shapes.
	ErrorFactors []linalg.Mat[float64] `json:"-"`
}

// NodePosition returns that of node i, with x fastest.
func (b *ShortRange) NodePosition(i int) (p Point) {
	for axis, index := range [2]int{i % b.Nodes[0], i / b.Nodes[0]} {
		p[axis] = b.Min[axis] + (b.Max[axis]-b.Min[axis])*float64(index)/float64(b.Nodes[axis]-1)
	}
	return p
}

// Evaluate stores the bilinear interpolants.
func (b *ShortRange) Evaluate(dst []float64, c Covariates) {
	clear(dst)
	row, ok := FindExposureRow(c.Exposure, len(b.Values))
	if !ok || min(b.Nodes[0], b.Nodes[1]) < 2 || len(b.Values[row])/b.Nodes[0]/b.Nodes[1] != ShapeCount {
		return
	}
	var first [2]int
	var weights [2][2]float64
	for axis, x := range c.Position {
		t := linalg.ClampScalar((x-b.Min[axis])/max(b.Max[axis]-b.Min[axis], math.SmallestNonzeroFloat32), 0, 1) * float64(b.Nodes[axis]-1)
		first[axis] = max(min(int(t), b.Nodes[axis]-2), 0)
		weights[axis] = [2]float64{float64(first[axis]+1) - t, t - float64(first[axis])}
	}
	for corner := range 4 {
		values := b.Values[row][((first[1]+corner/2)*b.Nodes[0]+first[0]+corner%2)*ShapeCount:]
		for j := range dst {
			dst[j] += weights[0][corner%2] * weights[1][corner/2] * float64(values[j])
		}
	}
}

// SelectExposure returns the basis with only one exposure's grid, or none.
func (b *ShortRange) SelectExposure(number int) Basis {
	selected := *b
	selected.Values = nil
	if number >= 1 && number <= len(b.Values) {
		selected.Values = b.Values[number-1 : number]
	}
	return &selected
}
