package sim

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Seeing describes a long exposure through Kolmogorov turbulence, whose width goes as λ^−0.2.
type Seeing struct {
	FWHMArcsec  float64 // in the middle of the band
	SizeScatter float64 // relative rms of the width over the field
	Shear       float64 // rms of each component over the field
	Cycles      float64 // as in Aberrations
	// ZenithDeg sets the strength of refraction, and ParallacticDeg its direction: from north through
	// east on a Mosaic, whose stars then carry the pointing, and otherwise from +x towards +y.
	ZenithDeg, ParallacticDeg float64
	Turbulence                Turbulence
	Coadd                     Coadd
}

// samplesPerFWHM puts the frame's Nyquist frequency where the transfer function is 2e-8.
const samplesPerFWHM = 5

type atmosphere struct {
	Seeing
	smooth           [3]smoothField // of the logarithm of the width, and of the two shears
	rough            [3]roughField  // likewise
	inputs           []coaddInput
	transform        fourier
	middleNM, arcsec float64 // arcsec is a pixel
	zenithX, zenithY float64
	// The optics add a geometric blur, of pixelsPerNM for each nm of defocus. With the fixed aberrations, a
	// chip's height changes the size and the ellipticity to first order.
	pixelsPerNM, defocusNM, astigmatismNM float64
}

func newAtmosphere(t *Telescope, width int) *atmosphere {
	const defaultDiameterM = 4
	s := &t.setup
	a := &atmosphere{
		Seeing: s.Seeing, transform: newFourier(width, width-1), middleNM: (s.Band.MinNM + s.Band.MaxNM) / 2, arcsec: s.Detector.PixelScaleArcsec,
		inputs: s.Seeing.Coadd.drawInputs(t.random(coaddStream, 0)), defocusNM: 2 * s.Mosaic.HeightNM, astigmatismNM: 2 * s.Mosaic.HeightNM,
	}
	// The slope of Noll's term 4 has an rms of 4√3/D along each axis.
	a.pixelsPerNM = 4e-9 * math.Sqrt(3) / cmp.Or(s.Pupil.DiameterM, defaultDiameterM) * arcsecPerRadian / a.arcsec
	a.zenithX, a.zenithY = t.plane.findZenith(s.Seeing.ParallacticDeg)
	static, changing := t.random(opticsStream, 0), t.random(turbulenceStream, 0)
	for i := range a.smooth {
		a.smooth[i] = newSmoothField(static, s.Seeing.Cycles)
		a.rough[i] = newRoughField(changing, s.Seeing.Turbulence, t.plane.sidePixels)
	}
	return a
}

func (a *atmosphere) computePlacement(wavelengthNM float64) placement {
	shift := (refractivity(wavelengthNM) - refractivity(a.middleNM)) * math.Tan(a.ZenithDeg*math.Pi/180) * arcsecPerRadian / a.arcsec
	return placement{a.FWHMArcsec / a.arcsec / samplesPerFWHM * math.Pow(wavelengthNM/a.middleNM, -0.2), shift * a.zenithX, shift * a.zenithY}
}

// refractivity is n − 1 of dry air by Edlén's formula, thinned to a mountain top.
func refractivity(wavelengthNM float64) float64 {
	const density = 0.75
	k2 := 1e6 / (wavelengthNM * wavelengthNM)
	return density * 1e-6 * (64.328 + 29498.1/(146-k2) + 255.4/(41-k2))
}

// at transforms exp(−3.442 (λf/r₀)^(5/3)), where the FWHM is 0.9759 λ/r₀. The frame is in the chip's
// axes. All wavelengths share it, so the blur of the optics scales with the seeing's λ^−0.2.
func (a *atmosphere) at(w *linalg.Workspace, at site, _ []float64) func(int) linalg.Mat[float32] {
	m, n := a.transform.m, a.transform.n
	var local [3]float64
	for i, rms := range [][2]float64{{a.SizeScatter, a.Turbulence.Size}, {a.Shear, a.Turbulence.Shear}, {a.Shear, a.Turbulence.Shear}} {
		local[i] = rms[0]*a.smooth[i].at(at.u, at.v) + rms[1]*a.rough[i].at(at.u, at.v)
	}
	// blur takes a cell of the frame's spectrum to 2πσf, along the principal axes of the optics' Gaussian.
	perCell := 2 * math.Pi * a.pixelsPerNM / (float64(m) * a.computePlacement(a.middleNM).step)
	defocus, astigmatism := a.defocusNM+at.defocusNM, a.astigmatismNM/math.Sqrt2
	blur := linearMap{{perCell * (defocus + astigmatism), 0}, {0, perCell * (defocus - astigmatism)}}.times(newRotation(0.5))
	inputs := slices.DeleteFunc(slices.Clone(a.inputs), func(in coaddInput) bool { return !in.covers(at) })

	scratch := a.transform.scratch(w)
	re, im := scratch.input()
	clear(re)
	clear(im)
	for _, in := range inputs {
		scale := samplesPerFWHM * math.Exp(local[0]+in.logWidth) / 0.9759 / float64(m)
		g1, g2 := local[1]+in.g1, local[2]+in.g2
		for cell := range len(re)/2 + 1 {
			kx, ky := at.toPixels.applyTransposed(float64(cell%n-n/2), float64(cell/n-n/2))
			bx, by := blur.apply(kx, ky)
			fx, fy := linearMap{{1 + g1, g2}, {g2, 1 - g1}}.apply(scale*kx, scale*ky)
			exponent := min(3.442*math.Exp(5.0/6*math.Log(fx*fx+fy*fy))+(bx*bx+by*by)/2, 40) // the cap keeps float32 normal
			re[cell] += float32(math.Exp(-exponent) / float64(m*m*len(inputs)))
			re[len(re)-1-cell] = re[cell]
		}
	}
	image, _ := a.transform.apply(scratch)
	return func(int) linalg.Mat[float32] { return linalg.AsMat(image, m, m) }
}
