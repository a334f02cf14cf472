package likelihood

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

const (
	// starsPerBatch is the height of the products that form the stars' Fourier coefficients.
	starsPerBatch = 192
	// slotCount is the number of partial sums over stars, and so of cores that they can use.
	slotCount = 32
)

// starVisitor is given the Fourier coefficients of source k, which it may overwrite
// with the star's term of a sum. Calls with one slot, below slotCount, come in order.
type starVisitor func(b *starSolver, slot, k int, psf matrix)

// mapReduceStars visits the listed sources, which are in order. If sum is not nil, it is set to the adjoint of forming
// their coefficients from src, applied to what visit leaves; it must not be src. The sum's order does not depend on the threads.
func mapReduceStars(ctx context.Context, d *Dataset, s *State, sum, src forward.FourierCoefficients, sources []int, visit starVisitor) error {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	solvers, shapeStamps := make([]*starSolver, min(parallel.Workers(d.Threads), slotCount)), new(sync.Map)
	for i := range solvers {
		solvers[i] = newStarSolver(w, d, s)
		solvers[i].worker, solvers[i].shapeStamps = i, shapeStamps
	}
	refraction, colourCount := newExposureRefraction(d, s), d.Spectra.Colours.Rows
	warper := s.Fourier.NewWarper()
	allRows, allFactors := linalg.Borrow[float32](min(starsPerBatch, len(sources)), src[0].Cols), w.Mat[float32](starsPerBatch, src[0].Rows)
	defer allRows.Release()
	for g := range src {
		count := sort.Search(len(sources), func(i int) bool { return d.Sources[sources[i]].Group > g })
		if sum != nil {
			parallel.For(d.Threads, sum[g].Rows, func(_, i int) { clear(sum[g].Row(i)) })
		}
		for batch := range slices.Chunk(sources[:count], starsPerBatch) {
			if err := ctx.Err(); err != nil {
				return err
			}
			n := len(batch)
			factors, rows := allFactors.View(0, 0, n, allFactors.Cols), allRows.View(0, 0, n, allRows.Cols)
			forEachSlot(d.Threads, n, func(_, _, i int) {
				fillFactors(factors.Row(i), s.Design.Values.Row(batch[i]), d.Spectra.factors.Row(batch[i]))
			})
			forward.Multiply(d.Threads, linalg.Mul, rows, factors, src[g])
			refraction.apply(rows, src[g], s.Design.Values, Span{0, src[g].Rows / colourCount}, batch, false)
			forEachSlot(d.Threads, n, func(worker, slot, i int) {
				psf, warp := s.Fourier.Matrix(rows.Row(i)), d.Sources[batch[i]].Warp
				warper.Apply(psf, warp)
				visit(solvers[worker], slot, batch[i], psf)
				if sum != nil {
					warper.Adjoint(psf, warp)
				}
			})
			if sum != nil {
				forward.Multiply(d.Threads, linalg.MulAddTA, sum[g], factors.View(0, 0, n, sum[g].Rows), rows)
				refraction.apply(rows, sum[g], s.Design.Values, Span{0, sum[g].Rows / colourCount}, batch, true)
			}
		}
		sources = sources[count:]
	}
	return ctx.Err()
}

// forEachSlot runs n tasks, those of one slot in order.
func forEachSlot(threads, n int, task func(worker, slot, i int)) {
	parallel.For(threads, slotCount, func(worker, slot int) {
		for i := slot * n / slotCount; i < (slot+1)*n/slotCount; i++ {
			task(worker, slot, i)
		}
	})
}

// fillFactors stores the leading part of the Kronecker product functions ⊗ colours.
func fillFactors(dst, functions, colours []float32) {
	for j, function := range functions[:len(dst)/len(colours)] {
		for q, colour := range colours {
			dst[j*len(colours)+q] = function * colour
		}
	}
}

// computeCoefficients returns the Fourier coefficients of the state's PSF.
func computeCoefficients(d *Dataset, s State) forward.FourierCoefficients {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	return d.NewOperator(s.Instrument, s.Fourier).Apply(linalg.Heap, s.Synthesise(w)...)
}

// UpdateStars fits every star of the subsample to the PSF, and then updates the robust weights and the noise model.
func UpdateStars(ctx context.Context, d *Dataset, s State) (State, error) {
	return updateStars(ctx, d, s, computeCoefficients(d, s))
}

func updateStars(ctx context.Context, d *Dataset, s State, psf forward.FourierCoefficients) (State, error) {
	s, _, err := updateListedStars(ctx, d, s, psf, s.Stars.Select((*StarState).IsInSubsample))
	return s, err
}

// updateListedStars is UpdateStars as if the subsample were the listed sources. It also returns the outlier test that they define.
func updateListedStars(ctx context.Context, d *Dataset, s State, psf forward.FourierCoefficients, sources []int) (State, outlierTest, error) {
	original := s.Stars
	s.Stars = original.restrict(sources)
	shapeModes := computeShapeModes(d, s.Fourier, psf) // their priors may pin them, but the stars' sizes are tested
	err := mapReduceStars(ctx, d, &s, nil, psf, sources, func(b *starSolver, _, k int, psf matrix) {
		star, source := &s.Stars[k], &d.Sources[k]
		star.Residuals = ResidualStats{}
		if b.fit(k, star, psf, shapeModes[source.Group], true) && b.marginalise(0) {
			star.Residuals = b.computeResidualStats(source, star)
		}
	})
	if err != nil {
		return s, outlierTest{}, err
	}
	test := newOutlierTest(s)
	for _, k := range sources {
		test.updateRobustWeight(k, &s.Stars[k])
	}
	s.Noise.update(d, s.Stars)
	for k := range s.Stars {
		s.Stars[k].OutsideSubsample = original[k].OutsideSubsample
	}
	return s, test, checkStarCount(d, s.Stars)
}

// FittedStamp is a star after its flux, centre and sky were fitted. Its slices are valid only during a visit.
type FittedStamp struct {
	StarState
	// Pixels is in units of the sky's noise, without brighter-fatter. Weight and Residual are for a star scaled to unit flux.
	Pixels, Weight, Residual []float32
}

// VisitStamps fits the listed sources to the PSF, and calls visit, concurrently, for each that could be fitted.
func VisitStamps(ctx context.Context, d *Dataset, s State, sources []int, visit func(k int, stamp FittedStamp)) error {
	return NewProjector(d, s).VisitStamps(ctx, s, sources, visit)
}

// VisitStamps is the function VisitStamps, for a state with the projector's images.
func (p Projector) VisitStamps(ctx context.Context, s State, sources []int, visit func(k int, stamp FittedStamp)) error {
	s = p.ToComponents(s)
	return mapReduceStars(ctx, p.data, &s, nil, p.psf, sources, func(b *starSolver, _, k int, psf matrix) {
		if star := s.Stars[k]; b.fit(k, &star, psf, nil, false) {
			if b.charge != nil {
				linalg.Axpy(b.pixels, float32(-star.Flux), b.displaced)
			}
			visit(k, FittedStamp{star, b.pixels, b.weight, b.residual})
		}
	})
}
