package fit

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/posterior"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/star"
)

// profile is a PSF before the pixel, as a function of the offset and of the x position in the field.
type profile func(dx, dy, x float64) float64

func newMoffat(fwhm, beta float64) profile {
	scale := fwhm * fwhm / 4 / (math.Pow(2, 1/beta) - 1)
	return func(dx, dy, _ float64) float64 { return math.Pow(1+(dx*dx+dy*dy)/scale, -beta) }
}

// drawProfile integrates the profile over pixels by Gauss's two-point rule, and gives it unit sum.
func drawProfile(psf profile, side int, x, y float64) []float32 {
	stamp := make([]float32, side*side)
	for i := range stamp {
		for node := range 4 {
			dx, dy := float64(i%side-side/2)-star.Phase(x), float64(i/side-side/2)-star.Phase(y)
			stamp[i] += float32(psf(dx+(float64(node%2)-0.5)/math.Sqrt(3), dy+(float64(node/2)-0.5)/math.Sqrt(3), x))
		}
	}
	linalg.Scale(stamp, 1/linalg.Sum(stamp), stamp)
	return stamp
}

// analyticField describes stars of 1 to 10 times flux electrons, on a sky noise of 10.
type analyticField struct {
	psf                profile
	side, count        int
	flux, unit, gain   float64
	noNoise, resampled bool
}

func (f analyticField) draw() *star.Set {
	r, set := rand.New(rand.NewPCG(5, 6)), &star.Set{Nx: f.side, Ny: f.side, Gain: f.gain}
	for range max(f.count, 30) {
		s, flux := star.Star{X: 1000 * r.Float64(), Y: 1000 * r.Float64()}, f.flux*math.Pow(10, r.Float64())
		s.Stamp = drawProfile(f.psf, f.side, s.X, s.Y)
		white := make([]float64, len(s.Stamp)+f.side+1)
		for i := 0; i < len(white) && !f.noNoise; i++ {
			white[i] = r.NormFloat64()
		}
		for i, fraction := range s.Stamp {
			noise, mean := white[i], flux*float64(fraction)
			if f.resampled { // by half a pixel, bilinearly
				noise = (white[i] + white[i+1] + white[i+f.side] + white[i+f.side+1]) / 2
			}
			s.Stamp[i] = float32(f.unit * (mean + noise*math.Sqrt(100+mean)))
		}
		set.Stars = append(set.Stars, s)
	}
	return set
}

func drawModel(t *testing.T, params *model.Params, side int, target model.Target) []float32 {
	t.Helper()
	stamp := make([]float32, side*side)
	m, err := model.New(params, 1)
	if err == nil {
		err = m.Draw(stamp, model.Grid{Nx: side, Ny: side, StepPx: 1}, target)
	}
	if err != nil {
		t.Fatal(err)
	}
	linalg.Scale(stamp, 1/linalg.Sum(stamp), stamp)
	return stamp
}

func measureSize(t *testing.T, stamp []float32, side int) float64 {
	t.Helper()
	shape, err := moments.Adaptive(moments.Image{Pixels: stamp, Nx: side}, moments.Round(2))
	if err != nil {
		t.Fatal(err)
	}
	return shape.Size()
}

func TestRunOrdinaryFieldsWithDefaults(t *testing.T) {
	edge := func(radius float64) float64 { return 1 / (1 + math.Exp(1.7*radius)) }
	donut := func(dx, dy, _ float64) float64 { return edge(math.Hypot(dx, dy)-5) - edge(math.Hypot(dx, dy)-1.75) }
	step := func(dx, dy, x float64) float64 { return newMoffat(3.4+0.3*math.Floor(x/800), 4)(dx, dy, x) }
	for name, c := range map[string]struct {
		field             analyticField
		maxError, maxSize float64
	}{
		"bright Moffat":     {analyticField{psf: newMoffat(3.4, 2.5), side: 25, flux: 3e5, unit: 1, gain: 1}, 0.003, 0.0015},
		"wide":              {analyticField{psf: newMoffat(16, 3), side: 61, flux: 3e5, unit: 1, gain: 1}, 0.01, 0.005},
		"donut":             {analyticField{psf: donut, side: 27, flux: 1e5, unit: 1, gain: 1}, 0.01, 0.005},
		"filled stamp":      {analyticField{psf: newMoffat(8, 3.5), side: 25, flux: 3e5, unit: 1, gain: 1}, 0.003, 0.002},
		"no noise":          {analyticField{psf: newMoffat(5, 3.5), side: 25, flux: 2e4, unit: 1, noNoise: true}, 0.003, 0.002},
		"correlated noise":  {analyticField{psf: newMoffat(3, 3.5), side: 21, flux: 1e4, unit: 1, gain: 1, resampled: true}, 0.015, 0.015},
		"gain of raw units": {analyticField{psf: newMoffat(3, 3.5), side: 21, flux: 2e4, unit: 1e-5, gain: 2}, 0.007, 0.005},
		"step in size":      {analyticField{psf: step, side: 17, count: 250, flux: 3e4, unit: 1, gain: 1}, 0.02, 0.03},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			params, _, err := Run(t.Context(), c.field.draw(), Options{})
			if err != nil {
				t.Fatal(err)
			}
			for _, x := range []float64{400, 910} {
				got, want := drawModel(t, params, c.field.side, model.Target{Position: basis.Point{x, 500}}), drawProfile(c.field.psf, c.field.side, x, 500)
				sizeError := measureSize(t, got, c.field.side)/measureSize(t, want, c.field.side) - 1
				linalg.Sub(got, got, want)
				if relative := math.Sqrt(float64(linalg.Dot(got, got) / linalg.Dot(want, want))); !(relative < c.maxError && math.Abs(sizeError) < c.maxSize) {
					t.Errorf("at x = %g the error is %.4f, and %.4f in T", x, relative, sizeError)
				}
			}
		})
	}
}

// A variation that only fits what single stars have of their own must not survive.
func TestCrossValidateRemovesOverfittedVariation(t *testing.T) {
	t.Parallel()
	set, r := analyticField{psf: newMoffat(3, 3.5), side: 17, count: 60, flux: 3e5, unit: 1, gain: 1}.draw(), rand.New(rand.NewPCG(1, 1))
	for _, s := range set.Stars {
		linalg.Axpy(s.Stamp[20:], float32(0.02*r.NormFloat64()), slices.Clone(s.Stamp[20-3*r.IntN(2)-17*r.IntN(2):][:len(s.Stamp)-20]))
	}
	p, it, err := fitStars(t.Context(), set, Options{Harmonics: 21})
	if err != nil {
		t.Fatal(err)
	}
	last := len(it.Terms) - 1
	it.Terms[last].Prior = posterior.NewPrior(posterior.Smooth, 1) // far too weak
	if it, err = crossValidate(t.Context(), p, it); err != nil || !(it.Terms[last].Prior.Strength() >= 64) {
		t.Errorf("the strength is %g: %v", it.Terms[last].Prior.Strength(), err)
	}
}

// It changes scheduleParams, so it must not run in parallel.
func TestRunReportsNonConvergence(t *testing.T) {
	saved := scheduleParams
	defer func() { scheduleParams = saved }()
	scheduleParams.finalTolerance, scheduleParams.maxFinalIterations = 1e-12, 2
	if _, _, err := Run(t.Context(), analyticField{psf: newMoffat(3, 3.5), side: 15, flux: 2e4, unit: 1, gain: 1}.draw(), Options{}); !errors.Is(err, ErrNotConverged) {
		t.Errorf("two iterations gave %v", err)
	}
}

func TestRunLearnsBrighterFatterButNotSkyErrorsOrSaturation(t *testing.T) {
	t.Parallel()
	fitStrength := func(areaPerElectron, skyError, clippedFraction float64) (*observatory, *model.Params) {
		o := simulateSmallField(t, "seeing", func(s *sim.Setup) {
			s.Stars, s.SNR, s.Detector.BrighterFatter, s.Flaws.NoSEDs, s.TemperatureK = 120, [2]float64{100, 2000}, areaPerElectron, true, [2]float64{5000, 5000}
			s.Flaws.Faults = map[sim.Fault]float64{sim.Clipped: clippedFraction}
		})
		for _, s := range o.set.Stars {
			linalg.AddScalar(s.Stamp, float32(skyError*s.Sigma), s.Stamp)
		}
		params, _ := o.fit(t, Options{})
		return o, params
	}
	if _, params := fitStrength(0, -0.5, 0.05); params.BrighterFatter != 0 {
		t.Errorf("a sky error and clipped cores gave the strength %g", params.BrighterFatter)
	}
	o, params := fitStrength(1e-6, 0, 0)
	target, side := star.Target{X: 1000, Y: 1000, SED: o.Setup().Band.Mono(2)}, o.set.Nx|1
	flux := 5e4 / o.set.Gain / float64(slices.Max(o.PSFs([]star.Target{target}, 1, side)[0]))
	want := measureSize(t, o.StarImage(target, flux, side), side)/measureSize(t, o.StarImage(target, 1, side), side) - 1
	at := basis.Point{target.X, target.Y}
	got := measureSize(t, drawModel(t, params, side, model.Target{Position: at, Flux: flux}), side)/measureSize(t, drawModel(t, params, side, model.Target{Position: at}), side) - 1
	if !(math.Abs(got/want-1) < 0.15) {
		t.Errorf("T grows by %.4f from a faint to a bright source, want %.4f", got, want)
	}
}
