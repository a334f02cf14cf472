package basis

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

const (
	// landmarksPerHarmonic keeps the roughest harmonic well sampled.
	landmarksPerHarmonic = 2
	minLandmarks         = 64
	// widthOfField is ℓ over the longer side of the field.
	widthOfField = 0.4
	// weakestHarmonic is the least relative eigenvalue that extends stably in float64.
	weakestHarmonic = 1e-11
)

// Point is a position in the field.
type Point = [2]float64

// Harmonics are the eigenvectors, smoothest first, of the centred affinity matrix
// exp(−d²/2ℓ²) between landmarks, extended to any point by the Nyström formula.
// Their cost does not depend on the number of stars. They are immutable once built.
type Harmonics struct {
	// Min and Max bound the field. Outside, each harmonic keeps its value at the edge.
	Min, Max  Point
	Width     float64 // ℓ
	Landmarks []Point
	// Weights has a row per harmonic: its constant term, then the factor of each
	// landmark's affinity. Harmonic 0 is 1 everywhere. The others have mean 0 and
	// variance 1 over the landmarks.
	Weights linalg.Mat[float64]
}

// Len returns the number of harmonics, the constant included.
func (b *Harmonics) Len() int { return b.Weights.Rows }

// NewHarmonics returns up to count harmonics over the stars' positions. Stars on a line
// or at one point support fewer.
func NewHarmonics(stars []Point, count int) *Harmonics {
	b := &Harmonics{}
	b.Min, b.Max = FindBounds(stars)
	b.Width = widthOfField * max(b.Max[0]-b.Min[0], b.Max[1]-b.Min[1], 1)
	if count > 1 {
		b.Landmarks = spread(stars, b.Min, b.Max, max(minLandmarks, landmarksPerHarmonic*count))
	}
	b.Weights = b.harmonics(count)
	return b
}

// Refine returns a basis of the same field whose affinity has a fraction of this
// one's width. It supports more harmonics, though the smoothest are less smooth.
func (b *Harmonics) Refine(fraction float64, count int) *Harmonics {
	finer := &Harmonics{Min: b.Min, Max: b.Max, Width: fraction * b.Width}
	finer.Landmarks = spread(nil, b.Min, b.Max, max(minLandmarks, landmarksPerHarmonic*count))
	finer.Weights = finer.harmonics(count)
	return finer
}

func (b *Harmonics) harmonics(count int) linalg.Mat[float64] {
	n := len(b.Landmarks)
	weights := linalg.NewMat[float64](min(count, max(n, 1)), n+1)
	weights.Set(0, 0, 1)
	if n < 2 {
		return weights
	}
	affinity, means := linalg.NewMat[float64](n, n+1), make([]float64, n)
	for i, p := range b.Landmarks {
		b.Affinities(affinity.Row(i), p)
		means[i] = linalg.Sum(affinity.Row(i)[1:]) / float64(n)
	}
	centred, grand := linalg.NewMat[float64](n, n), linalg.Sum(means)/float64(n)
	for i := range n {
		for j := range n {
			centred.Set(i, j, affinity.At(i, j+1)-means[i]-means[j]+grand)
		}
	}
	values, vectors := linalg.EigenPrincipal(centred)
	for j := 1; j < weights.Rows; j++ {
		value := values[j-1]
		if value < weakestHarmonic*float64(n) {
			return weights.View(0, 0, j, n+1)
		}
		row := weights.Row(j)
		// An eigenvector's sign is arbitrary, so the first landmark fixes it.
		linalg.Scale(row[1:], math.Copysign(math.Sqrt(float64(n))/value, vectors.At(j-1, 0)), vectors.Row(j-1))
		// The eigenvector sums to 0 only to rounding, which 1/value magnifies.
		mean := linalg.Sum(row[1:]) / float64(n)
		for i := range n {
			row[1+i] -= mean
		}
		row[0] = -linalg.Dot(row[1:], means)
	}
	return weights
}

// Affinities stores 1 and then the affinity of p to each landmark. The
// harmonics at p are Weights times this vector.
func (b *Harmonics) Affinities(dst []float64, p Point) {
	x, y := min(max(p[0], b.Min[0]), b.Max[0]), min(max(p[1], b.Min[1]), b.Max[1])
	dst[0] = 0
	for i, l := range b.Landmarks {
		dx, dy := x-l[0], y-l[1]
		dst[1+i] = -(dx*dx + dy*dy) / (2 * b.Width * b.Width)
	}
	linalg.Exp(dst, dst)
}

// At returns the harmonics at each point, a row per point.
func (b *Harmonics) At(points []Point) linalg.Mat[float64] {
	values := linalg.NewMat[float64](len(points), b.Len())
	b.EvaluateAll(values, points)
	return values
}

// EvaluateAll is At, into a given matrix.
func (b *Harmonics) EvaluateAll(dst linalg.Mat[float64], points []Point) {
	affinities := linalg.Borrow[float64](len(points), b.Weights.Cols)
	defer affinities.Release()
	for k, p := range points {
		b.Affinities(affinities.Row(k), p)
	}
	linalg.MulTB(dst, affinities.Mat, b.Weights)
}

// GridPoints returns side × side points that cover the field evenly, edges included.
func (b *Harmonics) GridPoints(side int) []Point { return grid(b.Min, b.Max, side) }

// Project returns, in a row for each of another basis's harmonics, the
// combination of this one's first count that is nearest to it over this field.
func (b *Harmonics) Project(other *Harmonics, count int) linalg.Mat[float64] {
	points := b.GridPoints(32)
	own, gram := b.At(points).View(0, 0, len(points), count), linalg.NewMat[float64](count, count)
	linalg.Gram(gram, own)
	for j := range count {
		gram.Row(j)[j] += 1e-9 // a field of no width has dependent harmonics
	}
	factors, rows := linalg.NewMat[float64](count, other.Len()), linalg.NewMat[float64](other.Len(), count)
	if linalg.MulTA(factors, own, other.At(points)); linalg.Cholesky(gram) {
		linalg.CholeskySolve(gram, factors)
		linalg.Transpose(rows, factors)
	}
	return rows
}
