package diag

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/star"
)

// A pixel's squared residual has three terms, which the stars' fluxes tell apart: the sky's noise, the star's photon
// noise, and the model's error. The error is fitted, in each of isophoteCount zones, so that it is not taken for noise.
const (
	skyTerm    = iota // the stated variance of the sky
	photonTerm        // the star's light over the header's gain
	errorTerm         // the square of its peak; that of zone k has the factor errorTerm+k

	isophoteCount = 8 // each fainter than the last by a factor e
)

type varianceScales [errorTerm + isophoteCount]float64

// Noise is the pixel noise, as learned from the residuals.
type Noise struct {
	// SkyScale multiplies the stated variance of the sky.
	SkyScale float64 `json:"sky_scale"`
	// PhotonScale is the variance per unit of a star's light, times the header's gain if there is one.
	PhotonScale float64 `json:"photon_scale"`
	// Correlation is that of pixels 1, 2 and 3 apart along a row or a column.
	Correlation [3]float64 `json:"correlation"`
}

// residualStamp is one star of the sample that the noise is learned from.
type residualStamp struct {
	residuals   []float64 // NaN where masked
	terms       [errorTerm][]float64
	zones       []uint8
	squaredPeak float64
}

// zoneSample holds the unmasked pixels of one zone.
type zoneSample struct {
	squares []float64 // of the residuals
	terms   [errorTerm + 1][]float64
}

// getInverseGain returns the header's variance per unit of light, or 1 without a gain. Only its ratio between chips counts.
func getInverseGain(c *comparison) float64 {
	if gain := c.diagnosis.set.ChipOf(c.star).Gain; gain > 0 {
		return 1 / gain
	}
	return 1
}

// learnNoise sets d.Noise from a sample of the listed stars.
func learnNoise(ctx context.Context, d *Diagnosis, scratch []*comparison, stars []int, threads int) error {
	d.Noise = Noise{SkyScale: 1} // so that a comparison's variance is the stated one
	stars = selectNoiseSample(d.set, stars, max(params.minNoiseStars, params.noisePixels/(d.set.Nx*d.set.Ny)))
	stamps := make([]*residualStamp, len(stars))
	err := parallel.Try(ctx, threads, len(stars), func(worker, k int) error {
		c := scratch[worker]
		// Measure meets an error again, and reports it.
		if _, _, err := c.load(stars[k]); err == nil && c.flux > 0 {
			stamps[k] = newResidualStamp(c)
		}
		return nil
	})
	stamps = slices.DeleteFunc(stamps, func(s *residualStamp) bool { return s == nil })
	if len(stamps) == 0 {
		return err
	}
	scales := fitVarianceComponents(groupByZone(stamps))
	d.Noise = Noise{scales[skyTerm], scales[photonTerm], measureCorrelation(stamps, d.set.Nx, scales)}
	return err
}

// selectNoiseSample returns at most count of the listed stars, of every brightness. It favours the bright, which alone show the photon noise.
func selectNoiseSample(set *star.Set, stars []int, count int) []int {
	peaks := make([]float32, len(set.Stars))
	for _, i := range stars {
		peaks[i] = set.Stars[i].Stamp[set.Ny/2*set.Nx+set.Nx/2]
	}
	stars = slices.Clone(stars)
	slices.SortStableFunc(stars, func(a, b int) int { return cmp.Compare(peaks[b], peaks[a]) })
	sample := make([]int, min(count, len(stars)))
	for k := range sample {
		fraction := float64(k) / float64(len(sample))
		sample[k] = stars[k+int(fraction*fraction*float64(len(stars)-len(sample)))]
	}
	return sample
}

func newResidualStamp(c *comparison) *residualStamp {
	w, n := linalg.AcquireWorkspace(), len(c.data)
	defer w.Release()
	_, peak := linalg.Bounds(c.psf)
	s := &residualStamp{
		residuals: make([]float64, n), terms: [...][]float64{make([]float64, n), make([]float64, n)},
		zones: make([]uint8, n), squaredPeak: float64(peak) * float64(peak),
	}
	linalg.Convert(s.terms[skyTerm], c.variance)
	light, logs := w.Slice[float32](n), w.Slice[float32](n)
	for i, value := range c.psf {
		light[i] = 0
		if !math.IsNaN(float64(value)) {
			light[i] = value / peak
		}
	}
	fractions := computeResidualFractions(w, light, c.diagnosis.set.Nx)
	linalg.Clamp(light, light, 0, 1)
	linalg.Convert(s.terms[photonTerm], light)
	linalg.Scale(s.terms[photonTerm], float64(peak)*getInverseGain(c), s.terms[photonTerm])
	linalg.Clamp(logs, light, float32(math.Exp(0.5-isophoteCount)), 1)
	linalg.Log(logs, logs)
	for i, value := range c.data {
		s.residuals[i], s.zones[i] = float64((value-c.psf[i])/fractions[i]), uint8(-logs[i])
		if !(c.variance[i] > 0 && c.variance[i] <= math.MaxFloat32) {
			s.residuals[i] = math.NaN()
		}
	}
	return s
}

// computeResidualFractions returns about the fraction of each pixel's rms noise that fitting the flux and the centre leaves: √(1 − leverage).
func computeResidualFractions(w *linalg.Workspace, psf []float32, nx int) []float32 {
	n := len(psf)
	fractions, mode, padded := w.Slice[float32](n), w.Slice[float32](n), w.Slice[float32](n+2*nx)
	clear(padded)
	copy(padded[nx:], psf)
	linalg.Fill(fractions, 1)
	for _, step := range []int{0, 1, nx} { // the model, and its derivatives along x and y
		copy(mode, padded[nx+step:])
		if step > 0 {
			linalg.Sub(mode, mode, padded[nx-step:][:n])
		}
		linalg.Prod(mode, mode, mode)
		linalg.Axpy(fractions, -1/linalg.Sum(mode), mode)
	}
	linalg.Clamp(fractions, fractions, 0.2, 1)
	linalg.Sqrt(fractions, fractions)
	return fractions
}

func groupByZone(stamps []*residualStamp) *[isophoteCount]zoneSample {
	var counts [isophoteCount]int
	for _, s := range stamps {
		for _, zone := range s.zones {
			counts[zone]++
		}
	}
	var zones [isophoteCount]zoneSample
	for zone, count := range counts {
		newColumn := func() []float64 { return make([]float64, 0, count) }
		zones[zone] = zoneSample{newColumn(), [...][]float64{newColumn(), newColumn(), newColumn()}}
	}
	for _, s := range stamps {
		for i, residual := range s.residuals {
			if z := &zones[s.zones[i]]; !math.IsNaN(residual) {
				z.squares = append(z.squares, residual*residual)
				z.terms[skyTerm] = append(z.terms[skyTerm], s.terms[skyTerm][i])
				z.terms[photonTerm] = append(z.terms[photonTerm], s.terms[photonTerm][i])
				z.terms[errorTerm] = append(z.terms[errorTerm], s.squaredPeak)
			}
		}
	}
	return &zones
}

// fitVarianceComponents returns the non-negative factors of the terms that maximise the residuals' Gaussian likelihood,
// by the multiplicative update θ ← θ·Σ t·r²/v² / Σ t/v. Residuals are clipped at outlierSigmas.
func fitVarianceComponents(zones *[isophoteCount]zoneSample) varianceScales {
	scales := guessVarianceComponents(zones)
	for iteration := range params.noiseIterations {
		var observed, expected varianceScales
		for zone := range zones {
			stride := 1
			if iteration < params.noiseIterations-params.fullNoiseIterations {
				stride += len(zones[zone].squares) / params.initialZonePixels
			}
			zones[zone].accumulate(&observed, &expected, &scales, zone, stride)
		}
		for k := range scales {
			if expected[k] > 0 { // a power above 1 converges sooner where terms compete, and the bounds keep it stable
				ratio := observed[k] / expected[k]
				scales[k] *= linalg.ClampScalar(math.Pow(ratio, 1.5), 0.1, 10)
			}
		}
	}
	return scales
}

// accumulate adds a zone's Σ t·r²/v² to observed and its Σ t/v to expected, as estimated from one block of pixels in stride.
func (z *zoneSample) accumulate(observed, expected, scales *varianceScales, zone, stride int) {
	const blockLen = 128
	w := linalg.AcquireWorkspace()
	defer w.Release()
	allWeights, allPulls := w.Slice[float64](blockLen), w.Slice[float64](blockLen)
	for first := 0; first < len(z.squares); first += stride * blockLen {
		end := min(first+blockLen, len(z.squares))
		weights, pulls := allWeights[:end-first], allPulls[:end-first]
		linalg.Combine(pulls, scales[skyTerm], z.terms[skyTerm][first:end], scales[photonTerm], z.terms[photonTerm][first:end])
		linalg.Axpy(pulls, scales[errorTerm+zone], z.terms[errorTerm][first:end])
		linalg.Reciprocal(weights, pulls)
		linalg.Prod(pulls, weights, z.squares[first:end])
		linalg.Clamp(pulls, pulls, 0, params.outlierSigmas*params.outlierSigmas)
		linalg.Prod(pulls, pulls, weights)
		for term, k := range [...]int{skyTerm, photonTerm, errorTerm + zone} {
			observed[k] += float64(stride) * linalg.Dot(z.terms[term][first:end], pulls)
			expected[k] += float64(stride) * linalg.Dot(z.terms[term][first:end], weights)
		}
	}
}

// guessVarianceComponents starts the photon noise and the errors from upper bounds, which hold if each explains a zone alone.
func guessVarianceComponents(zones *[isophoteCount]zoneSample) varianceScales {
	const medianChiSquared, minScale, sampleSize = 0.455, 1e-30, 500
	scales := varianceScales{skyTerm: 1, photonTerm: math.Inf(1)}
	for zone, z := range zones {
		var byPhoton, byError []float64
		for i := 0; i < len(z.squares); i += 1 + len(z.squares)/sampleSize {
			square := z.squares[i] / medianChiSquared
			byError = append(byError, square/z.terms[errorTerm][i])
			if z.terms[photonTerm][i] > 0 {
				byPhoton = append(byPhoton, square/z.terms[photonTerm][i])
			}
		}
		if len(byPhoton) > 0 {
			scales[photonTerm] = min(scales[photonTerm], max(robust.Median(byPhoton), minScale))
			scales[errorTerm+zone] = max(robust.Median(byError)/100, minScale)
		}
	}
	return scales
}

// measureCorrelation uses the pixels in which noise outweighs the model's errors.
func measureCorrelation(stamps []*residualStamp, nx int, scales varianceScales) (correlation [3]float64) {
	// Each row ends in zeros, so that no lag pairs it with the next.
	pulls := linalg.NewMat[float64](len(stamps[0].residuals)/nx, nx+len(correlation))
	n := len(pulls.Data)
	isValid, squares := make([]float64, n), make([]float64, n)
	var products, norms [len(correlation)]float64
	for _, s := range stamps {
		for row := range pulls.Rows {
			for column := range nx {
				i, j := row*nx+column, row*pulls.Cols+column
				noise := scales[skyTerm]*s.terms[skyTerm][i] + scales[photonTerm]*s.terms[photonTerm][i]
				pull := s.residuals[i] / math.Sqrt(noise)
				pulls.Data[j], isValid[j] = 0, 0
				if scales[errorTerm+s.zones[i]]*s.squaredPeak < noise/10 && math.Abs(pull) < params.outlierSigmas {
					pulls.Data[j], isValid[j] = pull, 1
				}
			}
		}
		linalg.Prod(squares, pulls.Data, pulls.Data)
		for k := range correlation {
			for _, step := range [...]int{k + 1, min((k+1)*pulls.Cols, n)} {
				products[k] += linalg.Dot(pulls.Data[step:], pulls.Data[:n-step])
				norms[k] += (linalg.Dot(squares[step:], isValid[:n-step]) + linalg.Dot(isValid[step:], squares[:n-step])) / 2
			}
		}
	}
	for k := range correlation {
		correlation[k] = products[k] / (norms[k] + 100) // the prior of 100 uncorrelated pairs holds where few pixels qualify
	}
	return correlation
}

// computeMomentFactor returns the factor by which the correlation, taken as separable, raises the error of the second
// moments of a star of the given size T. Their filters' autocorrelation is e⁻ᵘ·L₂(u), with u = distance²/2T.
func (n Noise) computeMomentFactor(size float64) float64 {
	// With u = a + b along the axes, L₂(u) = 1 − 2(a + b) + (a² + b²)/2 + ab, so the sum follows from those of e⁻ᵃ·aᵏ along one.
	sums := [3]float64{1}
	for k, correlation := range n.Correlation {
		a := float64((k+1)*(k+1)) / (2 * size)
		term := 2 * correlation * math.Exp(-a)
		sums = [3]float64{sums[0] + term, sums[1] + term*a, sums[2] + term*a*a}
	}
	sum := sums[0]*(sums[0]-4*sums[1]+sums[2]) + sums[1]*sums[1]
	return math.Sqrt(max(sum, 0.1)) // the truncated sum need not be positive
}

// subsample returns at most n evenly spaced items.
func subsample[T any](items []T, n int) []T {
	picked := make([]T, min(n, len(items)))
	for i := range picked {
		picked[i] = items[i*len(items)/len(picked)]
	}
	return picked
}
