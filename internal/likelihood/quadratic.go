package likelihood

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/posterior"
)

// Quadratic is the stars' χ² to second order about one state, with their nuisance parameters
// integrated out. It implements posterior.Quadratic, and is immutable.
type Quadratic struct {
	// State is the point of the expansion, with the stars and the noise as Linearise updated them.
	State      State
	Statistics *posterior.Statistics
	data       *Dataset
	// The expansion is in Fourier coefficients, so it holds for any operator and terms.
	origin, negativeGradient forward.FourierCoefficients
	sample                   []int         // the sources of the Hessian
	hessians                 []starHessian // by source
	operator                 *forward.FieldOperator
	terms                    []posterior.Term
	reparameterised          bool
}

// starHessian is one star's Hessian by its pixels: diag(weight) − absorbedᵀ·absorbed.
type starHessian struct {
	centre   [2]float64
	weight   []float32
	absorbed matrix
}

// Linearise updates the stars and the noise model, and expands χ² about the result, for the first functionCount basis
// functions. The noise model and the outlier test come from a sample, so that one pass does the rest for all other stars.
func Linearise(ctx context.Context, d *Dataset, s State, functionCount int) (*Quadratic, error) {
	q := &Quadratic{data: d, origin: computeCoefficients(d, s), hessians: make([]starHessian, len(s.Stars))}
	tested, probe := s.Noise, selectProbe(s.Stars)
	s, test, err := updateListedStars(ctx, d, s, q.origin, probe)
	if err != nil {
		return nil, err
	}
	tested.pedestal = s.Noise.pedestal
	for range q.origin {
		q.negativeGradient = append(q.negativeGradient, linalg.NewMat[float32](functionCount*d.Spectra.Colours.Rows, s.Fourier.Len()))
	}
	sources, inflated := s.Stars.Select((*StarState).IsInSubsample), s.Noise.inflate(d)
	shapeModes, multiplicity, sums := computeShapeModes(d, s.Fourier, q.origin), selectHessianSample(d, s, probe), newRadialAccumulator(d, s)
	err = mapReduceStars(ctx, d, &s, q.negativeGradient, q.origin, sources, func(b *starSolver, slot, k int, psf matrix) {
		star, modes, fit := &s.Stars[k], shapeModes[d.Sources[k].Group], b.fit
		if _, isProbe := slices.BinarySearch(probe, k); !isProbe {
			b.noise, fit = &tested, b.refit
			b.testStar(k, star, psf, modes, &test)
		}
		b.noise = &inflated
		if !star.IsUsed() || !fit(k, star, psf, modes[:inflated.countActive()-colour], false) || multiplicity[k] > 0 && !b.marginalise(solverParams.gaugeWeight) {
			psf.Zero()
			return
		}
		if multiplicity[k] > 0 {
			q.hessians[k] = b.copyHessian(star.RobustWeight * multiplicity[k])
		}
		linalg.Scale(b.weight, float32(star.RobustWeight), b.weight)
		linalg.Prod(b.residual, b.residual, b.weight)
		b.sampler.Adjoint(psf, b.asStamp(b.residual))
		sums.add(b, slot, k, star)
	})
	if err = cmp.Or(err, checkStarCount(d, s.Stars)); err != nil {
		return nil, err
	}
	q.sample = slices.DeleteFunc(slices.Clone(sources), func(k int) bool { return q.hessians[k].weight == nil })
	updateOtherSkyVariances(d, s, probe, noiseParams.maxSkyDecrease*tested.scale[skyTerm])
	if q.Statistics, err = sums.summarise(d, s, functionCount); err != nil {
		return nil, err
	}
	s.gram = q.Statistics.Gram
	q.State, q.terms = s, s.Terms
	q.operator = d.NewOperator(s.Instrument, s.Fourier)
	return q, nil
}

// copyHessian follows marginalise, and returns the star's Hessian times factor.
func (b *starSolver) copyHessian(factor float64) starHessian {
	var free []int
	for e := range b.activeCount {
		if b.computeAbsorbedFraction(e) > solverParams.minAbsorbed {
			free = append(free, e)
		}
	}
	images := linalg.NewMat[float32](1+len(free), len(b.weight))
	linalg.Scale(images.Row(0), float32(factor), b.weight)
	for i, e := range free {
		linalg.Scale(images.Row(1+i), float32(math.Sqrt(factor)), b.absorbed.Row(e))
	}
	return starHessian{b.centre, images.Row(0), images.View(1, 0, len(free), images.Cols)}
}

// Reparameterise returns the same expansion as a function of other terms, seen through another instrument.
func (q Quadratic) Reparameterise(in forward.Instrument, terms []posterior.Term) *Quadratic {
	q.operator, q.terms = q.data.NewOperator(in, q.State.Fourier), terms
	q.reparameterised = true
	return &q
}

// multiplyHessian returns ½ ∂²χ² times a change of the Fourier coefficients, allocated in w.
func (q *Quadratic) multiplyHessian(ctx context.Context, w *linalg.Workspace, change forward.FourierCoefficients) (product forward.FourierCoefficients, _ error) {
	for _, rows := range change {
		product = append(product, w.Mat[float32](rows.Rows, rows.Cols))
	}
	return product, mapReduceStars(ctx, q.data, &q.State, product, change, q.sample, func(b *starSolver, _, k int, psf matrix) {
		h := &q.hessians[k]
		b.sampler.SetCentre(h.centre[0], h.centre[1])
		b.sampler.Apply(b.asStamp(b.scratch), psf)
		linalg.Prod(b.residual, b.scratch, h.weight)
		for e := range h.absorbed.Rows {
			linalg.Axpy(b.residual, -linalg.Dot(h.absorbed.Row(e), b.scratch), h.absorbed.Row(e))
		}
		b.sampler.Adjoint(psf, b.asStamp(b.residual))
	})
}

// ComputeImageGradient overwrites dst with −½ ∂χ²/∂dst, where the PSF is the sum of psf. They may overlap.
func (q *Quadratic) ComputeImageGradient(ctx context.Context, dst, psf []forward.BasisImages) error {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	change := q.operator.Apply(w, psf...)
	subtract := func(a, b forward.FourierCoefficients) {
		for g := range change {
			parallel.For(q.data.Threads, change[g].Rows, func(_, i int) { linalg.Sub(change[g].Row(i), a[g].Row(i), b[g].Row(i)) })
		}
	}
	for g, rows := range change { // the prior mean's further functions do not change
		change[g] = rows.View(0, 0, q.negativeGradient[g].Rows, rows.Cols)
	}
	subtract(change, q.origin)
	product, err := q.multiplyHessian(ctx, w, change)
	subtract(q.negativeGradient, product)
	q.operator.Adjoint(change, dst...)
	return err
}

// ApplyImageHessian multiplies the images by ½ ∂²χ²/∂images², in place.
func (q *Quadratic) ApplyImageHessian(ctx context.Context, images ...forward.BasisImages) error {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	product, err := q.multiplyHessian(ctx, w, q.operator.Apply(w, images...))
	q.operator.Adjoint(product, images...)
	return err
}

// SampleGradientNoise overwrites dst with a draw of the gradient's noise, whose covariance is about the Hessian.
func (q *Quadratic) SampleGradientNoise(ctx context.Context, dst forward.BasisImages, seed uint64) error {
	var sum forward.FourierCoefficients
	for _, rows := range q.negativeGradient {
		sum = append(sum, linalg.NewMat[float32](rows.Rows, rows.Cols))
	}
	err := mapReduceStars(ctx, q.data, &q.State, sum, q.origin, q.sample, func(b *starSolver, _, k int, psf matrix) {
		h, random := &q.hessians[k], rand.New(rand.NewPCG(seed, uint64(k)))
		linalg.Sqrt(b.residual, h.weight)
		for i := range b.residual {
			b.residual[i] *= float32(random.NormFloat64())
		}
		b.sampler.SetCentre(h.centre[0], h.centre[1])
		b.sampler.Adjoint(psf, b.asStamp(b.residual))
	})
	q.operator.Adjoint(sum, dst)
	return err
}

// ComputeGradient stores −½ ∂χ²/∂θ at theta. At the point of the expansion it needs no pass over the stars.
func (q *Quadratic) ComputeGradient(ctx context.Context, dst, theta posterior.Vector) (err error) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	var images []forward.BasisImages
	if !q.reparameterised && &theta[0] == &q.State.Theta[0] {
		images = posterior.NewImages(w, q.terms)
		q.operator.Adjoint(q.negativeGradient, images...)
	} else {
		images = theta.Synthesise(w, q.terms)
		err = q.ComputeImageGradient(ctx, images, slices.Concat(images, q.State.PriorMean))
	}
	dst.Analyse(q.terms, images)
	return err
}

// ApplyHessian stores ½ ∂²χ²/∂θ² times v.
func (q *Quadratic) ApplyHessian(ctx context.Context, dst, v posterior.Vector) error {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	images := v.Synthesise(w, q.terms)
	err := q.ApplyImageHessian(ctx, images...)
	dst.Analyse(q.terms, images)
	return err
}
