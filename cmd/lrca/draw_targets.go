package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// positionFlags give one position.
type positionFlags struct {
	At       *[2]float64 `placeholder:"X,Y" help:"One position, in 1-based pixels."`
	Chip     *int        `placeholder:"N" help:"The chip of a mosaic that X and Y are on."`
	Sky      *[2]float64 `placeholder:"RA,DEC" help:"One position on the sky, in degrees."`
	Exposure *int        `placeholder:"N" help:"The exposure of a series, from 1."`
}

// readModel returns a file's model or, if exposure is given, that of one exposure of its series.
func readModel(path string, exposure *int) (*lrca.Model, error) {
	model, err := lrca.ReadModel(path)
	if err != nil || exposure == nil {
		return model, err
	}
	series := lrca.GetSeries(model)
	if series == nil {
		return nil, fmt.Errorf("%s is not a series; leave out --exposure", path)
	}
	if *exposure == 0 {
		return nil, errors.New("--exposure is 0; exposures are numbered from 1")
	}
	return series.Model(*exposure)
}

func (f positionFlags) given() bool { return f.At != nil || f.Sky != nil }

func (f positionFlags) target(model *lrca.Model) (lrca.Target, error) {
	switch {
	case (f.At == nil) == (f.Sky == nil):
		return lrca.Target{}, errors.New("give either --at X,Y or --sky RA,DEC")
	case f.Sky != nil:
		return model.Locate(f.Sky[0], f.Sky[1])
	}
	chip, err := resolveChip(model, f.Chip)
	return lrca.Target{X: f.At[0], Y: f.At[1], Chip: chip}, err
}

// resolveChip returns the chip of positions that do not name theirs.
func resolveChip(model *lrca.Model, flag *int) (int, error) {
	if flag != nil {
		return *flag, nil
	}
	if chips := len(model.Chips()); chips > 1 {
		return 0, fmt.Errorf("the model has %d chips; give --chip, a column CHIP, or positions on the sky", chips)
	}
	return 0, nil
}

// spectrumFlags give a wavelength or SEDs.
type spectrumFlags struct {
	Wavelength *float64           `placeholder:"NM" help:"Use one wavelength in place of an SED."`
	Spectra    options.SEDOptions `group:"Spectra" embed:""`
}

// files lists the tables of targets, and every file that their SEDs may be read from.
func (f spectrumFlags) files(tables ...string) []string {
	return catalog.ListFiles(options.Input{SEDOptions: f.Spectra}, tables)
}

// wavelengthNM returns 0 if none was given.
func (f spectrumFlags) wavelengthNM() (float64, error) {
	switch {
	case f.Wavelength == nil:
		return 0, nil
	case !(*f.Wavelength > 0):
		return 0, fmt.Errorf("--wavelength is %g; give a positive number of nm", *f.Wavelength)
	case f.Spectra.Given():
		return 0, errors.New("give --wavelength or a spectrum, not both")
	}
	return *f.Wavelength, nil
}

// setSpectrum gives a target the flags' one wavelength or SED, if they have any.
func (f spectrumFlags) setSpectrum(t *lrca.Target) (err error) {
	if t.WavelengthNM, err = f.wavelengthNM(); err == nil && f.Spectra.Given() {
		t.SED.WavelengthNM, t.SED.Photons, err = catalog.ReadSED(f.Spectra)
	}
	return err
}

// targetStream places a list of targets on a model, a chunk at a time.
type targetStream struct {
	*star.Targets
	model        *lrca.Model
	name         string  // of the list's file, if it has one
	chip         *int    // replaces the targets' own
	wavelengthNM float64 // replaces their SEDs, unless 0
	flux         float64 // of every target, if no column gives it
	inPhase      bool
	counts       targetCounts // of the last pass
}

type targetCounts struct{ dropped, noPSF, offChip, beyondStars int }

// chunk is consecutive targets, or one row without a PSF, which has none.
type chunk struct {
	first     int // the row of the first, from 0
	ids       []string
	targets   []lrca.Target
	undefined bool
}

func (s *targetStream) open(chip *int, spectrum spectrumFlags, fluxColumn string) (err error) {
	if s.wavelengthNM, err = spectrum.wavelengthNM(); err != nil {
		return err
	}
	if s.Targets, err = catalog.OpenTargets(s.name, spectrum.Spectra, fluxColumn); err != nil {
		return err
	}
	switch {
	case s.Count == 0:
		err = fmt.Errorf("%s has no targets", s.name)
	case (s.OnSky || s.HasChip) && chip != nil:
		err = fmt.Errorf("%s has a column CHIP or sky positions; omit --chip", s.name)
	case !s.OnSky && !s.HasChip:
		s.chip = chip
		_, err = resolveChip(s.model, chip)
	}
	if err != nil {
		s.Close()
	}
	return err
}

func (s *targetStream) locateTarget(row star.Target) (t lrca.Target, err error) {
	t = lrca.Target{X: row.X, Y: row.Y, Chip: row.Chip, Exposure: row.Exposure}
	if s.OnSky {
		t, err = locateInExposure(s.model, row)
	}
	t.Flux = cmp.Or(s.flux, row.Flux)
	if s.chip != nil {
		t.Chip = *s.chip
	}
	if t.WavelengthNM = s.wavelengthNM; t.WavelengthNM == 0 {
		t.SED = lrca.SED{WavelengthNM: s.WavelengthNM, Photons: row.SED}
	}
	if s.inPhase {
		t = t.InPhase()
	}
	return t, err
}

// locateInExposure returns the target at a row's sky position, through the WCS of its exposure.
func locateInExposure(model *lrca.Model, row star.Target) (t lrca.Target, err error) {
	if series := lrca.GetSeries(model); series != nil {
		if model, err = series.Model(row.Exposure); err != nil {
			return t, err
		}
	}
	t, err = model.Locate(row.RA, row.Dec)
	t.Exposure = row.Exposure
	return t, err
}

// forEachChunk passes all rows to use, in order and at most size at a time. An error names its target.
func (s *targetStream) forEachChunk(size int, use func(*chunk) error) error {
	s.counts = targetCounts{}
	var c chunk
	flush := func(rows int) error {
		err := use(&c)
		if targetError, ok := errors.AsType[*lrca.TargetError](err); ok {
			err = s.wrapRowError(c.ids[targetError.Index], c.first+targetError.Index, targetError.Err)
		}
		c = chunk{first: c.first + rows, ids: c.ids[:0], targets: c.targets[:0]}
		return err
	}
	add := func(row star.Target) error {
		target, ok, err := s.classify(row)
		if err != nil {
			return s.wrapRowError(row.ID, c.first+len(c.targets), err)
		}
		if len(c.targets) == size || !ok {
			if err := flush(len(c.targets)); err != nil {
				return err
			}
		}
		if !ok {
			c.undefined = true
			return flush(1)
		}
		c.ids, c.targets = append(c.ids, row.ID), append(c.targets, target)
		return nil
	}
	for row, err := range s.All {
		if err == nil {
			err = add(row)
		}
		if err != nil {
			return err
		}
	}
	if s.counts.noPSF == s.Count {
		return fmt.Errorf("%s: none of its %d targets is on a chip that has a model", s.name, s.Count)
	}
	return flush(len(c.targets))
}

// classify locates and counts a row, and reports whether it has a PSF.
func (s *targetStream) classify(row star.Target) (t lrca.Target, ok bool, err error) {
	if row.Dropped != "" {
		s.counts.dropped++
		return t, false, nil
	}
	t, err = s.locateTarget(row)
	flags := s.model.Flags(t)
	switch {
	case s.Count > 1 && (errors.Is(err, lrca.ErrOffChips) || err == nil && s.OnSky && flags&lrca.FlagNoPSF != 0):
		s.counts.noPSF++
		return t, false, nil
	case flags&lrca.FlagOffChip != 0:
		s.counts.offChip++
	}
	if flags&lrca.FlagBeyondStars != 0 {
		s.counts.beyondStars++
	}
	return t, true, err
}

func (s *targetStream) wrapRowError(id string, row int, err error) error {
	if s.name == "" {
		return err
	}
	return fmt.Errorf("%s: %s: %w", s.name, star.Label("target", id, row), err)
}

func (s *targetStream) printWarnings(out io.Writer) {
	printCount := func(count int, text string) {
		if count > 0 {
			fmt.Fprintf(out, "%d of %d %s.\n", count, s.Count, text)
		}
	}
	printCount(s.counts.beyondStars, "targets lie beyond the stars, and have the PSF of the field's edge")
	printCount(s.counts.offChip, "targets lie outside their chip's pixels")
	printCount(s.counts.noPSF, "targets are on no chip that has a model; their planes are NaN")
	printCount(s.counts.dropped, "rows are dropped stars without a position or an SED; their planes are NaN")
	if (s.wavelengthNM != 0 || s.WavelengthNM != nil) && !lrca.IsChromatic(s.model) {
		fmt.Fprintln(out, "Note:", lrca.IgnoredSpectrumNote)
	}
}
