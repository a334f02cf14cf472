package optics

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// ErrUnsuited marks a pupil for which the wavefront fit does not converge on the stars.
var ErrUnsuited = errors.New("no wavefront through this pupil fits the stars")

// Solution is a fitted wavefront and instrument. It is immutable.
type Solution struct {
	problem *Problem
	fit     *candidate
	// uncertainty is the relative error of the PSF that the stars' noise leaves, weighted like their pixels.
	uncertainty float64
	system      system // the last normal equations
}

// Freedom returns the effective number of parameters.
func (s *Solution) Freedom() float64 { return s.fit.determined }

// Magnification returns the size of the PSF over that which the stated diameter and pixel scale give.
func (s *Solution) Magnification() float64 { return math.Exp(s.fit.instrument()[termMagnification]) }

// HasFitted reports whether the solution was fitted to the star of an ID.
func (s *Solution) HasFitted(id int) bool { return s.fit.curvatures[id] != nil }

// fitter holds what the stages of a fit share.
type fitter struct {
	*Problem
	spectrum spectrum
	stars    []*Star // brightest first
}

func newFitter(p *Problem) *fitter {
	f := &fitter{Problem: p, spectrum: meanSpectrum(p.WavelengthNM, p.Stars)}
	for i := range p.Stars {
		f.stars = append(f.stars, &p.Stars[i])
	}
	slices.SortStableFunc(f.stars, func(a, b *Star) int { return cmp.Compare(b.Signal, a.Signal) })
	return f
}

// Fit finds the wavefront of greatest posterior probability for the stars that hold
// most of the signal. The result does not depend on the number of threads.
func Fit(ctx context.Context, p *Problem) (*Solution, error) {
	f := newFitter(p)
	pool := slices.DeleteFunc(slices.Clone(f.stars), func(s *Star) bool { return s.Doubtful })
	if len(pool) == 0 {
		return nil, ErrUnsuited
	}
	pool = pool[:min(len(pool), searchTuning.poolStars)]
	best, err := f.findStart(ctx, pool)
	if err != nil {
		return nil, err
	}
	best.curvatures = nil
	evaluator := p.newResidualEvaluator(f.spectrum, imageTuning.final).newParallelEvaluator(p.Threads)
	enough := max(countInformativeStars(f.stars), min(2*searchTuning.poolStars, len(f.stars)))
	for n := len(pool); 2*n < enough; n *= searchTuning.stageRatio {
		evaluator.minimiseLM(ctx, best, f.stars[:n], searchTuning.approach)
	}
	return f.finishFit(ctx, evaluator, best, f.stars[:enough], searchTuning.approach)
}

// countInformativeStars returns how many of the first stars hold searchTuning.signalFraction of the signal.
func countInformativeStars(stars []*Star) (count int) {
	for rest := searchTuning.signalFraction * sumSignal(stars); rest > 0 && count < len(stars); count++ {
		rest -= stars[count].Signal
	}
	return count
}

// Refit carries a solution over to all the stars of a problem of the same pupil and field.
func (s *Solution) Refit(ctx context.Context, p *Problem) (*Solution, error) {
	f, fit := newFitter(p), *s.fit
	return f.finishFit(ctx, p.newResidualEvaluator(f.spectrum, imageTuning.final).newParallelEvaluator(p.Threads), &fit, f.stars, searchTuning.finish)
}

func (f *fitter) finishFit(ctx context.Context, evaluator *parallelEvaluator, fit *candidate, stars []*Star, d minimiserSettings) (*Solution, error) {
	evaluator.minimiseLM(ctx, fit, stars, d)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &Solution{f.Problem, fit, math.Sqrt(fit.determined / sumSignal(stars)), evaluator.system}, nil
}

func sumSignal(stars []*Star) float64 {
	total := 0.0
	for _, s := range stars {
		total += s.Signal
	}
	return total
}

// findStart returns a wavefront in the basin of the best minimum.
func (f *fitter) findStart(ctx context.Context, pool []*Star) (*candidate, error) {
	if f.Pupil.Start != nil {
		return f.projectStart(), nil
	}
	return f.newMultiStartSearch().findGlobalMinimum(ctx, pool)
}

func (f *fitter) newCandidate() *candidate {
	const firstDamping, typicalDiffusion = 100, 0.04
	c := &candidate{wavefront: newWavefront(), prior: newPrior(f.spectrum.centreNM(), f.FixedCentres), damping: firstDamping}
	c.changes = make([]change, f.ExposureCount)
	c.origin[termDiffusion] = typicalDiffusion
	if d := f.Detector; d != nil {
		c.origin = instrument{d.Diffusion, d.Tail, d.CouplingX, d.CouplingY, d.CouplingDiagonal}
		linalg.Fill(c.prior.instrument[:termJitterPlus], 1e-20)
	}
	return c
}

// projectStart returns the candidate that matches Pupil.Start at Chebyshev points of
// the field, where the polynomials are orthogonal.
func (f *fitter) projectStart() *candidate {
	const side, degree = 12, 6
	c, values := f.newCandidate(), make([]float64, polynomialCount(degree))
	sums, norms := linalg.NewMat[float64](maxTerms, len(values)), make([]float64, len(values))
	for i := range side * side {
		node := func(step int) float64 { return (1 + math.Cos(math.Pi*(float64(step)+0.5)/side)) / 2 }
		at := f.point(node(i%side), node(i/side))
		f.evaluatePolynomials(values, at)
		linalg.ProdAdd(norms, values, values)
		coefficients := f.Pupil.Start(at)
		for t := instrumentTerms; t < maxTerms && noll(t) <= len(coefficients); t++ {
			linalg.Axpy(sums.Row(t), coefficients[noll(t)-1], values)
		}
	}
	for t := instrumentTerms; t < maxTerms; t++ {
		for d := range degree + 1 {
			for b := range d + 1 {
				u, i := unknown{t, d - b, b}, polynomialIndex(d-b, b)
				value, block := sums.At(t, i)/max(norms[i], 1), &c.prior.blocks[u.order()][d]
				*c.value(u), *block = value, max(*block, value*value)
			}
		}
	}
	return c
}
