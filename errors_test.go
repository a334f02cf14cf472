package lrca

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/sim"
)

// sumSquaredRatios returns Σ (true error / stated error)² over T, e1 and e2, for a true PSF of a side at an oversampling.
func sumSquaredRatios(t *testing.T, s Shapes, truth []float32, side int, oversample float64) float64 {
	t.Helper()
	shape, err := moments.Adaptive(moments.Image{Pixels: truth, Nx: side}, moments.Round(2*oversample))
	if err != nil {
		t.Fatal(err)
	}
	e1, e2 := shape.Ellipticity()
	size := shape.Size() / oversample / oversample
	a, b, c := (s.Pixel.Size-size)/s.PixelError.Size, (s.Pixel.E1-e1)/s.PixelError.E1, (s.Pixel.E2-e2)/s.PixelError.E2
	return a*a + b*b + c*c
}

func TestSeriesErrorsMatchTrueErrors(t *testing.T) {
	const side, oversample, targetCount, furtherCount = 31, 2, 4, 6
	series, telescope := getSeriesModel(t), simulateSeries()
	var squares [2]float64 // of the series' own exposures, and of further ones
	for number := 1; number <= seriesExposureCount+furtherCount; number++ {
		m, err := series, error(nil)
		if number > seriesExposureCount {
			m, err = Fit(t.Context(), observeExposure(number), FitOptions{Init: series})
		}
		if err != nil {
			t.Fatal(err)
		}
		exposure := telescope.Exposure(number)
		targets := exposure.Targets(sim.StarKind, targetCount)
		for i, truth := range exposure.PSFs(targets, oversample, side) {
			shapes, err := measureShapes(m, Target{X: targets[i].X, Y: targets[i].Y, Chip: targets[i].Chip, Exposure: number})
			if err != nil {
				t.Fatal(err)
			}
			squares[(number-1)/seriesExposureCount] += sumSquaredRatios(t, shapes, truth, side, oversample)
		}
	}
	for i, name := range []string{"series", "further exposures"} {
		ratio := math.Sqrt(squares[i] / float64(3*targetCount*[2]int{seriesExposureCount, furtherCount}[i]))
		t.Logf("%s: %.2f", name, ratio)
		if !(ratio > 0.5 && ratio < 2) {
			t.Errorf("%s: the true errors are %.2f times the stated ones", name, ratio)
		}
	}
}

func TestCoaddErrorsFollowItsExposures(t *testing.T) {
	m := getSeriesModel(t)
	third, err := GetSeries(m).Model(3)
	if err != nil {
		t.Fatal(err)
	}
	ra, dec := third.Chips()[0].WCS.Sky(900, 700)
	weights := make([]float64, seriesExposureCount)
	weights[2] = 1
	one, errOne := GetSeries(m).MeasureCoadd(t.Context(), CoaddTarget{RA: ra, Dec: dec}, CoaddOptions{Weights: weights, PixelScaleArcsec: 0.25})
	all, errAll := GetSeries(m).MeasureCoadd(t.Context(), CoaddTarget{RA: ra, Dec: dec}, CoaddOptions{})
	want, err := measureShapes(third, Target{X: 900, Y: 700, Chip: third.Chips()[0].ID})
	if err := errors.Join(errOne, errAll, err); err != nil {
		t.Fatal(err)
	}
	for _, ratio := range []float64{one.Sky.Size / want.Sky.Size, one.SkyError.Size / want.SkyError.Size, one.SkyError.E1 / want.SkyError.E1, one.SkyError.E2 / want.SkyError.E2} {
		if !(math.Abs(ratio-1) < 0.02) {
			t.Errorf("the coadd of one exposure has %+v, and that exposure %+v", one, want)
		}
	}
	if !(all.SkyError.E1 > 0 && all.SkyError.E1 < one.SkyError.E1) {
		t.Errorf("the error of e1 is %g in a coadd of all exposures, and %g in one of them", all.SkyError.E1, one.SkyError.E1)
	}
}

func TestPosteriorSurvivesFileAndDamageIsRefused(t *testing.T) {
	m := getSeriesModel(t)
	var file bytes.Buffer
	if err := m.Encode(&file); err != nil {
		t.Fatal(err)
	}
	read, err := DecodeModel(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	var shapes []Shapes
	for _, source := range []*Model{m, read} {
		realisation, err := DrawRealisation(source, 7)
		if err != nil {
			t.Fatal(err)
		}
		target := Target{X: 300, Y: 400, Chip: 1, Exposure: 2}
		best, errBest := measureShapes(source, target)
		drawn, err := measureShapes(realisation, target)
		if err := errors.Join(errBest, err); err != nil || drawn.Pixel == best.Pixel {
			t.Fatalf("the model has %+v, and its realisation %+v: %v", best.Pixel, drawn.Pixel, err)
		}
		shapes = append(shapes, Shapes{Pixel: drawn.Pixel, PixelError: best.PixelError})
	}
	if shapes[0] != shapes[1] {
		t.Errorf("got %+v from the file, want %+v", shapes[1], shapes[0])
	}
	file.Bytes()[bytes.Index(file.Bytes(), []byte(`{"Blocks"`))+200] ^= 1
	if _, err := DecodeModel(file.Bytes()); !errors.Is(err, ErrDamaged) {
		t.Errorf("a damaged posterior gave %v", err)
	}
}

func TestVersion1HasShapesWithoutErrors(t *testing.T) {
	m, err := ReadModel("testdata/fit-v1.fits")
	if err != nil {
		t.Fatal(err)
	}
	s, err := measureShapes(m, Target{X: 5000, Y: 18000, WavelengthNM: 700})
	if err != nil || !(s.Pixel.Size > 0) || !math.IsNaN(s.PixelError.Size) || !math.IsNaN(s.PixelError.E2) || !math.IsNaN(s.SkyError.E1) {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := DrawRealisation(m, 1); !errors.Is(err, ErrNoPosterior) || !strings.Contains(err.Error(), "fit the stars again") {
		t.Errorf("got %v", err)
	}
}
