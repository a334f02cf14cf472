package lrca

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/lambdarca/lrca/internal/export"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// cubeSpacing in log λ keeps a linear blend of planes within about 1e-4 of the model.
const cubeSpacing = 0.015

// Cube is the PSF at one position across the band, without the square pixel.
// Blending neighbouring planes linearly gives any other wavelength.
type Cube struct {
	WavelengthNM []float64 // of each plane
	Size         int       // odd
	Oversample   float64
	Samples      []float32 // plane after plane
}

// encode writes the planes, with a sample's size as GalSim reads it, and then their wavelengths.
func (c *Cube) encode(w *fits.Writer, pixelScaleArcsec float64) error {
	header := export.StampHeader(c.Size, c.Oversample, true, false)
	header.Add("GS_WCS", "PixelScale", "for galsim.fits.readCube")
	if pixelScaleArcsec > 0 {
		header.Add("PIXSCALE", pixelScaleArcsec, "arcsec per detector pixel")
		header.Add("GS_SCALE", pixelScaleArcsec/c.Oversample, "arcsec per sample")
	} else {
		header.Add("GS_SCALE", 1/c.Oversample, "detector pixels per sample")
	}
	header.AddComment("The axes are the chip's. Table WAVELENGTH has each plane's, in nm.")
	fits.WriteImage(w, "", header, c.Samples, c.Size, c.Size, len(c.WavelengthNM))
	star.WriteWavelengths(w, c.WavelengthNM)
	return w.Err()
}

// resolveCubeOptions fills in an oversampling that suits GalSim's quintic interpolant, and a size that holds all the flux.
func resolveCubeOptions(m *Model, o DrawOptions) (DrawOptions, error) {
	if o.Oversample == 0 {
		for _, p := range m.parts {
			o.Oversample = max(o.Oversample, math.Ceil(3*p.Params.Cutoff()))
		}
	}
	o.Size = cmp.Or(o.Size, min(computeOddSize(m, o.Oversample, (*model.Params).ExtentPx), export.MaxSize))
	return o, checkExportSampling(m, o)
}

// Cube draws a position's PSF at wavelengths that span the band, or once if the
// model has no band. It ignores the target's spectrum. By default the planes hold all the
// model's light, finely enough to interpolate.
func (m *Model) Cube(t Target, o DrawOptions) (*Cube, error) {
	o.NoPixel, o.Exact = true, true
	o, err := resolveCubeOptions(m, o)
	if err != nil {
		return nil, err
	}
	cube := &Cube{Size: o.Size, Oversample: o.Oversample}
	targets := []Target{{X: t.X, Y: t.Y, Flux: t.Flux, Chip: t.Chip}}
	if blue, red := m.BandNM(); red > blue {
		steps := max(2, int(math.Ceil(math.Log(red/blue)/cubeSpacing)))
		for i := range steps {
			cube.WavelengthNM = append(cube.WavelengthNM, spectral.Band{MinNM: blue, MaxNM: red}.WavelengthNM(float64(i)/float64(steps)))
		}
		cube.WavelengthNM, targets = append(cube.WavelengthNM, red), nil
		for _, nm := range cube.WavelengthNM {
			targets = append(targets, Target{X: t.X, Y: t.Y, Flux: t.Flux, Chip: t.Chip, WavelengthNM: nm})
		}
	}
	cube.Samples = make([]float32, len(targets)*o.Size*o.Size)
	return cube, stripTargetIndex(m.DrawAll(context.Background(), cube.Samples, targets, o))
}

// DrawPlane is [Model.Cube] for the target's own wavelength or SED: one plane, ready to interpolate.
func DrawPlane(m *Model, t Target, o DrawOptions) (*Cube, error) {
	o.NoPixel = true
	o, err := resolveCubeOptions(m, o)
	if err != nil {
		return nil, err
	}
	stamp, err := m.Draw(t, o)
	return &Cube{Size: o.Size, Oversample: o.Oversample, Samples: stamp.Samples}, err
}

// stripTargetIndex drops the index of a target that the caller did not list.
func stripTargetIndex(err error) error {
	if targetError, ok := errors.AsType[*TargetError](err); ok {
		return targetError.Err
	}
	return err
}

// WriteCube stores [Model.Cube] for GalSim's InterpolatedChromaticObject.
func (m *Model) WriteCube(path string, t Target, o DrawOptions) error {
	cube, err := m.Cube(t, o)
	if err != nil {
		return err
	}
	if cube.WavelengthNM == nil {
		return errors.New("the model is achromatic, so it has no planes by wavelength; draw its one PSF instead")
	}
	j, _ := m.Jacobian(t)
	scale := math.Sqrt(math.Abs(wcs.Determinant(j)))
	return fits.WriteFile(path, func(w *fits.Writer) error { return cube.encode(w, scale) })
}
