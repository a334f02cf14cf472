// Package posterior holds the Gaussian prior on the PSF's coefficients θ, solves for their
// posterior mean, and learns the prior and the instrument by maximising the evidence.
//
// The evidence needs the Hessian of χ² over all coefficients, which is too large to form.
// But stars fall at all pixel phases and their weights are nearly round, so for each term,
// in the basis of package polar, it is close to the block-diagonal
//
//	H̃ = G ⊗ (H_0 ⊕ H_1 ⊕ …),
//
// with G over the term's basis functions and a small H_m for each azimuthal order. The data
// enter as b = H̃θ + g, with the exact gradient g at θ, so H̃ approximates the posterior's
// covariance but does not bias its mean. (H̃ + K⁻¹)⁻¹ also preconditions the exact solve.
package posterior

import (
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/polar"
)

type matrix = linalg.Mat[float64]

// Term is one summand of the PSF: Modes.Fields basis functions, each times an image in the polar basis.
type Term struct {
	Offset int // the column of its first function in the fit's basis.Design
	Modes  *polar.Grid
	Prior  *Prior
	// Fluxless holds the term's flux at 0. Only the mean of a fit without a prior mean has flux.
	Fluxless bool
}

// Vector holds the coefficients of each term.
type Vector []polar.Coefficients

// NewVectors returns count zero vectors. Clearing fresh memory is slow enough to share between threads.
func NewVectors(terms []Term, count, threads int) []Vector {
	vectors := make([]Vector, count)
	parallel.For(threads, count, func(_, i int) {
		for _, t := range terms {
			vectors[i] = append(vectors[i], t.Modes.New())
		}
	})
	return vectors
}

// chunksPerTerm is the number of tasks that share one term's coefficients.
const chunksPerTerm = 8

func (v Vector) chunk(i int) []float64 {
	data := v[i/chunksPerTerm].Data
	i %= chunksPerTerm
	return data[i*len(data)/chunksPerTerm : (i+1)*len(data)/chunksPerTerm]
}

// Dot returns ⟨v, w⟩.
func (v Vector) Dot(w Vector, threads int) float64 {
	sums := make([]float64, chunksPerTerm*len(v))
	parallel.For(threads, len(sums), func(_, i int) { sums[i] = linalg.Dot(v.chunk(i), w.chunk(i)) })
	return linalg.Sum(sums)
}

// Combine sets v = a·v + b·w.
func (v Vector) Combine(a, b float64, w Vector, threads int) {
	parallel.For(threads, chunksPerTerm*len(v), func(_, i int) { linalg.Combine(v.chunk(i), a, v.chunk(i), b, w.chunk(i)) })
}

// NewImages returns the terms' images, with undefined contents.
func NewImages(w *linalg.Workspace, terms []Term) []forward.BasisImages {
	images := make([]forward.BasisImages, len(terms))
	for i, t := range terms {
		images[i] = forward.NewBasisImages(w, t.Offset, t.Modes.Fields, t.Modes.Planes, t.Modes.Size)
	}
	return images
}

// Synthesise returns the images of v on the model grid.
func (v Vector) Synthesise(w *linalg.Workspace, terms []Term) []forward.BasisImages {
	images := NewImages(w, terms)
	for i, t := range terms {
		t.Modes.Sample(images[i].Images, v[i])
	}
	return images
}

// Analyse sets v to the adjoint of Synthesise, applied to images.
func (v Vector) Analyse(terms []Term, images []forward.BasisImages) {
	for i, t := range terms {
		t.Modes.Adjoint(v[i], images[i].Images)
	}
}
