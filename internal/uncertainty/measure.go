package uncertainty

import (
	"math"

	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
)

// MomentsSide is the side of a stamp whose moments are measured, at the model's finest spacing. They then do not depend on the samples.
const MomentsSide = 49

// startSigma, in samples, starts the search for the moments.
const startSigma = 3

// Measurement is adaptive moments with their covariance, which is NaN without a posterior.
type Measurement struct {
	moments.Shape
	Covariance moments.Covariance
}

// Transform is moments.Shape.Transform.
func (m Measurement) Transform(jacobian [2][2]float64) Measurement {
	return Measurement{m.Shape.Transform(jacobian), m.Covariance.Transform(jacobian)}
}

// Source is one of the PSFs that an image sums.
type Source struct {
	model.Target
	ToImage [2][2]float64 // takes an offset in the target's pixels to one in the image's samples
	Weight  float64
}

// MeasureTarget returns the moments of a target's PSF, in pixels.
func (p *Propagator) MeasureTarget(t model.Target) (Measurement, error) {
	stepPx, samples := 0.5/p.psf.Params().Cutoff(), make([]float32, MomentsSide*MomentsSide)
	if err := p.psf.Draw(samples, model.Grid{Nx: MomentsSide, Ny: MomentsSide, StepPx: stepPx}, t); err != nil {
		return Measurement{}, err
	}
	measured, err := p.MeasureImage(moments.Image{Pixels: samples, Nx: MomentsSide}, Source{t, [2][2]float64{{1 / stepPx, 0}, {0, 1 / stepPx}}, 1})
	return measured.Transform([2][2]float64{{stepPx, 0}, {0, stepPx}}), err
}

// MeasureImage returns the moments, in samples, of an image that the model has drawn as the sum of the sources.
func (p *Propagator) MeasureImage(image moments.Image, sources ...Source) (Measurement, error) {
	shape, err := moments.Adaptive(image, moments.Round(startSigma))
	measured := Measurement{shape, moments.Covariance{{math.NaN()}}}
	if err != nil || p.posterior == nil {
		return measured, err
	}
	gradient, err := moments.GradientOf(image, shape)
	if err != nil {
		return measured, err
	}
	responses := make([]response, len(sources))
	for i, s := range sources {
		// The model's planes do not move with the target's offset, so the weight moves back.
		centred := gradient
		centred.X -= s.ToImage[0][0]*s.OffsetX + s.ToImage[0][1]*s.OffsetY
		centred.Y -= s.ToImage[1][0]*s.OffsetX + s.ToImage[1][1]*s.OffsetY
		responses[i] = p.respond(s, &centred)
	}
	measured.Covariance = p.computeCovariance(responses)
	return measured, nil
}
