package options

import (
	"fmt"
	"slices"
)

// Curve is a function of wavelength, linear between its points.
type Curve struct {
	WavelengthNM []float64
	Values       []float64
}

// Passband is the bandpass and the colour system from which a set of stars got its SEDs.
// Star files and models store it. It must not be changed.
type Passband struct {
	Throughput Curve
	Colours    *ColourSystem // nil if no filters were given
}

// ColourSystem maps a colour to an SED along a sequence of spectra.
type ColourSystem struct {
	Filters      [2]Curve // the colour is the first magnitude less the second
	MagSystem    string   // "ab" or "vega"
	HasTemplates bool     // the spectra are templates, not black bodies
	// Range holds the colours of those spectra. The sequence continues beyond it with tilted ones.
	Range        [2]float64
	Colours      []float64   // never decreasing
	WavelengthNM []float64   // the nodes of the bandpass
	SEDs         [][]float32 // for each colour, the photon fractions at the nodes
}

// ComputeSED returns the photon fractions of a colour at WavelengthNM.
func (c *ColourSystem) ComputeSED(colour float64) ([]float32, error) {
	lowest, highest := c.Colours[0], c.Colours[len(c.Colours)-1]
	if !(colour > lowest && colour <= highest) {
		return nil, fmt.Errorf("the colour %g is beyond the range of spectra, %.2f to %.2f", colour, lowest, highest)
	}
	i, _ := slices.BinarySearch(c.Colours, colour)
	t := (colour - c.Colours[i-1]) / (c.Colours[i] - c.Colours[i-1])
	fractions := make([]float32, len(c.WavelengthNM))
	for v := range fractions {
		fractions[v] = float32((1-t)*float64(c.SEDs[i-1][v]) + t*float64(c.SEDs[i][v]))
	}
	return fractions, nil
}
