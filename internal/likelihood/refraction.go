package likelihood

import (
	"context"
	"math"
	"math/cmplx"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/robust"
)

// Measurement is a vector in field axes, as x + iy, with the standard error of each component.
// A Sigma of +Inf means that the stars give no information.
type Measurement struct {
	Value complex128
	Sigma float64
}

// ChiSquared returns the squared distance of z from the measurement, in standard errors.
func (m Measurement) ChiSquared(z complex128) float64 {
	return (square(real(z-m.Value)) + square(imag(z-m.Value))) / square(m.Sigma)
}

// RefractionEvidence is what the stars show of the refraction R, which shifts each wavelength by R·D(λ).
type RefractionEvidence struct {
	// Offsets measures R: a star lies R·mean(D) from a position that does not depend on its colour.
	// It measures 0 if the catalogue's positions follow each star's own light.
	Offsets Measurement
	// Elongation measures R², as a complex number: a star's second moments gain R·Rᵀ·variance(D).
	Elongation Measurement
	// Skewness measures R³ in the same way, from the third moments. It is weak, but tells R from −R.
	Skewness Measurement
}

// minTrendStars is the number of stars below which the scatter about a trend with colour is unreliable.
const minTrendStars = 20

// computeDispersionMoment returns a central moment of D(λ) under the SED of source k.
func (d *Dataset) computeDispersionMoment(k int, grid forward.ModelGrid, order float64) float64 {
	mean := d.Spectra.average(k, grid.Dispersion)
	return d.Spectra.average(k, func(nm float64) float64 { return math.Pow(grid.Dispersion(nm)-mean, order) })
}

// fitTrend returns the slope of a vector against a scalar over the used stars. variances may be nil.
func fitTrend(stars Stars, variances []float64, observe func(k int, s *StarState) (float64, complex128)) Measurement {
	var x, yReal, yImag []float64
	for _, k := range stars.Used() {
		regressor, y := observe(k, &stars[k])
		x, yReal, yImag = append(x, regressor), append(yReal, real(y)), append(yImag, imag(y))
	}
	if len(x) < minTrendStars {
		return Measurement{Sigma: math.Inf(1)}
	}
	slopeReal, sigmaReal := robust.FitSlope(x, yReal, variances)
	slopeImag, sigmaImag := robust.FitSlope(x, yImag, variances)
	return Measurement{complex(slopeReal, slopeImag), max(math.Hypot(sigmaReal, sigmaImag)/math.Sqrt2, 1e-9)}
}

// toFieldAxes returns a vector of source k's stamp in field axes.
func (d *Dataset) toFieldAxes(k int, z complex128) complex128 {
	return complex(d.Sources[k].Orientation.ApplyInverse(real(z), imag(z)))
}

// MeasureOffsets returns the evidence of the stars' present centres alone.
func MeasureOffsets(d *Dataset, state State) RefractionEvidence {
	grid := state.Instrument.Grid
	offsets := fitTrend(state.Stars.excludeUnknownColours(), nil, func(k int, s *StarState) (float64, complex128) {
		centre, phase := s.Centre(), d.Sources[k].phase()
		return d.Spectra.average(k, grid.Dispersion), d.toFieldAxes(k, complex(centre[0]-phase[0], centre[1]-phase[1]))
	})
	offsets.Value += complex(grid.RefractionPx[0], grid.RefractionPx[1])
	return RefractionEvidence{Offsets: offsets, Elongation: Measurement{Sigma: math.Inf(1)}, Skewness: Measurement{Sigma: math.Inf(1)}}
}

// MeasureRefraction refits the stars to the PSF without its own change with wavelength, which would absorb
// an error in the refraction. What then changes with their colours is the error. The trends
// have free intercepts, so nothing that the stars share, such as the optics' ellipticity, affects them.
func MeasureRefraction(ctx context.Context, d *Dataset, state State) (RefractionEvidence, error) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	grid, images := state.Instrument.Grid, state.Synthesise(w)
	for i, all := range images {
		weights := linalg.ToFloat32(state.Instrument.PlaneWeights([]float64{grid.ReferenceNM}, all.Planes))
		images[i] = forward.NewBasisImages(w, all.Offset, all.Count, 1, all.Size)
		for j := range all.Count {
			linalg.Mul(images[i].Images.View(j, 0, 1, all.Images.Cols), weights, all.Images.View(j*all.Planes, 0, all.Planes, all.Images.Cols))
		}
	}
	psf, present := d.NewOperator(state.Instrument, state.Fourier).Apply(w, images...), complex(grid.RefractionPx[0], grid.RefractionPx[1])
	direction := cmplx.Rect(1, cmplx.Phase(present))
	// The skewness takes the index of the colour error, which would absorb part of the trends.
	const skewness = colour
	modes := computeShapeModes(d, state.Fourier, psf)
	for g, orientation := range d.Orientations {
		x, y := orientation.Apply(real(direction), imag(direction))
		modes[g][skewness-colour] = computeSkewnessMode(w, state.Fourier, state.Fourier.Matrix(psf[g].Row(0)), x, y)
	}
	state.Stars, state.Noise.FixedCentres, state.Noise.priorVariance[skewness] = state.Stars.excludeUnknownColours(), false, 0
	state.Noise.ResetCentrePrior(d)
	err := mapReduceStars(ctx, d, &state, nil, psf, state.Stars.Used(), func(b *starSolver, _, k int, psf matrix) {
		star, source := &state.Stars[k], &d.Sources[k]
		star.nuisance[skewness] = 0
		if b.fit(k, star, psf, modes[source.Group], false) {
			b.estimateNuisance(&star.Residuals, star)
		} else {
			star.RobustWeight = 0
		}
	})
	variances := func(e int) []float64 {
		return state.Stars.Collect(func(_ int, s *StarState) float64 { return float64(s.Residuals.variance[e]) })
	}
	evidence := MeasureOffsets(d, state)
	evidence.Elongation = fitTrend(state.Stars, variances(shear1), func(k int, s *StarState) (float64, complex128) {
		// A shear adds σ²·shear to the second moments (xx − yy)/2 + i·xy. Its square root rotates as a vector.
		shear := complex(float64(s.Residuals.estimate[shear1]), float64(s.Residuals.estimate[shear2]))
		root := d.toFieldAxes(k, cmplx.Sqrt(shear))
		return d.computeDispersionMoment(k, grid, 2) / (2 * square(d.FWHMPx/fwhmPerSigma)), root * root
	})
	evidence.Elongation.Value += present * present
	evidence.Skewness = fitTrend(state.Stars, variances(skewness), func(k int, s *StarState) (float64, complex128) {
		return d.computeDispersionMoment(k, grid, 3), complex(float64(s.Residuals.estimate[skewness]), 0) * direction * direction * direction
	})
	evidence.Skewness.Value += present * present * present
	evidence.Skewness.Sigma *= math.Sqrt2 // only one component was measured
	return evidence, err
}

// computeSkewnessMode returns −(u·∇)³ψ/6, the change in an image ψ per unit of third moment along u = (x, y).
func computeSkewnessMode(w *linalg.Workspace, grid forward.FourierGrid, image matrix, x, y float64) matrix {
	mode, alongX, alongY := w.Clone(image), w.Clone(image), w.Clone(image)
	for order := 1.0; order <= 3; order++ {
		grid.Differentiate(alongX, mode, false)
		grid.Differentiate(alongY, mode, true)
		linalg.Combine(mode.Data, float32(-x/order), alongX.Data, float32(-y/order), alongY.Data)
	}
	return mode
}

// SetRefraction replaces the instrument's refraction, and moves the stars' centres so that their light stays in place.
func SetRefraction(d *Dataset, state State, refractionPx [2]float64) State {
	grid := &state.Instrument.Grid
	state.Stars = slices.Clone(state.Stars)
	for k := range state.Stars {
		x, y := d.Sources[k].Orientation.Apply(refractionPx[0]-grid.RefractionPx[0], refractionPx[1]-grid.RefractionPx[1])
		dispersion := d.Spectra.average(k, grid.Dispersion)
		state.Stars[k].priorCentre[0] -= x * dispersion
		state.Stars[k].priorCentre[1] -= y * dispersion
	}
	grid.RefractionPx = refractionPx
	return state
}
