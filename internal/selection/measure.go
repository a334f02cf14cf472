package selection

import (
	"math"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/star"
)

var measureTuning = struct {
	corePx, windowPx, maxWindowPx                                                                                                  int
	corePower, minStartPx, maxStartPx, wideStartPx, windowSigmas, restartShiftPx, minSigmaPx, maxEllipticity, maxShiftPx, addedPx2 float64
}{
	corePx:         11,   // side of the square in which faint sources are screened out before any fit
	corePower:      0.6,  // fraction of (S/N)² in that square, up to a FWHM of 14 pixels
	windowPx:       31,   // greatest side of the square in which the Gaussian is first fitted
	windowSigmas:   4,    // a side of fewer major-axis σ truncates the source, and is enlarged ...
	maxWindowPx:    127,  // ... up to this side
	minStartPx:     0.8,  // σ from which a fit starts; it converges for undersampled stars ...
	maxStartPx:     3,    // ... and this is the widest that the screening square can show
	wideStartPx:    4.5,  // covers both lobes of a double PSF
	restartShiftPx: 1.5,  // a fit that moves further may have converged on one lobe of a double or an annular PSF
	minSigmaPx:     0.33, // a single pixel has 0.29, so a narrower source is a cosmic ray
	maxEllipticity: 0.98, // an axis ratio of 10, beyond any usable trail; the locus sets the actual limit
	maxShiftPx:     2.5,  // or one FWHM: a centroid further from the position belongs to another source
	addedPx2:       0.25, // round variance that damps the dependence of an undersampled shape on the pixel phase
}

// Cutout gives access to the sky-subtracted pixels about a source.
type Cutout struct {
	Crop              func(side int) image.Raster
	Sigma, Saturation float64
	Correlation       float64 // of the noise in adjacent pixels
}

// shapeVector is (log width, e1/2, e2/2). The noise of each component is about 1/(S/N).
type shapeVector [3]float64

// candidate is a source with its measurements.
type candidate struct {
	catalog.Source
	snr                  float64 // allows for correlated noise, and so gives the noise of shape
	fwhm                 float64
	amplitude, majorFWHM float64
	shape                shapeVector
	shiftX, shiftY       float64 // from the position to the measured centroid
}

// measure fits an elliptical Gaussian at the pixel centres, which is unbiased for undersampled stars too.
// scale multiplies the sizes from which it starts.
func (c *candidate) measure(cutout Cutout, minSNR float64, scale int) {
	tuning := &measureTuning
	core := cutout.Crop(scale*tuning.corePx | 1)
	c.Dropped = star.CoreFault(core.Pixels, core.Nx, cutout.Saturation)
	if c.Dropped != "" {
		return
	}
	var power, peak float64
	validCount := 0
	for _, pixel := range core.Pixels {
		if !star.Masked(pixel) {
			power += float64(pixel) * float64(pixel)
			peak = max(peak, float64(pixel))
			validCount++
		}
	}
	if peak == 0 || power <= tuning.corePower*minSNR*minSNR*cutout.Sigma*cutout.Sigma {
		c.Rejected = faint
		return
	}
	// A Gaussian has the power π σ² peak². The highest pixel exceeds its peak by about the noise.
	power -= float64(validCount) * cutout.Sigma * cutout.Sigma
	sigma := math.Sqrt(max(power, 0)/math.Pi) / max(peak-cutout.Sigma, peak/2)
	start := moments.Round(float64(scale) * linalg.ClampScalar(sigma, tuning.minStartPx, tuning.maxStartPx))
	start.X, start.Y = star.Phase(c.X), star.Phase(c.Y)
	shape, err := fitGaussian(cutout, start, scale)
	if err != nil {
		c.Rejected = notStarShaped
		return
	}
	e := math.Hypot(shape.Ellipticity())
	c.amplitude = computeAmplitude(shape)
	c.snr = c.amplitude / (cutout.Sigma * computeNoiseFactor(cutout.Correlation, shape))
	c.fwhm, c.shape = shape.FWHM(), computeShapeVector(shape)
	c.majorFWHM = moments.Round(computeMajorSigma(shape)).FWHM()
	c.shiftX, c.shiftY = shape.X-start.X, shape.Y-start.Y
	switch {
	case c.amplitude < minSNR*cutout.Sigma:
		c.Rejected = faint
	case shape.Size()*(1-e)/2 < tuning.minSigmaPx*tuning.minSigmaPx:
		c.Rejected = tooSharp
	case e > tuning.maxEllipticity || math.Hypot(c.shiftX, c.shiftY) > max(tuning.maxShiftPx, c.fwhm):
		c.Rejected = notStarShaped
	case c.IsDetected(): // the fit's centroid is more precise than the peak's
		c.X, c.Y = c.X+c.shiftX, c.Y+c.shiftY
		c.shiftX, c.shiftY = 0, 0
	}
}

// fitGaussian fits in a window that it enlarges as needed. If the fit fails or leaves the
// position, it tries a wider start and prefers that solution if it is centred much better.
func fitGaussian(cutout Cutout, start moments.Shape, scale int) (moments.Shape, error) {
	tuning := &measureTuning
	side := min(scale*tuning.windowPx, int(2.5*tuning.windowSigmas*computeMajorSigma(start))+tuning.corePx/2) | 1
	window := cutout.Crop(side)
	fit := func(start moments.Shape) (moments.Shape, error) {
		return moments.Coarse.Adaptive(moments.Image{Pixels: window.Pixels, Nx: window.Nx}, start)
	}
	computeShift := func(s moments.Shape) float64 { return math.Hypot(s.X-start.X, s.Y-start.Y) }
	shape, err := fit(start)
	if err != nil || computeShift(shape) > tuning.restartShiftPx {
		side = scale*tuning.windowPx | 1
		window = cutout.Crop(side)
		wideStart := moments.Round(float64(scale) * tuning.wideStartPx)
		wideStart.X, wideStart.Y = start.X, start.Y
		if wide, wideErr := fit(wideStart); wideErr == nil && (err != nil || computeShift(wide) < computeShift(shape)/2) {
			shape, err = wide, nil
		}
	}
	if required := tuning.windowSigmas * computeMajorSigma(shape); err == nil && required > float64(side) && required < float64(tuning.maxWindowPx) {
		window = cutout.Crop(min(int(1.5*required), tuning.maxWindowPx) | 1)
		return fit(shape)
	}
	return shape, err
}

// computeAmplitude returns the L2 norm of the Gaussian, which is its matched-filter S/N in unit noise.
func computeAmplitude(s moments.Shape) float64 {
	return s.Flux / math.Sqrt(4*math.Pi*math.Sqrt(s.Cxx*s.Cyy-s.Cxy*s.Cxy))
}

// computeNoiseFactor returns the factor by which noise with the autocorrelation ρ^(lag²) exceeds white noise after a
// matched filter. Its variance grows by Σ ρ^(lag²)·exp(−lag²/4σ²) along each of the two axes.
func computeNoiseFactor(correlation float64, s moments.Shape) float64 {
	factor, decay := 1.0, correlation*math.Exp(-1/(2*s.Size()))
	for lag := 1.0; lag <= 4 && correlation > 0; lag++ {
		factor += 2 * math.Pow(decay, lag*lag)
	}
	return factor
}

func computeMajorSigma(s moments.Shape) float64 {
	return math.Sqrt(s.Size() * (1 + math.Hypot(s.Ellipticity())) / 2)
}

func computeShapeVector(shape moments.Shape) shapeVector {
	shape.Cxx += measureTuning.addedPx2
	shape.Cyy += measureTuning.addedPx2
	e1, e2 := shape.Ellipticity()
	return shapeVector{math.Log(shape.Size()) / 2, e1 / 2, e2 / 2}
}
