package study

import (
	"context"
	"image/color"
	"slices"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/star"
)

const scoredTargets = 100

// simulation is one simulated catalogue.
type simulation struct {
	telescope *sim.Telescope
	stars     *star.Set
	threads   int
	truths    map[sim.Kind][][]float32 // filled as they are needed
}

func newSimulation(s sim.Setup) (*simulation, error) {
	telescope, err := sim.New(s)
	if err != nil {
		return nil, err
	}
	stars, _ := telescope.Stars()
	return &simulation{telescope, stars, s.Threads, map[sim.Kind][][]float32{}}, nil
}

func (t *simulation) fit(ctx context.Context, o lrca.FitOptions) (*lrca.Model, error) {
	o.Threads = t.threads
	return lrca.Fit(ctx, t.stars, o)
}

// draw takes targets with SEDs at the catalogue's wavelengths.
func (t *simulation) draw(ctx context.Context, m *lrca.Model, listed []star.Target) ([][]float32, error) {
	const area = sim.TruthSize * sim.TruthSize
	targets, cube := make([]lrca.Target, len(listed)), make([]float32, len(listed)*area)
	for i, s := range listed {
		targets[i] = lrca.Target{X: s.X, Y: s.Y, SED: lrca.SED{WavelengthNM: t.stars.WavelengthNM, Photons: s.SED}}
	}
	err := m.DrawAll(ctx, cube, targets, lrca.DrawOptions{Oversample: sim.TruthOversample, Size: sim.TruthSize, Threads: t.threads})
	return slices.Collect(slices.Chunk(cube, area)), err
}

// score compares the model with the truth, at positions and spectra that no star has.
func (t *simulation) score(ctx context.Context, m *lrca.Model, kind sim.Kind) (sim.Score, error) {
	drawn, err := t.draw(ctx, m, t.telescope.ListedTargets(kind, scoredTargets))
	if err != nil {
		return sim.Score{}, err
	}
	if t.truths[kind] == nil {
		t.truths[kind] = t.telescope.PSFs(t.telescope.Targets(kind, scoredTargets), sim.TruthOversample, sim.TruthSize)
	}
	return sim.Compare(drawn, t.truths[kind]), nil
}

// fitAndScore simulates a catalogue, fits it, and scores the galaxies' PSFs.
func fitAndScore(ctx context.Context, s sim.Setup, o lrca.FitOptions) (*lrca.Model, sim.Score, error) {
	t, err := newSimulation(s)
	if err != nil {
		return nil, sim.Score{}, err
	}
	m, err := t.fit(ctx, o)
	if err != nil {
		return nil, sim.Score{}, err
	}
	score, err := t.score(ctx, m, sim.GalaxyKind)
	return m, score, err
}

var scoreColumns = []string{"error %", "e", "R2", "size bias %"}

func scoreCells(s sim.Score) []string {
	return []string{fixed(2, s.Pix), fixed(4, s.E), fixed(4, s.R2), fixed(2, 100*s.Bias)}
}

// sweep is the galaxies' error and size bias against one quantity.
type sweep struct{ errors, biases figure.Series }

func newSweep(label string, colour color.Color) *sweep {
	series := figure.Series{Label: label, Colour: colour}
	return &sweep{series, series}
}

// addFit simulates a catalogue and fits it. It adds the score of the galaxies' PSFs
// to the sweep at x, and to the table of r in a row that spells x as cell.
func (w *sweep) addFit(ctx context.Context, r *Result, s sim.Setup, o lrca.FitOptions, x float64, cell string) error {
	_, score, err := fitAndScore(ctx, s, o)
	w.errors.Add(x, score.Pix)
	w.biases.Add(x, 100*score.Bias)
	r.Table = append(r.Table, append([]string{w.errors.Label, cell}, scoreCells(score)...))
	return err
}

func sweepCharts(x figure.Axis, sweeps ...*sweep) []figure.Chart {
	errors := figure.Chart{Title: "Error of galaxy PSFs", X: x, Y: figure.Axis{Label: "error (%)", Include: []float64{0}}}
	biases := figure.Chart{Title: "Bias of their size", X: x, Y: figure.Axis{Label: "mean error of T (%)"}, Zero: true}
	for _, s := range sweeps {
		errors.Series, biases.Series = append(errors.Series, s.errors), append(biases.Series, s.biases)
	}
	return []figure.Chart{errors, biases}
}
