package diag

// params holds the tuned constants of the diagnosis.
var params = struct {
	outlierSigmas float64
	// The noise is learned from this many pixels, which give its terms to a few percent, but from no fewer stars.
	noisePixels, minNoiseStars int
	// All but the last fullNoiseIterations of its fit take about initialZonePixels of each zone.
	noiseIterations, fullNoiseIterations, initialZonePixels int
	sizeStars                                               int     // at which the typical size is measured
	maxPatternStars                                         int     // bounds the time of the tests on pairs of stars
	patternSigmas                                           float64 // radius of a pattern in adaptive σ; it holds all but the far wings
	patternHalfSide                                         int     // in samples, so that a wide PSF is still sampled twice in a σ
	referencePositions                                      int     // at which the model is drawn to find its mean over the field
	neighbourCount                                          int     // of a star, in the test of spatial correlation
	minClusterStars                                         int     // fewer are a blend or a ghost
	maxClusterCentres                                       int     // bounds the time of the scan

	falsePositiveRate float64 // of one test; there are about fifty
	// minSignificance is that of an Amplitude. Its tails are heavier than a Gaussian's, whose 10⁻⁴ is at 3.7.
	minSignificance float64
	// Biases below these are of no consequence, however significant.
	minSizeBias, minShapeBias, minPixelError float64
	// stackNoiseFactor allows a pixel error that no fit of so few or so faint stars could avoid.
	stackNoiseFactor float64
	// correlationFactor raises the minimum biases for an error that averages out over the field.
	correlationFactor   float64
	minNoiseCorrelation float64 // between adjacent pixels, from which an image counts as resampled
	// Errors of single stars above these are faults even if they average out.
	maxSizeExcess, maxShapeExcess float64
	maxUnmeasuredFraction         float64
}{
	outlierSigmas: 5, noisePixels: 80_000, minNoiseStars: 30,
	noiseIterations: 30, fullNoiseIterations: 6, initialZonePixels: 8000,
	sizeStars: 15, maxPatternStars: 1000, patternSigmas: 6, patternHalfSide: 12, referencePositions: 4, neighbourCount: 6,
	minClusterStars: 8, maxClusterCentres: 100,
	falsePositiveRate: 1e-4, minSignificance: 4, stackNoiseFactor: 2.5, correlationFactor: 3, minNoiseCorrelation: 0.1,
	minSizeBias: 1e-3, minShapeBias: 5e-4, minPixelError: 0.006,
	maxSizeExcess: 0.05, maxShapeExcess: 0.03, maxUnmeasuredFraction: 0.2,
}
