package diag

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/correlation"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/model/modeltest"
	"github.com/lambdarca/lrca/star"
)

const stampSize = 15

// observe draws noisy stars from the test model, each after the flaw has changed
// the pixel size and the SED that it is drawn with. Every second one is in the record.
func observe(t testing.TB, count int, flaw func(flux float64, grid *model.Grid, target *model.Target)) (Fit, *star.Set) {
	t.Helper()
	return observeModel(t, modeltest.Params(), count, flaw)
}

func observeModel(t testing.TB, p *model.Params, count int, flaw func(flux float64, grid *model.Grid, target *model.Target)) (Fit, *star.Set) {
	t.Helper()
	m, err := model.New(p, 1)
	if err != nil {
		t.Fatal(err)
	}
	layout, _ := star.NewLayout(nil)
	random, record := rand.New(rand.NewPCG(3, 3)), &model.Record{}
	set := &star.Set{Nx: stampSize, Ny: stampSize, WavelengthNM: []float64{600, 800}, Gain: 1}
	for i := range count {
		red, flux := random.Float32(), 1e4*math.Pow(30, random.Float64())
		s := star.Star{ID: strconv.Itoa(i), X: 1000 * random.Float64(), Y: 1000 * random.Float64(), Sigma: 10,
			SED: []float32{1 - red, red}, Stamp: make([]float32, stampSize*stampSize)}
		grid := model.Grid{Nx: stampSize, Ny: stampSize, StepPx: 1}
		target := model.Target{Position: basis.Point{s.X, s.Y}, WavelengthNM: set.WavelengthNM, Shares: s.SED,
			OffsetX: s.X - math.Round(s.X) + 0.4*random.NormFloat64(), OffsetY: s.Y - math.Round(s.Y)}
		if flaw != nil {
			flaw(flux, &grid, &target)
		}
		if err := m.Draw(s.Stamp, grid, target); err != nil {
			t.Fatal(err)
		}
		for j, fraction := range s.Stamp {
			s.Stamp[j] = float32(3 + flux*float64(fraction) + random.NormFloat64()*math.Sqrt(100+flux*math.Abs(float64(fraction))))
		}
		set.Stars = append(set.Stars, s)
		if i%2 == 0 {
			record.Stars = append(record.Stars, model.StarRecord{ID: s.ID, X: s.X, Y: s.Y, Status: model.StatusUsed, OffsetX: math.NaN()})
		}
	}
	return Fit{Part: func(int) (*model.Model, *star.Layout, error) { return m, layout, nil }, Layout: layout, Stars: record.Stars}, set
}

func measure(t *testing.T, fit Fit, set *star.Set) *Diagnosis {
	t.Helper()
	d, err := Measure(t.Context(), fit, set, 0)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := json.Marshal(d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestMeasureTrueModelResidualsAreNoise(t *testing.T) {
	fit, set := observe(t, 400, nil)
	fit.Stars[0].Status = "binary"
	set.Stars[1].Stamp[3*stampSize+4] += 1e4
	clear(set.Stars[3].Stamp)
	d := measure(t, fit, set)
	if d.Verdict.Grade != Good || d.Used.Count != 199 || d.Reserved.Count != 200 || d.Reserved.Measured != 199 ||
		!reflect.DeepEqual(d.Dropped, []Reason{{"binary", 1}}) {
		t.Fatalf("%s\n%v", d.Verdict.Headline, d)
	}
	for _, r := range Residuals {
		if s := d.Reserved.Of(r); !(math.Abs(s.RMS/s.Noise-1) <= 0.15) {
			t.Errorf("%s: %+v", r, s)
		}
	}
	if !(math.Abs(d.Reserved.ChiSquared-1) <= 0.05) || !(d.Stars[1].ChiSquared <= 1.3) {
		t.Errorf("χ² is %g, and %g with a cosmic ray", d.Reserved.ChiSquared, d.Stars[1].ChiSquared)
	}
	if one, _ := Measure(t.Context(), fit, set, 1); !reflect.DeepEqual(one.Trends, d.Trends) {
		t.Error("the result depends on the threads")
	}
}

func TestVerdictReportsEachFault(t *testing.T) {
	for test, flaw := range map[string]func(float64, *model.Grid, *model.Target){
		"mean":      func(_ float64, g *model.Grid, _ *model.Target) { g.StepPx = 0.99 },
		"magnitude": func(flux float64, g *model.Grid, _ *model.Target) { g.StepPx = 1 - 0.005*math.Log(flux/1e5) },
		"colour":    func(_ float64, _ *model.Grid, t *model.Target) { t.Shares = []float32{1, 1} },
		"x":         func(_ float64, _ *model.Grid, t *model.Target) { t.Position[0] = 500 },
	} {
		fit, set := observe(t, 200, flaw)
		v := measure(t, fit, set).Verdict
		if v.Grade != Faulty || !slices.ContainsFunc(v.Faults, func(f Fault) bool { return f.Test == test }) {
			t.Errorf("%s: got %+v", test, v)
		}
	}
}

// addToStars adds flux·image(x, y) to each star, with x and y in pixels from the stamp's centre.
func addToStars(set *star.Set, image func(s *star.Star, x, y float64) float64) {
	for k := range set.Stars {
		s := &set.Stars[k]
		flux := float64(linalg.Sum(s.Stamp)) - 3*float64(len(s.Stamp))
		for i := range s.Stamp {
			s.Stamp[i] += float32(flux * image(s, float64(i%stampSize-stampSize/2), float64(i/stampSize-stampSize/2)))
		}
	}
}

// trefoil changes neither the flux nor the second moments.
func trefoil(x, y float64) float64 { return 4e-4 * (x*x*x - 3*x*y*y) * math.Exp(-(x*x+y*y)/6) }

func TestVerdictReportsPixelAndSpatialFaults(t *testing.T) {
	for test, flaw := range map[string]func(fit *Fit, set *star.Set){
		"common": func(_ *Fit, set *star.Set) {
			addToStars(set, func(_ *star.Star, x, y float64) float64 { return trefoil(x, y) })
		},
		"pedestal": func(_ *Fit, set *star.Set) {
			addToStars(set, func(*star.Star, float64, float64) float64 { return 1e-4 })
		},
		"correlation": func(_ *Fit, set *star.Set) {
			addToStars(set, func(s *star.Star, x, y float64) float64 {
				return 2 * math.Sin(s.X/80) * math.Sin(s.Y/80) * trefoil(x, y)
			})
		},
		"cluster": func(fit *Fit, set *star.Set) {
			for _, s := range set.Stars {
				if s.X < 300 && s.Y < 300 {
					fit.Stars = append(fit.Stars, model.StarRecord{X: s.X, Y: s.Y, Status: "broader"})
				}
			}
			fit.Stars = append([]model.StarRecord{{}}, fit.Stars...) // so that no star matches by its row
		},
	} {
		fit, set := observe(t, 200, nil)
		flaw(&fit, set)
		if v := measure(t, fit, set).Verdict; v.Grade != Faulty || !slices.ContainsFunc(v.Faults, func(f Fault) bool { return f.Test == test }) {
			t.Errorf("%s: got %+v", test, v)
		}
	}
}

func TestVerdictAcceptsScatteredRejections(t *testing.T) {
	fit, set := observe(t, 200, nil)
	for i := range fit.Stars[:60] {
		fit.Stars[i].Status = "broader"
	}
	if v := measure(t, fit, set).Verdict; v.Grade != Good {
		t.Errorf("got %+v", v)
	}
}

func TestVerdictReportsSpuriousVariation(t *testing.T) {
	fit, set := observe(t, 200, func(_ float64, _ *model.Grid, t *model.Target) { t.Position = basis.Point{500, 500} })
	if v := measure(t, fit, set).Verdict; !slices.ContainsFunc(v.Faults, func(f Fault) bool { return f.Test == "spurious" }) {
		t.Errorf("got %+v", v)
	}
}

func TestNoiseIgnoresHeaderGain(t *testing.T) {
	for _, gain := range []float64{0, 1e4} {
		fit, set := observe(t, 100, nil)
		set.Gain = gain
		d := measure(t, fit, set)
		perUnit := d.Noise.PhotonScale / cmp.Or(gain, 1)
		if size := d.Reserved.Size; !(math.Abs(perUnit-1) < 0.15 && math.Abs(d.Noise.SkyScale-1) < 0.1 && math.Abs(size.RMS/size.Noise-1) < 0.25) {
			t.Errorf("GAIN %g: learned %+v, and the size has %+v", gain, d.Noise, size)
		}
	}
}

func TestNoiseOfMomentsFollowsCorrelation(t *testing.T) {
	const sigma = 300 // far above the noise that observe adds
	fit, set := observe(t, 400, nil)
	random, white := rand.New(rand.NewPCG(5, 5)), linalg.NewMat[float64](stampSize+1, stampSize+1)
	for k := range set.Stars {
		s := &set.Stars[k]
		for i := range white.Data {
			white.Data[i] = random.NormFloat64()
		}
		s.Sigma = sigma
		for i := range s.Stamp { // a 2×2 box has the correlation ½ at a lag of 1
			y, x := i/stampSize, i%stampSize
			s.Stamp[i] += float32(sigma / 2 * (white.At(y, x) + white.At(y+1, x) + white.At(y, x+1) + white.At(y+1, x+1)))
		}
	}
	d := measure(t, fit, set)
	if e1 := d.Reserved.E1; !(math.Abs(d.Noise.Correlation[0]-0.5) < 0.05 && math.Abs(d.Noise.Correlation[2]) < 0.05 && math.Abs(e1.RMS/e1.Noise-1) < 0.15) {
		t.Errorf("learned %+v, and e1 has %+v", d.Noise, e1)
	}
}

func TestMeasureDrawsEachStarAtItsFlux(t *testing.T) {
	p := modeltest.Params()
	p.BrighterFatter = 5e-7
	fit, set := observeModel(t, p, 100, func(flux float64, _ *model.Grid, t *model.Target) { t.Flux = flux })
	if v := measure(t, fit, set).Verdict; v.Grade != Good {
		t.Errorf("got %+v", v)
	}
	fit, _ = observe(t, 100, nil)
	if v := measure(t, fit, set).Verdict; !slices.ContainsFunc(v.Faults, func(f Fault) bool { return f.Test == "magnitude" }) {
		t.Errorf("a model without brighter-fatter gets %+v", v)
	}
}

func TestVerdictUncheckedWithFewReservedStars(t *testing.T) {
	fit, set := observe(t, 6, nil)
	for i := range set.Stars {
		set.Stars[i].Sigma = 0
	}
	if d := measure(t, fit, set); d.Verdict.Grade != Unchecked || !(math.Abs(d.Used.ChiSquared-1) <= 0.5) {
		t.Errorf("%+v\n%v", d.Verdict, d)
	}
}

func TestMeasureInvalidInputFails(t *testing.T) {
	fit, set := observe(t, 6, nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Measure(ctx, fit, set, 0); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	set.WavelengthNM[1] = 1200
	if _, err := Measure(t.Context(), fit, set, 0); !errors.Is(err, model.ErrOutsideBand) || !strings.Contains(err.Error(), "star 0") {
		t.Errorf("got %v", err)
	}
}

func randomSample(n int) []*Measurement {
	random, sample := rand.New(rand.NewPCG(4, 4)), make([]*Measurement, n)
	for i := range sample {
		x, y := 1000*random.Float64(), 500*random.Float64()
		sample[i] = &Measurement{X: x, Y: y, ShapeNoise: 0.01 + 0.02*random.Float64(), Model: Shape{2, 0.03, 0},
			Star: Shape{2 + 0.1*math.Cos(y/80), 0.03 + 0.02*math.Sin(x/100) + 0.01*random.NormFloat64(), 0.01 * random.NormFloat64()}}
	}
	return sample
}

func TestRhoEqualsSumOverPairs(t *testing.T) {
	for n, tolerance := range map[int]float64{2: 1e-6, 7: 1e-6, 500: 1e-6, correlation.ExactPoints + 1: 0.03} {
		sample := randomSample(n)
		bins, weights := Rho(sample, 0), newSeries(sample, E1.Of).weights
		bin := bins[len(bins)/2]
		var sum, weight, pairs float64
		for i, a := range sample {
			for j, b := range sample {
				if dx, dy := a.X-b.X, a.Y-b.Y; dx*dx+dy*dy > bin.FromPx*bin.FromPx && dx*dx+dy*dy <= bin.ToPx*bin.ToPx*(1+1e-12) {
					q := complex(b.Star.E1, b.Star.E2) * complex(1-2/b.Star.Size, 0)
					sum += weights[i] * weights[j] * real(complex(a.Star.E1, a.Star.E2)*cmplx.Conj(q))
					weight, pairs = weight+weights[i]*weights[j], pairs+0.5
				}
			}
		}
		if got := bin.Rho[4]; !(math.Abs(got.Value-sum/weight) <= tolerance*(math.Abs(sum/weight)+got.Error)) || !(math.Abs(bin.Pairs/pairs-1) <= tolerance) {
			t.Errorf("%d stars: ρ₅ = %v of %g pairs, want %g of %g", n, got, bin.Pairs, sum/weight, pairs)
		}
	}
}

func BenchmarkMeasure(b *testing.B) {
	fit, set := observe(b, 1000, nil)
	for b.Loop() {
		if _, err := Measure(b.Context(), fit, set, 1); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkRho(b *testing.B) {
	for _, n := range []int{correlation.ExactPoints, 10_000, 100_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			sample := randomSample(n)
			for b.Loop() {
				Rho(sample, 1)
			}
		})
	}
}
