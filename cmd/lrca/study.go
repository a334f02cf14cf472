package main

import (
	"fmt"

	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/internal/study"
	"github.com/lambdarca/lrca/options"
)

type studyCommand struct {
	Name    string         `arg:"" help:"hypothesis, weights, first-guess, sed-error, leakage or series."`
	Output  string         `short:"o" required:"" placeholder:"DIR" help:"The directory for NAME.csv and NAME.png."`
	Guard   options.Output `embed:""`
	Seed    uint64         `placeholder:"N" help:"Chooses the aberrations, the stars and the noise."`
	Stars   int            `placeholder:"300" help:"Stars in each simulated catalogue."`
	Threads int            `placeholder:"N" help:"Cores to use (default: all)."`
	Quiet   bool           `short:"q" help:"Show no progress."`
}

func (c *studyCommand) Run(env *environment) error {
	if err := study.Check(c.Name); err != nil {
		return err
	}
	if err := prepareDirectory(c.Guard, c.Output, map[string]output.Kind{c.Name + ".csv": output.CSV, c.Name + ".png": output.PNG}); err != nil {
		return err
	}
	progress := newProgressBar(env.stderr, c.Quiet)
	result, err := study.Run(env.ctx, c.Name, study.Options{Seed: c.Seed, Stars: c.Stars, Threads: c.Threads,
		Progress: func(done, total int) { progress.show(c.Name, done, total) }})
	progress.finish()
	if err != nil {
		return wrapInterrupt(err, "the study")
	}
	fmt.Fprint(env.stdout, result)
	return writeInto(env, c.Output, namedOutput{c.Name + ".csv", result.WriteCSV}, namedOutput{c.Name + ".png", result.WritePNG})
}
