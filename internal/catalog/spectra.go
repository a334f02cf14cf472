package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/sed"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
)

// The columns that are used when the options give only a bandpass.
var (
	colourNames      = []string{"COLOUR", "COLOR"}
	typeNames        = []string{"SPECTRAL_TYPE", "SPTYPE", "SP_TYPE"}
	temperatureNames = []string{"TEMPERATURE", "TEFF"}
	spectrumNames    = []string{"SPECTRUM"}
)

func listSEDColumns(o options.SEDOptions) []string {
	return slices.Concat([]string{o.SED, o.SpectralType, o.Temperature, o.Colour}, strings.Split(o.Colour, "-"),
		colourNames, typeNames, temperatureNames, spectrumNames)
}

// emptyCellError says which value a row lacks. A fit gives that star the mean SED of the others.
type emptyCellError string

func (e emptyCellError) Error() string { return string(e) }

// noSEDError is the reason why one row's value gives no SED. A fit drops only that star.
type noSEDError string

func (e noSEDError) Error() string { return string(e) }

// sedReader returns a row's photon fractions.
type sedReader func(*table.Row) ([]float32, error)

// Spectra builds SEDs from the options.
type Spectra struct {
	options   options.SEDOptions
	band      *sed.Band
	filters   []*sed.Band
	units     sed.Units
	templates *sed.Templates
	colours   *options.ColourSystem
}

// NewSpectra validates the options and reads the bandpass and the templates.
func NewSpectra(o options.SEDOptions) (s *Spectra, err error) {
	s = &Spectra{options: o, units: sed.Units{Wavelength: o.SEDUnit, Flux: o.FluxUnit}}
	if given := slices.DeleteFunc([]string{o.SED, o.SpectralType, o.Temperature, o.Colour}, func(v string) bool { return v == "" }); len(given) > 1 {
		return nil, errors.New("SEDOptions.SED, SEDOptions.SpectralType, SEDOptions.Temperature and SEDOptions.Colour each give the SED; pass one of them")
	}
	if o.Bandpass == "" && o.Passband == nil {
		return nil, errors.New("an SED needs the band's throughput; pass SEDOptions.Bandpass=FILE, or SEDOptions.Bandpass=MIN:MAX in nm for a flat one")
	}
	var spectraNM [2]float64
	switch {
	case o.Templates != "":
		s.templates, err = sed.OpenTemplates(o.Templates, s.units)
		if err != nil {
			return nil, err
		}
		spectraNM = s.templates.ReadRangeNM()
	case o.SED != "":
		spectraNM = sed.ReadRangeNM(o.SED, s.units)
	case strings.EqualFold(o.MagSystem, "vega"):
		spectraNM = sed.VegaRangeNM()
	}
	names := o.Filters
	if o.Bandpass != "" {
		names = append([]string{o.Bandpass}, names...)
	}
	s.filters, err = sed.ReadBands(names, o.BandpassUnit, spectraNM)
	if err != nil {
		return nil, err
	}
	if o.Bandpass == "" {
		s.band, err = sed.NewBand(sed.Curve(o.Passband.Throughput))
	} else {
		s.band, s.filters = s.filters[0], s.filters[1:]
	}
	return s, err
}

// ReadSED returns the photon fractions of the single spectrum that the options give.
func ReadSED(o options.SEDOptions) (wavelengthNM []float64, fractions []float32, err error) {
	return ReadSEDs(o, 1, func(*options.SEDOptions, int) {})
}

// ReadSEDs returns the photon fractions of count spectra in one band, one after another. set
// stores the temperature, colour, type or file of spectrum i in the options.
func ReadSEDs(o options.SEDOptions, count int, set func(o *options.SEDOptions, i int)) (wavelengthNM []float64, fractions []float32, err error) {
	set(&o, 0)
	s, err := NewSpectra(o)
	if err != nil {
		return nil, nil, err
	}
	empty := &Table{Table: &table.Table{}}
	for i := range count {
		set(&s.options, i)
		read, err := s.newReader(empty)
		if err != nil {
			return nil, nil, err
		}
		one, _ := read(nil) // without a table, the reader is constant
		fractions = append(fractions, one...)
	}
	return s.band.NodesNM, fractions, nil
}

// ReadColours returns the colour system that the options give.
func ReadColours(o options.SEDOptions) (*options.ColourSystem, error) {
	s, err := NewSpectra(o)
	if err != nil {
		return nil, err
	}
	err = s.loadColours()
	return s.colours, err
}

// resolveSEDColumn fills in one of t's default SED columns, if o gives only a bandpass.
func resolveSEDColumn(o options.SEDOptions, t *table.Table) options.SEDOptions {
	switch {
	case cmp.Or(o.SED, o.SpectralType, o.Temperature, o.Colour) != "":
	case len(o.Filters) > 0 || getStoredColours(o) != nil && t.Column(colourNames...) != nil || t.Column(slices.Concat(spectrumNames, typeNames, temperatureNames)...) == nil:
		o.Colour = getName(t.Column(colourNames...))
	case t.Column(spectrumNames...) != nil:
		o.SED = t.Column(spectrumNames...).Name
	case t.Column(typeNames...) != nil && (o.Templates != "" || t.Column(temperatureNames...) == nil):
		o.SpectralType = t.Column(typeNames...).Name
	default:
		o.Temperature = t.Column(temperatureNames...).Name
	}
	return o
}

// newReader returns the reader of the SEDs of t's rows.
func (s *Spectra) newReader(t *Table) (sedReader, error) {
	switch o := resolveSEDColumn(s.options, t.Table); {
	case o.SED != "":
		return s.newSpectrumReader(t, o.SED)
	case o.SpectralType != "":
		return s.newTypeReader(t, o.SpectralType)
	case o.Temperature != "":
		return newNumberReader(t, "temperature", o.Temperature, s.band.Blackbody)
	case o.Colour != "":
		if err := s.loadColours(); err != nil {
			return nil, err
		}
		return newNumberReader(t, "colour", o.Colour, s.colours.ComputeSED)
	}
	return nil, errors.New("SEDOptions.Bandpass needs spectra to go with it; pass SEDOptions.SED, SEDOptions.SpectralType, SEDOptions.Temperature or SEDOptions.Colour")
}

// newConstantReader gives every row the same SED.
func newConstantReader(fractions []float32, err error) (sedReader, error) {
	return func(*table.Row) ([]float32, error) { return fractions, nil }, err
}

// appendColumnHint lists t's columns in the error of a value that may be a misspelt column name.
func appendColumnHint(t *Table, value string, err error) error {
	if err == nil || len(t.Columns) == 0 {
		return err
	}
	return fmt.Errorf("%w; nor is %s a column of %s, which has %s", err, value, t.Name, t.Names())
}

// loadColours builds the colour system of the options. What they leave out comes from their Passband.
func (s *Spectra) loadColours() (err error) {
	o, stored := s.options, getStoredColours(s.options)
	var filters [2]*sed.Band
	var errs [2]error
	switch {
	case s.colours != nil:
		return nil
	case len(o.Filters) == 2:
		filters = [2]*sed.Band(s.filters)
	case len(o.Filters) != 0 || stored == nil:
		return errors.New("a colour A-B needs its two filter curves; pass SEDOptions.Filters=A,B")
	case o.Templates == "" && strings.EqualFold(cmp.Or(o.MagSystem, stored.MagSystem), stored.MagSystem) &&
		reflect.DeepEqual(s.band.Throughput(), o.Passband.Throughput):
		s.colours = stored
		return nil
	case stored.HasTemplates && o.Templates == "":
		return errors.New("the model's colours follow templates, which another bandpass or zero point needs again; pass SEDOptions.Templates")
	default:
		o.MagSystem = cmp.Or(o.MagSystem, stored.MagSystem)
		for i, curve := range stored.Filters {
			filters[i], errs[i] = sed.NewBand(sed.Curve(curve))
		}
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	s.colours, err = sed.NewColours(s.band, filters, o.MagSystem, s.templates)
	return err
}

func getStoredColours(o options.SEDOptions) *options.ColourSystem {
	return cmp.Or(o.Passband, &options.Passband{}).Colours
}

// Passband returns the bandpass, with the colour system if the options give one.
func (s *Spectra) Passband() (p *options.Passband, err error) {
	if len(s.options.Filters) > 0 && s.options.MagSystem != "" {
		err = s.loadColours()
	}
	return &options.Passband{Throughput: s.band.Throughput(), Colours: s.colours}, err
}

// newNumberReader reads a quantity that is a column, the difference of two, or one number.
func newNumberReader(t *Table, noun, name string, computeSED func(float64) ([]float32, error)) (sedReader, error) {
	first, second := t.Column(name), (*table.Column)(nil)
	for i, letter := range name {
		if a, b := t.Column(name[:i]), t.Column(name[i+1:]); letter == '-' && first == nil && a != nil && b != nil {
			first, second = a, b
		}
	}
	if first == nil {
		value, err := strconv.ParseFloat(name, 64)
		if err != nil {
			return nil, appendColumnHint(t, name, fmt.Errorf("the %s %s is not a number", noun, name))
		}
		return newConstantReader(computeSED(value))
	}
	return func(row *table.Row) ([]float32, error) {
		value := row.Float(first)
		if second != nil {
			const maxMagnitude = 90 // catalogues write ±99 for a missing magnitude
			other := row.Float(second)
			value -= other
			if math.Abs(other) > maxMagnitude || math.Abs(value+other) > maxMagnitude {
				value = math.NaN()
			}
		}
		if math.IsNaN(value) {
			return nil, emptyCellError("no " + noun)
		}
		result, err := computeSED(value)
		if err != nil {
			return nil, noSEDError(noun + " out of range")
		}
		return result, nil
	}, nil
}

func (s *Spectra) newTypeReader(t *Table, name string) (sedReader, error) {
	if s.templates == nil {
		return nil, errors.New("a spectral type needs spectra; pass SEDOptions.Templates with a directory of files named like g5v.fits")
	}
	column := t.Column(name)
	if column == nil {
		fractions, err := s.templates.ComputeSED(s.band, name)
		if errors.Is(err, sed.ErrNoTemplate) {
			err = appendColumnHint(t, name, err)
		}
		return newConstantReader(fractions, err)
	}
	return newCachedReader(column, "no spectral type", func(name string) ([]float32, error) {
		fractions, err := s.templates.ComputeSED(s.band, name)
		if errors.Is(err, sed.ErrNoTemplate) {
			err = noSEDError(err.Error())
		}
		return fractions, err
	}), nil
}

// newCachedReader computes the SED of each distinct value of a text column once.
func newCachedReader(column *table.Column, ifEmpty emptyCellError, computeSED func(string) ([]float32, error)) sedReader {
	const maxCacheSize = 10_000
	cache := map[string][]float32{}
	return func(row *table.Row) (result []float32, err error) {
		text := row.Text(column)
		if text == "" {
			return nil, ifEmpty
		}
		if cache[text] != nil {
			return cache[text], nil
		}
		result, err = computeSED(text)
		if len(cache) < maxCacheSize {
			cache[text] = result
		}
		return result, err
	}
}

func (s *Spectra) newSpectrumReader(t *Table, name string) (sedReader, error) {
	column := t.Column(name)
	switch {
	case column == nil:
		fractions, err := s.band.ReadSED(name, s.units)
		if errors.Is(err, fs.ErrNotExist) {
			err = appendColumnHint(t, name, err)
		}
		return newConstantReader(fractions, err)
	case column.Count == 1:
		return newCachedReader(column, "no spectrum", func(name string) ([]float32, error) {
			return s.band.ReadSED(resolvePath(t.file, name), s.units)
		}), nil
	}
	points, perRow, err := findWavelengths(t, column)
	if err != nil {
		return nil, err
	}
	return func(row *table.Row) ([]float32, error) {
		points.Values = table.Floats[float64](row, column)
		if perRow {
			points.Wavelengths = table.Floats[float64](row, points.Wavelength)
		}
		photons, err := points.Photons(s.units, s.band)
		if err != nil {
			return nil, err
		}
		return s.band.BinSpectrum(photons)
	}, nil
}

// findWavelengths finds the wavelengths of a column of spectra: in each row (perRow), or in another table.
func findWavelengths(t *Table, spectra *table.Column) (points sed.Points, perRow bool, err error) {
	points = sed.Points{Value: spectra, Wavelength: t.Column(sed.WavelengthNames...)}
	if points.Wavelength != nil {
		return points, true, nil
	}
	for _, other := range t.file.Tables {
		points.Wavelength = other.Column(sed.WavelengthNames...)
		if points.Wavelength != nil {
			err = other.Each(func(row *table.Row) error {
				points.Wavelengths = append(points.Wavelengths, table.Floats[float64](row, points.Wavelength)...)
				return nil
			})
			return points, false, err
		}
	}
	return points, false, fmt.Errorf("%s: the spectra in %s have no wavelengths; add a column or a table WAVELENGTH", t.Name, spectra.Name)
}
