package diag

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

// Pixels describes the model's errors pixel by pixel. Each is an L2 norm over that of the PSF.
type Pixels struct {
	// Common is the error that all stars share.
	Common Amplitude `json:"common"`
	// Spurious is the part of the model's variation over the field that the reserved stars do not show.
	Spurious Amplitude `json:"spurious"`
	// StackNoise is the error that noise would leave in an ideal stack of the measured stars.
	StackNoise float64 `json:"stack_noise"`
	// Pedestal is the light that the stars have beyond the model as a constant around them, over their flux.
	// It is negative where the model has too much. Normalising the PSF makes it an error of the same size.
	Pedestal Amplitude `json:"pedestal"`
}

// Amplitude is an estimate, with its significance in standard deviations.
type Amplitude struct {
	Value        float64 `json:"value"`
	Significance float64 `json:"significance"`
}

// pattern is one star's residual, over the norm of its model.
type pattern struct {
	*Measurement
	isUsed  bool
	samples []float32 // on a grid that is centred on the star, and the same for all
	noise   float64   // the norm that noise alone gives
	// With v the model less its mean over the field: ⟨residual, v⟩ and ⟨v, v⟩. Only for a reserved star.
	alongVariation, variation float64
	sky, flux, radiusPx       float64
}

// newResampler returns the matrix that takes n pixels to samples stepPx apart around a centre. It
// is a Lanczos filter of order 3, scaled to keep the norm of a smooth image.
func newResampler(w *linalg.Workspace, n int, centre, stepPx float64, halfSide int) linalg.Mat[float32] {
	m := w.Mat[float32](2*halfSide+1, n)
	x, sin, unused := w.Mat[float32](m.Rows, n), w.Slice[float32](m.Rows*n), w.Slice[float32](m.Rows*n)
	for i := range n {
		x.Set(0, i, float32(math.Pi*((float64(i-n/2)-centre)/stepPx+float64(halfSide))))
	}
	for k := 1; k < m.Rows; k++ {
		linalg.AddScalar(x.Row(k), -math.Pi*float32(k), x.Row(0))
	}
	// The filter 3·sin(x)·sin(x/3)/x² is even, and 0 at its end, 3π. With s = sin(x/3), sin(x) = s·(3 − 4s²).
	squares := m.Data
	linalg.Prod(squares, x.Data, x.Data)
	linalg.Clamp(squares, squares, 1e-12, 9*math.Pi*math.Pi)
	linalg.Sqrt(x.Data, squares)
	linalg.Scale(x.Data, 1.0/3, x.Data)
	linalg.Sincos(sin, unused, x.Data)
	linalg.Prod(sin, sin, sin)
	linalg.Div(m.Data, sin, squares)
	gain := float32(3 / math.Sqrt(stepPx))
	linalg.Scale(sin, -4*gain, sin)
	linalg.AddScalar(sin, 3*gain, sin)
	linalg.Prod(m.Data, m.Data, sin)
	return m
}

// measurePattern follows c.measure. For a reserved star it also draws the model at the positions of a few kept stars.
func measurePattern(c *comparison, s *Star, radiusPx float64, kept []int) (*pattern, error) {
	nx, ny := c.diagnosis.set.Nx, c.diagnosis.set.Ny
	p := &pattern{Measurement: s.Measurement, isUsed: s.Status == model.StatusUsed, sky: c.sky, flux: c.flux, radiusPx: radiusPx}
	w := linalg.AcquireWorkspace()
	defer w.Release()
	mean := w.Slice[float32](nx * ny)
	clear(mean)
	if !p.isUsed {
		random, others := rand.New(rand.NewPCG(math.Float64bits(c.star.X), math.Float64bits(c.star.Y))), make([]int, params.referencePositions)
		for k := range others {
			others[k] = kept[random.IntN(len(kept))]
		}
		_, layout, _ := c.diagnosis.fit.Part(c.star.Chip) // it succeeded in measure
		target, drawn := c.target, w.Slice[float32](nx*ny)
		for _, i := range others {
			target.Position, _ = layout.Field(c.star.Chip, c.diagnosis.set.Stars[i].X, c.diagnosis.set.Stars[i].Y)
			if err := c.model.Draw(drawn, c.getGrid(), target); err != nil {
				return nil, err
			}
			linalg.Axpy(mean, 1/float32(len(others)), drawn)
		}
	}
	// The pattern is the square of radiusPx around the central pixel.
	sideX, sideY := min(2*int(radiusPx)+1, nx), min(2*int(radiusPx)+1, ny)
	residual, inverseFlux := w.Mat[float32](sideY, sideX), 1/c.flux
	residual.Zero()
	var norm, variance, alongVariation, variation float64
	for row := range sideY {
		first, residuals := (ny/2-sideY/2+row)*nx+nx/2-sideX/2, residual.Row(row)
		for column, value := range c.data[first:][:sideX] {
			if i := first + column; !math.IsNaN(float64(value)) {
				psf, difference := float64(c.psf[i])*inverseFlux, float64(value-c.psf[i])*inverseFlux
				deviation := psf - float64(mean[i])
				residuals[column] = float32(difference)
				norm += psf * psf
				variance += float64(c.variance[i])
				alongVariation += difference * deviation
				variation += deviation * deviation
			}
		}
	}
	p.noise = math.Sqrt(variance/norm) * math.Abs(inverseFlux)
	p.alongVariation, p.variation = alongVariation/norm, variation/norm
	halfSide := min(params.patternHalfSide, int(radiusPx))
	stepPx := max(1, radiusPx/float64(params.patternHalfSide))
	rows := w.Mul(newResampler(w, sideY, c.target.OffsetY, stepPx, halfSide), residual)
	p.samples = linalg.Heap.MulTB(rows, newResampler(w, sideX, c.target.OffsetX, stepPx, halfSide)).Data
	linalg.Scale(p.samples, float32(1/math.Sqrt(norm)), p.samples)
	return p, nil
}

// productSum accumulates the products of the residuals of two different stars. Their mean is the square of the error
// that the stars share. Noise is independent between stars, so neither it nor its significance needs a noise model.
type productSum struct{ products, squares, weights float64 }

func (s *productSum) add(product, weight float64) {
	s.products += weight * product
	s.squares += weight * weight * product * product
	s.weights += weight
}

// amplitude takes its significance from random changes of the residuals' signs.
func (s productSum) amplitude() Amplitude {
	if !(s.products > 0) {
		return Amplitude{}
	}
	return Amplitude{math.Sqrt(s.products / s.weights), s.products / math.Sqrt(s.squares)}
}

// weighPatterns returns 1/(noise² + floor²). The floor is the lower quartile, so that a few bright stars do not decide.
func weighPatterns(patterns []*pattern) []float64 {
	weights := make([]float64, len(patterns))
	for i, p := range patterns {
		weights[i] = p.noise
	}
	floor := slices.Sorted(slices.Values(weights))[len(weights)/4]
	for i, noise := range weights {
		weights[i] = 1 / (noise*noise + floor*floor)
	}
	return weights
}

func summarisePixels(patterns []*pattern) Pixels {
	if len(patterns) < star.MinStars {
		return Pixels{}
	}
	weights, precision := weighPatterns(patterns), 0.0
	samples := linalg.NewMat[float32](len(patterns), len(patterns[0].samples))
	for i, p := range patterns {
		precision += 1 / (p.noise * p.noise)
		copy(samples.Row(i), p.samples)
	}
	transposed := linalg.NewMat[float32](samples.Cols, samples.Rows)
	linalg.Transpose(transposed, samples)
	var common productSum
	const blockRows = 48 // of the lower triangle of the products, which are formed at once
	block := linalg.NewMat[float32](blockRows, samples.Rows)
	for first := 0; first < samples.Rows; first += blockRows {
		end := min(first+blockRows, samples.Rows)
		linalg.Mul(block.View(0, 0, end-first, end), samples.View(first, 0, end-first, samples.Cols), transposed.View(0, 0, samples.Cols, end))
		for i := first; i < end; i++ {
			for j, product := range block.Row(i - first)[:i] {
				common.add(float64(product), weights[i]*weights[j])
			}
		}
	}
	return Pixels{
		Common: common.amplitude(), Spurious: measureSpuriousVariation(patterns, weights),
		Pedestal: measurePedestal(patterns), StackNoise: 1 / math.Sqrt(precision),
	}
}

// measureSpuriousVariation regresses the reserved stars' residuals on the model's variation. The slope is 0
// for a variation that is shrunk as its noise demands, and −1 for one that is all noise.
func measureSpuriousVariation(patterns []*pattern, weights []float64) Amplitude {
	var count, along, variation, total, spread float64
	for i, p := range patterns {
		if !p.isUsed {
			count++
			along -= weights[i] * p.alongVariation
			variation += weights[i] * p.variation
			total += weights[i]
		}
	}
	if count < star.MinStars || !(along > 0) {
		return Amplitude{}
	}
	slope := along / variation
	for i, p := range patterns {
		if !p.isUsed {
			spread = math.Hypot(spread, weights[i]*(p.alongVariation+slope*p.variation))
		}
	}
	// The mean of a few positions has an error of its own, which raises ⟨v, v⟩ by this factor.
	inflation := 1 + 1/float64(params.referencePositions)
	return Amplitude{slope * math.Sqrt(inflation*variation/total), along / spread}
}

// measurePedestal regresses the stars' fitted skies on their fluxes. A true sky does not depend on the flux.
func measurePedestal(patterns []*pattern) Amplitude {
	skies := series{values: make([]float64, len(patterns)), weights: slices.Repeat([]float64{1}, len(patterns))}
	fluxes, side := make([]float64, len(patterns)), 2*math.Floor(patterns[0].radiusPx)+1
	for i, p := range patterns {
		skies.values[i], fluxes[i] = p.sky, p.flux
	}
	// Over a narrower range, the noise that a star's flux shares with its sky makes a slope by itself.
	if 2.5*math.Log10(slices.Max(fluxes)/slices.Min(fluxes)) < minMagnitudeRange {
		return Amplitude{}
	}
	change := skies.change(fluxes, 0, side*side)
	if !(change.Error > 0) {
		return Amplitude{}
	}
	return Amplitude{change.Value, change.significance()}
}
