package posterior

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/polar"
)

// orderStats holds one azimuthal order's sufficient statistics for the hyperparameters.
type orderStats struct {
	rings []varianceStats
	// Over the spatial modes, products is Σ z·zᵀ, and dof and dofSquared are Σ γ and Σ γ².
	products        matrix
	dof, dofSquared []float64
	gradient        [couplingTerms]float64
	curvature       [couplingTerms][couplingTerms]float64
}

// EffectiveDOF count the coefficients that the stars determine, by basis
// function and, for orders above 0, by degree. A prior that is still too broad overstates them,
// so they are bounded by Σ z², which equals them at the evidence's maximum.
type EffectiveDOF struct{ ByFunction, ByDegree []float64 }

// Learn takes stepCount ≥ 1 steps towards the priors of maximum evidence. It returns the terms with those priors, and their effective
// degrees of freedom before the last step. With correlate, it learns the covariance of a term's functions in place of their variances.
func (post Posterior) Learn(stepCount int, correlate bool) ([]Term, []EffectiveDOF, error) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	stats, next := make([][]orderStats, len(post.blocks)), &Preconditioner{threads: post.threads}
	for i, p := range post.blocks {
		clone := *p
		clone.Prior, clone.orders = p.Prior.extend(p.Shape), slices.Clone(p.orders)
		next.blocks = append(next.blocks, &clone)
		for m := range p.orders {
			stats[i] = append(stats[i], newOrderStats(w, p.Fields, len(p.orders[m].terms)))
		}
	}
	for step := 1; ; step++ {
		dof := next.updatePriors(stats, post.pseudoData, correlate, step < stepCount)
		if step >= stepCount {
			return next.Terms(), dof, nil
		}
		for i := 0; step == 1 && i < len(next.blocks); i++ { // until now the factors were post's
			for m := range next.blocks[i].orders {
				next.blocks[i].orders[m].allocateFactors(w, next.blocks[i].Fields)
			}
		}
		if err := next.factorise(); err != nil {
			return nil, nil, err
		}
	}
}

// newOrderStats allocates in w the statistics of modeCount × columnCount values of z.
func newOrderStats(w *linalg.Workspace, modeCount, columnCount int) orderStats {
	return orderStats{
		rings: make([]varianceStats, columnCount), products: w.Mat[float64](modeCount, modeCount),
		dof: w.Slice[float64](modeCount), dofSquared: w.Slice[float64](modeCount),
	}
}

// updatePriors overwrites the priors, and optionally the spatial modes, with those of one step. stats is scratch.
func (s *Preconditioner) updatePriors(stats [][]orderStats, data Vector, correlate, updateModes bool) []EffectiveDOF {
	s.forEachOrder(func(w *linalg.Workspace, part, m int) {
		s.blocks[part].computeOrderStats(w, &stats[part][m], m, data[part].Orders[m])
	})
	dof := make([]EffectiveDOF, len(s.blocks))
	parallel.For(s.threads, 2*len(dof), func(_, task int) {
		part := task % len(dof)
		p := s.blocks[part]
		if task < len(dof) {
			dof[part].ByDegree = p.learnRingVariances(stats[part])
			return
		}
		dof[part].ByFunction = p.learnFunctionVariances(stats[part], correlate)
		if updateModes {
			p.computeSpatialModes()
		}
	})
	return dof
}

// learnRingVariances adapts the rings' variances and couplings, and returns the degrees of freedom of each degree.
func (p *block) learnRingVariances(stats []orderStats) []float64 {
	rings := make([]varianceStats, 0, len(stats)*len(stats[0].rings))
	coupling := &p.Prior.coupling
	gradient, curvature := make([]float64, len(coupling.value)), linalg.NewMat[float64](len(coupling.value), len(coupling.value))
	byDegree := make([]float64, p.Degree+1)
	for m, l := range stats {
		for i, t := range l.rings {
			if m > 0 {
				byDegree[m+2*(i%p.Rings(m))] += min(t.dof, 2*t.squares)
			}
		}
		rings = append(rings, l.rings...)
		first := classOf(m) * couplingTerms
		for i := range couplingTerms {
			gradient[first+i] += l.gradient[i]
			// The curvature leaves out a term that is at most as large.
			linalg.Axpy(curvature.Row(first + i)[first:][:couplingTerms], 2, l.curvature[i][:])
		}
	}
	p.Prior.variance.fitVariances(rings)
	for i, step := range coupling.computeNewtonStep(gradient, curvature) {
		// They move together with the variances, and may overshoot: a step that turns back is halved.
		maxStep := coupling.sigma[i] / 2
		if last := p.Prior.lastSteps[i]; last*step < 0 {
			maxStep = math.Abs(last) / 2
		}
		p.Prior.lastSteps[i] = linalg.ClampScalar(step, -maxStep, maxStep)
		coupling.value[i] += p.Prior.lastSteps[i]
	}
	return byDegree
}

// computeOrderStats overwrites stats with those of order m.
func (p *block) computeOrderStats(w *linalg.Workspace, stats *orderStats, m int, data matrix) {
	o, l := &p.orders[m], p.newPriorFactor(w, m)
	x := p.solve(w, m, data)
	z := w.MulTB(x, o.u)
	zT := w.Transpose(z)
	dof, dofSquared := o.computeDOF(w)
	if o.constraints.Rows > 0 {
		constrained := computeConstrainedDOF(w, o.whitenConstraints(w, &l), p.gains)
		linalg.Sub(dof.Data, dof.Data, constrained.Data)
		linalg.Sub(dofSquared.Data, dofSquared.Data, constrained.Data)
	}
	phases := w.Slice[float64](max(dof.Rows, dof.Cols))
	linalg.Fill(phases, float64(polar.Phases(m)))
	sumPositive := func(byMode []float64, gamma matrix) (byColumn []float64) {
		linalg.Clamp(gamma.Data, gamma.Data, 0, math.Inf(1))
		linalg.Mul(linalg.AsMat(byMode, gamma.Rows, 1), gamma, linalg.AsMat(phases, gamma.Cols, 1))
		return w.Mul(linalg.AsMat(phases, 1, gamma.Rows), gamma).Data
	}
	ringDOF, ringDOFSquared := sumPositive(stats.dof, dof), sumPositive(stats.dofSquared, dofSquared)
	for column := range stats.rings {
		stats.rings[column] = varianceStats{o.terms[column], linalg.Dot(zT.Row(column), zT.Row(column)), ringDOF[column], ringDOFSquared[column]}
	}
	linalg.Gram(stats.products, linalg.AsMat(zT.Data, len(zT.Data)/p.Fields, p.Fields))
	stats.gradient, stats.curvature = [couplingTerms]float64{}, [couplingTerms][couplingTerms]float64{}
	if linalg.Sum(stats.dof) > 0.5 { // otherwise the data do not constrain the couplings
		hlu := o.hlu
		if o.constraints.Rows > 0 {
			hlu = w.Clone(hlu)
			linalg.MulAddTA(hlu, o.constraints, w.Mul(o.constraints, o.lu))
		}
		stats.gradient = p.computeCouplingGradient(w, o, &l, hlu, data, x, zT)
		stats.curvature = p.computeCouplingCurvature(w, o, &l, hlu, zT, stats.dofSquared)
	}
}

// computeDOF returns the diagonals of Γ = I − cov z and of Γ², for each spatial mode.
func (o *order) computeDOF(w *linalg.Workspace) (dof, dofSquared matrix) {
	transposed := w.Transpose(o.u)
	if o.shrink.Rows == 1 {
		covariance := w.Mat[float64](o.u.Rows, o.u.Rows)
		linalg.Gram(covariance, transposed)
		dof, dofSquared = w.Clone(o.shrink), w.Clone(o.shrink)
		for i := range covariance.Rows {
			row := covariance.Row(i)
			row[i]--
			dof.Data[i], dofSquared.Data[i] = -row[i], linalg.Dot(row, row)
		}
		return dof, dofSquared
	}
	gamma := w.Mat[float64](o.shrink.Rows, o.shrink.Cols)
	linalg.Prod(transposed.Data, transposed.Data, transposed.Data)
	linalg.Scale(gamma.Data, -1, o.shrink.Data)
	linalg.AddScalar(gamma.Data, 1, gamma.Data)
	dof = w.Mul(gamma, transposed)
	linalg.Prod(gamma.Data, gamma.Data, gamma.Data)
	return dof, w.Mul(gamma, transposed)
}

// computeConstrainedDOF returns, for each spatial mode, the degrees of freedom that constraints on z, as columns, take from each z without any data.
func computeConstrainedDOF(w *linalg.Workspace, constraints matrix, gains []float64) matrix {
	values, vectors := linalg.EigenSemidefinite(w.MulTA(constraints, constraints))
	directions, weights := w.Mul(constraints, vectors), w.Mat[float64](len(gains), len(values))
	linalg.Prod(directions.Data, directions.Data, directions.Data)
	for mode, gain := range gains {
		for i, value := range values {
			weights.Set(mode, i, gain/(1+gain*value))
		}
	}
	return w.MulTB(weights, directions)
}
