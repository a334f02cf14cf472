package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/export"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// chunkSamples is how much is drawn at a time, which bounds the memory.
const chunkSamples = 1 << 20

// samplingFlags are pointers so that an explicit 0 is not taken for the default.
type samplingFlags struct {
	Oversample *float64 `placeholder:"N" help:"Samples per pixel."`
	Size       *int     `placeholder:"N" help:"Samples a side (default: about as wide as the stars' stamps)."`
}

func (f samplingFlags) options() (o lrca.DrawOptions, err error) {
	if f.Oversample != nil {
		if o.Oversample = *f.Oversample; !(o.Oversample > 0) {
			return o, fmt.Errorf("--oversample is %g; give a positive number", o.Oversample)
		}
	}
	if f.Size != nil {
		if o.Size = *f.Size; o.Size < 1 {
			return o, fmt.Errorf("--size is %d; give a positive number", o.Size)
		}
	}
	return o, nil
}

type drawCommand struct {
	Model    string          `arg:"" help:"The model file."`
	Output   string          `short:"o" placeholder:"PSFS.fits" help:"The cube to write, a plane per target."`
	Guard    options.Output  `embed:""`
	Shapes   bool            `help:"Print each PSF's size and ellipticity as CSV, in pixels and on the sky, with their errors."`
	Sample   realisationFlag `embed:""`
	Targets  string          `placeholder:"TABLE" help:"Table with X, Y (and CHIP) or RA, DEC; a star file serves too."`
	Position positionFlags   `embed:""`
	Spectrum spectrumFlags   `embed:""`
	Sampling samplingFlags   `embed:""`
	Flux     string          `placeholder:"VALUE|COLUMN" help:"The total flux in image units, or a column of them, for the brighter-fatter effect (default: a faint source)."`
	Offset   bool            `help:"Give each PSF its position's sub-pixel phase; the middle sample is then the nearest pixel's centre."`
	NoPixel  bool            `help:"Leave out the square pixel, for a tool that convolves by it."`
	Exact    bool            `help:"Keep even the faintest terms (about 1e-4 of a stamp); slower."`
	Threads  int             `placeholder:"N" help:"Cores to use (default: all)."`
}

func (c *drawCommand) Run(env *environment) error {
	if c.Output == "" && !c.Shapes {
		return errors.New("give -o PSFS.fits, --shapes or both")
	}
	if err := output.Check(c.Guard, c.Output, output.DrawnPSFs, append(c.Spectrum.files(c.Targets), c.Model)...); err != nil {
		return err
	}
	model, err := readModel(c.Model, c.Position.Exposure)
	if err == nil {
		model, err = c.Sample.apply(model)
	}
	if err != nil {
		return err
	}
	if c.Spectrum.Wavelength == nil {
		c.Spectrum.Spectra.Passband = model.Passband()
	}
	targets, err := c.openTargets(model)
	if err != nil {
		return err
	}
	defer targets.Close()
	if c.Output != "" {
		err = fits.WriteFile(c.Output, func(w *fits.Writer) error { return wrapInterrupt(c.writeCube(env, w, targets), c.Output) })
	}
	if err == nil && c.Shapes {
		err = c.printShapes(env, targets)
	}
	if err == nil {
		targets.printWarnings(env.stderr)
	}
	return err
}

func (c *drawCommand) writeCube(env *environment, w *fits.Writer, targets *targetStream) error {
	options, err := c.Sampling.options()
	if err != nil {
		return err
	}
	// For one target, the exact sum takes less time than preparing the fast one.
	options.NoPixel, options.Exact, options.Threads = c.NoPixel, c.Exact || targets.Count == 1, c.Threads
	if options, err = targets.model.Resolve(options); err != nil {
		return err
	}
	header := export.StampHeader(options.Size, options.Oversample, options.NoPixel, c.Offset)
	fits.BeginImage[float32](w, "", header, options.Size, options.Size, targets.Count)
	area := options.Size * options.Size
	perChunk := min(max(chunkSamples/area, 1), max(targets.Count, 1))
	progress := newProgressBar(env.stderr, targets.Count <= perChunk)
	defer progress.finish()
	// One chunk is written while the next is drawn.
	var stamps, pending []float32
	err = targets.forEachChunk(perChunk, func(chunk *chunk) (err error) {
		stamps = slices.Grow(stamps[:0], len(chunk.targets)*area)[:len(chunk.targets)*area]
		parallel.For(min(parallel.Workers(c.Threads), 2), 2, func(_, task int) {
			if task == 0 {
				err = targets.model.DrawAll(env.ctx, stamps, chunk.targets, options)
			} else {
				fits.WritePixels(w, pending)
			}
		})
		if chunk.undefined {
			stamps = slices.Repeat([]float32{float32(math.NaN())}, area)
		}
		stamps, pending = pending, stamps
		progress.show("drawing", chunk.first+len(chunk.targets), targets.Count)
		return cmp.Or(err, w.Err())
	})
	if err == nil {
		fits.WritePixels(w, pending)
	}
	return err
}

// shapeColumns names the values of formatShapes.
const shapeColumns = "T,e1,e2,T_sky,e1_sky,e2_sky,T_err,e1_err,e2_err,T_sky_err,e1_sky_err,e2_sky_err"

func formatShapes(s lrca.Shapes) string {
	return fmt.Sprintf("%.7g,%.6f,%.6f,%.7g,%.6f,%.6f,%.3g,%.3g,%.3g,%.3g,%.3g,%.3g", s.Pixel.Size, s.Pixel.E1, s.Pixel.E2, s.Sky.Size, s.Sky.E1, s.Sky.E2,
		s.PixelError.Size, s.PixelError.E1, s.PixelError.E2, s.SkyError.Size, s.SkyError.E1, s.SkyError.E2)
}

// realisationFlag chooses between a model and one of its realisations.
type realisationFlag struct {
	Realisation *uint64 `placeholder:"SEED" help:"Use one plausible model, drawn from the posterior, in place of the best one."`
}

func (f realisationFlag) apply(model *lrca.Model) (*lrca.Model, error) {
	if f.Realisation == nil {
		return model, nil
	}
	return lrca.DrawRealisation(model, *f.Realisation)
}

func (c *drawCommand) printShapes(env *environment, targets *targetStream) error {
	const perChunk = 1024
	out := bufio.NewWriter(env.stdout) // its first error sticks until Flush
	fmt.Fprintln(out, "row,chip,x,y,"+shapeColumns)
	err := targets.forEachChunk(perChunk, func(chunk *chunk) error {
		shapes, err := targets.model.Shapes(env.ctx, chunk.targets, c.Threads)
		if err != nil {
			return err
		}
		for i, s := range shapes {
			t := chunk.targets[i]
			fmt.Fprintf(out, "%d,%d,%.4f,%.4f,%s\n", chunk.first+i+1, t.Chip, t.X, t.Y, formatShapes(s))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

func (c *drawCommand) openTargets(model *lrca.Model) (*targetStream, error) {
	stream := &targetStream{model: model, name: c.Targets, inPhase: c.Offset}
	if c.Position.given() == (c.Targets != "") {
		return nil, errors.New("give one of --targets, --at and --sky")
	}
	fluxColumn := c.Flux
	if value, err := strconv.ParseFloat(c.Flux, 64); err == nil {
		stream.flux, fluxColumn = value, ""
	}
	if c.Targets != "" {
		return stream, stream.open(c.Position.Chip, c.Spectrum, fluxColumn)
	}
	if fluxColumn != "" {
		return nil, fmt.Errorf("--flux is %q; give a number, or a column of --targets", c.Flux)
	}
	target, err := c.Position.target(model)
	if err == nil {
		err = c.Spectrum.setSpectrum(&target)
	}
	stream.wavelengthNM = target.WavelengthNM
	stream.Targets = &star.Targets{
		Count: 1, WavelengthNM: target.SED.WavelengthNM, Close: func() {},
		All: func(yield func(star.Target, error) bool) {
			yield(star.Target{X: target.X, Y: target.Y, Chip: target.Chip, SED: target.SED.Photons}, nil)
		},
	}
	return stream, err
}
