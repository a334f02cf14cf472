// Package proximal is Algorithm 1 of λ-RCA. From a first guess by regularised super-resolution, it minimises
//
//	½χ²(D, α) + ‖WΦx‖₁ + δ(D on the simplex) + ½κ²‖α‖₀ + ½Σ x²/v + ½Σ α²/u
//
// over the atoms D and the coefficients α in turn, with Φ the starlet transform. The problem is not
// convex, so the result is a local minimum.
//
// It departs from the original in two ways. Stars measure the differences between atoms far less well than
// what the atoms share, so the unknown x holds the mean PSF and the eigen-PSFs, each as trends across
// the band, and D is linear in x. And the two ridge terms are added: on a smooth PSF, sparsity alone lets noise in.
package proximal

import (
	"context"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/prox"
	"github.com/lambdarca/lrca/internal/spectral"
)

type matrix = forward.Matrix

// Quadratic is the stars' χ² as a function of images on the model grid, as likelihood.Quadratic defines it.
type Quadratic interface {
	ComputeImageGradient(ctx context.Context, dst, psf []forward.BasisImages) error
	ApplyImageHessian(ctx context.Context, images ...forward.BasisImages) error
	SampleGradientNoise(ctx context.Context, dst forward.BasisImages, seed uint64) error
}

// Problem is all that the solver knows of a fit. It holds no PSF that was fitted to the stars.
type Problem struct {
	Quadratic
	Gram linalg.Mat[float64] // the weighted mean over the stars of the basis functions' products
	// PriorMean, unless it is empty, is a model that the result corrects.
	PriorMean       []forward.BasisImages
	Size, AtomCount int // the side of the model grid, and the atoms of a component
	FWHMSamples     float64
	Path            spectral.Settings
	Rank            int // the most components, or 0 to choose their number
	Threads         int
	Progress        func(done, total int)
}

// proximalSolver holds the unknowns. The PSF is PriorMean + αᵀ·components, whose first is the mean.
type proximalSolver struct {
	Problem
	modeBasis
	flux      float32   // of the mean; the other images have none
	alpha     matrix    // component × basis function
	x         []float32 // (component, trend, mode)
	variances []float32 // v
}

// Solve returns the PSF less PriorMean, with the planes of its path.
func Solve(ctx context.Context, p Problem) (forward.BasisImages, error) {
	total := 1 + params.rounds
	s, err := newProximalSolver(ctx, p)
	if err != nil {
		return forward.BasisImages{}, err
	}
	p.Progress(1, total)
	atoms, err := newAtomStep(s)
	if err != nil {
		return forward.BasisImages{}, err
	}
	for round := range params.rounds {
		if err := atoms.update(ctx); err != nil {
			return forward.BasisImages{}, err
		}
		if err := s.updateCoefficients(ctx, atoms.computePlanes(linalg.Heap, s.x)); err != nil {
			return forward.BasisImages{}, err
		}
		s.updateVariances(1)
		p.Progress(2+round, total)
	}
	return s.asImages(linalg.Heap.MulTA(s.alpha, atoms.computePlanes(linalg.Heap, s.x))), ctx.Err()
}

// newProximalSolver returns the solver at its first guess.
func newProximalSolver(ctx context.Context, p Problem) (*proximalSolver, error) {
	modes, err := newModeBasis(ctx, p)
	if err != nil {
		return nil, err
	}
	s := &proximalSolver{Problem: p, modeBasis: modes, flux: 1}
	if len(p.PriorMean) > 0 {
		s.flux = 0
		if p.Path.Iterations > 0 { // a correction is signed, so it cannot be transported
			s.Path = spectral.Settings{Name: spectral.Dilation}
		}
	}
	if err := s.superResolve(ctx); err != nil {
		return nil, err
	}
	s.reduceRank()
	return s, nil
}

// asComponents views x, or the atoms, with a row for each component.
func (s *proximalSolver) asComponents(x []float32) matrix {
	return linalg.AsMat(x, s.alpha.Rows, s.AtomCount*s.area)
}

// asImages views planes that have a row for each basis function.
func (p Problem) asImages(planes matrix) forward.BasisImages {
	area := p.Size * p.Size
	return forward.BasisImages{Count: planes.Rows, Planes: planes.Cols / area, Size: p.Size, Images: linalg.AsMat(planes.Data, planes.Rows*planes.Cols/area, area)}
}

// computeImageGradient overwrites the planes of each basis function with the gradient of ½χ² there.
// Only a cancelled context makes that fail, and the iterations test the context themselves.
func (p Problem) computeImageGradient(ctx context.Context, planes matrix) {
	images := []forward.BasisImages{p.asImages(planes)}
	_ = p.ComputeImageGradient(ctx, images, slices.Concat(images, p.PriorMean))
	linalg.Scale(planes.Data, -1, planes.Data)
}

// multiplyImageHessian multiplies the planes of each basis function by the Hessian of ½χ², in place.
func (p Problem) multiplyImageHessian(ctx context.Context, planes matrix) {
	_ = p.ApplyImageHessian(ctx, p.asImages(planes)) // as in computeImageGradient
}

// applyHessian stores the Hessian of ½χ² + ½Σ x²/v times a direction, for a path that is
// a blend of the atoms. On the model grid, transport departs little from that.
func (s *proximalSolver) applyHessian(ctx context.Context, dst, direction []float32) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	s.synthesise(dst, direction)
	planes := w.MulTA(s.alpha, s.asComponents(dst))
	s.multiplyImageHessian(ctx, planes)
	linalg.Mul(s.asComponents(dst), s.alpha, planes)
	s.analyse(dst, dst)
	s.addRidgeGradient(dst, direction)
}

func (s *proximalSolver) addRidgeGradient(dst, x []float32) {
	for i, v := range s.variances {
		dst[i] += x[i] / v
	}
}

// computeDiagonal returns about the diagonal h of the Hessian of ½χ² by x.
func (s *proximalSolver) computeDiagonal() []float32 {
	diagonal := s.asComponents(make([]float32, len(s.x)))
	weighted := linalg.Heap.Mul(s.alpha, linalg.ToFloat32(s.Gram))
	for i := range diagonal.Rows {
		linalg.Scale(diagonal.Row(i), linalg.Dot(weighted.Row(i), s.alpha.Row(i)), s.curvature)
	}
	return diagonal.Data
}

// computeErrorVariances returns 1/(h + 1/v): about the variance of each element's error, and so its natural step.
func (s *proximalSolver) computeErrorVariances() []float32 {
	variances := s.computeDiagonal()
	for i, v := range s.variances {
		variances[i] = v / (1 + v*variances[i])
	}
	return variances
}

// projectFlux gives the first image of x a flux, and the others none, by the least change in the metric of the steps.
func (s *proximalSolver) projectFlux(x, steps []float32, flux float32) {
	for i := 0; i < len(x); i += s.area {
		prox.Hyperplane(x[i:][:s.area], steps[i:][:s.area], s.fluxes, flux)
		flux = 0
	}
}

// scaleSteps scales dst so that, were the operator scaled alike, its norm in the metric of the steps would be the target.
func scaleSteps(ctx context.Context, dst, steps []float32, target float64, operator prox.Map) error {
	norm, _, err := prox.PowerMethod(ctx, operator, steps, params.power)
	linalg.Scale(dst, float32(target/(params.powerMargin*norm)), dst)
	return err
}
