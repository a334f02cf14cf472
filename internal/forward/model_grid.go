// Package forward is the linear map from a monochromatic PSF to detector
// samples, shared by fitting and drawing:
//
//	planes ─Rotation→ planes ─projection→ coefficients ─Detector→ coefficients ─Sampler→ stamp
//
// A plane is a band-limited image on the ModelGrid, whose spacing scales with wavelength. The
// coefficients are those of an image in detector coordinates on a FourierGrid, where wavelengths
// are summed and the detector acts. Operator composes the steps, and each has an exact adjoint.
package forward

import "math"

// ModelGrid is the grid that atoms live on, and how it lands on the detector at
// each wavelength: S_v of the model. Sample [j][i] holds the flux at
// ((i, j) − (Size−1)/2)·Step(λ) + Shift(λ), in field axes.
type ModelGrid struct {
	Size        int     // samples per side; even
	StepPx      float64 // their spacing at ReferenceNM
	ReferenceNM float64 // 0 for an achromatic model grid
	// Exponent is p in size ∝ λᵖ: 1 for diffraction, −0.2 for seeing.
	Exponent float64
	// RefractionPx scales the shift (ReferenceNM/λ)² − 1, the leading term of
	// the dispersion of air.
	RefractionPx [2]float64
}

// Dilation returns the size of the model grid at a wavelength, relative to that at the reference.
func (f ModelGrid) Dilation(wavelengthNM float64) float64 {
	if f.ReferenceNM == 0 {
		return 1
	}
	return math.Pow(wavelengthNM/f.ReferenceNM, f.Exponent)
}

// Dispersion returns the factor of RefractionPx at a wavelength.
func (f ModelGrid) Dispersion(wavelengthNM float64) float64 {
	if f.ReferenceNM == 0 {
		return 0
	}
	ratio := f.ReferenceNM / wavelengthNM
	return ratio*ratio - 1
}

// Coordinate returns the position of sample i along an axis, in steps from the centre.
func (f ModelGrid) Coordinate(i int) float64 { return float64(i) - float64(f.Size-1)/2 }

// Cutoff returns the highest frequency that the model grid holds at a wavelength, in cycles per pixel.
func (f ModelGrid) Cutoff(wavelengthNM float64) float64 {
	return 0.5 / (f.StepPx * f.Dilation(wavelengthNM))
}

// Rotated returns the model grid as a chip of the given orientation sees it.
func (f ModelGrid) Rotated(o Orientation) ModelGrid {
	f.RefractionPx[0], f.RefractionPx[1] = o.Apply(f.RefractionPx[0], f.RefractionPx[1])
	return f
}

// Refracts reports whether the PSF shifts with wavelength.
func (f ModelGrid) Refracts() bool { return f.RefractionPx != [2]float64{} }

// IsSeeing reports whether the PSF refracts, and its exponent is nearer to seeing's −0.2 than to diffraction's 1.
func (in Instrument) IsSeeing() bool {
	return (in.Grid.Refracts() || in.RefractsByExposure) && in.Grid.Exponent < 0.4
}
