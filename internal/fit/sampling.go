package fit

import (
	"cmp"
	"context"
	"math"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/posterior"
)

// samplingParams holds the tuned constants of the model's band limit.
var samplingParams = struct {
	margin            float64 // of the band limit over the stars' last signal, since the modes fade before it
	maxFrequency      float64 // in cycles per pixel; a pixel passes next to nothing beyond it
	minResidual       float64 // relative rms of shared residual structure that is worth a refit
	restartSNRSquared float64 // of that structure, for a finer sampling; at 1, fitting it adds as much noise as it removes
	maxRefinements    int
	maxDegree         int // of the mean PSF, which bounds the preconditioner's time
}{margin: 1.1, maxFrequency: 1.1, minResidual: 5e-4, restartSNRSquared: 2, maxRefinements: 2, maxDegree: 128}

// resolution is what the stars' power spectrum demands of the model.
type resolution struct {
	minCutoff float64 // the band limit, in cycles per pixel, at the wavelength where it is highest
	padding   float64 // samples of the model grid beyond the window
	energy    float64 // of the mean star, Σ P²
}

// measureResolution returns the resolution that the stars show below the pixels' Nyquist frequency.
func measureResolution(p *problem, it iterate) resolution {
	power := likelihood.MeasureStarPower(p.data, it.State)
	cutoff, _ := power.FindCutoff(0)
	// A band-limited image needs room to fall to zero: two samples for each factor of ten.
	padding := 2 * math.Log10(max(power.EdgeLevel/samplingParams.minResidual, 1))
	return resolution{samplingParams.margin * cutoff, padding, linalg.Sum(power.Signal)}
}

// maxStepPx returns the coarsest sampling at the reference wavelength that meets the resolution.
func (r resolution) maxStepPx(it iterate) float64 {
	grid, band := it.Instrument.Grid, it.Instrument.Band
	return 0.5 / r.minCutoff / min(grid.Dilation(band.MinNM), grid.Dilation(band.MaxNM))
}

// boundStep returns the unknowns of a calibration. It sees only the round core, so it cannot tell how much lies
// beyond the band limit. And the model grid shrinks with the step until the next iteration, so that may fall only a little.
func boundStep(p *problem, it iterate) posterior.Unknowns {
	u := p.unknowns
	// The first calibration follows one rough solve, whose errors could overrule a prior that favours diffraction. Nothing overrules certainty.
	u.Exponent = u.Exponent && (u.SeeingLogOdds > 0 || len(it.order.history) > 2 && !math.IsInf(u.SeeingLogOdds, -1))
	u.MaxStepPx = min(1.35*u.StepPx, p.resolution.maxStepPx(it))
	u.MinStepPx = min(max(0.6*u.StepPx, 0.89*it.Instrument.Grid.StepPx), u.MaxStepPx)
	return u
}

// runWhileResolved runs a schedule, and looks for structure that the stars' residuals share. If refine allows, it stops for
// structure near the band limit, and returns a finer resolution than p's. For other structure it raises the polar degrees.
func (p *problem) runWhileResolved(ctx context.Context, it iterate, schedule []iterationConfig, refine bool) (_ iterate, _ resolution, err error) {
	const stage = "fitting"
	var shared sharedResidual
	last, checkedFraction := len(schedule)-1, 0.0
	for i := range schedule {
		if isSkipped(it, schedule[i]) {
			continue
		}
		it, err = p.runScheduledIteration(ctx, it, stage, schedule, i)
		// Each larger sample is tested once it is calibrated, so that little is lost if the fit must start again.
		if fraction := 1 - schedule[i].excludedFraction; err == nil && (i == last || schedule[i].calibrate && fraction > checkedFraction) {
			checkedFraction = fraction
			shared, err = measureSharedResidual(ctx, p, it)
		}
		if finer := p.resolution; err != nil || refine && shared.minCutoff > 0 {
			finer.minCutoff = shared.minCutoff
			return it, finer, err
		}
	}
	schedule[last].addLocalTerms, schedule[last].holdOut = false, false // each is done once
	for previous := math.Inf(1); err == nil && shared.energy > 0 && shared.energy < previous/2 && canRaiseDegree(it); {
		previous, it.order = shared.energy, it.order.scaleDegrees(1.5)
		if it, err = p.runScheduledIteration(ctx, it, stage, schedule, last); err == nil {
			shared, err = measureSharedResidual(ctx, p, it)
		}
	}
	return it, p.resolution, err
}

// canRaiseDegree reports whether the mean PSF's modes end well inside its grid.
func canRaiseDegree(it iterate) bool {
	modes := it.Terms[0].Modes
	return modes.Degree == it.order.degrees[0] && float64(modes.Degree) < min(0.7*float64(modes.RoundDegree), float64(samplingParams.maxDegree))
}

// sharedResidual is the structure that the stars' residuals share. Its fields are 0 where that is not significant.
type sharedResidual struct {
	energy    float64
	minCutoff float64 // the band limit that would hold it
}

func measureSharedResidual(ctx context.Context, p *problem, it iterate) (shared sharedResidual, err error) {
	grid, band := it.Instrument.Grid, it.Instrument.Band
	cutoff := max(grid.Cutoff(band.MinNM), grid.Cutoff(band.MaxNM))
	power, err := likelihood.MeasureResidualPower(ctx, p.data, it.State, min(2*cutoff, samplingParams.maxFrequency))
	isSignificant := func(excess, from, minSNRSquared float64) bool {
		noise := linalg.Sum(power.Noise[min(int(from/power.Spacing), len(power.Noise)):min(int(cmp.Or(from, cutoff)*1.3/power.Spacing), len(power.Noise))])
		return excess > max(samplingParams.minResidual*samplingParams.minResidual*p.resolution.energy, minSNRSquared*noise)
	}
	if last, excess := power.FindCutoff(0.8 * cutoff); p.unknowns.Step && isSignificant(excess, 0.8*cutoff, samplingParams.restartSNRSquared) {
		shared.minCutoff = samplingParams.margin * max(last, 1.1*cutoff)
	}
	if _, excess := power.FindCutoff(0); isSignificant(excess, 0, 1) {
		shared.energy = excess
	}
	return shared, err
}
