package main

import (
	"cmp"
	"fmt"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/options"
)

// fitFlags are everything that decides a model: fit's arguments, and a line of a batch.
type fitFlags struct {
	Inputs []string   `arg:"" name:"input" help:"Star files, SExtractor LDAC catalogues, images or .npy stamps."`
	Config configPath `placeholder:"FILE.toml" help:"Flags to use where the command line has none."`
	Init   string     `placeholder:"MODEL.fits" help:"An earlier model as the prior mean, or a series whose modes alone are fitted."`

	Options  options.Fit   `embed:""`
	Detector detectorFlags `embed:"" group:"Overrides of what is learned"`
	Input    options.Input `embed:""`
	Pupil    options.Pupil `embed:"" group:"Pupil"`
}

// detectorFlags are pointers so that an explicit 0 differs from an absent flag.
type detectorFlags struct {
	Diffusion     *float64    `placeholder:"PIXELS²" help:"Variance of the detector's blur. Any of these three flags fixes the whole detector."`
	DiffusionTail *float64    `placeholder:"RATIO" help:"Relative variance of that variance; 0 is a Gaussian."`
	Coupling      *[3]float64 `placeholder:"X,Y,DIAGONAL" help:"Fraction of a pixel's signal that each such neighbour reads."`
}

// otherFiles lists the files that do not describe the stars.
func (f *fitFlags) otherFiles() []string {
	files := []string{f.Pupil.File, f.Init}
	if f.Config != "" {
		files = append(files, string(f.Config))
	}
	return files
}

func (f *fitFlags) loadOptions() (o lrca.FitOptions, err error) {
	o = lrca.FitOptions{Fit: f.Options, Pupil: f.Pupil}
	if d := f.Detector; d != (detectorFlags{}) {
		coupling := cmp.Or(d.Coupling, &[3]float64{})
		o.Detector = &lrca.Detector{
			Diffusion: *cmp.Or(d.Diffusion, new(0.0)), Tail: *cmp.Or(d.DiffusionTail, new(0.0)),
			CouplingX: coupling[0], CouplingY: coupling[1], CouplingDiagonal: coupling[2],
		}
	}
	if err := o.Validate(); err != nil || f.Init == "" {
		return o, err
	}
	o.Init, err = lrca.ReadModel(f.Init)
	return o, err
}

// fit reads the stars and fits them.
func (f *fitFlags) fit(env *environment, progress func(lrca.Progress)) (*lrca.Model, *lrca.Stars, error) {
	options, err := f.loadOptions()
	if err != nil {
		return nil, nil, err
	}
	input := f.Input
	input.Progress, input.MinStars = progress, new(options.MinStars())
	stars, err := readStars(env, f.Inputs, input, options.Threads)
	if err != nil {
		return nil, nil, err
	}
	options.Progress = progress
	model, err := lrca.Fit(env.ctx, stars, options)
	return model, stars, err
}

type fitCommand struct {
	Output string         `short:"o" required:"" placeholder:"MODEL.fits" help:"The model file to write."`
	Guard  options.Output `embed:""`
	Quiet  bool           `short:"q" help:"Show no progress."`
	Fit    fitFlags       `embed:""`
}

func (c *fitCommand) Run(env *environment) error {
	if err := output.Check(c.Guard, c.Output, output.Model, append(catalog.ListFiles(c.Fit.Input, c.Fit.Inputs), c.Fit.otherFiles()...)...); err != nil {
		return err
	}
	progress := newProgressBar(env.stderr, c.Quiet)
	model, stars, err := c.Fit.fit(env, func(p lrca.Progress) { progress.show(p.Stage, p.Done, p.Total) })
	progress.finish()
	if err != nil {
		return wrapInterrupt(err, c.Output)
	}
	if err := model.Write(c.Output); err != nil {
		return err
	}
	if diagnosis, err := diagnose(env.ctx, model, stars, c.Fit.Options.Threads); err == nil {
		fmt.Fprint(env.stdout, diagnosis)
	} else {
		fmt.Fprintln(env.stderr, "The model could not be compared with its stars:", err)
	}
	for _, note := range model.Notes() {
		fmt.Fprintln(env.stdout, "Note:", options.FormatAsFlags(note))
	}
	fmt.Fprintln(env.stdout, "Wrote", c.Output)
	return nil
}
