package sed

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca/options"
)

// vegaAB is Vega's AB magnitude by wavelength, fitted to the CALSPEC model
// alpha_lyr_mod_001. Broad bands come within about 0.01 mag of it.
var vegaAB = Curve{
	WavelengthNM: []float64{
		150, 200, 250, 300, 340, 365, 375, 385, 400, 420, 450, 500,
		550, 600, 700, 800, 840, 880, 920, 1000, 1200, 1500, 1800, 2200, 2600,
	},
	Values: []float64{
		2.42, 1.81, 1.76, 1.35, 1.17, 1.13, 0.84, 0.12, -0.10, -0.15, -0.14, -0.03,
		0.01, 0.13, 0.31, 0.45, 0.53, 0.53, 0.49, 0.59, 0.87, 1.25, 1.54, 1.91, 2.23, // the last is extrapolated
	},
}

// VegaRangeNM returns the range in which the Vega system is known.
func VegaRangeNM() [2]float64 { return [2]float64{vegaAB.first(), vegaAB.last()} }

// standard returns the photons of a source of magnitude 0 in every filter.
func standard(system string, minNM, maxNM float64) (Curve, error) {
	switch strings.ToLower(system) {
	case "ab":
		return tabulate(minNM, maxNM, func(nm float64) float64 { return 1 / nm }), nil
	case "vega":
		magnitude := cursor{Curve: vegaAB}
		return tabulate(vegaAB.first(), vegaAB.last(), func(nm float64) float64 {
			magnitude.seek(nm)
			return math.Pow(10, -0.4*magnitude.at(nm)) / nm
		}), nil
	}
	return Curve{}, errors.New("the colour's zero point is ambiguous; pass SEDOptions.MagSystem=ab or vega")
}

// sequenceBuilder collects the spectra of a colour system.
type sequenceBuilder struct {
	band     *Band
	filters  [2]*Band
	zero     float64
	sequence []member // by increasing colour
}

type member struct {
	colour    float64
	fractions []float32
	photons   Curve
}

// NewColours prepares the colour filters[0] − filters[1] in the system "ab" or
// "vega". The sequence is the templates or, if that is nil, black bodies.
func NewColours(band *Band, filters [2]*Band, system string, templates *Templates) (*options.ColourSystem, error) {
	c := &sequenceBuilder{band: band, filters: filters}
	minNM, maxNM := math.Inf(1), 0.0
	for _, b := range []*Band{band, filters[0], filters[1]} {
		minNM, maxNM = min(minNM, b.throughput.first()), max(maxNM, b.throughput.last())
	}
	zero, err := standard(system, minNM, maxNM)
	if err != nil {
		return nil, err
	}
	if c.zero, err = c.colour(zero); err != nil {
		return nil, fmt.Errorf("the Vega system is known from %g to %g nm; convert the colour to AB", zero.first(), zero.last())
	}
	if templates == nil {
		err = c.addBlackbodies(minNM, maxNM)
	} else {
		err = templates.each(band, c.add)
	}
	if err != nil {
		return nil, err
	}
	c.sort()
	result := &options.ColourSystem{
		Filters: [2]options.Curve{filters[0].Throughput(), filters[1].Throughput()}, MagSystem: strings.ToLower(system), HasTemplates: templates != nil,
		Range: [2]float64{c.sequence[0].colour, c.sequence[len(c.sequence)-1].colour}, WavelengthNM: band.NodesNM,
	}
	ends := [2]Curve{c.sequence[0].photons, c.sequence[len(c.sequence)-1].photons}
	if err := errors.Join(c.addTilts(ends[0], -1), c.addTilts(ends[1], 1)); err != nil {
		return nil, err
	}
	const minSpan = 0.1
	if c.sort(); c.sequence[len(c.sequence)-1].colour-c.sequence[0].colour < minSpan {
		return nil, errors.New("the colour's two filters are nearly the same; give two different curves")
	}
	for _, m := range c.sequence {
		result.Colours, result.SEDs = append(result.Colours, m.colour), append(result.SEDs, m.fractions)
	}
	return result, nil
}

func (c *sequenceBuilder) sort() {
	slices.SortStableFunc(c.sequence, func(a, b member) int { return cmp.Compare(a.colour, b.colour) })
}

func (c *sequenceBuilder) colour(photons Curve) (float64, error) {
	first, err := c.filters[0].detect(photons)
	if err != nil {
		return 0, fmt.Errorf("in the colour's first filter, %w", err)
	}
	second, err := c.filters[1].detect(photons)
	if err != nil {
		return 0, fmt.Errorf("in the colour's second filter, %w", err)
	}
	return -2.5*math.Log10(floats.Sum(first)/floats.Sum(second)) - c.zero, nil
}

func (c *sequenceBuilder) add(photons Curve) (err error) {
	m := member{photons: photons}
	if m.colour, err = c.colour(photons); err == nil {
		m.fractions, err = c.band.BinSpectrum(photons)
	}
	c.sequence = append(c.sequence, m)
	return err
}

// addBlackbodies steps evenly in 1/T, in which colour is nearly linear.
func (c *sequenceBuilder) addBlackbodies(minNM, maxNM float64) error {
	const steps, minKelvin = 60, 1500.0
	for i := 1; i <= steps; i++ {
		kelvin := minKelvin * steps / float64(i)
		planck := func(nm float64) float64 { return math.Exp(logPlanck(nm, kelvin)) }
		if err := c.add(tabulate(minNM, maxNM, planck)); err != nil {
			return err
		}
	}
	return nil
}

// addTilts goes on from an end of the sequence, towards larger or smaller
// colours, by tilting its spectrum with powers of λ. Noise and dust put stars there.
func (c *sequenceBuilder) addTilts(end Curve, direction float64) error {
	const steps, powerStep = 12, 0.5
	if c.filters[0].MinNM()+c.filters[0].MaxNM() > c.filters[1].MinNM()+c.filters[1].MaxNM() {
		direction = -direction
	}
	for i := 1; i <= steps; i++ {
		power := direction * powerStep * float64(i)
		if err := c.add(end.times(func(nm float64) float64 { return math.Pow(nm, power) })); err != nil {
			return err
		}
	}
	return nil
}

func blend(a, b []float32, t float64) []float32 {
	fractions := make([]float32, len(a))
	for v := range fractions {
		fractions[v] = float32((1-t)*float64(a[v]) + t*float64(b[v]))
	}
	return fractions
}
