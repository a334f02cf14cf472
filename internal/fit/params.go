package fit

// scheduleParams holds the tuned constants of the iterations.
var scheduleParams = struct {
	maxInitialStars float64 // a rough model gains nothing from more, so the first iterations take a subsample
	subsampleGrowth float64 // per iteration; the cost of all of them is then about that of the last
	finalTolerance  float64 // of the last solve: its error is 10% of the statistical one
	// A relative error in the cores below annealedError matters little after one more iteration. One that falls by less than annealingRatio is the stars' own.
	annealedError, annealingRatio float64
	// Under refraction the preconditioner understates the gap in the modes that the next calibration depends on.
	refractedTolerance float64 // multiplies a calibrating solve's
	// An earlier solve is a truncated Newton step, whose remainder the next takes up. The last must converge.
	maxStepIterations, maxFinalIterations int
	leakage                               float64 // of a regularised preconditioner; more would blur what the evidence sees
}{
	maxInitialStars: 2500, subsampleGrowth: 4, finalTolerance: 0.01, annealedError: 0.015, annealingRatio: 0.75,
	refractedTolerance: 0.2,
	maxStepIterations:  60, maxFinalIterations: 400, leakage: 3e-3,
}

// instrumentParams holds the tuned constants of the instrument and the grids.
var instrumentParams = struct {
	initialWarp       float64 // between the powers of λ in an aberration's first and second order
	minColourScatter  float64 // of the stars' mean log λ, below which they count as of one colour
	minChromaticStars int     // below it, colour cannot be told from position
	wideBand          float64 // ratio of a band's ends beyond which a component needs a third atom
	maxGridSize       int     // bounds the model grid's side, and with it the time; stamps are cropped to fit
	minRadiusFWHM     float64 // lets the model grid hold the core of a star that overfills its stamp
	positivityFWHM    float64 // radius within which the PSF is held non-negative; beyond it the wings are below the bound
}{
	initialWarp: -1.5, minColourScatter: 1e-3, minChromaticStars: 15,
	wideBand: 1.8, maxGridSize: 128, minRadiusFWHM: 2.5, positivityFWHM: 5,
}

// orderParams holds the tuned constants of the selection of the model's order.
var orderParams = struct {
	initialHarmonics  int     // those up to degree 5, which suit most fields
	preparedHarmonics int     // more are computed only once these run out, since that costs their number cubed
	basisGrowthDOF    float64 // degrees of freedom in each of the roughest functions above which the basis grows
	refinedWidth      float64 // narrows the harmonics' affinity once they run out
	// The polar degrees of the mean and of the field's variation grow while their outermost rings carry signal.
	initialDegrees, degreeSteps [2]int
	maxStalledError             float64 // relative error in the cores above which more harmonics must prove their use
}{
	initialHarmonics: 21, preparedHarmonics: 120, basisGrowthDOF: 2, refinedWidth: 0.65,
	initialDegrees: [2]int{48, 26}, degreeSteps: [2]int{24, 8}, maxStalledError: 0.04,
}

// comparisonParams holds the tuned constants of fits with a prior mean, and of their comparison with the default fit.
var comparisonParams = struct {
	correctionScale float64 // size of a correction to a model, relative to a PSF, before the stars are seen
	holdoutPeriod   int     // one star in so many is held out to compare models
	opticalPixels   int     // bounds the memory of the optical fit, which takes the brightest stars
	// The PSF varies faster than the wavefront, so the compressed optics get more and narrower harmonics.
	opticalHarmonics   int
	opticalWidth       float64
	maxReadmitResidual float64 // a rejected star nearer to the model may be the model's fault, as at a corner of the field
	readmitRatio       float64 // so is one whose residual falls to this fraction of itself under the optics, unlike a binary's
	minDeltaChiSquared float64 // for a correction; a needless one passes less than once in e⁵ times
	clipQuantile       float64 // of the held-out stars' changes in χ², beyond which a star counts no more
	noiseIterations    int     // fits of the stars to the optics, for their noise model to converge
	minFWHM, maxFWHM   float64 // in λ/D, of stars that optics alone can explain
}{
	correctionScale: 0.03, holdoutPeriod: 4, opticalPixels: 8 << 20, opticalHarmonics: 160, opticalWidth: 0.5,
	maxReadmitResidual: 0.1, readmitRatio: 0.5, minDeltaChiSquared: 10, clipQuantile: 0.9, noiseIterations: 3, minFWHM: 0.7, maxFWHM: 10,
}

// caveatParams holds the thresholds of the notes on what the stars could not constrain.
var caveatParams = struct {
	minStars int // fewer cannot follow more than the broadest variation
	// minColourLeverage bounds the colours' scatter times √(star count), over the band's width, all in log λ.
	minColourLeverage float64
	minAxisRatio      float64 // of the stars' positions, below which they lie along a line
}{minStars: 30, minColourLeverage: 0.15, minAxisRatio: 0.05}
