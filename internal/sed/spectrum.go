package sed

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
)

// readSpectrum reads a spectrum as photons per wavelength.
func readSpectrum(path string, units Units, band *Band) (Curve, error) {
	p, err := readPoints(path, fluxNames)
	if err != nil {
		return Curve{}, err
	}
	photons, err := p.Photons(units, band)
	if err != nil {
		return Curve{}, fmt.Errorf("%s: %w", path, err)
	}
	return photons, nil
}

// Photons converts a spectrum to photons per wavelength. Without a stated unit
// of wavelength, only one reading may overlap the band.
func (p Points) Photons(units Units, band *Band) (Curve, error) {
	c, err := NewCurve(p.Wavelengths, p.Values)
	if err != nil {
		return Curve{}, err
	}
	scale, err := p.resolveSpectrumScale(units)
	if err != nil {
		return Curve{}, err
	}
	if math.IsNaN(scale) {
		scales := listScales(p.comments, func(s float64) bool { return c.first()*s < band.MaxNM() && c.last()*s > band.MinNM() })
		if len(scales) == 0 {
			return Curve{}, fmt.Errorf("the spectrum spans %g to %g, which misses the band in any unit; extend it from %.6g to %.6g nm",
				c.first(), c.last(), band.MinNM(), band.MaxNM())
		}
		if len(scales) > 1 {
			return Curve{}, spectrumWavelength.ambiguous()
		}
		scale = scales[0]
	}
	power, err := spectrumFlux.resolve(spectrumFlux.findStated(p.Value), units.Flux, p.Value)
	if err != nil {
		return Curve{}, err
	}
	power = firstKnown(power, spectrumFlux.findInComments(p.comments))
	if math.IsNaN(power) {
		return Curve{}, spectrumFlux.ambiguous()
	}
	floats.Scale(scale, c.WavelengthNM)
	return c.times(func(nm float64) float64 { return math.Pow(nm, power) }), nil
}

// resolveSpectrumScale returns the length of the wavelengths' unit in nm, or NaN if neither the column nor the option gives it.
func (p Points) resolveSpectrumScale(units Units) (float64, error) {
	stated, err := p.findStatedScale(spectrumWavelength, units.Wavelength)
	if err != nil {
		return 0, err
	}
	return spectrumWavelength.resolve(stated, units.Wavelength, p.Wavelength)
}

// ReadRangeNM returns the range of a spectrum's file, or zero if it cannot be read or nothing states its unit.
func ReadRangeNM(path string, units Units) [2]float64 {
	p, errRead := readPoints(path, fluxNames)
	c, errCurve := NewCurve(p.Wavelengths, p.Values)
	if errRead != nil || errCurve != nil {
		return [2]float64{}
	}
	scale, _ := p.resolveSpectrumScale(units)
	scale = firstKnown(scale, spectrumWavelength.findInComments(p.comments), 0)
	return [2]float64{scale * c.first(), scale * c.last()}
}

// times returns the curve times a smooth function, with points added where its own are far apart.
func (c Curve) times(f func(nm float64) float64) Curve {
	const step = 0.005
	product := Curve{make([]float64, 0, len(c.Values)), make([]float64, 0, len(c.Values))}
	add := func(nm, value float64) {
		product.WavelengthNM, product.Values = append(product.WavelengthNM, nm), append(product.Values, value*f(nm))
	}
	for i, nm := range c.WavelengthNM {
		if i > 0 && nm > c.WavelengthNM[i-1]*(1+step) {
			between, segment := lattice(c.WavelengthNM[i-1], nm, step), cursor{c, i}
			for _, at := range between[1 : len(between)-1] {
				add(at, segment.at(at))
			}
		}
		add(nm, c.Values[i])
	}
	return product
}

// ReadSED returns the SED of a spectrum's file.
func (b *Band) ReadSED(path string, units Units) ([]float32, error) {
	photons, err := readSpectrum(path, units, b)
	if err != nil {
		return nil, err
	}
	fractions, err := b.BinSpectrum(photons)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return fractions, nil
}
