package optics

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// In a series, each exposure adds a change to some terms, which is constant over the field. A change of the
// diffusion stands for round jitter. The changes are eliminated from the normal equations by a Schur complement.

// changingTerms are the jitter and the Zernike terms from defocus to radial order 4.
var changingTerms = [...]int{termDiffusion, termJitterPlus, termJitterCross, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21}

const (
	changeCount      = len(changingTerms)
	jitterTermCount  = 3 // the first of changingTerms
	minChangingTerms = instrumentTerms + 14
)

// change holds a value for each of changingTerms.
type change [changeCount]float64

func (c change) jitter() jitter { return jitter{round: c[0], plus: c[1], cross: c[2]} }

// addTo adds the change to Zernike coefficients, from Noll's 2 on.
func (c change) addTo(coefficientsNM []float32) []float32 {
	for i := jitterTermCount; i < changeCount; i++ {
		coefficientsNM[changingTerms[i]-instrumentTerms] += float32(c[i])
	}
	return coefficientsNM
}

// newChangeSpread returns the initial prior standard deviations of the changes.
func newChangeSpread(wavelengthNM float64) (spread change) {
	for i, term := range changingTerms {
		spread[i] = changeTuning.jitterSpread
		if i >= jitterTermCount {
			spread[i] = math.Ldexp(changeTuning.firstSpread*wavelengthNM, 2-unknown{term: term}.order())
		}
	}
	return spread
}

// changeOf returns the change in a star's exposure, which is zero outside a series.
func (w *wavefront) changeOf(s *Star) change {
	if len(w.changes) == 0 {
		return change{}
	}
	return w.changes[s.Exposure-1]
}

// atStar returns a star's Zernike coefficients.
func (w *wavefront) atStar(p *Problem, s *Star) []float32 {
	return w.changeOf(s).addTo(w.at(p, s.Position))
}

// withChange returns the response with an exposure's jitter.
func (r response) withChange(c change) response {
	r.change = c.jitter()
	return r
}

// addExposureMoments adds a star's packed products, times its weighted polynomials, to the moments of its exposure.
// Their row t·changeCount + i pairs changing term i with the residual for t = 0, or else with term t − 1.
func (n *normalEquations) addExposureMoments(s *Star, products, polynomials []float64, terms int) {
	moments := &n.exposures[s.Exposure-1]
	if moments.Rows == 0 {
		*moments = linalg.NewMat[float64]((1+terms)*changeCount, len(polynomials))
	}
	for row := range moments.Rows {
		t, c := row/changeCount, 1+changingTerms[row%changeCount]
		linalg.Axpy(moments.Row(row), products[pairIndex(max(t, c), min(t, c))], polynomials)
	}
}

// exposureSystem is the normal equations of one exposure's changes, in units of their prior spread. With their
// precision L·Lᵀ, and a step δ of the other unknowns, their own step is L⁻ᵀ·(gradient − coupling·δ).
type exposureSystem struct {
	index     int
	whitening linalg.Mat[float64] // L⁻¹
	coupling  linalg.Mat[float64]
	gradient  []float64
}

// eliminateChanges turns s into the equations of its unknowns with the changes at their conditional mode.
func (s *system) eliminateChanges(n *normalEquations, w *wavefront, p *prior, removed []unknown) {
	s.exposures, s.changeSpread = nil, p.changes
	var couplings []float64
	for index, moments := range n.exposures {
		if moments.Rows == 0 {
			continue
		}
		curvature := func(i int, u unknown) float64 {
			return p.changes[i] * moments.At((1+u.term)*changeCount+i, polynomialIndex(u.a, u.b))
		}
		precision, gradient := linalg.NewMat[float64](changeCount, changeCount), linalg.NewMat[float64](1, changeCount)
		coupling := linalg.NewMat[float64](changeCount, len(s.unknowns))
		for i := range changeCount {
			for j, term := range changingTerms {
				precision.Set(i, j, p.changes[j]*curvature(i, unknown{term: term}))
			}
			precision.Set(i, i, precision.At(i, i)*(1+1e-5)+1)
			for j, u := range s.unknowns {
				coupling.Set(i, j, s.spread[j]*curvature(i, u))
			}
			gradient.Data[i] = p.changes[i]*moments.At(i, 0) - w.changes[index][i]/p.changes[i]
			for _, v := range removed {
				gradient.Data[i] += curvature(i, v) * *w.value(v)
			}
		}
		if !linalg.Cholesky(precision) {
			continue
		}
		e := exposureSystem{index: index, whitening: linalg.NewMat[float64](changeCount, changeCount)}
		linalg.InvertLower(e.whitening, precision)
		e.coupling, e.gradient = linalg.Heap.Mul(e.whitening, coupling), linalg.Heap.MulTB(gradient, e.whitening).Data
		for i, value := range e.gradient {
			linalg.Axpy(s.gradient, -value, e.coupling.Row(i))
		}
		s.exposures, couplings = append(s.exposures, e), append(couplings, e.coupling.Data...)
	}
	if len(couplings) == 0 {
		return
	}
	all := linalg.AsMat(couplings, len(s.exposures)*changeCount, len(s.unknowns))
	depth, count := countBlocks(all.Rows), countBlocks(all.Cols)
	parallel.For(s.threads, count, func(_, task int) {
		w, i := linalg.AcquireWorkspace(), count-1-task // the longest rows first
		defer w.Release()
		subtractBlock(blockOf(s.curvature, i, i+1, 0, i+1), w.MulTA(blockOf(all, 0, depth, i, i+1), blockOf(all, 0, depth, 0, i+1)))
	})
}

// stepChanges returns the changes after a step of the other unknowns, and the further decrease in cost that they predict.
// They take the given fraction of the part of their step that does not follow from the others'.
func (s *system) stepChanges(w *wavefront, steps []float64, fraction float64) (changes []change, predictedDecrease float64) {
	changes = slices.Clone(w.changes)
	for _, e := range s.exposures {
		var step change
		for i, gradient := range e.gradient {
			linalg.Axpy(step[:], fraction*gradient-linalg.Dot(e.coupling.Row(i), steps), e.whitening.Row(i))
			predictedDecrease += fraction * (2 - fraction) * gradient * gradient
		}
		linalg.ProdAdd(changes[e.index][:], step[:], s.changeSpread[:])
	}
	return changes, predictedDecrease
}

// learnChanges takes MacKay's step on the spread of each change, given their mode. It returns how many the stars determine.
func (p *prior) learnChanges(s *system, mode []change) (determined float64) {
	for i := 0; i < changeCount && len(s.exposures) > 0; i++ {
		var stats varianceStats
		for _, e := range s.exposures {
			variance := 0.0
			for row := range changeCount {
				variance += e.whitening.At(row, i) * e.whitening.At(row, i)
			}
			z := mode[e.index][i] / p.changes[i]
			stats.add(z*z, max(1-variance, 0))
		}
		p.changes[i] *= math.Sqrt(stats.ratio(changeTuning.pseudocount))
		determined += stats.determined
	}
	return determined
}

// computeChangeCost returns −2·log of the changes' prior density, up to a constant.
func (p *prior) computeChangeCost(w *wavefront) (total float64) {
	for _, c := range w.changes {
		linalg.Div(c[:], c[:], p.changes[:])
		total += linalg.Dot(c[:], c[:])
	}
	return total
}
