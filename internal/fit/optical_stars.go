package fit

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/optics"
)

// isReadmissible reports whether s is in the fit, or is unreserved with a relative residual below maxReadmitResidual.
func isReadmissible(s *likelihood.StarState) bool {
	return s.IsUsed() || !s.Reserved && measureResidual(s) < comparisonParams.maxReadmitResidual
}

// measureResidual returns the rms of a star's residual beyond its noise, relative to its signal.
func measureResidual(s *likelihood.StarState) float64 {
	total := s.Residuals.Total()
	return math.Sqrt(max(total.ChiSquared-total.PixelCount, 0) / s.Residuals.SNRSquared)
}

// readmitStars returns the optical fit's stars, without the reserve for the pupil's test. Where the optics had
// to extrapolate they may have rejected good stars, so only those that they were fitted to keep their weights.
func readmitStars(p *problem, plain, optical likelihood.Stars, solution *optics.Solution) likelihood.Stars {
	stars := slices.Clone(optical)
	for _, k := range p.heldOut {
		stars[k].Reserved = false
	}
	for k := range stars {
		switch s := &stars[k]; {
		case solution.HasFitted(k):
		case plain[k].RobustWeight == 0 && measureResidual(s) < comparisonParams.readmitRatio*measureResidual(&plain[k]):
			s.RobustWeight = 1
		default:
			s.RobustWeight = max(s.RobustWeight, plain[k].RobustWeight)
		}
	}
	return stars
}

// sortByBrightness sorts the indices by falling signal-to-noise ratio, and returns them.
func sortByBrightness(stars likelihood.Stars, indices []int) []int {
	slices.SortStableFunc(indices, func(a, b int) int { return cmp.Compare(stars[b].Residuals.SNRSquared, stars[a].Residuals.SNRSquared) })
	return indices
}

func findMeanWavelengthNM(p *problem) float64 {
	if p.data.Set.WavelengthNM == nil {
		return p.Pupil.WavelengthNM
	}
	return cmp.Or(p.data.Spectra.ReferenceNM, p.data.Set.WavelengthNM[0])
}

// newOpticalProblem returns the optical problem without its stars.
func newOpticalProblem(p *problem, it iterate) *optics.Problem {
	problem := &optics.Problem{
		Pupil: p.Pupil, PixelScaleArcsec: cmp.Or(p.Pupil.PixelScaleArcsec, p.data.Set.PixelScaleArcsec),
		Nx: it.Window.Nx, Ny: it.Window.Ny, WavelengthNM: p.data.Set.WavelengthNM, Min: it.Design.Harmonics.Min, Max: it.Design.Harmonics.Max,
		FixedCentres: p.FixedCentres(), Detector: (*forward.Detector)(p.Detector), Seed: p.Seed, Threads: p.Threads,
	}
	if count := len(p.data.Set.Exposures); count > 1 {
		problem.ExposureCount = count
	}
	stars := likelihood.State{Stars: it.Stars}
	problem.Progress = func(done, total int) { p.report(stars, "searching for the wavefront", done, total) }
	if !it.Instrument.Band.Chromatic() {
		problem.WavelengthNM = []float64{findMeanWavelengthNM(p)}
	}
	return problem
}

// collectOpticalStars returns the problem of the brightest of the sources, with the weights and the centres that it gives them.
func collectOpticalStars(ctx context.Context, p *problem, it iterate, sources []int) (*optics.Problem, error) {
	if it.Instrument.Band.Chromatic() { // the optical fit has no colour error to give them
		sources = slices.DeleteFunc(slices.Clone(sources), func(k int) bool { return it.Stars[k].UnknownColour })
	}
	sources = sortByBrightness(it.Stars, sources)[:min(len(sources), comparisonParams.opticalPixels/it.Window.Len())]
	slices.Sort(sources)
	problem, stars := newOpticalProblem(p, it), make([]optics.Star, len(sources))
	err := likelihood.VisitStamps(ctx, p.data, it.State, sources, func(k int, s likelihood.FittedStamp) {
		i, _ := slices.BinarySearch(sources, k)
		stars[i] = optics.Star{
			ID: k, Stamp: slices.Clone(s.Pixels), Weight: slices.Clone(s.Weight), SED: []float32{1}, Signal: s.Residuals.SNRSquared,
			Position: p.data.Covariates[k].Position, Exposure: p.data.Covariates[k].Exposure, Orientation: p.data.Sources[k].Orientation, Offset: s.Centre(), Doubtful: s.RobustWeight == 0,
		}
		linalg.Scale(stars[i].Stamp, float32(1/s.Flux), s.Pixels)
		linalg.Scale(stars[i].Weight, float32(cmp.Or(s.RobustWeight, 1)), s.Weight)
		if it.Instrument.Band.Chromatic() {
			stars[i].SED = p.data.Sources[k].SED
		}
	})
	problem.Stars = slices.DeleteFunc(stars, func(s optics.Star) bool { return s.Stamp == nil })
	return problem, err
}
