package model

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// modes is a low-rank factorisation of the planes' dependence on the covariates:
// those of the harmonics, strongest first, then those of the further terms.
type modes struct {
	// A target's coefficients are ofAffinities · affinities, then ofTerms · the terms' values.
	ofAffinities, ofTerms linalg.Mat[float64]
	planes                linalg.Mat[float32] // a row per mode
}

// findModes takes singular value decompositions of α in the metric of the components' planes.
// The harmonics have unit variance, so their squared singular values are the modes' mean energies.
// A term's values have no known scale. So its columns are normalised first, and each of its modes
// gets the norm of the strongest mode: a coefficient is then an amplitude relative to the PSF.
func (m *Model) findModes() modes {
	p := m.params
	harmonicCount, termCount := p.Field.Len(), p.Alpha.Cols-p.Field.Len()
	root := m.computeGramRoot()
	harmonicAlpha := p.Alpha.View(0, 0, p.Alpha.Rows, harmonicCount)
	singular, vectors := decompose(linalg.Heap.Mul(root, harmonicAlpha))
	found := modes{ofAffinities: linalg.Heap.Mul(vectors, p.Field.Weights)}
	mixing := linalg.Heap.MulTB(vectors, harmonicAlpha).Data
	if termCount > 0 {
		columns := linalg.NewMat[float64](termCount, p.Alpha.Rows)
		linalg.Transpose(columns, p.Alpha.View(0, harmonicCount, p.Alpha.Rows, termCount))
		whitened, norms := linalg.Heap.MulTB(columns, root), make([]float64, termCount)
		for j := range norms {
			norms[j] = max(math.Sqrt(linalg.Dot(whitened.Row(j), whitened.Row(j))), math.SmallestNonzeroFloat32)
			linalg.Scale(columns.Row(j), 1/norms[j], columns.Row(j))
		}
		termSingular, termVectors := decompose(linalg.Heap.MulTB(root, columns))
		termMixing := linalg.Heap.Mul(termVectors, columns)
		for k, value := range termSingular {
			linalg.Scale(termMixing.Row(k), singular[0]/value, termMixing.Row(k))
			linalg.Scale(termVectors.Row(k), value/singular[0], termVectors.Row(k))
			linalg.Prod(termVectors.Row(k), termVectors.Row(k), norms)
		}
		found.ofTerms, mixing = termVectors, append(mixing, termMixing.Data...)
	}
	found.planes = linalg.Heap.Mul(linalg.ToFloat32(linalg.AsMat(mixing, len(mixing)/p.Alpha.Rows, p.Alpha.Rows)), m.planes)
	return found
}

// computeGramRoot returns R such that RᵀR is the Gram matrix of the components' planes.
func (m *Model) computeGramRoot() linalg.Mat[float64] {
	count := m.planes.Rows
	gram, block := linalg.NewMat[float64](count, count), linalg.NewMat[float64](count, 4*m.params.Grid.Size)
	for first := 0; first < m.planes.Cols; first += block.Cols {
		part := block.View(0, 0, count, min(block.Cols, m.planes.Cols-first))
		for i := range count {
			linalg.Convert(part.Row(i), m.planes.Row(i)[first:][:part.Cols])
		}
		linalg.MulAddTB(gram, part, part)
	}
	values, root := linalg.EigenPrincipal(gram)
	for i, value := range values {
		linalg.Scale(root.Row(i), math.Sqrt(max(value, 0)), root.Row(i))
	}
	return root
}

// decompose returns the singular values of a that are not negligible, largest first, and their right vectors as rows.
func decompose(a linalg.Mat[float64]) (singular []float64, vectors linalg.Mat[float64]) {
	energies, left := linalg.EigenPrincipal(linalg.Heap.MulTB(a, a))
	for k, energy := range energies {
		if energy > tuning.blockErrorThreshold*energies[0] {
			singular = append(singular, math.Sqrt(energy))
			linalg.Scale(left.Row(k), 1/singular[k], left.Row(k))
		}
	}
	return singular, linalg.Heap.Mul(left.View(0, 0, len(singular), left.Cols), a)
}

// computeCoefficients returns the coefficient of each mode, given Params.evaluateFeatures.
func (m *modes) computeCoefficients(w *linalg.Workspace, features []float64) []float64 {
	coefficients, first := w.Slice[float64](m.planes.Rows), 0
	for _, a := range []linalg.Mat[float64]{m.ofAffinities, m.ofTerms} {
		linalg.MulTB(linalg.AsMat(coefficients[first:], 1, a.Rows), linalg.AsMat(features, 1, a.Cols), a)
		first, features = first+a.Rows, features[a.Cols:]
	}
	return coefficients
}
