package kriging

import (
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// batchSize is the number of predictions that are made together. Each is a small
// Cholesky factorisation, which is fast only with one of them in each vector lane.
const batchSize = 96

// covariance is signal · (1 + r)·e^−r + nugget · δ, Matérn's of order 3/2, at a distance r in the metric.
type covariance struct {
	metric         metric
	signal, nugget [2]float64 // of the size, and of each ellipticity
}

// neighbourhoods holds the neighbours of a batch of positions. Each matrix is neighbour × position.
type neighbourhoods struct {
	offsets  [2]linalg.Mat[float64] // from the position, along x and y
	values   [basis.ShapeCount]linalg.Mat[float64]
	variance [2]linalg.Mat[float64] // of the size, and the mean of the two ellipticities', which are nearly equal
	indices  [][]int                // of each position's neighbours, nearest first
}

// gatherNeighbourhoods finds count neighbours of each target. excluded, if not nil, has an observation to leave out for each.
func gatherNeighbourhoods(w *linalg.Workspace, index neighbourIndex, targets []basis.Covariates, excluded []int, count int) (h neighbourhoods) {
	const missingVariance = 1e6 // gives no weight to a neighbour that a sparse exposure lacks
	for _, matrices := range [][]linalg.Mat[float64]{h.offsets[:], h.values[:], h.variance[:]} {
		for i := range matrices {
			matrices[i] = w.Mat[float64](count, len(targets))
			matrices[i].Zero()
		}
	}
	for i, target := range targets {
		self := -1
		if excluded != nil {
			self = excluded[i]
		}
		neighbours := index.find(target, count, self)
		h.indices = append(h.indices, neighbours)
		for a, k := range neighbours {
			o := &index.observations[k]
			for axis, offsets := range h.offsets {
				offsets.Set(a, i, o.Position[axis]-target.Position[axis])
			}
			for j, values := range h.values {
				values.Set(a, i, o.Value[j])
			}
			h.variance[0].Set(a, i, o.Variance[0])
			h.variance[1].Set(a, i, (o.Variance[1]+o.Variance[2])/2)
		}
		for a := len(neighbours); a < count; a++ {
			h.variance[0].Set(a, i, missingVariance)
			h.variance[1].Set(a, i, missingVariance)
		}
	}
	return h
}

// packIndex returns the index of element (a, b) of a lower triangle that is stored by rows.
func packIndex(a, b int) int { return a*(a+1)/2 + b }

// correlate returns the lower triangle of the correlations between the neighbours and, last, the position: element × position.
func (c *covariance) correlate(w *linalg.Workspace, h neighbourhoods) linalg.Mat[float64] {
	n, lanes := h.offsets[0].Rows, h.offsets[0].Cols
	x, y := w.Mat[float64](n+1, lanes), w.Mat[float64](n+1, lanes)
	for a := range n {
		linalg.Combine(x.Row(a), c.metric[0], h.offsets[0].Row(a), c.metric[1], h.offsets[1].Row(a))
		linalg.Combine(y.Row(a), c.metric[1], h.offsets[0].Row(a), c.metric[2], h.offsets[1].Row(a))
	}
	clear(x.Row(n))
	clear(y.Row(n))
	correlation, decay := w.Mat[float64](packIndex(n+1, 0), lanes), w.Slice[float64](lanes)
	for a := range n + 1 {
		linalg.Fill(correlation.Row(packIndex(a, a)), 1)
		for b := range a {
			r := correlation.Row(packIndex(a, b))
			linalg.Sub(r, x.Row(a), x.Row(b))
			linalg.Prod(r, r, r)
			linalg.Sub(decay, y.Row(a), y.Row(b))
			linalg.ProdAdd(r, decay, decay)
			linalg.Sqrt(r, r)
			linalg.Scale(decay, -1, r)
			linalg.Exp(decay, decay)
			linalg.AddScalar(r, 1, r)
			linalg.Prod(r, r, decay)
		}
	}
	return correlation
}

// predict returns the posterior mean of the signal at each position, and the
// variance of a further observation there, without its own noise. Both are shape × position.
func (c *covariance) predict(w *linalg.Workspace, h neighbourhoods) (mean, variance linalg.Mat[float64]) {
	n, lanes := h.offsets[0].Rows, h.offsets[0].Cols
	mean, variance = w.Mat[float64](basis.ShapeCount, lanes), w.Mat[float64](basis.ShapeCount, lanes)
	correlation, sum := c.correlate(w, h), w.Slice[float64](lanes)
	factor, whitened := w.Mat[float64](correlation.Rows, lanes), w.Mat[float64](n, lanes)
	getRow := func(a int) linalg.Mat[float64] { return factor.View(packIndex(a, 0), 0, a+1, lanes) }
	multiply := func(u, v linalg.Mat[float64], count int) []float64 {
		clear(sum)
		for i := range count {
			linalg.ProdAdd(sum, u.Row(i), v.Row(i))
		}
		return sum
	}
	// substitute solves the factor's first count rows against u, in place.
	substitute := func(u linalg.Mat[float64], count int) {
		for b := range count {
			row := getRow(b)
			linalg.Sub(u.Row(b), u.Row(b), multiply(u, row, b))
			linalg.Div(u.Row(b), u.Row(b), row.Row(b))
		}
	}
	for j := range basis.ShapeCount {
		// The two ellipticities share a factor, whose last row holds the weights of the whitened values.
		for a := 0; a <= n && j < len(c.signal); a++ {
			row := getRow(a)
			for b := range a + 1 {
				linalg.Scale(row.Row(b), c.signal[j], correlation.Row(packIndex(a, b)))
			}
			substitute(row, a)
			diagonal := row.Row(a)
			linalg.Sub(diagonal, diagonal, multiply(row, row, a))
			linalg.Clamp(diagonal, diagonal, 0, c.signal[j])
			linalg.AddScalar(diagonal, c.nugget[j], diagonal)
			if a < n {
				linalg.Add(diagonal, diagonal, h.variance[j].Row(a))
				linalg.Sqrt(diagonal, diagonal)
			}
		}
		linalg.Copy(whitened, h.values[j])
		substitute(whitened, n)
		copy(mean.Row(j), multiply(getRow(n), whitened, n))
		copy(variance.Row(j), getRow(n).Row(n))
	}
	return mean, variance
}

// prediction is what predict gives for one target, with the neighbours that it used, nearest first.
type prediction struct {
	mean, variance Shape
	neighbours     []int
}

// visitPredictions calls visit, concurrently, for each target. excluded is as in gatherNeighbourhoods.
func (c *covariance) visitPredictions(index neighbourIndex, targets []basis.Covariates, excluded []int, threads int, visit func(i int, p prediction)) {
	batches := slices.Collect(slices.Chunk(targets, batchSize))
	parallel.For(threads, len(batches), func(_, b int) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		var own []int
		if excluded != nil {
			own = excluded[b*batchSize:]
		}
		h := gatherNeighbourhoods(w, index, batches[b], own, params.predictNeighbours)
		mean, variance := c.predict(w, h)
		for i := range mean.Cols {
			p := prediction{neighbours: h.indices[i]}
			for j := range mean.Rows {
				p.mean[j], p.variance[j] = mean.At(j, i), variance.At(j, i)
			}
			visit(b*batchSize+i, p)
		}
	})
}
