package likelihood

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/robust"
)

// varianceStats holds the normal equations of one star's squared residuals on the terms of their variance.
type varianceStats struct {
	normal [noiseTermCount][noiseTermCount]float32
	right  [noiseTermCount]float32
}

// computeVarianceStats follows marginalise, and overwrites the weighted modes.
func (b *starSolver) computeVarianceStats(source *Source, s *StarState) (stats varianceStats) {
	// A pixel with leverage h keeps only 1 − h of its variance as residual.
	kept, psf, units := b.scratch, b.absorbed.Row(0), b.data.computeNoiseUnits(source, s)
	clear(kept)
	for e := range b.activeCount {
		linalg.ProdAdd(kept, b.absorbed.Row(e), b.absorbed.Row(e))
	}
	if b.neighbourLight != nil {
		linalg.ProdAdd(kept, b.weight, s.deblended.Leverage)
	}
	linalg.Sub(kept, b.weight, kept)
	linalg.Clamp(kept, kept, 0, math.MaxFloat32)
	linalg.Clamp(psf, b.modes.Row(flux), 0, math.MaxFloat32)
	term, squares := b.weightedModes.Row, b.weightedModes.Row(noiseTermCount)
	linalg.AddScalar(term(skyTerm), 1e-20, b.skyWeight) // so that a masked pixel gives 0
	linalg.Div(term(skyTerm), kept, term(skyTerm))
	linalg.Scale(term(skyTerm), float32(1/square(s.Flux)), term(skyTerm))
	linalg.Prod(term(photonTerm), kept, psf)
	linalg.Prod(term(coreTerm), term(photonTerm), psf)
	clear(term(neighbourTerm))
	if b.neighbourLight != nil {
		linalg.Scale(psf, float32(1/s.Flux), b.neighbourLight)
		linalg.Prod(term(neighbourTerm), kept, psf)
		linalg.Add(term(photonTerm), term(photonTerm), term(neighbourTerm))
		linalg.Prod(term(neighbourTerm), term(neighbourTerm), psf)
	}
	linalg.Scale(term(photonTerm), float32(units[photonTerm]), term(photonTerm))
	linalg.Scale(term(wingTerm), float32(units[wingTerm]), kept)
	linalg.Prod(squares, b.residual, b.residual)
	linalg.Prod(squares, squares, b.weight)
	linalg.Clamp(squares, squares, 0, 16)
	for t := range noiseTermCount {
		for u := range noiseTermCount {
			stats.normal[t][u] = linalg.Dot(term(t), term(u))
		}
		stats.right[t] = linalg.Dot(term(t), squares)
	}
	return stats
}

// measureCorrelation returns the correlation of the normalised residuals of neighbouring pixels, along x and y.
// Each counts by the fraction of its variance that is noise, and not the model's error, which is smooth.
func (b *starSolver) measureCorrelation(source *Source, s *StarState) (correlation [2]float32) {
	w, units := linalg.AcquireWorkspace(), b.data.computeNoiseUnits(source, s)
	defer w.Release()
	z, fraction := w.Slice[float32](len(b.weight)), b.scratch
	psf := w.Slice[float32](len(b.weight))
	linalg.Clamp(psf, b.modes.Row(flux), 0, math.MaxFloat32)
	linalg.Scale(fraction, float32(-b.noise.scale[coreTerm]), psf)
	if source.gain > 0 { // while the model is poor, the photons' term takes up its error too
		linalg.AddScalar(fraction, float32(-max(b.noise.scale[photonTerm]-1, 0)*units[photonTerm]), fraction)
	}
	linalg.Prod(fraction, fraction, psf)
	linalg.AddScalar(fraction, float32(-b.noise.scale[wingTerm]*units[wingTerm]), fraction)
	linalg.Prod(fraction, fraction, b.weight)
	linalg.AddScalar(fraction, 1, fraction)
	linalg.Sqrt(z, b.weight)
	linalg.Prod(z, z, b.residual)
	linalg.Clamp(z, z, -4, 4)
	linalg.Prod(z, z, fraction)
	for axis, lag := range [2]int{1, b.window.Nx} { // along x, the pairs across rows' ends add 1/Nx of uncorrelated ones
		first, second := z[:len(z)-lag], z[lag:]
		correlation[axis] = linalg.Dot(first, second) / max((linalg.Dot(first, first)+linalg.Dot(second, second))/2, 0.1*float32(len(z)))
	}
	correlation[0] *= float32(b.window.Nx) / float32(b.window.Nx-1)
	return correlation
}

// updateCorrelation takes the stars' median correlation ρ, and ρ^(lag²) at greater lags, as resampling gives.
// Weighting by the power at zero frequency, the sum over all lags, overstates the noise of no mode of the PSF's scale.
func (n *Noise) updateCorrelation(stars Stars) {
	n.inflation = 1
	for axis := range n.correlation {
		rho := robust.Median(stars.Collect(func(_ int, s *StarState) float64 { return float64(s.Residuals.correlation[axis]) }))
		if !(rho > noiseParams.minCorrelation) {
			rho = 0
		}
		n.correlation[axis] = min(rho, noiseParams.maxCorrelation)
		power := 1.0
		for lag := 1.0; lag < 8; lag++ {
			power += 2 * math.Pow(n.correlation[axis], lag*lag)
		}
		n.inflation *= power
	}
}

// inflate returns white noise with the power that n has at low frequencies. The correlation is that of
// the sky and the photons, so the model's errors stay as they are, and so does what exceeds a given gain.
func (n Noise) inflate(d *Dataset) Noise {
	photons := n.scale[photonTerm]
	if d.isGainKnown() {
		photons = min(photons, 1)
	}
	n.scale[skyTerm] *= n.inflation
	n.scale[photonTerm] += (n.inflation - 1) * photons
	n.inflation = 1
	return n
}

// learnsSkyVariance reports whether the input gives no sky noise, or one that includes subtracted neighbours.
func learnsSkyVariance(source *Source, s *StarState) bool {
	return !source.hasNoise() || s.deblended != nil
}

// updateSkyVariances learns the sky noise of each source that needs it. A star has the
// median of all, unless its own residuals differ from that by more than their error.
func (n *Noise) updateSkyVariances(d *Dataset, stars Stars, minScale float64) {
	var indices []int
	var estimates, errors, fitted []float64
	for k := range stars {
		s, stats := &stars[k], &stars[k].Residuals.varianceStats
		if !learnsSkyVariance(&d.Sources[k], s) || s.OutsideSubsample || !(stats.normal[skyTerm][skyTerm] > 0) {
			continue
		}
		excess, information := float64(stats.right[skyTerm]), float64(stats.normal[skyTerm][skyTerm])
		for t := skyTerm + 1; t < noiseTermCount; t++ {
			excess -= float64(stats.normal[skyTerm][t]) * n.scale[t]
		}
		indices, estimates = append(indices, k), append(estimates, s.skyVariance*excess/information)
		errors = append(errors, s.skyVariance*math.Sqrt(2*n.inflation/information))
		if s.IsUsed() {
			fitted = append(fitted, estimates[len(estimates)-1])
		}
	}
	if len(fitted) == 0 {
		return
	}
	typical := max(robust.Median(fitted), minScale)
	if !slices.ContainsFunc(d.Sources, func(s Source) bool { return s.hasNoise() }) {
		n.scale[skyTerm] = typical
	}
	for i, k := range indices {
		// The non-negative garrote: 0 within 3σ, and the whole difference far beyond.
		difference := estimates[i] - typical
		difference *= max(1-square(3*errors[i]/difference), 0)
		stars[k].skyVariance = max(typical+difference, minScale*stars[k].skyVariance) / n.scale[skyTerm]
	}
}
