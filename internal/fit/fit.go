// Package fit schedules a fit and compares models. Each iteration linearises the stars' likelihood
// (package likelihood), then solves for the PSF and learns its prior and the instrument (package
// posterior). Package compress turns the result into a model.
package fit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lambdarca/lrca/internal/compress"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/optics"
	"github.com/lambdarca/lrca/internal/posterior"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// Options are the user's options, with the pupil and the initial model loaded.
type Options struct {
	options.Fit
	Pupil    *optics.Pupil
	Init     *model.Params          // an earlier model, which becomes the prior mean
	Progress func(options.Progress) // if set, called from one goroutine
}

func valueOr[T any](p *T, fallback T) T { return *cmp.Or(p, &fallback) }

// problem is what stays fixed during a fit.
type problem struct {
	Options
	data        *likelihood.Dataset
	unknowns    posterior.Unknowns
	resolution  resolution
	starWeights []float64 // under which the basis functions are centred
	heldOut     []int     // the stars that test a pupil
	notes       []string
}

// iterate is the result of an iteration. Like its State, it is passed by value.
type iterate struct {
	likelihood.State
	crowding  crowding
	order     modelOrder
	dof       []posterior.EffectiveDOF // by term
	leakage   float64                  // of the preconditioner
	quadratic *likelihood.Quadratic    // the last linearisation
	start     posterior.Start          // where its last solve ended, while the terms and the instrument stay the same

	final              finalSolve    // empty before finish
	refractionErrorsPx [2]complex128 // independent, as x + iy
}

// Run fits a model to the stars, and leaves them untouched.
func Run(ctx context.Context, set *star.Set, opts Options) (*model.Params, *model.Record, error) {
	if err := opts.Validate(); err != nil {
		return nil, nil, err
	}
	set, err := set.Validate()
	if err != nil {
		return nil, nil, err
	}
	p, it, err := fitStars(ctx, set, opts)
	if err == nil && opts.Pupil == nil {
		it, err = crossValidate(ctx, p, it)
	}
	if err == nil && opts.Init != nil {
		it, err = p.compareWithInit(ctx, it)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case opts.Pupil != nil && len(set.Exposures) > 1:
		return finishSeriesWithPupil(ctx, p, it)
	case opts.Pupil != nil:
		return p.finishWithPupil(ctx, it)
	}
	return p.finish(ctx, it, p.selectPath(it, spectral.Barycenter))
}

// fitStars runs the default schedule, and again at a finer resolution while the residuals share structure that calls for one.
func fitStars(ctx context.Context, set *star.Set, opts Options) (p *problem, it iterate, err error) {
	var required resolution
	for refinements := 0; ; refinements++ {
		if p, it, err = newProblem(set, opts, required); err != nil {
			return p, it, err
		}
		if err := cmp.Or(checkPupil(p), checkBand(p, it, opts.Init)); err != nil {
			return p, it, err
		}
		schedule := newSchedule(len(it.Stars.Select(func(s *likelihood.StarState) bool { return !s.Reserved })))
		if len(set.Exposures) > 1 {
			schedule = newSeriesSchedule(schedule)
		}
		schedule[len(schedule)-1].addLocalTerms = true
		schedule[len(schedule)-1].holdOut = opts.Pupil != nil && len(set.Exposures) <= 1
		refine := refinements < samplingParams.maxRefinements
		if it, required, err = p.runWhileResolved(ctx, it, schedule, refine); err != nil || required == p.resolution {
			return p, it, err
		}
	}
}

// selectPath returns the path that the options ask for.
func (p *problem) selectPath(it iterate, fallback string) spectral.Settings {
	s := spectral.Settings{Name: cmp.Or(p.Transport, fallback)}
	if !it.Instrument.Band.Chromatic() {
		s.Name = spectral.None
	}
	if s.Name == spectral.Barycenter || s.Name == spectral.Unbalanced {
		s.Gamma, s.Iterations = cmp.Or(p.Gamma, 0.3), cmp.Or(p.Iterations, 5)
	}
	if s.Name == spectral.Unbalanced {
		s.Reach = 1
	}
	return s
}

func (p *problem) newCompressor(it iterate) compress.Compressor {
	return compress.Compressor{
		Instrument: it.Instrument, Design: it.Design, Rank: p.Rank, Threads: p.Threads,
		WavelengthNM: p.data.Spectra.WavelengthNM, MeanSED: p.data.Spectra.Colours.Row(0),
	}
}

// selectPlanes returns it with the warp that best suits its PSF, and with the planes that the path's atoms will have.
func (p *problem) selectPlanes(it iterate, path spectral.Settings) iterate {
	band := it.Instrument.Band
	if !band.Chromatic() || it.PriorMean != nil || it.order.planesSelected { // a prior mean keeps its own warp
		return it
	}
	if p.Warp == nil {
		it.Instrument.Band.Warp = p.newCompressor(it).SelectWarp(it.Synthesise(linalg.Heap)...)
	}
	if path.Iterations > 0 && band.MaxNM < instrumentParams.wideBand*band.MinNM {
		it.order.planes = 2
	}
	it.order.planesSelected, it.start = true, posterior.Start{}
	return p.resize(it)
}

// finish solves for the PSF a last time, and returns the model.
func (p *problem) finish(ctx context.Context, it iterate, path spectral.Settings) (*model.Params, *model.Record, error) {
	it = p.selectPlanes(it, path)
	it.Terms = slices.Clone(it.Terms)
	for i := 1; i < len(it.Terms) && p.PriorStrength > 0; i++ { // only now, or the evidence would undo it
		it.Terms[i].Prior = it.Terms[i].Prior.WithStrength(p.PriorStrength)
	}
	post, err := p.solveFinal(ctx, it)
	if err != nil {
		return nil, nil, err
	}
	it.final = finalSolve{factors: post.Preconditioner, statistics: it.quadratic.Statistics}
	it.Theta, it.quadratic = post.Theta, nil
	if len(p.data.Set.Exposures) > 1 {
		if it.final.residuals, err = measureShapeResiduals(ctx, p, it, likelihood.NewProjector(p.data, it.State)); err != nil {
			return nil, nil, err
		}
	}
	c, radiusPx := p.newCompressor(it), min(instrumentParams.positivityFWHM*p.data.FWHMPx, float64(max(it.Window.Nx, it.Window.Ny)/2))
	if p.Solver == options.SolverProximal {
		return finishProximal(ctx, p, it, path)
	}
	c.EnforceNonNegativity(post, it.PriorMean, radiusPx)
	return p.buildModel(it, c.Decompose(it.Synthesise(linalg.Heap)...), path)
}

// buildModel returns the model of a mean and eigen-PSFs, and the record of the fit.
func (p *problem) buildModel(it iterate, psf compress.Components, path spectral.Settings) (*model.Params, *model.Record, error) {
	c := p.newCompressor(it)
	errorBlocks := listErrorBlocks(p, it, psf) // before psf is overwritten
	atoms, err := c.FitAtoms(psf, path)
	if err != nil {
		return nil, nil, err
	}
	params := c.BuildParams(atoms, path)
	if p.data.Distorted {
		params.Distorted = 1
	}
	params.ExposureRefractionPx = it.ExposureRefractionPx
	params.BrighterFatter = it.BrighterFatter
	if !params.Band.Chromatic() {
		params.Band = p.data.Spectra.Band // a target beyond it is still refused
	}
	psfModel, err := model.New(params, p.Threads)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: its model cannot be drawn: %w", ErrNotConverged, err)
	}
	params.Posterior = buildPosterior(p, it, psfModel, errorBlocks)
	return params, buildRecord(p, it, params), nil
}
