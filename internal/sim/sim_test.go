package sim

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/star"
)

func build(t testing.TB, preset string, change func(*Setup)) *Telescope {
	t.Helper()
	s, err := Preset(preset)
	if err != nil {
		t.Fatal(err)
	}
	change(&s)
	telescope, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	return telescope
}

func mono(t *Telescope, node, oversample, size int) []float32 {
	return t.PSFs([]star.Target{{X: 300, Y: 700, SED: t.setup.Band.Mono(node)}}, oversample, size)[0]
}

func shapeOf(t *testing.T, image []float32) moments.Shape {
	t.Helper()
	shape, err := moments.Adaptive(moments.Image{Pixels: image, Nx: side(image)}, moments.Round(2))
	if err != nil {
		t.Fatal(err)
	}
	return shape
}

func TestClearApertureGivesTheAiryPatternOnPixels(t *testing.T) {
	telescope := build(t, "talk", func(s *Setup) {
		s.Pupil, s.Aberrations, s.Detector.BlurPixels = Pupil{DiameterM: 1.2, Samples: 128}, Aberrations{}, 0
	})
	const n, fine = 21, 16
	unit := 900e-9 / 1.2 * arcsecPerRadian / 0.1 // λ/D
	got := mono(telescope, 10, 2, n)
	for i, value := range got {
		want := 0.0
		for j := range fine * fine {
			r := math.Pi / unit * math.Hypot(float64(i%n-n/2)/2+cellCentre(j%fine, fine)/2, float64(i/n-n/2)/2+cellCentre(j/fine, fine)/2)
			want += math.Pow(2*math.J1(r)/r, 2) * math.Pi / (4 * unit * unit) / (fine * fine) / 4
		}
		// The grey cells on the rim account for 0.5% of the flux.
		if !(math.Abs(float64(value)-want) <= 0.008*want+1e-5) {
			t.Fatalf("sample %d is %g, want %g", i, value, want)
		}
	}
}

func TestZernikesAreOrthonormalInNollsOrder(t *testing.T) {
	const n = 128
	mask := Pupil{}.Mask(n)
	maps, weighted := zernikeMaps(25, mask, n), make([]float32, n*n)
	for i := range maps.Rows {
		linalg.Prod(weighted, maps.Row(i), mask)
		for j := range i + 1 {
			got := linalg.Dot(weighted, maps.Row(j)) / linalg.Sum(mask)
			if i == j {
				got--
			}
			if !(math.Abs(float64(got)) <= 0.02) {
				t.Errorf("terms %d and %d are off by %g", i+FirstNoll, j+FirstNoll, got)
			}
		}
	}
	u, v := 0.3, -0.5
	for j, want := range map[int]float64{5: math.Sqrt(6) * 2 * u * v, 8: math.Sqrt(8) * (3*(u*u+v*v) - 2) * u, 9: math.Sqrt(8) * (3*u*u - v*v) * v} {
		if got := zernike(j, u, v); !(math.Abs(got-want) <= 1e-12) {
			t.Errorf("Z%d = %g, want %g", j, got, want)
		}
	}
}

func TestWavefrontHasTheChosenRMS(t *testing.T) {
	telescope := build(t, "talk", func(s *Setup) { s.Aberrations.RMSNM = 80 })
	var squares []float64
	for _, target := range telescope.Targets(MonoKind, 2000) {
		c := telescope.WavefrontNM(target.X, target.Y)
		squares = append(squares, floats.Dot(c, c))
	}
	if rms := math.Sqrt(stat.Mean(squares, nil)); !(math.Abs(rms-80) <= 2) {
		t.Errorf("rms = %g nm", rms)
	}
}

func TestBroadbandPSFIsTheSumOfItsWavelengths(t *testing.T) {
	telescope := build(t, "aberrated", func(s *Setup) { s.Band.Nodes = 15 })
	target := telescope.Targets(GalaxyKind, 1)[0]
	target.X, target.Y = 300, 700
	got := telescope.PSFs([]star.Target{target}, 2, 31)[0]
	peak := slices.Max(got)
	for node, fraction := range target.SED {
		linalg.Axpy(got, -fraction, mono(telescope, node, 2, 31))
	}
	if worst := max(slices.Max(got), -slices.Min(got)); !(worst <= 1e-5*peak) {
		t.Errorf("they differ by %g of the peak", worst/peak)
	}
}

func TestDetectorOfFrameEqualsPSF(t *testing.T) {
	telescope := build(t, "talk", func(*Setup) {})
	got := telescope.Detector(7, 96)(telescope.Frame(300, 700, 7, 96))
	want := mono(telescope, 7, TruthOversample, TruthSize)
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-7 }) {
		t.Error("they differ")
	}
}

func TestSeeingWidthAndRefraction(t *testing.T) {
	telescope := build(t, "seeing", func(s *Setup) {
		s.Seeing = Seeing{FWHMArcsec: 2, ZenithDeg: 45, ParallacticDeg: 90}
		s.Detector.BlurPixels = 0
	})
	middle := mono(telescope, 6, 1, 41)
	if half := middle[20*41+25] / middle[20*41+20]; !(math.Abs(float64(half)-0.5) <= 0.005) {
		t.Errorf("at half the FWHM the PSF is %g of its peak", half)
	}
	blue, red := shapeOf(t, mono(telescope, 0, 1, 41)), shapeOf(t, mono(telescope, 12, 1, 41))
	if power := math.Log(red.FWHM()/blue.FWHM()) / math.Log(720.0/480); !(math.Abs(power+0.2) <= 0.005) {
		t.Errorf("the width goes as λ^%g", power)
	}
	// At sea level the difference is 0.83″.
	if shift := 0.2 * (blue.Y - red.Y); !(math.Abs(shift-0.62) <= 0.02) || !(math.Abs(blue.X) <= 1e-4) {
		t.Errorf("blue lies %g″ above red, and at x = %g", shift, blue.X)
	}
}

func TestStarsAreTheirPSFsAtTheTrueCentrePlusPoissonNoise(t *testing.T) {
	few := func(s *Setup) { s.Stars, s.Band.Nodes = 20, 3 }
	set, truths := build(t, "infrared", few).Stars()
	matched, _ := build(t, "infrared", func(s *Setup) { few(s); s.MatchedNoise = true }).Stars()
	copy(set.Stars[10:], matched.Stars[10:])
	telescope := build(t, "infrared", func(s *Setup) { few(s); s.Noiseless = true })
	clean, _ := telescope.Stars()
	var pulls []float64
	for k, s := range set.Stars {
		for i, want := range clean.Stars[k].Stamp {
			pulls = append(pulls, float64(s.Stamp[i]-want)/math.Sqrt(s.Sigma*s.Sigma+float64(want)/set.Gain))
		}
	}
	if mean, sd := stat.MeanStdDev(pulls, nil); !(math.Abs(mean) <= 0.03) || !(math.Abs(sd-1) <= 0.02) {
		t.Errorf("pulls have mean %g and rms %g", mean, sd)
	}
	const over, size = 50, 51
	s, truth := clean.Stars[3], truths[3]
	psf := telescope.PSFs([]star.Target{{X: truth.X, Y: truth.Y, SED: truth.SED}}, over, size+2*over)[0]
	col, row := math.Round(over*(math.Round(s.X)-truth.X)), math.Round(over*(math.Round(s.Y)-truth.Y))
	want := truth.Flux * over * over * float64(psf[len(psf)/2+int(row)*(size+2*over)+int(col)])
	if got := float64(s.Stamp[len(s.Stamp)/2]); !(math.Abs(got/want-1) <= 0.015) {
		t.Errorf("the middle pixel is %g, want %g", got, want)
	}
}

func TestEveryPresetGivesAValidCatalogueOnAnyThreads(t *testing.T) {
	for name := range presets {
		observe := func(stars, threads int) *star.Set {
			set, _ := build(t, name, func(s *Setup) { s.Stars, s.Threads, s.Band.Nodes, s.Flaws.Faults = stars, threads, 2, nil }).Stars()
			return set
		}
		one, more := observe(5, 1), observe(6, 3)
		for i, s := range one.Stars {
			if !reflect.DeepEqual(s.Stamp, more.Stars[i].Stamp) {
				t.Errorf("%s: star %d depends on the threads or the count", name, i)
			}
		}
		if _, err := one.Validate(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFlawsChangeStamps(t *testing.T) {
	observe := func(flaws Flaws) star.Star {
		set, _ := build(t, "coarse", func(s *Setup) {
			s.Stars, s.Noiseless, s.SNR, s.Flaws, s.Detector.BlurPixels = 1, true, [2]float64{300, 300}, flaws, 1
		}).Stars()
		return set.Stars[0]
	}
	clean := observe(Flaws{})
	size := shapeOf(t, clean.Stamp).Size()
	for _, fault := range []Fault{Binary, Galaxy, Clipped} {
		if got := shapeOf(t, observe(Flaws{Faults: map[Fault]float64{fault: 1}}).Stamp).Size(); !(got >= 1.03*size) {
			t.Errorf("%s: size %g against %g", fault, got, size)
		}
	}
	if added := linalg.Sum(observe(Flaws{Faults: map[Fault]float64{CosmicRay: 1}}).Stamp) - linalg.Sum(clean.Stamp); !(float64(added) >= 20*clean.Sigma) {
		t.Errorf("a cosmic ray adds %g", added)
	}
	if sum := linalg.Sum(observe(Flaws{Faults: map[Fault]float64{Masked: 1}}).Stamp); !math.IsNaN(float64(sum)) {
		t.Error("no pixel is masked")
	}
	if growth := shapeOf(t, observe(Flaws{SizeGrowth: 0.02}).Stamp).Size() - size; !(math.Abs(growth-0.04) <= 0.008) {
		t.Errorf("the size grows by %g", growth)
	}
	tilted := observe(Flaws{SEDBias: 0.1}).SED
	if tilt := math.Log(float64(tilted[6] / clean.SED[6] * clean.SED[2] / tilted[2])); !(math.Abs(tilt-0.1) <= 0.002) {
		t.Errorf("the SED tilts by %g", tilt)
	}
}

func TestLeakyFilterPassesSixToTenPercentOutside(t *testing.T) {
	telescope := build(t, "leaky", func(*Setup) {})
	for _, target := range telescope.Targets(StarKind, 20) {
		if outside := 1 - linalg.Sum(target.SED[5:18]) - (target.SED[4]+target.SED[18])/2; !(outside >= 0.06) || !(outside <= 0.105) {
			t.Errorf("%g of the photons leak", outside)
		}
	}
}

func TestSolarFractionOutsideMatchesNodes(t *testing.T) {
	band := Band{MinNM: 500, MaxNM: 900, Nodes: 41}
	fractions := band.fractions(func(nm float64) float64 { return blackbody(nm, 5800) })
	if got, want := band.SolarFractionOutside(600, 900), linalg.Sum(fractions[:10])+fractions[10]/2; !(math.Abs(got-float64(want)) <= 1e-3) {
		t.Errorf("got %g, want %g", got, want)
	}
}

func TestScoreIgnoresShiftAndFluxButNotShape(t *testing.T) {
	gaussian := func(flux, x0, y0, vx, vy float64) [][]float32 {
		image := make([]float32, 63*63)
		for i := range image {
			image[i] = float32(flux * gaussianBump((float64(i%63-31)-x0)/math.Sqrt(vx)) * gaussianBump((float64(i/63-31)-y0)/math.Sqrt(vy)))
		}
		return [][]float32{image}
	}
	truth := gaussian(1, 0, 0, 9, 9)
	if s := Compare(gaussian(5, 2.3, -3.6, 9, 9), truth); !(s.Pix <= 1e-3) || !(s.E <= 1e-6) || !(s.R2 <= 1e-5) {
		t.Errorf("a shifted copy scores %+v", s)
	}
	s := Compare(gaussian(1, -0.4, 0.2, 11, 9), truth)
	pix := 100 * math.Sqrt(1+3/math.Sqrt(11)-2*math.Sqrt(18.0/20))
	if !(math.Abs(s.Pix-pix) <= 1e-2) || !(math.Abs(s.E-0.1/math.Sqrt2) <= 1e-5) || !(math.Abs(s.Bias-1.0/9) <= 1e-5) || s.R2 != s.Bias {
		t.Errorf("got %+v, want Pix = %g", s, pix)
	}
}

func TestBadSetupsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Setup){
		"0 stars":         func(s *Setup) { s.Stars = 0 },
		"signal-to-noise": func(s *Setup) { s.SNR = [2]float64{math.NaN(), 5} },
		"layout":          func(s *Setup) { s.Layout = "ring" },
		"size growth":     func(s *Setup) { s.Flaws.SizeGrowth = math.NaN() },
		"too wide":        func(s *Setup) { s.StampSize, s.Pupil.DiameterM = MaxStampSize, 3 },
	} {
		s := Talk()
		change(&s)
		if _, err := New(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkStars(b *testing.B) {
	for _, name := range []string{"talk", "euclid", "seeing"} {
		b.Run(name, func(b *testing.B) {
			telescope := build(b, name, func(s *Setup) { s.Stars, s.Threads = 100, 1 })
			for b.Loop() {
				telescope.Stars()
			}
		})
	}
}
