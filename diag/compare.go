package diag

import (
	"cmp"
	"errors"
	"math"

	"github.com/lambdarca/lrca/internal/deblend"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

const (
	maxAlignments = 8
	alignedPx     = 0.01 // centres this close leave the model's moments as they are
	maxFluxError  = 0.02 // so does this relative error in the flux that the model is drawn at
	maxAlignedPx  = 0.1  // bounds the tolerance of a faint star's centre
	maxOffsetPx   = 5    // a source further from its catalogue position is another one
)

var masked = float32(math.NaN())

// comparison holds one star beside the model, in reusable stamps.
type comparison struct {
	diagnosis  *Diagnosis
	star       *star.Star
	record     *model.StarRecord
	model      *model.Model
	target     model.Target
	data       []float32 // the star less its sky, with bad pixels masked
	psf        []float32 // the model, under the same mask
	variance   []float32
	scratch    []float64
	flux, sky  float64
	deblenders map[forward.FourierGrid]*deblend.Solver
}

func (d *Diagnosis) newComparison() *comparison {
	n := d.set.Nx * d.set.Ny
	return &comparison{diagnosis: d, data: make([]float32, n), psf: make([]float32, n), variance: make([]float32, n),
		deblenders: map[forward.FourierGrid]*deblend.Solver{}}
}

// Stamps returns star i less its sky, the model at the star's flux and centre,
// and the variance of each pixel. Masked pixels are NaN. The star must have a Measurement.
func (d *Diagnosis) Stamps(i int) (data, psf, variance []float32) {
	c := d.newComparison()
	_, _, _ = c.load(i) // it succeeded before
	return c.data, c.psf, c.variance
}

// getGrid returns the grid of the stamps. A star's centre is often a little beyond the central pixel.
func (c *comparison) getGrid() model.Grid {
	return model.Grid{Nx: c.diagnosis.set.Nx, Ny: c.diagnosis.set.Ny, StepPx: 1, SharedOffsetPx: 1.5}
}

func (c *comparison) image(pixels []float32) moments.Image {
	return moments.Image{Pixels: pixels, Nx: c.diagnosis.set.Nx}
}

// setTarget sets the comparison's star, its record, and the model and target that draw it.
func (c *comparison) setTarget(i int) error {
	s := &c.diagnosis.set.Stars[i]
	psf, layout, err := c.diagnosis.fit.Part(s.Chip)
	if c.star, c.record, c.model = s, c.diagnosis.records[i], psf; err != nil {
		return err
	}
	at, err := layout.Field(s.Chip, s.X, s.Y)
	c.target = model.Target{Position: at, Chip: s.Chip, Exposure: s.Exposure, Orientation: layout.Orientation(s.Chip), Distortion: layout.Distortion(s.Chip, s.X, s.Y),
		OffsetX: star.Phase(s.X), OffsetY: star.Phase(s.Y)}
	if err != nil {
		return err
	}
	if c.model.Chromatic() {
		c.target.WavelengthNM, c.target.Shares = c.diagnosis.set.WavelengthNM, c.getSED()
	}
	if r := c.record; r != nil && math.Hypot(r.OffsetX, r.OffsetY) < maxOffsetPx {
		c.target.OffsetX += r.OffsetX
		c.target.OffsetY += r.OffsetY
		c.target.Flux = max(r.Flux, 0)
	}
	return nil
}

// load sets the comparison to star i, with the model at its flux and centre, and returns the shapes of both.
func (c *comparison) load(i int) (observed, drawn moments.Shape, err error) {
	if err := c.setTarget(i); err != nil {
		return observed, drawn, err
	}
	if c.diagnosis.fit.IsCrowded {
		if c.star, err = c.subtractNeighbours(); err != nil {
			return observed, drawn, err
		}
	}
	observed, drawn, err = c.align()
	linalg.Scale(c.psf, float32(c.flux), c.psf)
	drawn.Flux *= c.flux
	return observed, drawn, err
}

func (c *comparison) getSED() []float32 {
	if c.star.SED == nil {
		return c.diagnosis.meanSED
	}
	return c.star.SED
}

func (c *comparison) measure(i int) (*Measurement, error) {
	observed, drawn, err := c.load(i)
	if err != nil {
		return nil, err
	}
	s := c.star
	noise, err := moments.NoiseOf(c.image(c.psf), c.variance, drawn)
	factor := c.diagnosis.Noise.computeMomentFactor(drawn.Size())
	m := &Measurement{Magnitude: -2.5 * math.Log10(c.flux), Star: c.inField(observed), Model: c.inField(drawn),
		SizeNoise: factor * noise.Size, ShapeNoise: factor * noise.Ellipticity, ChiSquared: c.chiSquared(), rings: c.rings()}
	m.X, m.Y = c.diagnosis.toField(s.Chip, s.X, s.Y)
	m.ChipX, m.ChipY = s.X, s.Y
	m.Sky = measureSky(c, observed, drawn)
	for v, fraction := range c.getSED() {
		m.ColourNM += float64(fraction) * c.diagnosis.set.WavelengthNM[v]
	}
	if sum := m.Magnitude + m.SizeNoise + m.ShapeNoise + m.ChiSquared; err != nil || math.IsNaN(sum) || math.IsInf(sum, 0) {
		return nil, moments.ErrNoShape
	}
	return m, nil
}

// measureTypicalSize returns the model's median T, in pixels², at a few of the listed stars, or 0 if it has none there.
func (c *comparison) measureTypicalSize(stars []int) float64 {
	var sizes []float64
	for _, i := range subsample(stars, params.sizeStars) { // Measure meets an error again, and reports it
		if c.setTarget(i) != nil || c.model.Draw(c.psf, c.getGrid(), c.target) != nil {
			continue
		}
		if shape, err := moments.Adaptive(c.image(c.psf), c.getTypicalShape()); err == nil {
			sizes = append(sizes, shape.Size())
		}
	}
	return robust.FiniteMedian(sizes, 0)
}

func (c *comparison) getTypicalShape() moments.Shape {
	const fallbackSize = 4.5 // pixels², from which the moments of any PSF converge
	return moments.Round(math.Sqrt(cmp.Or(c.diagnosis.typicalSize, fallbackSize) / 2))
}

// align moves the model until its adaptive centre and its flux are the star's, and returns the shapes of both.
func (c *comparison) align() (observed, drawn moments.Shape, err error) {
	drawn = c.getTypicalShape()
	drawn.X, drawn.Y = c.target.OffsetX, c.target.OffsetY
	for round := range maxAlignments {
		if err := c.model.Draw(c.psf, c.getGrid(), c.target); err != nil {
			return observed, drawn, err
		}
		copy(c.data, c.star.MaskedStamp()) // what looked like a spike may have been the star, off centre
		c.sky = 0
		c.fitFluxAndSky()
		if c.maskSpikes() {
			c.fitFluxAndSky()
		}
		var errModel error
		if drawn, errModel = moments.Adaptive(c.image(c.psf), drawn); round == 0 {
			observed = drawn
		}
		observed, err = moments.Adaptive(c.image(c.data), observed)
		dx, dy := observed.X-drawn.X, observed.Y-drawn.Y
		isFluxStale := c.model.Params().BrighterFatter != 0 && c.flux > 0 && math.Abs(c.target.Flux/c.flux-1) > maxFluxError
		if err := errors.Join(errModel, err); err != nil || math.Hypot(dx, dy) < c.computeCentreTolerance(drawn) && !isFluxStale {
			return observed, drawn, err
		}
		c.target.Flux = max(c.flux, 0)
		c.target.OffsetX, c.target.OffsetY = c.target.OffsetX+dx, c.target.OffsetY+dy
		if math.Hypot(c.target.OffsetX, c.target.OffsetY) > maxOffsetPx {
			break
		}
	}
	return observed, drawn, moments.ErrNoShape
}

// computeCentreTolerance returns about the error that noise gives the star's centre, within which
// aligning gains nothing. That of a Gaussian is √(8π)·σ²·noise/flux.
func (c *comparison) computeCentreTolerance(shape moments.Shape) float64 {
	minVariance, _ := linalg.Bounds(c.variance)
	return max(alignedPx, min(math.Sqrt(2*math.Pi*float64(minVariance))*shape.Size()/c.flux, maxAlignedPx))
}

// fitFluxAndSky fits data = flux·psf + sky, subtracts the sky, and sets the
// variances and the model's mask.
func (c *comparison) fitFluxAndSky() {
	var n, p, pp, d, pd float64
	for i, value := range c.data {
		if math.IsNaN(float64(value)) {
			c.psf[i] = masked
			continue
		}
		w, psf := 1.0, float64(c.psf[i])
		if c.star.Weight != nil {
			w = float64(c.star.Weight[i])
		}
		n, p, pp, d, pd = n+w, p+w*psf, pp+w*psf*psf, d+w*float64(value), pd+w*psf*float64(value)
	}
	c.flux = (n*pd - p*d) / (n*pp - p*p)
	sky, sigma := float32((d-c.flux*p)/n), c.star.Sigma
	c.sky += float64(sky)
	linalg.AddScalar(c.data, -sky, c.data)
	if sigma == 0 && c.star.Weight == nil {
		sigma = c.residualSigma()
	}
	poisson := float32(c.flux * c.diagnosis.Noise.PhotonScale * getInverseGain(c))
	linalg.Clamp(c.variance, c.psf, 0, math.MaxFloat32)
	linalg.Scale(c.variance, max(poisson, 0), c.variance)
	if c.star.Weight == nil {
		linalg.AddScalar(c.variance, float32(c.diagnosis.Noise.SkyScale*sigma*sigma), c.variance)
		return
	}
	w := linalg.AcquireWorkspace()
	defer w.Release()
	skyVariance := w.Slice[float32](len(c.variance))
	linalg.Fill(skyVariance, float32(c.diagnosis.Noise.SkyScale))
	linalg.Div(skyVariance, skyVariance, c.star.Weight)
	linalg.Add(c.variance, c.variance, skyVariance)
}

// residualSigma estimates the sky noise. Exact zeros are padding, not sky.
func (c *comparison) residualSigma() float64 {
	c.scratch = c.scratch[:0]
	for i, value := range c.data {
		if !math.IsNaN(float64(value)) && c.star.Stamp[i] != 0 {
			c.scratch = append(c.scratch, math.Abs(float64(value)-c.flux*float64(c.psf[i])))
		}
	}
	return robust.SigmaPerMAD * robust.Median(c.scratch)
}

// maskSpikes masks cosmic rays and neighbours: pixels far above both the noise and
// all of the model around them, which no error of the model or its centre explains.
// Where the fit found bad pixels too, the threshold is lower.
func (c *comparison) maskSpikes() (found bool) {
	nx, ny, flux := c.diagnosis.set.Nx, c.diagnosis.set.Ny, float32(c.flux)
	margin := 2 * flux
	if c.record != nil && c.record.BadPixels > 0 {
		margin = 0.1 * flux
	}
	for i, value := range c.data {
		excess := value - flux*c.psf[i]
		if !(excess*excess > 36*c.variance[i] && excess > 0) {
			continue
		}
		var nearby float32
		for row := max(i/nx-1, 0); row < min(i/nx+2, ny); row++ {
			for _, psf := range c.psf[row*nx+max(i%nx-1, 0) : row*nx+min(i%nx+2, nx)] {
				if psf > nearby { // unlike max, this passes over masked pixels
					nearby = psf
				}
			}
		}
		if excess > margin*nearby {
			c.data[i], found = masked, true
		}
	}
	return found
}

func (c *comparison) chiSquared() float64 {
	var sum, n float64
	for i, value := range c.data {
		if r := float64(value - c.psf[i]); !math.IsNaN(r) {
			sum, n = sum+r*r/float64(c.variance[i]), n+1
		}
	}
	return sum / n
}

// inField turns a shape from the chip's axes to the field's.
func (c *comparison) inField(shape moments.Shape) Shape {
	shape = shape.Transform(wcs.Derivative(func(x, y float64) (u, v float64) { return c.diagnosis.toField(c.star.Chip, x, y) }, c.star.X, c.star.Y))
	e1, e2 := shape.Ellipticity()
	return Shape{shape.Size(), e1, e2}
}
