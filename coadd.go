package lrca

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/export"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/uncertainty"
	"github.com/lambdarca/lrca/wcs"
)

// CoaddTarget is a position on the sky, in degrees, with the spectrum that a chromatic model needs.
type CoaddTarget struct {
	RA, Dec      float64
	WavelengthNM float64
	SED          SED
}

// CoaddOptions describe a coadd, and how its PSF is sampled.
type CoaddOptions struct {
	// Grid is the WCS of the coadd's pixels. If it is nil, north is up, east is left, and
	// their side is PixelScaleArcsec, or by default that of the exposures' pixels.
	Grid             *wcs.WCS
	PixelScaleArcsec float64
	Weights          []float64 // of each exposure; nil for equal ones
	// Oversample and Size are in the coadd's pixels. NoPixel leaves out the exposures' square pixels.
	DrawOptions
}

// ResolveCoadd checks the options and fills in the defaults.
func (s *Series) ResolveCoadd(o CoaddOptions) (CoaddOptions, error) {
	c := s.model.contents
	for i, e := range c.Exposures {
		if slices.ContainsFunc(e.Chips, func(c Chip) bool { return c.WCS == nil }) && (i >= len(o.Weights) || o.Weights[i] != 0) {
			return o, fmt.Errorf("%s has no WCS, which a coadd needs", e.Label(i+1))
		}
	}
	if o.Weights == nil {
		o.Weights = slices.Repeat([]float64{1}, len(c.Exposures))
	}
	if len(o.Weights) != len(c.Exposures) || slices.ContainsFunc(o.Weights, func(w float64) bool { return !(w >= 0) || math.IsInf(w, 0) }) || slices.Max(o.Weights) == 0 {
		return o, fmt.Errorf("there are %d weights for %d exposures; give one for each, finite, 0 or more, and not all 0", len(o.Weights), len(c.Exposures))
	}
	chip := c.Exposures[slices.Index(o.Weights, slices.Max(o.Weights))].Chips[0]
	exposureScale := chip.WCS.ScaleArcsec(chip.Centre())
	if o.Grid != nil {
		o.PixelScaleArcsec = o.Grid.ScaleArcsec(o.Grid.Pixel(chip.WCS.Direction(chip.Centre()), 0, 0))
	}
	o.PixelScaleArcsec = cmp.Or(o.PixelScaleArcsec, exposureScale)
	const maxScaleRatio = 20
	ratio := exposureScale / o.PixelScaleArcsec
	if !(ratio > 1.0/maxScaleRatio && ratio < maxScaleRatio) {
		return o, fmt.Errorf("the coadd's pixels are %.4g arcsec at the exposures, whose own are %.4g; keep them within a factor of %d", o.PixelScaleArcsec, exposureScale, maxScaleRatio)
	}
	o.Oversample = cmp.Or(o.Oversample, 1)
	sampling, err := s.model.Resolve(DrawOptions{Oversample: o.Oversample * ratio, Size: o.Size})
	o.Size = sampling.Size
	return o, err
}

// DrawCoadd returns the PSF of a coadd: the weighted mean over the exposures that cover the target, each
// through its own WCS. It is centred on the middle sample. If none covers it, the error is [ErrOffChips].
func (s *Series) DrawCoadd(ctx context.Context, t CoaddTarget, o CoaddOptions) (Stamp, error) {
	o, err := s.ResolveCoadd(o)
	if err != nil {
		return Stamp{}, err
	}
	inputs, err := s.listInputs(t, o)
	if err != nil {
		return Stamp{}, err
	}
	return s.sumInputs(ctx, inputs, o)
}

// MeasureCoadd returns the shape of the PSF that [Series.DrawCoadd] gives, in the coadd's pixels and on the sky. Its
// errors allow for those that the exposures share. o's sampling is ignored. After an error, every number is NaN.
func (s *Series) MeasureCoadd(ctx context.Context, t CoaddTarget, o CoaddOptions) (Shapes, error) {
	unknown := Shape{math.NaN(), math.NaN(), math.NaN()}
	failed := Shapes{unknown, unknown, unknown, unknown}
	o.DrawOptions = DrawOptions{Size: uncertainty.MomentsSide}
	o, err := s.ResolveCoadd(o)
	if err != nil {
		return failed, err
	}
	inputs, err := s.listInputs(t, o)
	if err != nil {
		return failed, err
	}
	// The samples are as far apart as the model's finest spacing in the first exposure.
	o.Oversample = 2 * s.model.parts[0].Params.Cutoff() * math.Sqrt(math.Abs(wcs.Determinant(inputs[0].toExposure)))
	stamp, err := s.sumInputs(ctx, inputs, o)
	if err != nil {
		return failed, err
	}
	sources := make([]uncertainty.Source, len(inputs))
	for i, input := range inputs {
		sources[i] = uncertainty.Source{ToImage: wcs.Inverse(scaleMatrix(input.toExposure, 1/o.Oversample)), Weight: input.weight}
		if _, sources[i].Target, err = s.model.resolveTarget(input.Target); err != nil {
			return failed, err
		}
	}
	propagator, err := s.model.parts[0].propagator()
	if err != nil {
		return failed, err
	}
	measured, err := propagator.MeasureImage(moments.Image{Pixels: stamp.Samples, Nx: stamp.Size}, sources...)
	if err != nil {
		return failed, err
	}
	return describeShapes(measured.Transform(wcs.Matrix{{1 / o.Oversample, 0}, {0, 1 / o.Oversample}}), o.computeJacobian(t)), nil
}

// computeJacobian returns that of the coadd's pixels at a target, in arcseconds.
func (o CoaddOptions) computeJacobian(t CoaddTarget) wcs.Matrix {
	if o.Grid == nil {
		return wcs.Matrix{{o.PixelScaleArcsec, 0}, {0, o.PixelScaleArcsec}}
	}
	return o.Grid.Jacobian(o.Grid.Pixel(wcs.Towards(t.RA, t.Dec), 0, 0))
}

func scaleMatrix(m wcs.Matrix, factor float64) wcs.Matrix {
	return wcs.Matrix{{factor * m[0][0], factor * m[0][1]}, {factor * m[1][0], factor * m[1][1]}}
}

// coaddInput is a coadd's target in one exposure.
type coaddInput struct {
	Target
	toExposure wcs.Matrix // takes an offset in the coadd's pixels to one in the exposure's
	weight     float64    // those of a target sum to 1
}

// listInputs returns the exposures that cover a target, of which there is at least one.
func (s *Series) listInputs(t CoaddTarget, o CoaddOptions) (inputs []coaddInput, err error) {
	toSky, totalWeight := o.computeJacobian(t), 0.0
	for i, weight := range o.Weights {
		target, jacobian, err := s.locate(i+1, t)
		if weight == 0 || errors.Is(err, ErrOffChips) {
			continue
		}
		if err != nil {
			return nil, err
		}
		input := coaddInput{Target: target, weight: weight / slices.Max(o.Weights)}
		for axis := range 2 {
			input.toExposure[0][axis], input.toExposure[1][axis] = wcs.Apply(wcs.Inverse(jacobian), toSky[0][axis], toSky[1][axis])
		}
		inputs, totalWeight = append(inputs, input), totalWeight+input.weight
	}
	if len(inputs) == 0 {
		return nil, fmt.Errorf("RA %.6f, DEC %.6f: %w of any exposure", t.RA, t.Dec, ErrOffChips)
	}
	for i := range inputs {
		inputs[i].weight /= totalWeight
	}
	return inputs, nil
}

func (s *Series) sumInputs(ctx context.Context, inputs []coaddInput, o CoaddOptions) (Stamp, error) {
	// The PSF has almost no power near its cutoff, so twice the Nyquist rate interpolates it well.
	oversample, maps := math.Ceil(4*s.model.parts[0].Params.Cutoff()), make([]wcs.Matrix, len(inputs))
	for i, input := range inputs {
		maps[i] = scaleMatrix(input.toExposure, oversample/o.Oversample)
	}
	fine := DrawOptions{Oversample: oversample, Size: export.ComputeSourceSide(maps, o.Size), NoPixel: o.NoPixel, Exact: o.Exact}
	sum, resampled := Stamp{o.Size, make([]float32, o.Size*o.Size)}, linalg.NewMat[float32](o.Size, o.Size)
	for i, input := range inputs {
		stamp, err := s.model.Draw(input.Target, fine)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return Stamp{}, err
		}
		export.Resample(resampled, linalg.AsMat(stamp.Samples, stamp.Size, stamp.Size), maps[i])
		linalg.Axpy(sum.Samples, float32(input.weight), resampled.Data)
	}
	return sum, nil
}

// locate returns the target and the WCS's Jacobian in one exposure, or ErrOffChips if no pixel of that sees it.
func (s *Series) locate(number int, t CoaddTarget) (target Target, jacobian wcs.Matrix, err error) {
	m, err := s.Model(number)
	if err == nil {
		target, err = m.Locate(t.RA, t.Dec)
	}
	if err != nil {
		return target, jacobian, err
	}
	chip, _ := m.layout.Chip(target.Chip)
	if lo, hi := getChipBounds(chip, m.parts[0].Params); !isInside([2]float64{target.X, target.Y}, lo, hi) {
		return target, jacobian, ErrOffChips
	}
	target.Exposure, target.WavelengthNM, target.SED = number, t.WavelengthNM, t.SED
	return target, chip.WCS.Jacobian(target.X, target.Y), nil
}
