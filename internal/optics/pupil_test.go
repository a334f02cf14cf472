package optics

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/options"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// distanceBetween returns ‖a − b‖/‖b‖.
func distanceBetween(a, b []float32) float64 {
	d := make([]float32, len(a))
	linalg.Sub(d, a, b)
	return math.Sqrt(float64(linalg.Dot(d, d) / linalg.Dot(b, b)))
}

func writeMask(t *testing.T, mask linalg.Mat[float32], header ...fits.Card) string {
	name := filepath.Join(t.TempDir(), "pupil.fits")
	if err := fits.WriteFile(name, func(w *fits.Writer) error {
		fits.WriteImage(w, "", header, mask.Data, mask.Cols, mask.Rows)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return name
}

var strutted = must(LoadPupil(options.Pupil{DiameterM: 1.2, Obscuration: 0.3, Struts: 3, StrutWidthM: 0.024}))

func TestLoadPupilDescribedArea(t *testing.T) {
	want := math.Pi/4*(1-0.3*0.3) - 3*0.02*0.7/2
	if got := float64(linalg.Sum(strutted.Amplitude.Data)) / (maskSize * maskSize); !(math.Abs(got-want) <= 1e-3) {
		t.Errorf("open share %.4f, want %.4f", got, want)
	}
}

func TestDownsampleConservesThinStrut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		side := rapid.IntRange(maskSize, 400).Draw(t, "side")
		mask := linalg.NewMat[float32](side, side)
		linalg.Fill(mask.Row(rapid.IntRange(0, side-1).Draw(t, "row")), 1)
		if got := float64(linalg.Sum(downsample(mask, square{side: float64(side)}).Data)) / (maskSize * maskSize); !(math.Abs(got*float64(side)-1) <= 1e-4) {
			t.Fatalf("one row of %d became a share of %g", side, got)
		}
	})
}

func TestLoadPupilPaddedMask(t *testing.T) {
	padded := linalg.NewMat[float32](400, 512)
	linalg.Copy(padded.View(31, 200, maskSize, maskSize), strutted.Amplitude)
	linalg.Scale(padded.Data, 255, padded.Data)
	padded.Data[0] = float32(math.NaN())
	for name, o := range map[string]options.Pupil{
		"DIAMETER": {File: writeMask(t, padded, fits.Card{Key: "DIAMETER", Value: 1.2})},
		"PUPLSCAL": {File: writeMask(t, padded, fits.Card{Key: "PUPLSCAL", Value: 1.2 / maskSize})},
		"option":   {File: writeMask(t, padded, fits.Card{Key: "DIAMETER", Value: 7.0}), DiameterM: 1.2},
	} {
		p := must(LoadPupil(o))
		if d := distanceBetween(p.Amplitude.Data, strutted.Amplitude.Data); !(d <= 1e-5) || !(math.Abs(p.DiameterM-1.2) <= 1e-9) {
			t.Errorf("%s: diameter %g, amplitude off by %g", name, p.DiameterM, d)
		}
	}
}

func TestLoadPupilGzippedMask(t *testing.T) {
	corpus := os.Getenv("LRCA_CORPUS")
	if corpus == "" {
		t.Skip("LRCA_CORPUS is not set")
	}
	p := must(LoadPupil(options.Pupil{File: filepath.Join(corpus, "real", "optics", "euclid_pupil_plane.fits.gz")}))
	if open := linalg.Sum(p.Amplitude.Data) * 64; !(math.Abs(p.DiameterM-1.2) <= 1e-9) || !(math.Abs(float64(open)/2888076-1) <= 1e-4) {
		t.Errorf("diameter %g m, %g open pixels", p.DiameterM, open)
	}
}

func TestLoadPupilErrors(t *testing.T) {
	bare := writeMask(t, strutted.Amplitude, fits.Card{Key: "GS_SCALE", Value: 1.0})
	for want, o := range map[string]options.Pupil{
		"set PupilOptions.DiameterM": {File: bare},
		"has values from 0 to 0":     {File: writeMask(t, linalg.NewMat[float32](32, 32)), DiameterM: 1},
		"has shape [8 8]":            {File: writeMask(t, linalg.NewMat[float32](8, 8)), DiameterM: 1},
		"not both":                   {File: bare, DiameterM: 1, Struts: 3},
		"need a pupil":               {AngleDeg: 30},
		"(in metres) is 1200":        {DiameterM: 1200},
		"Obscuration is NaN":         {DiameterM: 1, Obscuration: math.NaN()},
		"needs PupilOptions.Struts":  {DiameterM: 1, StrutWidthM: 0.1},
		"cover the whole pupil":      {DiameterM: 1, Struts: 4, StrutWidthM: 12},
	} {
		if _, err := LoadPupil(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPupilOrientation(t *testing.T) {
	for _, c := range []struct {
		angle float64
		flip  bool
		x, y  float64
	}{{0, false, 1, 0}, {90, false, 0, 1}, {0, true, -1, 0}, {90, true, 0, -1}} {
		p := must(LoadPupil(options.Pupil{DiameterM: 1, Struts: 1, StrutWidthM: 0.2, AngleDeg: c.angle, Flip: c.flip}))
		cells := p.tabulate(32, forward.Orientation{})
		// The tilts Z2 and Z3 are 2x and 2y, and the light's centroid lies opposite the strut.
		x, y := float64(linalg.Dot(cells.amplitude, cells.zernikes.Row(0))), float64(linalg.Dot(cells.amplitude, cells.zernikes.Row(1)))
		if cosine := -(x*c.x + y*c.y) / math.Hypot(x, y); !(cosine >= 0.999) {
			t.Errorf("%+v: the light is centred towards (%g, %g)", c, x, y)
		}
	}
}
