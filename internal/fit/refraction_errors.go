package fit

import (
	"math"
	"math/cmplx"

	"github.com/lambdarca/lrca/internal/compress"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

// computeDeviations returns one standard deviation of the posterior along its mode and across it, by Laplace's approximation.
func (r refractionPosterior) computeDeviations(mode complex128) (deviationsPx [2]complex128) {
	const step, maxFraction = 0.01, 0.5 // of the mode
	for i, move := range [2]complex128{mode, 1i * mode} {
		curvature := (r.computeCost(mode+step*move) + r.computeCost(mode-step*move) - 2*r.computeCost(mode)) / (2 * step * step)
		if mode != 0 && curvature > 0 {
			deviationsPx[i] = move * complex(min(1/math.Sqrt(curvature), maxFraction), 0)
		}
	}
	return deviationsPx
}

// listRefractionBlocks returns the error that the refraction's own gives to the mean PSF ψ. A change δ of the refraction R shifts each
// wavelength, and the fit keeps the mean star as it is. For that star's mean and variance of the dispersion D,
//
//	δψ(λ) = −(D(λ) − mean)·δ·∇ψ − variance·(R·∇)(δ·∇)ψ.
func listRefractionBlocks(p *problem, it iterate, psf compress.Components) []covariance.Block {
	const planeCount = 3
	grid := it.Instrument.Grid
	if it.refractionErrorsPx == [2]complex128{} || p.RefractionPx != nil || it.ExposureRefractionPx != nil {
		return nil
	}
	var mean, variance float64
	for v, nm := range p.data.Spectra.WavelengthNM {
		mean += p.data.Spectra.Colours.At(0, v) * grid.Dispersion(nm)
		variance += p.data.Spectra.Colours.At(0, v) * grid.Dispersion(nm) * grid.Dispersion(nm)
	}
	variance -= mean * mean
	size, planeLen := findCoreSize(p, grid), grid.Size*grid.Size
	planes := forward.ResizePlanes(linalg.AsMat(psf.Images.Row(0), psf.Images.Cols/planeLen, planeLen), size)
	planes = linalg.Heap.Mul(linalg.ToFloat32(spectral.Resample(planes.Rows, planeCount)), planes)
	images, derivative := linalg.NewMat[float32](len(it.refractionErrorsPx), len(planes.Data)), forward.NewDerivativeMatrix(size)
	for plane, t := range spectral.Knots(planeCount) {
		nm := it.Instrument.Band.WavelengthNM(t)
		differentiate := func(image forward.Matrix, alongPx complex128) forward.Matrix {
			along, slope := alongPx/cmplx.Rect(grid.StepPx*grid.Dilation(nm), 0), linalg.Heap.Mul(image, derivative)
			linalg.Combine(slope.Data, float32(real(along)), slope.Data, float32(imag(along)), linalg.Heap.MulTA(derivative, image).Data)
			return slope
		}
		for i, errorPx := range it.refractionErrorsPx {
			shift := differentiate(linalg.AsMat(planes.Row(plane), size, size), errorPx)
			elongation := differentiate(shift, complex(grid.RefractionPx[0], grid.RefractionPx[1]))
			linalg.Combine(images.Row(i)[plane*size*size:][:size*size], float32(mean-grid.Dispersion(nm)), shift.Data, float32(-variance), elongation.Data)
		}
	}
	constant := linalg.NewMat[float64](1, psf.Alpha.Cols)
	constant.Data[0] = 1
	return []covariance.Block{covariance.NewImageBlock(constant, images, size)}
}
