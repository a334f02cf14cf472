package deblend

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/robust"
)

// filter correlates a stamp with a Gaussian of the PSF's width, at the nodes of a grid that extends beyond the stamp.
type filter struct {
	stepPx float64
	// The Gaussian and its square, as pixels × nodes, along x and y.
	kernels, squares [2]matrix
}

func newFilter(nx, ny int, fwhmPx float64) filter {
	f := filter{stepPx: tuning.filterStepFWHM * fwhmPx}
	for axis, n := range [2]int{nx, ny} {
		half := int((float64(n/2) + tuning.marginFWHM*fwhmPx) / f.stepPx)
		f.kernels[axis], f.squares[axis] = linalg.NewMat[float32](n, 2*half+1), linalg.NewMat[float32](n, 2*half+1)
		for i := range n {
			for node := range 2*half + 1 {
				// The cut at 2 FWHM avoids denormal numbers.
				if distanceFWHM := (float64(i-n/2) - float64(node-half)*f.stepPx) / fwhmPx; math.Abs(distanceFWHM) < 2 {
					f.kernels[axis].Set(i, node, float32(math.Exp2(-4*square(distanceFWHM))))
				}
			}
		}
		linalg.Prod(f.squares[axis].Data, f.kernels[axis].Data, f.kernels[axis].Data)
	}
	return f
}

// correlate returns the sums of image under the separable kernel at each node.
func correlate(w *linalg.Workspace, kernels [2]matrix, image []float32) matrix {
	return w.MulTA(kernels[1], w.Mul(linalg.AsMat(image, kernels[1].Rows, kernels[0].Rows), kernels[0]))
}

// filterResidual returns the signal-to-noise ratio of a source's amplitude in the residual at each node, and 0 where too little of it is visible.
func (c *scene) filterResidual() matrix {
	if c.snr.Data != nil {
		return c.snr
	}
	if c.visible.Data == nil {
		c.visible = correlate(c.w, c.solver.filter.squares, c.Weight)
		_, full := linalg.Bounds(c.visible.Data)
		for i, value := range c.visible.Data {
			c.visible.Data[i] = 0
			if value > tuning.minVisible*full {
				c.visible.Data[i] = 1
			}
		}
	}
	c.inverseNoise = correlate(c.w, c.solver.filter.squares, c.weight)
	factors := c.inverseNoise.Data
	linalg.Clamp(factors, factors, 1e-30, math.MaxFloat32)
	linalg.Sqrt(factors, factors)
	linalg.Div(factors, c.visible.Data, factors)
	c.snr = c.filterImage(c.residual)
	return c.snr
}

// filterImage follows filterResidual, and filters another image alike.
func (c *scene) filterImage(image []float32) matrix {
	weighted := c.w.Slice[float32](len(image))
	linalg.Prod(weighted, image, c.weight)
	snr := correlate(c.w, c.solver.filter.kernels, weighted)
	linalg.Prod(snr.Data, snr.Data, c.inverseNoise.Data)
	return snr
}

// measureScatter sets c.scatter from a filtered residual. Correlated noise and unresolved sources raise it above 1.
func (c *scene) measureScatter(snr matrix) {
	magnitudes := c.w.Slice[float32](len(snr.Data))[:0]
	for y := 0; y < snr.Rows; y += 2 { // adjacent nodes are nearly equal
		for x := y / 2 % 2; x < snr.Cols; x += 3 {
			if value := snr.At(y, x); value != 0 {
				magnitudes = append(magnitudes, float32(math.Abs(float64(value))))
			}
		}
	}
	if len(magnitudes) > 0 {
		c.scatter = max(1, robust.SigmaPerMAD*float64(robust.Median(magnitudes)))
	}
}

// computeMinContrast returns the fraction of the other sources' light that a detection must reach.
func (n Noise) computeMinContrast() float64 {
	return linalg.ClampScalar(tuning.contrastPerError*math.Sqrt(n.Core), tuning.minContrast, tuning.maxContrast)
}

// fitAndDetect alternates between fitting the sources and revising their list.
func (c *scene) fitAndDetect() {
	passCount := tuning.laterPasses
	if c.components[0].Flux == 0 {
		passCount = tuning.firstPasses
	}
	c.fit()
	for range passCount {
		isPruned := c.prune()
		isExtended := c.detect()
		if !isPruned && !isExtended {
			break
		}
		c.fit()
	}
	if c.prune() {
		c.fit()
	}
}

// detect adds a source at each significant local maximum of the filtered residual, and reports whether there was one.
func (c *scene) detect() bool {
	snr := c.filterResidual()
	c.measureScatter(snr)
	threshold := float32(tuning.detectSigma * c.scatter)
	if _, highest := linalg.Bounds(snr.Data); !(highest > threshold) {
		return false
	}
	light, contrast := c.filterImage(c.light), float32(c.Noise.computeMinContrast())
	var candidates []Source
	for i, value := range snr.Data {
		if !(value > threshold && value > contrast*light.Data[i]) {
			continue
		}
		if x, y := i%snr.Cols, i/snr.Cols; isLocalMaximum(snr, x, y) {
			position := [2]float64{float64(x-snr.Cols/2) * c.solver.filter.stepPx, float64(y-snr.Rows/2) * c.solver.filter.stepPx}
			candidates = append(candidates, Source{Position: position, SNR: float64(value)})
		}
	}
	slices.SortStableFunc(candidates, func(a, b Source) int { return cmp.Compare(b.SNR, a.SNR) })
	count := len(c.components)
	for _, candidate := range candidates {
		if len(c.components) < tuning.maxSources && !c.solver.isNear(c.listSources(), candidate.Position, tuning.minDetectedFWHM) {
			c.addSource(candidate)
		}
	}
	return len(c.components) > count
}

func isLocalMaximum(image matrix, x, y int) bool {
	for row := max(y-1, 0); row < min(y+2, image.Rows); row++ {
		if slices.Max(image.Row(row)[max(x-1, 0):min(x+2, image.Cols)]) > image.At(y, x) {
			return false
		}
	}
	return true
}

func (c *scene) listSources() []Source {
	sources := make([]Source, len(c.components))
	for j, p := range c.components {
		sources[j] = p.Source
	}
	return sources
}

// compareLight returns the sums of a component's light and of an image, each weighted by the component's PSF and the inverse variance.
func (c *scene) compareLight(p component, image []float32) (own, other float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	weighted := w.Slice[float32](len(c.weight))
	linalg.Prod(weighted, c.weight, p.images.Row(0))
	return p.Flux * float64(linalg.Dot(weighted, p.images.Row(0))), float64(linalg.Dot(weighted, image))
}

// prune removes the detections that no longer pass relaxed tests of detect, and reports whether there was one.
func (c *scene) prune() bool {
	relaxation := tuning.keepSigma / tuning.detectSigma
	sources := c.listSources()
	kept := c.components[:0]
	for j, p := range c.components {
		if !p.isListed {
			own, all := c.compareLight(p, c.light)
			if !(p.SNR > tuning.keepSigma*c.scatter && own > relaxation*c.Noise.computeMinContrast()*(all-own)) ||
				c.solver.isNear(sources[:j], p.Position, relaxation*tuning.minDetectedFWHM) {
				continue
			}
		}
		kept = append(kept, p)
	}
	c.components = kept
	if len(kept) < len(sources) {
		c.evaluate()
	}
	return len(kept) < len(sources)
}

// findUnexplained marks the pixels within about one FWHM of a significant filtered residual. It returns nil if there are none, and overwrites c.snr.
func (c *scene) findUnexplained() []bool {
	const minKernel = 1.0 / 16 // the filter's value at one FWHM
	snr, threshold := c.filterResidual(), tuning.maskSigma*float32(c.scatter)
	if low, high := linalg.Bounds(snr.Data); max(-low, high) < threshold {
		return nil
	}
	for i, value := range snr.Data {
		snr.Data[i] = 0
		if value*value > threshold*threshold {
			snr.Data[i] = 1
		}
	}
	unexplained := make([]bool, len(c.residual))
	for i, value := range c.w.MulTB(c.w.Mul(c.solver.filter.kernels[1], snr), c.solver.filter.kernels[0]).Data {
		unexplained[i] = value > minKernel
	}
	return unexplained
}
