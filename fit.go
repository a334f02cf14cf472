package lrca

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/fit"
	"github.com/lambdarca/lrca/internal/ingest"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/modelfile"
	"github.com/lambdarca/lrca/internal/optics"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

type (
	// Stars is the input of a fit: stamps of one size, with their positions and SEDs.
	Stars = star.Set
	// Star is one stamp and what is known about it.
	Star = star.Star
	// Pointing gives the zenith angle and the parallactic angle of Stars.
	Pointing = star.Pointing
	// InputOptions say how to make stars of catalogues and images.
	InputOptions = options.Input
	// SEDOptions say how to find SEDs, from spectra, types, temperatures or colours.
	SEDOptions = options.SEDOptions
	// PupilOptions name or describe the telescope's pupil.
	PupilOptions = options.Pupil
	// Detector is the detector's response beyond the square pixel.
	Detector = options.Detector
	// Progress reports a finished step of a fit.
	Progress = options.Progress
)

// ReadStars reads star files, SExtractor catalogues, images or NumPy arrays. The
// notes say what was left out. If there are too few for a fit, it returns them with [ErrTooFewStars].
func ReadStars(ctx context.Context, inputs []string, o InputOptions) (stars *Stars, notes []string, err error) {
	stars, notes, err = ingest.Read(ctx, inputs, o)
	if stars != nil {
		stars.InputOptions = o
	}
	return stars, notes, err
}

// FitOptions configure a fit. The zero value learns everything from the stars. The
// fields of [options.Fit] are its own, as in FitOptions{Reserve: 0.2}.
type FitOptions struct {
	options.Fit
	Pupil    PupilOptions   `json:"-"`
	Init     *Model         `json:"-"` // an earlier model as the prior mean, or a series whose modes alone are fitted
	Progress func(Progress) `json:"-"` // called from one goroutine
}

// Fit learns a model from the stars, which it leaves untouched. If ctx ends first,
// it returns the context's error.
func Fit(ctx context.Context, stars *Stars, o FitOptions) (*Model, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	if o.Init != nil && o.Init.series != nil {
		return fitFromSeries(ctx, stars, o)
	}
	nodes := slices.Clone(stars.WavelengthNM)
	stars, err := stars.Validate()
	if err != nil {
		return nil, err
	}
	config := fit.Options{Fit: o.Fit, Progress: o.Progress}
	if config.Pupil, err = optics.LoadPupil(o.Pupil); err != nil {
		return nil, err
	}
	c := &modelfile.Contents{PixelScaleArcsec: cmp.Or(o.Pupil.PixelScaleArcsec, stars.PixelScaleArcsec), WavelengthNM: nodes, Passband: stars.Passband}
	for _, id := range stars.ChipIDs() {
		c.Chips = append(c.Chips, stars.Chip(id))
	}
	if c.Exposures = stars.Exposures; o.PerChip && len(c.Exposures) > 0 {
		return nil, errors.New("a series has one model over all its chips; leave out FitOptions.PerChip or InputOptions.Series")
	}
	c.PerChip = o.PerChip && len(c.Chips) > 1
	if o.Init != nil && o.Init.contents.PerChip != c.PerChip {
		return nil, errors.New("the initial model and this fit must both be per chip, or neither")
	}
	if c.PerChip {
		err = fitChips(ctx, c, stars, config, o.Init)
	} else {
		config.Init = o.Init.params(0)
		c.Stars, c.Notes, err = fitPart(ctx, c, 0, stars, config)
	}
	if err != nil {
		return nil, err
	}
	c.Release = Version()
	if c.Options, err = resolveSettings(o, stars, c); err != nil {
		return nil, err
	}
	m, err := newModel(c)
	if err == nil {
		c.Notes = append(c.Notes, describeCoverage(m, nil)...)
	}
	return m, err
}

// resolveSettings lists the options of a finished fit, with the defaults that it used.
func resolveSettings(o FitOptions, stars *Stars, c *modelfile.Contents) ([]options.Setting, error) {
	o.Transport = cmp.Or(o.Transport, c.Parts[0].Params.Path.Name)
	o.Solver = cmp.Or(o.Solver, options.SolverEvidence)
	o.Centres = cmp.Or(o.Centres, "fit")
	o.Pupil.PixelScaleArcsec = c.PixelScaleArcsec
	input, err := stars.InputOptions.Resolve()
	return options.ListSettings(o.Fit, o.Pupil, input), err
}

// params returns the parameters that serve a chip, or nil if there are none.
func (m *Model) params(chip int) *model.Params {
	if m == nil {
		return nil
	}
	p, err := m.part(chip)
	if err != nil {
		return nil
	}
	return p.Params
}

// fitPart adds one fit to c, and returns its stars and notes.
func fitPart(ctx context.Context, c *modelfile.Contents, chip int, stars *Stars, o fit.Options) ([]StarRecord, []string, error) {
	params, record, err := fit.Run(ctx, stars, o)
	if err != nil {
		return nil, nil, err
	}
	c.Parts = append(c.Parts, modelfile.Part{Chip: chip, Params: params, Settings: record.Settings, Zernikes: record.Zernikes})
	c.Modes = record.Modes
	return record.Stars, record.Notes, nil
}

// fitChips fits each chip by itself. A chip whose fit fails gets a note in place of a model.
func fitChips(ctx context.Context, c *modelfile.Contents, stars *Stars, o fit.Options, initial *Model) error {
	records, report := map[int][]StarRecord{}, o.Progress
	var failure error // of one chip, with another cause than too few stars if there is any
	for _, chip := range c.Chips {
		o.Init = initial.params(chip.ID)
		if report != nil {
			o.Progress = func(p Progress) {
				p.Stage = fmt.Sprintf("chip %d: %s", chip.ID, p.Stage)
				report(p)
			}
		}
		fitted, notes, err := fitPart(ctx, c, chip.ID, stars.OnChip(chip.ID), o)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			notes = []string{"no model: " + err.Error()}
			if failure == nil || errors.Is(failure, ErrTooFewStars) {
				failure = fmt.Errorf("no chip could be fitted by itself; chip %d: %w", chip.ID, err)
			}
		}
		records[chip.ID] = fitted
		for _, note := range notes {
			c.Notes = append(c.Notes, fmt.Sprintf("chip %d: %s", chip.ID, note))
		}
	}
	if len(c.Parts) == 0 {
		return failure
	}
	for _, s := range stars.Stars {
		nan := math.NaN()
		record := StarRecord{
			ID: s.ID, Chip: s.Chip, X: s.X, Y: s.Y, Status: cmp.Or(s.Dropped, "too few stars on its chip"),
			Flux: nan, Sky: nan, OffsetX: nan, OffsetY: nan, ChiSquared: nan,
		}
		if next := records[s.Chip]; len(next) > 0 {
			record, records[s.Chip] = next[0], next[1:]
		}
		c.Stars = append(c.Stars, record)
	}
	return nil
}
