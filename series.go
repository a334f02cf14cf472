package lrca

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/modelfile"
	"github.com/lambdarca/lrca/star"
)

type (
	// Exposure is one exposure of a series.
	Exposure = star.Exposure
	// Mode is one way in which the exposures of a series differ, with its coefficient in each.
	Mode = model.Mode
)

// ErrNoExposure marks a use of a series that does not say which exposure it means.
var ErrNoExposure = errors.New("the model is a series of exposures")

// JoinSeries returns the stars of several exposures of one instrument and band as a series, for [Fit].
// The exposures are numbered from 1. [ReadStars] with InputOptions.Series does the same for files.
func JoinSeries(exposures ...*Stars) (*Stars, error) { return star.Join(exposures) }

// Series is the model of many exposures that were fitted together.
type Series struct {
	model  *Model
	models []func() (*Model, error) // of each exposure, built on first use
}

// GetSeries returns the series of a model, or nil if the model is of one exposure.
func GetSeries(m *Model) *Series { return m.series }

func newSeries(m *Model) *Series {
	if len(m.contents.Exposures) == 0 {
		return nil
	}
	s := &Series{model: m}
	for i := range m.contents.Exposures {
		s.models = append(s.models, sync.OnceValues(func() (*Model, error) { return newModel(selectExposure(m.contents, i+1)) }))
	}
	return s
}

// Exposures lists the exposures. Number n has the index n − 1.
func (s *Series) Exposures() []Exposure { return slices.Clone(s.model.contents.Exposures) }

// Modes lists the modes of change. Their coefficients must not be changed.
func (s *Series) Modes() []Mode { return slices.Clone(s.model.contents.Modes) }

// Model returns the model of the exposure of a given number, with that exposure's WCS and stars.
func (s *Series) Model(number int) (*Model, error) {
	number, err := s.resolveNumber(number)
	if err != nil {
		return nil, err
	}
	return s.models[number-1]()
}

// resolveNumber checks the number of an exposure. It may be 0 if there is only one, and is 0 outside a series.
func (s *Series) resolveNumber(number int) (int, error) {
	switch {
	case s == nil:
		return 0, nil
	case number == 0 && len(s.models) == 1:
		return 1, nil
	case number == 0:
		return 0, fmt.Errorf("%w; give the exposure, from 1 to %d", ErrNoExposure, len(s.models))
	case number < 0 || number > len(s.models):
		return 0, fmt.Errorf("there is no exposure %d; the series has 1 to %d", number, len(s.models))
	}
	return number, nil
}

// selectSky returns the model that has the WCS of an exposure: m itself unless it is a series.
func selectSky(m *Model, exposure int) (*Model, error) {
	if m.series == nil {
		return m, nil
	}
	return m.series.Model(exposure)
}

// selectExposure returns the contents of a series' exposure as a model of its own.
func selectExposure(series *modelfile.Contents, number int) *modelfile.Contents {
	c := *series
	c.Exposures, c.Modes, c.Stars = nil, nil, nil
	c.FieldChips, c.Chips = series.Chips, series.Exposures[number-1].Chips
	for _, record := range series.Stars {
		if record.Exposure == number {
			record.Exposure = 0
			c.Stars = append(c.Stars, record)
		}
	}
	c.Parts = slices.Clone(series.Parts)
	c.Parts[0].Params = c.Parts[0].Params.SelectExposure(number)
	return &c
}
