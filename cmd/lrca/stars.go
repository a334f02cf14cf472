package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/options"
)

type starsCommand struct {
	Inputs  []string       `arg:"" name:"input" help:"LDAC catalogues, images, .npy stamps or star files."`
	Output  string         `short:"o" required:"" placeholder:"STARS.fits" help:"The star file to write."`
	Guard   options.Output `embed:""`
	Threads int            `placeholder:"N" help:"Cores to use (default: all)."`
	Input   options.Input  `embed:""`
}

func (c *starsCommand) Run(env *environment) error {
	if err := output.Check(c.Guard, c.Output, output.Stars, catalog.ListFiles(c.Input, c.Inputs)...); err != nil {
		return err
	}
	set, err := readStars(env, c.Inputs, c.Input, c.Threads)
	if err != nil && !errors.Is(err, lrca.ErrTooFewStars) {
		return wrapInterrupt(err, c.Output)
	}
	if err := set.WriteFile(c.Output); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.stdout, "%s: %d usable stars of %d, in stamps of %d×%d\n",
		c.Output, set.Usable(), len(set.Stars), set.Nx, set.Ny)
	return err
}

// readStars returns the stars of the inputs, and prints the notes on what was left out.
func readStars(env *environment, inputs []string, o options.Input, threads int) (*lrca.Stars, error) {
	o.Threads = threads
	stars, notes, err := lrca.ReadStars(env.ctx, inputs, o)
	for _, note := range notes {
		fmt.Fprintln(env.stderr, options.FormatAsFlags(note))
	}
	if err == nil {
		tuneCollector(stars)
	}
	return stars, err
}

// tuneCollector lowers GOGC for the rest of the process, unless the user has set it, if the
// heap should not double between collections: above 1.5e6 pixels, or for a mosaic, whose fit
// holds the PSF once for each orientation of its chips.
func tuneCollector(stars *lrca.Stars) {
	// On a small mosaic, largePercent would save 4% of the memory for 8% more CPU time.
	const minPixels, largePercent, mosaicPercent = 1_500_000, 15, 30
	switch {
	case os.Getenv("GOGC") != "":
	case len(stars.Stars)*stars.Nx*stars.Ny > minPixels:
		debug.SetGCPercent(largePercent)
	case len(stars.Chips) > 1:
		debug.SetGCPercent(mosaicPercent)
	}
}
