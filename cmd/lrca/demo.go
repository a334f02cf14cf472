package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/internal/study"
	"github.com/lambdarca/lrca/options"
)

type demoCommand struct {
	Output  string         `short:"o" default:"lrca-demo" placeholder:"DIR" help:"The directory for demo.png, demo-stars.fits and demo-model.fits (default: ${default})."`
	Guard   options.Output `embed:""`
	Seed    uint64         `placeholder:"N" help:"Chooses the aberrations, the stars and the noise."`
	Threads int            `placeholder:"N" help:"Cores to use (default: all)."`
	Quiet   bool           `short:"q" help:"Show no progress."`
}

func (c *demoCommand) Run(env *environment) error {
	kinds := map[string]output.Kind{"demo.png": output.PNG, "demo-stars.fits": output.Stars, "demo-model.fits": output.Model}
	if err := prepareDirectory(c.Guard, c.Output, kinds); err != nil {
		return err
	}
	progress := newProgressBar(env.stderr, c.Quiet)
	result, stars, model, err := study.Demo(env.ctx, study.Options{Seed: c.Seed, Threads: c.Threads},
		func(p lrca.Progress) { progress.show("fitting "+p.Stage, p.Done, p.Total) })
	progress.finish()
	if err != nil {
		return wrapInterrupt(err, "the demo")
	}
	fmt.Fprint(env.stdout, result)
	encodeStars := func(out io.Writer) error {
		w := fits.NewWriter(out)
		return errors.Join(stars.Encode(w), w.Close())
	}
	return writeInto(env, c.Output,
		namedOutput{"demo.png", result.WritePNG}, namedOutput{"demo-stars.fits", encodeStars}, namedOutput{"demo-model.fits", model.Encode})
}
