package optics

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/spectral"
)

// errorTuning controls the conversion of the wavefront's posterior to that of a model.
var errorTuning = struct {
	drawCount                  int     // leaves 7% of noise in a stated error
	maxPlanes                  int     // follow an error across the band to a few percent
	cells                      int     // across the pupil, for the same accuracy
	step                       float64 // of a finite difference, in standard deviations: linear, yet far above float32's rounding
	changeSize, changeSiteRows int     // the side of the images, and of the grid of positions, that tell a series' modes apart
}{changeSize: 32, changeSiteRows: 3, drawCount: 96, maxPlanes: 4, cells: 48, step: 0.25}

// errorDraw is a draw of the solution's error, with the position and the exposure in which it is imaged.
type errorDraw struct {
	*wavefront
	position basis.Point
	change   change // the exposure's own
}

// ComputeErrorBlock returns the Gauss–Newton covariance of the PSF, for a model that holds the solution, on the central
// size × size samples. It is separable: the covariance of the images, averaged over the field, times that of the wavefront
// between positions. In a series it leaves out what each exposure's changes have of their own.
func (s *Solution) ComputeErrorBlock(p *model.Params, size int) (covariance.Block, error) {
	draws, err := s.drawErrors()
	if err != nil {
		return covariance.Block{}, err
	}
	sites := p.Field.GridPoints(compressionTuning.siteRows)
	orthonormal, toHarmonics, err := orthonormalise(p.Field.At(sites))
	if err != nil {
		return covariance.Block{}, err
	}
	factor := computeFieldFactor(draws)
	evaluate := func(points []basis.Point) linalg.Mat[float64] {
		polynomials := linalg.NewMat[float64](len(points), factor.Cols)
		for i, point := range points {
			s.problem.evaluatePolynomials(polynomials.Row(i), point)
		}
		return linalg.Heap.MulTB(factor, polynomials)
	}
	spatial := linalg.NewMat[float64](factor.Rows, p.Alpha.Cols)
	linalg.Mul(spatial.View(0, 0, factor.Rows, p.Field.Len()), linalg.Heap.Mul(evaluate(sites), orthonormal), toHarmonics)
	linalg.Scale(spatial.Data, 1/float64(len(sites)), spatial.Data)

	imager := s.newErrorImager(p, size)
	images := linalg.NewMat[float32](len(draws), len(imager.knotsNM)*size*size)
	parallel.For(s.problem.Threads, len(draws), func(_, k int) {
		imager.computeDifference(images.Row(k), draws[k])
		local := evaluate([]basis.Point{draws[k].position}).Data
		linalg.Scale(images.Row(k), float32(1/errorTuning.step/math.Sqrt(linalg.Dot(local, local)*float64(len(draws)))), images.Row(k))
	})
	return covariance.NewImageBlock(spatial, images, size), nil
}

// drawErrors returns draws from the posterior about zero, each scaled by errorTuning.step. It overwrites the system's Cholesky factor.
func (s *Solution) drawErrors() ([]errorDraw, error) {
	system := s.system
	for damping := 0.0; !system.factor(damping); damping = 4*damping + 1 {
		if damping > 1e12 {
			return nil, fmt.Errorf("the precision of the optics' %d unknowns is not positive definite", len(system.unknowns))
		}
	}
	random, steps := rand.New(rand.NewPCG(s.problem.Seed, 1)), linalg.NewMat[float64](len(system.unknowns), errorTuning.drawCount)
	for i := range steps.Data {
		steps.Data[i] = errorTuning.step * random.NormFloat64()
	}
	for i := steps.Rows - 1; i >= 0; i-- { // solves Lᵀ·steps = z
		linalg.Scale(steps.Row(i), 1/system.cholesky.lower.At(i, i), steps.Row(i))
		for j, value := range system.cholesky.lower.Row(i)[:i] {
			linalg.Axpy(steps.Row(j), -value, steps.Row(i))
		}
	}
	byDraw, draws := linalg.NewMat[float64](steps.Cols, steps.Rows), make([]errorDraw, steps.Cols)
	linalg.Transpose(byDraw, steps)
	for k := range draws {
		_, phase := math.Modf(float64(k) * math.Phi) // a Fibonacci lattice
		draws[k] = errorDraw{wavefront: newWavefront(), position: s.problem.point((float64(k)+0.5)/float64(len(draws)), phase)}
		for i, u := range system.unknowns {
			*draws[k].value(u) = system.spread[i] * byDraw.At(k, i)
		}
		if len(system.exposures) == 0 {
			continue
		}
		// An exposure's changes make up for much of an error in the constants.
		e := system.exposures[random.IntN(len(system.exposures))]
		var step change
		for i := range changeCount {
			linalg.Axpy(step[:], -linalg.Dot(e.coupling.Row(i), byDraw.Row(k)), e.whitening.Row(i))
		}
		for i, term := range changingTerms {
			draws[k].Row(term)[0] += step[i] * system.changeSpread[i]
		}
		draws[k].change = s.fit.changes[e.index]
	}
	return draws, nil
}

// computeFieldFactor returns F, for which FᵀF is the covariance of the polynomials' coefficients, summed over the Zernike terms.
func computeFieldFactor(draws []errorDraw) linalg.Mat[float64] {
	count := draws[0].Cols
	gram := linalg.NewMat[float64](count, count)
	for _, d := range draws {
		linalg.GramAdd(gram, d.View(instrumentTerms, 0, d.Rows-instrumentTerms, count))
	}
	variances, factor := linalg.EigenPrincipal(gram)
	kept := max(countToKeep(variances, 1e-6*variances[0]), 1)
	for i, variance := range variances[:kept] {
		linalg.Scale(factor.Row(i), math.Sqrt(variance), factor.Row(i))
	}
	return factor.View(0, 0, kept, count)
}

// errorImager images errors on the centre of a model's grid.
type errorImager struct {
	compression
	derivative forward.Matrix
}

func (s *Solution) newErrorImager(p *model.Params, size int) *errorImager {
	cells := max(errorTuning.cells, 8*(size*3/32))
	c := &errorImager{derivative: forward.NewDerivativeMatrix(size)}
	c.Solution, c.params.Grid, c.knotsNM = s, p.Grid, s.problem.WavelengthNM[:1]
	c.params.Grid.Size = size
	c.cells, c.dft = s.problem.Pupil.tabulate(cells, forward.Orientation{}), newDFTMatrix(cells, size, 0.5)
	if p.Path.Name != spectral.None {
		c.knotsNM = spectral.Knots(errorTuning.maxPlanes)
		for i, t := range c.knotsNM {
			c.knotsNM[i] = p.Band.WavelengthNM(t)
		}
	}
	return c
}

// computeDifference stores the change of the planes that has the same effect on a detected image as a draw.
func (c *errorImager) computeDifference(dst []float32, d errorDraw) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	coefficients := d.change.addTo(c.fit.at(c.problem, d.position))
	before, after := w.Mat[float32](len(c.knotsNM), c.planeLen()), w.Mat[float32](len(c.knotsNM), c.planeLen())
	c.computeImages(before.Data, c.cells, c.dft, coefficients, c.knotsNM)
	linalg.Add(coefficients, coefficients, d.at(c.problem, d.position))
	c.computeImages(after.Data, c.cells, c.dft, coefficients, c.knotsNM)
	from, step := c.fit.instrument(), d.instrument()
	from[termTail] = max(from[termTail], -step[termTail]) // the detector has no negative tail
	to := from
	linalg.Add(to[:], to[:], step[:])

	size := c.params.Grid.Size
	clear(dst)
	for i, nm := range c.knotsNM {
		in := forward.Instrument{Grid: forward.ModelGrid{Size: size, StepPx: c.params.Grid.StepPx * c.params.Grid.Dilation(nm)}}
		step.jitter().toChipAxes(forward.Orientation{}, in.Grid.StepPx).apply(linalg.AsMat(after.Row(i), size, size), c.derivative)
		// On this grid, an operator without a detector is orthogonal but for a factor and a taper at the edge.
		grid := forward.FourierGrid{Size: size, PeriodPx: float64(size) * in.Grid.StepPx}
		identity := forward.NewOperator(in, grid, slices.Repeat([]float32{1}, grid.Len()), forward.Orientation{}, []float64{nm})
		ratio := grid.Transfer(to.detector())
		for j, old := range grid.Transfer(from.detector()) {
			ratio[j] = 1 + (ratio[j]-old)*old/(old*old+1e-12)
		}
		in.Grid.StepPx *= math.Exp(step[termMagnification])
		difference, reference := w.Mat[float32](1, grid.Len()), w.Mat[float32](1, grid.Len())
		forward.NewOperator(in, grid, ratio, forward.Orientation{}, []float64{nm}).Apply(difference, forward.Matrix{}, after.View(i, 0, 1, after.Cols))
		identity.Apply(reference, forward.Matrix{}, before.View(i, 0, 1, before.Cols))
		gain := 4 / float32(grid.Len())
		linalg.Combine(difference.Data, gain, difference.Data, -gain, reference.Data)
		identity.AddAdjoint(difference, forward.Matrix{}, linalg.AsMat(dst[i*c.planeLen():], 1, c.planeLen()))
	}
}

// computeErrorFactors returns, for each exposure, a factor of the covariance of the modes' coefficients that its changes'
// own errors give. ofSamples holds each mode's coefficient in each sample. The derivatives differ between exposures, since
// the PSF is even in the defocus. They come from least squares on the PSF's core, at a few positions and one wavelength.
func (c *changeCompression) computeErrorFactors(ofSamples linalg.Mat[float64]) []linalg.Mat[float64] {
	coarse := &changeCompression{compression: &compression{Solution: c.Solution, params: c.params}, cells: c.cells}
	size := min(c.params.Grid.Size, errorTuning.changeSize)
	coarse.params.Grid.Size, coarse.dft, coarse.derivative = size, newDFTMatrix(c.cells.side, size, 0.5), forward.NewDerivativeMatrix(size)
	sites, wavelengthNM := c.params.Field.GridPoints(errorTuning.changeSiteRows), c.knotsNM[(len(c.knotsNM)-1)/2:][:1]
	computeImages := func(changes []change) forward.Matrix {
		images := linalg.NewMat[float32](len(changes), len(sites)*size*size)
		for i, site := range sites {
			coarse.computeDifferences(images.View(0, i*size*size, len(changes), size*size), changes, site, wavelengthNM)
		}
		return images
	}
	// With the modes' images M, a change δ of the images changes their coefficients by (M·Mᵀ)⁻¹·M·δ.
	modes := linalg.Heap.Mul(linalg.ToFloat32(ofSamples), computeImages(c.samples))
	analysis := linalg.NewMat[float64](modes.Rows, modes.Cols)
	linalg.Convert(analysis.Data, modes.Data)
	gram := linalg.Heap.MulTB(analysis, analysis)
	for r := range gram.Rows {
		gram.Row(r)[r] += 1e-9*gram.At(0, 0) + math.SmallestNonzeroFloat32
	}
	linalg.Cholesky(gram) // the ridge makes it positive definite
	linalg.CholeskySolve(gram, analysis)
	linalg.Scale(analysis.Data, float64(len(c.samples))/errorTuning.step, analysis.Data)

	factors := make([]linalg.Mat[float64], len(c.fit.changes))
	for e := range factors { // an exposure without stars keeps the prior
		factors[e] = linalg.NewMat[float64](changeCount, changeCount)
		for i := range changeCount {
			factors[e].Set(i, i, 1)
		}
	}
	for _, e := range c.system.exposures {
		factors[e.index] = e.whitening
	}
	for e, whitening := range factors {
		changes := slices.Repeat(c.fit.changes[e:e+1], changeCount+1)
		for i := range changeCount {
			for j, value := range whitening.Row(i) {
				changes[i][j] += errorTuning.step * value * c.system.changeSpread[j]
			}
		}
		images, differences := computeImages(changes), linalg.NewMat[float64](changeCount, modes.Cols)
		for i := range changeCount {
			linalg.Sub(images.Row(i), images.Row(i), images.Row(changeCount))
			linalg.Convert(differences.Row(i), images.Row(i))
		}
		factors[e] = linalg.Heap.MulTB(differences, analysis)
	}
	return factors
}
