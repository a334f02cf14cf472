package sim

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

const arcsecPerRadian = 180 * 3600 / math.Pi

// diffraction is the light of a telescope in space: |FT(A·exp(2πi W/λ))|², with
// a kernel exp(−2πi u·x), at steps of λ/2D.
type diffraction struct {
	n         int // cells across the pupil
	mask      []float32
	maps      linalg.Mat[float32]
	terms     []smoothField
	transform fourier
	norm      float32 // makes the image sum to 1
	stepPerNM float64
}

func newDiffraction(s *Setup, terms []smoothField, n int) *diffraction {
	mask := s.Pupil.Mask(n)
	return &diffraction{
		n: n, mask: mask, maps: zernikeMaps(len(terms), mask, n), terms: terms, transform: newFourier(2*n, n),
		norm: 1 / (float32(4*n*n) * linalg.Dot(mask, mask)), stepPerNM: nyquistPerNM(s),
	}
}

// nyquistPerNM is λ/2D in pixels, for λ = 1 nm.
func nyquistPerNM(s *Setup) float64 {
	return 0.5e-9 / s.Pupil.DiameterM * arcsecPerRadian / s.Detector.PixelScaleArcsec
}

func (d *diffraction) computePlacement(wavelengthNM float64) placement {
	return placement{step: d.stepPerNM * wavelengthNM}
}

// at returns the images in the axes of a chip that is turned by a multiple of 90°.
func (d *diffraction) at(w *linalg.Workspace, at site, wavelengthNM []float64) func(int) linalg.Mat[float32] {
	images := d.interpolate(w, at, wavelengthNM)
	if at.toPixels == identity {
		return images
	}
	m := 2 * d.n
	turned := w.Mat[float32](m, m)
	return func(i int) linalg.Mat[float32] {
		for sample, value := range images(i).Data {
			x, y := at.toPixels.apply(float64(sample%m-d.n), float64(sample/m-d.n))
			turned.Set((int(y)+d.n)%m, (int(x)+d.n)%m, value)
		}
		return turned
	}
}

// interpolate computes the image at a few wavenumbers and interpolates between them, if
// that is less work than computing it at each wavelength.
func (d *diffraction) interpolate(w *linalg.Workspace, at site, wavelengthNM []float64) func(int) linalg.Mat[float32] {
	wavefront := w.Mat[float32](1, d.n*d.n).Data
	clear(wavefront)
	for i := range d.terms {
		linalg.Axpy(wavefront, float32(d.terms[i].at(at.u, at.v)), d.maps.Row(i))
	}
	if at.defocusNM != 0 {
		linalg.Axpy(wavefront, float32(at.defocusNM), d.maps.Row(0))
	}
	scratch, image := d.transform.scratch(w), w.Mat[float32](2*d.n, 2*d.n)
	blue, red := 1/wavelengthNM[0], 1/wavelengthNM[len(wavelengthNM)-1]
	lowest, highest := linalg.Bounds(wavefront)
	knots := chebyshevKnots(red, blue, 2*math.Pi*float64(highest-lowest))
	if len(knots) >= len(wavelengthNM) {
		return func(i int) linalg.Mat[float32] {
			d.image(image.Data, scratch, wavefront, 1/wavelengthNM[i])
			return image
		}
	}
	images, weights := w.Mat[float32](len(knots), len(image.Data)), w.Mat[float32](1, len(knots))
	for k, wavenumber := range knots {
		d.image(images.Row(k), scratch, wavefront, wavenumber)
	}
	return func(i int) linalg.Mat[float32] {
		for k, knot := range knots {
			weight := 1.0
			for _, other := range knots {
				if other != knot {
					weight *= (1/wavelengthNM[i] - other) / (knot - other)
				}
			}
			weights.Data[k] = float32(weight)
		}
		linalg.Mul(linalg.AsMat(image.Data, 1, images.Cols), weights, images)
		return image
	}
}

// chebyshevKnots returns enough points of [a, b] to interpolate exp(i·rate·x) to
// 1e-4. Only the pair of cells with the greatest path difference is that fast.
func chebyshevKnots(a, b, rate float64) []float64 {
	quarter := rate * (b - a) / 4
	n, bound := 1, 2*quarter
	for bound > 1e-4 {
		n++
		bound *= quarter / float64(n)
	}
	knots := make([]float64, n)
	for k := range knots {
		knots[k] = (a+b)/2 + (b-a)/2*math.Cos(math.Pi*(float64(k)+0.5)/float64(n))
	}
	return knots
}

func (d *diffraction) image(dst []float32, s fourierScratch, wavefront []float32, wavenumber float64) {
	re, im := s.input()
	linalg.Scale(re, float32(2*math.Pi*wavenumber), wavefront)
	linalg.Sincos(im, re, re)
	linalg.Prod(re, re, d.mask)
	linalg.Prod(im, im, d.mask)
	re, im = d.transform.apply(s)
	linalg.Prod(dst, re, re)
	linalg.ProdAdd(dst, im, im)
	linalg.Scale(dst, d.norm, dst)
}
