package study

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"

	"gonum.org/v1/gonum/stat"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/sim"
)

// Euclid's allowances for carrying the PSF from stars to galaxies: the mean errors of T, relative, and of each ellipticity component.
const sizeAllowance, shapeAllowance = 5e-4, 5e-5

// seriesStars is the number of stars in all the exposures of the largest series, per star of Options.Stars.
const seriesStars = 16.0 / 3

// meanErrors holds the mean errors of T, e1 and e2 over many targets, and their standard errors.
type meanErrors struct{ mean, standardError [3]float64 }

// isWithinAllowance reports whether each mean is within Euclid's allowance by two standard errors.
func (m meanErrors) isWithinAllowance() bool {
	for i, allowance := range [3]float64{sizeAllowance, shapeAllowance, shapeAllowance} {
		if !(math.Abs(m.mean[i])+2*m.standardError[i] <= allowance) {
			return false
		}
	}
	return true
}

// studySeries fits ever more exposures of a Euclid-like telescope together.
func studySeries(ctx context.Context, o Options) (*Result, error) {
	s, err := sim.Preset("series")
	if err != nil {
		return nil, err
	}
	s.Seed, s.Threads = cmp.Or(o.Seed, s.Seed), o.Threads
	largest := max(int(math.Round(seriesStars*float64(cmp.Or(o.Stars, defaultStars))/float64(s.Stars))), 8)
	s.Series.Exposures = largest
	telescope, err := sim.New(s)
	if err != nil {
		return nil, err
	}
	r := &Result{Table: [][]string{{"exposures", "stars", "error %", "mean δT/T", "± T", "mean δe1", "± e1", "mean δe2", "± e2", "within allowance"}}}
	size, shape := figure.Series{Label: "|mean δT/T|", Colour: figure.Blue}, figure.Series{Label: "larger |mean δe|", Colour: figure.Orange}
	counts, verdict := []int{largest / 4, largest / 2, largest}, "is not reached"
	var exposures []*lrca.Stars
	for i, count := range counts {
		o.step(i, len(counts))
		for len(exposures) < count {
			stars, _ := telescope.Exposure(len(exposures) + 1).Stars()
			exposures = append(exposures, stars)
		}
		score, errors, err := fitAndScoreSeries(ctx, telescope, exposures, o.Threads)
		if err != nil {
			return nil, err
		}
		row := []string{strconv.Itoa(count), strconv.Itoa(count * s.Stars), fixed(2, score.Pix)}
		for j, mean := range errors.mean {
			row = append(row, fmt.Sprintf("%.1e", mean), fmt.Sprintf("%.1e", errors.standardError[j]))
		}
		r.Table = append(r.Table, append(row, map[bool]string{true: "yes", false: "no"}[errors.isWithinAllowance()]))
		size.Add(float64(count), math.Abs(errors.mean[0]))
		shape.Add(float64(count), max(math.Abs(errors.mean[1]), math.Abs(errors.mean[2])))
		if count == largest && errors.isWithinAllowance() {
			verdict = "is reached"
		}
	}
	r.Caption = fmt.Sprintf("Mean errors of galaxy PSFs after one fit of many exposures. Euclid's allowance, %.0e in δT/T and %.0e in δe, %s with %d exposures.",
		sizeAllowance, shapeAllowance, verdict, largest)
	newChart := func(title string, errors figure.Series, allowance float64) figure.Chart {
		limit := figure.Series{Label: "Euclid's allowance", X: []float64{float64(counts[0]), float64(largest)}, Y: []float64{allowance, allowance}, Style: figure.Dashed, Colour: figure.Grey}
		return figure.Chart{Title: title, X: figure.Axis{Label: "exposures", Log: true}, Y: figure.Axis{Label: "mean error", Log: true}, Series: []figure.Series{errors, limit}}
	}
	return r.chart(newChart("Size", size, sizeAllowance), newChart("Ellipticity", shape, shapeAllowance)), nil
}

// fitAndScoreSeries fits the exposures together, and compares the PSFs of galaxies, which it deals to the exposures in turn, with the truth.
func fitAndScoreSeries(ctx context.Context, telescope *sim.Telescope, exposures []*lrca.Stars, threads int) (sim.Score, meanErrors, error) {
	var result meanErrors
	stars, err := lrca.JoinSeries(exposures...)
	if err != nil {
		return sim.Score{}, result, err
	}
	m, err := lrca.Fit(ctx, stars, lrca.FitOptions{Threads: threads})
	if err != nil {
		return sim.Score{}, result, err
	}
	const targetsPerExposure = 20
	targets := telescope.Targets(sim.GalaxyKind, targetsPerExposure*len(exposures))
	var drawn, truths [][]float32
	var byExposure [3][]float64 // the targets of one exposure share the errors of its coefficients
	for e := range exposures {
		own, sums := targets[e*targetsPerExposure:][:targetsPerExposure], [3]float64{}
		for i, truth := range telescope.Exposure(e+1).PSFs(own, sim.TruthOversample, sim.TruthSize) {
			target := lrca.Target{X: own[i].X, Y: own[i].Y, Exposure: e + 1, SED: lrca.SED{WavelengthNM: stars.WavelengthNM, Photons: own[i].SED}}
			stamp, err := m.Draw(target, lrca.DrawOptions{Oversample: sim.TruthOversample, Size: sim.TruthSize})
			got, errDrawn := measureShape(stamp.Samples)
			want, errTruth := measureShape(truth)
			if err := cmp.Or(ctx.Err(), err, errDrawn, errTruth); err != nil {
				return sim.Score{}, result, err
			}
			drawn, truths = append(drawn, stamp.Samples), append(truths, truth)
			for j := range sums {
				sums[j] += got[j] - want[j]
			}
		}
		for j, sum := range sums {
			byExposure[j] = append(byExposure[j], sum/targetsPerExposure)
		}
	}
	for j, values := range byExposure {
		mean, sigma := stat.MeanStdDev(values, nil)
		result.mean[j], result.standardError[j] = mean, stat.StdErr(sigma, float64(len(values)))
	}
	return sim.Compare(drawn, truths), result, nil
}

// measureShape returns log T, e1 and e2 of a drawn PSF, from its adaptive moments.
func measureShape(samples []float32) ([3]float64, error) {
	if samples == nil {
		return [3]float64{}, moments.ErrNoShape
	}
	shape, err := moments.Adaptive(moments.Image{Pixels: samples, Nx: sim.TruthSize}, moments.Round(sim.TruthOversample))
	e1, e2 := shape.Ellipticity()
	return [3]float64{math.Log(shape.Size()), e1, e2}, err
}
