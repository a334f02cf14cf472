package star

import (
	"cmp"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/sed"
	"github.com/lambdarca/lrca/options"
)

// The tables of a passband, in star and model files.
const (
	bandpassTable = "BANDPASS"
	filterTable   = "FILTER" // numbered 1 and 2
	coloursTable  = "COLOURS"
)

// WritePassband writes the tables of a passband, unless it is nil.
func WritePassband(w *fits.Writer, p *options.Passband) {
	if p == nil {
		return
	}
	writeCurve := func(name string, c options.Curve) {
		w.Table(name, nil, fits.Numbers("WAVELENGTH", c.WavelengthNM).WithUnit("nm"), fits.Numbers("THROUGHPUT", c.Values))
	}
	writeCurve(bandpassTable, p.Throughput)
	c := p.Colours
	if c == nil {
		return
	}
	for i, filter := range c.Filters {
		writeCurve(fits.Nth(filterTable, i+1), filter)
	}
	var header fits.Header
	header.Add("MAGSYS", c.MagSystem, "zero point of FILTER1 - FILTER2")
	header.Add("TEMPLATE", c.HasTemplates, "the spectra are templates, not black bodies")
	header.Add("COLMIN", c.Range[0], "minimum colour of those spectra")
	header.Add("COLMAX", c.Range[1], "maximum colour")
	w.Table(coloursTable, header, fits.Numbers("COLOUR", c.Colours), fits.Numbers("SED", slices.Concat(c.SEDs...), len(c.WavelengthNM)))
}

// ReadPassband reads the passband of SEDs at the given nodes, or returns nil if the file has none.
func ReadPassband(file *fits.File, wavelengthNM []float64) (*options.Passband, error) {
	if file.Find(bandpassTable) == nil {
		return nil, nil //nolint:nilnil // A file need not have a passband.
	}
	throughput, err := readCurve(file, bandpassTable)
	p := &options.Passband{Throughput: throughput}
	if err != nil || file.Find(coloursTable) == nil {
		return p, err
	}
	table, err := file.Table(coloursTable)
	if err != nil {
		return nil, err
	}
	h := table.Header
	c := &options.ColourSystem{
		MagSystem: h.Text("MAGSYS"), HasTemplates: h.Bool("TEMPLATE"), WavelengthNM: wavelengthNM,
		Range: [2]float64{h.FloatOr("COLMIN", 0), h.FloatOr("COLMAX", 0)},
	}
	var errs [4]error
	var fractions []float32
	c.Filters[0], errs[0] = readCurve(file, fits.Nth(filterTable, 1))
	c.Filters[1], errs[1] = readCurve(file, fits.Nth(filterTable, 2))
	c.Colours, errs[2] = fits.ReadColumn[float64](table, "COLOUR")
	fractions, errs[3] = fits.ReadColumn[float32](table, "SED")
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	if len(fractions) == 0 || len(fractions) != len(c.Colours)*len(wavelengthNM) || !slices.IsSorted(c.Colours) {
		return nil, table.Errorf("expected increasing colours, each with an SED of %d values", len(wavelengthNM))
	}
	c.SEDs, p.Colours = slices.Collect(slices.Chunk(fractions, len(wavelengthNM))), c
	return p, nil
}

func readCurve(file *fits.File, name string) (options.Curve, error) {
	table, err := file.Table(name)
	if err != nil {
		return options.Curve{}, err
	}
	wavelengthNM, wavelengthErr := fits.ReadColumn[float64](table, "WAVELENGTH")
	values, err := fits.ReadColumn[float64](table, "THROUGHPUT")
	if err := cmp.Or(wavelengthErr, err); err != nil {
		return options.Curve{}, err
	}
	curve, err := sed.NewCurve(wavelengthNM, values)
	if err != nil {
		return options.Curve{}, table.Errorf("%w", err)
	}
	return options.Curve(curve), nil
}
