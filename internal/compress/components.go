// Package compress turns a fitted PSF into a model: it enforces non-negativity,
// reduces the rank, and fits atoms whose transport path follows the PSF across the band.
package compress

import (
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/spectral"
)

type matrix = forward.Matrix

// params holds the tuned constants of the compression.
var params = struct {
	rankTolerance float64 // relative rms change that the dropped components may make; below any fit's error
	// maxNegative bounds the PSF below zero at the test points, over its peak. It leaves room for deeper minima between them.
	maxNegative      float64
	overRelaxation   float64 // lengthens each projection on the constraints, which converges for any factor below 2
	maxProjections   int
	atomAmplitude    float64 // of an atom's eigen-PSF in standard deviations; smaller atoms need a smaller offset
	minOffset        float32 // of the positivity offset over the peak, since transport divides by the atoms
	maxOffsetFalloff float64 // per sample; a steeper offset would not be band-limited
	atomIterations   int     // of Gauss–Newton; the path is so nearly linear that more change nothing
	maxDeviationRank int     // of the stored difference from the posterior mean; it bounds the file's size
}{
	rankTolerance: 2e-4, maxNegative: 4e-4, overRelaxation: 1.5, maxProjections: 30,
	atomAmplitude: 0.5, minOffset: 1e-6, maxOffsetFalloff: 0.6, atomIterations: 3, maxDeviationRank: 32,
}

// Compressor holds what the compression needs to know of a fit.
type Compressor struct {
	Instrument forward.Instrument
	Design     *basis.Design
	// MeanSED is the mean star's fraction of photons at each of WavelengthNM.
	WavelengthNM, MeanSED []float64
	Rank                  int // the number of components, or 0 to choose it
	Threads               int
}

// Components is a PSF as Σ_i a_i(c)·Images_i.
type Components struct {
	Images matrix              // a row of planes for each
	Alpha  linalg.Mat[float64] // a_i on the columns of the basis.Design
}

// sumImages returns the sum of the images, on the whole model grid and with the most planes of any.
func sumImages(psf []forward.BasisImages, size int) forward.BasisImages {
	planes := 0
	for _, b := range psf {
		planes = max(planes, b.Planes)
	}
	sum := forward.NewBasisImages(linalg.Heap, 0, forward.CountFunctions(psf), planes, size)
	for _, b := range psf {
		weights, margin := linalg.ToFloat32(spectral.Resample(b.Planes, planes)), (size-b.Size)/2
		resampled := linalg.NewMat[float32](planes, b.Images.Cols)
		for j := range b.Count {
			linalg.Mul(resampled, weights, b.Images.View(j*b.Planes, 0, b.Planes, b.Images.Cols))
			for row := range planes * b.Size {
				to := sum.Images.Row((b.Offset+j)*planes + row/b.Size)[(margin+row%b.Size)*size+margin:][:b.Size]
				linalg.Add(to, to, resampled.Data[row*b.Size:][:b.Size])
			}
		}
	}
	return sum
}

// Decompose gives every plane of the sum of psf unit flux, and returns its mean, with a_0 = 1, and then
// the eigen-PSFs that matter, strongest first, whose a_i have unit variance.
func (c Compressor) Decompose(psf ...forward.BasisImages) Components {
	sum := sumImages(psf, c.Instrument.Grid.Size)
	for plane := range sum.Planes {
		mean := sum.Images.Row(plane)
		scale := 1 / linalg.Sum(mean)
		linalg.Scale(mean, scale, mean)
		for j := 1; j < sum.Count; j++ {
			image := sum.Images.Row(j*sum.Planes + plane)
			linalg.Scale(image, scale, image)
			linalg.Axpy(image, -linalg.Sum(image), mean)
		}
	}
	n, all := sum.Count-1, sum.ByFunction()
	if n == 0 {
		return Components{all, linalg.AsMat([]float64{1}, 1, 1)}
	}
	toWhite, fromWhite := c.computeWhitening(n)
	white, gram := linalg.NewMat[float32](n, all.Cols), linalg.NewMat[float64](n, n)
	forward.Multiply(c.Threads, linalg.Mul, white, linalg.ToFloat32(fromWhite), all.View(1, 0, n, all.Cols))
	linalg.Convert(gram.Data, linalg.Heap.MulTB(white, white).Data)
	powers, vectors := linalg.EigenPrincipal(gram)
	rank, allowed := n, params.rankTolerance*params.rankTolerance*float64(linalg.Dot(all.Row(0), all.Row(0)))
	for rank > 0 && linalg.Sum(powers[rank-1:]) < allowed {
		rank--
	}
	if c.Rank > 0 {
		rank = min(n, c.Rank-1)
	}
	kept := vectors.View(0, 0, rank, n)
	result := Components{linalg.NewMat[float32](rank+1, all.Cols), linalg.NewMat[float64](rank+1, n+1)}
	copy(result.Images.Row(0), all.Row(0))
	result.Alpha.Set(0, 0, 1)
	forward.Multiply(c.Threads, linalg.Mul, result.Images.View(1, 0, rank, all.Cols), linalg.ToFloat32(kept), white)
	linalg.Mul(result.Alpha.View(1, 1, rank, n), kept, toWhite)
	return result
}

// computeWhitening returns the matrix that makes the first n functions after the constant white over the field, and its inverse transpose.
func (c Compressor) computeWhitening(n int) (toWhite, fromWhite linalg.Mat[float64]) {
	// With covariance = E·diag(λ)·Eᵀ, the functions λ^−½·Eᵀ·V are white.
	variances, axes := linalg.EigenSemidefinite(c.Design.ComputeCovariance(n))
	toWhite, fromWhite = linalg.NewMat[float64](n, n), linalg.NewMat[float64](n, n)
	linalg.Transpose(toWhite, axes)
	for i, variance := range variances {
		sigma := math.Sqrt(variance + 1e-12)
		linalg.Scale(fromWhite.Row(i), sigma, toWhite.Row(i))
		linalg.Scale(toWhite.Row(i), 1/sigma, toWhite.Row(i))
	}
	return toWhite, fromWhite
}

// makeAffine overwrites eigen-PSFs with atoms of unit flux, the mean plus each, whose coefficients sum to 1.
func (c Components) makeAffine() {
	for i := 1; i < c.Images.Rows; i++ {
		linalg.Add(c.Images.Row(i), c.Images.Row(i), c.Images.Row(0))
		linalg.Sub(c.Alpha.Row(0), c.Alpha.Row(0), c.Alpha.Row(i))
	}
}

// BuildParams returns the model of the atoms that FitAtoms gave for a path.
func (c Compressor) BuildParams(atoms Components, settings spectral.Settings) *model.Params {
	alpha, harmonics := c.Design.ToModel(atoms.Alpha)
	in := c.Instrument
	return &model.Params{Grid: in.Grid, Detector: in.Detector, Band: in.Band, Path: settings, Atoms: atoms.Images, Field: harmonics, Terms: c.Design.Terms, Alpha: alpha}
}
