package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/optics"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

var errPupilUnsupported = errors.New("the learned modes describe the stars better, by Akaike's criterion")

// finishSeriesWithPupil returns the optics of a series, with Zernike terms and jitter for each exposure,
// unless the default fit is expected to predict better.
func finishSeriesWithPupil(ctx context.Context, p *problem, plain iterate) (*model.Params, *model.Record, error) {
	params, record, err := fitSeriesOptics(ctx, p, plain)
	if errors.Is(err, optics.ErrUnsuited) || errors.Is(err, errPupilUnsupported) || errors.Is(err, star.ErrTooFewStars) {
		p.notes = append(p.notes, fmt.Sprintf("The pupil was not used: %v. Check its diameter, angle and flip, and the pixel scale.", err))
		return p.finish(ctx, plain, p.selectPath(plain, spectral.Barycenter))
	}
	return params, record, err
}

func fitSeriesOptics(ctx context.Context, p *problem, plain iterate) (*model.Params, *model.Record, error) {
	if err := checkDiffraction(p, plain); err != nil {
		return nil, nil, err
	}
	problem, err := collectOpticalStars(ctx, p, plain, plain.Stars.Select(isReadmissible))
	if err != nil {
		return nil, nil, err
	}
	solution, err := optics.Fit(ctx, problem)
	if err == nil {
		solution, err = solution.Refit(ctx, problem)
	}
	if err != nil {
		return nil, nil, err
	}
	params, err := solution.Compress(ctx, plain.Instrument.Band, newOpticalHarmonics(p, plain), plain.order.harmonics)
	if err != nil {
		return nil, nil, err
	}
	params.BrighterFatter = plain.BrighterFatter
	if !params.Band.Chromatic() {
		params.Band = p.data.Spectra.Band // a target beyond it is still refused
	}
	it, projector, err := adoptModel(p, iterate{Window: plain.Window, Stars: plain.Stars, Noise: plain.Noise}, params, params.Terms, plain.Instrument.Band.Chromatic())
	if err != nil {
		return nil, nil, err
	}
	for i := 0; i < comparisonParams.noiseIterations && err == nil; i++ {
		it.Noise.ResetCentrePrior(p.data) // the optics are centred otherwise than the default fit
		it.State, err = projector.UpdateStars(ctx, it.State)
	}
	if err != nil {
		return nil, nil, err
	}
	noise := plain.Noise
	noise.ResetCentrePrior(p.data)
	from, errFrom := computeChiSquared(ctx, p, plain.State, noise, plain.Stars.Used())
	to, errTo := computeChiSquared(ctx, p, projector.ToComponents(it.State), noise, plain.Stars.Used())
	if err := cmp.Or(errFrom, errTo); err != nil {
		return nil, nil, err
	}
	plainDOF := sumDOF(plain.dof) + float64(len(listModes(p, plain))*len(p.data.Set.Exposures))
	gain := sumChiSquaredDecrease(plain.Stars, from, to) + 2*(plainDOF-solution.Freedom())
	if !(gain > 0) {
		return nil, nil, errPupilUnsupported
	}
	record := &model.Record{
		Stars: likelihood.BuildRecords(p.data, it.State), Settings: it.Noise.Settings(p.data), Modes: solution.Modes(),
		Notes: slices.Concat(p.notes, listEmptyExposures(p, it), []string{fmt.Sprintf("The pupil was used: it lowers Akaike's criterion by %.0f.", gain)}),
	}
	recordOptics(record, p, solution, params)
	return params, record, addOpticalErrors(p, solution, params)
}
