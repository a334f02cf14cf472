package optics

// imageTuning sets the resolution at which stars are compared with the model.
var imageTuning = struct {
	draft, final      resolution // for the search, which only ranks minima, and for the final fit
	guardPx           int        // between a window and the edge of its Fourier grid, where the image is tapered
	minWindowPx       int        // holds the core of an undersampled PSF
	pixelCutoff       float64    // in cycles per pixel; above it a pixel transmits too little to matter to derivatives
	maxCentringSteps  int        // Gauss–Newton steps of a star's centre, which usually needs two
	centreTolerancePx float64    // a smaller step is absorbed by the linear fit
	maxCentringStepPx float64    // the range in which the stamp is linear in its centre
}{
	draft:   resolution{window: 13, modelCells: 40, slopeCells: 24, modelNodes: 22, slopeNodes: 7},
	final:   resolution{window: 23, modelCells: 80, slopeCells: 32, modelNodes: 48, slopeNodes: 18},
	guardPx: 2, minWindowPx: 7, pixelCutoff: 0.85, maxCentringSteps: 6, centreTolerancePx: 0.01, maxCentringStepPx: 0.5,
}

// searchRound is one round of the search of a neighbourhood. The first tell basins apart with few stars and unknowns.
type searchRound struct {
	count, steps, stars int
	order, degree       int  // the highest that are fitted
	addTwins            bool // of the count best starts
}

// searchTuning controls the multi-start search and the fit that follows it.
var searchTuning = struct {
	poolStars, stageRatio int // the brightest stars rank the minima; their number then grows by this ratio, to keep each start near
	// A neighbourhood is nearStars, whose wavefronts are nearly equal, around one of the centreStars brightest.
	nearStars, centreStars, maxNeighbourhoods int
	rounds                                    []searchRound
	maxTwinStars                              int // more stars always resolve the sign degeneracy, so it is not tested again
	// Each stage adds the stars whose relative residual is below maxJoiningResidual, within these multiples of those that it has.
	maxJoiningResidual, minGrowth, maxGrowth float64
	// A fit fails if χ² per pixel exceeds maxChiSquared and the excess exceeds maxResidualFraction of the signal, which spares bright stars.
	maxChiSquared, maxResidualFraction float64
	maxWeightChange                    float64 // relative, of a star's weights, up to which its curvature is kept
	signalFraction                     float64 // Fit leaves the faint stars beyond it to Refit
	// Only the last minimisation needs to converge; the others need to reach the right basin.
	local, fromTwin, growth, approach, finish minimiserSettings
}{
	poolStars: 80, stageRatio: 4, nearStars: 8, centreStars: 24, maxNeighbourhoods: 5,
	maxTwinStars: 40, maxChiSquared: 1.25, maxResidualFraction: 0.025,
	maxJoiningResidual: 0.2, minGrowth: 0.5, maxGrowth: 2.2, maxWeightChange: 0.1, signalFraction: 0.9,
	rounds: []searchRound{
		{count: 12, steps: 5, stars: 2, order: 6},
		{count: 4, steps: 4, stars: 4, order: 6, degree: 1, addTwins: true},
		{count: 2, steps: 4, stars: 8, order: maxOrder, degree: 1},
	},
	local:    minimiserSettings{steps: 6, tolerance: 0.01},
	fromTwin: minimiserSettings{steps: 3, tolerance: 0.05, maxDrift: 0.02},
	growth:   minimiserSettings{steps: 10, tolerance: 0.4, hyperparameterSteps: 1, maxDrift: 0.02},
	approach: minimiserSettings{steps: 6, tolerance: 0.5, hyperparameterSteps: 1, maxDrift: 0.02},
	finish:   minimiserSettings{steps: 12, tolerance: 0.1, hyperparameterSteps: 6, maxDrift: 0.02},
}

// priorTuning controls how the prior of the Zernike coefficients starts and adapts.
var priorTuning = struct {
	firstOrder, firstDegree int     // the initial blocks, which describe most optics
	firstSpread             float64 // in wavelengths, of a constant of order 2 near the diffraction limit; it falls as 1/order, and halves with each degree
	// A block is added with joiningFraction of its neighbours' variance, since aberrations decay,
	// and is removed when the stars determine less than leavingFraction of its unknowns.
	joiningFraction, leavingFraction    float64
	blockPseudocount, factorPseudocount float64 // damp the updates of variances that few unknowns inform
	maxRelaxation                       float64 // of the update of a block's variance; more would oscillate
	learnTolerance                      float64 // the relative change in the number of determined unknowns at which the variances have converged
	maxUnknowns                         int     // bounds the time and the memory of the normal equations
	starsPerPolynomial                  int     // fewer stars leave a polynomial of position unconstrained
}{
	firstOrder: 8, firstDegree: 2, firstSpread: 0.06, joiningFraction: 0.3, leavingFraction: 0.03,
	blockPseudocount: 1, factorPseudocount: 3, maxRelaxation: 3, learnTolerance: 0.01, maxUnknowns: 1600, starsPerPolynomial: 2,
}

// compressionTuning controls the conversion of a solution to an ordinary model.
var compressionTuning = struct {
	siteRows               int     // its square is the number of positions imaged, several for each harmonic
	maxAtoms, maxFrameSize int     // bound the model's size; the grid then reaches 32 λ/D from the centre
	lossFraction, minLoss  float64 // each truncation may cost this fraction of the fit's uncertainty, or the error of a fast drawing
	bandAveraging          float64 // by this factor a broad SED reduces the interpolation error between atoms
}{siteRows: 24, maxAtoms: 10, maxFrameSize: 128, lossFraction: 0.06, minLoss: 5e-5, bandAveraging: 3}

// changeTuning controls the changes between the exposures of a series, and their conversion to terms of a model.
var changeTuning = struct {
	firstSpread  float64 // in wavelengths, of a change of radial order 2 before the stars are seen; it halves with each order
	jitterSpread float64 // likewise of the jitter's covariance, in px²
	pseudocount  float64 // damps the update of a spread that few exposures inform
	loss         float64 // relative rms error of each of three truncations; the detector then hides over half of it
	sampleCount  int     // of changes that are imaged, about twice the number of modes
	// The square of siteRows is the number of positions imaged, a few for each of maxHarmonics. Fewer tell the modes apart.
	siteRows, modeSiteRows, maxHarmonics int
	minCells                             int // across the pupil
}{firstSpread: 0.025, jitterSpread: 0.02, pseudocount: 1, loss: 1.2e-3, sampleCount: 60, siteRows: 14, modeSiteRows: 5, maxHarmonics: 78, minCells: 48}
