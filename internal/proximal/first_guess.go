package proximal

import (
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/prox"
)

// superResolve minimises ½χ² + ½Σ x²/v from x = 0, with a component for each basis function and the fluxes
// fixed, and re-estimates v between solves. The functions are orthogonalised, which keeps the Hessian nearly diagonal.
func (s *proximalSolver) superResolve(ctx context.Context) (err error) {
	if s.alpha, err = orthogonalise(s.Gram, params.functionRidge); err != nil {
		return err
	}
	for i := range s.alpha.Rows * s.AtomCount {
		sigma := params.initialSigma / (s.FWHMSamples * s.FWHMSamples) * math.Pow(params.trendFactor, float64(i%s.AtomCount))
		if i >= s.AtomCount || s.flux == 0 {
			sigma *= params.variationFactor
		}
		s.variances = append(s.variances, slices.Repeat([]float32{float32(sigma * sigma)}, s.area)...)
	}
	s.x = make([]float32, len(s.variances))
	gradient := s.asComponents(make([]float32, len(s.x)))
	s.computeImageGradient(ctx, gradient)
	rightSide := linalg.Heap.Mul(s.alpha, gradient).Data
	s.analyse(rightSide, rightSide)
	linalg.Scale(rightSide, -1, rightSide)
	for pass := range params.guessPasses {
		if pass > 0 {
			s.updateVariances(1)
		}
		steps := s.computeErrorVariances()
		s.projectFlux(s.x, steps, s.flux)
		hessian := func(dst, direction []float32) { s.applyHessian(ctx, dst, direction) }
		precondition := func(dst, residual []float32) {
			linalg.Prod(dst, steps, residual)
			s.projectFlux(dst, steps, 0)
		}
		if _, err := prox.ConjugateGradients(ctx, hessian, precondition, rightSide, s.x, params.guess); err != nil {
			return err
		}
	}
	return nil
}

// reduceRank replaces the variation by its principal components in the metric of the noise, less those
// that all the stars together do not measure.
func (s *proximalSolver) reduceRank() {
	n := s.alpha.Rows - 1
	if n == 0 {
		return
	}
	byFunction := linalg.Heap.MulTA(s.alpha, s.asComponents(s.x))
	variation := byFunction.View(1, 0, n, byFunction.Cols)
	weighted, gram := variation.Clone(), linalg.NewMat[float64](n, n)
	for j := range n {
		linalg.Prod(weighted.Row(j), weighted.Row(j), s.curvature)
	}
	linalg.Convert(gram.Data, linalg.Heap.MulTB(weighted, variation).Data)
	powers, vectors := linalg.EigenPrincipal(gram)
	count := n
	if s.Rank > 0 {
		count = min(n, s.Rank-1)
	}
	for count > 0 && math.Sqrt(max(powers[count-1], 0)*s.Gram.At(0, 0)) < params.minComponentSNR {
		count--
	}
	alpha := linalg.NewMat[float32](count+1, n+1)
	alpha.Set(0, 0, 1)
	for i := range count {
		linalg.Convert(alpha.Row(1 + i)[1:], vectors.Row(i))
	}
	squares := linalg.Heap.MulTB(alpha, s.alpha)
	linalg.Prod(squares.Data, squares.Data, squares.Data)
	s.variances = linalg.Heap.Mul(squares, s.asComponents(s.variances)).Data
	s.x = linalg.Heap.Mul(alpha, byFunction).Data
	s.alpha = alpha
	s.updateVariances(0.5) // x was not solved for these variances, and a full update would overshoot
}

// updateVariances multiplies each group's v by (Σ x²/v over its degrees of freedom Σ vh/(1 + vh))^exponent
// (MacKay 1992), for several groupings in turn. So the penalty's strength follows from the noise alone.
func (s *proximalSolver) updateVariances(exponent float64) {
	bands := make([]int, s.area)
	for mode := range bands {
		degree := mode%s.Size + mode/s.Size
		bands[mode] = int(params.bandsPerEFold * math.Log1p(float64(degree)/3))
	}
	type index struct{ component, trend, band int }
	type cell struct {
		index
		power, dof, factor float64
	}
	var cells []cell
	bandCount := bands[s.area-1] + 1
	for image := range len(s.x) / s.area {
		for band := range bandCount {
			cells = append(cells, cell{index: index{image / s.AtomCount, image % s.AtomCount, band}, factor: 1})
		}
	}
	cellOf := func(i int) *cell { return &cells[i/s.area*bandCount+bands[i%s.area]] }
	for i, h := range s.computeDiagonal() {
		c, v := cellOf(i), s.variances[i]
		c.power += float64(s.x[i] * s.x[i] / v)
		c.dof += float64(v * h / (1 + v*h))
	}
	update := func(priorDOF float64, group func(index) index) {
		powers, dof := map[index]float64{}, map[index]float64{}
		for _, c := range cells {
			powers[group(c.index)] += c.power / c.factor
			dof[group(c.index)] += c.dof
		}
		for i, c := range cells {
			cells[i].factor *= (powers[group(c.index)] + priorDOF) / (dof[group(c.index)] + priorDOF)
		}
	}
	update(params.pooledDOF, func(i index) index { return index{component: i.component} })
	update(params.pooledDOF, func(i index) index { return index{component: min(i.component, 1), trend: i.trend} })
	update(params.pooledDOF, func(i index) index { // bands of the mean, of its trends, and of all the variation
		if i.component > 0 {
			return index{component: 1, band: i.band}
		}
		return index{trend: min(i.trend, 1), band: i.band}
	})
	if s.alpha.Rows < s.alpha.Cols { // eigen-PSFs differ in their detail
		update(params.componentDOF, func(i index) index { return index{component: i.component, band: i.band} })
	}
	for i, c := range cells {
		cells[i].factor = math.Pow(c.factor, exponent)
	}
	for i, v := range s.variances {
		s.variances[i] = max(v*float32(cellOf(i).factor), params.minVariance)
	}
}
