package model

import "github.com/lambdarca/lrca/star"

// The statuses of stars that were not dropped. Any other status is the reason for dropping one.
const (
	StatusUsed     = "used"
	StatusReserved = "reserved"
)

// CrowdedKey names the Setting that says whether the fit subtracted the stars' neighbours.
const CrowdedKey = "CROWDED"

// Record is what a fit found besides the PSF. Drawing does not depend on it.
type Record struct {
	Stars    []StarRecord // one per input star, in order
	Settings []Setting    // what was learned or chosen, beyond Params
	Notes    []string     // what the data could not constrain, and other things to know
	// Zernikes is the wavefront of a fit with a pupil, or nil.
	Zernikes *Zernikes
	Modes    []Mode // of a series
}

// Mode is one way in which the exposures of a series differ.
type Mode struct {
	Name         string    `json:"name"`
	Unit         string    `json:"unit"`
	Coefficients []float64 `json:"coefficients"` // by exposure
}

// StarRecord is the outcome for one input star.
type StarRecord = star.Record

// Setting is one named value, stored as a FITS header card.
type Setting struct {
	Key     string // at most 8 characters
	Value   any    // float64, int, bool or string
	Comment string
}

// Zernikes is a wavefront that varies over the field.
type Zernikes struct {
	Noll []int // the index of each term
	// CoefficientsNM has, for each term, the factor of each harmonic of Params.Field, in nm rms.
	CoefficientsNM [][]float64
}
