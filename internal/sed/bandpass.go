package sed

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca/internal/table"
)

// The range in which the mean wavelength of a bandpass without a stated unit must lie.
const minBandNM, maxBandNM = 120, 30_000

// ReadBands reads throughput curves, or makes flat ones of MIN:MAX in nm. The unit serves those that
// state none; if all state one, it must agree with them. Without either, only one unit may put a curve in
// the range of stellar images, and within spectraNM, the range of the spectra, unless that is zero.
func ReadBands(names []string, unit string, spectraNM [2]float64) ([]*Band, error) {
	option, err := bandWavelength.parseOption(unit)
	if err != nil {
		return nil, err
	}
	var bands []*Band
	var errConflict error
	isOptionUsed := false
	for _, name := range names {
		p, err := readThroughput(name)
		if err != nil {
			return nil, err
		}
		stated, err := p.findStatedScale(bandWavelength, unit)
		if err == nil {
			var band *Band
			band, err = p.newBand(firstKnown(stated, option), spectraNM)
			bands = append(bands, band)
		}
		if err != nil {
			return nil, fmt.Errorf("bandpass %s: %w", name, err)
		}
		isOptionUsed = isOptionUsed || math.IsNaN(stated)
		if err := bandWavelength.checkAgreement(stated, unit, p.Wavelength); err != nil {
			errConflict = cmp.Or(errConflict, fmt.Errorf("bandpass %s: %w", name, err))
		}
	}
	if isOptionUsed {
		return bands, nil
	}
	return bands, errConflict
}

func readThroughput(name string) (Points, error) {
	from, to, _ := strings.Cut(name, ":")
	blue, errBlue := strconv.ParseFloat(from, 64)
	red, errRed := strconv.ParseFloat(to, 64)
	if errBlue == nil && errRed == nil {
		return Points{Wavelengths: []float64{blue, red}, Values: []float64{1, 1}, Wavelength: &table.Column{Unit: "nm"}}, nil
	}
	p, err := readPoints(name, throughputNames)
	clearFiller(p.Values)
	return p, err
}

// clearFiller zeroes the 99.99 with which Gaia's tables mark an undefined throughput. It is a
// filler only beside fractions: in a curve of percentages it is a value.
func clearFiller(values []float64) {
	const filler, maxFraction = 99.99, 1.5
	isFiller := func(value float64) bool { return math.Abs(value-filler) < 1e-4 }
	others := slices.DeleteFunc(slices.Clone(values), func(value float64) bool { return isFiller(value) || !(value > 0) })
	if len(others) == 0 || slices.Max(others) > maxFraction {
		return
	}
	for i, value := range values {
		if isFiller(value) {
			values[i] = 0
		}
	}
}

// newBand takes the length of the wavelengths' unit in nm, or NaN to infer it.
func (p Points) newBand(scale float64, spectraNM [2]float64) (*Band, error) {
	c, err := NewCurve(p.Wavelengths, p.Values)
	if err != nil {
		return nil, err
	}
	if math.IsNaN(scale) {
		mean := floats.Dot(c.WavelengthNM, c.Values) / floats.Sum(c.Values)
		scales := listScales(p.comments, func(s float64) bool { return mean*s > minBandNM && mean*s < maxBandNM })
		if len(scales) > 1 {
			scales = slices.DeleteFunc(scales, func(s float64) bool { return mean*s < spectraNM[0] || mean*s > spectraNM[1] })
		}
		if len(scales) != 1 {
			return nil, bandWavelength.ambiguous()
		}
		scale = scales[0]
	}
	floats.Scale(scale, c.WavelengthNM)
	return NewBand(c)
}
