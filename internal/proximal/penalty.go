package proximal

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/prox"
	"github.com/lambdarca/lrca/internal/starlet"
)

// buildPenalty returns the sparsity and the simplex as one term h(Lx). Each dual step is inversely proportional
// to the variance of the error of Lx, and the terms share the half of the step condition that χ² leaves.
func (a *atomStep) buildPenalty(ctx context.Context, steps, errorVariances []float32) (prox.Composite, error) {
	sparsity, weights := a.newSparsity(errorVariances)
	terms := []prox.Composite{sparsity}
	if a.floors != nil {
		terms = append(terms, a.newSimplex(errorVariances))
	}
	for _, h := range terms {
		y := make([]float32, len(h.Steps))
		err := scaleSteps(ctx, h.Steps, steps, 0.5/float64(len(terms)), func(dst, x []float32) {
			h.Forward(y, x)
			linalg.Prod(y, y, h.Steps)
			h.Adjoint(dst, y)
		})
		if err != nil {
			return prox.Composite{}, err
		}
	}
	linalg.Div(weights, weights, sparsity.Steps)
	return prox.Stack(len(a.x), terms...), nil
}

// newSparsity returns ‖WΦx‖₁, and W, which the caller must divide by the final dual steps. A weight is
// lower where the present coefficient exceeds its error (Candès, Wakin and Boyd 2008).
func (a *atomStep) newSparsity(errorVariances []float32) (h prox.Composite, weights []float32) {
	var transforms []*starlet.Transform
	for range parallel.Workers(a.Threads) {
		transforms = append(transforms, starlet.New(a.Size, a.Size, params.starletScales))
	}
	images, length := linalg.NewMat[float32](len(a.x)/a.area, a.area), params.starletScales*a.area
	weights = make([]float32, images.Rows*length)
	h.Forward = func(y, x []float32) {
		a.transform(images.Data, x, newIdentity(1), a.axis)
		parallel.For(a.Threads, images.Rows, func(worker, i int) { transforms[worker].Forward(y[i*length:][:length], images.Row(i)) })
	}
	h.Adjoint = func(x, y []float32) {
		parallel.For(a.Threads, images.Rows, func(worker, i int) { transforms[worker].Adjoint(images.Row(i), y[i*length:][:length]) })
		a.transform(x, images.Data, newIdentity(1), transpose(a.axis))
	}
	h.Prox = func(y []float32) { prox.Soft(y, weights) }
	h.Steps = propagateVariances(h.Forward, errorVariances, len(weights), a.Size)
	h.Forward(weights, a.x)
	for i, variance := range h.Steps {
		sigma := float32(math.Sqrt(float64(variance)))
		significance := weights[i] / (params.weightKnee * sigma)
		weights[i] = params.sparsityWeight / (sigma * (1 + significance*significance))
	}
	linalg.Reciprocal(h.Steps, h.Steps)
	return h, weights
}

// newSimplex returns the constraint that every atom is above the floors, with unit flux.
func (a *atomStep) newSimplex(errorVariances []float32) prox.Composite {
	metric := propagateVariances(a.computeAtoms, errorVariances, len(a.x), a.Size)
	h := prox.Composite{Steps: make([]float32, len(metric)), Forward: a.computeAtoms, Adjoint: a.computeAtomsAdjoint}
	linalg.Reciprocal(h.Steps, metric)
	h.Prox = func(atoms []float32) {
		for i := 0; i < len(atoms); i += a.area {
			prox.Simplex(atoms[i:][:a.area], metric[i:][:a.area], a.floors)
		}
	}
	return h
}

// propagateVariances returns the variances of the images that an operator makes of independent
// errors. They are estimated from random draws, and averaged in rings two samples wide.
func propagateVariances(operator prox.Map, variances []float32, length, size int) []float32 {
	random := rand.New(rand.NewPCG(1, 1))
	x, y, sums := make([]float32, len(variances)), make([]float32, length), make([]float32, length)
	for range params.noiseDraws {
		for i, v := range variances {
			x[i] = float32(math.Sqrt(float64(v)/float64(params.noiseDraws)) * random.NormFloat64())
		}
		operator(y, x)
		linalg.ProdAdd(sums, y, y)
	}
	rings, counts, middle := make([]int, size*size), make([]float32, size), float64(size-1)/2
	for i := range rings {
		rings[i] = int(math.Hypot(float64(i%size)-middle, float64(i/size)-middle) / 2)
		counts[rings[i]]++
	}
	for image := range slices.Chunk(sums, size*size) {
		means := make([]float32, len(counts))
		for i, ring := range rings {
			means[ring] += image[i] / counts[ring]
		}
		for i, ring := range rings {
			image[i] = max(means[ring], params.minVariance)
		}
	}
	return sums
}
