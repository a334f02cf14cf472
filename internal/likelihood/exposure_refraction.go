package likelihood

import (
	"math/cmplx"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
)

// exposureRefraction applies the refraction of each star's own exposure. With S_v its shift at wavelength v,
// a star of photon fractions β has the coefficients
//
//	Σ_v β_v F_v + Σ_v β_v (S_v − 1) F_v.
//
// The first sum is the ordinary one. In the second, the unrefracted PSF F_v is linear in the dispersion to
// high accuracy, and so follows from its first two colours. The cost does not depend on the number of exposures.
type exposureRefraction struct {
	data        *Dataset
	state       *State
	dispersions []float64 // by wavelength
	// lines holds, for each of the two colours, its factor in F_v.
	lines [2][]float64
}

// newExposureRefraction returns nil if the exposures have no refraction of their own.
func newExposureRefraction(d *Dataset, s *State) *exposureRefraction {
	if s.ExposureRefractionPx == nil {
		return nil
	}
	r := &exposureRefraction{data: d, state: s}
	for _, nm := range d.Spectra.WavelengthNM {
		r.dispersions = append(r.dispersions, s.Instrument.Grid.Dispersion(nm))
	}
	// The mean SED sums to 1 and the second colour to 0. Stars of one colour leave F_v constant.
	r.lines = [2][]float64{slices.Repeat([]float64{1}, len(r.dispersions)), make([]float64, len(r.dispersions))}
	if colours := d.Spectra.Colours; colours.Rows > 1 {
		linalg.AddScalar(r.lines[1], -linalg.Dot(colours.Row(0), r.dispersions), r.dispersions)
		linalg.Scale(r.lines[1], 1/linalg.Dot(colours.Row(1), r.dispersions), r.lines[1])
	}
	return r
}

// apply adds the second sum to rows, one for each source of the batch. psf has a row for each (function of span, colour),
// and values holds every function's value by source. With adjoint, it adds the adjoint of that, applied to rows, to psf.
func (r *exposureRefraction) apply(rows, psf, values matrix, span Span, batch []int, adjoint bool) {
	if r == nil {
		return
	}
	w, d, grid := linalg.AcquireWorkspace(), r.data, r.state.Fourier
	defer w.Release()
	functions, images := w.Mat[float32](len(batch), span.Count), w.Mat[float32](len(batch), rows.Cols)
	for i, k := range batch {
		copy(functions.Row(i), values.Row(k)[span.Offset:])
	}
	colourCount := d.Spectra.Colours.Rows
	for q := range min(colourCount, len(r.lines)) {
		colour := matrix{Rows: span.Count, Cols: psf.Cols, Stride: colourCount * psf.Stride, Data: psf.Data[q*psf.Stride:]}
		dst, src := images, rows
		if adjoint {
			images.Zero()
		} else {
			forward.Multiply(d.Threads, linalg.Mul, images, functions, colour)
			dst, src = rows, images
		}
		parallel.For(d.Threads, len(batch), func(_, i int) {
			w := linalg.AcquireWorkspace()
			defer w.Release()
			grid.AddConvolved(grid.Matrix(dst.Row(i)), grid.Matrix(src.Row(i)), r.computeKernel(w, batch[i], q), adjoint)
		})
		if adjoint {
			forward.Multiply(d.Threads, linalg.MulAddTA, colour, functions, images)
		}
	}
}

// computeKernel returns Σ_v β_v·lines_qv·(S_v − 1) for source k.
func (r *exposureRefraction) computeKernel(w *linalg.Workspace, k, q int) matrix {
	d, grid, last := r.data, r.state.Fourier, len(r.dispersions)
	x, y := r.state.getExposureRefractionPx(d, k)
	offsets, weights := make([][2]float64, last+1), make([]float64, last+1)
	for colour := range d.Spectra.Colours.Rows {
		linalg.Axpy(weights[:last], float64(d.Spectra.factors.At(k, colour)), d.Spectra.Colours.Row(colour))
	}
	for v, dispersion := range r.dispersions {
		offsets[v] = [2]float64{x * dispersion, y * dispersion}
		weights[v] *= r.lines[q][v]
		weights[last] -= weights[v]
	}
	kernel := w.Mat[float32](grid.Size, grid.Size)
	grid.ComputeShifts(kernel, offsets, weights)
	return kernel
}

// getExposureRefractionPx returns the refraction of the exposure of source k, in its chip's axes.
func (s *State) getExposureRefractionPx(d *Dataset, k int) (x, y float64) {
	if s.ExposureRefractionPx == nil {
		return 0, 0
	}
	refractionPx := s.ExposureRefractionPx[d.Covariates[k].Exposure-1]
	return d.Orientations[d.Sources[k].Group].Apply(refractionPx[0], refractionPx[1])
}

// SetExposureRefraction replaces the exposures' refraction, and moves the stars' centres so that their light stays in place.
func SetExposureRefraction(d *Dataset, old State, refractionPx [][2]float64) State {
	s := old
	s.Stars, s.ExposureRefractionPx = slices.Clone(s.Stars), refractionPx
	for k := range s.Stars {
		oldX, oldY := old.getExposureRefractionPx(d, k)
		x, y := s.getExposureRefractionPx(d, k)
		dispersion := d.Spectra.average(k, s.Instrument.Grid.Dispersion)
		s.Stars[k].priorCentre[0] -= (x - oldX) * dispersion
		s.Stars[k].priorCentre[1] -= (y - oldY) * dispersion
	}
	return s
}

// MeasureExposureShears returns, for each exposure, the median of its used stars' own shears, and that of the shears that a
// refraction of the given size would add to them. Both are in field axes, and NaN for an exposure without used stars.
func MeasureExposureShears(d *Dataset, s State, refractionPx [][2]float64) (measured, predicted []complex128) {
	shears, variances := make([][2][]float64, len(refractionPx)), make([][]float64, len(refractionPx))
	grid := s.Instrument.Grid
	for _, k := range s.Stars.Used() {
		e, estimate := d.Covariates[k].Exposure-1, s.Stars[k].Residuals.estimate
		// The square root of a shear rotates as a vector.
		root := cmplx.Sqrt(complex(float64(estimate[shear1]), float64(estimate[shear2])))
		root = complex(d.Orientations[d.Sources[k].Group].ApplyInverse(real(root), imag(root)))
		shears[e][0], shears[e][1] = append(shears[e][0], real(root*root)), append(shears[e][1], imag(root*root))
		mean := d.Spectra.average(k, grid.Dispersion)
		variances[e] = append(variances[e], d.Spectra.average(k, func(nm float64) float64 { return square(grid.Dispersion(nm) - mean) }))
	}
	for e, r := range refractionPx {
		z := complex(r[0], r[1])
		measured = append(measured, complex(robust.Median(shears[e][0]), robust.Median(shears[e][1])))
		predicted = append(predicted, z*z*complex(robust.Median(variances[e])/(2*square(d.FWHMPx/fwhmPerSigma)), 0))
	}
	return measured, predicted
}
