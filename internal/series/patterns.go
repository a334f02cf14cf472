package series

import (
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// NewPatterns returns up to count of the smoothest harmonics after the constant, for a first fit of the modes.
func NewPatterns(field *basis.Harmonics, count int) *basis.Harmonics {
	count = min(count, field.Len()-1)
	factors := linalg.NewMat[float64](count, count)
	for j := range count {
		factors.Set(j, j, computeFalloff(j+1)/computeFalloff(1))
	}
	return combineHarmonics(field, factors)
}

// computeFalloff returns the typical amplitude of harmonic j, over the constant's.
func computeFalloff(j int) float64 {
	degree := math.Floor((math.Sqrt(8*float64(j)+1) - 1) / 2)
	return math.Pow(params.degreeFalloff, degree)
}

// combineHarmonics returns the functions whose factors of the harmonics after the constant are the rows of factors.
func combineHarmonics(field *basis.Harmonics, factors matrix) *basis.Harmonics {
	patterns := *field
	patterns.Weights = linalg.Heap.Mul(factors, field.Weights.View(1, 0, factors.Cols, field.Weights.Cols))
	return &patterns
}

// LearnPatterns returns as many patterns as b has: the principal ones of the static PSF's variation, whose images
// go with the field's harmonics, and of the modes, whose images go with b. A change of the wavefront changes the
// PSF in proportion to the static aberrations, so the modes vary over the field in the same few ways as the static PSF.
func LearnPatterns(field *basis.Harmonics, static forward.BasisImages, b *basis.Exposures, modes forward.BasisImages) *basis.Harmonics {
	count, harmonicCount := b.PatternCount(), max(static.Count, b.PatternCount())
	ofModes := linalg.NewMat[float64](count, count)
	for r, scale := range b.Scales {
		images := modes.ByFunction()
		images = images.View(r*count, 0, count, images.Cols)
		addScaled(ofModes.Data, scale*scale, linalg.Heap.MulTB(images, images).Data)
	}
	old := field.Project(b.Patterns, 1+harmonicCount).View(0, 1, count, harmonicCount)
	covariance := linalg.Heap.MulTA(old, linalg.Heap.Mul(ofModes, old))
	ofStatic := linalg.NewMat[float64](static.Count, static.Count)
	linalg.Convert(ofStatic.Data, linalg.Heap.MulTB(static.ByFunction(), static.ByFunction()).Data)
	weight := params.staticWeight * computeTrace(covariance) / computeTrace(ofStatic)
	for j := range static.Count {
		linalg.Axpy(covariance.Row(j)[:static.Count], weight, ofStatic.Row(j))
	}
	energies, vectors := linalg.EigenPrincipal(covariance)
	if !(energies[0] > 0) {
		return b.Patterns
	}
	for j := range count {
		linalg.Scale(vectors.Row(j), math.Sqrt(max(energies[j]/energies[0], params.minScale*params.minScale)), vectors.Row(j))
	}
	return combineHarmonics(field, vectors.View(0, 0, count, harmonicCount))
}

// computeTrace returns the trace of a semidefinite matrix, or a tiny number if that is 0.
func computeTrace(a matrix) float64 {
	trace := float64(math.SmallestNonzeroFloat32)
	for i := range a.Rows {
		trace += a.At(i, i)
	}
	return trace
}
