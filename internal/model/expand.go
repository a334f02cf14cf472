package model

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/spectral"
)

// countDegrees returns how many polynomials follow the Fourier coefficients across the band: about
// one per radian that the phase of the highest frequency, at the grid's edge, changes in half of it.
func (plan *renderPlan) countDegrees() int {
	m := plan.model
	if !m.Chromatic() {
		return 1
	}
	minStep, maxStep := m.params.stepRangePx()
	displacementPx := plan.reachPx*math.Log(maxStep/minStep)/2 + m.params.refractionPx()
	return int(math.Pi*displacementPx/math.Sqrt(minStep*maxStep)) + m.planeCount + tuning.spareDegrees
}

// newLegendreTransform returns a function that stores a mode's first n Legendre coefficients, a
// row per degree. It interpolates the mode's Fourier coefficients at Chebyshev nodes.
func (plan *renderPlan) newLegendreTransform(n int) func(dst forward.Matrix, planes []float32) {
	m, nodes := plan.model, spectral.Knots(n)
	for i, t := range nodes {
		nodes[i] = logBand(m.params.Band).WavelengthNM(t)
	}
	operator, values, analysis := plan.operator.WithWavelengths(nodes), make([]float64, n*n), linalg.NewMat[float32](n, n)
	linalg.Convert(values, evaluateLegendre(m.params.Band, nodes, n).Data)
	var inverse mat.Dense
	_ = inverse.Inverse(mat.NewDense(n, n, values).T()) // well conditioned at these nodes
	linalg.Convert(analysis.Data, inverse.RawMatrix().Data)
	return func(dst forward.Matrix, planes []float32) {
		operator.Apply(dst, forward.Matrix{}, linalg.AsMat(planes, m.planeCount, m.params.planeLen()))
		const blockCols = 512 // keeps the copy that an in-place product needs within the cache
		block := linalg.Borrow[float32](n, blockCols)
		defer block.Release()
		for first := 0; first < dst.Cols; first += blockCols {
			cols := min(blockCols, dst.Cols-first)
			part, values := dst.View(0, first, n, cols), block.View(0, 0, n, cols)
			linalg.Copy(values, part)
			linalg.Mul(part, analysis, values)
		}
	}
}

// newExpansion returns nil if the expansion would exceed tuning.maxExpansionLen.
func (plan *renderPlan) newExpansion() *truncatedExpansion {
	modes, n, size := plan.model.modes(), plan.countDegrees(), plan.grid.Size
	count, threads := modes.planes.Rows, countPreparationThreads(0)
	if count == 0 || count*n > tuning.maxExpansionLen/plan.grid.Len() {
		return nil
	}
	e := &truncatedExpansion{degreeCount: n, modes: modes, summands: make([]summand, count*n), lastBucket: make([]int8, count*n), usedDegrees: make([]int, count)}
	e.order, e.sides = sortByCornerDistance(size)
	transform, pilots := plan.newLegendreTransform(n), make([]forward.Matrix, min(count, tuning.pilotModes))
	parallel.For(threads, len(pilots), func(_, k int) {
		pilots[k] = linalg.NewMat[float32](n, size*size)
		transform(pilots[k], modes.planes.Row(k))
	})
	e.profiles = findProfiles(pilots, size)
	e.warper = sync.OnceValue(func() profileWarper { return newProfileWarper(plan.warper(), e.profiles) })
	threshold := float32(tuning.blockErrorThreshold) * linalg.Dot(pilots[0].Row(0), pilots[0].Row(0))
	parallel.For(threads, len(pilots), func(_, k int) { e.storeMode(k, pilots[k], threshold) })
	// Each worker reuses the memory of a pilot, which is large for a wide stamp.
	parallel.For(min(threads, len(pilots)), count-len(pilots), func(worker, i int) {
		k := len(pilots) + i
		transform(pilots[worker], modes.planes.Row(k))
		e.storeMode(k, pilots[worker], threshold)
	})
	for _, s := range e.summands {
		plan.model.cachedLen.Add(int64(len(s.values)))
	}
	return e
}

// findProfiles returns an orthonormal basis that concentrates the rows and columns of the modes' coefficients in its first vectors.
func findProfiles(modes []forward.Matrix, size int) forward.Matrix {
	const minEnergy = 1e-10 // relative to the first summand's; a weaker one is lost in the rounding of float32
	gram, term := linalg.NewMat[float64](size, size), linalg.NewMat[float64](size, size)
	product, transposed := linalg.NewMat[float32](size, size), linalg.NewMat[float32](size, size)
	threshold := minEnergy * linalg.Dot(modes[0].Row(0), modes[0].Row(0))
	for _, coefficients := range modes {
		for s := range coefficients.Rows {
			square, weight := linalg.AsMat(coefficients.Row(s), size, size), 1/float32((2*s+1)*(2*s+1)) // about the μ_s² of a broad SED
			if weight*linalg.Dot(square.Data, square.Data) < threshold {
				continue
			}
			linalg.Transpose(transposed, square)
			linalg.Gram(product, square)
			linalg.GramAdd(product, transposed)
			linalg.Convert(term.Data, product.Data)
			linalg.Axpy(gram.Data, float64(weight), term.Data)
		}
	}
	_, vectors := linalg.EigenPrincipal(gram)
	return linalg.ToFloat32(vectors)
}

// storeMode makes mode k's summands from its Legendre coefficients, which it overwrites.
func (e *truncatedExpansion) storeMode(k int, coefficients forward.Matrix, threshold float32) {
	size := e.profiles.Rows
	half, transposed := linalg.Borrow[float32](size, size), linalg.Borrow[float32](size, size)
	defer half.Release()
	defer transposed.Release()
	linalg.Transpose(transposed.Mat, e.profiles)
	for s := range e.degreeCount {
		square, index := linalg.AsMat(coefficients.Row(s), size, size), k*e.degreeCount+s
		if linalg.Dot(square.Data, square.Data) < threshold {
			e.lastBucket[index] = -1
			continue
		}
		linalg.Mul(half.Mat, e.profiles, square)
		linalg.Mul(square, half.Mat, transposed.Mat)
		sorted := half.Data[:len(e.order)]
		for i, source := range e.order {
			sorted[i] = square.Data[source]
		}
		e.summands[index], e.lastBucket[index] = newSummand(sorted, threshold)
		if e.lastBucket[index] >= 0 {
			e.usedDegrees[k] = s + 1
		}
	}
}

// sortByCornerDistance lists the indices of a square by their distance from the first, and the
// side of the leading square that holds each number of blocks.
func sortByCornerDistance(size int) (order []int32, sides []int) {
	type element struct{ distance, index int32 }
	elements := make([]element, 0, size*size)
	for index := range int32(size * size) {
		x, y := index%int32(size), index/int32(size)
		elements = append(elements, element{x*x + y*y, index})
	}
	slices.SortFunc(elements, func(a, b element) int { return int(cmp.Or(a.distance-b.distance, a.index-b.index)) })
	side := 1
	for i, e := range elements {
		if i%blockLen == 0 {
			sides = append(sides, side)
		}
		order = append(order, e.index)
		side = max(side, int(e.index)%size+1, int(e.index)/size+1)
	}
	return order, append(sides, side)
}
