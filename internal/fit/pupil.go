package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/optics"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

var (
	errPupilWorse    = errors.New("held-out stars are predicted better without it")
	errPupilUntested = errors.New("there are too few stars to hold any out and test it")
)

// trialSchedule is as much of residualSchedule as shows whether the optics need a correction.
var trialSchedule = []iterationConfig{
	{varyOverField: true, hyperparameterSteps: 5, tolerance: 0.1},
	{varyOverField: true, fitStarShapes: true, hyperparameterSteps: 4, tolerance: 0.03},
}

// checkPupil refuses a pupil that cannot be tied to the stars.
func checkPupil(p *problem) error {
	switch pupil, hasSEDs := p.Pupil, p.data.Set.WavelengthNM != nil; {
	case pupil == nil:
	case pupil.PixelScaleArcsec == 0 && p.data.Set.PixelScaleArcsec == 0:
		return errors.New("a pupil needs the size of a pixel on the sky, and the stars have no PIXSCALE or WCS: pass PupilOptions.PixelScaleArcsec")
	case !hasSEDs && pupil.WavelengthNM == 0:
		return errors.New("a pupil needs the wavelength, and the stars have no SEDs: give them spectra or colours, or pass PupilOptions.WavelengthNM")
	case hasSEDs && pupil.WavelengthNM != 0:
		return errors.New("the option PupilOptions.WavelengthNM is for stars without SEDs, and these have them: leave it out")
	case hasSEDs && p.Transport == spectral.None:
		return errors.New("a pupil makes the PSF of stars with SEDs depend on wavelength: leave out FitOptions.Transport=none")
	}
	return nil
}

// holdoutComparison is the optics as fitted without some of the stars, and how well they predict those.
type holdoutComparison struct {
	solution  *optics.Solution
	harmonics *basis.Harmonics // of the compressed optics
	// needsCorrection says whether the default fit finds something that the optics miss.
	needsCorrection bool
	// deltaChiSquared is the held-out stars' χ² without the pupil, less that with it.
	deltaChiSquared float64
}

// finishWithPupil is finish for the fit whose prior mean is the optics, unless held-out stars prefer the default fit.
func (p *problem) finishWithPupil(ctx context.Context, it iterate) (*model.Params, *model.Record, error) {
	it, c, err := p.fitPupil(ctx, it)
	if errors.Is(err, star.ErrTooFewStars) {
		err = optics.ErrUnsuited
	}
	if errors.Is(err, optics.ErrUnsuited) || errors.Is(err, errPupilWorse) || errors.Is(err, errPupilUntested) {
		return runWithoutPupil(ctx, p, err)
	}
	if err != nil {
		return nil, nil, err
	}
	params, record, err := p.finishOptics(ctx, it, c)
	if err == nil {
		err = addOpticalErrors(p, c.solution, params)
	}
	if err != nil {
		return nil, nil, err
	}
	recordOptics(record, p, c.solution, params)
	return params, record, nil
}

// recordOptics adds the wavefront and the settings of the optics to a record.
func recordOptics(record *model.Record, p *problem, solution *optics.Solution, params *model.Params) {
	record.Zernikes = solution.Zernikes(params.Field)
	record.Settings = append(record.Settings,
		model.Setting{Key: "DIAMETER", Value: p.Pupil.DiameterM, Comment: "[m] of the pupil"},
		model.Setting{Key: "MAGNIFY", Value: solution.Magnification(), Comment: "fitted PSF scale over the stated one"},
		model.Setting{Key: "OPTDOF", Value: solution.Freedom(), Comment: "effective degrees of freedom of the optics"})
}

// finishOptics returns the optics as they are, unless they need a correction or the options ask for other atoms.
func (p *problem) finishOptics(ctx context.Context, it iterate, c *holdoutComparison) (*model.Params, *model.Record, error) {
	finding, path := "The optics alone explain the stars.", p.selectPath(it, spectral.Dilation)
	if c.needsCorrection {
		finding = "The stars show more than the optics explain, which was learned from them."
	}
	p.notes = append(p.notes, fmt.Sprintf("The pupil was used: it lowers the χ² of %d held-out stars by %.0f. %s", len(p.heldOut), c.deltaChiSquared, finding))
	if !c.needsCorrection && path.Iterations == 0 && p.Solver != options.SolverProximal {
		return p.buildModel(it, p.newCompressor(it).Decompose(it.PriorMean...), path)
	}
	it, err := p.runSchedule(ctx, it, "correcting the optics", residualSchedule)
	if err != nil {
		return nil, nil, err
	}
	return p.finish(ctx, it, path)
}

// runWithoutPupil starts again, so that a wrong pupil gives exactly the model of no pupil.
func runWithoutPupil(ctx context.Context, p *problem, reason error) (*model.Params, *model.Record, error) {
	opts := p.Options
	opts.Pupil = nil
	params, record, err := Run(ctx, p.data.Set, opts)
	note := fmt.Sprintf("The pupil was not used: %v.", reason)
	if !errors.Is(reason, errPupilUntested) {
		note += " Check its diameter, angle and flip, and the pixel scale."
	}
	if err == nil {
		record.Notes = append(record.Notes, note)
	}
	return params, record, err
}

// checkDiffraction refuses stars whose size the optics alone cannot give.
func checkDiffraction(p *problem, plain iterate) error {
	diffractionPx, fwhmPx := 1/newOpticalProblem(p, plain).Cutoff(findMeanWavelengthNM(p)), p.data.FWHMPx
	if !(fwhmPx > comparisonParams.minFWHM*diffractionPx && fwhmPx < comparisonParams.maxFWHM*diffractionPx) {
		return fmt.Errorf("%w, whose FWHM is %.2g pixels where λ/D is %.2g", optics.ErrUnsuited, fwhmPx, diffractionPx)
	}
	return nil
}

func newOpticalHarmonics(p *problem, plain iterate) *basis.Harmonics {
	return plain.Design.Harmonics.Refine(comparisonParams.opticalWidth, cmp.Or(p.Harmonics, comparisonParams.opticalHarmonics))
}

// fitPupil returns an iterate whose prior mean is the optics as fitted to all the stars, if they beat the default fit.
func (p *problem) fitPupil(ctx context.Context, plain iterate) (iterate, *holdoutComparison, error) {
	if err := checkDiffraction(p, plain); err != nil {
		return plain, nil, err
	}
	c := &holdoutComparison{harmonics: newOpticalHarmonics(p, plain)}
	if len(p.heldOut) == 0 {
		return plain, nil, errPupilUntested
	}
	// The last iteration began at a solution that had the held-out stars, and only convergence removes their influence.
	post, err := p.solveFinal(ctx, plain)
	if err != nil {
		return plain, nil, err
	}
	plain.Theta, plain.quadratic = post.Theta, nil
	it, err := c.compare(ctx, p, plain)
	if err != nil {
		return it, nil, err
	}
	it.Stars = readmitStars(p, plain.Stars, it.Stars, c.solution)
	problem, err := collectOpticalStars(ctx, p, it, it.Stars.Used())
	if err == nil {
		c.solution, err = c.solution.Refit(ctx, problem)
	}
	if err == nil {
		it, err = c.adoptOptics(ctx, p, it, 1)
	}
	return it, c, err
}

// compare scores three models on the held-out stars: the default fit, the optics, and the optics corrected. It returns the last.
func (c *holdoutComparison) compare(ctx context.Context, p *problem, plain iterate) (optical iterate, err error) {
	problem, err := collectOpticalStars(ctx, p, plain, plain.Stars.Select(isReadmissible))
	if err == nil {
		c.solution, err = optics.Fit(ctx, problem)
	}
	if err == nil {
		optical, err = c.adoptOptics(ctx, p, plain, comparisonParams.noiseIterations)
	}
	if err != nil {
		return optical, err
	}
	baseline, errBaseline := computeChiSquared(ctx, p, plain.State, plain.Noise, p.heldOut)
	best, errBest := computeChiSquared(ctx, p, optical.State, plain.Noise, p.heldOut)
	if optical, err = p.runSchedule(ctx, optical, "testing the pupil", trialSchedule); err != nil {
		return optical, err
	}
	optical.quadratic = nil
	corrected, err := computeChiSquared(ctx, p, optical.State, plain.Noise, p.heldOut)
	if err = cmp.Or(errBaseline, errBest, err); err != nil {
		return optical, err
	}
	c.needsCorrection = sumChiSquaredDecrease(plain.Stars, best, corrected) > comparisonParams.minDeltaChiSquared
	if c.needsCorrection {
		best = corrected
	}
	c.deltaChiSquared = sumChiSquaredDecrease(plain.Stars, baseline, clipChanges(baseline, best))
	if c.deltaChiSquared < 0 {
		err = errPupilWorse
	}
	return optical, err
}

// clipChanges returns to with its largest differences from from reduced to a quantile of their sizes. Either model may
// miss a held-out star at a corner of the field by more than all the others tell, and the last fit has that star.
func clipChanges(from, to []float64) []float64 {
	var sizes []float64
	for k := range from {
		if size := math.Abs(to[k] - from[k]); !math.IsNaN(size) {
			sizes = append(sizes, size)
		}
	}
	if len(sizes) == 0 {
		return to
	}
	limit, clipped := robust.Quantile(sizes, comparisonParams.clipQuantile), make([]float64, len(to))
	for k := range to {
		clipped[k] = min(max(to[k], from[k]-limit), from[k]+limit)
	}
	return clipped
}

// adoptOptics returns an iterate whose prior mean is the compressed optics, with the stars of from fitted to them.
func (c *holdoutComparison) adoptOptics(ctx context.Context, p *problem, from iterate, noiseIterations int) (iterate, error) {
	mean, err := c.solution.Compress(ctx, from.Instrument.Band, c.harmonics, from.Design.Harmonics.Len())
	if err != nil {
		return from, err
	}
	it, err := p.newResidualFit(ctx, from, mean)
	for i := 0; i < noiseIterations && err == nil; i++ {
		it.Noise.StarShapes = i > 0 || noiseIterations == 1
		it.State, err = likelihood.UpdateStars(ctx, p.data, it.State)
	}
	return it, err
}
