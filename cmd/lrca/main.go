// Command lrca learns a telescope's point-spread function across field position
// and wavelength from images of stars.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/atomicfile"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/options"
)

type commands struct {
	Version kong.VersionFlag `help:"Show the version, and the vector instructions in use."`

	Demo     demoCommand     `cmd:"" help:"Simulate stars, fit them, and plot the result. It needs no files."`
	Fit      fitCommand      `cmd:"" help:"Learn a PSF model from stars."`
	Draw     drawCommand     `cmd:"" help:"Draw a model's PSFs at positions, for wavelengths or spectra."`
	Coadd    coaddCommand    `cmd:"" help:"Draw the PSF of a coadd of a series' exposures."`
	Export   exportCommand   `cmd:"" help:"Write a model for Piff, PSFEx's readers or photutils, or as a cube for GalSim."`
	Batch    batchCommand    `cmd:"" help:"Fit a list of exposures, here or through Slurm."`
	Info     infoCommand     `cmd:"" help:"Describe a model, a star file or a catalogue."`
	Stars    starsCommand    `cmd:"" help:"Write the stars of catalogues or images as a star file."`
	Report   reportCommand   `cmd:"" help:"Validate a model against stars, on one page or as JSON."`
	Validate validateCommand `cmd:"" help:"Validate all the exposures of a batch together, with ρ and τ statistics."`
	Simulate simulateCommand `cmd:"" help:"Simulate stars, with targets and their true PSFs."`
	Study    studyCommand    `cmd:"" help:"Answer one of the open questions about λ-RCA by simulation."`
	OT       otCommand       `cmd:"" name:"ot" help:"Optimal transport between images, point clouds or any costs."`
}

// environment is what a command may touch: results go to stdout, progress to stderr.
type environment struct {
	ctx            context.Context
	stdout, stderr io.Writer
}

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, exitIfBlocked)
	err := run(&environment{ctx, os.Stdout, os.Stderr}, os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "lrca:", err)
		os.Exit(1)
	}
}

// exitIfBlocked ends the process if a command has not returned soon after a signal, as when it is
// blocked on a pipe. Outputs are atomic, so none is left incomplete.
func exitIfBlocked() {
	const gracePeriod, messageTimeout = time.Second, 100 * time.Millisecond
	time.Sleep(gracePeriod)
	go fmt.Fprintln(os.Stderr, "lrca: interrupted") // standard error may be the blocked pipe
	time.Sleep(messageTimeout)
	atomicfile.RemoveUnfinished()
	os.Exit(1)
}

func version() string {
	return fmt.Sprintf("lrca %s (%s, %s)", lrca.Version(), runtime.Version(), linalg.Instructions())
}

func run(env *environment, args []string) error {
	parser := newParser(&commands{}, kong.Name("lrca"), kong.Writers(env.stdout, env.stderr),
		kong.Vars{"version": version()},
		kong.Description("Learn a point-spread function across field position and wavelength from stars."))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return fmt.Errorf("%s (see lrca --help)", options.FormatAsFlags(err.Error()))
	}
	if err = command.Run(env); errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	}
	if err != nil {
		return errors.New(options.FormatAsFlags(err.Error()))
	}
	return nil
}

// wrapInterrupt says what a stop by Ctrl-C left behind. Other errors come back unchanged.
func wrapInterrupt(err error, output string) error {
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("interrupted; %s was not written", output)
	}
	return err
}
