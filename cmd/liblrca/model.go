//go:build cgo

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/ingest"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/options"
)

func init() {
	register("fit", fit)
	register("diagnose", diagnose)
	register("read", read)
	register("open", open)
	register("write", write)
	register("stars", listStars)
}

// source is stars as files, or else as the call's arrays.
type source struct {
	lrca.InputOptions
	Inputs []string `json:"inputs"`
	Shape  [2]int   `json:"shape"` // of a stamp: ny, nx
	IDs    []string `json:"ids"`
	// Header is not nil if the arrays are an image of that shape, its variance and its mask.
	Header map[string]any `json:"header"`
}

// read returns the stars. The arrays are the stamps, their weights, rows of x, y, chip
// and sigma, the wavelengths and the photons.
func (s *source) read(c *call) (*lrca.Stars, []string, error) {
	if s.Inputs != nil {
		return lrca.ReadStars(c.ctx, s.Inputs, s.InputOptions)
	}
	if s.Header != nil {
		return ingest.ReadImage(c.ctx, ingest.Image{
			Ny: s.Shape[0], Nx: s.Shape[1], Pixels: array[float32](c, 0), Variance: array[float32](c, 1), Mask: array[int32](c, 2), Header: s.Header,
		}, s.InputOptions)
	}
	if !reflect.DeepEqual(s.InputOptions, lrca.InputOptions{Gain: s.Gain, Pointing: s.Pointing, Threads: s.Threads}) {
		return nil, nil, fmt.Errorf("%w: the options for catalogues, selection and spectra apply to files and images, not to stamps", errKeyword)
	}
	stars := &lrca.Stars{Ny: s.Shape[0], Nx: s.Shape[1], Gain: s.Gain, WavelengthNM: slices.Clone(array[float64](c, 3))}
	row := func(which, i, width int) []float32 {
		if all := array[float32](c, which); all != nil {
			return all[i*width:][:width:width]
		}
		return nil
	}
	for numbers := range slices.Chunk(array[float64](c, 2), 4) {
		i := len(stars.Stars)
		stars.Stars = append(stars.Stars, lrca.Star{
			X: numbers[0], Y: numbers[1], Chip: int(numbers[2]), Sigma: numbers[3], RA: math.NaN(), Dec: math.NaN(),
			Stamp: row(0, i, stars.Nx*stars.Ny), Weight: row(1, i, stars.Nx*stars.Ny), SED: row(4, i, len(stars.WavelengthNM)),
		})
		if s.IDs != nil {
			stars.Stars[i].ID = s.IDs[i]
		}
	}
	return stars, nil, ingest.ApplyPointing(stars, s.Pointing)
}

type fitKeywords struct {
	source
	lrca.FitOptions
	lrca.PupilOptions
	InitHandle uintptr `json:"init"`
}

// fit attaches the bytes of the model's file, and returns the notes on the input.
func fit(c *call, keywords fitKeywords) (any, error) {
	options := keywords.FitOptions
	options.Pupil = keywords.PupilOptions
	options.Progress = func(p lrca.Progress) { c.progress.Store(&p) }
	if keywords.InitHandle != 0 {
		options.Init = lookupModel(keywords.InitHandle)
	}
	keywords.InputOptions.Threads = options.Threads
	if keywords.Inputs != nil {
		keywords.InputOptions.Progress, keywords.InputOptions.MinStars = options.Progress, new(options.MinStars())
	}
	stars, notes, err := keywords.read(c)
	if err != nil {
		return nil, cmp.Or(options.Validate(), err)
	}
	model, err := lrca.Fit(c.ctx, stars, options)
	if err != nil {
		return nil, err
	}
	return formatNotes(notes), attachModel(c, model)
}

func formatNotes(notes []string) []string {
	for i, note := range notes {
		notes[i] = options.FormatAsKeywords(note)
	}
	return notes
}

func attachModel(c *call, model *lrca.Model) error {
	var file bytes.Buffer
	err := model.Encode(&file)
	c.replies = append(c.replies, file.Bytes())
	return err
}

type diagnoseKeywords struct {
	source
	Model   uintptr `json:"model"`
	Threads int     `json:"threads"`
}

func diagnose(c *call, keywords diagnoseKeywords) (any, error) {
	keywords.InputOptions.Threads = keywords.Threads
	keywords.Series = keywords.Series || lrca.GetSeries(lookupModel(keywords.Model)) != nil
	if keywords.Inputs != nil {
		keywords.Passband = lookupModel(keywords.Model).Passband()
	}
	stars, _, err := keywords.read(c)
	if err != nil && !errors.Is(err, lrca.ErrTooFewStars) {
		return nil, err
	}
	diagnosis, err := lrca.Diagnose(c.ctx, lookupModel(keywords.Model), stars, keywords.Threads)
	if err == nil {
		diagnosis.Verdict.FormatOptions(options.FormatAsKeywords)
	}
	return diagnosis, err
}

type modelFile struct {
	options.Output
	Model uintptr `json:"model"`
	Path  string  `json:"path"`
}

// read attaches the bytes of a model, from a file that may be gzipped.
func read(c *call, file modelFile) (any, error) {
	model, err := lrca.ReadModel(file.Path)
	if err != nil {
		return nil, err
	}
	return nil, attachModel(c, model)
}

// open keeps the model of some bytes, until lrca_free.
func open(c *call, _ struct{}) (any, error) {
	model, err := lrca.DecodeModel(c.arrays[0])
	if err != nil {
		return nil, err
	}
	chips := []int{}
	for _, chip := range model.Chips() {
		chips = append(chips, chip.ID)
	}
	blue, red := model.BandNM()
	return map[string]any{
		"handle": newModelHandle(model), "band": []float64{blue, red}, "wavelengths": model.WavelengthNM(),
		"series": describeSeries(model), "chromatic": lrca.IsChromatic(model),
		"chips": chips, "notes": formatNotes(model.Notes()), "text": options.FormatAsKeywords(model.Describe()),
	}, nil
}

// write returns when the call is cancelled, even if the write is blocked on a pipe.
func write(c *call, file modelFile) (any, error) {
	model, done := lookupModel(file.Model), make(chan error, 1)
	if err := output.Check(file.Output, file.Path, output.Model); err != nil {
		return nil, err
	}
	go func() { done <- model.Write(file.Path) }()
	select {
	case err := <-done:
		return nil, err
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}

// listStars returns the stars' texts, and attaches their numbers.
func listStars(c *call, file modelFile) (any, error) {
	ids, statuses := []string{}, []string{}
	var numbers []float64
	for _, s := range lookupModel(file.Model).Stars() {
		ids, statuses = append(ids, s.ID), append(statuses, s.Status)
		numbers = append(numbers, s.X, s.Y, s.Flux, s.Sky, s.OffsetX, s.OffsetY, s.ChiSquared, float64(s.Chip), float64(s.BadPixels), float64(s.Exposure))
	}
	attach(c, numbers)
	return [][]string{ids, statuses}, nil
}
