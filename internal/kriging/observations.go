// Package kriging interpolates the stars' sizes and ellipticities where smooth functions of position cannot:
// across the steps between chips, and over the short range of turbulence or of a coadd's edges.
package kriging

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/spatial/kdtree"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
)

// params holds the tuned constants of the interpolation.
var params = struct {
	minStars        int     // fewer are too far apart to show anything that the harmonics miss
	minSignificance float64 // in σ, of a term; noise alone passes once in 30,000 fits
	testNeighbours  int     // that a star is compared with
	outlierSigma    float64 // beyond which a star disagrees with them
	maxHarmonics    int     // of the smooth trend; more would take up the steps and the turbulence
	// Further neighbours are screened by nearer ones. The covariance needs fewer of them, and a sample of stars.
	predictNeighbours, learnNeighbours, learnStars int
	maxVarianceRatio                               float64 // of a neighbour, over a bright one
	nodesPerStar                                   float64 // of the stored grid, so that its interpolation adds little error
	maxNodes                                       float64 // over all exposures, which bounds the file's size
}{
	minStars: 60, minSignificance: 4, testNeighbours: 7, outlierSigma: 2.5, maxHarmonics: 28,
	predictNeighbours: 28, learnNeighbours: 12, learnStars: 500, maxVarianceRatio: 4, nodesPerStar: 4, maxNodes: 1 << 17,
}

// Shape is a relative change in size, and a change of the two ellipticities in the field's axes.
type Shape = [basis.ShapeCount]float64

// Observation is one star's shape, relative to some model.
type Observation struct {
	basis.Covariates
	Value, Variance Shape
	// Valid is false for a star that only receives predictions.
	Valid bool
}

// point is an observation in a k-d tree.
type point struct {
	kdtree.Point
	index int
}

func (p point) Compare(c kdtree.Comparable, d kdtree.Dim) float64 {
	return p.Point[d] - c.(point).Point[d]
}
func (p point) Distance(c kdtree.Comparable) float64 { return p.Point.Distance(c.(point).Point) }

// neighbourIndex finds the nearest valid observations of an exposure, in a metric.
type neighbourIndex struct {
	observations []Observation
	metric       metric
	trees        map[int]*kdtree.Tree // by exposure
}

// metric is a symmetric matrix {xx, xy, yy} that takes positions to where distance is Euclidean.
type metric [3]float64

func (m metric) apply(p basis.Point) kdtree.Point {
	return kdtree.Point{m[0]*p[0] + m[1]*p[1], m[1]*p[0] + m[2]*p[1]}
}

func newNeighbourIndex(observations []Observation, m metric) neighbourIndex {
	index := neighbourIndex{observations, m, map[int]*kdtree.Tree{}}
	for _, k := range sampleValid(observations, len(observations)) { // a scattered order balances the trees
		o := &observations[k]
		if index.trees[o.Exposure] == nil {
			index.trees[o.Exposure] = new(kdtree.Tree)
		}
		index.trees[o.Exposure].Insert(point{m.apply(o.Position), k}, false)
	}
	return index
}

// find returns up to count neighbours of c, without the observation excluded.
func (index neighbourIndex) find(c basis.Covariates, count, excluded int) (neighbours []int) {
	tree, keeper := index.trees[c.Exposure], kdtree.NewNKeeper(count+min(excluded+1, 1))
	if tree == nil {
		return nil
	}
	tree.NearestSet(keeper, point{Point: index.metric.apply(c.Position)})
	for _, found := range keeper.Heap {
		if k := found.Comparable.(point).index; k != excluded && len(neighbours) < count {
			neighbours = append(neighbours, k)
		}
	}
	return neighbours
}

// sampleValid returns up to count valid observations, in the scattered order of the golden ratio's multiples.
func sampleValid(observations []Observation, count int) (indices []int) {
	for k := range observations {
		if observations[k].Valid {
			indices = append(indices, k)
		}
	}
	slices.SortFunc(indices, func(a, b int) int { return int(uint32(a)*0x9E3779B9) - int(uint32(b)*0x9E3779B9) })
	return indices[:min(len(indices), count)]
}

// IsCorrelated reports whether the observations resemble their neighbours significantly. It is Moran's test on
// bounded scores, so that neither outliers nor wrong variances mislead it, weighted by the inverse noise.
func IsCorrelated(observations []Observation, threads int) bool {
	indices := sampleValid(observations, len(observations))
	if len(indices) < params.minStars {
		return false
	}
	scores := make([]Shape, len(observations))
	for j := range basis.ShapeCount {
		column := func(value func(o *Observation) float64) (values []float64) {
			for _, k := range indices {
				values = append(values, value(&observations[k]))
			}
			return values
		}
		floor, centre := robust.Quantile(column(func(o *Observation) float64 { return o.Variance[j] }), 0.25), robust.Median(column(func(o *Observation) float64 { return o.Value[j] }))
		weights := column(func(o *Observation) float64 { return 1 / math.Sqrt(o.Variance[j]+floor) })
		z := column(func(o *Observation) float64 { return o.Value[j] - centre })
		linalg.Prod(z, z, weights)
		_, sigma := robust.Scatter(slices.Clone(z))
		for i := range z {
			z[i] = math.Tanh(z[i] / sigma / 2.5)
		}
		linalg.Axpy(z, -linalg.Dot(z, weights)/linalg.Dot(weights, weights), weights)
		for i, k := range indices {
			scores[k][j] = weights[i] * z[i] * math.Sqrt(floor)
		}
	}
	index, neighbours := newNeighbourIndex(observations, metric{1, 0, 1}), make([][]int, min(len(indices), 8*params.learnStars))
	parallel.For(threads, len(neighbours), func(_, i int) {
		neighbours[i] = index.find(observations[indices[i]].Covariates, params.testNeighbours, indices[i])
	})
	var sums, variances [2]float64 // of the size, and of both ellipticities
	for j := range basis.ShapeCount {
		meanSquare, pairCount := 0.0, 0.0
		for i, near := range neighbours {
			meanSquare += scores[indices[i]][j] * scores[indices[i]][j] / float64(len(neighbours))
			for _, k := range near {
				sums[min(j, 1)] += scores[indices[i]][j] * scores[k][j]
				pairCount++
			}
		}
		variances[min(j, 1)] += 2 * pairCount * meanSquare * meanSquare // most pairs count twice
	}
	return max(sums[0]/math.Sqrt(variances[0]), sums[1]/math.Sqrt(variances[1])) > params.minSignificance
}

// DownweightOutliers widens the variances of the observations that disagree with their neighbours, such as binaries.
// It returns the indices of the other valid ones.
func DownweightOutliers(observations []Observation, threads int) (inliers []int) {
	indices := sampleValid(observations, len(observations))
	// A star at an edge disagrees with half of its neighbours, so it is tested on the second nearest of their values.
	index, typical, nearest := newNeighbourIndex(observations, metric{1, 0, 1}), make([]Shape, len(indices)), make([]Shape, len(indices))
	parallel.For(threads, len(indices), func(_, i int) {
		neighbours := index.find(observations[indices[i]].Covariates, params.testNeighbours, indices[i])
		differences := make([]float64, len(neighbours))
		for j := 0; j < basis.ShapeCount && len(neighbours) > 1; j++ {
			for n, k := range neighbours {
				differences[n] = math.Abs(observations[k].Value[j] - observations[indices[i]].Value[j])
			}
			slices.Sort(differences)
			nearest[i][j] = differences[1]
			typical[i][j] = robust.Median(differences)
		}
	})
	excess, differences := make([]float64, len(indices)), make([]float64, len(indices))
	for j := range basis.ShapeCount {
		for i := range indices {
			differences[i] = typical[i][j]
		}
		sigma := robust.Median(differences) // about that of one value
		for i, k := range indices {
			if nearest[i][j] > params.outlierSigma*math.Sqrt(sigma*sigma+observations[k].Variance[j]) {
				excess[i] = max(excess[i], typical[i][j]*typical[i][j])
			}
		}
	}
	for i, k := range indices {
		linalg.AddScalar(observations[k].Variance[:], params.outlierSigma*excess[i], observations[k].Variance[:])
		if excess[i] == 0 {
			inliers = append(inliers, k)
		}
	}
	return inliers
}

// excludeFaint returns the observations without those whose noise far exceeds that of the bright quarter
// and the signal. They would take the places of informative neighbours.
func excludeFaint(observations []Observation, signal float64) []Observation {
	var variances []float64
	for _, k := range sampleValid(observations, len(observations)) {
		variances = append(variances, observations[k].Variance[1])
	}
	limit := params.maxVarianceRatio * (robust.Quantile(variances, 0.25) + signal)
	observations = slices.Clone(observations)
	for k := range observations {
		observations[k].Valid = observations[k].Valid && observations[k].Variance[1] <= limit
	}
	return observations
}

// findScale returns the factor that gives the values unit mean square.
func findScale(values linalg.Mat[float64]) float64 {
	return math.Sqrt(float64(len(values.Data)) / max(linalg.Dot(values.Data, values.Data), 1e-30))
}
