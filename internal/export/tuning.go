package export

// tuning holds the defaults that trade an export's accuracy against its size. Errors are relative L2 norms.
var tuning = struct {
	// PSFEx's readers interpolate by Lanczos-3, whose ripple leaves about 0.3% between samples at any sampling.
	psfexSamplingError, psfexTolerance float64
	psfexMaxDegree                     int // esheldon/psfex exits above it
	// Piff takes its interpolant from the file. Lanczos-7 leaves 0.1%, and Lanczos-15 0.02%.
	piffLanczosOrder                 int
	piffSamplingError, piffTolerance float64
	piffMaxDegree                    int // raw powers of a chip's pixels cancel beyond float64's precision above it
	maxColourDegree                  int // follows black bodies from 1500 K up; the steps between templates would need far more
	// errorRatio selects the degree where the tolerance is out of reach: the lowest whose error is within this factor of the minimum.
	errorRatio      float64
	stdpsfTolerance float64 // changes a fitted flux by about 0.1%
	coreSize        int     // the side, in samples, of the stamps that select the degrees
}{
	psfexSamplingError: 6.5e-3, psfexTolerance: 8e-4, psfexMaxDegree: 10,
	piffLanczosOrder: 15, piffSamplingError: 4e-4, piffTolerance: 4e-4, piffMaxDegree: 16,
	maxColourDegree: 6, errorRatio: 1.25, stdpsfTolerance: 2e-3, coreSize: 21,
}
