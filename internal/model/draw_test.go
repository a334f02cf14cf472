package model_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/model/modeltest"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/spectral"
)

type fataler interface{ Fatal(args ...any) }

func build(t fataler, p *model.Params) *model.Model {
	m, err := model.New(p, 1)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func draw(t fataler, m *model.Model, g model.Grid, target model.Target) []float32 {
	stamp := slices.Repeat([]float32{float32(math.NaN())}, g.Nx*g.Ny)
	if err := m.Draw(stamp, g, target); err != nil {
		t.Fatal(err)
	}
	return stamp
}

func mono(nm float64) model.Target {
	return model.Target{Position: basis.Point{200, 700}, WavelengthNM: []float64{nm}, Shares: []float32{1}}
}

func relativeError(got, want []float32) float64 {
	var difference, norm float64
	for i := range want {
		difference += math.Pow(float64(got[i]-want[i]), 2)
		norm += math.Pow(float64(want[i]), 2)
	}
	return math.Sqrt(difference / norm)
}

// closedForm integrates the known brightness over the pixel by Gauss's rule.
func closedForm(p *model.Params, g model.Grid, t model.Target) []float32 {
	nodes, weights := []float64{-0.430568, -0.169991, 0.169991, 0.430568}, []float64{0.173927, 0.326073, 0.326073, 0.173927}
	if g.NoPixel {
		nodes, weights = []float64{0}, []float64{1}
	}
	xx, xy := t.Orientation.Apply(1, 0)
	yx, yy := t.Orientation.Apply(0, 1)
	stamp := make([]float32, g.Nx*g.Ny)
	for v, nm := range t.WavelengthNM {
		brightness := modeltest.Brightness(p, t.Position, nm)
		for at := range stamp {
			for k := range len(nodes) * len(nodes) {
				i, j := k%len(nodes), k/len(nodes)
				x := float64(at%g.Nx-g.Nx/2)*g.StepPx - t.OffsetX + nodes[i]
				y := float64(at/g.Nx-g.Ny/2)*g.StepPx - t.OffsetY + nodes[j]
				stamp[at] += t.Shares[v] * float32(weights[i]*weights[j]*g.StepPx*g.StepPx*brightness(xx*x+xy*y, yx*x+yy*y))
			}
		}
	}
	return stamp
}

func TestDrawMatchesClosedForm(t *testing.T) {
	p := modeltest.Params()
	m := build(t, p)
	orientations := []forward.Orientation{{}, {AngleRad: math.Pi / 2}, {AngleRad: 0.5, Mirrored: true}}
	rapid.Check(t, func(t *rapid.T) {
		g := model.Grid{
			Nx: rapid.IntRange(5, 12).Draw(t, "nx"), Ny: rapid.IntRange(5, 12).Draw(t, "ny"),
			StepPx:  rapid.SampledFrom([]float64{1, 1.0 / 3, 0.7, 2}).Draw(t, "step"),
			NoPixel: rapid.Bool().Draw(t, "no pixel"), Exact: rapid.Bool().Draw(t, "exact"),
		}
		share := rapid.Float32Range(0, 1).Draw(t, "share")
		target := model.Target{
			Position:     basis.Point{rapid.Float64Range(0, 1000).Draw(t, "x"), rapid.Float64Range(0, 1000).Draw(t, "y")},
			Orientation:  rapid.SampledFrom(orientations).Draw(t, "orientation"),
			OffsetX:      rapid.Float64Range(-0.5, 0.5).Draw(t, "dx"),
			OffsetY:      rapid.Float64Range(-1.5, 1.5).Draw(t, "dy"),
			WavelengthNM: rapid.SliceOfN(rapid.Float64Range(500, 900), 2, 2).Draw(t, "nm"),
			Shares:       []float32{share, 1 - share},
		}
		if e := relativeError(draw(t, m, g, target), closedForm(p, g, target)); !(e < 2e-4) {
			t.Fatalf("relative error %g", e)
		}
	})
}

func TestDrawDistortion(t *testing.T) {
	p, target := modeltest.Params(), mono(640)
	target.Distortion = forward.Warp{{0.004, -0.007}, {0.002, -0.006}}
	g := model.Grid{Nx: 21, Ny: 21, StepPx: 0.5, NoPixel: true}
	undistorted, want := closedForm(p, g, target), make([]float32, g.Nx*g.Ny)
	brightness, e := modeltest.Brightness(p, target.Position, 640), target.Distortion
	determinant := (1+e[0][0])*(1+e[1][1]) - e[0][1]*e[1][0]
	for i := range want {
		x, y := float64(i%g.Nx-g.Nx/2)*g.StepPx/determinant, float64(i/g.Nx-g.Ny/2)*g.StepPx/determinant
		want[i] = float32(g.StepPx * g.StepPx / determinant * brightness((1+e[1][1])*x-e[0][1]*y, (1+e[0][0])*y-e[1][0]*x))
	}
	if got := relativeError(draw(t, build(t, p), g, target), undistorted); !(got < 2e-4) {
		t.Errorf("a model that has absorbed the distortion changes by %g", got)
	}
	p = modeltest.Params()
	p.Distorted = 1
	for _, g.Exact = range []bool{false, true} {
		if got := relativeError(draw(t, build(t, p), g, target), want); !(got < 0.05*relativeError(undistorted, want)) {
			t.Errorf("exact %t: relative error %g, and %g without the distortion", g.Exact, got, relativeError(undistorted, want))
		}
	}
}

func TestDrawTermOfAnyScale(t *testing.T) {
	target, shifted := mono(640), modeltest.Params()
	target.Flux = 0.2
	shifted.Alpha.Row(0)[0] -= target.Flux
	shifted.Alpha.Row(1)[0] += target.Flux
	for _, scale := range []float64{1e-9, 1, 1e9} {
		m := build(t, modeltest.ParamsWithTerm(scale))
		for _, exact := range []bool{false, true} {
			g := model.Grid{Nx: 11, Ny: 11, StepPx: 1, Exact: exact}
			if e := relativeError(draw(t, m, g, target), closedForm(shifted, g, target)); !(e < 2e-4) {
				t.Errorf("scale %g, exact %t: relative error %g", scale, exact, e)
			}
		}
	}
}

func TestDrawWideStampHasUnitFlux(t *testing.T) {
	var sum float64
	for _, sample := range draw(t, build(t, modeltest.Params()), model.Grid{Nx: 200, Ny: 151, StepPx: 1}, mono(900)) {
		sum += math.Abs(float64(sample))
	}
	if !(math.Abs(sum-1) < 2e-3) {
		t.Errorf("the samples' magnitudes sum to %g", sum)
	}
}

func TestDrawIgnoresOrderAndThreads(t *testing.T) {
	const count = 24
	run := func(threads int, order func(int) int) [][]float32 {
		m, stamps := build(t, modeltest.Params()), make([][]float32, count)
		parallel.For(threads, count, func(_, i int) {
			i = order(i)
			target := mono(500 + 16*float64(i))
			target.OffsetX = 0.3 * float64(i%3)
			stamps[i] = draw(t, m, model.Grid{Nx: 9 + i%2*30, Ny: 9, StepPx: 0.5}, target)
		})
		return stamps
	}
	if !slices.EqualFunc(run(1, func(i int) int { return i }), run(4, func(i int) int { return count - 1 - i }), slices.Equal) {
		t.Error("the stamps differ")
	}
}

func TestDrawAchromaticWithoutSpectrum(t *testing.T) {
	p := modeltest.Params()
	p.Grid.ReferenceNM, p.Band, p.Path.Name = 0, spectral.Band{}, spectral.None
	p.Atoms = p.Atoms.View(0, 0, p.Atoms.Rows, p.Atoms.Cols/2)
	m, g := build(t, p), model.Grid{Nx: 15, Ny: 15, StepPx: 1}
	dark := draw(t, m, g, model.Target{Position: mono(0).Position})
	if e := relativeError(draw(t, m, g, mono(2000)), dark); e != 0 {
		t.Errorf("the wavelength changes the PSF by %g", e)
	}
	g.Exact = true
	if e := relativeError(dark, draw(t, m, g, mono(300))); !(e < 1e-4) {
		t.Errorf("the table is off by %g", e)
	}
}

func TestBadTargets(t *testing.T) {
	m, g := build(t, modeltest.Params()), model.Grid{Nx: 5, Ny: 5, StepPx: 1}
	light := func(shares ...float32) model.Target {
		return model.Target{WavelengthNM: []float64{600, 950}, Shares: shares}
	}
	for message, target := range map[string]model.Target{
		"499 nm is outside the fitted band": mono(499),
		"50% of the SED's photons":          light(1, 1),
		"is -1 at 600 nm":                   light(-1, 0),
		"empty":                             light(0, 0),
		"1 values for 2":                    light(1),
		"wavelength is NaN":                 mono(math.NaN()),
		"depends on wavelength":             {},
		"not finite":                        {Position: basis.Point{math.Inf(1), 0}},
		"offset":                            {OffsetY: math.NaN()},
	} {
		if err := m.Draw(make([]float32, 25), g, target); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
	if err := m.Draw(make([]float32, 25), model.Grid{Nx: 5, Ny: 5, StepPx: 1e300}, mono(700)); err == nil {
		t.Error("a step that overflows the samples was accepted")
	}
	if err := m.Draw(make([]float32, 25), g, mono(901)); !errors.Is(err, model.ErrOutsideBand) {
		t.Errorf("got %v", err)
	}
	if e := relativeError(draw(t, m, g, light(7, 0)), draw(t, m, g, model.Target{WavelengthNM: []float64{600}, Shares: []float32{1}})); !(e <= 1e-6) {
		t.Errorf("a dark wavelength outside the band changes the PSF by %g", e)
	}
}
