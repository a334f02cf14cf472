package fit

import (
	"context"

	"github.com/lambdarca/lrca/internal/likelihood"
)

// crowdingParams holds the tuned constants of the subtraction of neighbours.
var crowdingParams = struct {
	probeCount         int     // stars that are tested for neighbours
	minBlendedFraction float64 // below it, masks and outlier rejection lose too little to pay for the subtraction
	// The iterations with a constant PSF end once fewer than settledFraction of the subtractions are outdated, which takes
	// longer in a denser field. The skies can be judged from skyIteration on.
	skyIteration, maxIterations int
	settledFraction             float64
}{probeCount: 64, minBlendedFraction: 0.15, skyIteration: 2, maxIterations: 6, settledFraction: 0.5}

// crowding says whether the neighbours are subtracted.
type crowding int

const (
	crowdingUnknown crowding = iota
	uncrowded
	crowded
)

// subtractNeighbours precedes an iteration. Before the PSF first varies, it tests whether the field is crowded.
func (p *problem) subtractNeighbours(ctx context.Context, it iterate, config iterationConfig) (_ iterate, err error) {
	if !config.varyOverField {
		return it, nil
	}
	it.Stars = selectSubsample(it.Stars, 1-config.excludedFraction)
	if it.crowding == crowdingUnknown {
		if it.crowding, err = p.measureCrowding(ctx, it); it.crowding == crowded && err == nil {
			return p.fitConstantPSF(ctx, it, config.excludedFraction)
		}
	}
	if it.crowding == crowded && err == nil {
		it.State, _, err = likelihood.SubtractNeighbours(ctx, p.data, it.State, p.limitRecentring(likelihood.RecentreOnce))
	}
	return it, err
}

// fitConstantPSF alternates between the neighbours and a constant PSF until the subtractions settle.
// A PSF that varies would take up the neighbours before they are found.
func (p *problem) fitConstantPSF(ctx context.Context, it iterate, excludedFraction float64) (_ iterate, err error) {
	constant := iterationConfig{fixCentroids: true, tolerance: 1, excludedFraction: excludedFraction}
	for i := 0; ; i++ {
		if i == crowdingParams.skyIteration {
			it.State = likelihood.SelectSkyConstraint(p.data, it.State)
		}
		var outdatedFraction float64
		it.State, outdatedFraction, err = likelihood.SubtractNeighbours(ctx, p.data, it.State, p.limitRecentring(likelihood.RecentreAlways))
		if err != nil || i == crowdingParams.maxIterations || i >= crowdingParams.skyIteration && outdatedFraction < crowdingParams.settledFraction {
			return it, err
		}
		if it, err = p.runIteration(ctx, it, constant); err != nil {
			return it, err
		}
	}
}

func (p *problem) limitRecentring(recentring likelihood.Recentring) likelihood.Recentring {
	if p.FixedCentres() {
		return likelihood.RecentreNever
	}
	return recentring
}

// measureCrowding deblends an even sample of the used stars.
func (p *problem) measureCrowding(ctx context.Context, it iterate) (crowding, error) {
	used := it.Stars.Used()
	sample := make([]int, min(len(used), crowdingParams.probeCount))
	for i := range sample {
		sample[i] = used[i*len(used)/len(sample)]
	}
	isCrowded, err := likelihood.HasBlendedFraction(ctx, p.data, it.State, sample, crowdingParams.minBlendedFraction)
	if !isCrowded {
		return uncrowded, err
	}
	return crowded, err
}
