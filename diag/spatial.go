package diag

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/combin"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Correlation is the part of a residual that neighbouring stars share, beyond what all stars do.
type Correlation struct {
	Residual Residual `json:"residual"`
	Amplitude
}

// Cluster is the circle on the field in which the stars that the fit rejected, or the diagnosis clipped, are most concentrated.
type Cluster struct {
	X        float64 `json:"x"`
	Y        float64 `json:"y"`
	RadiusPx float64 `json:"radius_px"`
	Stars    int     `json:"stars"`
	Excluded int     `json:"excluded"`
	// Probability bounds the chance of such a circle, were stars excluded at random.
	Probability float64 `json:"probability"`
}

// listNearest returns the indices of the count points that are nearest to points[from], nearest first.
func listNearest(points [][2]float64, from, count int) []int {
	type candidate struct {
		squaredDistance float64
		index           int
	}
	candidates, bound := make([]candidate, 0, 2*count), math.Inf(1)
	truncate := func() {
		slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.squaredDistance, b.squaredDistance) })
		candidates = candidates[:min(count, len(candidates))]
	}
	// Catalogues are often sorted by position, so the scan starts at from, where it lowers the bound soonest.
	centre := points[from]
	for _, span := range [][2]int{{from, len(points)}, {0, from}} {
		for i := span[0]; i < span[1]; i++ {
			dx, dy := points[i][0]-centre[0], points[i][1]-centre[1]
			if squaredDistance := dx*dx + dy*dy; squaredDistance < bound {
				candidates = append(candidates, candidate{squaredDistance, i})
				if len(candidates) == 2*count {
					truncate()
					bound = candidates[count-1].squaredDistance
				}
			}
		}
	}
	truncate()
	indices := make([]int, len(candidates))
	for k, c := range candidates {
		indices[k] = c.index
	}
	return indices
}

// listNeighbourPairs pairs each star with its nearest ones. Two reserved stars share the error of any interpolation,
// however good, so such pairs count only if no star was used. An optimal fit leaves no positive correlation in the others.
func listNeighbourPairs(patterns []*pattern) [][2]int {
	points := make([][2]float64, len(patterns))
	for i, p := range patterns {
		points[i] = [2]float64{p.X, p.Y}
	}
	hasUsed := slices.ContainsFunc(patterns, func(p *pattern) bool { return p.isUsed })
	var pairs [][2]int
	for i, p := range patterns {
		for _, j := range listNearest(points, i, 1+params.neighbourCount) {
			if i != j && (p.isUsed || patterns[j].isUsed || !hasUsed) {
				pairs = append(pairs, [2]int{min(i, j), max(i, j)})
			}
		}
	}
	slices.SortFunc(pairs, func(a, b [2]int) int { return cmp.Or(a[0]-b[0], a[1]-b[1]) })
	return slices.Compact(pairs)
}

// measureSpatialCorrelations correlates the residuals of neighbouring stars, in the moments and in the pixels.
func measureSpatialCorrelations(patterns []*pattern) []Correlation {
	correlations := []Correlation{}
	if len(patterns) < minTrendStars {
		return correlations
	}
	pairs := listNeighbourPairs(patterns)
	correlate := func(r Residual, weights []float64, multiply func(i, j int) float64) {
		var sum productSum
		for _, pair := range pairs {
			sum.add(multiply(pair[0], pair[1]), weights[pair[0]]*weights[pair[1]])
		}
		correlations = append(correlations, Correlation{r, sum.amplitude()})
	}
	sample := make([]*Measurement, len(patterns))
	for i, p := range patterns {
		sample[i] = p.Measurement
	}
	for _, r := range Residuals {
		s := newSeries(sample, r.Of)
		mean := stat.Mean(s.values, s.weights)
		correlate(r, s.weights, func(i, j int) float64 { return (s.values[i] - mean) * (s.values[j] - mean) })
	}
	weights, centred := weighPatterns(patterns), linalg.NewMat[float32](len(patterns), len(patterns[0].samples))
	mean, total := make([]float32, centred.Cols), linalg.Sum(weights)
	for i, p := range patterns {
		linalg.Axpy(mean, float32(weights[i]/total), p.samples)
	}
	for i, p := range patterns {
		linalg.Sub(centred.Row(i), p.samples, mean)
	}
	correlate(Pixel, weights, func(i, j int) float64 { return float64(linalg.Dot(centred.Row(i), centred.Row(j))) })
	return correlations
}

// findCluster scans circles around the excluded stars, each of twice the stars of the last. It returns nil if none is
// more than half excluded. Stars that were dropped before the fit do not count: edges and saturation are local by nature.
func findCluster(d *Diagnosis) (best *Cluster) {
	var points [][2]float64
	var isExcluded []bool
	var excluded []int
	for i, s := range d.Stars {
		if source := &d.set.Stars[i]; source.Dropped == "" {
			x, y := d.toField(source.Chip, source.X, source.Y)
			points, isExcluded = append(points, [2]float64{x, y}), append(isExcluded, s.Measurement == nil || s.Outlier)
			if s.Measurement == nil || s.Outlier {
				excluded = append(excluded, len(points)-1)
			}
		}
	}
	centres := subsample(excluded, params.maxClusterCentres)
	circleCount := float64(len(centres)) * math.Log2(float64(len(points))/float64(params.minClusterStars))
	for _, centre := range centres {
		count, size := 0, params.minClusterStars
		for k, i := range listNearest(points, centre, min(len(points)/2, 2*len(excluded))) {
			if isExcluded[i] {
				count++
			}
			if k+1 < size {
				continue
			}
			if 2*count > size { // the centre is excluded by construction, so it is left out of the probability
				probability := circleCount * computeHypergeometricTail(count-1, size-1, len(excluded)-1, len(points)-1)
				if best == nil || probability < best.Probability {
					radius := math.Hypot(points[i][0]-points[centre][0], points[i][1]-points[centre][1])
					best = &Cluster{points[centre][0], points[centre][1], radius, size, count, min(probability, 1)}
				}
			}
			size *= 2
		}
	}
	return best
}

// computeHypergeometricTail returns the probability of at least count marked items in a draw of size from total.
func computeHypergeometricTail(count, size, marked, total int) (probability float64) {
	logChoose := func(n, k int) float64 { return combin.LogGeneralizedBinomial(float64(n), float64(k)) }
	for k := max(count, size+marked-total); k <= min(size, marked); k++ {
		probability += math.Exp(logChoose(marked, k) + logChoose(total-marked, size-k) - logChoose(total, size))
	}
	return probability
}
