package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/options"
)

type exportCommand struct {
	Model       string         `arg:"" help:"The model file."`
	Format      string         `required:"" enum:"piff,psfex,stdpsf,cube" placeholder:"piff|psfex|stdpsf|cube" help:"A file for Piff, for PSFEx's readers or for photutils, or planes by wavelength at one position. For piff, --colour NAME makes the colour a property."`
	Output      string         `short:"o" required:"" placeholder:"OUT" help:"The file to write."`
	Guard       options.Output `embed:""`
	Position    positionFlags  `embed:""`
	Spectrum    spectrumFlags  `embed:""`
	Sampling    samplingFlags  `embed:""`
	Flux        float64        `placeholder:"VALUE" help:"The total flux in image units, for the brighter-fatter effect (default: a faint source)."`
	ColourRange *[2]float64    `aliases:"color-range" placeholder:"MIN,MAX" help:"The range of a colour property (default: that of the templates or black bodies)."`
	Tolerance   float64        `placeholder:"PERCENT" help:"The error allowed in the interpolation over a chip; a larger one makes a smaller file (default: 0.2 or less)."`
	Threads     int            `placeholder:"N" help:"Cores to use (default: all)."`
}

var exportKinds = map[string]output.Kind{"psfex": output.PSFEx, "cube": output.Cube, "piff": output.Piff, "stdpsf": output.STDPSF}

func (c *exportCommand) Run(env *environment) error {
	if err := output.Check(c.Guard, c.Output, exportKinds[c.Format], append(c.Spectrum.files(), c.Model)...); err != nil {
		return err
	}
	options, err := c.Sampling.options()
	if err != nil {
		return err
	}
	model, err := readModel(c.Model, c.Position.Exposure)
	if err != nil {
		return err
	}
	c.Spectrum.Spectra.Passband = model.Passband()
	if c.Format == "cube" {
		return c.writeCube(model, options)
	}
	return wrapInterrupt(c.writeField(env, model, options), c.Output)
}

func (c *exportCommand) writeCube(model *lrca.Model, options lrca.DrawOptions) error {
	if c.Spectrum.Wavelength != nil || c.Spectrum.Spectra.Given() {
		return errors.New("a cube spans the whole band; leave out the wavelength or spectrum")
	}
	target, err := c.Position.target(model)
	if err != nil {
		return err
	}
	target.Flux = c.Flux
	return model.WriteCube(c.Output, target, options)
}

func (c *exportCommand) writeField(env *environment, model *lrca.Model, sampling lrca.DrawOptions) (err error) {
	if c.Position.given() {
		return fmt.Errorf("the format %s spans the whole chip; leave out the position", c.Format)
	}
	sampling.Threads = c.Threads
	o := lrca.ExportOptions{Format: c.Format, Target: lrca.Target{Flux: c.Flux}, Tolerance: c.Tolerance / 100, DrawOptions: sampling}
	if c.Position.Chip != nil {
		o.Chips = []int{*c.Position.Chip}
	}
	if c.ColourRange != nil {
		o.ColourRange = *c.ColourRange
	}
	colour := c.Spectrum.Spectra.Colour
	if _, parseErr := strconv.ParseFloat(colour, 64); colour != "" && parseErr != nil && c.Spectrum.Wavelength == nil {
		o.ColourName = colour
		o.Colours, err = catalog.ReadColours(c.Spectrum.Spectra)
	} else {
		err = c.Spectrum.setSpectrum(&o.Target)
	}
	if err != nil {
		return err
	}
	result, err := model.Export(env.ctx, c.Output, o)
	if errors.Is(err, lrca.ErrNoSpectrum) && c.Format == "piff" {
		return fmt.Errorf("%w, or --colour NAME to make the colour a property", err)
	}
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		fmt.Fprintln(env.stderr, "Note:", note)
	}
	_, err = fmt.Fprintf(env.stdout, "%s: within %.2f%% of the model\n", c.Output, 100*result.MaxError)
	return err
}
