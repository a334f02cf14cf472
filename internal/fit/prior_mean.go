package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

// residualSchedule corrects a prior mean, given stars whose robust weights are already known.
var residualSchedule = []iterationConfig{
	{varyOverField: true, hyperparameterSteps: 4, tolerance: 0.1},
	{varyOverField: true, hyperparameterSteps: 4, tolerance: 0.05},
	{varyOverField: true, fitStarShapes: true, hyperparameterSteps: 3, tolerance: 0.03},
	{varyOverField: true, fitStarShapes: true, hyperparameterSteps: 3, tolerance: 0.02},
}

// newResidualFit returns an iterate with the stars and the noise of from, whose prior mean and instrument are a model's.
func (p *problem) newResidualFit(ctx context.Context, from iterate, mean *model.Params) (iterate, error) {
	it := iterate{order: newModelOrder(), crowding: from.crowding, Window: from.Window, BrighterFatter: from.BrighterFatter, Stars: from.Stars, Noise: from.Noise}
	it.Noise.StarShapes = false
	it.ExposureRefractionPx = from.ExposureRefractionPx
	it.Instrument = forward.Instrument{Grid: mean.Grid, Detector: mean.Detector, RefractsByExposure: from.Instrument.RefractsByExposure}
	if from.Instrument.Band.Chromatic() {
		it.Instrument.Band, it.order.planes = mean.Band, chromaticPlanes
	}
	// The model's harmonics are kept if they serve as well as the stars' own.
	own, harmonics := from.Design.Harmonics, mean.Field
	alpha := mean.Alpha.View(0, 0, mean.Alpha.Rows, harmonics.Len())
	if harmonics.Min != own.Min || harmonics.Max != own.Max || harmonics.Len() < own.Len() {
		harmonics = basis.NewHarmonics(basis.Positions(p.data.Covariates), max(own.Len(), mean.Field.Len()*3/2+10))
		if harmonics.Len() < mean.Field.Len() {
			harmonics = harmonics.Refine(orderParams.refinedWidth, mean.Field.Len()*5/4)
		}
		alpha = linalg.Heap.Mul(alpha, harmonics.Project(mean.Field, harmonics.Len()))
	}
	terms, alpha := inheritChipSteps(from.Design.Terms, alpha, mean)
	it.Design = basis.NewDesign(harmonics, terms, p.data.Covariates, p.starWeights, p.Threads)
	interpolator, planes, err := mean.RunPaths(p.Threads)
	if err = cmp.Or(checkBand(p, from, mean), err); err != nil {
		return it, err
	}
	it.PriorMean = []forward.BasisImages{forward.NewBasisImages(linalg.Heap, 0, it.Design.Values.Cols, interpolator.Planes(), mean.Grid.Size)}
	linalg.MulTA(it.PriorMean[0].ByFunction(), linalg.ToFloat32(it.Design.FromModel(alpha)), planes)
	it = p.resize(it)
	if p.FixedCentres() {
		return it, nil
	}
	// The model may be centred otherwise than the stars' own fit was.
	it.Noise.ResetCentrePrior(p.data)
	it.State, err = likelihood.UpdateStars(ctx, p.data, it.State)
	it.State = likelihood.CentreOnCatalogue(p.data, it.State)
	it.Noise.ResetCentrePrior(p.data)
	return it, err
}

// inheritChipSteps returns the stars' own terms and the factors of a model's harmonics, with the model's chip steps added to
// both, unless the stars show steps of their own. A short-range term is not inherited: it is the turbulence of another exposure.
func inheritChipSteps(terms []basis.Named, alpha linalg.Mat[float64], mean *model.Params) ([]basis.Named, linalg.Mat[float64]) {
	if slices.ContainsFunc(terms, func(t basis.Named) bool { return t.Name == basis.ChipTerm }) {
		return terms, alpha
	}
	offset := mean.Field.Len()
	for _, t := range mean.Terms {
		if steps, ok := t.Basis.(*basis.ChipSteps); ok {
			joined := linalg.NewMat[float64](alpha.Rows, alpha.Cols+t.Len())
			linalg.Copy(joined.View(0, 0, alpha.Rows, alpha.Cols), alpha)
			linalg.Copy(joined.View(0, alpha.Cols, alpha.Rows, t.Len()), mean.Alpha.View(0, offset, alpha.Rows, t.Len()))
			t.Basis = &basis.ChipSteps{Planes: steps.Planes} // without its values at the model's own stars
			return slices.Concat([]basis.Named{t}, terms), joined
		}
		offset += t.Len()
	}
	return terms, alpha
}

// checkBand refuses a prior mean that does not cover the fit's wavelengths.
func checkBand(p *problem, it iterate, mean *model.Params) error {
	switch stars, chromatic := p.data.Spectra.Band, it.Instrument.Band.Chromatic(); {
	case mean == nil:
	case mean.Path.Name != spectral.None && !chromatic:
		return errors.New("the initial model depends on wavelength and this fit does not; give the stars SEDs or colours, and a transport other than none")
	case mean.Path.Name == spectral.None && chromatic:
		return errors.New("the initial model is achromatic and the stars have SEDs; pass FitOptions.Transport=none, or give a chromatic model")
	case chromatic && (stars.MinNM < mean.Band.MinNM*0.999 || stars.MaxNM > mean.Band.MaxNM*1.001):
		return fmt.Errorf("the stars' band, %.6g to %.6g nm, is not within the initial model's, %.6g to %.6g nm", stars.MinNM, stars.MaxNM, mean.Band.MinNM, mean.Band.MaxNM)
	}
	return nil
}

// computeChiSquared returns, by source, the χ² of the listed ones against a state's PSF under
// the given noise model, with their flux, centre and sky refitted. It is NaN where that fails.
func computeChiSquared(ctx context.Context, p *problem, s likelihood.State, noise likelihood.Noise, sources []int) ([]float64, error) {
	s.Noise = noise
	chiSquared := slices.Repeat([]float64{math.NaN()}, len(s.Stars))
	return chiSquared, likelihood.VisitStamps(ctx, p.data, s, sources, func(k int, stamp likelihood.FittedStamp) {
		linalg.Prod(stamp.Weight, stamp.Weight, stamp.Residual)
		chiSquared[k] = float64(linalg.Dot(stamp.Weight, stamp.Residual))
	})
}

// sumChiSquaredDecrease sums from − to, with the robust weights, over the sources that both models can fit.
func sumChiSquaredDecrease(stars likelihood.Stars, from, to []float64) (total float64) {
	for k := range stars {
		if difference := from[k] - to[k]; !math.IsNaN(difference) {
			total += stars[k].RobustWeight * difference
		}
	}
	return total
}

// compareWithInit returns the fit that corrects the initial model, unless the fit from the
// stars alone is expected to predict better, by Akaike's criterion under one noise model.
func (p *problem) compareWithInit(ctx context.Context, alone iterate) (iterate, error) {
	corrected, err := p.newResidualFit(ctx, alone, p.Init)
	if err == nil {
		corrected, err = p.runSchedule(ctx, corrected, "correcting the initial model", residualSchedule)
	}
	if err != nil && !errors.Is(err, star.ErrTooFewStars) {
		return alone, err
	}
	if err == nil {
		from, errFrom := computeChiSquared(ctx, p, alone.State, alone.Noise, alone.Stars.Used())
		to, errTo := computeChiSquared(ctx, p, corrected.State, alone.Noise, alone.Stars.Used())
		if err := cmp.Or(errFrom, errTo); err != nil || 2*(sumDOF(alone.dof)-sumDOF(corrected.dof))+sumChiSquaredDecrease(alone.Stars, from, to) > 0 {
			return corrected, err
		}
	}
	p.notes = append(p.notes, "The initial model suits these stars less well than a fit from them alone, so it was not used.")
	return alone, nil
}
