package selection

import (
	"math"
	"slices"
)

// searchTuning holds the constants of the search for a cluster in shape. Evidence is a log-likelihood ratio.
var searchTuning = struct {
	maxCandidates, minPrefix                                     int
	radius, minEvidence, strongEvidence, bestFraction, peakRatio float64
}{
	maxCandidates:  1024, // the brightest that are searched; the cost is quadratic
	minPrefix:      8,    // the fewest brightest candidates in which a cluster is tested
	radius:         0.06, // in shapeVector units: contains most stars of one part of the field
	minEvidence:    5,    // chance clusters among many galaxies reach less
	strongEvidence: 8,    // a cluster counts at this level even beside a stronger one ...
	bestFraction:   0.1,  // ... unless it has less than this fraction of that one's evidence
	peakRatio:      1.5,  // the most by which the peak of the galaxies' size distribution exceeds its flanks
}

func listBrightest(candidates []*candidate) []*candidate {
	return slices.SortedStableFunc(slices.Values(candidates), compareSNR)[:min(searchTuning.maxCandidates, len(candidates))]
}

// findCluster returns a typical member of the significant cluster of smallest size, or nil.
func findCluster(candidates []*candidate) (seed *candidate) {
	tuning := &searchTuning
	bright := listBrightest(candidates)
	evidence, best := make([]float64, len(bright)), 0.0
	for i, c := range bright {
		evidence[i] = max(computeClusterEvidence(c, bright, tuning.radius), computeClusterEvidence(c, bright, tuning.radius/2))
		best = max(best, evidence[i])
	}
	if best == 0 || best < min(tuning.minEvidence, 0.2*float64(len(bright))) {
		return nil
	}
	minSize := math.Inf(1)
	for i, c := range bright {
		if evidence[i] >= max(tuning.bestFraction*best, min(tuning.strongEvidence, max(best/2, tuning.minEvidence), best)) {
			minSize = min(minSize, c.shape[0])
		}
	}
	best = 0
	for i, c := range bright {
		if c.shape[0] < minSize+tuning.radius && evidence[i] > best {
			seed, best = c, evidence[i]
		}
	}
	return seed
}

// computeClusterEvidence compares the count within radius of c with the counts at the adjacent sizes.
// Galaxies dominate the faint end, so it takes the maximum over the brightest 8, 16, 32 … candidates.
func computeClusterEvidence(c *candidate, bright []*candidate, radius float64) (best float64) {
	var inside, flanks float64
	for i, other := range bright {
		if de1, de2 := other.shape[1]-c.shape[1], other.shape[2]-c.shape[2]; de1*de1+de2*de2 < radius*radius {
			if distance := math.Abs(other.shape[0]-c.shape[0]) / radius; distance < 1 {
				inside++
			} else if distance < 3 {
				flanks++
			}
		}
		if n := i + 1; n >= searchTuning.minPrefix && n&(n-1) == 0 || n == len(bright) {
			best = max(best, computeExcessEvidence(inside, flanks/2))
		}
	}
	return best
}

// computeExcessEvidence returns the Poisson log-likelihood ratio of count against the expectation from flankCount.
func computeExcessEvidence(count, flankCount float64) float64 {
	expected := searchTuning.peakRatio*flankCount + 0.5
	if count <= expected {
		return 0
	}
	return count*math.Log(count/expected) - count + expected
}
