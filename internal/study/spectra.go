package study

import (
	"context"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/sim"
)

// sedError tilts the stars' SEDs, at random or all alike. The galaxies' stay right.
func sedError(ctx context.Context, o Options) (*Result, error) {
	tilts := []float64{0, 0.025, 0.05, 0.1, 0.2, 0.4}
	r := &Result{
		Caption: "Galaxy PSFs when each star's SED is wrong by a factor exp(±tilt) at the ends of the band.",
		Table:   [][]string{append([]string{"errors", "tilt"}, scoreColumns...)},
	}
	random, systematic := newSweep("random", figure.Blue), newSweep("systematic", figure.Red)
	for k, w := range []*sweep{random, systematic} {
		for i, tilt := range tilts {
			o.step(k*len(tilts)+i, 2*len(tilts))
			s := o.setup()
			s.MatchedNoise = true
			if w == random {
				s.Flaws.SEDScatter = tilt
			} else {
				s.Flaws.SEDBias = tilt
			}
			if err := w.addFit(ctx, r, s, lrca.FitOptions{}, 100*tilt, fixed(3, tilt)); err != nil {
				return nil, err
			}
		}
	}
	return r.chart(sweepCharts(figure.Axis{Label: "SED error at the band's ends (%)"}, random, systematic)...), nil
}

// leakage scales the light that a filter like Euclid's passes outside the assumed
// band. Stars and galaxies then have SEDs on that band alone, or on the whole filter.
func leakage(ctx context.Context, o Options) (*Result, error) {
	factors := []float64{0, 0.25, 0.5, 1, 2}
	leaky, err := sim.Preset("leaky")
	if err != nil {
		return nil, err
	}
	assumed := leaky.Flaws.AssumedBand
	r := &Result{
		Caption: "Galaxy PSFs when a fraction of a star's photons falls outside 550 to 900 nm.",
		Table:   [][]string{append([]string{"SEDs cover", "leak %"}, scoreColumns...)},
	}
	ignored, allowed := newSweep("550 to 900 nm", figure.Red), newSweep("the whole filter", figure.Blue)
	for k, w := range []*sweep{ignored, allowed} {
		for i, factor := range factors {
			o.step(k*len(factors)+i, 2*len(factors))
			s := o.setup()
			s.MatchedNoise = true
			s.Band = leaky.Band
			s.Band.Throughput = func(nm float64) float64 {
				if nm < assumed.MinNM || nm > assumed.MaxNM {
					return factor * sim.LeakyThroughput(nm)
				}
				return sim.LeakyThroughput(nm)
			}
			if w == ignored {
				s.Flaws.AssumedBand = assumed
			}
			leak := 100 * s.Band.SolarFractionOutside(assumed.MinNM, assumed.MaxNM)
			if err := w.addFit(ctx, r, s, lrca.FitOptions{}, leak, fixed(1, leak)); err != nil {
				return nil, err
			}
		}
	}
	return r.chart(sweepCharts(figure.Axis{Label: "photons outside the band (%)"}, ignored, allowed)...), nil
}
