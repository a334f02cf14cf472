package likelihood

// initial holds the tuned constants of the measurements that precede any model.
var initial = struct {
	sampleSize    int     // stars that give the typical size; the median of more changes nothing downstream
	minNoise      float64 // minimum sky noise over the peak, about what float32 can follow
	maxSignal     float32 // bound on a pixel over the sky noise, so that its square is finite
	maxRadiusFWHM float64 // of the fitted window; beyond it stars add time and no measurable light
	sizeSigma     float64 // deviation in log FWHM beyond which a star waits for a model to test it
}{sampleSize: 48, minNoise: 1e-5, maxSignal: 1e10, maxRadiusFWHM: 14, sizeSigma: 3.5}

// noiseParams holds the tuned constants of the noise model.
var noiseParams = struct {
	// The model's relative errors in core and wings start high, which anneals the fit. Their minima cap a
	// star's signal-to-noise ratio near 1000; beyond it, it would measure detail that its neighbours cannot.
	initialErrors, minErrors [2]float64
	initialNeighbourError    float64 // relative; that of a rough PSF
	// The σ of the centres' prior, in FWHM. A first centroid errs with the pixel phase, so the prior only fixes the PSF's centre.
	initialCentreSigma, minCentreSigma float64
	// The σ of the sky offsets' prior in units of the noise: at first, and at most for offsets that follow the flux.
	initialSkySigma, maxWingSkySigma float64
	// The factor by which the sky's variance may fall in an iteration. While the PSF is poor, the other terms could take all of it.
	maxSkyDecrease float64
	// A correlation below minCorrelation may be the model's error. Beyond maxCorrelation it is no longer noise.
	minCorrelation, maxCorrelation float64
	minFluxScatter                 float64 // relative scatter of fluxes below which sky cannot be told from wings
}{
	initialErrors: [2]float64{0.15, 0.01}, minErrors: [2]float64{2e-3, 3e-4},
	initialCentreSigma: 0.2, minCentreSigma: 0.05, initialSkySigma: 0.1, maxWingSkySigma: 0.4, maxSkyDecrease: 0.2, minCorrelation: 0.03, maxCorrelation: 0.85,
	minFluxScatter:        0.3,
	initialNeighbourError: 0.05,
}

// outlierParams holds the tuned constants of outlier rejection.
var outlierParams = struct {
	badPixelSigma                float32 // one Gaussian pixel in two million exceeds 5σ
	downweightSigma, rejectSigma float64 // of a star's worst statistic; under 1% and 1e-4 of good stars exceed them
	// A star is rejected only if it also departs from the model by minDeparture, times its isolation up to maxIsolation.
	minDeparture, maxIsolation float64
	coreFWHM, companionFWHM    float64 // radii of the zones in which χ² is tested apart
}{
	badPixelSigma: 5, downweightSigma: 3, rejectSigma: 4.5,
	minDeparture: 0.03, maxIsolation: 3, coreFWHM: 1.2, companionFWHM: 3.5,
}

// solverParams holds the tuned constants of the per-star solver and of the linearisation.
var solverParams = struct {
	linearCentrePx, linearFlux float64 // steps below which the linearised model is accurate, and is not evaluated again
	maxIterations              int
	shapeQuantumFWHM           float64 // of the centres at which the shape modes are sampled; it costs them 1% of their power
	// The noise model and the outlier test are learned from this fraction of the stars, but at least from minProbeCount.
	probeFraction, minProbeCount float64
	// gaugeWeight is the fraction of a star's weight on its flux and centre that the Hessian keeps. Without it,
	// the prior would shrink the PSF while the fluxes grow without bound, and shift it against the centres.
	gaugeWeight float64
	// minKept is the fraction of a nuisance mode that the preconditioner keeps, since a PSF's modes are not quite those of its round part.
	minKept float64
	// The Hessian's memory is cacheBytes plus cacheFraction of the stamps'. Beyond it, a weighted sample stands for all stars.
	cacheBytes, cacheFraction float64
	minAbsorbed               float64 // fraction of its mode below which a nuisance parameter counts as fixed by its prior
	ringsPerCycle             float64 // of the highest frequency; more does not improve the preconditioner
}{
	linearCentrePx: 0.02, linearFlux: 0.05, maxIterations: 6, gaugeWeight: 0.1, minKept: 0.1,
	shapeQuantumFWHM: 1.0 / 12, probeFraction: 0.125, minProbeCount: 128,
	cacheBytes: 64 << 20, cacheFraction: 0.25, minAbsorbed: 0.02, ringsPerCycle: 3.5,
}
