package fit

import (
	"context"
	"math"
	"math/cmplx"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/star"
)

// predictExposureRefraction returns the refraction that each exposure's pointing and WCS imply, in field axes, or nil if none has both.
func predictExposureRefraction(p *problem, it iterate) [][2]float64 {
	layout, err := p.data.Set.Layout()
	if err != nil || !it.Instrument.Band.Chromatic() || p.RefractionPx != nil {
		return nil
	}
	var all [][2]float64
	for i, e := range p.data.Set.Exposures {
		z, hasDirection := predictRefraction(&star.Set{Chips: e.Chips, Pointing: e.Pointing}, it)
		if !hasDirection {
			continue
		}
		if all == nil {
			all = make([][2]float64, len(p.data.Set.Exposures))
		}
		all[i][0], all[i][1] = layout.Orientation(e.Chips[0].ID).ApplyInverse(real(z), imag(z))
	}
	return all
}

// addExposureRefraction gives each exposure the refraction of its pointing. it has the mean PSF without any. If the exposures'
// shears are significantly nearer to no refraction, as behind a dispersion corrector, it stays so.
func addExposureRefraction(ctx context.Context, p *problem, it iterate) (iterate, error) {
	refractionPx := predictExposureRefraction(p, it)
	if refractionPx == nil {
		if p.RefractionPx == nil && it.Instrument.Band.Chromatic() && p.unknowns.SeeingLogOdds >= refractionParams.wideLogOdds {
			p.notes = append(p.notes, "The exposures lack a pointing (ZD and PARANG) or a WCS, so only the learned modes follow the changes of refraction.")
		}
		return it, nil
	}
	state, err := likelihood.UpdateStars(ctx, p.data, it.State)
	if err != nil {
		return it, err
	}
	measured, predicted := likelihood.MeasureExposureShears(p.data, state, refractionPx)
	with, count := computeScatter(measured, predicted)
	without, _ := computeScatter(measured, make([]complex128, len(measured)))
	// Twice the log likelihood ratio, for 2·(count − 1) Gaussian residuals of unknown variance.
	if 2*float64(count-1)*math.Log(with/without) > seriesParams.maxPointingChiSquared {
		p.notes = append(p.notes, "The exposures do not show the refraction that their pointings imply, so it was left out.")
		return it, nil
	}
	// The pointings replace any refraction that the stars' first centroids suggested for all the exposures.
	it = setExposureRefraction(p, it, refractionPx)
	if !p.FixedCentres() {
		it.State = likelihood.SetRefraction(p.data, it.State, [2]float64{})
	}
	it.Instrument.Grid.RefractionPx, it.Instrument.RefractsByExposure = [2]float64{}, true
	p.unknowns.SeeingLogOdds = computeSeeingLogOdds(p, it)
	return it, nil
}

func setExposureRefraction(p *problem, it iterate, refractionPx [][2]float64) iterate {
	if p.FixedCentres() {
		it.ExposureRefractionPx = refractionPx
	} else {
		it.State = likelihood.SetExposureRefraction(p.data, it.State, refractionPx)
	}
	return it
}

// computeScatter returns the sum of squares of measured − predicted about its mean, and the number of values that are not NaN.
func computeScatter(measured, predicted []complex128) (sumSquares float64, count int) {
	var sum complex128
	for e := range measured {
		if z := measured[e] - predicted[e]; !cmplx.IsNaN(z) {
			sum += z
			sumSquares += real(z * cmplx.Conj(z))
			count++
		}
	}
	return sumSquares - real(sum*cmplx.Conj(sum))/float64(count), count
}
