package likelihood

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/kriging"
	"github.com/lambdarca/lrca/internal/linalg"
)

// chargeParams holds the tuned constants of the brighter-fatter coefficient.
var chargeParams = struct {
	// In σ. Below it the coefficient is 0, and costs no accuracy or time. Noise alone passes once in 160 fits.
	minSignificance float64
	// The same, for the regression without the PSF's variation, which is cheap but finds as little as half of the coefficient.
	minRoughSignificance float64
	minStars             int     // fewer cannot tell a trend from their scatter
	maxFunctions         int     // of the regression; rougher ones absorb little of a trend
	outlierSigma         float64 // beyond which a size counts for less
	saturationSigma      float64 // by which the brightest stars may steepen the slope of the others
}{minSignificance: 2.5, minRoughSignificance: 1, minStars: 20, maxFunctions: 120, outlierSigma: 4, saturationSigma: 3}

// EstimateBrighterFatter returns the coefficient that leaves the sizes of the linearised stars no trend with their flux F.
//
// The PSF was fitted with the old coefficient, and its variation has absorbed part of each bright star's excess.
// So the variation's size is added back, and the sum is regressed on F and on the basis functions together.
// Sky errors and faint companions change a size as 1/F, which is a further regressor.
func (q *Quadratic) EstimateBrighterFatter() float64 {
	d, s, used := q.data, &q.State, q.State.Stars.Used()
	if len(used) < chargeParams.minStars {
		return s.BrighterFatter
	}
	fluxes := s.Stars.Collect(func(k int, star *StarState) float64 { return star.Flux * d.Sources[k].sigma })
	faintest, brightest := linalg.Bounds(fluxes)
	chargeSize, functionSizes := q.measureModelSizes()
	unit := chargeSize * brightest
	sizes := s.Stars.Collect(func(_ int, star *StarState) float64 { return float64(star.Residuals.momentSize) })
	variances := s.Stars.Collect(func(_ int, star *StarState) float64 { return float64(star.Residuals.momentVariance) })
	intrinsic := estimateIntrinsicVariance(sizes, variances)
	observations, covariates := make([]kriging.Observation, len(s.Stars)), linalg.NewMat[float64](len(s.Stars), 2)
	for i, k := range used {
		o := &observations[k]
		o.Valid, o.Value[0] = true, sizes[i]+s.BrighterFatter*chargeSize*fluxes[i]
		o.Variance[0] = max(variances[i], square(sizes[i]/chargeParams.outlierSigma)-intrinsic)
		copy(covariates.Row(k), []float64{fluxes[i] / brightest, faintest / fluxes[i]})
	}
	if growth, sigma := kriging.FitSizeSlope(observations, covariates, s.Design, 1); !(growth > chargeParams.minRoughSignificance*sigma) {
		return 0
	}
	excludeSaturated(observations, covariates, s.Design, slices.Clone(used))
	for _, k := range used {
		observations[k].Value[0] += float64(linalg.Dot(functionSizes, s.Design.Values.Row(k)[:len(functionSizes)]))
	}
	growth, sigma := kriging.FitSizeSlope(observations, covariates, s.Design, len(functionSizes))
	if !(growth > chargeParams.minSignificance*sigma) {
		return 0
	}
	// This is the posterior mean under the Gaussian prior of maximum evidence.
	return growth * (1 - square(sigma/growth)) / unit
}

// excludeSaturated invalidates the brightest of the listed observations, if they make the slope steeper than
// among fainter stars (Lepski's method). Brighter-fatter is linear in flux, while saturation starts at a threshold.
func excludeSaturated(observations []kriging.Observation, covariates linalg.Mat[float64], design *basis.Design, indices []int) {
	slices.SortFunc(indices, func(a, b int) int { return cmp.Compare(covariates.At(b, 0), covariates.At(a, 0)) })
	var counts []int
	for count := 0; count <= len(indices)/4; count = max(2*count, 1) {
		counts = append(counts, count)
	}
	trial, bound, excludedCount := slices.Clone(observations), math.Inf(1), 0
	for _, count := range slices.Backward(counts) {
		for i, k := range indices {
			trial[k].Valid = i >= count
		}
		slope, sigma := kriging.FitSizeSlope(trial, covariates, design, 1)
		if slope > bound {
			excludedCount = min(4*max(count, 1), len(indices)/4) // the last that passed may still have held a few
			break
		}
		bound = min(bound, slope+chargeParams.saturationSigma*sigma)
	}
	for _, k := range indices[:excludedCount] {
		observations[k].Valid = false
	}
}

// computeSizeFilter follows sampleModes and measureRadii, and returns the filter whose product with a change of the PSF is its δT/T.
// It is (r² − c)·G(r), as for adaptive moments, on the pixels where mask is 1. The constant c makes it blind to the flux.
func (b *starSolver) computeSizeFilter(w *linalg.Workspace, mask []float32) []float32 {
	const minExponent = -30 // keeps the products normal numbers
	filter, gaussian, psf := w.Slice[float32](len(mask)), w.Slice[float32](len(mask)), b.modes.Row(flux)
	linalg.Prod(filter, b.radius, b.radius)
	linalg.Scale(gaussian, float32(-0.5/square(b.data.FWHMPx/fwhmPerSigma)), filter)
	linalg.Clamp(gaussian, gaussian, minExponent, 0)
	linalg.Exp(gaussian, gaussian)
	linalg.Prod(gaussian, gaussian, mask)
	linalg.Prod(filter, filter, gaussian)
	linalg.Axpy(filter, -linalg.Dot(filter, psf)/linalg.Dot(gaussian, psf), gaussian)
	linalg.Scale(filter, 1/linalg.Dot(filter, b.modes.Row(size)), filter)
	return filter
}

// measureMomentSize follows fit and measureRadii, and returns the star's δT/T from the PSF, and its variance, which is at most 1.
// Unlike the least-squares size, it weights the pixels alike at every flux, so an error in the PSF gives it no trend with flux.
func (b *starSolver) measureMomentSize(s *StarState) (value, variance float32) {
	if b.activeCount <= size {
		return 0, 1
	}
	w := linalg.AcquireWorkspace()
	defer w.Release()
	mask, weight := w.Slice[float32](len(b.weight)), w.Slice[float32](len(b.weight))
	linalg.AddScalar(weight, 1e-20, b.weight) // so that a masked pixel gives 0
	linalg.Div(mask, b.weight, weight)
	filter := b.computeSizeFilter(w, mask)
	value = linalg.Dot(filter, b.residual) + float32(s.nuisance[size]) + float32(s.nuisance[colour])*linalg.Dot(filter, b.modes.Row(colour))
	linalg.Div(weight, filter, weight)
	if variance = float32(b.noise.inflation) * linalg.Dot(filter, weight); !(variance < 1) { // the core is masked
		return 0, 1
	}
	return value, variance
}

// measureModelSizes returns the mean PSF's δT/T per unit of the charge's strength, and per unit of each basis function.
func (q *Quadratic) measureModelSizes() (chargeSize float64, functionSizes []float32) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	d, s, psf := q.data, &q.State, q.origin[0]
	b, centred := newStarSolver(w, d, s), &StarState{Flux: 1}
	b.shapeStamps = new(sync.Map)
	b.sampleModes(centred, s.Fourier.Matrix(psf.Row(0)), computeShapeModes(d, s.Fourier, q.origin[:1])[0])
	b.measureRadii(centred)
	linalg.Fill(b.weight, 1)
	filter, coefficients := b.computeSizeFilter(w, b.weight), s.Fourier.Matrix(w.Slice[float32](psf.Cols))
	b.sampler.Adjoint(coefficients, b.asStamp(filter))
	colourCount := d.Spectra.Colours.Rows
	for j := range min(psf.Rows/colourCount, chargeParams.maxFunctions) {
		functionSizes = append(functionSizes, linalg.Dot(psf.Row(j*colourCount), coefficients.Data))
	}
	forward.NewChargeDisplacement(s.Window.Nx, s.Window.Ny, 1).Apply(b.asStamp(b.displaced), b.asStamp(b.modes.Row(flux)), 1)
	return float64(linalg.Dot(filter, b.displaced)), functionSizes
}

// chargeKey is what starSolver.displaced was computed for.
type chargeKey struct {
	source   *Source
	centre   [2]float64
	strength float64
}

// subtractCharge takes from the residual the change that the star's own charge makes to the PSF.
func (b *starSolver) subtractCharge(source *Source, s *StarState) {
	if b.charge == nil {
		return
	}
	// That change is linear in the flux, so it is computed again only for another star or centre.
	key := chargeKey{source, b.centre, b.brighterFatter * s.Flux * source.sigma}
	if last := b.displacedKey; last.source == source && last.centre == key.centre {
		linalg.Scale(b.displaced, float32(key.strength/last.strength), b.displaced)
	} else {
		b.charge.Apply(b.asStamp(b.displaced), b.asStamp(b.modes.Row(flux)), key.strength)
	}
	b.displacedKey = key
	linalg.Sub(b.residual, b.residual, b.displaced)
}
