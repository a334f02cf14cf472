package fit

import (
	"context"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/kriging"
	"github.com/lambdarca/lrca/internal/likelihood"
)

// localIteration learns the modes of the terms that addLocalTerms has added. It keeps the model's order, since the harmonics'
// evidence predates those terms, and gives the stars no shapes of their own, which would take up what the terms are to explain.
var localIteration = iterationConfig{tolerance: 0.2, hyperparameterSteps: 3}

// updateBrighterFatter returns it with the coefficient that its last linearisation gives, and without that linearisation.
func updateBrighterFatter(it iterate) iterate {
	if it.PriorMean == nil && it.quadratic != nil {
		it.BrighterFatter = it.quadratic.EstimateBrighterFatter()
	}
	it.quadratic = nil
	return it
}

// addLocalTerms returns it with terms for the steps between chips and for short-range variation, if the stars' shapes show
// them. Kriging gives each term's amplitudes in size and ellipticity; the solver then learns what those do to the PSF.
func addLocalTerms(ctx context.Context, p *problem, it iterate) (iterate, error) {
	if p.Harmonics == 1 || it.order.harmonics < 2 {
		return it, nil
	}
	correlated := resolvesShortRange(p) && kriging.IsCorrelated(likelihood.ListShapes(p.data, it.Stars), p.Threads)
	if !correlated && len(p.data.Set.ChipIDs()) < 2 {
		return it, nil
	}
	// The harmonics have taken up part of any step, so the shapes are measured without them.
	last, state := len(it.Terms)-1, it.State
	state.Terms, state.Theta = it.Terms[:last], it.Theta[:last]
	shapes, err := likelihood.MeasureShapes(ctx, p.data, state)
	if err != nil {
		return it, err
	}
	inliers := kriging.DownweightOutliers(shapes, p.Threads)
	var added []basis.Named
	smooth, steps := kriging.RemoveTrend(shapes, it.Design, p.Threads)
	if steps != nil {
		added = append(added, basis.Named{Name: basis.ChipTerm, Basis: steps})
	}
	if correlated && kriging.IsCorrelated(shapes, p.Threads) {
		added = append(added, basis.Named{Name: basis.ShortRangeTerm, Basis: kriging.FitShortRange(shapes, smooth, p.Threads)})
	}
	if len(added) == 0 {
		return it, nil
	}
	it.Design = basis.NewDesign(it.Design.Harmonics, slices.Concat(it.Design.Terms, added), p.data.Covariates, p.starWeights, p.Threads)
	// The new terms start at zero, and go before the harmonics.
	fresh := it
	fresh.Terms, fresh.Theta = state.Terms, state.Theta
	fresh = p.resize(fresh)
	end := len(fresh.Terms) - 1
	fresh.Terms[end], fresh.Theta[end] = it.Terms[last], it.Theta[last]
	it.Terms, it.Theta = fresh.Terms, fresh.Theta
	// The harmonics no longer have to follow what the new terms do, so they grow again from half their number.
	it.order.harmonics = max(it.order.harmonics/2, min(it.order.harmonics, orderParams.initialHarmonics))
	it.Stars = slices.Clone(it.Stars)
	for _, k := range inliers {
		it.Stars[k].SkipRejection = true
	}
	if it, err = p.runSchedule(ctx, it, "fitting chips and turbulence", []iterationConfig{localIteration}); err != nil {
		return it, err
	}
	// The new terms lower the scatter of the stars' sizes, and with it the coefficient's error.
	return updateBrighterFatter(it), nil
}
