// Package optics fits a wavefront that varies over the field to stars seen
// through a known pupil, and compresses the result into an ordinary model.
//
// The PSF at wavelength λ is |ℱ{A·exp(2πi·W/λ)}|², with A the pupil's amplitude
// and W a sum of Zernike terms whose coefficients are polynomials of position.
package optics

import (
	"cmp"
	"errors"
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/options"
)

const (
	// maskSize is the most samples kept across a pupil. Grey values carry finer structure.
	maskSize = 256
	// drawnSize is the number of points across a described pupil, before averaging.
	drawnSize = 8 * maskSize

	// defaultStrutWidth is a fraction of the diameter.
	defaultStrutWidth = 0.01
)

// Pupil is a telescope's aperture, with what ties it to the detector.
type Pupil struct {
	// Amplitude is square, and its side spans DiameterM.
	Amplitude linalg.Mat[float32]
	DiameterM float64
	// Orientation takes the axes of Amplitude to those of the field.
	Orientation forward.Orientation
	// PixelScaleArcsec and WavelengthNM are 0 where the stars are to supply them.
	PixelScaleArcsec, WavelengthNM float64
	// Start, if not nil, replaces the search for a first wavefront. It returns
	// the Zernike coefficients at a position, in nm, from Noll's 1 on.
	Start func(basis.Point) []float64
}

// LoadPupil returns the pupil that the options name or describe, or nil if there is none.
func LoadPupil(o options.Pupil) (*Pupil, error) {
	if err := o.Validate(); err != nil || !o.Given() {
		return nil, err
	}
	p := &Pupil{
		DiameterM:        o.DiameterM,
		Orientation:      forward.Orientation{AngleRad: o.AngleDeg * math.Pi / 180, Mirrored: o.Flip},
		PixelScaleArcsec: o.PixelScaleArcsec,
		WavelengthNM:     o.WavelengthNM,
	}
	if o.File != "" {
		if err := p.readMask(o.File); err != nil {
			return nil, err
		}
		return p, nil
	}
	p.Amplitude = downsample(drawPupil(o), square{side: drawnSize})
	if linalg.Sum(p.Amplitude.Data) == 0 {
		return nil, errors.New("the struts cover the whole pupil: PupilOptions.StrutWidthM is in metres")
	}
	return p, nil
}

// drawPupil returns a described pupil as zeros and ones.
func drawPupil(o options.Pupil) linalg.Mat[float32] {
	// In units of the radius, a strut's half-width is its width over the diameter.
	halfWidth := cmp.Or(o.StrutWidthM/o.DiameterM, defaultStrutWidth)
	struts := make([][2]float64, o.Struts)
	for s := range struts {
		struts[s][1], struts[s][0] = math.Sincos(2 * math.Pi * float64(s) / float64(o.Struts))
	}
	open := func(x, y float64) bool {
		for _, s := range struts {
			if x*s[0]+y*s[1] > 0 && math.Abs(y*s[0]-x*s[1]) < halfWidth {
				return false
			}
		}
		return x*x+y*y <= 1 && x*x+y*y >= o.Obscuration*o.Obscuration
	}
	mask := linalg.NewMat[float32](drawnSize, drawnSize)
	for j := range drawnSize {
		for i := range drawnSize {
			if open(cellCentre(i, drawnSize), cellCentre(j, drawnSize)) {
				mask.Set(j, i, 1)
			}
		}
	}
	return mask
}

// cellCentre returns the middle of cell i of n across [−1, 1].
func cellCentre(i, n int) float64 { return float64(2*i+1)/float64(n) - 1 }
