package lrca

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/lambdarca/lrca/internal/atomicfile"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/modelfile"
	"github.com/lambdarca/lrca/internal/uncertainty"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// Errors to test for with errors.Is.
var (
	ErrTooFewStars = star.ErrTooFewStars
	ErrOutsideBand = model.ErrOutsideBand
	ErrNoSpectrum  = model.ErrNoSpectrum
	ErrOffChips    = star.ErrOffChips
	ErrNotModel    = modelfile.ErrNotModel
	ErrNewerModel  = modelfile.ErrNewer
	ErrDamaged     = modelfile.ErrDamaged
	ErrNoColours   = errors.New("the model was fitted without colours; give SEDOptions.Filters and SEDOptions.MagSystem with the colour")
)

type (
	// StarRecord is the outcome of a fit for one star.
	StarRecord = star.Record
	// Chip is one detector of a mosaic.
	Chip = star.Chip
)

// Model is a fitted PSF. It is immutable, and safe to share between goroutines.
type Model struct {
	contents *modelfile.Contents
	// layout places the chips on the sky. It is nil for per-chip models of chips that lack a WCS.
	layout *star.Layout
	parts  []part
	series *Series // nil for one exposure
}

// part is the model of the whole field, or of one chip.
type part struct {
	*modelfile.Part
	layout     *star.Layout
	psf        func() (*model.Model, error) // prepared on first use, as is the propagator
	propagator func() (*uncertainty.Propagator, error)
}

func newModel(c *modelfile.Contents) (*Model, error) {
	layout, err := star.NewLayout(c.Chips)
	if err != nil && !c.PerChip {
		return nil, err
	}
	m := &Model{contents: c, layout: layout}
	m.series = newSeries(m)
	if c.FieldChips != nil {
		if layout, err = star.NewLayout(c.FieldChips); err != nil {
			return nil, err
		}
	}
	for i := range c.Parts {
		p := part{Part: &c.Parts[i], layout: layout}
		if err := p.Params.Check(); err != nil {
			return nil, err
		}
		if c.PerChip {
			chip := (&star.Set{Chips: c.Chips}).Chip(p.Chip)
			if p.layout, err = star.NewLayout([]Chip{chip}); err != nil {
				return nil, err
			}
		}
		p.psf = sync.OnceValues(func() (*model.Model, error) { return model.New(p.Params, 0) })
		p.propagator = sync.OnceValues(func() (*uncertainty.Propagator, error) { return newPropagator(p.psf) })
		m.parts = append(m.parts, p)
	}
	return m, nil
}

// ReadModel opens a model file of this or any earlier release.
func ReadModel(path string) (*Model, error) {
	file, err := fits.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return decodeModel(file)
}

// DecodeModel is ReadModel for the bytes of a model file.
func DecodeModel(data []byte) (*Model, error) {
	file, err := fits.Decode("model", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	return decodeModel(file)
}

func decodeModel(file *fits.File) (*Model, error) {
	contents, err := modelfile.Decode(file)
	if err != nil {
		return nil, err
	}
	m, err := newModel(contents)
	if err != nil {
		return nil, modelfile.Damaged(fmt.Errorf("%s: %w", file.Name, err))
	}
	return m, nil
}

// Write stores the model in a FITS file. A failed write leaves an existing file as it was.
func (m *Model) Write(path string) error { return atomicfile.Write(path, m.Encode) }

// Encode writes the bytes of the model's file.
func (m *Model) Encode(w io.Writer) error { return modelfile.Encode(w, m.contents) }

// Describe returns lines of text about the model, its stars and its notes.
func (m *Model) Describe() string { return m.contents.Describe() }

// Stars returns a record of every input star, in order.
func (m *Model) Stars() []StarRecord { return slices.Clone(m.contents.Stars) }

// Notes returns the fit's warnings, such as what the stars could not constrain.
func (m *Model) Notes() []string { return slices.Clone(m.contents.Notes) }

// Chips returns the detectors. On a mosaic of two or more, every target names one.
func (m *Model) Chips() []Chip { return slices.Clone(m.contents.Chips) }

// BandNM returns the wavelengths that the model covers, or zeros if its stars had no SEDs.
func (m *Model) BandNM() (blue, red float64) {
	band := m.parts[0].Params.Band
	return band.MinNM, band.MaxNM
}

// WavelengthNM returns the nodes of the stars' SEDs, or nil if they had none.
func (m *Model) WavelengthNM() []float64 { return slices.Clone(m.contents.WavelengthNM) }

// Passband returns the bandpass and the colour system of the stars' SEDs, or nil if they were given
// as photon fractions. As SEDOptions.Passband, it lets other sources get their SEDs in the same way.
func (m *Model) Passband() *options.Passband { return m.contents.Passband }

// Locate returns the target that sees a sky position in degrees, with no wavelength or SED.
// In a series, ask the exposure's own model, from [Series.Model].
func (m *Model) Locate(ra, dec float64) (t Target, err error) {
	if m, err = selectSky(m, 0); err != nil {
		return t, err
	}
	if m.layout == nil {
		return t, errors.New("a chip has no WCS to convert RA and DEC; give CHIP, X and Y")
	}
	t.Chip, t.X, t.Y, err = m.layout.Locate(ra, dec)
	return t, err
}

// Jacobian returns {{∂u/∂x, ∂u/∂y}, {∂v/∂x, ∂v/∂y}} at a target, for u west and v north in
// arcseconds. Without a WCS it is the pixel scale, and ok is false if that too is unknown.
func (m *Model) Jacobian(t Target) (jacobian [2][2]float64, ok bool) {
	m, err := selectSky(m, t.Exposure)
	if err != nil {
		return jacobian, false
	}
	if p, err := m.part(t.Chip); err == nil {
		if jacobian, ok = cmp.Or(m.layout, p.layout).Jacobian(t.Chip, t.X, t.Y); ok {
			return jacobian, true
		}
	}
	scale := m.contents.PixelScaleArcsec
	return [2][2]float64{{scale, 0}, {0, scale}}, scale > 0
}

// part returns the model that serves a chip.
func (m *Model) part(chip int) (*part, error) {
	if len(m.contents.Chips) < 2 || !m.contents.PerChip {
		return &m.parts[0], nil
	}
	if i := slices.IndexFunc(m.parts, func(p part) bool { return p.Chip == chip }); i >= 0 {
		return &m.parts[i], nil
	}
	fitted := make([]int, len(m.parts))
	for i, p := range m.parts {
		fitted[i] = p.Chip
	}
	return nil, fmt.Errorf("chip %d has no model; the fitted chips are %v", chip, fitted)
}
