package forward

import (
	"math"
	"slices"
	"sync"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

// Instrument holds the parameters on which the forward model depends nonlinearly.
type Instrument struct {
	Grid     ModelGrid
	Detector Detector
	Band     spectral.Band
	// RefractsByExposure says that each exposure of a series adds its own refraction to the grid's.
	RefractsByExposure bool
}

// PlaneWeights returns, for each wavelength, the interpolation weights of planeCount planes at spectral.Knots.
func (in Instrument) PlaneWeights(wavelengthNM []float64, planeCount int) linalg.Mat[float64] {
	weights, knots := linalg.NewMat[float64](len(wavelengthNM), planeCount), spectral.Knots(planeCount)
	for v, nm := range wavelengthNM {
		spectral.Lagrange(weights.Row(v), knots, in.Band.T(nm))
	}
	return weights
}

// Operator is the linear map from a PSF's planes on the model grid to the Fourier
// coefficients of its detected image, for one chip orientation and a set of wavelengths:
//
//	coefficients_q = Transfer · Σ_v spectra_qv S_v R Σ_p w_p(λ_v) plane_p
//
// It is immutable, and safe for concurrent use.
type Operator struct {
	instrument   Instrument
	grid         FourierGrid
	transfer     []float32
	orientation  Orientation
	rotations    *sync.Map // *Rotation by the side of the planes
	wavelengthNM []float64
	projections  []projection
	weights      sync.Map // w_p(λ_v) by plane count
}

// NewOperator returns the operator at the given wavelengths. transfer is grid.Transfer of the
// detector, or a variant of it, and must not change afterwards.
func NewOperator(in Instrument, grid FourierGrid, transfer []float32, o Orientation, wavelengthNM []float64) *Operator {
	op := Operator{instrument: in, grid: grid, transfer: transfer, orientation: o, rotations: new(sync.Map)}
	return op.WithWavelengths(wavelengthNM)
}

// WithWavelengths returns the operator at other wavelengths. It shares op's rotations.
func (op *Operator) WithWavelengths(wavelengthNM []float64) *Operator {
	other := &Operator{instrument: op.instrument, grid: op.grid, transfer: op.transfer, orientation: op.orientation, rotations: op.rotations}
	other.wavelengthNM = slices.Clone(wavelengthNM)
	for _, nm := range wavelengthNM {
		other.projections = append(other.projections, op.grid.newProjection(op.instrument.Grid.Rotated(op.orientation), nm))
	}
	return other
}

// loadOrCompute returns the cached value of a key, computing it if there is none.
func loadOrCompute[T any](cache *sync.Map, key int, compute func() T) T {
	value, ok := cache.Load(key)
	if !ok {
		value, _ = cache.LoadOrStore(key, compute())
	}
	return value.(T)
}

// prepare returns the side of the planes, w_p(λ_v), and R, which is nil for a chip along the field's axes.
func (op *Operator) prepare(planes Matrix) (size int, weights Matrix, rotation *Rotation) {
	size = int(math.Sqrt(float64(planes.Cols)))
	weights = loadOrCompute(&op.weights, planes.Rows, func() Matrix {
		return linalg.ToFloat32(op.instrument.PlaneWeights(op.wavelengthNM, planes.Rows))
	})
	if op.orientation != (Orientation{}) {
		rotation = loadOrCompute(op.rotations, size, func() *Rotation { return NewRotation(op.orientation, size) })
	}
	return size, weights, rotation
}

// Apply stores in row q of dst the coefficients of the sum of the PSFs, for row q of
// spectra (spectrum × wavelength). An empty spectra stands for the identity matrix. Each
// PSF has one row per plane; planes smaller than the model grid are its centre.
func (op *Operator) Apply(dst, spectra Matrix, psfs ...Matrix) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	if len(psfs) == 0 {
		dst.Zero()
		return
	}
	monochromatic := dst
	if spectra.Rows > 0 {
		monochromatic = w.Mat[float32](len(op.projections), op.grid.Len())
	}
	op.project(monochromatic, psfs[0])
	for _, planes := range psfs[1:] {
		term := w.Mat[float32](len(op.projections), op.grid.Len())
		op.project(term, planes)
		for v := range term.Rows {
			linalg.Add(monochromatic.Row(v), monochromatic.Row(v), term.Row(v))
		}
	}
	if spectra.Rows > 0 {
		linalg.Mul(dst, spectra, monochromatic)
	}
	linalg.ScaleColumns(dst, dst, op.transfer)
}

// cropRows returns the planes without the rows of samples that lie outside every projection's support, and the number of rows left.
func (op *Operator) cropRows(planes Matrix, size int) (_ Matrix, rowCount int) {
	for i := range op.projections {
		rowCount = max(rowCount, min(op.projections[i].support, size))
	}
	return planes.View(0, (size-rowCount)/2*size, planes.Rows, rowCount*size), rowCount
}

// project stores S_v R Σ_p w_p(λ_v) plane_p in row v of dst.
func (op *Operator) project(dst, planes Matrix) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	size, weights, rotation := op.prepare(planes)
	if rotation != nil {
		planes = w.Clone(planes)
		rotation.Apply(planes, w.Slice[float32](len(planes.Data)))
	}
	images, rowCount := op.cropRows(planes, size)
	if planes.Rows > 1 {
		images = w.Mul(weights, images)
	}
	t, buffer := op.grid.newTransform(w, rowCount, rowCount), w.Slice[float32](rowCount*rowCount)
	for v := range op.projections {
		op.projections[v].apply(&t, op.grid.Matrix(dst.Row(v)), linalg.AsMat(images.Row(min(v, images.Rows-1)), rowCount, size), buffer)
	}
}

// AddAdjoint adds to each of psfs the adjoint of Apply, applied to src.
func (op *Operator) AddAdjoint(src, spectra Matrix, psfs ...Matrix) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	monochromatic := w.Mat[float32](src.Rows, src.Cols)
	linalg.ScaleColumns(monochromatic, src, op.transfer)
	if spectra.Rows > 0 {
		monochromatic = w.MulTA(spectra, monochromatic)
	}
	for _, planes := range psfs {
		size, weights, rotation := op.prepare(planes)
		gradient := planes
		if rotation != nil {
			gradient = w.Mat[float32](planes.Rows, planes.Cols)
			gradient.Zero()
		}
		cropped, rowCount := op.cropRows(gradient, size)
		images, t := w.Mat[float32](weights.Rows, cropped.Cols), op.grid.newTransform(w, rowCount, rowCount)
		for v := range op.projections {
			op.projections[v].applyAdjoint(&t, linalg.AsMat(images.Row(v), rowCount, size), op.grid.Matrix(monochromatic.Row(v)))
		}
		linalg.MulAddTA(cropped, weights, images)
		if rotation != nil {
			rotation.Adjoint(gradient, w.Slice[float32](len(gradient.Data)))
			linalg.Add(planes.Data, planes.Data, gradient.Data)
		}
	}
}
