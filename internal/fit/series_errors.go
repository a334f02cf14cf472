package fit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/internal/uncertainty"
)

// The posterior of a series covers only the modes that were strong enough to learn. The others remain in the
// stars' residuals, from which this file estimates their variance.

// unresolvedParams holds the tuned constants of that estimate.
var unresolvedParams = struct {
	maxStars         int     // measure the variance to a few percent
	faintFraction    float64 // of the stars are used; the model follows the brighter ones too closely to show its errors
	sampleCount      int     // of stars at which the posterior's own variance is averaged
	maxSigma         float64 // beyond which a residual is the star's fault
	logRatioSigma    float64 // of the prior on the logarithm of the true variance over the posterior's
	minNoiseFraction float32 // of a pixel's variance is noise, whatever the model's error
}{
	minNoiseFraction: 0.01, maxStars: 2000, faintFraction: 2.0 / 3, sampleCount: 24, maxSigma: 4, logRatioSigma: 1.5,
}

// shapeResidual is a star's δT/T, δe1 and δe2 against the model, with their variances from noise.
type shapeResidual struct{ value, variance [3]float64 }

// measureShapeResiduals returns those of the fainter stars.
func measureShapeResiduals(ctx context.Context, p *problem, it iterate, projector likelihood.Projector) ([]shapeResidual, error) {
	stars := selectSubsample(it.Stars, float64(unresolvedParams.maxStars)/float64(len(it.Stars)))
	sources := slices.DeleteFunc(it.Stars.Used(), func(k int) bool { return stars[k].OutsideSubsample })
	residuals, start := make([]shapeResidual, len(it.Stars)), moments.Round(p.data.FWHMPx/2)
	err := projector.VisitStamps(ctx, it.State, sources, func(k int, stamp likelihood.FittedStamp) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		observed, drawn, variance := w.Slice[float32](len(stamp.Pixels)), w.Slice[float32](len(stamp.Pixels)), w.Slice[float32](len(stamp.Pixels))
		for i, weight := range stamp.Weight {
			drawn[i] = stamp.Pixels[i]/float32(stamp.Flux) - stamp.Residual[i]
			observed[i], variance[i] = drawn[i], 0
			if weight > 0 { // it also allows for the model's error, which is what is measured here
				modelError := float32(it.Noise.CoreError()) * drawn[i]
				observed[i], variance[i] = drawn[i]+stamp.Residual[i], max(1/weight-modelError*modelError, unresolvedParams.minNoiseFraction/weight)
			}
		}
		image := moments.Image{Pixels: drawn, Nx: it.Window.Nx}
		expected, errModel := moments.Adaptive(image, start)
		if errModel != nil {
			return
		}
		measured, errStar := moments.Adaptive(moments.Image{Pixels: observed, Nx: it.Window.Nx}, expected)
		noise, err := moments.NoiseOf(image, variance, expected)
		if cmp.Or(errStar, err) != nil {
			return
		}
		e1, e2 := measured.Ellipticity()
		modelE1, modelE2 := expected.Ellipticity()
		residuals[k].value = [3]float64{math.Log(measured.Size() / expected.Size()), e1 - modelE1, e2 - modelE2}
		residuals[k].variance = [3]float64{noise.Size * noise.Size, noise.Ellipticity * noise.Ellipticity, noise.Ellipticity * noise.Ellipticity}
	})
	residuals = slices.DeleteFunc(residuals, func(r shapeResidual) bool { return !(r.variance[0] > 0) })
	slices.SortStableFunc(residuals, func(a, b shapeResidual) int { return cmp.Compare(b.variance[0], a.variance[0]) })
	return residuals[:int(unresolvedParams.faintFraction*float64(len(residuals)))], err
}

// addUnresolvedModes returns a model's posterior with the variance that the stars' residuals
// show beyond it. Round and elliptical blurs stand in for the modes that were not learned.
func addUnresolvedModes(p *problem, it iterate, psf *model.Model, posterior *covariance.Posterior) *covariance.Posterior {
	if len(it.final.residuals) == 0 || len(posterior.Exposures) == 0 {
		return posterior
	}
	size := findCoreSize(p, it.Instrument.Grid)
	stated := averageVariances(p, it, psf, posterior)
	widened, unresolved := *posterior, &covariance.Unresolved{Excess: 1}
	widened.Unresolved = unresolved
	measureAdded := func(images forward.Matrix, size int) []float64 {
		unresolved.Blurs = covariance.NewImageBlock(linalg.Mat[float64]{}, images, size)
		variances := averageVariances(p, it, psf, &widened)
		linalg.Sub(variances[:], variances[:], stated[:])
		linalg.Div(variances[:], variances[:], stated[:])
		return variances[:]
	}
	excess := estimateVarianceRatio(it.final.residuals, stated, stated, 1) - 1
	newExcess := excess
	if images := computeShortRangeImages(psf); images.Rows > 0 { // a new exposure is fitted without that term
		newExcess += linalg.Sum(measureAdded(images, psf.Params().Grid.Size)) / basis.ShapeCount
	}
	blurs := computeBlurs(psf, size)
	for j, ratio := range measureAdded(blurs, size) {
		if !(ratio > 0) || math.IsInf(ratio, 0) {
			return posterior
		}
		linalg.Scale(blurs.Row(j), float32(1/math.Sqrt(ratio)), blurs.Row(j))
	}
	*unresolved = covariance.Unresolved{Blurs: covariance.NewImageBlock(linalg.Mat[float64]{}, blurs, size), Excess: excess, Variances: stated, NewExcess: newExcess}
	return &widened
}

// computeBlurs returns ∂xx + ∂yy, ∂xx − ∂yy and 2·∂xy of the planes of a model's mean PSF, in pixels, on the central size × size samples.
func computeBlurs(psf *model.Model, size int) forward.Matrix {
	params := psf.Params()
	components, planeCount := psf.Planes()
	mean := linalg.Heap.MulTA(linalg.ToFloat32(params.Alpha.View(0, 0, params.Alpha.Rows, 1).Clone()), components)
	planes := forward.ResizePlanes(linalg.AsMat(mean.Data, planeCount, mean.Cols/planeCount), size)
	blurs := linalg.NewMat[float32](basis.ShapeCount, len(planes.Data))
	for plane, t := range spectral.Knots(planeCount) {
		image, derivative := linalg.AsMat(planes.Row(plane), size, size), forward.NewDerivativeMatrix(size)
		linalg.Scale(derivative.Data, float32(1/(params.Grid.StepPx*params.Grid.Dilation(params.Band.WavelengthNM(t)))), derivative.Data)
		byX, byY := linalg.Heap.Mul(image, derivative), linalg.Heap.MulTA(derivative, image)
		xx, yy, first := linalg.Heap.Mul(byX, derivative).Data, linalg.Heap.MulTA(derivative, byY).Data, plane*planes.Cols
		linalg.Add(blurs.Row(0)[first:][:planes.Cols], xx, yy)
		linalg.Sub(blurs.Row(1)[first:][:planes.Cols], xx, yy)
		linalg.Scale(blurs.Row(2)[first:][:planes.Cols], 2, linalg.Heap.MulTA(derivative, byX).Data)
	}
	return blurs
}

// computeShortRangeImages returns the planes of a model's short-range term, each times the rms of its function, or no rows if it has none.
func computeShortRangeImages(psf *model.Model) (images forward.Matrix) {
	params := psf.Params()
	components, _ := psf.Planes()
	first := params.Field.Len()
	for _, term := range params.Terms {
		if b, ok := term.Basis.(*basis.ShortRange); ok {
			values := slices.Concat(b.Values...)
			byNode := linalg.AsMat(values, len(values)/b.Len(), b.Len())
			squares := linalg.Heap.MulTA(byNode, byNode)
			images = linalg.Heap.MulTA(linalg.ToFloat32(params.Alpha.View(0, first, params.Alpha.Rows, b.Len()).Clone()), components)
			for j := range images.Rows {
				linalg.Scale(images.Row(j), float32(math.Sqrt(float64(squares.At(j, j))/float64(byNode.Rows))), images.Row(j))
			}
		}
		first += term.Len()
	}
	return images
}

// inheritPosterior returns the posterior of new exposures, whose terms replace those of a series. It is nil if the
// series has none. The modes were learned without these exposures, so their stars may show more unresolved change.
func inheritPosterior(ctx context.Context, p *problem, it iterate, projector likelihood.Projector) (*covariance.Stored, error) {
	if p.Init.Posterior == nil {
		return nil, nil
	}
	old, err := p.Init.Posterior.Decode()
	if err != nil {
		return nil, fmt.Errorf("the series' posterior: %w", err)
	}
	posterior := newPosterior(old.Blocks, it.Design.Terms)
	posterior.Chips = old.Chips
	if old.Unresolved == nil {
		return covariance.Store(posterior), nil
	}
	residuals, err := measureShapeResiduals(ctx, p, it, projector)
	unresolved := *old.Unresolved
	unresolved.Excess = estimateVarianceRatio(residuals, unresolved.Variances, [3]float64{}, 1+unresolved.NewExcess) - 1
	posterior.Unresolved = &unresolved
	return covariance.Store(posterior), err
}

// averageVariances returns a posterior's variances of δT/T, e1 and e2 for the mean spectrum, averaged over a sample of the stars.
func averageVariances(p *problem, it iterate, psf *model.Model, posterior *covariance.Posterior) (variances [3]float64) {
	propagator, used := uncertainty.NewPropagatorFor(psf, posterior), it.Stars.Used()
	target := model.Target{WavelengthNM: p.data.Set.WavelengthNM, Shares: p.data.Set.ComputeMeanSED()}
	for i := range unresolvedParams.sampleCount {
		target.Covariates = p.data.Covariates[used[i*len(used)/unresolvedParams.sampleCount]]
		target.Flux = 0
		if measured, err := propagator.MeasureTarget(target); err == nil {
			size, e1, e2 := measured.Covariance.Propagate(measured.Shape)
			deviations := []float64{size / measured.Size(), e1, e2}
			linalg.ProdAdd(variances[:], deviations, deviations)
		}
	}
	linalg.Scale(variances[:], 1/float64(unresolvedParams.sampleCount), variances[:])
	return variances
}

// estimateVarianceRatio returns the posterior mean of the ratio f ≥ minRatio of the model's true variance to its stated one, v. If u is the
// variance that the fit learned from these stars, it leaves one of noise variance σ² the fraction k = σ²/(σ² + u) of its
// residual. That residual then has the variance k·σ² + k²·(f·v − u).
func estimateVarianceRatio(residuals []shapeResidual, stated, learned [3]float64, minRatio float64) float64 {
	const logStep, maxLogRatio = 0.1, 5
	var ratios, costs []float64
	for logRatio := 0.0; logRatio < maxLogRatio; logRatio += logStep {
		deviate := logRatio / unresolvedParams.logRatioSigma
		ratio, cost := minRatio*math.Exp(logRatio), deviate*deviate
		for _, r := range residuals {
			for j, value := range r.value {
				kept := r.variance[j] / (r.variance[j] + learned[j])
				variance := kept*r.variance[j] + kept*kept*(ratio*stated[j]-learned[j])
				cost += math.Log(variance) + min(value*value/variance, unresolvedParams.maxSigma*unresolvedParams.maxSigma)
			}
		}
		ratios, costs = append(ratios, ratio), append(costs, cost)
	}
	// The faint stars bound f only loosely, so its mode would understate the expected square of an error.
	minCost, total, mean := slices.Min(costs), 0.0, 0.0
	for i, cost := range costs {
		probability := math.Exp((minCost - cost) / 2)
		total += probability
		mean += probability * ratios[i]
	}
	return mean / total
}
