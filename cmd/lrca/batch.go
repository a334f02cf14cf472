package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/batch"
	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/options"
)

type batchCommand struct {
	List    string         `arg:"" help:"Text file with one fit's inputs and options on each line."`
	Output  string         `short:"o" required:"" placeholder:"DIR" help:"Directory for the models and summary.csv. A rerun redoes only what is unfinished or changed."`
	Guard   options.Output `embed:""`
	Threads int            `placeholder:"N" help:"Cores to use (default: all)."`
	Config  configPath     `placeholder:"FILE.toml" help:"Flags to use where the command line has none, for the batch and for each line."`
	Status  bool           `xor:"mode" help:"Fit nothing; write the summary of what is done so far."`

	Slurm  bool     `group:"Slurm" xor:"mode" help:"Submit the work as a job array."`
	Wait   bool     `group:"Slurm" help:"Return only when the array has finished."`
	Tasks  int      `group:"Slurm" placeholder:"N" help:"Tasks of the array (default: one for about 20 exposures)."`
	Sbatch []string `group:"Slurm" sep:"none" placeholder:"OPTION" help:"An option for sbatch, as in --sbatch=--time=60; repeatable."`
	Shard  []int    `hidden:"" xor:"mode" help:"Run only shard INDEX,COUNT of the list, as a task of the array does."`
	// LineConfig is --config for Slurm's jobs, which must not take flags such as --slurm from the file.
	LineConfig string `hidden:""`
}

// batchLine is a fit's command line. The batch decides its threads and progress.
type batchLine struct {
	Output string         `short:"o"`
	Guard  options.Output `embed:""`
	Quiet  bool           `short:"q"`
	Fit    fitFlags       `embed:""`
}

func (c *batchCommand) newLineParser(defaults config) func(words []string) (batch.Work, error) {
	var line batchLine
	parser := newParser(&line, kong.NoDefaultHelp(), kong.Resolvers(defaults.newLineResolver()))
	return func(words []string) (batch.Work, error) {
		if len(words) > 2 && slices.Equal(words[:2], []string{"lrca", "fit"}) {
			words = words[2:]
		}
		line = batchLine{}
		if _, err := parser.Parse(words); err != nil {
			return batch.Work{}, err
		}
		flags := line.Fit
		fit := func(ctx context.Context, threads int, notes io.Writer) (*lrca.Model, *lrca.Diagnosis, error) {
			flags.Options.Threads = threads
			model, stars, err := flags.fit(&environment{ctx, io.Discard, notes}, nil)
			if err != nil {
				return nil, nil, err
			}
			diagnosis, _ := diagnose(ctx, model, stars, threads) // the model stands without one
			return model, diagnosis, ctx.Err()
		}
		files := append(catalog.ListNamedFiles(flags.Input, flags.Inputs), flags.otherFiles()...)
		if c.LineConfig != "" {
			files = append(files, c.LineConfig)
		}
		return batch.Work{
			Output: line.Output, Inputs: flags.Inputs, Guard: cmp.Or(line.Guard, c.Guard), Files: files,
			Listed: func() []string { return catalog.ListSpectrumFiles(flags.Input, flags.Inputs) }, Fit: fit,
		}, nil
	}
}

func (c *batchCommand) Run(env *environment) error {
	if !c.Slurm && (c.Wait || c.Tasks != 0 || c.Sbatch != nil) {
		return errors.New("--wait, --tasks and --sbatch go with --slurm")
	}
	c.LineConfig = cmp.Or(c.LineConfig, string(c.Config))
	defaults, err := readConfig(c.LineConfig)
	if err != nil {
		return err
	}
	b, err := batch.Open(c.List, c.Output, c.newLineParser(defaults))
	if err != nil {
		return err
	}
	if err := b.CheckSummary(c.Guard); err != nil {
		return err
	}
	if c.Slurm {
		id, err := b.Submit(env.ctx, batch.Slurm{Tasks: c.Tasks, Options: c.Sbatch, Flags: c.listJobFlags(), Wait: c.Wait})
		if err != nil {
			return err
		}
		if !c.Wait {
			fmt.Fprintf(env.stdout, "Submitted %d exposures as job array %s; %s follows it.\n", b.Len(), id, b.SummaryPath())
			return nil
		}
	}
	if c.Slurm || c.Status {
		return writeSummary(env, b, b.LoadOutcomes(c.Threads))
	}
	outcomes, err := c.fit(env, b)
	if err != nil || c.Shard != nil {
		return err
	}
	return writeSummary(env, b, outcomes)
}

// listJobFlags returns the flags that Slurm's jobs inherit.
func (c *batchCommand) listJobFlags() (flags []string) {
	if c.Guard.Overwrite {
		flags = append(flags, "--overwrite")
	}
	if c.LineConfig != "" {
		flags = append(flags, "--line-config="+c.LineConfig)
	}
	return flags
}

func (c *batchCommand) fit(env *environment, b *batch.Batch) ([]batch.Outcome, error) {
	shard := batch.Shard{Count: 1}
	if c.Shard != nil {
		if len(c.Shard) != 2 || c.Shard[0] < 0 || c.Shard[0] >= c.Shard[1] {
			return nil, errors.New("--shard takes INDEX,COUNT with 0 ≤ INDEX < COUNT")
		}
		shard = batch.Shard{Index: c.Shard[0], Count: c.Shard[1]}
	}
	progress, finished := newProgressBar(env.stderr, false), 0
	defer progress.finish()
	progress.show("fitting exposures", 0, b.Len())
	return b.Run(env.ctx, shard, c.Threads, func(line int, o batch.Outcome) {
		if o.Status == batch.Failed {
			progress.printLine(fmt.Sprintf("line %d failed: %s", line, options.FormatAsFlags(o.Message)))
		}
		finished++
		progress.show("fitting exposures", finished, b.Len())
	})
}

func writeSummary(env *environment, b *batch.Batch, outcomes []batch.Outcome) error {
	counts, kept := map[string]int{}, 0
	for _, o := range outcomes {
		if counts[o.Status]++; o.Reused {
			kept++
		}
	}
	fmt.Fprintf(env.stdout, "%d exposures: %d done", len(outcomes), counts[batch.Done])
	if kept > 0 {
		fmt.Fprintf(env.stdout, " (%d of them earlier)", kept)
	}
	fmt.Fprintf(env.stdout, ", %d failed, %d pending\n", counts[batch.Failed], counts[batch.Pending])
	if err := b.WriteSummary(outcomes); err != nil {
		return err
	}
	if missing := len(outcomes) - counts[batch.Done]; missing > 0 {
		return fmt.Errorf("%d of %d exposures are not done; %s says why, and a rerun tries only those", missing, len(outcomes), b.SummaryPath())
	}
	return nil
}
