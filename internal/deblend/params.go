package deblend

// tuning holds the tuned constants of deblending.
var tuning = struct {
	maxSources               int // bounds the time of a stamp, which grows as the square
	firstPasses, laterPasses int // of detection; a bright source hides faint ones until it is subtracted
	maxIterations            int // of Gauss–Newton; the next call takes up the remainder
	// Distances in FWHM.
	minListedFWHM, minDetectedFWHM float64 // between sources; a closer detection cannot be told from an error of the PSF
	listedSigmaFWHM                float64 // error of a catalogue's positions in a blend
	maxStepFWHM, linearStepFWHM    float64 // a longer step gives only the direction; after a shorter, the linear model holds
	marginFWHM, filterStepFWHM     float64 // of the detection grid, beyond the stamp and between its nodes
	// Signal-to-noise ratios.
	detectSigma, keepSigma float64 // noise exceeds the first in about one stamp of 100; the second is lower, so that sources persist
	blendedSigma           float64 // of a neighbour that counts towards a crowded field
	huberSigma             float32 // bounds the pull of cosmic rays and of sources not yet detected
	maskSigma              float32 // of a residual that point sources do not explain
	// A detection needs this fraction of the other sources' light at its position: contrastPerError times the PSF's relative error, clamped.
	contrastPerError, minContrast, maxContrast float64
	distinctContrast                           float64 // over the star's light, of a detection that even a rough PSF cannot cause
	minVisible                                 float32 // fraction of a detection's (S/N)² that masks and edges must leave
	// Beyond minWingFWHM the PSF falls about as radius^−wingIndex, between turbulence's 3.7 and a Moffat profile's 7.
	minWingFWHM, wingIndex float64
	innerRing              float64 // radius over the outer ring's
	fluxPriorScale         float64 // over the brightest pixel's flux; bounds sources of which only a wing is seen
	// A result is outdated once the PSF's change makes this χ² in the neighbours, or the contrast has fallen by this ratio.
	maxDeltaChiSquared, contrastRatio float64
}{
	maxSources: 64, firstPasses: 3, laterPasses: 1, maxIterations: 4,
	minListedFWHM: 0.08, minDetectedFWHM: 0.9, listedSigmaFWHM: 0.1, maxStepFWHM: 0.3, linearStepFWHM: 0.04,
	marginFWHM: 0.7, filterStepFWHM: 0.35,
	detectSigma: 4, keepSigma: 3, blendedSigma: 5, huberSigma: 3, maskSigma: 4.5,
	contrastPerError: 10, minContrast: 0.2, maxContrast: 1, distinctContrast: 2,
	maxDeltaChiSquared: 2, contrastRatio: 0.7,
	minVisible: 0.02, fluxPriorScale: 10, minWingFWHM: 2.5, wingIndex: 5, innerRing: 0.7,
}
