package lrca

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/modelfile"
	"github.com/lambdarca/lrca/internal/uncertainty"
)

// ErrNoPosterior marks a realisation of a model that has no posterior.
var ErrNoPosterior = uncertainty.ErrNoPosterior

// Shape is a PSF's adaptive second moments, pixel response included.
type Shape struct {
	Size   float64 // T = Ixx + Iyy
	E1, E2 float64 // the distortion (Ixx − Iyy, 2 Ixy)/T
}

// Shapes is a PSF's shape in the chip's pixels, and in arcseconds along the axes
// of [Model.Jacobian]. Sky is NaN if those are unknown.
type Shapes struct {
	Pixel, Sky Shape
	// PixelError and SkyError hold the posterior standard deviation of each number. They are NaN if the model has no posterior.
	PixelError, SkyError Shape
}

// Shapes measures the PSF of each target, on the given number of threads.
func (m *Model) Shapes(ctx context.Context, targets []Target, threads int) ([]Shapes, error) {
	shapes := make([]Shapes, len(targets))
	return shapes, forEachTarget(ctx, threads, len(targets), func(i int) (err error) {
		shapes[i], err = measureShapes(m, targets[i])
		return err
	})
}

func measureShapes(m *Model, t Target) (Shapes, error) {
	measured, err := measureMoments(m, t)
	jacobian, ok := m.Jacobian(t)
	if !ok {
		jacobian = [2][2]float64{{math.NaN()}}
	}
	return describeShapes(measured, jacobian), err
}

// measureMoments returns a PSF's adaptive moments in pixels.
func measureMoments(m *Model, t Target) (uncertainty.Measurement, error) {
	_, placed, err := m.resolveTarget(t)
	if err != nil {
		return uncertainty.Measurement{}, err
	}
	propagator, err := getPropagator(m, t.Chip)
	if err != nil {
		return uncertainty.Measurement{}, err
	}
	return propagator.MeasureTarget(placed)
}

func getPropagator(m *Model, chip int) (*uncertainty.Propagator, error) {
	p, err := m.part(chip)
	if err != nil {
		return nil, err
	}
	return p.propagator()
}

// newPropagator prepares the errors of a part's model.
func newPropagator(prepare func() (*model.Model, error)) (*uncertainty.Propagator, error) {
	psf, err := prepare()
	if err != nil {
		return nil, err
	}
	propagator, err := uncertainty.NewPropagator(psf)
	if err != nil {
		return nil, modelfile.Damaged(err)
	}
	return propagator, nil
}

// describeShapes converts moments in pixels. jacobian takes those to the sky.
func describeShapes(measured uncertainty.Measurement, jacobian [2][2]float64) (shapes Shapes) {
	shapes.Pixel, shapes.PixelError = describeShape(measured)
	shapes.Sky, shapes.SkyError = describeShape(measured.Transform(jacobian))
	return shapes
}

func describeShape(measured uncertainty.Measurement) (value, deviation Shape) {
	value.Size = measured.Size()
	value.E1, value.E2 = measured.Ellipticity()
	deviation.Size, deviation.E1, deviation.E2 = measured.Covariance.Propagate(measured.Shape)
	return value, deviation
}

// DrawRealisation returns one plausible model: a draw from m's posterior, coherent over the field, the wavelengths
// and a series' exposures. A seed always gives the same one, and their scatter over seeds is the error that [Model.Shapes]
// states. It has no posterior of its own. If m has none, the error is [ErrNoPosterior].
func DrawRealisation(m *Model, seed uint64) (*Model, error) {
	c := *m.contents
	c.Parts = slices.Clone(c.Parts)
	for i, p := range m.parts {
		psf, err := p.psf()
		if err != nil {
			return nil, err
		}
		c.Parts[i].Params, err = uncertainty.Realise(psf, seed)
		if errors.Is(err, ErrNoPosterior) {
			return nil, err
		}
		if err != nil {
			return nil, modelfile.Damaged(err)
		}
	}
	c.Notes = append(slices.Clip(c.Notes), fmt.Sprintf("This is realisation %d of a fitted model, not the best estimate.", seed))
	return newModel(&c)
}
