package deblend

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// parameter is one unknown of a Gauss–Newton step.
type parameter struct {
	value *float64
	image []float32 // times factor, the model's derivative
	// The prior has the given precision, about mean.
	factor, precision, mean float64
	maxStep                 float64
	source                  *Source // nil for the sky
	isFlux                  bool
}

// fit moves the parameters towards their posterior mode, and evaluates the scene there.
func (c *scene) fit() {
	c.evaluate()
	isFirst := c.components[0].Flux == 0
	if isFirst { // the pixels stand for the light, which is not yet known
		c.Noise.computeVariance(c.weight, c.Pixels, c.residual, c.Noise.Neighbour, 0)
		c.invertVariance(c.weight)
		copy(c.residual, c.Pixels)
	}
	for iteration := range tuning.maxIterations {
		// New sources, and the sky, start at 0: their residual is no outlier, and they have no derivative by position.
		isRobust := iteration > 0
		largestPx := c.takeStep(isRobust)
		c.evaluate()
		if isRobust && largestPx < tuning.linearStepFWHM*c.solver.fwhmPx {
			return
		}
	}
}

// listParameters returns the sky, the fluxes, and the positions that the pixels constrain.
func (c *scene) listParameters() []parameter {
	parameters := make([]parameter, 0, skyTermCount+3*len(c.components))
	for t := range c.sky {
		parameters = append(parameters, parameter{value: &c.sky[t], image: c.solver.skyImages.Row(t), factor: 1, maxStep: math.Inf(1)})
	}
	star := c.components[0].Position
	for j := range c.components {
		p := &c.components[j]
		parameters = append(parameters, parameter{
			value: &p.Flux, image: p.images.Row(0), factor: 1, precision: 1 / square(c.fluxSigma), maxStep: math.Inf(1), source: &p.Source, isFlux: true,
		})
		// A position's error is about FWHM/(2·SNR). Without a listed position, the prior only damps the step.
		mean, sigmaFWHM := p.Position, tuning.maxStepFWHM
		if p.isListed && j > 0 {
			mean, sigmaFWHM = [2]float64{star[0] + p.offset[0], star[1] + p.offset[1]}, tuning.listedSigmaFWHM
		}
		if c.isFixed || p.Flux == 0 || p.SNR < tuning.keepSigma {
			continue
		}
		for axis := range 2 {
			parameters = append(parameters, parameter{
				value: &p.Position[axis], image: p.images.Row(1 + axis), factor: p.Flux,
				precision: 1 / square(sigmaFWHM*c.solver.fwhmPx), mean: mean[axis], maxStep: tuning.maxStepFWHM * c.solver.fwhmPx, source: &p.Source,
			})
		}
	}
	return parameters
}

// buildNormalEquations returns the parameters' images times root, the square root of the weights, and the normal matrix with the priors.
func buildNormalEquations(w *linalg.Workspace, parameters []parameter, root []float32) (design matrix, normal linalg.Mat[float64]) {
	n := len(parameters)
	design, normal = w.Mat[float32](n, len(root)), w.Mat[float64](n, n)
	for i, p := range parameters {
		linalg.Prod(design.Row(i), root, p.image)
	}
	products := w.Mat[float32](n, n)
	linalg.MulTB(products, design, design)
	for i, p := range parameters {
		row := normal.Row(i)
		for j, product := range products.Row(i) {
			row[j] = float64(product) * p.factor * parameters[j].factor
		}
		normal.Set(i, i, normal.At(i, i)*(1+1e-5)+p.precision+1e-30) // above the rounding of float32
	}
	return design, normal
}

// takeStep takes one Gauss–Newton step, with Huber's weights if isRobust, and returns the largest change of a coordinate.
func (c *scene) takeStep(isRobust bool) (largestPx float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	root, residual := w.Slice[float32](len(c.weight)), w.Slice[float32](len(c.weight))
	linalg.Sqrt(root, c.weight)
	if isRobust {
		factor := residual
		linalg.Prod(factor, c.residual, c.residual)
		linalg.Prod(factor, factor, c.weight)
		linalg.Scale(factor, 1/(tuning.huberSigma*tuning.huberSigma), factor)
		linalg.Clamp(factor, factor, 1, math.MaxFloat32)
		linalg.Sqrt(factor, factor)
		linalg.Sqrt(factor, factor)
		linalg.Div(root, root, factor)
	}
	linalg.Prod(residual, root, c.residual)
	parameters := c.listParameters()
	design, normal := buildNormalEquations(w, parameters, root)
	gradient, information := w.Slice[float64](len(parameters)), w.Slice[float64](len(parameters))
	for i, p := range parameters {
		gradient[i] = p.factor*float64(linalg.Dot(design.Row(i), residual)) + p.precision*(p.mean-*p.value)
		information[i] = max(normal.At(i, i)-p.precision, 0)
	}
	for i, step := range solveNonNegative(w, parameters, normal, gradient) {
		p := parameters[i]
		step = linalg.ClampScalar(step, -p.maxStep, p.maxStep)
		*p.value += step
		if p.isFlux {
			p.source.SNR = p.source.Flux * math.Sqrt(information[i])
		} else if p.source != nil {
			largestPx = max(largestPx, math.Abs(step))
		}
	}
	return largestPx
}

// computeLeverage returns the fraction of each pixel's variance that the neighbours and the sky's slopes take up: the diagonal of their hat matrix.
func (c *scene) computeLeverage() []float32 {
	w, leverage := linalg.AcquireWorkspace(), make([]float32, len(c.weight))
	defer w.Release()
	parameters := slices.DeleteFunc(c.listParameters()[1:], func(p parameter) bool {
		return p.source == &c.components[0].Source || p.isFlux && *p.value == 0
	})
	root, n := w.Slice[float32](len(c.weight)), len(parameters)
	linalg.Sqrt(root, c.weight)
	design, normal := buildNormalEquations(w, parameters, root)
	if !linalg.Cholesky(normal) {
		return leverage
	}
	whitening, rounded := w.Mat[float64](n, n), w.Mat[float32](n, n)
	linalg.InvertLower(whitening, normal)
	for i := range n {
		for j, value := range whitening.Row(i) {
			rounded.Set(i, j, float32(value*parameters[j].factor))
		}
	}
	orthonormal := w.Mul(rounded, design)
	for i := range n {
		linalg.ProdAdd(leverage, orthonormal.Row(i), orthonormal.Row(i))
	}
	return leverage
}

// solveNonNegative returns the step normal⁻¹·gradient, with each flux that would become negative
// fixed at 0, or nil if normal is singular. It overwrites normal and gradient.
func solveNonNegative(w *linalg.Workspace, parameters []parameter, normal linalg.Mat[float64], gradient []float64) []float64 {
	n := len(parameters)
	factor, step := w.Mat[float64](n, n), w.Slice[float64](n)
	for isFeasible := false; !isFeasible; {
		linalg.Copy(factor, normal)
		copy(step, gradient)
		if !linalg.Cholesky(factor) {
			return nil
		}
		linalg.CholeskySolve(factor, linalg.AsMat(step, n, 1))
		isFeasible = true
		for i, p := range parameters {
			if !p.isFlux || !(*p.value+step[i] < 0) {
				continue
			}
			isFeasible = false
			for j := range n { // eliminates the parameter; its equation becomes step = −value
				gradient[j] += normal.At(j, i) * *p.value
				normal.Set(j, i, 0)
				normal.Set(i, j, 0)
			}
			normal.Set(i, i, 1)
			gradient[i] = -*p.value
		}
	}
	if total := linalg.Sum(step); total-total != 0 {
		return nil
	}
	return step
}
