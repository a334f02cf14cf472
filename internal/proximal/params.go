package proximal

import "github.com/lambdarca/lrca/internal/prox"

// params holds the tuned constants of the solver.
var params = struct {
	// The modes span a power-law envelope of this width, as a PSF's wings fall, smoothed by a Gaussian
	// whose transfer function is 0.09 at the model grid's Nyquist frequency.
	envelopeFWHM, smoothingSamples float64
	// The first variances, as σ of the mean's modes times FWHM², and factors for a variation and for each order of
	// trend. They are low, since the update raises a variance in one pass and conjugate gradients converge sooner.
	initialSigma, variationFactor, trendFactor float64
	minVariance                                float32 // keeps reciprocals finite in float32
	functionRidge                              float64 // limits the orthogonalisation of functions that few stars distinguish
	bandsPerEFold                              float64 // of a mode's degree; the modes of one band share a variance
	// Degrees of freedom that hold a group's variance at its last value. One component's
	// own band has few modes, so it needs more.
	pooledDOF, componentDOF float64
	guessPasses             int // solves of the first guess; the variances have settled by the fourth
	noiseDraws              int // each also averages over the functions of position or over rings
	minComponentSNR         float64
	atomAmplitude           float32 // of an atom's eigen-PSF in standard deviations; smaller atoms need a smaller offset
	floorFraction           float32 // of the offset that stays under every atom, since the adjoint of transport divides by it
	starletScales           int
	// A starlet coefficient of zero has the weight sparsityWeight/σ, and one of weightKnee·σ has half of it. The weight
	// is small because the coefficients outnumber the degrees of freedom a hundredfold, so that their penalties add.
	sparsityWeight, weightKnee float32
	coefficientThreshold       float32 // κ; a higher one drops coefficients that the ridge only shrinks, and raises the error
	powerMargin                float64 // allows for a power method that has not converged
	rounds                     int     // more change the error by under 2%

	guess, atoms, coefficients, power prox.Budget
}{
	envelopeFWHM: 0.5, smoothingSamples: 0.7,
	initialSigma: 0.1, variationFactor: 0.01, trendFactor: 0.1, minVariance: 1e-25,
	functionRidge: 0.1, bandsPerEFold: 6, pooledDOF: 0.3, componentDOF: 3,
	guessPasses: 5, noiseDraws: 4, minComponentSNR: 3,
	atomAmplitude: 0.5, floorFraction: 0.25,
	starletScales: 4, sparsityWeight: 0.03, weightKnee: 0.15, coefficientThreshold: 1,
	powerMargin: 1.15, rounds: 2,
	guess:        prox.Budget{Iterations: 25, Tolerance: 1},
	atoms:        prox.Budget{Iterations: 20, Tolerance: 1e-6},
	coefficients: prox.Budget{Iterations: 10, Tolerance: 1e-4},
	power:        prox.Budget{Iterations: 12, Tolerance: 0.005},
}
