package main

import (
	"fmt"

	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/options"
)

const maxSimulatedTargets = 1_000_000

type simulateCommand struct {
	Preset string         `arg:"" help:"The instrument: talk, euclid, dirty, leaky, infrared, coarse, fine, aberrated, seeing, mosaic, coadd, series or ground-series."`
	Output string         `short:"o" required:"" placeholder:"DIR" help:"The directory for stars.fits, targets.fits, truth.fits and pupil.fits."`
	Guard  options.Output `embed:""`

	Seed           *uint64     `help:"Chooses the aberrations, the stars and the noise (default 1)."`
	Stars          *int        `help:"The number of stars."`
	Targets        int         `default:"100" help:"The number of targets of each kind: star, galaxy and mono."`
	Stamp          *int        `help:"The side of a stamp, in pixels."`
	Wavelengths    *int        `help:"The number of wavelengths across the band."`
	Layout         *string     `help:"The stars' positions: uniform, clustered or collinear."`
	SNR            *[2]float64 `name:"snr" placeholder:"MIN,MAX" help:"The range of signal-to-noise ratios."`
	Temperature    *[2]float64 `placeholder:"MIN,MAX" help:"The range of the stars' temperatures in K. Equal ends give one colour."`
	Aberrations    *float64    `placeholder:"NM" help:"The rms of the wavefront."`
	Dirty          bool        `help:"Add binaries, galaxies, clipped cores, cosmic rays, masks, and errors in sky and SED."`
	SizeGrowth     *float64    `placeholder:"PIXELS²" help:"The variance that the brightest stars gain along each axis."`
	BrighterFatter *float64    `placeholder:"1/ELECTRON" help:"The fraction of its area that a pixel loses for each electron in it, such as 5e-7."`
	ChipHeights    *float64    `placeholder:"NM" help:"The rms defocus of a mosaic's chips."`
	Turbulence     *float64    `placeholder:"FACTOR" help:"Multiplies the preset's short-range turbulence."`
	ZenithAngle    *float64    `placeholder:"DEGREES" help:"The angle from the zenith, which sets the refraction of a preset with seeing."`
	Exposures      *int        `help:"The number of exposures, each with its own stars."`
	NoSEDs         bool        `name:"no-seds" help:"Leave the SEDs out of the star file."`
	Noiseless      bool        `help:"Add no noise."`
	Threads        int         `help:"The number of threads (default: all cores)."`
}

func (c *simulateCommand) Run(env *environment) error {
	setup, err := c.setup()
	if err != nil {
		return err
	}
	if c.Targets < 1 || c.Targets > maxSimulatedTargets {
		return fmt.Errorf("cannot simulate %d targets of each kind: use 1 to %d", c.Targets, maxSimulatedTargets)
	}
	telescope, err := sim.New(setup)
	if err != nil {
		return err
	}
	kinds := map[string]output.Kind{"targets.fits": output.Targets, "truth.fits": output.Truth, "pupil.fits": output.Pupil}
	for _, suffix := range setup.Series.ListFileSuffixes() {
		kinds["stars"+suffix+".fits"], kinds["faults"+suffix+".csv"] = output.Stars, output.CSV
	}
	if err := prepareDirectory(c.Guard, c.Output, kinds); err != nil {
		return err
	}
	paths, err := telescope.WriteFiles(env.ctx, c.Output, c.Targets)
	if err != nil {
		return err
	}
	for _, path := range paths {
		fmt.Fprintln(env.stdout, path)
	}
	return nil
}

func (c *simulateCommand) setup() (sim.Setup, error) {
	s, err := sim.Preset(c.Preset)
	if err != nil {
		return s, err
	}
	if c.Dirty {
		dirty := sim.DirtyFlaws()
		dirty.AssumedBand, dirty.PositionsFollowLight = s.Flaws.AssumedBand, s.Flaws.PositionsFollowLight
		s.Flaws = dirty
	}
	override(&s.Seed, c.Seed)
	override(&s.Stars, c.Stars)
	override(&s.StampSize, c.Stamp)
	override(&s.Band.Nodes, c.Wavelengths)
	override((*string)(&s.Layout), c.Layout)
	override(&s.Aberrations.RMSNM, c.Aberrations)
	override(&s.Flaws.SizeGrowth, c.SizeGrowth)
	override(&s.Detector.BrighterFatter, c.BrighterFatter)
	override(&s.Mosaic.HeightNM, c.ChipHeights)
	override(&s.Seeing.ZenithDeg, c.ZenithAngle)
	override(&s.Series.Exposures, c.Exposures)
	if c.Turbulence != nil {
		s.Seeing.Turbulence.Size *= *c.Turbulence
		s.Seeing.Turbulence.Shear *= *c.Turbulence
	}
	override(&s.SNR, c.SNR)
	override(&s.TemperatureK, c.Temperature)
	s.Flaws.NoSEDs = c.NoSEDs
	s.Noiseless = c.Noiseless
	s.Threads = c.Threads
	return s, nil
}

func override[T any](setting, given *T) {
	if given != nil {
		*setting = *given
	}
}
