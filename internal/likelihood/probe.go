package likelihood

import (
	"cmp"
	"slices"
)

// selectProbe returns, in order, the stars from which the noise model and the outlier test are learned: a
// sample of the subsample that is even in flux. Reserved stars are sampled apart, so that they change nothing.
func selectProbe(stars Stars) (probe []int) {
	for _, reserved := range [2]bool{false, true} {
		candidates := stars.Select(func(s *StarState) bool { return s.IsInSubsample() && s.Reserved == reserved && s.RobustWeight > 0 })
		count := int(max(solverParams.probeFraction*float64(len(candidates)), solverParams.minProbeCount))
		if count >= len(candidates) { // then the rejected ones are tested again with them
			probe = append(probe, stars.Select(func(s *StarState) bool { return s.IsInSubsample() && s.Reserved == reserved })...)
			continue
		}
		slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(stars[a].Flux, stars[b].Flux) })
		for i := range count {
			probe = append(probe, candidates[(2*i+1)*len(candidates)/(2*count)])
		}
	}
	slices.Sort(probe)
	return probe
}

// testStar fits source k, and sets its residuals' statistics and its robust weight.
func (b *starSolver) testStar(k int, s *StarState, psf matrix, shapeModes []matrix, test *outlierTest) {
	s.Residuals = ResidualStats{}
	if source := &b.data.Sources[k]; b.fit(k, s, psf, shapeModes, true) {
		s.Residuals = b.computeOutlierStats(s)
		if learnsSkyVariance(source, s) && b.marginalise(0) {
			s.Residuals.varianceStats = b.computeVarianceStats(source, s)
		}
	}
	test.updateRobustWeight(k, s)
}

// updateOtherSkyVariances follows testStar, and overwrites the sky variances of the subsample's stars outside the probe.
func updateOtherSkyVariances(d *Dataset, s State, probe []int, minScale float64) {
	others := slices.DeleteFunc(s.Stars.Select((*StarState).IsInSubsample), func(k int) bool {
		_, isProbe := slices.BinarySearch(probe, k)
		return isProbe
	})
	stars := s.Stars.restrict(others)
	s.Noise.updateSkyVariances(d, stars, minScale)
	for _, k := range others {
		s.Stars[k].skyVariance = stars[k].skyVariance
	}
}
