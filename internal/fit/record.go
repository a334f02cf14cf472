package fit

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/options"
)

// buildRecord returns what was chosen or learned besides the model's parameters.
func buildRecord(p *problem, it iterate, params *model.Params) *model.Record {
	variationDegree, meanDOF := 0, sumDOF(it.dof[:min(len(it.dof), 1)])
	if it.order.harmonics > 1 {
		variationDegree = it.Terms[len(it.Terms)-1].Modes.Degree
	}
	settings := []model.Setting{
		{Key: "SOLVER", Value: cmp.Or(p.Solver, options.SolverEvidence), Comment: "how the atoms were fitted"},
		{Key: "FIXCENTR", Value: p.FixedCentres(), Comment: "the centres were fixed at X and Y"},
		{Key: "RESERVE", Value: p.Reserve, Comment: "fraction of the stars held back"},
		{Key: "SEED", Value: fmt.Sprint(p.Seed), Comment: "chose the reserved stars"},
		{Key: "RANK", Value: params.Atoms.Rows, Comment: "components"},
		{Key: "HARMONIC", Value: params.Field.Len(), Comment: "functions of field position"},
		{Key: "MEANDEG", Value: it.Terms[0].Modes.Degree, Comment: "degree of the mean PSF's basis"},
		{Key: "VARDEG", Value: variationDegree, Comment: "degree of its variation's basis"},
		{Key: "MEANDOF", Value: meanDOF, Comment: "degrees of freedom that the prior left the mean"},
		{Key: "VARDOF", Value: sumDOF(it.dof) - meanDOF, Comment: "and the variation"},
		{Key: "STRENGTH", Value: it.Terms[len(it.Terms)-1].Prior.Strength(), Comment: "factor on the variation's learned prior"},
		{Key: model.CrowdedKey, Value: it.crowding == crowded, Comment: "neighbours were fitted and subtracted"},
		{Key: "FWHM", Value: p.data.FWHMPx, Comment: "[pixel] of the typical star's Gaussian"},
	}
	return &model.Record{
		Stars: likelihood.BuildRecords(p.data, it.State), Settings: append(settings, it.Noise.Settings(p.data)...),
		Notes: slices.Concat(p.notes, listCaveats(p, it), listRefractionCaveats(p, it), listEmptyExposures(p, it)), Modes: listModes(p, it),
	}
}

// listCaveats says what the stars could not constrain.
func listCaveats(p *problem, it iterate) (notes []string) {
	count, band := len(it.Stars.Used()), it.Instrument.Band
	if count < caveatParams.minStars && p.Harmonics != 1 {
		notes = append(notes, fmt.Sprintf("Only %d stars were used, so they constrain only the broadest variation of the PSF over the field.", count))
	}
	if band.Chromatic() && it.PriorMean == nil && p.data.Spectra.Scatter*math.Sqrt(float64(len(it.Stars.Select((*likelihood.StarState).IsUsedWithColour)))) < caveatParams.minColourLeverage*math.Log(band.MaxNM/band.MinNM) {
		notes = append(notes, "The stars' colours differ too little to constrain the PSF of other spectra well; "+
			"it rests mostly on the scaling of size with wavelength. Add stars of other colours, or give the pupil.")
	}
	offsets := linalg.NewMat[float64](2, count)
	for axis := range 2 {
		row := it.Stars.Collect(func(k int, _ *likelihood.StarState) float64 { return p.data.Covariates[k].Position[axis] })
		linalg.AddScalar(offsets.Row(axis), -linalg.Sum(row)/float64(count), row)
	}
	if axes, _ := linalg.EigenSemidefinite(linalg.Heap.MulTB(offsets, offsets)); math.Sqrt(axes[0]) <= caveatParams.minAxisRatio*math.Sqrt(axes[1]) {
		notes = append(notes, "The stars lie along a line or at one point, so they do not constrain how the PSF varies away from it.")
	}
	return notes
}
