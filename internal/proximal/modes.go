package proximal

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// modeBasis is a separable basis of a component's atoms, in which the Hessian of χ² is nearly diagonal.
// Atom k is Σ_t trends_kt · axisᵀ·x_t·axis.
type modeBasis struct {
	area, threads int
	axis          matrix    // mode × sample, best measured first
	trends        matrix    // atom × trend; the first is constant
	curvature     []float32 // (trend, mode): the Hessian's diagonal for a basis function of unit mean square
	fluxes        []float32 // of each mode
}

// newModeBasis starts from smooth, localised functions and from cosines across the band. It diagonalises
// the covariance of the gradient's noise, which is the Hessian, along each of the two.
func newModeBasis(ctx context.Context, p Problem) (modeBasis, error) {
	b := modeBasis{area: p.Size * p.Size, threads: p.Threads, axis: linalg.NewMat[float32](p.Size, p.Size), trends: linalg.NewMat[float32](p.AtomCount, p.AtomCount)}
	for k := range p.Size {
		radius := (float64(k) - float64(p.Size-1)/2) / (params.envelopeFWHM * p.FWHMSamples)
		for i := range p.Size {
			distance := float64(k-i) / params.smoothingSamples
			b.axis.Set(k, i, float32(math.Exp(-distance*distance/2)/(1+radius*radius)))
		}
	}
	for k := range p.AtomCount {
		for t := range p.AtomCount {
			b.trends.Set(k, t, float32(math.Cos(math.Pi*float64(k*t)/float64(max(p.AtomCount-1, 1)))))
		}
	}

	byMode, byTrend := linalg.NewMat[float64](p.Size, p.Size), linalg.NewMat[float64](p.AtomCount, p.AtomCount)
	err := b.sampleNoise(ctx, p, func(noise []float64) {
		linalg.GramAdd(byMode, linalg.AsMat(noise, p.AtomCount*p.Size, p.Size))
		images := linalg.AsMat(noise, p.AtomCount, b.area)
		linalg.MulAddTB(byTrend, images, images)
	})
	if err != nil {
		return b, err
	}
	_, rotation := linalg.EigenPrincipal(byMode)
	b.axis = linalg.Heap.Mul(linalg.ToFloat32(rotation), b.axis)
	orthogonal, err := orthogonalise(byTrend, 1e-6) // stars of one colour measure no trend
	if err != nil {
		return b, err
	}
	b.trends = linalg.Heap.MulTB(b.trends, orthogonal)

	b.fluxes = slices.Repeat([]float32{1}, b.area)
	b.transform(b.fluxes, b.fluxes, newIdentity(1), transpose(b.axis))
	sums, trace := make([]float64, p.AtomCount*b.area), 0.0
	err = b.sampleNoise(ctx, p, func(noise []float64) { linalg.ProdAdd(sums, noise, noise) })
	for j := range p.Gram.Rows {
		trace += p.Gram.At(j, j)
	}
	linalg.Scale(sums, 1/(trace*float64(params.noiseDraws)), sums)
	b.curvature = make([]float32, len(sums))
	linalg.Convert(b.curvature, sums)
	return b, err
}

// sampleNoise visits draws of the gradient's noise by (trend, mode), for each basis function.
func (b *modeBasis) sampleNoise(ctx context.Context, p Problem, visit func(noise []float64)) error {
	noise := linalg.NewMat[float32](p.Gram.Rows, p.AtomCount*b.area)
	row := make([]float64, noise.Cols)
	for draw := range params.noiseDraws {
		if err := p.SampleGradientNoise(ctx, p.asImages(noise), uint64(draw)); err != nil {
			return err
		}
		b.analyse(noise.Data, noise.Data)
		for j := range noise.Rows {
			linalg.Convert(row, noise.Row(j))
			visit(row)
		}
	}
	return nil
}

// synthesise stores the atoms of each component of x. They may overlap.
func (b *modeBasis) synthesise(atoms, x []float32) { b.transform(atoms, x, b.trends, b.axis) }

// analyse is the adjoint of synthesise.
func (b *modeBasis) analyse(x, atoms []float32) {
	b.transform(x, atoms, transpose(b.trends), transpose(b.axis))
}

// transform stores Σ_t mixing_kt · axisᵀ·src_t·axis in image k of each group of dst, which may be src.
func (b *modeBasis) transform(dst, src []float32, mixing, axis matrix) {
	size, length := axis.Rows, mixing.Rows*b.area
	parallel.For(b.threads, len(src)/length, func(_, i int) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		half := w.Mul(linalg.AsMat(src[i*length:], length/size, size), axis)
		half = w.Mul(mixing, linalg.AsMat(half.Data, mixing.Rows, b.area))
		for k := range mixing.Rows {
			linalg.MulTA(linalg.AsMat(dst[i*length+k*b.area:], size, size), axis, linalg.AsMat(half.Row(k), size, size))
		}
	})
}

// orthogonalise returns the unit lower-triangular matrix that applies Gram–Schmidt to functions with the
// given Gram matrix, whose diagonal is first raised by ridge times its first element.
func orthogonalise(gram linalg.Mat[float64], ridge float64) (matrix, error) {
	factor, inverse := gram.Clone(), gram.Clone()
	for j := range gram.Rows {
		factor.Row(j)[j] += ridge * gram.At(0, 0)
	}
	if !linalg.Cholesky(factor) {
		return matrix{}, errors.New("the Hessian of χ² is not positive definite; check the stars' noise and gain")
	}
	linalg.InvertLower(inverse, factor)
	for j := range gram.Rows {
		linalg.Scale(inverse.Row(j), factor.At(j, j), inverse.Row(j))
	}
	return linalg.ToFloat32(inverse), nil
}

func transpose(a matrix) matrix {
	transposed := linalg.NewMat[float32](a.Cols, a.Rows)
	linalg.Transpose(transposed, a)
	return transposed
}

func newIdentity(n int) matrix {
	identity := linalg.NewMat[float32](n, n)
	for i := range n {
		identity.Set(i, i, 1)
	}
	return identity
}
