package image

import (
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/star"
)

var weightTuning = struct {
	sampleStride, minSlopeCount, maxSlopeCount         int
	maxVarianceRatio, minStepSigmas, maxSourceFraction float64
}{
	sampleStride:      257,     // samples the pixels for medians; prime, so that it does not follow a column
	maxVarianceRatio:  1e3,     // to the expected variance: pipelines mark bad pixels by a huge RMS, and compression perturbs a weight of 0
	minStepSigmas:     10,      // between adjacent pixels; only a source makes such a step
	minSlopeCount:     20,      // such steps, to tell photon noise from chance
	maxSlopeCount:     1 << 16, // bounds the cost
	maxSourceFraction: 0.5,     // of the sky's variance; a larger term cannot be subtracted accurately
}

// loadWeights converts the noise plane to weights of median 1, so that any unit fits
// float32, and masks the pixels whose variance is far above what their signal explains.
func (c *Chip) loadWeights(threads int) error {
	weights, err := fits.ReadImageOn[float32](c.noise.HDU, threads)
	if err != nil {
		return err
	}
	pixels := c.image.Pixels
	var values, levels []float32
	for i := 0; i < len(weights); i += min(weightTuning.sampleStride, len(weights)/1024|1) {
		if weights[i] > 0 && !star.Masked(weights[i]) && !star.Masked(pixels[i]) {
			values, levels = append(values, weights[i]), append(levels, pixels[i])
		}
	}
	if len(values) == 0 && !c.noise.isExplicit {
		c.Notes = append(c.Notes, fmt.Sprintf("%s: has no positive values, and is not used", c.noise.HDU))
		c.noise.HDU = nil
		return nil
	}
	median := robust.Median(values)
	for i, value := range weights {
		switch {
		case !(value > 0):
			weights[i] = 0
		case c.noise.role == Weight:
			weights[i] = value / median
		case c.noise.role == Variance:
			weights[i] = median / value
		default:
			weights[i] = (median / value) * (median / value)
		}
	}
	c.weights.Pixels = weights
	c.varianceUnit = [...]float64{Weight: 0, Variance: float64(median), RMS: float64(median) * float64(median)}[c.noise.role]
	level, sigma := computeClippedMoments(levels)
	c.photonSlope = measurePhotonSlope(pixels, weights, float32(weightTuning.minStepSigmas*sigma))
	minProduct, slope := float32(1/weightTuning.maxVarianceRatio), float32(c.photonSlope)
	for i, weight := range weights {
		if !(weight*(1+slope*max(pixels[i]-float32(level), 0)) > minProduct) || star.Masked(weight) {
			weights[i], pixels[i] = 0, nan32
		}
	}
	return nil
}

// measurePhotonSlope returns the derivative of 1/weight with respect to the signal, from adjacent
// pixels that differ by more than minStep. It is 0 if the weights do not include the sources' photon noise.
func measurePhotonSlope(pixels, weights []float32, minStep float32) float64 {
	var slopes []float64
	for i := 1; i < len(pixels) && len(slopes) < weightTuning.maxSlopeCount; i++ {
		if step := pixels[i] - pixels[i-1]; (step > minStep || step < -minStep) && weights[i] > 0 && weights[i-1] > 0 {
			slopes = append(slopes, (1/float64(weights[i])-1/float64(weights[i-1]))/float64(step))
		}
	}
	median := robust.Median(slopes)
	if len(slopes) < weightTuning.minSlopeCount || !(median > 0 && robust.Quantile(slopes, 0.25) > median/2) {
		return 0
	}
	return median
}

// getVarianceUnit returns the variance at a weight of 1. A weight map has any scale, so it is calibrated on the sky.
func (c *Chip) getVarianceUnit() float64 {
	if c.noise.role == Weight {
		return 1 / c.sky.weightScale
	}
	return c.varianceUnit
}

// MeasuredGain returns the electrons per image unit that the noise plane implies, or 0 if it has no photon noise.
func (c *Chip) MeasuredGain() float64 {
	if c.photonSlope == 0 {
		return 0
	}
	return 1 / (c.photonSlope * c.getVarianceUnit())
}

// extractWeights returns the sky's inverse variance for a sky-subtracted stamp about x, y. It
// returns nil without a noise plane, or if the image's unit puts the values beyond float32.
func (c *Chip) extractWeights(stamp []float32, nx, ny int, x, y float64) []float32 {
	if c.weights.Pixels == nil {
		return nil
	}
	unit := c.getVarianceUnit()
	if !(math.Abs(math.Log10(unit)) < 30) {
		return nil
	}
	weights := c.weights.Crop(nx, ny, x, y).Pixels
	variances := make([]float64, len(weights))
	for i, weight := range weights {
		variances[i] = 1 / float64(weight)
		if c.photonSlope > 0 {
			variances[i] -= c.photonSlope * float64(stamp[i])
		}
	}
	median := math.NaN()
	if c.photonSlope > 0 {
		median = robust.FiniteMedian(slices.DeleteFunc(slices.Clone(variances), func(v float64) bool { return v <= 0 }), 1)
	}
	for i, variance := range variances {
		if variance <= 0 || c.photonSlope*float64(stamp[i]) > weightTuning.maxSourceFraction*median {
			variance = median
		}
		weights[i] = float32(1 / (unit * variance))
	}
	return weights
}
