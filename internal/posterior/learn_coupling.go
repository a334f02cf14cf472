package posterior

import (
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// computeCouplingGradient returns the log evidence's derivatives by one order's couplings. Its slope in L is Σ a·zᵀ − gain·H L cov z,
// with a the weighted residual. Here H includes the constraints, hlu is H·L·U, x is the posterior mean in the columns of U, and zT = U·xᵀ.
func (p *block) computeCouplingGradient(w *linalg.Workspace, o *order, l *priorFactor, hlu, data, x, zT matrix) [couplingTerms]float64 {
	n, count := zT.Rows, zT.Cols
	negativeGains := w.Mat[float64](count/p.Fields, p.Fields)
	for phase := range negativeGains.Rows {
		linalg.Scale(negativeGains.Row(phase), -1, p.gains)
	}
	// The slope is weights·vectorsᵀ.
	weights, vectors := w.Mat[float64](hlu.Rows, count+n), w.Mat[float64](n, count+n)
	linalg.Copy(vectors.View(0, 0, n, count), zT)
	linalg.Copy(vectors.View(0, count, n, n), o.u)
	residual, scaled := multiplyPhases(w, linalg.MulTA, p.modes, data), w.Mat[float64](count, n)
	linalg.ScaleRows(scaled, x, negativeGains.Data)
	linalg.MulAddTB(residual, scaled, hlu)
	linalg.Transpose(weights.View(0, 0, hlu.Rows, count), residual)
	spread := w.Mul(negativeGains.View(0, 0, 1, p.Fields), o.shrink).Data
	linalg.Scale(spread, float64(negativeGains.Rows), spread)
	linalg.ScaleColumns(weights.View(0, count, hlu.Rows, n), hlu, spread)
	return l.computeGradient(w, weights, vectors)
}

// computeCouplingCurvature returns the Gauss–Newton curvature of moving L at fixed z: Σ gain·Jᵀ(H − gain·H L cov z Lᵀ H)J,
// for J the derivatives of L·z. A spatial mode's share is about its dofSquared, which rises with its index.
func (p *block) computeCouplingCurvature(w *linalg.Workspace, o *order, l *priorFactor, hlu, zT matrix, dofSquared []float64) (curvature [couplingTerms][couplingTerms]float64) {
	first := 0
	for allowed := params.curvatureLoss * linalg.Sum(dofSquared); first < p.Fields-1 && dofSquared[first] < allowed; first++ {
		allowed -= dofSquared[first]
	}
	n, count, phases := zT.Rows, p.Fields-first, zT.Cols/p.Fields
	rootGains, z := slices.Clone(p.gains[first:]), w.Mat[float64](n, phases*count)
	linalg.Sqrt(rootGains, rootGains)
	linalg.ScaleColumns(linalg.AsMat(z.Data, n*phases, count), linalg.AsMat(zT.Data, n*phases, p.Fields).View(0, first, n*phases, count), rootGains)
	jacobians := w.Transpose(l.computeJacobians(w, z))
	weighted, absorbed := w.Mul(jacobians, o.hessian), w.Mul(jacobians, hlu)
	if o.constraints.Rows > 0 {
		linalg.MulAdd(weighted, w.MulTB(jacobians, o.constraints), o.constraints)
	}
	factors := w.Mat[float64](count, n)
	linalg.Sqrt(factors.Data, o.shrink.Data[first*n:])
	linalg.ScaleRows(factors, factors, rootGains)
	multiplyRepeated(absorbed.Data, factors.Data)
	byTerm := func(a matrix) matrix { return linalg.AsMat(a.Data, couplingTerms, len(a.Data)/couplingTerms) }
	weighted, jacobians, absorbed = byTerm(weighted), byTerm(jacobians), byTerm(absorbed)
	for i := range couplingTerms {
		for j := range i + 1 {
			curvature[i][j] = linalg.Dot(weighted.Row(i), jacobians.Row(j)) - linalg.Dot(absorbed.Row(i), absorbed.Row(j))
			curvature[j][i] = curvature[i][j]
		}
	}
	return curvature
}
