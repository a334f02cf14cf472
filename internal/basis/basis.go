// Package basis holds the functions of a star's covariates that multiply the PSF's modes:
//
//	PSF(c, λ) = Σ_terms Σ_j basis_j(c) · mode_j(λ)
//
// Every model has [Harmonics] of field position. [Definitions] lists the further terms.
package basis

import (
	"encoding/json/v2"
	"fmt"
	"slices"
)

// Covariates are what a PSF depends on besides wavelength.
type Covariates struct {
	Position       Point
	Chip, Exposure int
	Flux           float64 // in image units; 0 is a faint source
}

// Basis is a list of functions of the covariates. It is immutable.
type Basis interface {
	Len() int
	// Evaluate stores the Len values at c in dst.
	Evaluate(dst []float64, c Covariates)
}

// Named is a basis with the name of its Definition.
type Named struct {
	Name string
	Basis
}

// Definition describes a term beyond the mean PSF and its smooth variation over the field.
type Definition struct {
	Name string // identifies the term in model files
	// Zero returns a pointer to an empty basis, into which the JSON of its exported fields is decoded.
	Zero func() Basis
	// Build returns the basis for the stars, or nil if they cannot support the term.
	Build  func(stars []Covariates) Basis
	Degree int // the maximum polar degree of the term's modes
}

// Definitions lists the terms that a fit tries and a model file may hold.
var Definitions = []Definition{
	newExposureDefinition(ExposureTerm, 26), newExposureDefinition(ExposureFieldTerm, 16),
	newLocalDefinition(ChipTerm, func() Basis { return new(ChipSteps) }),
	newLocalDefinition(ShortRangeTerm, func() Basis { return new(ShortRange) }),
}

// Lookup returns the definition of a term, or nil.
func Lookup(name string) *Definition {
	if i := slices.IndexFunc(Definitions, func(d Definition) bool { return d.Name == name }); i >= 0 {
		return &Definitions[i]
	}
	return nil
}

// Encode returns the bytes that store a basis.
func Encode(b Named) ([]byte, error) { return json.Marshal(b.Basis, json.Deterministic(true)) }

// Decode is the inverse of Encode.
func Decode(name string, data []byte) (Named, error) {
	definition := Lookup(name)
	if definition == nil {
		return Named{}, fmt.Errorf("unknown term %q", name)
	}
	b := Named{name, definition.Zero()}
	return b, json.Unmarshal(data, b.Basis)
}
