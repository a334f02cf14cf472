package lrca

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/fit"
	"github.com/lambdarca/lrca/internal/modelfile"
	"github.com/lambdarca/lrca/star"
)

// MinStarsFromSeries is the number of usable stars that a fit needs if FitOptions.Init is a series.
const MinStarsFromSeries = 3

// MinStars returns the number of usable stars that the fit needs, for InputOptions.MinStars.
func (o FitOptions) MinStars() int {
	if o.Init != nil && o.Init.series != nil {
		return MinStarsFromSeries
	}
	return star.MinStars
}

// fitFromSeries fits the modes of o.Init, a series, to new exposures. If they do not describe the stars, it fits the stars alone.
func fitFromSeries(ctx context.Context, stars *Stars, o FitOptions) (*Model, error) {
	c, err := fitModes(ctx, stars, o)
	if err == nil {
		return newModel(c)
	}
	if !errors.Is(err, fit.ErrUnlikeSeries) {
		return nil, err
	}
	o.Init = nil
	m, errAlone := Fit(ctx, stars, o)
	if errAlone != nil {
		return nil, fmt.Errorf("%w; without it: %w", err, errAlone)
	}
	m.contents.Notes = append(m.contents.Notes, fmt.Sprintf("The stars were fitted alone, because %v.", err))
	return m, nil
}

func fitModes(ctx context.Context, stars *Stars, o FitOptions) (*modelfile.Contents, error) {
	if o.PerChip {
		return nil, errors.New("the initial model is a series, which has one model over all its chips; leave out FitOptions.PerChip")
	}
	c := *o.Init.contents
	set, err := stars.ValidateAtLeast(MinStarsFromSeries)
	if err == nil && len(stars.Exposures) == 0 {
		set, err = star.Join([]*Stars{set})
	}
	if err != nil {
		return nil, err
	}
	if err := checkSameInstrument(&c, set); err != nil {
		return nil, fmt.Errorf("%w: %w", fit.ErrUnlikeSeries, err)
	}
	set.Chips = c.Chips
	params, record, err := fit.RunNewExposures(ctx, set, fit.Options{Fit: o.Fit, Init: c.Parts[0].Params, Progress: o.Progress}, c.Parts[0].Settings)
	if err != nil {
		return nil, err
	}
	c.Parts = []modelfile.Part{{Params: params, Settings: record.Settings}}
	c.Exposures, c.Modes, c.Stars, c.Notes, c.Release = set.Exposures, record.Modes, record.Stars, record.Notes, Version()
	if c.Options, err = resolveSettings(o, stars, &c); err != nil || len(stars.Exposures) > 0 {
		return &c, err
	}
	return selectExposure(&c, 1), nil
}

// checkSameInstrument refuses stars whose pixel scale or chips are not those of a series.
func checkSameInstrument(series *modelfile.Contents, set *Stars) error {
	if ratio := set.PixelScaleArcsec / series.PixelScaleArcsec; ratio > 0 && !math.IsInf(ratio, 0) && max(ratio, 1/ratio) > star.MaxPixelScaleRatio {
		return fmt.Errorf("their pixels are %.4g arcsec, and its pixels %.4g", set.PixelScaleArcsec, series.PixelScaleArcsec)
	}
	known := (&star.Set{Chips: series.Chips}).ChipIDs()
	for _, id := range set.ChipIDs() {
		if !slices.Contains(known, id) && (len(known) > 0 || id != 0) {
			return fmt.Errorf("they have chip %d, and it has the chips %v", id, known)
		}
	}
	return nil
}
