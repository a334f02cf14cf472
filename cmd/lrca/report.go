package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/atomicfile"
	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/internal/report"
	"github.com/lambdarca/lrca/options"
)

type reportCommand struct {
	Model    string         `arg:"" help:"The model file."`
	Inputs   []string       `arg:"" name:"stars" help:"The fit's inputs, with the same options. Stars that the fit never saw count as reserved."`
	Output   string         `short:"o" placeholder:"REPORT.html" help:"The page to write or, if the name ends in .json, its numbers."`
	Guard    options.Output `embed:""`
	Config   configPath     `placeholder:"FILE.toml" help:"Flags to use where the command line has none."`
	JSON     bool           `name:"json" help:"Print the page's numbers as JSON, in place of the summary."`
	Exposure *int           `placeholder:"N" help:"Report on one exposure of a series, whose stars are given."`
	Threads  int            `placeholder:"N" help:"Cores to use (default: all)."`
	Input    options.Input  `embed:""`
}

func (c *reportCommand) Run(env *environment) error {
	if c.Output == "" && !c.JSON {
		return errors.New("name the page with -o REPORT.html, or ask for --json")
	}
	kind := selectPageKind(c.Output)
	if err := output.Check(c.Guard, c.Output, kind, append(catalog.ListFiles(c.Input, c.Inputs), c.Model, string(c.Config))...); err != nil {
		return err
	}
	r, err := c.build(env)
	if err != nil {
		return err
	}
	if c.Output != "" {
		write := r.WriteHTML
		if kind == output.JSON {
			write = r.WriteJSON
		}
		if err := atomicfile.Write(c.Output, write); err != nil {
			return err
		}
	}
	if c.JSON {
		return r.WriteJSON(env.stdout)
	}
	_, err = fmt.Fprintf(env.stdout, "%s: %s\n%s", c.Output, r.Verdict.Headline, r.Diagnosis)
	return err
}

// selectPageKind returns JSON for a path that ends in .json or .json.gz, and otherwise HTML.
func selectPageKind(path string) output.Kind {
	if strings.HasSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".json") {
		return output.JSON
	}
	return output.HTML
}

func (c *reportCommand) build(env *environment) (*report.Report, error) {
	model, err := readModel(c.Model, c.Exposure)
	if err != nil {
		return nil, err
	}
	c.Input.Passband = model.Passband()
	series := lrca.GetSeries(model)
	if series != nil && len(c.Inputs) != len(series.Exposures()) {
		return nil, fmt.Errorf("%s is a series of %d exposures; give the stars of each, in order, or those of one with --exposure", c.Model, len(series.Exposures()))
	}
	c.Input.Series = c.Input.Series || series != nil
	stars, err := readStars(env, c.Inputs, c.Input, c.Threads)
	if err != nil && !errors.Is(err, lrca.ErrTooFewStars) {
		return nil, err
	}
	diagnosis, err := diagnose(env.ctx, model, stars, c.Threads)
	if err != nil {
		return nil, err
	}
	notes := model.Notes()
	for i, note := range notes {
		notes[i] = options.FormatAsFlags(note)
	}
	r, err := report.New(diagnosis, c.Model, c.Inputs, notes, c.Threads)
	if err == nil && series != nil {
		r.Series = report.NewSeries(series.Exposures(), series.Modes())
	}
	return r, err
}

// diagnose is lrca.Diagnose with advice that names flags.
func diagnose(ctx context.Context, model *lrca.Model, stars *lrca.Stars, threads int) (*lrca.Diagnosis, error) {
	diagnosis, err := lrca.Diagnose(ctx, model, stars, threads)
	if err == nil {
		diagnosis.Verdict.FormatOptions(options.FormatAsFlags)
	}
	return diagnosis, err
}
