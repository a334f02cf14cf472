package main

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/export"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/ingest"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

type coaddCommand struct {
	Model      string          `arg:"" help:"The model of a series."`
	Output     string          `short:"o" placeholder:"PSFS.fits" help:"The cube to write, a plane per target."`
	Guard      options.Output  `embed:""`
	Shapes     bool            `help:"Print each PSF's size and ellipticity as CSV, in the coadd's pixels and on the sky, with their errors."`
	Sample     realisationFlag `embed:""`
	Targets    string          `xor:"position" required:"" placeholder:"TABLE" help:"Table with RA, DEC, or with X, Y in the pixels of --grid."`
	Sky        *[2]float64     `xor:"position" required:"" placeholder:"RA,DEC" help:"One position on the sky, in degrees."`
	Grid       string          `xor:"grid" placeholder:"COADD.fits" help:"An image whose WCS gives the coadd's pixels (default: north up, east left)."`
	PixelScale float64         `xor:"grid" placeholder:"ARCSEC" help:"Side of the coadd's pixels (default: that of the exposures')."`
	Weights    []float64       `placeholder:"W1,W2" help:"The weight of each exposure (default: equal)."`
	Spectrum   spectrumFlags   `embed:""`
	Sampling   samplingFlags   `embed:""`
	NoPixel    bool            `help:"Leave out the exposures' square pixels."`
	Threads    int             `placeholder:"N" help:"Cores to use (default: all)."`
}

func (c *coaddCommand) Run(env *environment) error {
	if c.Output == "" && !c.Shapes {
		return errors.New("give -o PSFS.fits, --shapes or both")
	}
	gridPath, _ := fits.SplitSelector(c.Grid)
	if err := output.Check(c.Guard, c.Output, output.DrawnPSFs, append(c.Spectrum.files(c.Targets), c.Model, gridPath)...); err != nil {
		return err
	}
	model, err := lrca.ReadModel(c.Model)
	if err == nil {
		model, err = c.Sample.apply(model)
	}
	if err != nil {
		return err
	}
	series := lrca.GetSeries(model)
	if series == nil {
		return fmt.Errorf("%s is of one exposure; fit the coadd's exposures with --series", c.Model)
	}
	if c.Spectrum.Wavelength == nil {
		c.Spectrum.Spectra.Passband = model.Passband()
	}
	o, err := c.resolveOptions(series)
	if err != nil {
		return err
	}
	targets, err := c.listTargets(o)
	if err != nil {
		return err
	}
	if c.Output != "" {
		err = fits.WriteFile(c.Output, func(w *fits.Writer) error { return wrapInterrupt(c.writeCube(env, w, series, targets, o), c.Output) })
	}
	if err == nil && c.Shapes {
		err = c.printShapes(env, series, targets, o)
	}
	return err
}

func (c *coaddCommand) resolveOptions(series *lrca.Series) (o lrca.CoaddOptions, err error) {
	o = lrca.CoaddOptions{PixelScaleArcsec: c.PixelScale, Weights: c.Weights}
	if o.DrawOptions, err = c.Sampling.options(); err == nil && c.Grid != "" {
		o.Grid, err = ingest.ReadWCS(c.Grid)
	}
	if err != nil {
		return o, err
	}
	o.NoPixel = c.NoPixel
	return series.ResolveCoadd(o)
}

// listTargets returns the targets. A dropped row has a position of NaN.
func (c *coaddCommand) listTargets(o lrca.CoaddOptions) (targets []lrca.CoaddTarget, err error) {
	if c.Sky != nil {
		var spectrum lrca.Target
		err := c.Spectrum.setSpectrum(&spectrum)
		return []lrca.CoaddTarget{{RA: c.Sky[0], Dec: c.Sky[1], WavelengthNM: spectrum.WavelengthNM, SED: spectrum.SED}}, err
	}
	wavelengthNM, err := c.Spectrum.wavelengthNM()
	if err != nil {
		return nil, err
	}
	rows, err := catalog.OpenTargets(c.Targets, c.Spectrum.Spectra, "")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for row, err := range rows.All {
		t := lrca.CoaddTarget{RA: row.RA, Dec: row.Dec, WavelengthNM: wavelengthNM}
		switch {
		case err != nil:
			return nil, err
		case row.Dropped != "":
			t.RA = math.NaN()
		case math.IsNaN(row.RA+row.Dec) && o.Grid == nil:
			return nil, fmt.Errorf("%s: %s has no RA and DEC; give them, or the coadd of its X and Y with --grid", c.Targets, star.Label("target", row.ID, len(targets)))
		case math.IsNaN(row.RA + row.Dec):
			t.RA, t.Dec = o.Grid.Sky(row.X, row.Y)
		}
		if wavelengthNM == 0 {
			t.SED = lrca.SED{WavelengthNM: rows.WavelengthNM, Photons: row.SED}
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func (c *coaddCommand) writeCube(env *environment, w *fits.Writer, series *lrca.Series, targets []lrca.CoaddTarget, o lrca.CoaddOptions) error {
	header := export.StampHeader(o.Size, o.Oversample, o.NoPixel, false)
	header.Add("PIXSCALE", o.PixelScaleArcsec, "[arcsec] side of the coadd's pixels")
	fits.BeginImage[float32](w, "", header, o.Size, o.Size, len(targets))
	perChunk, done, uncovered := max(chunkSamples/(o.Size*o.Size), 1), 0, 0
	progress := newProgressBar(env.stderr, len(targets) <= perChunk)
	defer progress.finish()
	for chunk := range slices.Chunk(targets, perChunk) {
		stamps := make([]lrca.Stamp, len(chunk))
		err := parallel.Try(env.ctx, c.Threads, len(chunk), func(_, i int) (err error) {
			if stamps[i], err = series.DrawCoadd(env.ctx, chunk[i], o); err != nil && !errors.Is(err, lrca.ErrOffChips) {
				return fmt.Errorf("target %d: %w", done+i+1, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, stamp := range stamps {
			if stamp.Samples == nil {
				stamp.Samples = slices.Repeat([]float32{float32(math.NaN())}, o.Size*o.Size)
				uncovered++
			}
			fits.WritePixels(w, stamp.Samples)
		}
		done += len(chunk)
		progress.show("drawing", done, len(targets))
	}
	if uncovered == len(targets) {
		return fmt.Errorf("no exposure covers any of the %d targets", len(targets))
	}
	if uncovered > 0 {
		progress.finish()
		fmt.Fprintf(env.stderr, "%d of %d targets are covered by no exposure; their planes are NaN.\n", uncovered, len(targets))
	}
	return w.Err()
}
