package ingest

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// readSeries reads each input as one exposure, and joins them.
func readSeries(ctx context.Context, names []string, o options.Input) (*star.Set, []string, error) {
	if len(names) > star.MaxExposures {
		return nil, nil, fmt.Errorf("%d exposures are beyond the limit of %d; fit a sample, and the rest with that series as the initial model", len(names), star.MaxExposures)
	}
	var sets []*star.Set
	var notes []string
	for i, name := range names {
		own, err := selectExposureFiles(o, i, len(names))
		if err != nil {
			return nil, notes, err
		}
		set, ownNotes, err := Read(ctx, []string{name}, own)
		for _, note := range ownNotes {
			notes = append(notes, fmt.Sprintf("exposure %d: %s", i+1, note))
		}
		if err != nil {
			return nil, notes, fmt.Errorf("exposure %d: %w", i+1, err)
		}
		set.Name, set.MJD = filepath.Base(name), readMJD(name)
		sets = append(sets, set)
		if o.Progress != nil {
			o.Progress(options.Progress{Stage: "reading exposures", Done: i + 1, Total: len(names)})
		}
	}
	series, err := star.Join(sets)
	if err == nil {
		series, err = series.Validate()
	}
	return series, notes, err
}

// selectExposureFiles returns the options of the exposure at an index: its own catalogue and maps, or those that serve all.
func selectExposureFiles(o options.Input, index, count int) (options.Input, error) {
	o.Series, o.MinStars = false, new(0)
	for _, files := range []*[]string{&o.Catalogs, &o.Weights, &o.Variances, &o.RMS, &o.Masks} {
		switch len(*files) {
		case 0, 1:
		case count:
			*files = (*files)[index : index+1]
		default:
			return o, fmt.Errorf("%s: there are %d such files for %d exposures; give one for each, or one for all", (*files)[0], len(*files), count)
		}
	}
	return o, nil
}

// readMJD returns the date in the first of a FITS file's headers that has one, or 0.
func readMJD(name string) float64 {
	path, _ := fits.SplitSelector(name)
	file, err := fits.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	for _, hdu := range file.HDUs {
		for _, key := range []string{"MJD-AVG", "MJD-OBS", "MJD_OBS", "MJD-BEG", "EXPSTART", "MJD"} {
			if mjd := hdu.Header.FloatOr(key, 0); mjd > 0 {
				return mjd
			}
		}
	}
	return 0
}

// ReadWCS returns the WCS of a FITS file's first HDU that has one, or of the one that a suffix [N] or [EXTNAME] selects.
func ReadWCS(name string) (*wcs.WCS, error) {
	path, selector := fits.SplitSelector(name)
	file, err := fits.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for i, hdu := range file.HDUs {
		if selector == "" && hdu.Header.Value("CTYPE1") != nil || selector == strconv.Itoa(i) || selector != "" && strings.EqualFold(selector, hdu.Name) {
			grid, err := wcs.Parse(hdu.Header)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			return grid, nil
		}
	}
	return nil, fmt.Errorf("%s has no HDU with a WCS", name)
}
