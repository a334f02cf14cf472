package compress

import (
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/spectral"
)

// FitAtoms turns the result of Decompose, which it overwrites, into atoms whose path follows its polynomial in t.
func (c Compressor) FitAtoms(psf Components, settings spectral.Settings) (Components, error) {
	if settings.Iterations == 0 {
		psf.makeAffine()
		return psf, nil
	}
	psf = psf.makePositive(c.Instrument.Grid.Size)
	return psf, c.fitTransportAtoms(psf, settings)
}

// SelectWarp returns the κ for which a PSF of three planes, over the whole field, is most nearly linear in t.
func (c Compressor) SelectWarp(images ...forward.BasisImages) float64 {
	psf, along, length := c.Decompose(images...), 0.0, 1e-20
	for i := range psf.Images.Rows {
		planes := linalg.AsMat(psf.Images.Row(i), 3, psf.Images.Cols/3)
		blue, middle, red := planes.Row(0), planes.Row(1), planes.Row(2)
		linalg.Sub(middle, middle, blue)
		linalg.Sub(red, red, blue)
		along, length = along+float64(linalg.Dot(middle, red)), length+float64(linalg.Dot(red, red))
	}
	band, middleNM := c.Instrument.Band, c.Instrument.Band.WavelengthNM(0.5)
	lo, hi := -4.0, 1.0
	for range 12 { // t falls as κ rises
		band.Warp = (lo + hi) / 2
		if band.T(middleNM) > along/length {
			lo = band.Warp
		} else {
			hi = band.Warp
		}
	}
	return band.Warp
}

// makePositive turns eigen-PSFs into positive atoms of unit flux, whose coefficients
// sum to 1. Noise and dark rings put the mean plus an eigen-PSF below zero at some
// samples. Clipping those would add light, so every atom gets the same smooth
// offset, and one more component, the offset alone, takes it away again.
func (c Components) makePositive(size int) Components {
	amplitude := params.atomAmplitude
	n, area := c.Images.Rows, size*size
	linalg.Scale(c.Images.Data[c.Images.Cols:], float32(amplitude), c.Images.Data[c.Images.Cols:])
	linalg.Scale(c.Alpha.Data[c.Alpha.Cols:], 1/amplitude, c.Alpha.Data[c.Alpha.Cols:])
	c.makeAffine()
	offset := ComputePositivityOffset(linalg.AsMat(c.Images.Data, len(c.Images.Data)/area, area), size)
	offsetFlux := linalg.Sum(offset)
	positive := Components{linalg.NewMat[float32](n+1, c.Images.Cols), linalg.NewMat[float64](n+1, c.Alpha.Cols)}
	for first := 0; first < len(positive.Images.Data); first += area {
		if atom := positive.Images.Data[first:][:area]; first < len(c.Images.Data) {
			linalg.Combine(atom, 1/(1+offsetFlux), c.Images.Data[first:][:area], 1/(1+offsetFlux), offset)
		} else {
			linalg.Scale(atom, 1/offsetFlux, offset)
		}
	}
	linalg.Scale(positive.Alpha.Data[:len(c.Alpha.Data)], float64(1+offsetFlux), c.Alpha.Data)
	positive.Alpha.Set(n, 0, -float64(offsetFlux))
	return positive
}

// ComputePositivityOffset returns a round, falling image that is at least −2 times each of the images.
func ComputePositivityOffset(images matrix, size int) []float32 {
	ring := func(i int) float64 {
		middle := float64(size-1) / 2
		return math.Hypot(float64(i%size)-middle, float64(i/size)-middle)
	}
	offset, negated := make([]float32, images.Cols), make([]float32, images.Cols)
	_, peak := linalg.Bounds(images.Data)
	linalg.Fill(offset, params.minOffset*peak)
	for i := range images.Rows {
		linalg.Scale(negated, -2, images.Row(i))
		linalg.Max(offset, offset, negated)
	}
	profile := make([]float64, size+1)
	for i, value := range offset {
		for _, r := range [2]int{int(ring(i)), int(ring(i)) + 1} {
			profile[r] = max(profile[r], float64(value))
		}
	}
	for r := size - 1; r >= 0; r-- {
		profile[r] = max(profile[r], profile[r+1])
	}
	for r := range size {
		profile[r+1] = max(profile[r+1], params.maxOffsetFalloff*profile[r])
	}
	for i := range offset {
		whole, part := math.Modf(ring(i))
		offset[i] = float32((1-part)*profile[int(whole)] + part*profile[int(whole)+1])
	}
	return offset
}

// fitTransportAtoms moves each component's atoms until their transport path is nearest
// to their present blend, in least squares over the stars' light. On the model grid a
// path is nearly linear, so the blend serves as its Jacobian.
func (c Compressor) fitTransportAtoms(psf Components, settings spectral.Settings) error {
	size := c.Instrument.Grid.Size
	area := size * size
	atoms := psf.Images.Cols / area
	paths := make([]spectral.Interpolator, min(parallel.Workers(c.Threads), psf.Images.Rows))
	for i := range paths {
		var err error
		if paths[i], err = spectral.NewInterpolator(settings, atoms, size); err != nil {
			return err
		}
	}
	projection, err := c.ProjectPlanes(atoms, paths[0].Planes())
	if err != nil {
		return err
	}
	nearest := linalg.ToFloat32(projection)
	parallel.For(len(paths), psf.Images.Rows, func(worker, i int) {
		current := linalg.AsMat(psf.Images.Row(i), atoms, area)
		target, planes, step := current.Clone(), linalg.NewMat[float32](nearest.Cols, area), current.Clone()
		for range params.atomIterations {
			paths[worker].Forward(planes.Data, current.Data)
			linalg.Mul(step, nearest, planes)
			linalg.Sub(step.Data, target.Data, step.Data)
			linalg.Add(step.Data, step.Data, current.Data)
			linalg.Scale(current.Data, 0.3, current.Data) // an atom stays positive
			linalg.Max(current.Data, current.Data, step.Data)
			for a := range atoms {
				linalg.Scale(current.Row(a), 1/linalg.Sum(current.Row(a)), current.Row(a))
			}
		}
	})
	if math.IsNaN(float64(linalg.Sum(psf.Images.Data))) {
		return fmt.Errorf("the %s path failed at γ = %g; raise FitOptions.Gamma", settings.Name, settings.Gamma)
	}
	return nil
}

// ProjectPlanes returns the map from planes to the fewer whose blend is nearest
// to theirs. Wavelengths count as in the mean star, and all of the band a little.
func (c Compressor) ProjectPlanes(fewer, planes int) (linalg.Mat[float64], error) {
	wavelengths, weights := slices.Clone(c.WavelengthNM), slices.Clone(c.MeanSED)
	for _, t := range spectral.Knots(planes) {
		wavelengths, weights = append(wavelengths, c.Instrument.Band.WavelengthNM(t)), append(weights, 0.002)
	}
	few, weighted := c.Instrument.PlaneWeights(wavelengths, fewer), c.Instrument.PlaneWeights(wavelengths, fewer)
	for v, weight := range weights {
		linalg.Scale(weighted.Row(v), weight, weighted.Row(v))
	}
	normal, nearest := linalg.NewMat[float64](fewer, fewer), linalg.NewMat[float64](fewer, planes)
	linalg.MulTA(normal, weighted, few)
	linalg.MulTA(nearest, weighted, c.Instrument.PlaneWeights(wavelengths, planes))
	if !linalg.Cholesky(normal) {
		return nearest, fmt.Errorf("the band does not determine %d atoms per component", fewer)
	}
	linalg.CholeskySolve(normal, nearest)
	return nearest, nil
}
