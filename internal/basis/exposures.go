package basis

import (
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// The names of the terms of a series.
const (
	ExposureTerm      = "exposure"       // constant over the field
	ExposureFieldTerm = "exposure-field" // of mean zero over the field
)

// Exposures are the functions of a series' modes of change. In exposure e, function (r, j) is
//
//	Scales_r · Coefficients_er · pattern_j(position).
type Exposures struct {
	// Coefficients has a row for each exposure, from 1, and a column for each mode. Each column has unit
	// variance. Any other exposure has zero coefficients, but an only row serves them all.
	Coefficients [][]float64
	Scales       []float64 // by mode
	// Patterns are combinations of harmonics, one in each row of their Weights. Nil stands for the one pattern 1.
	Patterns *Harmonics
	// ErrorFactors has, during a fit, a factor F of the covariance FᵀF of each exposure's coefficients.
	ErrorFactors []linalg.Mat[float64] `json:"-"`
}

// newExposureDefinition returns a definition that builds nothing: the coefficients come from the stars' residuals.
func newExposureDefinition(name string, degree int) Definition {
	return Definition{Name: name, Degree: degree, Zero: func() Basis { return new(Exposures) }, Build: func([]Covariates) Basis { return nil }}
}

// FindExposures returns the index and the basis of each of the terms that belong to a series.
func FindExposures(terms []Named) (indices []int, bases []*Exposures) {
	for i, term := range terms {
		if b, ok := term.Basis.(*Exposures); ok {
			indices, bases = append(indices, i), append(bases, b)
		}
	}
	return indices, bases
}

// PatternCount returns the number of functions of each mode. It is 0 for patterns of inconsistent shapes, as from a damaged file.
func (b *Exposures) PatternCount() int {
	if b.Patterns == nil {
		return 1
	}
	if w := b.Patterns.Weights; w.Cols == len(b.Patterns.Landmarks)+1 && w.Stride == w.Cols && w.Rows == len(w.Data)/w.Cols {
		return w.Rows
	}
	return 0
}

// Len returns the number of functions.
func (b *Exposures) Len() int { return len(b.Scales) * b.PatternCount() }

// FindExposureRow returns an exposure's row in a table of a series, if it has one. An only row serves every exposure.
func FindExposureRow(exposure, rowCount int) (row int, ok bool) {
	if rowCount == 1 {
		return 0, true
	}
	return exposure - 1, exposure >= 1 && exposure <= rowCount
}

// Evaluate stores the functions, mode by mode.
func (b *Exposures) Evaluate(dst []float64, c Covariates) {
	row, ok := FindExposureRow(c.Exposure, len(b.Coefficients))
	if len(dst) == 0 || !ok || len(b.Coefficients[row]) != len(b.Scales) {
		clear(dst)
		return
	}
	b.EvaluateDerivatives(dst, c)
	count := b.PatternCount()
	for r, coefficient := range b.Coefficients[row] {
		linalg.Scale(dst[r*count:][:count], coefficient, dst[r*count:][:count])
	}
}

// EvaluateDerivatives stores the derivative of each function by its mode's coefficient. There must be at least one.
func (b *Exposures) EvaluateDerivatives(dst []float64, c Covariates) {
	patterns := dst[:b.PatternCount()]
	patterns[0] = 1
	if b.Patterns != nil {
		b.Patterns.EvaluateAll(linalg.AsMat(patterns, 1, len(patterns)), []Point{c.Position})
	}
	for r, scale := range slices.Backward(b.Scales) { // mode 0 overwrites the patterns
		linalg.Scale(dst[r*len(patterns):][:len(patterns)], scale, patterns)
	}
}

// exposureSelection is a basis that depends on the exposure.
type exposureSelection interface {
	// SelectExposure returns the basis that has, in any exposure, the values that this one has in the given one.
	// Number 0 is an exposure that the fit has not seen.
	SelectExposure(number int) Basis
}

// SelectExposure returns the terms of one exposure of a series. They ignore Covariates.Exposure.
func SelectExposure(terms []Named, number int) []Named {
	terms = slices.Clone(terms)
	for i, term := range terms {
		if b, ok := term.Basis.(exposureSelection); ok {
			terms[i].Basis = b.SelectExposure(number)
		}
	}
	return terms
}

// SelectExposure returns the basis with only one exposure's row of coefficients.
func (b *Exposures) SelectExposure(number int) Basis {
	selected := *b
	if number >= 1 && number <= len(b.Coefficients) {
		selected.Coefficients = b.Coefficients[number-1 : number]
	}
	return &selected
}
