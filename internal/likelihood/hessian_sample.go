package likelihood

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// selectHessianSample returns each star's factor in the Hessian: 1 if all fit in the cache, or else 0 or the inverse of its
// inclusion probability, which follows its signal-to-noise ratio. A smaller sample would let the solver overshoot where it has no star.
func selectHessianSample(d *Dataset, s State, probe []int) []float64 {
	probe = slices.DeleteFunc(slices.Clone(probe), func(k int) bool { return !s.Stars[k].IsUsed() })
	imageCount := 2 * len(probe) // a starHessian has the weight, the flux and each free parameter
	for _, k := range probe {
		star := &s.Stars[k]
		for e := centreX; e < s.Noise.countActive(); e++ {
			if 1/(1+s.Noise.computePrecision(star, e)*float64(star.Residuals.variance[e])) > solverParams.minAbsorbed {
				imageCount++
			}
		}
	}
	capacity := (solverParams.cacheBytes/float64(4*s.Window.Len()) + solverParams.cacheFraction*float64(len(s.Stars))) * float64(len(probe)) / float64(imageCount)
	candidates := s.Stars.Select(func(s *StarState) bool { return s.IsInSubsample() && !s.Reserved })
	snr, multiplicity := make([]float64, len(s.Stars)), make([]float64, len(s.Stars))
	for _, k := range candidates {
		snr[k] = math.Sqrt(estimateSNRSquared(d, &s, k))
	}
	cumulative, totalSNR := 0.5, linalg.Sum(snr) // systematic sampling
	for _, k := range candidates {
		probability := 1.0
		if float64(len(candidates)) > capacity {
			probability = min(1, capacity*snr[k]/totalSNR)
		}
		cumulative += probability
		if cumulative >= 1 {
			cumulative, multiplicity[k] = cumulative-1, 1/probability
		}
	}
	return multiplicity
}
