package lrca_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model/modeltest"
)

// must returns a value that a test cannot go on without.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The file was written once, by the first release, of modeltest.Params on two chips. Never write it again.
const golden = "testdata/model-v1.fits"

func TestVersion1StillDrawsTheSame(t *testing.T) {
	m := must(lrca.ReadModel(golden))
	psf := must(m.Draw(lrca.Target{Chip: 1, X: 200, Y: 300, WavelengthNM: 640}, lrca.DrawOptions{Size: 9, NoPixel: true}))
	want := modeltest.Brightness(modeltest.Params(), basis.Point{200, 300}, 640)
	for i, got := range psf.Samples {
		if x, y := float64(i%9-4), float64(i/9-4); !(math.Abs(float64(got)-want(x, y)) < 2e-5) {
			t.Fatalf("at %g, %g: got %g, want %g", x, y, got, want(x, y))
		}
	}
	if stars := m.Stars(); len(stars) != 2 || stars[0].BadPixels != 2 || stars[1].Status != "masked core" || len(m.Notes()) != 1 {
		t.Errorf("got %+v and %q", stars, m.Notes())
	}
}

// These are fits by the first release, with that release's exact PSFs beside them. They pin the
// meaning of the stored transport, detector and parts. Each must also survive a rewrite in the current version.
func TestVersion1FitsDrawTheSame(t *testing.T) {
	for name, chip := range map[string]int{"fit": 0, "per-chip": 7, "pupil": 0} {
		m, file := must(lrca.ReadModel("testdata/"+name+"-v1.fits")), must(fits.Open("testdata/"+name+"-v1-psf.fits"))
		t.Cleanup(file.Close)
		var encoded bytes.Buffer
		if err := m.Encode(&encoded); err != nil {
			t.Fatal(err)
		}
		migrated := must(lrca.DecodeModel(encoded.Bytes()))
		if migrated.Describe() != m.Describe() || strings.Contains(m.Describe(), "Zernike") != (name == "pupil") {
			t.Errorf("%s: got\n%s\nafter a rewrite of\n%s", name, migrated.Describe(), m.Describe())
		}
		want, target := must(fits.ReadImage[float32](file.HDUs[0])), lrca.Target{Chip: chip, X: 5000, Y: 18000, WavelengthNM: 700}
		for exact, tolerance := range map[bool]float64{true: 1e-5, false: 2e-4} {
			got := must(migrated.Draw(target, lrca.DrawOptions{Size: 21, Oversample: 2, Exact: exact})).Samples
			linalg.Sub(got, got, want)
			if e := math.Sqrt(float64(linalg.Dot(got, got) / linalg.Dot(want, want))); !(e < tolerance) {
				t.Errorf("%s, exact %v: relative error %g", name, exact, e)
			}
		}
	}
}

// The chips are turned by 90°, so where they meet their pixels disagree and the sky does not.
func TestShapeOnTheSkyIsTheSameFromBothChips(t *testing.T) {
	m := must(lrca.ReadModel(golden))
	targets := []lrca.Target{{Chip: 1, X: 500, Y: 240.5, WavelengthNM: 700}, {Chip: 2, X: 240.5, Y: 500, WavelengthNM: 700}}
	shapes := must(m.Shapes(t.Context(), targets, 1))
	a, b := shapes[0], shapes[1]
	if !(math.Hypot(a.Sky.E1-b.Sky.E1, a.Sky.E2-b.Sky.E2) < 1e-4 && math.Hypot(a.Pixel.E1+b.Pixel.E1, a.Pixel.E2+b.Pixel.E2) < 1e-4) ||
		!(math.Hypot(a.Sky.E1, a.Sky.E2) >= 0.02) || !(math.Abs(a.Sky.Size/a.Pixel.Size-0.01) <= 1e-6) {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestDrawAllBlamesTheFirstBadTarget(t *testing.T) {
	targets := slices.Repeat([]lrca.Target{{Chip: 1, WavelengthNM: 700}}, 40)
	targets[17].WavelengthNM, targets[30].Chip = 400, 9
	m, stamps := must(lrca.ReadModel(golden)), make([]float32, 40*25)
	err := m.DrawAll(t.Context(), stamps, targets, lrca.DrawOptions{Size: 5, Threads: 4})
	if fault, ok := errors.AsType[*lrca.TargetError](err); !ok || fault.Index != 17 || !errors.Is(err, lrca.ErrOutsideBand) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := m.DrawAll(ctx, stamps, targets, lrca.DrawOptions{Size: 5}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestPerChipSurvivesAChipWithFewStars(t *testing.T) {
	stars, _, err := lrca.ReadStars(t.Context(), []string{"testdata/stars.fits"}, lrca.InputOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range stars.Stars {
		stars.Stars[i].Chip = []int{4, 7, 4, 7, 4, 7, 4, 7, 4, 9}[i%10]
	}
	if _, err := lrca.Fit(t.Context(), stars, lrca.FitOptions{}); err == nil || !strings.Contains(err.Error(), "FitOptions.PerChip") {
		t.Errorf("chips without a WCS shared a model: %v", err)
	}
	quick := lrca.FitOptions{PerChip: true, Transport: "none", Harmonics: 1}
	path := filepath.Join(t.TempDir(), "model.fits")
	if err := must(lrca.Fit(t.Context(), stars, quick)).Write(path); err != nil {
		t.Fatal(err)
	}
	m := must(lrca.ReadModel(path))
	for i, s := range m.Stars() {
		if s.ID != stars.Stars[i].ID || (s.Chip == 9) != strings.Contains(s.Status, "too few") {
			t.Errorf("row %d is %+v", i, s)
		}
	}
	target := lrca.Target{Chip: 7, X: 9000, Y: 9000, WavelengthNM: 700}
	alone := must(lrca.Fit(t.Context(), stars.OnChip(7), quick))
	if !slices.Equal(must(m.Draw(target, lrca.DrawOptions{Size: 9})).Samples, must(alone.Draw(target, lrca.DrawOptions{Size: 9})).Samples) {
		t.Error("chip 7 differs from a fit of its stars alone")
	}
	target.Chip = 9
	if _, err := m.Draw(target, lrca.DrawOptions{}); err == nil || !strings.Contains(err.Error(), "chip 9 has no model") {
		t.Errorf("got %v", err)
	}
}
