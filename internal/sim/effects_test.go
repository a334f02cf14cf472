package sim

import (
	"math"
	"reflect"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/star"
)

func measureTarget(t *testing.T, telescope *Telescope, chip int, x, y float64, node int) moments.Shape {
	t.Helper()
	return shapeOf(t, telescope.PSFs([]star.Target{{Chip: chip, X: x, Y: y, SED: telescope.setup.Band.Mono(node)}}, 1, 29)[0])
}

// makeUniform leaves a round PSF that is the same everywhere on the sky.
func makeUniform(s *Setup) {
	s.Seeing.SizeScatter, s.Seeing.Shear, s.Seeing.Turbulence, s.Mosaic.HeightNM = 0, 0, Turbulence{}, 0
	s.Band.Nodes, s.Stars = 3, 5
}

func TestBrighterFatterConservesFluxAndIsLinearInIt(t *testing.T) {
	telescope := build(t, "mosaic", makeUniform)
	target := star.Target{X: 5, Y: 5, SED: telescope.setup.Band.Mono(1)}
	faint := telescope.PSFs([]star.Target{target}, 1, 29)[0]
	var growth [2]float64
	for i, peak := range []float64{5e4, 1e5} {
		flux := peak / float64(faint[len(faint)/2])
		bright := telescope.StarImage(target, flux, 29)
		if ratio := float64(linalg.Sum(bright)/linalg.Sum(faint)) / flux; !(math.Abs(ratio-1) < 1e-5) {
			t.Errorf("peak %g: the flux changed by the factor %g", peak, ratio)
		}
		growth[i] = shapeOf(t, bright).Size()/shapeOf(t, faint).Size() - 1
	}
	if !(growth[1] > 0.015 && growth[1] < 0.03 && math.Abs(growth[1]/growth[0]-2) < 0.05) {
		t.Errorf("T grows by %v at peaks of 5e4 and 1e5 electrons; want about 1%% and 2%%", growth)
	}
}

func TestDisplaceChargeOfIsolatedPixel(t *testing.T) {
	image := linalg.NewMat[float32](5, 5)
	image.Set(2, 2, 1000)
	displaceCharge(linalg.Heap, image, 1e-5)
	// It loses 1% of its area by the end, half as much on average, at half its density.
	if got := 1000 - image.At(2, 2); !(math.Abs(float64(got)-2.5) < 1e-3) {
		t.Errorf("the pixel lost %g electrons, want 2.5", got)
	}
}

// On the sky, as the WCS gives it, the PSF is the same round one on every chip, and blue light is displaced towards the zenith.
func TestMosaicAgreesWithItsWCSAndPointing(t *testing.T) {
	telescope := build(t, "mosaic", func(s *Setup) {
		makeUniform(s)
		s.Mosaic.Distortion, s.Seeing.FWHMArcsec = 0.02, 1.6 // wide, so that the pixel's own width matters little
	})
	set, _ := telescope.Stars()
	var sizes []float64
	for _, chip := range set.Chips {
		jacobian := chip.WCS.Jacobian(300, 1900) // to west and north
		blue := measureTarget(t, telescope, chip.ID, 300, 1900, 0).Transform(jacobian)
		angleDeg := math.Atan2(-blue.X, blue.Y) * 180 / math.Pi
		if e1, e2 := blue.Ellipticity(); !(math.Abs(angleDeg-set.Pointing.ParallacticAngleDeg) < 0.4 && math.Hypot(e1, e2) < 1.5e-3) {
			t.Errorf("chip %d: refraction at %.2f°, ellipticity (%.4f, %.4f)", chip.ID, angleDeg, e1, e2)
		}
		sizes = append(sizes, blue.Size())
	}
	if mean, sd := stat.MeanStdDev(sizes, nil); len(sizes) != 12 || !(sd < 1e-3*mean) {
		t.Errorf("sizes on the sky: %v", sizes)
	}
	if corner, middle := measureTarget(t, telescope, 1, 1, 1, 1), measureTarget(t, telescope, 6, 1024, 1024, 1); !(corner.Size() < 0.95*middle.Size()) {
		t.Errorf("T in pixels is %g in the corner and %g in the middle; want 7%% less", corner.Size(), middle.Size())
	}
}

func TestTurnedChipSeesTurnedDiffractionPattern(t *testing.T) {
	telescope := build(t, "talk", func(s *Setup) {
		s.Mosaic, s.Aberrations.Varying = Mosaic{Columns: 2, Rows: 2, TurnedChips: true}, 0
	})
	set, _ := telescope.Stars()
	want := measureTarget(t, telescope, 1, 9, 9, 5).Transform(set.Chips[0].WCS.Jacobian(12000, 12000))
	for _, chip := range set.Chips[1:] {
		got := measureTarget(t, telescope, chip.ID, 9, 9, 5).Transform(chip.WCS.Jacobian(12000, 12000))
		if !(math.Hypot(got.Cxy-want.Cxy, got.Cxx-want.Cxx) < 2e-3*want.Size() && math.Hypot(got.X-want.X, got.Y-want.Y) < 2e-4) {
			t.Errorf("chip %d: got %+v on the sky, want %+v", chip.ID, got, want)
		}
	}
}

func TestChipHeightsAndCoaddMakeSteps(t *testing.T) {
	mosaic := build(t, "mosaic", func(s *Setup) {
		makeUniform(s)
		s.Mosaic.HeightNM, s.Mosaic.Distortion = 100, 0
	})
	var sizes []float64
	for chip := 1; chip <= 12; chip++ {
		sizes = append(sizes, measureTarget(t, mosaic, chip, 1024, 1024, 1).Size())
	}
	if mean, sd := stat.MeanStdDev(sizes, nil); !(sd > 0.01*mean && sd < 0.06*mean) {
		t.Errorf("T scatters by %.3f between chips, want a few percent", sd/mean)
	}
	coadd, distinct := build(t, "coadd", makeUniform), map[float64]bool{}
	for i := range 25 {
		distinct[measureTarget(t, coadd, 0, 400+800*float64(i%5), 400+800*float64(i/5), 1).Size()] = true
	}
	if len(distinct) < 3 || len(distinct) > 8 {
		t.Errorf("a coadd of four inputs has %d distinct PSFs, want 3 to 8", len(distinct))
	}
}

func TestRoughFieldHasMaternCovarianceAlongAndAcrossWind(t *testing.T) {
	random := build(t, "talk", makeUniform).random(0, 0)
	var products [3]float64
	const count = 1500
	for range count {
		f := newRoughField(random, Turbulence{Size: 1, LengthPixels: 10, AxisRatio: 3, WindDeg: 90}, 100)
		for i, other := range []float64{f.at(0, 0), f.at(0.1, 0), f.at(0, 0.3)} {
			products[i] += f.at(0, 0) * other / count
		}
	}
	atLength := (1 + math.Sqrt(3)) * math.Exp(-math.Sqrt(3))
	for i, want := range []float64{1, atLength, atLength} {
		if !(math.Abs(products[i]-want) < 0.1) {
			t.Errorf("the covariances are %v; element %d should be %g", products, i, want)
		}
	}
}

func TestExposuresDifferAsTheSeriesSays(t *testing.T) {
	space := build(t, "series", func(s *Setup) { s.Stars = 1 })
	var defocus []float64
	for number := 1; number <= 200; number++ {
		defocus = append(defocus, space.Exposure(number).WavefrontNM(5, 5)[0]-space.WavefrontNM(5, 5)[0])
	}
	if sd := stat.StdDev(defocus, nil); !(math.Abs(sd-20) < 3) {
		t.Errorf("the defocus changes by %g nm rms, want 20", sd)
	}
	_, first := space.Exposure(1).Stars()
	_, again := space.Exposure(1).Stars()
	if _, second := space.Exposure(2).Stars(); !reflect.DeepEqual(first, again) || first[0].X == second[0].X {
		t.Error("each exposure should have its own, repeatable stars")
	}

	ground := build(t, "ground-series", func(s *Setup) {
		makeUniform(s)
		s.Series = Series{Exposures: 2, JitterPixels: 0.2}
	})
	exposure := ground.Exposure(1)
	j, still, moved := exposure.jitter, measureTarget(t, ground, 1, 5, 5, 1), measureTarget(t, exposure, 1, 5, 5, 1)
	// The adaptive moments of a Kolmogorov profile gain a little more than a Gaussian's would.
	if ratio := (moved.Size() - still.Size()) / (j[0][0]*j[0][0] + j[0][1]*j[0][1] + j[1][0]*j[1][0] + j[1][1]*j[1][1]); !(ratio > 1 && ratio < 1.4) {
		t.Errorf("jitter adds %g times its variance to T", ratio)
	}
}
