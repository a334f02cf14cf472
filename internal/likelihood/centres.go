package likelihood

import (
	"math"
	"math/cmplx"
	"slices"

	"github.com/lambdarca/lrca/internal/robust"
)

// PhasesVary reports whether the stars' centres spread over the pixel along either axis.
func (stars Stars) PhasesVary() bool {
	for axis := range 2 {
		var sum complex128
		phases := stars.Collect(func(_ int, s *StarState) float64 { return s.Centre()[axis] })
		for _, phase := range phases {
			sum += cmplx.Rect(1, 2*math.Pi*phase)
		}
		if cmplx.Abs(sum) < 0.8*float64(len(phases)) {
			return true
		}
	}
	return false
}

// CentreOnCatalogue moves the prior of each star's centre to its X, Y, plus an offset that all share.
func CentreOnCatalogue(d *Dataset, state State) State {
	state.Stars = slices.Clone(state.Stars)
	for axis := range 2 {
		offset := func(k int, s *StarState) float64 { return s.Centre()[axis] - d.Sources[k].phase()[axis] }
		shared := robust.Median(state.Stars.Collect(offset))
		for k := range state.Stars {
			s := &state.Stars[k]
			s.nuisance[centreX+axis], s.priorCentre[axis] = offset(k, s)-shared, d.Sources[k].phase()[axis]+shared
		}
	}
	return state
}
