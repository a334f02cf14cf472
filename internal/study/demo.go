package study

import (
	"context"
	"fmt"
	"image"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

const (
	demoResidualFraction = 0.05 // of the peak, at the ends of the residuals' scale
	demoSide             = 45   // samples of each PSF that are shown
)

// Demo fits the talk's setting with λ-RCA and with RCA. It also returns the stars and the λ-RCA model.
func Demo(ctx context.Context, o Options, progress func(lrca.Progress)) (*Result, *lrca.Stars, *lrca.Model, error) {
	o.Stars = sim.Talk().Stars
	t, err := newSimulation(o.setup())
	if err != nil {
		return nil, nil, nil, err
	}
	r := &Result{
		Caption: fmt.Sprintf("Error of PSFs at positions and spectra that none of the %d simulated stars has:", o.Stars),
		Table:   [][]string{{"", "galaxies", "stars", "one wavelength"}},
	}
	var models [2]*lrca.Model
	for i, transport := range []string{spectral.Barycenter, spectral.None} {
		row := []string{[...]string{"λ-RCA", "RCA"}[i]}
		report := func(p lrca.Progress) { p.Stage = row[0]; progress(p) }
		if models[i], err = t.fit(ctx, lrca.FitOptions{Transport: transport, Progress: report}); err != nil {
			return nil, nil, nil, err
		}
		for _, kind := range []sim.Kind{sim.GalaxyKind, sim.StarKind, sim.MonoKind} {
			score, err := t.score(ctx, models[i], kind)
			if err != nil {
				return nil, nil, nil, err
			}
			row = append(row, fixed(2, score.Pix)+"%")
		}
		r.Table = append(r.Table, row)
	}
	gallery, err := t.gallery(ctx, models)
	r.picture = gallery.WritePNG
	return r, t.stars, models[0], err
}

// gallery shows one star beside the PSFs at its position, for every second wavelength.
func (t *simulation) gallery(ctx context.Context, models [2]*lrca.Model) (figure.Gallery, error) {
	g := figure.Gallery{
		Title:   fmt.Sprintf("The PSF at each wavelength, learned from %d broadband, undersampled stars", len(t.stars.Stars)),
		Columns: []string{"one of the stars"}, Rows: []string{"Truth", "λ-RCA", "λ-RCA\nresidual", "RCA\nresidual"},
		Pictures: make([][]image.Image, 4), Captions: map[[2]int]string{},
	}
	chosen, band := t.findCentralStar(), t.telescope.Setup().Band
	var targets []star.Target
	for node := 0; node < band.Nodes; node += 2 {
		targets = append(targets, star.Target{X: t.stars.Stars[chosen].X, Y: t.stars.Stars[chosen].Y, SED: band.Mono(node)})
		g.Columns = append(g.Columns, fixed(0, t.stars.WavelengthNM[node])+" nm")
	}
	truths := t.telescope.PSFs(targets, sim.TruthOversample, sim.TruthSize)
	for i, m := range models {
		diagnosis, err := lrca.Diagnose(ctx, m, t.stars, t.threads)
		if err != nil {
			return g, err
		}
		data, psf, _ := diagnosis.Stamps(chosen)
		addColumn(&g, i, data, psf, t.stars.Nx, demoSide/sim.TruthOversample)
		drawn, err := t.draw(ctx, m, targets)
		if err != nil {
			return g, err
		}
		for j := range drawn {
			psf, truth := sim.Align(drawn[j], truths[j])
			addColumn(&g, i, truth, psf, sim.TruthSize, demoSide)
			g.Captions[[2]int{2 + i, 1 + j}] = fixed(1, sim.PixError(psf, truth)) + "%"
		}
	}
	return g, nil
}

// findCentralStar returns the star nearest the middle of the detector.
func (t *simulation) findCentralStar() int {
	middle, distances := float64(t.telescope.Setup().Detector.Pixels)/2, make([]float64, len(t.stars.Stars))
	for i, s := range t.stars.Stars {
		distances[i] = math.Hypot(s.X-middle, s.Y-middle)
	}
	return floats.MinIdx(distances)
}

// addColumn appends the middle of one model's residual and, for the first model, of the truth and the PSF.
func addColumn(g *figure.Gallery, model int, truth, psf []float32, side, shown int) {
	crop := func(stamp []float32) []float32 {
		return linalg.AsMat(stamp, side, side).View(side/2-shown/2, side/2-shown/2, shown, shown).Clone().Data
	}
	truth, psf = crop(truth), crop(psf)
	_, peak := linalg.Bounds(truth)
	if model == 0 {
		g.Pictures[0] = append(g.Pictures[0], figure.Light(truth, shown, peak))
		g.Pictures[1] = append(g.Pictures[1], figure.Light(psf, shown, peak))
	}
	linalg.Sub(truth, truth, psf)
	g.Pictures[2+model] = append(g.Pictures[2+model], figure.Signed(truth, shown, demoResidualFraction*peak))
}
