package model

// tuning holds the constants that trade a drawing's accuracy against its time and memory.
var tuning = struct {
	// blockErrorThreshold is the squared error, relative to the PSF's, that justifies one more block
	// of an expansion. The skipped blocks then sum to about 1e-4 of the PSF's norm.
	blockErrorThreshold float64
	// maxExpansionLen bounds the coefficients computed for one expansion; beyond it, drawing is exact.
	maxExpansionLen int
	// maxCachedLen bounds the numbers cached for a model that is drawn on many grids.
	maxCachedLen int64
	// pilotModes is the number of leading modes that determine the profiles, which suit the weaker ones too.
	pilotModes int
	// warpedProfiles hold all but about 1e-3 of a PSF, which suffices for the small change that a distortion makes.
	warpedProfiles int
	// spareDegrees are added to the estimated number of Legendre polynomials, to cover the series' tail.
	spareDegrees int
	// spareOffsetKnots are added to the phase, in radians, that half a pixel gives the highest frequency. The interpolation is then good to 1e-5.
	spareOffsetKnots int
	// maxSamplers bounds the stamp sizes that an expansion caches.
	maxSamplers int32
	// minReachSteps, in model samples, keeps the Fourier grid's tapered edge out of the core of a small stamp.
	minReachSteps float64
	// detectorReachPx is how far diffusion and inter-pixel coupling spread light beyond the model grid.
	detectorReachPx float64
	// maxBatchLen bounds the coefficients of the wavelengths that an exact drawing holds at once.
	maxBatchLen int
	// maxPreparationThreads share the few milliseconds before a model's first drawing; more cost more to wake than they save.
	maxPreparationThreads int
}{
	blockErrorThreshold:   1e-11,
	maxExpansionLen:       1 << 27,
	maxCachedLen:          1 << 28,
	pilotModes:            4,
	warpedProfiles:        16,
	spareDegrees:          4,
	spareOffsetKnots:      7,
	maxSamplers:           8,
	minReachSteps:         16,
	detectorReachPx:       2,
	maxBatchLen:           1 << 20,
	maxPreparationThreads: 4,
}
