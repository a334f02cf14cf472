package compress

import (
	"math"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/posterior"
)

// constraintGrid draws the PSF across the field at the band's ends and middle.
type constraintGrid struct {
	operator  *forward.FieldOperator
	functions matrix // point × basis function
	threads   int
	samplers  []*forward.Sampler // by worker
	side      int                // of a stamp
}

// EnforceNonNegativity removes, within radiusPx, the negative values that noise leaves in dark rings, by the least
// change to post.Theta, which it overwrites, that the posterior allows. With v those values and g the gradient of ½|v|²
// by θ, the step Σg·|v|²/(gᵀΣg) projects on a half-space that holds every non-negative PSF.
func (c Compressor) EnforceNonNegativity(post posterior.Posterior, priorMean []forward.BasisImages, radiusPx float64) {
	terms := post.Terms()
	v := posterior.NewVectors(terms, 3, c.Threads)
	gradient, direction, unused := v[0], v[1], v[2]
	var grid *constraintGrid
	project := func() (done bool) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		psf := append(post.Theta.Synthesise(w, terms), priorMean...)
		if grid == nil {
			grid = c.newConstraintGrid(forward.CountFunctions(psf), radiusPx)
		}
		coefficients := grid.operator.Apply(w, psf...)
		worst, sumSquares := grid.computeViolations(w, coefficients[0])
		if worst < params.maxNegative {
			return true
		}
		grid.operator.Adjoint(coefficients, psf[:len(terms)]...)
		gradient.Analyse(terms, psf)
		post.Apply(direction, unused, gradient)
		if variance := gradient.Dot(direction, c.Threads); variance > 0 {
			post.Theta.Combine(1, -params.overRelaxation*sumSquares/variance, direction, c.Threads)
		}
		return false
	}
	for range params.maxProjections {
		if project() {
			return
		}
	}
}

func (c Compressor) newConstraintGrid(functionCount int, radiusPx float64) *constraintGrid {
	band, wavelengthNM := c.Instrument.Band, []float64{0}
	if band.Chromatic() {
		wavelengthNM = []float64{band.MinNM, band.WavelengthNM(0.5), band.MaxNM}
	}
	identity := linalg.NewMat[float64](len(wavelengthNM), len(wavelengthNM))
	for v := range wavelengthNM {
		identity.Set(v, v, 1)
	}
	cutoff := min(1.1, max(c.Instrument.Grid.Cutoff(band.MinNM), c.Instrument.Grid.Cutoff(band.MaxNM)))
	fourier, step := forward.NewFourierGrid(radiusPx, cutoff), 0.4/cutoff
	pointsPerSide := 1 + int(1.8*math.Sqrt(float64(functionCount))) // about 3 to a wave of the roughest harmonic
	g := &constraintGrid{
		operator:  forward.NewFieldOperator(c.Instrument, fourier, wavelengthNM, identity, []forward.Orientation{{}}, c.Threads),
		functions: linalg.ToFloat32(c.Design.SampleField(pointsPerSide, functionCount)), threads: c.Threads, side: 2*int(radiusPx/step) + 1,
	}
	for range parallel.Workers(c.Threads) {
		g.samplers = append(g.samplers, fourier.NewSampler(g.side, g.side, step))
	}
	return g
}

// pixelsPerTask keeps a block of the PSFs at all points within the cache.
const pixelsPerTask = 128

// computeViolations returns the worst negative value over its peak and |v|², and overwrites coefficients with the gradient of ½|v|².
func (g *constraintGrid) computeViolations(w *linalg.Workspace, coefficients matrix) (worst, sumSquares float64) {
	fourier, functionCount, area := g.operator.Grid, g.functions.Cols, g.side*g.side
	wavelengthCount, paddedArea := coefficients.Rows/functionCount, (area+forward.Lanes-1)/forward.Lanes*forward.Lanes
	stamps := w.Mat[float32](coefficients.Rows, paddedArea)
	parallel.For(g.threads, stamps.Rows, func(worker, i int) {
		clear(stamps.Row(i)[area:])
		g.samplers[worker].Apply(linalg.AsMat(stamps.Row(i), g.side, g.side), fourier.Matrix(coefficients.Row(i)))
	})
	byFunction := linalg.AsMat(stamps.Data, functionCount, wavelengthCount*paddedArea)
	for v := range wavelengthCount {
		monochromatic := byFunction.View(0, v*paddedArea, functionCount, paddedArea)
		depth, violating := g.findViolatingPoints(w, monochromatic)
		worst = max(worst, depth)
		sumSquares += g.computeGradient(monochromatic, violating)
	}
	parallel.For(g.threads, stamps.Rows, func(worker, i int) {
		g.samplers[worker].Adjoint(fourier.Matrix(coefficients.Row(i)), linalg.AsMat(stamps.Row(i), g.side, g.side))
	})
	return worst, sumSquares
}

func countBlocks(stamps matrix) int { return (stamps.Cols + pixelsPerTask - 1) / pixelsPerTask }

// forEachBlock visits blocks of the columns of stamps, which has a row for each basis function, with the PSF at each row of functions.
func (g *constraintGrid) forEachBlock(stamps, functions matrix, visit func(index int, block, psfs matrix)) {
	parallel.For(g.threads, countBlocks(stamps), func(_, index int) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		first := index * pixelsPerTask
		block := stamps.View(0, first, stamps.Rows, min(pixelsPerTask, stamps.Cols-first))
		visit(index, block, w.Mul(functions, block))
	})
}

// findViolatingPoints returns the worst negative value over its peak, and the functions at the points where that is near or past the limit.
func (g *constraintGrid) findViolatingPoints(w *linalg.Workspace, stamps matrix) (worst float64, functions matrix) {
	bounds := w.Mat[float32](g.functions.Rows, 2*countBlocks(stamps))
	g.forEachBlock(stamps, g.functions, func(index int, _, psfs matrix) {
		for point := range psfs.Rows {
			bounds.Row(point)[2*index], bounds.Row(point)[2*index+1] = linalg.Bounds(psfs.Row(point))
		}
	})
	functions, count := w.Mat[float32](g.functions.Rows, g.functions.Cols), 0
	for point := range bounds.Rows {
		lo, hi := linalg.Bounds(bounds.Row(point))
		if depth := float64(-lo / hi); depth > params.maxNegative/2 {
			worst = max(worst, depth)
			copy(functions.Row(count), g.functions.Row(point))
			count++
		}
	}
	return worst, linalg.AsMat(functions.Data, count, functions.Cols)
}

// computeGradient returns |v|² at the rows of functions, and overwrites stamps with the gradient of ½|v|².
func (g *constraintGrid) computeGradient(stamps, functions matrix) (sumSquares float64) {
	sums := make([]float64, countBlocks(stamps))
	g.forEachBlock(stamps, functions, func(index int, block, psfs matrix) {
		linalg.Clamp(psfs.Data, psfs.Data, -math.MaxFloat32, 0)
		sums[index] = float64(linalg.Dot(psfs.Data, psfs.Data))
		linalg.MulTA(block, functions, psfs)
	})
	return linalg.Sum(sums)
}
