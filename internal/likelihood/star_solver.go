package likelihood

import (
	"math"
	"sync"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// starSolver fits one star's nuisance parameters by Gauss–Newton. Each worker has
// its own. Its images cover the window, and are in units of the star's flux.
type starSolver struct {
	worker  int
	data    *Dataset
	window  Window
	noise   *Noise
	sampler *forward.Sampler
	centre  [2]float64 // at which modes was evaluated
	// shapeStamps holds the sampled shape modes by shapeKey, for all the workers of a pass.
	shapeStamps *sync.Map
	// pixels is the star in units of its sky noise, and skyWeight the sky's inverse variance, 0 where masked.
	pixels, skyWeight []float32
	neighbourLight    []float32 // what was subtracted from pixels, or nil
	// modes has the PSF, and then its derivative by each other nuisance parameter.
	modes, weightedModes, absorbed matrix
	products                       matrix // of the modes and the residual
	weight, residual               []float32
	radius, scratch                []float32
	normal, inverse                linalg.Mat[float64]         // of the least squares, with the priors
	charge                         *forward.ChargeDisplacement // nil without brighter-fatter
	brighterFatter                 float64
	displaced                      []float32 // its change to the PSF
	displacedKey                   chargeKey
	priorPrecision                 [nuisanceCount]float64
	activeCount                    int // of nuisance parameters
}

func newStarSolver(w *linalg.Workspace, d *Dataset, s *State) *starSolver {
	newImage := func() []float32 { return w.Slice[float32](s.Window.Len()) }
	newImages := func() matrix { return w.Mat[float32](nuisanceCount+1, s.Window.Len()) }
	var charge *forward.ChargeDisplacement
	if s.BrighterFatter != 0 {
		charge = forward.NewChargeDisplacement(s.Window.Nx, s.Window.Ny, 1)
	}
	return &starSolver{
		charge: charge, brighterFatter: s.BrighterFatter, displaced: newImage(),
		data: d, window: s.Window, noise: &s.Noise, sampler: s.Fourier.NewSampler(s.Window.Nx, s.Window.Ny, 1),
		pixels: newImage(), skyWeight: newImage(), weight: newImage(), residual: newImage(), radius: newImage(), scratch: newImage(),
		modes: newImages(), weightedModes: newImages(), absorbed: newImages(), products: w.Mat[float32](nuisanceCount+1, nuisanceCount+1),
		normal: w.Mat[float64](nuisanceCount, nuisanceCount), inverse: w.Mat[float64](nuisanceCount, nuisanceCount),
	}
}

func (b *starSolver) asStamp(pixels []float32) matrix {
	return linalg.AsMat(pixels, b.window.Ny, b.window.Nx)
}

// computeShapeModes returns, for each group, the Fourier coefficients of the
// mean PSF's derivatives by the nuisance parameters from colour on.
func computeShapeModes(d *Dataset, grid forward.FourierGrid, psf forward.FourierCoefficients) [][]matrix {
	differentiate := func(image matrix, alongY bool) matrix {
		derivative := linalg.NewMat[float32](grid.Size, grid.Size)
		grid.Differentiate(derivative, image, alongY)
		return derivative
	}
	modes := make([][]matrix, len(psf))
	for g, rows := range psf {
		x, y := differentiate(grid.Matrix(rows.Row(0)), false), differentiate(grid.Matrix(rows.Row(0)), true)
		xx, yy, xy := differentiate(x, false), differentiate(y, true), differentiate(x, true)
		// Blurring by a covariance C adds ½ C : ∇∇.
		half := float32(square(d.FWHMPx/fwhmPerSigma) / 2)
		linalg.Combine(x.Data, half, xx.Data, half, yy.Data)
		linalg.Combine(y.Data, half, xx.Data, -half, yy.Data)
		linalg.Scale(xy.Data, 2*half, xy.Data)
		xx.Zero()
		if d.Spectra.Colours.Rows > 1 {
			copy(xx.Data, rows.Row(1))
		}
		modes[g] = []matrix{xx, x, y, xy}
	}
	return modes
}

// fit moves the nuisance parameters of source k to their posterior mode, and leaves the weights and the residual
// there. With findBadPixels, it replaces the star's bad pixels. It reports false if the star has no positive flux.
func (b *starSolver) fit(k int, s *StarState, psf matrix, shapeModes []matrix, findBadPixels bool) bool {
	b.loadPixels(&b.data.Sources[k], s)
	linalg.Scale(b.skyWeight, float32(1/s.skyVariance), b.skyWeight)
	b.sampleModes(s, psf, shapeModes)
	return b.refit(k, s, psf, shapeModes, findBadPixels)
}

// refit is fit for the star that was last fitted, as after a change of the noise model. It may have fewer shapeModes, but not more.
func (b *starSolver) refit(k int, s *StarState, psf matrix, shapeModes []matrix, findBadPixels bool) bool {
	source, fwhmPx := &b.data.Sources[k], b.data.FWHMPx
	b.activeCount = colour + len(shapeModes)
	for range solverParams.maxIterations {
		b.computeResidual(s)
		b.subtractCharge(source, s)
		b.computeWeights(source, s)
		if findBadPixels {
			b.measureRadii(s)
			s.badPixels = b.findBadPixels()
		}
		for _, i := range s.badPixels {
			b.weight[i] = 0
		}
		step, ok := b.computeStep(s)
		if !ok || step[flux] < -0.99 {
			return false
		}
		shift := math.Hypot(step[centreX], step[centreY])
		length := min(1, 0.3*fwhmPx/shift) // a longer step gives only the direction
		for e := range b.activeCount {
			linalg.Axpy(b.residual, float32(-length*step[e]), b.modes.Row(e))
			s.nuisance[e] += length * step[e]
		}
		s.Flux, s.nuisance[flux] = s.Flux*(1+max(length*step[flux], -0.7)), 0
		if math.Hypot(s.nuisance[centreX], s.nuisance[centreY]) > 3+fwhmPx {
			s.nuisance[centreX], s.nuisance[centreY] = 0, 0
			return false
		}
		if centre := s.Centre(); math.Hypot(centre[0]-b.centre[0], centre[1]-b.centre[1]) > solverParams.linearCentrePx*max(1, fwhmPx/2) {
			b.sampleModes(s, psf, shapeModes)
		} else if math.Abs(step[flux]) < solverParams.linearFlux {
			break
		}
	}
	return true
}

// shapeKey identifies shape modes, by their first coefficient, and a centre in multiples of a quantum.
type shapeKey struct {
	modes *float32
	x, y  int
}

// sampleModes stores the modes at the star's present centre. Those of its shape
// are small corrections, so stars with about the same centre share them.
func (b *starSolver) sampleModes(s *StarState, psf matrix, shapeModes []matrix) {
	b.centre = s.Centre()
	if len(shapeModes) > 0 {
		quantumPx := solverParams.shapeQuantumFWHM * b.data.FWHMPx
		key := shapeKey{&shapeModes[0].Data[0], int(math.Round(b.centre[0] / quantumPx)), int(math.Round(b.centre[1] / quantumPx))}
		stamps := b.modes.View(colour, 0, len(shapeModes), b.modes.Cols)
		if cached, ok := b.shapeStamps.Load(key); ok {
			linalg.Copy(stamps, cached.(matrix))
		} else {
			b.sampler.SetCentre(float64(key.x)*quantumPx, float64(key.y)*quantumPx)
			for i, mode := range shapeModes {
				b.sampler.Apply(b.asStamp(stamps.Row(i)), mode)
			}
			b.shapeStamps.Store(key, stamps.Clone())
		}
	}
	b.sampler.SetCentre(b.centre[0], b.centre[1])
	b.sampler.ApplyWithDerivatives(b.asStamp(b.modes.Row(flux)), b.asStamp(b.modes.Row(centreX)), b.asStamp(b.modes.Row(centreY)), psf)
}

// computeResidual stores the residual at the star's present parameters, to first order in its distance from b.centre.
func (b *starSolver) computeResidual(s *StarState) {
	linalg.Fill(b.modes.Row(sky), float32(1/s.Flux))
	linalg.Combine(b.residual, float32(1/s.Flux), b.pixels, -1, b.modes.Row(flux))
	amplitudes, centre := s.nuisance, s.Centre()
	amplitudes[centreX], amplitudes[centreY] = centre[0]-b.centre[0], centre[1]-b.centre[1]
	for e := centreX; e < b.activeCount; e++ {
		linalg.Axpy(b.residual, float32(-amplitudes[e]), b.modes.Row(e))
	}
}

// computeWeights stores each pixel's inverse variance.
func (b *starSolver) computeWeights(source *Source, s *StarState) {
	terms := b.data.computeNoiseUnits(source, s)
	linalg.Prod(terms[:], terms[:], b.noise.scale[:])
	psf, variance := b.scratch, b.weight
	linalg.Clamp(psf, b.modes.Row(flux), 0, math.MaxFloat32)
	linalg.Scale(variance, float32(terms[coreTerm]), psf)
	linalg.AddScalar(variance, float32(terms[photonTerm]), variance)
	linalg.Prod(variance, variance, psf)
	linalg.AddScalar(variance, float32(terms[wingTerm]), variance)
	b.addNeighbourVariance(variance, s, terms[photonTerm], terms[neighbourTerm])
	// 1/(sky/w + v) = w/(sky + v·w), which is 0 where w is.
	skyWeight := b.scratch
	linalg.Scale(skyWeight, float32(s.Flux*s.Flux), b.skyWeight)
	linalg.Prod(variance, variance, skyWeight)
	linalg.AddScalar(variance, float32(terms[skyTerm]), variance)
	linalg.Div(b.weight, skyWeight, variance)
}

// computeStep returns the Gauss–Newton step, and leaves the normal matrix and its inverse.
func (b *starSolver) computeStep(s *StarState) (step [nuisanceCount]float64, ok bool) {
	var gradient [nuisanceCount]float64
	n := b.activeCount
	normal, inverse := b.normal.View(0, 0, n, n), b.inverse.View(0, 0, n, n)
	// The residual follows the active modes, so that strips of one product give the normal matrix and the gradient.
	const stripHeight = 3
	copy(b.modes.Row(n), b.residual)
	for first := 0; first <= n; first += stripHeight {
		last := min(first+stripHeight, n+1)
		for e := first; e < last; e++ {
			linalg.Prod(b.weightedModes.Row(e), b.weight, b.modes.Row(e))
		}
		linalg.MulTB(b.products.View(first, 0, last-first, last), b.weightedModes.View(first, 0, last-first, len(b.weight)), b.modes.View(0, 0, last, len(b.weight)))
	}
	for e := range n {
		for d := range e + 1 {
			normal.Set(e, d, float64(b.products.At(e, d)))
		}
		b.priorPrecision[e] = b.noise.computePrecision(s, e) * b.noise.inflation
		normal.Set(e, e, normal.At(e, e)*(1+1e-6)+b.priorPrecision[e])
		gradient[e] = float64(b.products.At(n, e)) - b.priorPrecision[e]*s.nuisance[e]
	}
	if _, ok = linalg.InvertSPD(inverse, normal); !ok {
		return step, false
	}
	for e := range n {
		step[e] = linalg.Dot(inverse.Row(e), gradient[:n])
	}
	return step, !math.IsNaN(linalg.Sum(step[:]))
}

// computeAbsorbedFraction returns the fraction of its mode that nuisance parameter e takes up.
func (b *starSolver) computeAbsorbedFraction(e int) float64 {
	return 1 - b.priorPrecision[e]*b.inverse.At(e, e)
}

// measureRadii stores each pixel's distance from the star.
func (b *starSolver) measureRadii(s *StarState) {
	centre, squares := s.Centre(), b.scratch[:b.window.Nx]
	for i := range squares {
		squares[i] = float32(square(float64(i-b.window.Nx/2) - centre[0]))
	}
	for j := range b.window.Ny {
		linalg.AddScalar(b.asStamp(b.radius).Row(j), float32(square(float64(j-b.window.Ny/2)-centre[1])), squares)
	}
	linalg.Sqrt(b.radius, b.radius)
}

// marginalise stores in b.absorbed the rows Z for which W − ZᵀZ is the star's weight once its nuisance parameters
// are integrated out, but for a fraction gaugeWeight of that on the flux and the centre. It reports whether it could.
func (b *starSolver) marginalise(gaugeWeight float64) bool {
	w, n := linalg.AcquireWorkspace(), b.activeCount
	defer w.Release()
	factor, whitening, rounded := w.Clone(b.normal.View(0, 0, n, n)), w.Mat[float64](n, n), w.Mat[float32](n, n)
	for e := range sky {
		factor.Set(e, e, factor.At(e, e)/(1-gaugeWeight))
	}
	if !linalg.Cholesky(factor) {
		return false
	}
	linalg.InvertLower(whitening, factor)
	linalg.Convert(rounded.Data, whitening.Data)
	linalg.Mul(b.absorbed.View(0, 0, n, len(b.weight)), rounded, b.weightedModes.View(0, 0, n, len(b.weight)))
	return true
}
