package fit

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/posterior"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// simulateSmallField returns a preset with few, small stamps and a slowly varying PSF, after some changes.
func simulateSmallField(tb testing.TB, preset string, changes ...func(*sim.Setup)) *observatory {
	setup, err := sim.Preset(preset)
	if err != nil {
		tb.Fatal(err)
	}
	setup.Stars, setup.StampSize, setup.Band.Nodes = 60, setup.StampSize*3/5, 5
	setup.Aberrations.Cycles, setup.Seeing.Cycles = 0.1, 0.1
	for _, change := range changes {
		change(&setup)
	}
	return newObservatory(tb, setup)
}

func (o *observatory) fit(tb testing.TB, opts Options) (*model.Params, *model.Record) {
	tb.Helper()
	params, record, err := Run(tb.Context(), o.set, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return params, record
}

// draw returns PSFs at a third of a pixel, as wide as the stamps, and the true ones.
func (o *observatory) draw(tb testing.TB, params *model.Params, targets []star.Target) (drawn, truth [][]float32) {
	tb.Helper()
	m, err := model.New(params, 0)
	size := 3*o.set.Nx - 3 | 1
	for i := 0; i < len(targets) && err == nil; i++ {
		drawn = append(drawn, make([]float32, size*size))
		err = m.Draw(drawn[i], model.Grid{Nx: size, Ny: size, StepPx: 1.0 / 3},
			model.Target{Position: basis.Point{targets[i].X, targets[i].Y}, WavelengthNM: o.WavelengthNM(), Shares: targets[i].SED})
	}
	if err != nil {
		tb.Fatal(err)
	}
	return drawn, o.PSFs(targets, 3, size)
}

// score returns a model's error in percent, for targets of a kind.
func (o *observatory) score(tb testing.TB, params *model.Params, kind sim.Kind) float64 {
	tb.Helper()
	return sim.Compare(o.draw(tb, params, o.Targets(kind, 10))).Pix
}

func TestRunInstrumentsWithDefaults(t *testing.T) {
	for _, c := range []struct {
		name, preset           string
		change                 func(*sim.Setup)
		galaxy, mono, exponent float64
	}{
		{"talk", "talk", func(*sim.Setup) {}, 1.5, 2.5, 1},
		{"very bright", "talk", func(s *sim.Setup) { s.SNR = [2]float64{2000, 20000} }, 0.6, 1.5, 1},
		{"equally bright", "talk", func(s *sim.Setup) { s.SNR = [2]float64{2000, 2000} }, 0.6, 1.5, 1},
		{"infrared", "infrared", func(*sim.Setup) {}, 1.9, 4.5, 1},
		{"coarse", "coarse", func(*sim.Setup) {}, 0.9, 1.2, 1},
		{"fine", "fine", func(*sim.Setup) {}, 0.9, 1.6, 1},
		{"seeing", "seeing", func(*sim.Setup) {}, 0.9, 3.2, -0.2},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			o := simulateSmallField(t, c.preset, c.change)
			params, _ := o.fit(t, Options{})
			galaxy, mono := o.score(t, params, sim.GalaxyKind), o.score(t, params, sim.MonoKind)
			if t.Logf("galaxy %.2f%%, mono %.2f%%", galaxy, mono); !(galaxy < c.galaxy && mono < c.mono) {
				t.Errorf("want below %g%% and %g%%", c.galaxy, c.mono)
			}
			if !(math.Abs(params.Grid.Exponent-c.exponent) < 0.25) || (params.Grid.RefractionPx != [2]float64{}) != (c.exponent < 0) {
				t.Errorf("learned %+v", params.Grid)
			}
			o.checkCorners(t, params)
			o.checkErrorBars(t, params)
		})
	}
}

// checkCorners fails if a PSF at the field's corners and the band's ends blows up or dips below zero.
func (o *observatory) checkCorners(t *testing.T, params *model.Params) {
	t.Helper()
	var targets []star.Target
	band, side := o.Setup().Band, float64(o.Setup().Detector.Pixels)
	for i := range 8 {
		targets = append(targets, star.Target{X: 1 + side*float64(i%2), Y: 1 + side*float64(i/2%2), SED: band.Mono(i / 4 * (band.Nodes - 1))})
	}
	drawn, truth := o.draw(t, params, targets)
	for i := range drawn {
		if lo, hi := linalg.Bounds(drawn[i]); !(lo > -1e-3*hi) || !(sim.Compare(drawn[i:i+1], truth[i:i+1]).Pix < 30) {
			t.Errorf("corner %d dips to %g of its peak, with an error of %.1f%%", i, lo/hi, sim.Compare(drawn[i:i+1], truth[i:i+1]).Pix)
		}
	}
}

func TestRunSubsampleGrowsToAllStars(t *testing.T) {
	t.Parallel()
	errorOf := func(stars int) float64 {
		o := simulateSmallField(t, "talk", func(s *sim.Setup) { s.Stars, s.SNR = stars, [2]float64{20, 60} })
		// The first stars of a sorted catalogue would leave most of the field empty.
		slices.SortFunc(o.set.Stars, func(a, b star.Star) int { return cmp.Compare(a.Y, b.Y) })
		params, record := o.fit(t, Options{})
		for _, s := range record.Stars {
			if !(s.ChiSquared < 2) {
				t.Fatalf("of %d stars, one is left as %+v", stars, s)
			}
		}
		return o.score(t, params, sim.GalaxyKind)
	}
	// The larger fit starts from as many stars as the smaller has.
	if few, many := errorOf(635), errorOf(2540); !(many < 0.8*few) {
		t.Errorf("4 times the stars take the error from %.2f%% to %.2f%%", few, many)
	}
}

func TestRunPathsAgree(t *testing.T) {
	t.Parallel()
	o, mono := simulateSmallField(t, "talk"), map[string]float64{}
	for _, name := range []string{spectral.Barycenter, spectral.Unbalanced, spectral.Dilation, spectral.None} {
		params, _ := o.fit(t, Options{Transport: name})
		mono[name] = o.score(t, params, sim.MonoKind)
		lowest, _ := linalg.Bounds(params.Atoms.Data)
		if transported := params.Path.Iterations > 0; params.Path.Name != name || transported && !(lowest > 0) {
			t.Errorf("%s: the path is %+v, and the atoms go down to %g", name, params.Path, lowest)
		}
		for j := range params.Alpha.Cols {
			total := float64(min(j, 1) - 1)
			for i := range params.Alpha.Rows {
				total += params.Alpha.At(i, j)
			}
			if !(math.Abs(total) < 1e-5) {
				t.Errorf("%s: the coefficients do not sum to 1: harmonic %d has %g left", name, j, total)
			}
		}
	}
	if worst := max(mono[spectral.Barycenter], mono[spectral.Unbalanced]); !(worst < 1.25*mono[spectral.Dilation] && worst < mono[spectral.None]/2) {
		t.Errorf("errors at one wavelength: %v", mono)
	}
}

// isSameModel compares the posteriors by their encoding, since they hold functions.
func isSameModel(t *testing.T, a, b model.Params) bool {
	t.Helper()
	first, errFirst := a.Posterior.Encode()
	second, errSecond := b.Posterior.Encode()
	if err := errors.Join(errFirst, errSecond); err != nil {
		t.Fatal(err)
	}
	a.Posterior, b.Posterior = nil, nil
	return slices.Equal(first, second) && reflect.DeepEqual(a, b)
}

func TestRunInvariantToThreadsAndUnits(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "talk")
	one, _ := o.fit(t, Options{Threads: 1})
	if three, _ := o.fit(t, Options{Threads: 3}); !isSameModel(t, *one, *three) {
		t.Error("one thread and three give different models")
	}
	if fresh, _ := o.Stars(); !slices.Equal(fresh.Stars[3].Stamp, o.set.Stars[3].Stamp) || fresh.Stars[3].X != o.set.Stars[3].X {
		t.Error("the fit changed its stars")
	}
	const unit = 1.0 / (1 << 70)
	for i := range o.set.Stars {
		linalg.Scale(o.set.Stars[i].Stamp, unit, o.set.Stars[i].Stamp)
		o.set.Stars[i].Sigma *= unit
	}
	o.set.Gain /= unit
	if small, _ := o.fit(t, Options{}); !isSameModel(t, *one, *small) {
		t.Error("the unit of flux changes the model")
	}
}

func TestRunRejectsBadStarsAndPixels(t *testing.T) {
	t.Parallel()
	many := func(s *sim.Setup) { s.Stars, s.StampSize = 150, 17 }
	clean, dirty := simulateSmallField(t, "talk", many), simulateSmallField(t, "talk", many, func(s *sim.Setup) {
		s.Flaws = sim.DirtyFlaws()
		s.Flaws.Faults[sim.Galaxy] = 0.2
	})
	for i := range dirty.set.Stars {
		s := &dirty.set.Stars[i]
		linalg.AddScalar(s.Stamp, float32(s.Sigma), s.Stamp) // a sky left in all
	}
	dirty.set.Stars[0].Stamp[1] = math.MaxFloat32
	reference, _ := clean.fit(t, Options{})
	params, record := dirty.fit(t, Options{})
	if got, want := dirty.score(t, params, sim.GalaxyKind), clean.score(t, reference, sim.GalaxyKind); !(got < 1.7*want) {
		t.Errorf("the error is %.2f%%, and %.2f%% from a clean catalogue", got, want)
	}
	_, truths := dirty.Stars()
	total, dropped := map[bool]float64{}, map[bool]float64{}
	for i, truth := range truths {
		bad := truth.Fault == sim.Galaxy || truth.Fault == sim.Binary || truth.Fault == sim.Clipped
		if total[bad]++; record.Stars[i].Status != model.StatusUsed {
			dropped[bad]++
		} else if truth.Fault == sim.CosmicRay && record.Stars[i].BadPixels == 0 {
			t.Errorf("star %d keeps its cosmic ray", i)
		}
	}
	if dropped[true] < 0.9*total[true] || dropped[false] > 0.03*total[false] {
		t.Errorf("dropped %v of %v, by whether they are bad", dropped, total)
	}
}

func TestRunUnderconstrainedDataNotes(t *testing.T) {
	for _, c := range []struct {
		note, path string
		change     func(*sim.Setup)
	}{
		{"too few", spectral.None, func(s *sim.Setup) { s.Stars = 6 }},
		{"one colour", spectral.None, func(s *sim.Setup) { s.TemperatureK = [2]float64{5000, 5000} }},
		{"no SEDs", spectral.None, func(s *sim.Setup) { s.Flaws.NoSEDs = true }},
		{"differ too little", spectral.Barycenter, func(s *sim.Setup) { s.TemperatureK = [2]float64{5000, 5400} }},
		{"along a line", spectral.Barycenter, func(s *sim.Setup) { s.Layout = sim.Collinear }},
		{"", spectral.Barycenter, func(s *sim.Setup) { s.Layout = sim.Clustered }},
	} {
		t.Run(c.note, func(t *testing.T) {
			t.Parallel()
			o := simulateSmallField(t, "talk", c.change, func(s *sim.Setup) { s.Aberrations.Varying = 0.3 })
			params, record := o.fit(t, Options{})
			if params.Path.Name != c.path || hasNote(record, c.note) != (c.note != "") {
				t.Errorf("path %s, notes %q", params.Path.Name, record.Notes)
			}
			o.checkCorners(t, params)
			o.checkErrorBars(t, params)
		})
	}
}

func TestRunOptionsOverride(t *testing.T) {
	t.Parallel()
	o, detector := simulateSmallField(t, "talk"), forward.Detector{Diffusion: 0.07, CouplingX: 0.01}
	opts := Options{
		SamplingPx: 0.55, Detector: (*options.Detector)(&detector), Exponent: new(0.8), RefractionPx: &[2]float64{0.1, 0}, Warp: new(-1.0),
		Rank: 3, Harmonics: 6, Gamma: 0.5, Iterations: 7, Reserve: 0.25, Centres: "fixed",
	}
	p, record := o.fit(t, opts)
	want := forward.ModelGrid{Size: p.Grid.Size, StepPx: 0.55, ReferenceNM: p.Grid.ReferenceNM, Exponent: 0.8, RefractionPx: [2]float64{0.1, 0}}
	if p.Grid != want || p.Detector != detector || p.Band.Warp != -1 || p.Atoms.Rows != 3+1 || p.Field.Len() != 6 || p.Path.Gamma != 0.5 || p.Path.Iterations != 7 {
		t.Errorf("got %+v, %+v, %+v, %+v, rank %d and %d harmonics", p.Grid, p.Detector, p.Band, p.Path, p.Atoms.Rows, p.Field.Len())
	}
	reserved := func(r *model.Record) (ids []string) {
		for _, s := range r.Stars {
			if s.Status == model.StatusReserved {
				ids = append(ids, s.ID)
			}
			if s.Status == model.StatusUsed && !(math.Hypot(s.OffsetX, s.OffsetY) < 1e-4) {
				t.Errorf("star %s moved from its fixed centre", s.ID)
			}
		}
		return ids
	}
	opts.Seed, opts.PriorStrength = 1, 1e3
	stiff, other := o.fit(t, opts)
	if len(reserved(record)) != 15 || slices.Equal(reserved(record), reserved(other)) {
		t.Errorf("reserved %v, and with another seed %v", reserved(record), reserved(other))
	}
	if free, stiff := o.score(t, p, sim.StarKind), o.score(t, stiff, sim.StarKind); !(stiff > 1.2*free) {
		t.Errorf("a far stronger prior takes the error from %.2f%% to %.2f%%", free, stiff)
	}
}

func TestRunReservedStarsExcluded(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "talk")
	opts := Options{Reserve: 0.2, Transport: spectral.None}
	before, record := o.fit(t, opts)
	for i, s := range record.Stars {
		if s.Status == model.StatusReserved {
			stamp := o.set.Stars[i].Stamp // mirrored, broader and noisier
			slices.Reverse(stamp)
			linalg.Add(stamp[1:], stamp[1:], slices.Clone(stamp[:len(stamp)-1]))
			o.set.Stars[i].Sigma *= 2
		}
	}
	after, _ := o.fit(t, opts)
	if !isSameModel(t, *before, *after) {
		t.Error("changing the reserved stars changes the model")
	}
}

func TestRunReservedStarsNotRejected(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "talk", func(s *sim.Setup) { s.Stars, s.Aberrations.Cycles, s.SNR = 40, 0.6, [2]float64{300, 1000} })
	_, record := o.fit(t, Options{Reserve: 0.5, Transport: spectral.Dilation})
	reserved := 0
	for _, s := range record.Stars {
		if s.Status == model.StatusReserved {
			reserved++
		}
	}
	if reserved < 18 {
		t.Errorf("only %d of 20 clean stars are left to validate the model", reserved)
	}
}

func TestRunInitialModelWithRefraction(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "seeing", func(s *sim.Setup) { s.Stars = 100 })
	all := o.set.Stars
	o.set.Stars = all[20:]
	earlier, _ := o.fit(t, Options{})
	o.set.Stars = all[:20]
	params, _ := o.fit(t, Options{Init: earlier})
	if got, reference := o.score(t, params, sim.GalaxyKind), o.score(t, earlier, sim.GalaxyKind); !earlier.Grid.Refracts() || !(got < 1.2*reference) {
		t.Errorf("the error is %.2f%%, and %.2f%% for the initial model, whose grid is %+v", got, reference, earlier.Grid)
	}
}

func TestRunInitialModel(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "talk", func(s *sim.Setup) { s.Stars = 116 })
	all := o.set.Stars
	o.set.Stars = all[16:]
	earlier, _ := o.fit(t, Options{})
	wrong, _ := simulateSmallField(t, "talk", func(s *sim.Setup) { s.Seed, s.Aberrations.RMSNM = 9, 90 }).fit(t, Options{})
	o.set.Stars = all[:16]
	var galaxy [3]float64
	for i, initial := range []*model.Params{nil, earlier, wrong} {
		params, _ := o.fit(t, Options{Init: initial})
		galaxy[i] = o.score(t, params, sim.GalaxyKind)
	}
	if !(galaxy[1] < 0.6*galaxy[0] && galaxy[2] < 1.1*galaxy[0]) {
		t.Errorf("alone, from the earlier model and from a wrong one: %.2f%%", galaxy)
	}
	if _, _, err := Run(t.Context(), o.set, Options{Init: earlier, Transport: spectral.None}); err == nil {
		t.Error("an achromatic fit started from a chromatic model")
	}
}

func TestRunCancellationAndEmptySky(t *testing.T) {
	o, r := simulateSmallField(t, "talk"), rand.New(rand.NewPCG(1, 1))
	ctx, cancel := context.WithCancel(t.Context())
	steps := 0
	_, _, err := Run(ctx, o.set, Options{Progress: func(options.Progress) { steps++; cancel() }})
	if !errors.Is(err, context.Canceled) || steps != 1 {
		t.Errorf("got %v after %d steps", err, steps)
	}
	for _, s := range o.set.Stars {
		for i := range s.Stamp {
			s.Stamp[i] = float32(s.Sigma * r.NormFloat64())
		}
	}
	if _, _, err := Run(t.Context(), o.set, Options{}); !errors.Is(err, likelihood.ErrNoStars) {
		t.Errorf("empty sky gave %v", err)
	}
}

func runIterations(t *testing.T, set *star.Set, opts Options, count int) iterate {
	t.Helper()
	p, it, err := newProblem(set, opts, resolution{})
	if err == nil {
		it, err = p.runSchedule(t.Context(), it, "", defaultSchedule[:count])
	}
	if err != nil {
		t.Fatal(err)
	}
	return it
}

// The evidence is only as good as the preconditioner, and conjugate gradients need a symmetric Hessian.
func TestHessianIsSymmetricAndNearPreconditioner(t *testing.T) {
	t.Parallel()
	it := runIterations(t, simulateSmallField(t, "talk", func(s *sim.Setup) { s.Stars = 150 }).set, Options{Harmonics: 6}, 4)
	r, v, hv := rand.New(rand.NewPCG(2, 2)), posterior.NewVectors(it.Terms, 3, 1), posterior.NewVectors(it.Terms, 2, 1)
	for i := range hv {
		for _, c := range v[i] {
			for m := 2; m < 9; m++ {
				for function := range c.Fields {
					c.Profile(m, i, function, 1)[1] = r.NormFloat64()
				}
			}
		}
		if err := it.quadratic.ApplyHessian(t.Context(), hv[i], v[i]); err != nil {
			t.Fatal(err)
		}
	}
	if left, right := v[0].Dot(hv[1], 1), v[1].Dot(hv[0], 1); !(math.Abs(left-right) < 1e-5*v[0].Dot(hv[0], 1)) {
		t.Errorf("⟨x, Hy⟩ = %g but ⟨y, Hx⟩ = %g", left, right)
	}
	preconditioner, err := posterior.NewPreconditioner(it.Terms, it.Theta[0], it.Instrument, it.quadratic.Statistics, 0, 1)
	if err != nil {
		t.Fatal(err)
	}
	preconditioner.AddHessian(v[2], v[0])
	if ratio := v[0].Dot(hv[0], 1) / v[0].Dot(v[2], 1); !(ratio > 0.7 && ratio < 1.4) {
		t.Errorf("the Hessian is %.2f times its approximation", ratio)
	}
}

func TestModelOrderFollowsField(t *testing.T) {
	t.Parallel()
	countHarmonics := func(varying, cycles float64) int {
		o := simulateSmallField(t, "talk", func(s *sim.Setup) { s.Stars, s.Aberrations.Varying, s.Aberrations.Cycles = 200, varying, cycles })
		it := runIterations(t, o.set, Options{Transport: spectral.Dilation}, 5)
		return it.order.harmonics
	}
	if constant, rough := countHarmonics(0, 0.1), countHarmonics(0.9, 1); rough < 2*constant {
		t.Errorf("a constant PSF got %d harmonics, and a rough one %d", constant, rough)
	}
}

// columnParity is 1 in odd columns of pixels, which no smooth function of position can follow.
type columnParity struct{}

func (columnParity) Len() int { return 1 }

func (columnParity) Evaluate(dst []float64, c basis.Covariates) {
	dst[0] = math.Mod(star.Nearest(c.Position[0]), 2)
}

// It changes basis.Definitions, so it must not run in parallel.
func TestOneDefinitionAddsTerm(t *testing.T) {
	even := simulateSmallField(t, "talk")
	odd := simulateSmallField(t, "talk", func(s *sim.Setup) { s.Detector.BlurPixels += 0.1 })
	for k, s := range even.set.Stars {
		if int(star.Nearest(s.X))%2 == 1 {
			even.set.Stars[k] = odd.set.Stars[k]
		}
	}
	computeError := func() float64 {
		params, _ := even.fit(t, Options{})
		targets := odd.Targets(sim.StarKind, 10)
		for i := range targets {
			targets[i].X = 2*math.Floor(targets[i].X/2) + 1
		}
		return sim.Compare(odd.draw(t, params, targets)).Pix
	}
	without, definitions := computeError(), basis.Definitions
	defer func() { basis.Definitions = definitions }()
	basis.Definitions = []basis.Definition{{Name: "parity", Degree: 10, Build: func([]basis.Covariates) basis.Basis { return columnParity{} }}}
	if with := computeError(); !(with < 0.5*without) {
		t.Errorf("the error in odd columns is %.2f%% with the term and %.2f%% without", with, without)
	}
}

func TestProximalSolverNearDefault(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "talk")
	reference, _ := o.fit(t, Options{Harmonics: 6, Rank: 5})
	params, _ := o.fit(t, Options{Harmonics: 6, Rank: 5, Solver: options.SolverProximal})
	o.checkErrorBars(t, params)
	if got, want := o.score(t, params, sim.GalaxyKind), o.score(t, reference, sim.GalaxyKind); !(got < 1.5*want) {
		t.Errorf("the error is %.2f%%; the default solver's is %.2f%%", got, want)
	}
}
