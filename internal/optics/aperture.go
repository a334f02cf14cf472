package optics

import (
	"math"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// pupilSampleCount is about how many points across the pupil are averaged into cells.
const pupilSampleCount = 768

// pupilGrid is the pupil on a square grid, in one chip's axes. Grids are stored as
// four quadrants, (+x +y), (+x −y), (−x +y), (−x −y), each from the centre
// outward, so that mirror images line up.
type pupilGrid struct {
	side int
	// amplitude is scaled so that the PSF has unit flux.
	amplitude []float32
	// zernikes has a row per term, from Noll's 2.
	zernikes linalg.Mat[float32]
}

// tabulate averages the pupil over side × side cells.
func (p *Pupil) tabulate(side int, chip forward.Orientation) *pupilGrid {
	mean, power := p.average(side, func(x, y float64) (float64, float64) { return p.Orientation.ApplyInverse(chip.ApplyInverse(x, y)) })
	c := &pupilGrid{side, linalg.Make[float32](side * side), linalg.NewMat[float32](zernikeCount(maxOrder)-1, side*side)}
	at := func(j, i int) float64 { return mean.At(min(max(j, 0), side-1), min(max(i, 0), side-1)) }
	terms, half := make([]float64, zernikeCount(maxOrder)), side/2
	for index := range c.amplitude {
		quadrant, j, i := index/(half*half), half+index/half%half, half+index%half
		if quadrant%2 == 1 {
			j = side - 1 - j
		}
		if quadrant >= 2 {
			i = side - 1 - i
		}
		// Averaging blurs by 1 + ∇²/24, which would dim the rings.
		laplacian := at(j-1, i) + at(j+1, i) + at(j, i-1) + at(j, i+1) - 4*at(j, i)
		c.amplitude[index] = float32((at(j, i) - laplacian/24) / math.Sqrt(power))
		x, y := chip.ApplyInverse(cellCentre(i, side), cellCentre(j, side))
		// High orders explode outside the disc.
		beyond := max(1, math.Hypot(x, y))
		evaluateZernikes(terms, x/beyond, y/beyond)
		for t, v := range terms[1:] {
			c.zernikes.Set(t, index, float32(v))
		}
	}
	return c
}

// average returns the mean amplitude of each cell, and the mean squared amplitude of the whole grid.
func (p *Pupil) average(side int, toMask func(x, y float64) (float64, float64)) (mean linalg.Mat[float64], power float64) {
	per, n := (pupilSampleCount+side-1)/side, float64(p.Amplitude.Cols)
	xx, xy := toMask(1, 0)
	yx, yy := toMask(0, 1)
	mean = linalg.NewMat[float64](side, side)
	for j := range per * side {
		row, y := mean.Row(j/per), cellCentre(j, per*side)
		for i := range per * side {
			x := cellCentre(i, per*side)
			u, v := (xx*x+yx*y+1)*n/2, (xy*x+yy*y+1)*n/2
			if u >= 0 && u < n && v >= 0 && v < n {
				a := float64(p.Amplitude.At(int(v), int(u)))
				row[i/per] += a / float64(per*per)
				power += a * a
			}
		}
	}
	return mean, power / float64(per*side*per*side)
}

// computeWavefront stores Σ coefficientsNM[t]·Z(t+2) on the cells.
func (c *pupilGrid) computeWavefront(dst, coefficientsNM []float32) {
	n := len(coefficientsNM)
	linalg.Mul(linalg.AsMat(dst, 1, len(dst)), linalg.AsMat(coefficientsNM, 1, n), c.zernikes.View(0, 0, n, len(dst)))
}

// computeField stores the complex amplitude A·exp(2πi·W/λ).
func (c *pupilGrid) computeField(dst complexImage, wavefrontNM []float32, wavelengthNM float64) {
	linalg.Scale(dst.re, float32(2*math.Pi/wavelengthNM), wavefrontNM)
	linalg.Sincos(dst.im, dst.re, dst.re)
	dst.setProduct(dst, c.amplitude)
}
