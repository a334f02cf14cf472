package likelihood

import (
	"errors"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
)

const fwhmPerSigma = 2.3548

// ErrNoStars marks stamps in which no point source can be found.
var ErrNoStars = errors.New("no star is seen at the stamps' centres; check the positions, and that the sky is subtracted")

// initialMoments are a star's adaptive moments, before any model exists.
type initialMoments struct {
	moments.Shape
	smoothness float64 // of its peak
	found      bool
}

// Initialise measures the sky noise and the typical size, which it stores in d, and returns a state with each
// star's flux and centre. The reserved sources influence nothing. With fixedCentres, the centres are X and Y.
func (d *Dataset) Initialise(reserved []int, fixedCentres bool) (State, error) {
	stars := make(Stars, len(d.Sources))
	for k := range stars {
		stars[k] = StarState{RobustWeight: 1, UnknownColour: d.Set.WavelengthNM != nil && d.Sources[k].SED == nil, priorCentre: d.Sources[k].phase()}
	}
	for _, k := range reserved {
		stars[k].Reserved = true
	}
	parallel.For(d.Threads, len(stars), func(_, k int) { d.Sources[k].sigma = d.estimateSkyNoise(&d.Sources[k]) })
	d.typicalSigma = robust.Median(stars.Collect(func(k int, _ *StarState) float64 { return d.Sources[k].sigma }))
	for k := range stars {
		stars[k].skyVariance = 1
		if source := &d.Sources[k]; !source.hasNoise() { // its estimate may grow with its flux, so it is no unit for the sky
			stars[k].skyVariance, source.sigma = square(source.sigma/d.typicalSigma), d.typicalSigma
		}
	}
	if err := d.measureTypicalStar(stars.Used()); err != nil {
		return State{}, err
	}
	all := make([]initialMoments, len(stars))
	parallel.For(d.Threads, len(all), func(_, k int) { all[k] = d.measureInitialMoments(&d.Sources[k], d.FWHMPx/fwhmPerSigma) })
	var logSizes []float64
	for k, m := range all {
		if m.found && !stars[k].Reserved {
			logSizes = append(logSizes, math.Log(m.FWHM()))
		}
	}
	typical, scatter := robust.LowerScatter(logSizes)
	for k, m := range all {
		s := &stars[k]
		s.Flux = max(m.Flux, 1)
		if !fixedCentres { // the model is then centred alike everywhere, whichever centroid the catalogue has
			s.priorCentre = [2]float64{m.X, m.Y}
		}
		if !m.found || math.Abs(math.Log(m.FWHM())-typical) > initial.sizeSigma*scatter+0.03 {
			s.RobustWeight, s.rejectionReason = 0, reasonNoStar
		}
	}
	window := Window{d.Set.Nx, d.Set.Ny}.Crop(int(initial.maxRadiusFWHM * d.FWHMPx))
	return State{Window: window, Stars: stars, Noise: newNoise(d)}, checkStarCount(d, stars)
}

// measureTypicalStar sets d.FWHMPx and d.minSmoothness from a sample of the listed sources.
func (d *Dataset) measureTypicalStar(sources []int) error {
	sample := make([]initialMoments, min(initial.sampleSize, len(sources)))
	parallel.For(d.Threads, len(sample), func(_, i int) {
		for _, sigma := range []float64{1.2, 3, 8} {
			sample[i] = d.measureInitialMoments(&d.Sources[sources[i*len(sources)/len(sample)]], sigma)
			if sample[i].found && sample[i].FWHM() < 4*sigma {
				return
			}
		}
	})
	var widths, smoothness []float64
	for _, m := range sample {
		if m.found {
			widths, smoothness = append(widths, m.FWHM()), append(smoothness, m.smoothness)
		}
	}
	if 4*len(widths) < len(sample) {
		return ErrNoStars
	}
	d.FWHMPx, d.minSmoothness = max(robust.Median(widths), 0.8), float32(0.4*robust.Median(smoothness))
	return nil
}

// estimateSkyNoise takes the noise from the weights, the star's row or else the stamp's outer pixels.
func (d *Dataset) estimateSkyNoise(s *Source) float64 {
	var values []float64
	nx, ny, sigma := d.Set.Nx, d.Set.Ny, s.Sigma
	if s.Weight != nil {
		for i := 0; i < len(s.Weight); i += 3 {
			if s.Weight[i] > 0 {
				values = append(values, float64(s.Weight[i]))
			}
		}
		if len(values) == 0 {
			return 1
		}
		return 1 / math.Sqrt(robust.Median(values))
	}
	for i := 0; i < len(s.Stamp) && sigma == 0; i++ {
		pixel, outer := s.Stamp[i], square(float64(i%nx-nx/2)/float64(nx))+square(float64(i/nx-ny/2)/float64(ny)) > 0.16
		if outer && !math.IsNaN(float64(pixel)) && (pixel != 0 || !isBlank(s.Stamp, i, nx)) {
			values = append(values, float64(pixel))
		}
	}
	if len(values) > 0 {
		_, sigma = robust.Scatter(values)
	}
	_, peak := linalg.Bounds(s.Stamp[(ny/2-1)*nx:][:3*nx])
	return max(sigma, initial.minNoise*max(float64(peak), 1e-30))
}

// measureInitialMoments fits a Gaussian, starting from sigma, without the pixels that are too sharp for a star.
func (d *Dataset) measureInitialMoments(s *Source, sigma float64) initialMoments {
	w := Window{d.Set.Nx, d.Set.Ny}.Crop(int(3*sigma + 2.5))
	pixels, weights := make([]float32, w.Len()), make([]float32, w.Len())
	d.loadStamp(pixels, weights, s, w, 0)
	image := moments.Image{Pixels: slices.Clone(pixels), Nx: w.Nx}
	for i, pixel := range pixels {
		significant := pixel*pixel*weights[i] > outlierParams.badPixelSigma*outlierParams.badPixelSigma
		if weights[i] == 0 || significant && w.measureSmoothness(pixels, weights, i) < d.minSmoothness/2 {
			image.Pixels[i] = float32(math.NaN())
		}
	}
	shape, err := moments.Adaptive(image, moments.Round(sigma))
	if err != nil || !(shape.Flux > 0 && math.Hypot(shape.X, shape.Y) < 2+2*sigma) {
		shape = moments.Round(sigma)
		shape.X, shape.Y = s.phase()[0], s.phase()[1]
		shape.Flux = float64(linalg.Sum(pixels))
		return initialMoments{Shape: shape}
	}
	x, y := w.Nx/2+int(math.Round(shape.X)), w.Ny/2+int(math.Round(shape.Y))
	peak := min(max(y, 0), w.Ny-1)*w.Nx + min(max(x, 0), w.Nx-1)
	return initialMoments{shape, float64(w.measureSmoothness(pixels, weights, peak)), true}
}
