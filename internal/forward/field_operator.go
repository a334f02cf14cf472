package forward

import (
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// BasisImages holds, for Count basis functions from index Offset on, each one's planes on the model grid.
type BasisImages struct {
	Offset, Count, Planes int
	Size                  int    // images smaller than the model grid are its centre
	Images                Matrix // (function, plane) × sample
}

// NewBasisImages allocates images in w.
func NewBasisImages(w *linalg.Workspace, offset, count, planes, size int) BasisImages {
	return BasisImages{offset, count, planes, size, w.Mat[float32](count*planes, size*size)}
}

// ByFunction views the images with one row per function.
func (b BasisImages) ByFunction() Matrix {
	return linalg.AsMat(b.Images.Data, b.Count, b.Planes*b.Images.Cols)
}

// SelectFunction returns the planes of basis function j in each of the images that have it.
func SelectFunction(images []BasisImages, j int) (planes []Matrix) {
	for _, b := range images {
		if b.Offset <= j && j < b.Offset+b.Count {
			planes = append(planes, b.Images.View((j-b.Offset)*b.Planes, 0, b.Planes, b.Images.Cols))
		}
	}
	return planes
}

// CountFunctions returns the number of basis functions that the images span.
func CountFunctions(images []BasisImages) (count int) {
	for _, b := range images {
		count = max(count, b.Offset+b.Count)
	}
	return count
}

// FourierCoefficients holds, for each chip orientation, a row for each (basis function, spectrum).
// A star's coefficients are the sum of the rows, each times the star's factor of both.
type FourierCoefficients []Matrix

// FieldOperator applies an Operator to every basis function, for each chip orientation. It is immutable.
type FieldOperator struct {
	Grid      FourierGrid
	spectra   Matrix
	operators []*Operator // nil for an orientation that is a permutation of an earlier one
	copies    []orientationCopy
	threads   int
}

// orientationCopy says that orientation to has the coefficients of orientation from, permuted.
type orientationCopy struct {
	from, to int
	permutation
}

// NewFieldOperator returns the operator for spectra, which has one row per spectrum and one column per wavelength.
func NewFieldOperator(in Instrument, grid FourierGrid, wavelengthNM []float64, spectra linalg.Mat[float64], orientations []Orientation, threads int) *FieldOperator {
	// The preconditioner covers only a disc of frequencies, so the grid's corners are left empty.
	transfer, half := grid.Transfer(in.Detector), grid.Size/2
	for i := range transfer {
		if x, y := float64(i%half)+0.5, float64(i/grid.Size%half)+0.5; x*x+y*y > float64(half*half) {
			transfer[i] = 0
		}
	}
	op := &FieldOperator{Grid: grid, spectra: linalg.ToFloat32(spectra), operators: make([]*Operator, len(orientations)), threads: threads}
	var originals []int
	for g, orientation := range orientations {
		var p permutation
		index := slices.IndexFunc(originals, func(from int) (ok bool) {
			p, ok = findPermutation(orientations[from], orientation)
			return ok && (!p.transposed || in.Detector.CouplingX == in.Detector.CouplingY)
		})
		if index < 0 {
			originals = append(originals, g)
		} else {
			op.copies = append(op.copies, orientationCopy{originals[index], g, p})
		}
	}
	parallel.For(threads, len(originals), func(_, i int) {
		op.operators[originals[i]] = NewOperator(in, grid, transfer, orientations[originals[i]], wavelengthNM)
	})
	return op
}

// Apply returns the coefficients of the sum of the images, allocated in w.
func (op *FieldOperator) Apply(w *linalg.Workspace, images ...BasisImages) FourierCoefficients {
	count, rows := CountFunctions(images), op.spectra.Rows
	dst := make(FourierCoefficients, len(op.operators))
	for g := range dst {
		dst[g] = w.Mat[float32](count*rows, op.Grid.Len())
	}
	parallel.For(op.threads, count, func(_, j int) {
		for g, operator := range op.operators {
			if operator != nil {
				operator.Apply(dst[g].View(j*rows, 0, rows, op.Grid.Len()), op.spectra, SelectFunction(images, j)...)
			}
		}
		for _, c := range op.copies {
			for i := j * rows; i < (j+1)*rows; i++ {
				c.apply(op.Grid.Matrix(dst[c.to].Row(i)), op.Grid.Matrix(dst[c.from].Row(i)))
			}
		}
	})
	return dst
}

// Adjoint overwrites the images with the adjoint of Apply, applied to src.
func (op *FieldOperator) Adjoint(src FourierCoefficients, images ...BasisImages) {
	rows := op.spectra.Rows
	parallel.For(op.threads, CountFunctions(images), func(_, j int) {
		planes := SelectFunction(images, j)
		for _, p := range planes {
			p.Zero()
		}
		w := linalg.AcquireWorkspace()
		defer w.Release()
		sum, permuted := w.Mat[float32](rows, op.Grid.Len()), op.Grid.Matrix(w.Slice[float32](op.Grid.Len()))
		for g, operator := range op.operators {
			if operator == nil {
				continue
			}
			linalg.Copy(sum, src[g].View(j*rows, 0, rows, op.Grid.Len()))
			for _, c := range op.copies {
				for q := 0; q < rows && c.from == g; q++ {
					c.invert().apply(permuted, op.Grid.Matrix(src[c.to].Row(j*rows+q)))
					linalg.Add(sum.Row(q), sum.Row(q), permuted.Data)
				}
			}
			operator.AddAdjoint(sum, op.spectra, planes...)
		}
	})
}

// Multiply shares one of linalg's products between threads, by the columns of dst and b.
func Multiply(threads int, product func(dst, a, b Matrix), dst, a, b Matrix) {
	const columnsPerTask = 256
	parallel.For(threads, (b.Cols+columnsPerTask-1)/columnsPerTask, func(_, i int) {
		first := i * columnsPerTask
		width := min(columnsPerTask, b.Cols-first)
		product(dst.View(0, first, dst.Rows, width), a, b.View(0, first, b.Rows, width))
	})
}
