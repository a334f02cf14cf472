package ot

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// grouping lists the members of each group.
type grouping [][]int

// totals returns the sum of x over each group.
func (g grouping) totals(x []float64) []float64 {
	sums := make([]float64, len(g))
	for k, members := range g {
		for _, i := range members {
			sums[k] += x[i]
		}
	}
	return sums
}

// isCoarseningAccurate reports whether the groups keep what decides a plan: whether exchanging
// two targets changes the cost much less within groups than between them.
func isCoarseningAccurate(g Geometry, sources, targets grouping) bool {
	exchange := func(i, k, j, l int) float64 {
		return math.Abs(g.cost(i, j) + g.cost(k, l) - g.cost(i, l) - g.cost(k, j))
	}
	r := rand.New(rand.NewPCG(0, 0))
	pick := func(groups grouping) []int { return groups[r.IntN(len(groups))] }
	var within, between float64
	for range 200 {
		from, to := pick(sources), pick(targets)
		within += exchange(from[0], from[len(from)-1], to[0], to[len(to)-1])
		between += exchange(from[0], pick(sources)[0], to[0], pick(targets)[0])
	}
	return within <= 0.35*between
}

// meanRow adds the mean of the members' rows to dst.
func meanRow(dst []float64, m Matrix, members []int) {
	for _, i := range members {
		linalg.Axpy(dst, 1/float64(len(members)), m.at(i))
	}
}

func newMatrix(rows, cols int) Matrix { return Matrix{rows, cols, make([]float64, rows*cols)} }

func (g Grid) coarsen() (coarse Geometry, sources, targets grouping) {
	half := Grid{(g.Rows + 1) / 2, (g.Cols + 1) / 2}
	groups := make(grouping, half.Rows*half.Cols)
	for i := range g.Rows * g.Cols {
		k := i/g.Cols/2*half.Cols + i%g.Cols/2
		groups[k] = append(groups[k], i)
	}
	return half, groups, groups
}

func (c Clouds) coarsen() (coarse Geometry, sources, targets grouping) {
	centres := func(points Matrix, groups grouping) Matrix {
		m := newMatrix(len(groups), points.Cols)
		for k, members := range groups {
			meanRow(m.at(k), points, members)
		}
		return m
	}
	sources, targets = cluster(c.From), cluster(c.To)
	return Clouds{centres(c.From, sources), centres(c.To, targets)}, sources, targets
}

// coarsen places each source by its costs to a few targets, less their mean, and
// each target likewise. For squared distances that is a linear map of the points.
func (c Costs) coarsen() (coarse Geometry, sources, targets grouping) {
	const landmarks = 8
	place := func(count, stride, others, otherStride int) Matrix {
		points := newMatrix(count, landmarks)
		for i := range count {
			point := points.at(i)
			for k := range point {
				point[k] = c.Data[i*stride+k*(others-1)/(landmarks-1)*otherStride]
			}
			linalg.AddScalar(point, -linalg.Sum(point)/landmarks, point)
		}
		return points
	}
	sources, targets = cluster(place(c.Rows, c.Cols, c.Cols, 1)), cluster(place(c.Cols, 1, c.Rows, c.Cols))
	means, row := newMatrix(len(sources), len(targets)), make([]float64, c.Cols)
	for k, members := range sources {
		clear(row)
		meanRow(row, Matrix(c), members)
		for l, total := range targets.totals(row) {
			means.at(k)[l] = total / float64(len(targets[l]))
		}
	}
	return Costs(means), sources, targets
}

// cluster halves the points across their widest axis until four or fewer remain.
func cluster(points Matrix) (groups grouping) {
	const size = 4
	var split func(members []int)
	split = func(members []int) {
		if len(members) <= size {
			groups = append(groups, members)
			return
		}
		widest, width := 0, 0.0
		for axis := range points.Cols {
			lo, hi := math.Inf(1), math.Inf(-1)
			for _, i := range members {
				lo, hi = min(lo, points.at(i)[axis]), max(hi, points.at(i)[axis])
			}
			if hi-lo > width {
				widest, width = axis, hi-lo
			}
		}
		along := points.Data[widest:]
		slices.SortFunc(members, func(i, j int) int { return cmp.Compare(along[i*points.Cols], along[j*points.Cols]) })
		half := (len(members) + size) / (2 * size) * size
		split(members[:half])
		split(members[half:])
	}
	all := make([]int, points.Rows)
	for i := range all {
		all[i] = i
	}
	split(all)
	return groups
}
