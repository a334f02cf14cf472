package lrca

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/internal/uncertainty"
	"github.com/lambdarca/lrca/wcs"
)

const seriesExposureCount = 12

// simulateSeries returns a ground-based mosaic without colours, whose seeing and jitter change between exposures.
func simulateSeries() *sim.Telescope {
	s, err := sim.Preset("ground-series")
	if err != nil {
		panic(err)
	}
	s.Mosaic.Rows, s.Mosaic.HeightNM, s.Seeing.Turbulence, s.Seeing.ZenithDeg = 1, 0, sim.Turbulence{}, 0
	s.Stars, s.StampSize, s.Band.Nodes, s.Flaws.NoSEDs, s.Detector.PixelScaleArcsec = 8, 15, 2, true, 0.4
	s.TemperatureK = [2]float64{5000, 5000}
	telescope, err := sim.New(s)
	if err != nil {
		panic(err)
	}
	return telescope
}

func observeExposure(number int) *Stars {
	stars, _ := simulateSeries().Exposure(number).Stars()
	return stars
}

var fitSeries = sync.OnceValues(func() (*Model, error) {
	var exposures []*Stars
	for number := 1; number <= seriesExposureCount; number++ {
		exposures = append(exposures, observeExposure(number))
	}
	stars, err := JoinSeries(exposures...)
	if err != nil {
		return nil, err
	}
	return Fit(context.Background(), stars, FitOptions{})
})

func getSeriesModel(t *testing.T) *Model {
	t.Helper()
	m, err := fitSeries()
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// scoreExposure returns the error in percent of the model's exposure modelNumber, against the truth of exposure trueNumber.
func scoreExposure(t *testing.T, m *Model, modelNumber, trueNumber int) float64 {
	t.Helper()
	const size, oversample = 21, 2
	telescope := simulateSeries().Exposure(trueNumber)
	targets := telescope.Targets(sim.StarKind, 3)
	var drawn [][]float32
	for _, s := range targets {
		stamp, err := m.Draw(Target{X: s.X, Y: s.Y, Chip: s.Chip, Exposure: modelNumber}, DrawOptions{Oversample: oversample, Size: size})
		if err != nil {
			t.Fatal(err)
		}
		drawn = append(drawn, stamp.Samples)
	}
	return sim.Compare(drawn, telescope.PSFs(targets, oversample, size)).Pix
}

func TestSeriesFollowsEachExposure(t *testing.T) {
	m := getSeriesModel(t)
	var own, other float64
	for number := 1; number <= seriesExposureCount; number++ {
		own += scoreExposure(t, m, number, number) / seriesExposureCount
		other += scoreExposure(t, m, 1+number%seriesExposureCount, number) / seriesExposureCount
	}
	if !(own < 1.2 && other > 8*own) {
		t.Errorf("the error is %.2f%% with each exposure's own coefficients, and %.2f%% with the next one's", own, other)
	}
}

func TestSeriesFileAndExposureModel(t *testing.T) {
	encode := func(m *Model) *Model {
		var file bytes.Buffer
		if err := m.Encode(&file); err != nil {
			t.Fatal(err)
		}
		decoded, err := DecodeModel(file.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		return decoded
	}
	m := getSeriesModel(t)
	series := GetSeries(encode(m))
	if got, want := series.Modes(), GetSeries(m).Modes(); len(got) == 0 || !slices.Equal(got[0].Coefficients, want[0].Coefficients) {
		t.Errorf("the modes are %v after decoding, and were %v", got, want)
	}
	fifth, err := series.Model(5)
	if err != nil {
		t.Fatal(err)
	}
	target := Target{X: 300, Y: 900, Chip: 2, Exposure: 5}
	want, errSeries := m.Draw(target, DrawOptions{Exact: true})
	target.Exposure = 0
	got, err := encode(fifth).Draw(target, DrawOptions{Exact: true})
	isClose := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 }
	if err != nil || errSeries != nil || !slices.EqualFunc(got.Samples, want.Samples, isClose) || len(fifth.Stars()) != 8 {
		t.Errorf("the model of exposure 5 has %d stars or draws another PSF than the series: %v, %v", len(fifth.Stars()), err, errSeries)
	}
	if _, err := m.Draw(target, DrawOptions{}); !errors.Is(err, ErrNoExposure) {
		t.Errorf("a target without an exposure gave %v", err)
	}
	if _, err := series.Model(seriesExposureCount + 1); err == nil {
		t.Error("an exposure beyond the last was accepted")
	}
}

func TestFitFromSeriesThreeStars(t *testing.T) {
	const number = seriesExposureCount + 1
	stars := observeExposure(number)
	stars.Stars = stars.Stars[:3]
	m, err := Fit(t.Context(), stars, FitOptions{Init: getSeriesModel(t)})
	if err != nil {
		t.Fatal(err)
	}
	if got := scoreExposure(t, m, 0, number); !(got < 2) || GetSeries(m) != nil {
		t.Errorf("the error is %.2f%%", got)
	}
	stars.Stars = stars.Stars[:2]
	if _, err := Fit(t.Context(), stars, FitOptions{Init: getSeriesModel(t)}); !errors.Is(err, ErrTooFewStars) {
		t.Errorf("two stars gave %v", err)
	}
}

func TestFitFromSeriesUnlikeStars(t *testing.T) {
	stars := observeExposure(1)
	for _, s := range stars.Stars { // a second image, three pixels to the right
		linalg.Add(s.Stamp[3:], slices.Clone(s.Stamp[3:]), slices.Clone(s.Stamp[:len(s.Stamp)-3]))
	}
	m, err := Fit(t.Context(), stars, FitOptions{Init: getSeriesModel(t), Harmonics: 1})
	if err != nil || !strings.Contains(strings.Join(m.Notes(), " "), "fitted alone") {
		t.Errorf("got %v and no note that the stars were fitted alone", err)
	}
}

func TestJoinSeriesPadsStampsAndRefusesOtherBands(t *testing.T) {
	newSet := func(side int, wavelengthNM ...float64) *Stars {
		stamp := make([]float32, side*side)
		stamp[side/2*side+side/2] = 1
		return &Stars{Nx: side, Ny: side, WavelengthNM: wavelengthNM, Stars: []Star{{Stamp: stamp, SED: []float32{0.25, 0.75}}}}
	}
	joined, err := JoinSeries(newSet(6, 500, 520), newSet(9, 510, 520))
	if err != nil {
		t.Fatal(err)
	}
	if s := joined.Stars[0]; s.Stamp[4*9+4] != 1 || !math.IsNaN(float64(s.Stamp[0])) || !slices.Equal(s.SED, []float32{0.25, 0, 0.75}) || joined.Stars[1].Exposure != 2 {
		t.Errorf("the first star is %+v", s)
	}
	if _, err := JoinSeries(newSet(6, 500, 520), newSet(6, 600, 640)); err == nil || !strings.Contains(err.Error(), "one band") {
		t.Errorf("two bands gave %v", err)
	}
}

// On a rotated grid of smaller pixels, a coadd has the weighted mean of its exposures' PSFs, with their shapes on the sky.
func TestCoaddShapeAndWeights(t *testing.T) {
	m := getSeriesModel(t)
	series, target := GetSeries(m), Target{X: 700, Y: 1200, Chip: 2, Exposure: 3}
	ra, dec := series.Exposures()[2].Chips[1].WCS.Sky(target.X, target.Y)
	const stepDeg = 0.25 / 3600
	grid, err := wcs.New(map[string]any{"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec, "CRPIX1": 1.0, "CRPIX2": 1.0,
		"CD1_1": -0.8 * stepDeg, "CD1_2": 0.6 * stepDeg, "CD2_1": 0.6 * stepDeg, "CD2_2": 0.8 * stepDeg})
	if err != nil {
		t.Fatal(err)
	}
	drawCoadd := func(third, fourth float64) Stamp {
		weights := make([]float64, seriesExposureCount)
		weights[2], weights[3] = third, fourth
		stamp, err := series.DrawCoadd(t.Context(), CoaddTarget{RA: ra, Dec: dec}, CoaddOptions{Grid: grid, Weights: weights, Size: 21})
		if err != nil {
			t.Fatal(err)
		}
		return stamp
	}
	third, fourth, both := drawCoadd(1, 0), drawCoadd(0, 1), drawCoadd(3, 1)
	measured, err := moments.Adaptive(moments.Image{Pixels: third.Samples, Nx: third.Size}, moments.Round(2))
	shapes, errShapes := m.Shapes(t.Context(), []Target{target}, 1)
	got, want := describeShapes(uncertainty.Measurement{Shape: measured}, grid.Jacobian(1, 1)).Sky, shapes[0].Sky
	if err != nil || errShapes != nil || !(math.Abs(got.Size/want.Size-1)+math.Hypot(got.E1-want.E1, got.E2-want.E2) < 1e-3) {
		t.Errorf("the coadd of one exposure has the shape %+v, and that exposure %+v: %v, %v", got, want, err, errShapes)
	}
	for i, value := range both.Samples {
		if !(math.Abs(float64(value-0.75*third.Samples[i]-0.25*fourth.Samples[i])) < 1e-6) {
			t.Fatalf("sample %d is not the weighted mean", i)
		}
	}
	if _, err := series.DrawCoadd(t.Context(), CoaddTarget{RA: ra, Dec: dec + 5}, CoaddOptions{}); !errors.Is(err, ErrOffChips) {
		t.Errorf("a position that no exposure covers gave %v", err)
	}
}

func TestCoaddIsAsAccurateAsItsExposures(t *testing.T) {
	const size, oversample = 21, 2
	m, telescope := getSeriesModel(t), simulateSeries()
	targets := telescope.Targets(sim.StarKind, 3)
	var drawn, truths [][]float32
	for i, s := range targets {
		grid := m.Chips()[s.Chip-1].WCS
		ra, dec := grid.Sky(s.X, s.Y)
		stamp, err := GetSeries(m).DrawCoadd(t.Context(), CoaddTarget{RA: ra, Dec: dec}, CoaddOptions{Grid: grid, Oversample: oversample, Size: size})
		if err != nil {
			t.Fatal(err)
		}
		truth := make([]float32, size*size)
		for number := 1; number <= seriesExposureCount; number++ {
			linalg.Add(truth, truth, telescope.Exposure(number).PSFs(targets[i:i+1], oversample, size)[0])
		}
		drawn, truths = append(drawn, stamp.Samples), append(truths, truth)
	}
	single := 0.0
	for number := 1; number <= seriesExposureCount; number++ {
		single += scoreExposure(t, m, number, number) / seriesExposureCount
	}
	got := sim.Compare(drawn, truths).Pix
	t.Logf("coadd %.2f%%, exposures %.2f%%", got, single)
	if !(got < 1.5*single) {
		t.Errorf("the coadd's error is %.2f%%, and the exposures' %.2f%%", got, single)
	}
}
