package posterior

import (
	"fmt"
	"math"
	"sync/atomic"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/polar"
)

// block is the part of the preconditioner that belongs to one term.
type block struct {
	Term
	polar.Shape
	gram     matrix // G: the weighted mean over the stars of the products of the term's functions
	planes   []knot
	exponent float64
	orders   []order
	// The spatial modes have white priors and independent data: they are the
	// columns of modes = diag(σ)·rotation, and modesᵀ G modes = diag(gains).
	modes, rotation matrix
	gramModes       matrix // G·modes
	gains           []float64
}

// Preconditioner holds the factors of (H̃ + K⁻¹)⁻¹, for the prior covariance K. It is immutable.
type Preconditioner struct {
	blocks  []*block
	threads int
}

// Terms returns the terms, with the priors that s was built for.
func (s *Preconditioner) Terms() []Term {
	terms := make([]Term, len(s.blocks))
	for i, p := range s.blocks {
		terms[i] = p.Term
	}
	return terms
}

// forEachOrder runs a task for each azimuthal order of each term, in parallel.
func (s *Preconditioner) forEachOrder(task func(w *linalg.Workspace, part, m int)) {
	sizes := make([]int, len(s.blocks))
	for i, p := range s.blocks {
		sizes[i] = len(p.orders)
	}
	parallel.Groups(s.threads, sizes, func(_, part, m int) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		task(w, part, m)
	})
}

// order holds the posterior of one order. For spatial mode i, the covariance of z
// is U·diag(shrink_i)·Uᵀ.
type order struct {
	hessian matrix // H_m
	// constraints are the rows c for which the prior holds c·θ to 0, within 1.
	constraints matrix
	terms       [][]coefficient // of the log variance of each z
	sigma       []float64
	u, lu, hlu  matrix // U, L·U and H_m·L·U
	shrink      matrix // spatial mode × column of U
}

// NewPreconditioner builds and factorises each term's H_m, about the coefficients of the mean PSF.
// A leakage above 0 regularises them, as addLeakage says.
func NewPreconditioner(terms []Term, mean polar.Coefficients, in forward.Instrument, stats *Statistics, leakage float64, threads int) (*Preconditioner, error) {
	tables := linalg.AcquireWorkspace()
	defer tables.Release()
	radial := newHankel(tables, stats, mean.Degree, len(stats.Weight), threads).newRadialResponse(in, mean.Planes)
	spectrum, s := radial.computeRoundSpectrum(mean), &Preconditioner{threads: threads}
	refracted := radial.newRefractionResponse(in)
	for _, t := range terms {
		shape := t.Modes.Shape
		t.Prior = t.Prior.extend(shape)
		if in.IsSeeing() {
			t.Prior.restrictToSeeing()
		}
		s.blocks = append(s.blocks, &block{
			Term: t, Shape: shape, gram: stats.Gram.View(t.Offset, t.Offset, shape.Fields, shape.Fields),
			planes: computeKnots(in, shape.Planes), exponent: in.Grid.Exponent, orders: make([]order, shape.Degree+1),
		})
	}
	// The terms' H_m differ only in their number of rings, which is greatest for the mean.
	parallel.For(threads, len(s.blocks)+mean.Degree+1, func(_, task int) {
		m := task - len(s.blocks)
		if m < 0 {
			s.blocks[task].computeSpatialModes()
			return
		}
		w := linalg.AcquireWorkspace()
		defer w.Release()
		responses, drift := radial.computeResponse(w, m, mean.Rings(m)), matrix{}
		if m == 1 && len(responses) > 1 && in.IsSeeing() && !terms[0].Fluxless { // a correction has no profile to shift
			drift = radial.computeCentroidShifts(w, responses[1], spectrum, params.maxDriftPx)
		}
		radial.projectOutNuisance(w, responses, m, spectrum)
		if in.Grid.Refracts() {
			responses = append(responses, refracted.computeResponse(w, m, mean.Rings(m))...)
		}
		hessian := sumGrams(w, responses)
		addLeakage(hessian, mean.Planes, leakage)
		for _, p := range s.blocks {
			if m > p.Degree {
				continue
			}
			o := &p.orders[m]
			o.hessian, o.terms = selectInnerRings(hessian, p.Planes, p.Rings(m)), p.Prior.orderTerms(m, p.Rings(m), p.Planes)
			if m == 0 {
				o.constraints = p.buildFluxConstraints(in)
			} else if p.Prior.kind == Mean {
				o.constraints = drift
			}
			o.allocateFactors(linalg.Heap, p.Fields)
		}
	})
	return s, s.factorise()
}

// sumGrams returns Σ response·responseᵀ.
func sumGrams(w *linalg.Workspace, responses []matrix) matrix {
	n, ringCount := responses[0].Rows, responses[0].Cols
	stacked, gram := w.Mat[float64](len(responses)*ringCount, n), w.Mat[float64](n, n)
	for i, response := range responses {
		linalg.Transpose(stacked.View(i*ringCount, 0, ringCount, n), response)
	}
	linalg.Gram(gram, stacked)
	return gram
}

// selectInnerRings returns a copy of H_m for the first ringCount rings of each plane.
func selectInnerRings(hessian matrix, planes, ringCount int) matrix {
	inner, allRings := linalg.NewMat[float64](planes*ringCount, planes*ringCount), hessian.Rows/planes
	for i := range planes {
		for j := range planes {
			linalg.Copy(inner.View(i*ringCount, j*ringCount, ringCount, ringCount), hessian.View(i*allRings, j*allRings, ringCount, ringCount))
		}
	}
	return inner
}

// addLeakage raises each ring's diagonal block of H_m, across the planes, by a fraction of the greatest at or within
// its radius. The model grid and the window truncate the rings, so no combination of them is quite invisible to the stars.
func addLeakage(hessian matrix, planes int, fraction float64) {
	if fraction == 0 {
		return
	}
	rings, greatest := hessian.Rows/planes, 0
	original := hessian.Clone()
	for ring := range rings {
		if original.At(ring, ring) > original.At(greatest, greatest) {
			greatest = ring
		}
		for i := range planes {
			for j := range planes {
				hessian.Row(i*rings + ring)[j*rings+ring] += fraction * original.At(i*rings+greatest, j*rings+greatest)
			}
		}
	}
}

// buildFluxConstraints keep the flux the same at both ends of the band and, for a fluxless part, zero in its middle.
func (p *block) buildFluxConstraints(in forward.Instrument) matrix {
	var weights [][]float64
	if p.Planes > 1 {
		ends := make([]float64, p.Planes)
		ends[0], ends[p.Planes-1] = 0.1, -0.1
		weights = append(weights, ends)
	}
	if p.Fluxless {
		weights = append(weights, in.PlaneWeights([]float64{in.Grid.ReferenceNM}, p.Planes).Data)
	}
	rings, fluxes := p.Rings(0), p.Modes.Fluxes()
	constraints := linalg.NewMat[float64](len(weights), p.Planes*rings)
	for i, planes := range weights {
		for plane, weight := range planes {
			linalg.Scale(constraints.Row(i)[plane*rings:][:rings], weight/params.fluxTolerance, fluxes)
		}
	}
	return constraints
}

// computeSpatialModes diagonalises the Gram matrix under the present prior.
func (p *block) computeSpatialModes() {
	sigma := p.Prior.spatialDeviations(p.Fields)
	linalg.Scale(sigma, 1/math.Sqrt(p.Prior.strength), sigma)
	whitened := p.gram.Clone()
	linalg.ScaleRows(whitened, whitened, sigma)
	linalg.ScaleColumns(whitened, whitened, sigma)
	if p.Prior.mixing.Rows == 0 {
		p.gains, p.rotation = linalg.EigenSemidefinite(whitened)
	} else {
		p.gains, p.rotation = linalg.EigenSemidefinite(linalg.Heap.MulTA(p.Prior.mixing, linalg.Heap.Mul(whitened, p.Prior.mixing)))
		p.rotation = linalg.Heap.Mul(p.Prior.mixing, p.rotation)
	}
	p.modes = p.rotation.Clone()
	linalg.ScaleRows(p.modes, p.modes, sigma)
	p.gramModes = linalg.Heap.Mul(p.gram, p.modes)
}

// allocateFactors allocates in w the matrices that factorise fills.
func (o *order) allocateFactors(w *linalg.Workspace, modeCount int) {
	rows, n := o.hessian.Rows, len(o.terms)
	o.u, o.shrink = w.Mat[float64](n, n), w.Mat[float64](modeCount, n)
	o.lu, o.hlu = w.Mat[float64](rows, n), w.Mat[float64](rows, n)
}

// newPriorFactor returns the L of order m, allocated in w.
func (p *block) newPriorFactor(w *linalg.Workspace, m int) priorFactor {
	return newPriorFactor(w, m, p.orders[m].sigma, p.Prior.couplings(m, p.exponent), p.planes)
}

// whitenConstraints returns the constraints on z, as columns.
func (o *order) whitenConstraints(w *linalg.Workspace, l *priorFactor) matrix {
	return l.multiplyTransposed(w, w.Transpose(o.constraints))
}

// factorise diagonalises the posterior of each order under the present prior, given the spatial modes.
func (s *Preconditioner) factorise() error {
	var failed atomic.Bool
	s.forEachOrder(func(w *linalg.Workspace, part, m int) {
		p := s.blocks[part]
		o := &p.orders[m]
		o.sigma = p.Prior.deviations(m, o.terms, p.Planes)
		l := p.newPriorFactor(w, m)
		hl := w.Transpose(l.multiplyTransposed(w, o.hessian))
		information := l.multiplyTransposed(w, hl)
		if o.constraints.Rows > 0 {
			constraints := o.whitenConstraints(w, &l)
			linalg.MulAddTB(information, constraints, constraints)
		}
		if !o.diagonalise(w, information, p.gains) {
			failed.Store(true)
			return
		}
		l.multiply(w, o.lu, o.u)
		linalg.Mul(o.hlu, hl, o.u)
	})
	if failed.Load() {
		return fmt.Errorf("the posterior precision is not positive definite: %w", ErrDiverged)
	}
	return nil
}

// diagonalise factors (I + gain·information)⁻¹ for every gain, and reports whether it could. For one gain, Cholesky is faster.
func (o *order) diagonalise(w *linalg.Workspace, information matrix, gains []float64) bool {
	if len(gains) > 1 {
		values, vectors := linalg.EigenSemidefinite(information)
		linalg.Copy(o.u, vectors)
		linalg.Mul(o.shrink, linalg.AsMat(gains, len(gains), 1), linalg.AsMat(values, 1, len(values)))
		linalg.AddScalar(o.shrink.Data, 1, o.shrink.Data)
		linalg.Reciprocal(o.shrink.Data, o.shrink.Data)
		return true
	}
	linalg.Scale(information.Data, gains[0], information.Data)
	if !factorWithRidge(information, 1) {
		return false
	}
	inverse := w.Mat[float64](o.u.Rows, o.u.Rows)
	linalg.InvertLower(inverse, information)
	linalg.Transpose(o.u, inverse)
	linalg.Fill(o.shrink.Data, 1)
	return true
}

// factorWithRidge overwrites a, positive but for rounding, with the Cholesky factor of a + ridge·I.
func factorWithRidge(a matrix, ridge float64) bool {
	for i := range a.Rows {
		a.Set(i, i, a.At(i, i)*(1+1e-12)+ridge)
	}
	return linalg.Cholesky(a)
}

// multiplyPhases returns f·x, or fᵀ·x, for each phase's rows of x.
func multiplyPhases(w *linalg.Workspace, multiply func(dst, f, x matrix), f, x matrix) matrix {
	y := w.Mat[float64](x.Rows, x.Cols)
	for first := 0; first < x.Rows; first += f.Rows {
		multiply(y.View(first, 0, f.Rows, x.Cols), f, x.View(first, 0, f.Rows, x.Cols))
	}
	return y
}

// multiplyRepeated multiplies x, element by element, by copies of factors laid end to end.
func multiplyRepeated(x, factors []float64) {
	rows := linalg.AsMat(x, len(x)/len(factors), len(factors))
	linalg.ScaleColumns(rows, rows, factors)
}

// solve returns the posterior mean of order m for its data, in the spatial modes and the columns of U.
func (p *block) solve(w *linalg.Workspace, m int, data matrix) matrix {
	x := multiplyPhases(w, linalg.MulTA, p.modes, w.Mul(data, p.orders[m].lu))
	multiplyRepeated(x.Data, p.orders[m].shrink.Data)
	return x
}

// Apply stores θ = (H̃ + K⁻¹)⁻¹ b for the data b, and K⁻¹θ in priorGradients.
func (s *Preconditioner) Apply(thetas, priorGradients, data Vector) {
	s.forEachOrder(func(w *linalg.Workspace, part, m int) {
		p, theta, priorGradient, b := s.blocks[part], thetas[part].Orders[m], priorGradients[part].Orders[m], data[part].Orders[m]
		o, x := &p.orders[m], p.solve(w, m, b)
		linalg.MulTB(theta, multiplyPhases(w, linalg.Mul, p.modes, x), o.lu)
		linalg.MulTB(priorGradient, multiplyPhases(w, linalg.Mul, p.gramModes, x), o.hlu)
		linalg.Sub(priorGradient.Data, b.Data, priorGradient.Data)
	})
}

// AddHessian adds H̃θ to dst.
func (s *Preconditioner) AddHessian(dst, theta Vector) {
	s.forEachOrder(func(w *linalg.Workspace, part, m int) {
		p := s.blocks[part]
		linalg.MulAdd(dst[part].Orders[m], multiplyPhases(w, linalg.Mul, p.gram, theta[part].Orders[m]), p.orders[m].hessian)
	})
}
