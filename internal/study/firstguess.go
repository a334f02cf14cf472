package study

import (
	"context"
	"strconv"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/sim"
)

// firstGuess fits catalogues of three sizes from each start.
func firstGuess(ctx context.Context, o Options) (*Result, error) {
	s := o.setup()
	s.Pupil.Samples = 96 // a coarser mask differs from the pupil's description
	counts := []int{max(s.Stars/10, 10), max(s.Stars/3, 15), s.Stars}
	const starts = 3
	o.step(0, 1+starts*len(counts))
	truth, floor, err := trueModel(ctx, s)
	if err != nil {
		return nil, err
	}
	pupil := lrca.PupilOptions{DiameterM: s.Pupil.DiameterM, Obscuration: s.Pupil.Obscuration, Struts: s.Pupil.Struts,
		StrutWidthM: s.Pupil.StrutWidth * s.Pupil.DiameterM, AngleDeg: s.Pupil.AngleDeg}
	options := [starts]lrca.FitOptions{{}, {Pupil: pupil}, {Init: truth}}
	sweeps := []*sweep{newSweep("the stars", figure.Blue), newSweep("the pupil", figure.Orange), newSweep("the true PSFs", figure.Green)}
	r := &Result{
		Caption: "Galaxy PSFs after a fit from each first guess. The row without stars is the model of the true PSFs itself.",
		Table:   [][]string{append([]string{"first guess", "stars"}, scoreColumns...)},
	}
	for i, count := range counts {
		s.Stars = count
		for k, w := range sweeps {
			o.step(1+i*starts+k, 1+starts*len(counts))
			if err := w.addFit(ctx, r, s, options[k], float64(count), strconv.Itoa(count)); err != nil {
				return nil, err
			}
		}
	}
	r.Table = append(r.Table, append([]string{"the true PSFs", "0"}, scoreCells(floor)...))
	return r.chart(sweepCharts(figure.Axis{Label: "stars", Log: true}, sweeps...)...), nil
}

// trueModel puts the true PSFs into a model, by fitting noise-free monochromatic
// images of them at known centres. It returns that model's own score too.
func trueModel(ctx context.Context, s sim.Setup) (*lrca.Model, sim.Score, error) {
	s.Stars, s.Monochromatic, s.Noiseless, s.SNR, s.Flaws = 4*s.Stars, true, true, [2]float64{2000, 2000}, sim.Flaws{}
	return fitAndScore(ctx, s, lrca.FitOptions{Centres: "fixed"})
}
