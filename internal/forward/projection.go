package forward

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// projection maps an image on the model grid to Fourier coefficients at one wavelength. It is immutable.
type projection struct {
	axis   axis
	phases [2]phase     // of the refraction's shift in x and in y
	tapers [2][]float32 // over the support in x and in y
	// support and untapered are the sides of the central squares of samples outside which the tapers are 0, and inside which they are 1.
	support, untapered int
}

// newProjection returns the projection of the model grid at a wavelength.
func (c FourierGrid) newProjection(f ModelGrid, wavelengthNM float64) projection {
	step, dispersion := f.StepPx*f.Dilation(wavelengthNM), f.Dispersion(wavelengthNM)
	// Frequencies above the model grid's own are aliases. A bin across the limit counts in part.
	limit := min(f.Cutoff(wavelengthNM)*c.PeriodPx, float64(c.Size/2))
	pass := make([]float32, int(math.Ceil(limit)))
	for m := range pass {
		pass[m] = float32(min(limit-float64(m), 1))
	}
	maxShiftPx := math.Abs(dispersion) * max(math.Abs(f.RefractionPx[0]), math.Abs(f.RefractionPx[1]))
	p := projection{
		support:   2 * int(min(math.Ceil(((c.PeriodPx+marginPx)/2+maxShiftPx)/step), float64(f.Size/2))),
		untapered: 2 * int(math.Floor(((c.PeriodPx-marginPx)/2-maxShiftPx)/step+0.5)),
	}
	p.axis = c.newAxis(p.support, step, pass)
	for direction, refractionPx := range f.RefractionPx {
		shiftPx := dispersion * refractionPx
		if shiftPx != 0 {
			p.phases[direction] = make(phase, c.Size)
			c.evaluateWaves(p.phases[direction], shiftPx)
		}
		p.tapers[direction] = make([]float32, p.support)
		for i := range p.support {
			x := (float64(i)-float64(p.support-1)/2)*step + shiftPx
			fade := linalg.ClampScalar(0.5+(c.PeriodPx/2-math.Abs(x))/marginPx, 0, 1)
			p.tapers[direction][i] = float32(fade * fade * (3 - 2*fade))
		}
	}
	return p
}

// crop returns the part of an image that lies within the support.
func (p *projection) crop(image Matrix) Matrix {
	side := min(p.support, image.Cols)
	return image.View((image.Rows-side)/2, (image.Cols-side)/2, side, side)
}

// taper stores a cropped image times the tapers.
func (p *projection) taper(dst, image Matrix) {
	first := (p.support - image.Rows) / 2
	linalg.ScaleColumns(dst, image, p.tapers[0][first:][:image.Rows])
	linalg.ScaleRows(dst, dst, p.tapers[1][first:][:image.Rows])
}

// apply stores the coefficients of an image, with t and buffer as scratch. A smaller image stands for
// the middle of a full one that is zero elsewhere. It may omit the rows outside the support.
func (p *projection) apply(t *transform, coefficients, image Matrix, buffer []float32) {
	image = p.crop(image)
	if image.Rows > p.untapered {
		tapered := linalg.AsMat(buffer, image.Rows, image.Cols)
		p.taper(tapered, image)
		image = tapered
	}
	t.x, t.y = &p.axis, &p.axis
	t.analyse(coefficients, image, p.phases[0], p.phases[1])
}

// applyAdjoint stores the adjoint of apply in image.
func (p *projection) applyAdjoint(t *transform, image, coefficients Matrix) {
	if image.Cols > p.support {
		image.Zero()
	}
	image = p.crop(image)
	t.x, t.y = &p.axis, &p.axis
	t.synthesise(image, coefficients, p.phases[0], p.phases[1])
	if image.Rows > p.untapered {
		p.taper(image, image)
	}
}
