// Package series estimates the coefficients of a series' modes of change. The PSF of exposure e is
//
//	static PSF(x, λ) + Σ_r w_er · mode_r(x, λ),   w_e ~ N(0, I),
//
// which is linear in the modes and in w, but not in both. A fit alternates between the two: the ordinary
// solver learns the modes as terms of package basis, and this package updates the table w.
package series

import (
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
)

type matrix = linalg.Mat[float64]

// params holds the tuned constants of the table's estimation.
var params = struct {
	reweightings      int     // of an exposure's stars; the weights of outliers settle in as many
	downweightSigma   float64 // excess of a star's χ² over its exposure's median from which its weight falls
	shapeletOrder     int     // of the features that propose modes; it reaches spherical aberration and trefoil
	shapeletFWHM      float64 // their Gaussian's σ, in FWHM
	staticHarmonics   int     // are removed from the features, as common to all exposures
	exposureHarmonics int     // are fitted to each exposure's features
	exposureRidge     float64 // that fit's prior precision, in mean stars
	degreeFalloff     float64 // of a harmonic's amplitude with each degree, before the stars have measured it
	staticWeight      float64 // of the static PSF in the choice of the patterns, over the modes' own
	minScale          float64 // of a mode over the strongest one's, which keeps the design's Gram matrix well conditioned
}{
	reweightings: 3, downweightSigma: 3, shapeletOrder: 5, shapeletFWHM: 0.6,
	staticHarmonics: 21, exposureHarmonics: 6, exposureRidge: 2, degreeFalloff: 0.55, staticWeight: 1, minScale: 0.02,
}

// Table holds the coefficients of the modes. It is immutable.
type Table struct {
	Coefficients matrix    // exposure × mode
	Scales       []float64 // the amplitude of each mode, relative to the first
	// ErrorFactors has a factor F of the posterior covariance FᵀF of each exposure's coefficients, if they come straight from Update.
	ErrorFactors []matrix
}

// NewTable returns the table that a basis stores.
func NewTable(b *basis.Exposures) Table {
	return Table{linalg.AsMat(slices.Concat(b.Coefficients...), len(b.Coefficients), len(b.Scales)), b.Scales, b.ErrorFactors}
}

// Apply returns terms in which those of the series have this table.
func (t Table) Apply(terms []basis.Named) []basis.Named {
	rows := make([][]float64, t.Coefficients.Rows)
	for e := range rows {
		rows[e] = slices.Clone(t.Coefficients.Row(e))
	}
	terms = slices.Clone(terms)
	indices, bases := basis.FindExposures(terms)
	for i, index := range indices {
		b := *bases[i]
		b.Coefficients, b.Scales, b.ErrorFactors = rows, t.Scales, t.ErrorFactors
		terms[index].Basis = &b
	}
	return terms
}

// Estimate is the Gaussian posterior of a table, given the modes.
type Estimate struct {
	Table
	// secondMoment is E[w·wᵀ] and information the stars' precision of w, both as means over the exposures that have stars.
	secondMoment, information matrix
}

// Update estimates the table of a state's design from the unreserved stars of its subsample.
func Update(ctx context.Context, d *likelihood.Dataset, projector likelihood.Projector, s likelihood.State) (Estimate, error) {
	_, bases := basis.FindExposures(s.Design.Terms)
	old := NewTable(bases[0])
	sources := s.Stars.Select(func(s *likelihood.StarState) bool { return !s.Reserved && s.IsInSubsample() })
	projections, err := projector.Project(ctx, s, listModes(d, s.Design), sources)
	if err != nil {
		return Estimate{}, err
	}
	exposures := make([]exposure, old.Coefficients.Rows)
	for k, p := range projections {
		if p.Gradient != nil {
			e := &exposures[max(d.Covariates[k].Exposure-1, 0)]
			e.stars, e.weights = append(e.stars, p), append(e.weights, s.Stars[k].RobustWeight)
		}
	}
	n := len(old.Scales)
	estimate := Estimate{Table{old.Coefficients.Clone(), old.Scales, make([]matrix, len(exposures))}, linalg.NewMat[float64](n, n), linalg.NewMat[float64](n, n)}
	parallel.For(d.Threads, len(exposures), func(_, e int) {
		exposures[e].solve(estimate.Coefficients.Row(e))
		estimate.ErrorFactors[e] = exposures[e].computeErrorFactor(n)
	})
	exposures = slices.DeleteFunc(exposures, func(e exposure) bool { return e.information.Rows == 0 })
	for _, e := range exposures {
		linalg.Axpy(estimate.secondMoment.Data, 1/float64(len(exposures)), e.secondMoment.Data)
		linalg.Axpy(estimate.information.Data, 1/float64(len(exposures)), e.information.Data)
	}
	return estimate, nil
}

// listModes returns the derivatives of a design's functions by the coefficients.
func listModes(d *likelihood.Dataset, design *basis.Design) likelihood.Modes {
	modes := likelihood.Modes{Derivatives: linalg.NewMat[float32](design.Values.Rows, design.Values.Cols)}
	offset := 1
	for _, term := range design.Terms {
		if b, ok := term.Basis.(*basis.Exposures); ok {
			values := make([]float64, b.Len())
			for k, c := range d.Covariates {
				b.EvaluateDerivatives(values, c)
				linalg.Convert(modes.Derivatives.Row(k)[offset:][:b.Len()], values)
			}
			modes.Spans = slices.Grow(modes.Spans, len(b.Scales))[:len(b.Scales)]
			for r := range b.Scales {
				modes.Spans[r] = append(modes.Spans[r], likelihood.Span{Offset: offset + r*b.PatternCount(), Count: b.PatternCount()})
			}
		}
		offset += term.Len()
	}
	return modes
}

// exposure is the ridge regression of one exposure's coefficients.
type exposure struct {
	stars                     []likelihood.Projection
	weights                   []float64 // robust, from the comparison with all the series' stars
	secondMoment, information matrix    // empty until solve succeeds
}

// solve moves w to its posterior mean, by iteratively reweighted least squares.
func (e *exposure) solve(w []float64) {
	if len(e.stars) == 0 {
		return
	}
	// An unusual exposure's stars are all outliers until its coefficients are known. They are then compared only with each other.
	if robust.Median(slices.Clone(e.weights)) < 1 {
		linalg.Fill(e.weights, 1)
	}
	n, weights := len(w), slices.Clone(e.weights)
	information, covariance, change := linalg.NewMat[float64](n, n), linalg.NewMat[float64](n, n), make([]float64, n)
	for i := range params.reweightings + 1 {
		if i > 0 {
			weights = e.reweight(change)
		}
		gradient := make([]float64, n)
		linalg.Scale(gradient, -1, w)
		information.Zero()
		for k, p := range e.stars {
			addScaled(gradient, weights[k], p.Gradient)
			addScaled(information.Data, weights[k], p.Hessian.Data)
		}
		linalg.Copy(covariance, information)
		for r := range n {
			covariance.Row(r)[r] = 1 + covariance.At(r, r)*(1+1e-6)
		}
		if _, ok := linalg.InvertSPD(covariance, covariance); !ok {
			return
		}
		linalg.MulTB(linalg.AsMat(change, 1, n), linalg.AsMat(gradient, 1, n), covariance)
	}
	linalg.Add(w, w, change)
	linalg.GramAdd(covariance, linalg.AsMat(w, 1, n))
	e.secondMoment, e.information = covariance, information
}

// computeErrorFactor follows solve. It returns L⁻¹, for the posterior precision L·Lᵀ of n coefficients.
func (e *exposure) computeErrorFactor(n int) matrix {
	precision, factor := linalg.NewMat[float64](n, n), linalg.NewMat[float64](n, n)
	copy(precision.Data, e.information.Data)
	for r := range n {
		precision.Row(r)[r] = 1 + precision.At(r, r)*(1+1e-6)
	}
	linalg.Cholesky(precision) // solve has factorised it, or left no information
	linalg.InvertLower(factor, precision)
	return factor
}

func addScaled(dst []float64, factor float64, values []float32) {
	for i, value := range values {
		dst[i] += factor * float64(value)
	}
}

// reweight returns the stars' weights, lowered where χ² after a change of the coefficients is far above the others'.
func (e *exposure) reweight(change []float64) []float64 {
	deviates, step := make([]float64, len(e.stars)), make([]float32, len(change))
	linalg.Convert(step, change)
	for k, p := range e.stars {
		chiSquared := p.ChiSquared - 2*float64(linalg.Dot(p.Gradient, step))
		for r, value := range step {
			chiSquared += float64(value * linalg.Dot(p.Hessian.Row(r), step))
		}
		deviates[k] = (chiSquared - p.PixelCount) / math.Sqrt(2*p.PixelCount+1)
	}
	median, sigma := robust.Scatter(slices.Clone(deviates))
	weights := slices.Clone(e.weights)
	for k, deviate := range deviates {
		excess := max((deviate-median)/max(sigma, 1)/params.downweightSigma, 1)
		weights[k] = min(weights[k], 1/(excess*excess))
	}
	return weights
}

// Rotation is a change of the modes that leaves the PSF of every exposure as it is.
type Rotation struct {
	Table
	// Mixing holds the factor of each old mode's images in each new mode's: new × old.
	Mixing matrix
	// Information is the precision of each coefficient in the mean exposure, over its prior's. It falls.
	Information []float64
}

// Whiten returns the modes whose coefficients have unit variance and are measured independently.
func (e Estimate) Whiten() Rotation {
	// With E[w·wᵀ] = L·Lᵀ and Lᵀ·A·L = Vᵀ·diag(Information)·V, the coefficients are V·L⁻¹·w and the modes V·Lᵀ·modes.
	n := len(e.Scales)
	factor, inverse := e.secondMoment.Clone(), linalg.NewMat[float64](n, n)
	if !linalg.Cholesky(factor) { // no exposure has stars
		for r := range n {
			clear(factor.Row(r))
			factor.Set(r, r, 1)
		}
	}
	linalg.InvertLower(inverse, factor)
	information, vectors := linalg.EigenPrincipal(linalg.Heap.MulTA(factor, linalg.Heap.Mul(e.information, factor)))
	rotation := Rotation{
		Coefficients: linalg.Heap.MulTB(e.Coefficients, linalg.Heap.Mul(vectors, inverse)),
		Mixing:       linalg.Heap.MulTB(vectors, factor), Information: information,
	}
	for r, value := range information {
		scale := math.Sqrt(max(value/max(information[0], math.SmallestNonzeroFloat64), params.minScale*params.minScale))
		rotation.Scales = append(rotation.Scales, scale)
		linalg.Prod(rotation.Mixing.Row(r), rotation.Mixing.Row(r), e.Scales)
		linalg.Scale(rotation.Mixing.Row(r), 1/scale, rotation.Mixing.Row(r))
	}
	return rotation
}

// Truncate returns the table of the first count modes.
func (t Table) Truncate(count int) Table {
	return Table{Coefficients: t.Coefficients.View(0, 0, t.Coefficients.Rows, count), Scales: t.Scales[:count:count]}
}
