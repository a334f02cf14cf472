package basis

import (
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// Design is the design matrix of a fit: every basis function at every star. Its columns are the constant,
// the functions of Terms, and then the other harmonics, so that a fit can use any leading part of them.
// Each is centred under the stars' weights, which makes it orthogonal to the constant. It is immutable.
type Design struct {
	Harmonics *Harmonics
	Terms     []Named
	Values    linalg.Mat[float32] // star × function
	// Offset is the column of the first harmonic after the constant.
	Offset int
	means  []float64
}

// NewDesign evaluates the bases at the stars, whose weights sum to 1.
func NewDesign(harmonics *Harmonics, terms []Named, stars []Covariates, weights []float64, threads int) *Design {
	d := &Design{Harmonics: harmonics, Terms: terms, Offset: 1}
	for _, t := range terms {
		d.Offset += t.Len()
	}
	count := d.Offset + harmonics.Len() - 1
	d.Values, d.means = linalg.NewMat[float32](len(stars), count), make([]float64, count)
	const batchSize = 512
	sums := linalg.NewMat[float64]((len(stars)+batchSize-1)/batchSize, count)
	parallel.For(threads, sums.Rows, func(_, i int) {
		first := i * batchSize
		batch := stars[first:min(first+batchSize, len(stars))]
		values := linalg.Borrow[float64](len(batch), count)
		defer values.Release()
		harmonics.EvaluateAll(values.View(0, d.Offset-1, len(batch), harmonics.Len()), Positions(batch))
		for k, c := range batch {
			row := values.Row(k)
			row[0], row = 1, row[1:]
			for _, t := range terms {
				if held, ok := t.Basis.(interface{ getStarValues() linalg.Mat[float64] }); ok && held.getStarValues().Rows == len(stars) {
					copy(row, held.getStarValues().Row(first+k))
				} else {
					t.Evaluate(row[:t.Len()], c)
				}
				row = row[t.Len():]
			}
			linalg.Convert(d.Values.Row(first+k), values.Row(k))
		}
		linalg.Mul(sums.View(i, 0, 1, count), linalg.AsMat(weights[first:], 1, len(batch)), values.Mat)
	})
	for i := range sums.Rows {
		linalg.Add(d.means, d.means, sums.Row(i))
	}
	d.means[0] = 0
	means := linalg.ToFloat32(linalg.AsMat(d.means, 1, count)).Data
	for k := range stars {
		linalg.Sub(d.Values.Row(k), d.Values.Row(k), means)
	}
	return d
}

// Positions returns each star's position.
func Positions(stars []Covariates) []Point {
	points := make([]Point, len(stars))
	for k, c := range stars {
		points[k] = c.Position
	}
	return points
}

// SampleField returns the first count functions on side × side points that cover the field, with Terms at their means.
func (d *Design) SampleField(side, count int) linalg.Mat[float64] {
	return d.At(d.Harmonics.GridPoints(side), count)
}

// At is SampleField at the given points.
func (d *Design) At(points []Point, count int) linalg.Mat[float64] {
	harmonics, values := d.Harmonics.At(points), linalg.NewMat[float64](len(points), len(d.means))
	for k := range values.Rows {
		values.Set(k, 0, 1)
		linalg.Sub(values.Row(k)[d.Offset:], harmonics.Row(k)[1:], d.means[d.Offset:])
	}
	return values.View(0, 0, values.Rows, count)
}

// ComputeCovariance returns the mean products of the first n functions after the constant:
// over the field for the harmonics, and over the stars for Terms.
func (d *Design) ComputeCovariance(n int) linalg.Mat[float64] {
	values, covariance := d.SampleField(24, n+1), linalg.NewMat[float64](n, n)
	linalg.Gram(covariance, values.View(0, 1, values.Rows, n))
	linalg.Scale(covariance.Data, 1/float64(values.Rows), covariance.Data)
	terms := d.Values.View(0, 1, d.Values.Rows, min(d.Offset-1, n))
	products := linalg.Heap.MulTA(terms, terms)
	for j := range products.Rows {
		linalg.Scale(products.Row(j), 1/float32(terms.Rows), products.Row(j))
		linalg.Convert(covariance.Row(j)[:products.Cols], products.Row(j))
	}
	return covariance
}

// ToModel converts factors of the design's leading columns, one row per component, to factors of
// uncentred functions in a model's order: the harmonics that it returns, then Terms.
func (d *Design) ToModel(factors linalg.Mat[float64]) (linalg.Mat[float64], *Harmonics) {
	alpha, harmonics := linalg.NewMat[float64](factors.Rows, factors.Cols), *d.Harmonics
	for i := range alpha.Rows {
		row := factors.Row(i)
		copy(alpha.Row(i), slices.Concat(row[:1], row[d.Offset:], row[1:d.Offset]))
		alpha.Row(i)[0] -= linalg.Dot(row, d.means[:len(row)])
	}
	harmonics.Weights = harmonics.Weights.View(0, 0, alpha.Cols-d.Offset+1, harmonics.Weights.Cols).Clone()
	return alpha, &harmonics
}

// FromModel converts factors of all the uncentred harmonics, and of any leading functions of Terms, to factors of the design's columns.
func (d *Design) FromModel(alpha linalg.Mat[float64]) linalg.Mat[float64] {
	factors := linalg.NewMat[float64](alpha.Rows, len(d.means))
	for i := range alpha.Rows {
		copy(factors.Row(i)[d.Offset:], alpha.Row(i)[1:])
		copy(factors.Row(i)[1:], alpha.Row(i)[d.Harmonics.Len():])
		factors.Set(i, 0, alpha.At(i, 0)+linalg.Dot(factors.Row(i), d.means))
	}
	return factors
}
