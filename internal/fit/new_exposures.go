package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/series"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

// ErrUnlikeSeries marks stars that the modes of a series cannot follow.
var ErrUnlikeSeries = errors.New("the series does not describe these stars")

// newExposureParams holds the tuned constants of the fit of new exposures.
var newExposureParams = struct {
	iterations int // between the coefficients and the noise model, which starts high and falls by a factor of 3 or more in each
	// The model's error in the stars' cores may be errorRatio times the series' own, which is in-sample, plus errorMargin,
	// plus sampleError/√stars, since a fit of few stars alone is poor too.
	errorRatio, errorMargin, sampleError float64
}{iterations: 4, errorRatio: 2, errorMargin: 0.02, sampleError: 0.25}

// RunNewExposures fits only the coefficients of a series' modes, for each exposure of a validated set whose
// Chips are the series'. opts.Init is the series, and settings are those that its fit recorded.
func RunNewExposures(ctx context.Context, set *star.Set, opts Options, settings []model.Setting) (*model.Params, *model.Record, error) {
	p, it, projector, err := newExposureProblem(set, opts)
	if err != nil {
		return nil, nil, err
	}
	for i := range newExposureParams.iterations {
		it.Noise.ResetCentrePrior(p.data) // the series may be centred otherwise than these stars' moments are
		if indices, _ := basis.FindExposures(it.Design.Terms); len(indices) > 0 {
			estimate, err := series.Update(ctx, p.data, projector, it.State)
			if err != nil {
				return nil, nil, err
			}
			it = applyTable(p, it, estimate.Table)
		}
		if it.State, err = projector.UpdateStars(ctx, it.State); err != nil {
			return nil, nil, fmt.Errorf("%w: %w", ErrUnlikeSeries, err)
		}
		p.report(it.State, "fitting the modes", i+1, newExposureParams.iterations)
	}
	maxError := newExposureParams.errorMargin + newExposureParams.sampleError/math.Sqrt(float64(len(it.Stars))/float64(len(set.Exposures)))
	for _, setting := range settings {
		if value, ok := setting.Value.(float64); ok && setting.Key == "COREERR" {
			maxError += newExposureParams.errorRatio * value
		}
	}
	if !(it.Noise.CoreError() <= maxError) {
		return nil, nil, fmt.Errorf("%w: their cores differ from it by %.1f%%, and the limit is %.1f%%", ErrUnlikeSeries, 100*it.Noise.CoreError(), 100*maxError)
	}
	params := *opts.Init
	params.Terms, params.ExposureRefractionPx = it.Design.Terms, it.ExposureRefractionPx
	if params.Posterior, err = inheritPosterior(ctx, p, it, projector); err != nil {
		return nil, nil, err
	}
	return &params, &model.Record{
		Stars: likelihood.BuildRecords(p.data, it.State), Settings: it.Noise.Settings(p.data), Notes: listEmptyExposures(p, it), Modes: listModes(p, it),
	}, nil
}

// newExposureProblem returns an iterate whose PSF is that of the series' mean exposure, as a prior mean.
func newExposureProblem(set *star.Set, opts Options) (_ *problem, it iterate, projector likelihood.Projector, err error) {
	data, err := likelihood.NewDataset(set, opts.Init.Distorted != 0, opts.Threads)
	if err != nil {
		return nil, it, projector, err
	}
	data.MinStars = 1
	// Zero weights leave the basis functions uncentred, as a model has them.
	p, mean := &problem{Options: opts, data: data, starWeights: make([]float64, len(data.Sources))}, opts.Init
	if it.State, err = data.Initialise(selectReserved(p), p.FixedCentres()); err != nil {
		return nil, it, projector, err
	}
	it.Noise.FixedCentres, it.Window = p.FixedCentres(), it.Window.Crop(int(mean.ExtentPx()))
	chromatic := set.WavelengthNM != nil && mean.Path.Name != spectral.None
	data.Spectra = likelihood.NewAchromaticSpectra(data, spectral.Band{})
	if chromatic {
		data.Spectra = likelihood.CompressSpectra(data)
	}
	terms := basis.SelectExposure(mean.Terms, 0)
	if _, bases := basis.FindExposures(terms); len(bases) > 0 {
		terms = series.Table{Coefficients: linalg.NewMat[float64](len(set.Exposures), len(bases[0].Scales)), Scales: bases[0].Scales}.Apply(terms)
	}
	if it, projector, err = adoptModel(p, it, mean, terms, chromatic); err != nil || mean.ExposureRefractionPx == nil {
		return p, it, projector, err
	}
	return p, setExposureRefraction(p, it, predictExposureRefraction(p, it)), projector, nil
}

// adoptModel returns it with a model as its whole PSF, which only the projector can form. terms replace the model's, and have the same functions.
func adoptModel(p *problem, it iterate, mean *model.Params, terms []basis.Named, chromatic bool) (iterate, likelihood.Projector, error) {
	it.order, it.Instrument, it.BrighterFatter = newModelOrder(), mean.Instrument(), mean.BrighterFatter
	if !chromatic {
		it.Instrument.Band = spectral.Band{}
	}
	interpolator, planes, err := mean.RunPaths(p.Threads)
	if err = cmp.Or(checkBand(p, it, mean), err); err != nil {
		return it, likelihood.Projector{}, err
	}
	it.Design = basis.NewDesign(mean.Field, terms, p.data.Covariates, p.starWeights, p.Threads)
	// The first image is the mean PSF, from which the stars' shape modes derive. The components follow.
	byComponent := linalg.ToFloat32(it.Design.FromModel(mean.Alpha))
	it.PriorMean = []forward.BasisImages{forward.NewBasisImages(linalg.Heap, 0, 1+planes.Rows, interpolator.Planes(), mean.Grid.Size)}
	images, factors := it.PriorMean[0].ByFunction(), linalg.NewMat[float32](byComponent.Cols, 1+planes.Rows)
	linalg.MulTA(images.View(0, 0, 1, images.Cols), byComponent.View(0, 0, planes.Rows, 1), planes)
	linalg.Copy(images.View(1, 0, planes.Rows, images.Cols), planes)
	linalg.Transpose(factors.View(0, 1, factors.Rows, planes.Rows), byComponent)
	it = p.resize(it)
	it.Terms, it.Theta = nil, nil
	return it, likelihood.NewComponentProjector(p.data, it.State, factors), nil
}
