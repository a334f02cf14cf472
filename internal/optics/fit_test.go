package optics

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

// observed returns a few bright stars of a simulated telescope, weighted by their sky and photon noise.
func observed() (*sim.Telescope, *Problem, *basis.Harmonics) {
	setup := sim.Talk()
	setup.Stars, setup.StampSize, setup.SNR, setup.Band = 8, 12, [2]float64{600, 1000}, sim.Band{MinNM: 700, MaxNM: 800, Nodes: 3}
	setup.Aberrations = sim.Aberrations{RMSNM: 60, Varying: 0.2, Cycles: 0.1, LastNoll: 11}
	telescope := must(sim.New(setup))
	set, _ := telescope.Stars()
	p, fieldBasis := newTestProblem(telescope, setup, set)
	return telescope, p, fieldBasis
}

func newTestProblem(telescope *sim.Telescope, setup sim.Setup, set *star.Set) (*Problem, *basis.Harmonics) {
	mask, n := telescope.Mask()
	p := &Problem{
		Pupil:            &Pupil{Amplitude: linalg.AsMat(mask, n, n), DiameterM: setup.Pupil.DiameterM},
		PixelScaleArcsec: set.PixelScaleArcsec, Nx: set.Nx, Ny: set.Ny, WavelengthNM: set.WavelengthNM, ExposureCount: len(set.Exposures),
	}
	var positions []basis.Point
	for k, s := range set.Stars {
		star := Star{ID: k, Stamp: s.Stamp, Position: basis.Point{s.X, s.Y}, SED: s.SED, Exposure: s.Exposure}
		for _, pixel := range s.Stamp {
			weight := 1 / (s.Sigma*s.Sigma + max(float64(pixel), 0)/set.ChipOf(&s).Gain)
			star.Weight, star.Signal = append(star.Weight, float32(weight)), star.Signal+weight*float64(pixel*pixel)
		}
		p.Stars, positions = append(p.Stars, star), append(positions, star.Position)
	}
	fieldBasis := basis.NewHarmonics(positions, 15)
	p.Min, p.Max = fieldBasis.Min, fieldBasis.Max
	return p, fieldBasis
}

func TestFitRecoversTheWavefrontAndThePSF(t *testing.T) {
	telescope, p, fieldBasis := observed()
	p.Threads = 1
	solution := must(Fit(t.Context(), p))
	p.Threads = 3
	if again := must(Fit(t.Context(), p)); !slices.Equal(again.fit.Data, solution.fit.Data) {
		t.Error("the result depends on the number of threads")
	}

	params := must(solution.Compress(t.Context(), spectral.Band{MinNM: 700, MaxNM: 800}, fieldBasis, 1))
	at := p.Stars[0].Position
	harmonics, zernikes := params.Field.At([]basis.Point{at}).Row(0), solution.Zernikes(params.Field)
	for i, want := range telescope.WavefrontNM(at[0], at[1]) {
		if got := linalg.Dot(zernikes.CoefficientsNM[i], harmonics); zernikes.Noll[i] != sim.FirstNoll+i || !(math.Abs(got-want) <= 4) {
			t.Errorf("Z%d is %.1f nm, want %.1f", zernikes.Noll[i], got, want)
		}
	}
	if got := params.Detector.Diffusion; !(math.Abs(got-0.09) <= 0.02) {
		t.Errorf("the diffusion is %.3f px², want 0.09", got)
	}

	targets, m := telescope.Targets(sim.MonoKind, 3), must(model.New(params, 1))
	drawn := make([][]float32, len(targets))
	for i := range targets {
		targets[i].X, targets[i].Y, drawn[i] = at[0], at[1], make([]float32, 33*33)
		if err := m.Draw(drawn[i], model.Grid{Nx: 33, Ny: 33, StepPx: 1.0 / 3}, model.Target{Position: at, WavelengthNM: p.WavelengthNM, Shares: targets[i].SED}); err != nil {
			t.Fatal(err)
		}
	}
	if got := sim.Compare(drawn, telescope.PSFs(targets, 3, 33)).Pix; !(got <= 0.6) {
		t.Errorf("monochromatic PSFs are off by %.2f%%", got)
	}
}

func TestFitSeriesRecoversDefocusAndPSF(t *testing.T) {
	setup := sim.Talk()
	setup.Stars, setup.StampSize, setup.SNR, setup.Band = 3, 10, [2]float64{600, 1000}, sim.Band{MinNM: 740, MaxNM: 760, Nodes: 2}
	setup.Aberrations, setup.Series = sim.Aberrations{RMSNM: 60, Cycles: 0.1, LastNoll: 11}, sim.Series{Exposures: 4, DefocusNM: 20, JitterPixels: 0.12}
	telescope := must(sim.New(setup))
	var sets []*star.Set
	for number := 1; number <= setup.Series.Exposures; number++ {
		set, _ := telescope.Exposure(number).Stars()
		sets = append(sets, set)
	}
	p, fieldBasis := newTestProblem(telescope, setup, must(star.Join(sets)))
	p.Pupil.Start = func(at basis.Point) []float64 {
		return append(make([]float64, sim.FirstNoll-1), telescope.WavefrontNM(at[0], at[1])...)
	}
	solution := must(Fit(t.Context(), p))
	m := must(model.New(must(solution.Compress(t.Context(), spectral.Band{MinNM: 740, MaxNM: 760}, fieldBasis, 1)), 1))
	at, defocus := p.Stars[0].Position, solution.Modes()[jitterTermCount].Coefficients
	for i := range sets {
		exposure := telescope.Exposure(i + 1)
		want := exposure.WavefrontNM(at[0], at[1])[0] - telescope.Exposure(1).WavefrontNM(at[0], at[1])[0]
		if got := defocus[i] - defocus[0]; !(math.Abs(got-want) < 4) {
			t.Errorf("exposure %d: the defocus has changed by %.1f nm, want %.1f", i+1, got, want)
		}
		drawn, targets := make([]float32, 27*27), []star.Target{{X: at[0], Y: at[1], SED: []float32{0.5, 0.5}}}
		target := model.Target{Position: at, Exposure: i + 1, WavelengthNM: p.WavelengthNM, Shares: targets[0].SED}
		if err := m.Draw(drawn, model.Grid{Nx: 27, Ny: 27, StepPx: 1.0 / 3, Exact: true}, target); err != nil {
			t.Fatal(err)
		}
		if got := sim.Compare([][]float32{drawn}, exposure.PSFs(targets, 3, 27)).Pix; !(got <= 0.8) {
			t.Errorf("exposure %d: the PSF is off by %.2f%%", i+1, got)
		}
	}
}

func TestProjectStartMatchesWavefront(t *testing.T) {
	_, p, _ := observed()
	p.Pupil.Start = func(at basis.Point) []float64 { return []float64{0, 0, 0, 30, at[0] * at[1] * 1e-7} }
	at := p.point(0.2, 0.9)
	got := newFitter(p).projectStart().at(p, at)
	if d := distanceBetween(got[:4], []float32{0, 0, 30, float32(at[0] * at[1] * 1e-7)}); !(d <= 1e-6) {
		t.Errorf("starts from %v", got[:4])
	}
}

func TestFitStopsWhenCancelled(t *testing.T) {
	_, p, _ := observed()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Fit(ctx, p); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
