package kriging

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/optimize"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
)

// learnCovariance maximises the probability of each of a sample of stars given its neighbours, under
// Student's t with 5 degrees of freedom. spacing is the mean distance between an exposure's stars.
func learnCovariance(observations []Observation, spacing float64, threads int) covariance {
	sample, index := sampleValid(observations, params.learnStars), newNeighbourIndex(observations, metric{1, 0, 1})
	batches := slices.Collect(slices.Chunk(sample, batchSize))
	neighbours, magnitudes := make([]neighbourhoods, len(batches)), [2][]float64{}
	for b, batch := range batches {
		var targets []basis.Covariates
		for _, k := range batch {
			targets = append(targets, observations[k].Covariates)
			for kind := range magnitudes {
				magnitudes[kind] = append(magnitudes[kind], math.Abs(observations[k].Value[kind]))
			}
		}
		neighbours[b] = gatherNeighbourhoods(linalg.Heap, index, targets, batch, params.learnNeighbours)
	}
	scales := [2]float64{robust.Quantile(magnitudes[0], 0.7), robust.Quantile(magnitudes[1], 0.7)}
	// x holds the logarithms of the metric, of the two signals and of the nuggets, each about its typical value.
	decode := func(x []float64) (c covariance) {
		stretch, inverseLength := math.Hypot(x[1], x[2])/2+1e-9, math.Exp(x[0])/(1.5*spacing)
		cosh, sinh := inverseLength*math.Cosh(stretch), inverseLength*math.Sinh(stretch)/stretch/2
		c.metric = metric{cosh + sinh*x[1], sinh * x[2], cosh - sinh*x[1]}
		for kind, scale := range scales {
			c.signal[kind], c.nugget[kind] = math.Exp(x[3+kind])*scale*scale, math.Exp(x[5]-2)*scale*scale+1e-12
		}
		return c
	}
	losses := make([]float64, len(batches))
	computeLoss := func(x []float64) float64 {
		c := decode(x)
		parallel.For(threads, len(batches), func(_, b int) {
			w := linalg.AcquireWorkspace()
			defer w.Release()
			mean, variance := c.predict(w, neighbours[b])
			losses[b] = 0
			for i, k := range batches[b] {
				product := 1.0 // of the shapes' squared inverse probabilities, so that they share a logarithm
				for j, value := range observations[k].Value {
					total, residual := variance.At(j, i)+observations[k].Variance[j], value-mean.At(j, i)
					tail := 1 + residual*residual/(4*total)
					cube := tail * tail * tail
					product *= total * cube * cube
				}
				losses[b] += math.Log(product) / 2
			}
		})
		return linalg.Sum(losses) + linalg.Dot(x, x)/4 // a weak prior
	}
	start := make([]float64, 6)
	result, err := optimize.Minimize(optimize.Problem{Func: computeLoss}, start, &optimize.Settings{FuncEvaluations: 80}, &optimize.NelderMead{SimplexSize: 0.7})
	if err != nil {
		return decode(start)
	}
	return decode(result.X)
}

// FitShortRange kriges what RemoveTrend left of the observations, on a grid over the field for each exposure. The result
// includes the smooth trend: where stars scatter about it, the harmonics' prior would shrink that along with the scatter.
func FitShortRange(observations []Observation, smooth Smooth, threads int) *basis.ShortRange {
	field, positions := smooth.design.Harmonics, make([]basis.Point, len(observations))
	exposureCount := 1
	for k, o := range observations {
		positions[k], exposureCount = o.Position, max(exposureCount, o.Exposure)
	}
	sides, starCount := [2]float64{field.Max[0] - field.Min[0] + 1, field.Max[1] - field.Min[1] + 1}, float64(len(observations))
	spacing := math.Sqrt(sides[0] * sides[1] * float64(exposureCount) / starCount)
	c := learnCovariance(excludeFaint(observations, 0), spacing, threads)
	observations = excludeFaint(observations, max(c.signal[0], c.signal[1]))
	index := newNeighbourIndex(observations, c.metric)
	b := &basis.ShortRange{Min: field.Min, Max: field.Max, StarValues: smooth.evaluate(positions)}
	targets, indices := make([]basis.Covariates, len(observations)), make([]int, len(observations))
	for k := range observations {
		targets[k], indices[k] = observations[k].Covariates, k
	}
	scores := make([]varianceScore, len(observations))
	c.visitPredictions(index, targets, indices, threads, func(k int, p prediction) {
		scores[k] = newVarianceScore(&observations[k], p.mean, p.variance)
		linalg.Add(b.StarValues.Row(k), b.StarValues.Row(k), p.mean[:])
	})
	scale := findScale(b.StarValues)
	linalg.Scale(b.StarValues.Data, scale, b.StarValues.Data)
	for axis, side := range sides {
		b.Nodes[axis] = 2 + int(min(side/spacing*math.Sqrt(min(params.nodesPerStar, params.maxNodes/starCount)), params.maxNodes/2))
	}
	nodes := make([]basis.Point, b.Nodes[0]*b.Nodes[1])
	for i := range nodes {
		nodes[i] = b.NodePosition(i)
	}
	trend := smooth.evaluate(nodes)
	targets = make([]basis.Covariates, len(nodes))
	for exposure := range exposureCount {
		for i, position := range nodes {
			targets[i] = basis.Covariates{Position: position, Exposure: observations[0].Exposure}
			if exposureCount > 1 {
				targets[i].Exposure = exposure + 1
			}
		}
		values, deviations := make([]float32, len(trend.Data)), linalg.NewMat[float64](1, len(trend.Data))
		c.visitPredictions(index, targets, nil, threads, func(i int, p prediction) {
			factor := estimateVarianceFactor(scores, p.neighbours[:min(len(p.neighbours), params.testNeighbours)])
			for j, mean := range p.mean {
				values[i*basis.ShapeCount+j] = float32(math.Round(1e3*scale*(mean+trend.At(i, j))) / 1e3) // short decimals make a small file
				deviations.Data[i*basis.ShapeCount+j] = math.Sqrt(factor * p.variance[j])
			}
		})
		b.Values, b.ErrorFactors = append(b.Values, values), append(b.ErrorFactors, deviations)
	}
	return b
}
