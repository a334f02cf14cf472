package main

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// The simulator's detector is cut into a left half, chip 1, and a right half, chip 2, which is turned by 90°.
const detectorPx = 24000

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func halves(t *testing.T, pixelArcsec float64) (chips []star.Chip) {
	const middle = (detectorPx + 1) / 2.0
	s := pixelArcsec / 3600
	for i, cd := range [][4]float64{{-s, 0, 0, s}, {0, s, s, 0}} {
		header := fits.Header{{Key: "CTYPE1", Value: "RA---TAN"}, {Key: "CTYPE2", Value: "DEC--TAN"}, {Key: "CRPIX1", Value: middle}, {Key: "CRPIX2", Value: middle}}
		for k, key := range []string{"CD1_1", "CD1_2", "CD2_1", "CD2_2"} {
			header.Add(key, cd[k], "")
		}
		solution, err := wcs.Parse(header)
		check(t, err)
		chips = append(chips, star.Chip{ID: i + 1, Nx: detectorPx / (2 - i), Ny: detectorPx / (1 + i), WCS: solution})
	}
	return chips
}

// onChip returns a position and a square image of odd side as their chip sees them.
func onChip(x, y float64, image []float32) (lrca.Target, []float32) {
	if x < detectorPx/2 {
		return lrca.Target{Chip: 1, X: x, Y: y}, image
	}
	n, turned := int(math.Sqrt(float64(len(image)))), make([]float32, len(image))
	for i := range turned {
		turned[i] = image[i%n*n+n-1-i/n]
	}
	return lrca.Target{Chip: 2, X: y, Y: detectorPx + 1 - x}, turned
}

// observeMosaic enters a new directory with the same stars in stars.fits and mosaic.fits, and with pupil.fits.
func observeMosaic(t *testing.T) *sim.Telescope {
	t.Chdir(t.TempDir())
	setup := sim.Talk()
	setup.Stars, setup.StampSize, setup.Band = 32, 13, sim.Band{MinNM: 650, MaxNM: 850, Nodes: 3}
	setup.Pupil.StrutWidth, setup.Aberrations = 0.06, sim.Aberrations{RMSNM: 60, Varying: 0.4, Cycles: 0.15, LastNoll: 11}
	telescope, err := sim.New(setup)
	check(t, err)
	_, err = telescope.WriteFiles(t.Context(), ".", 1)
	check(t, err)
	set, _ := telescope.Stars()
	for i, k := range set.Stars {
		at, stamp := onChip(k.X, k.Y, k.Stamp)
		k.Chip, k.X, k.Y, k.Stamp = at.Chip, at.X, at.Y, stamp
		set.Stars[i] = k
	}
	set.Chips = halves(t, setup.Detector.PixelScaleArcsec)
	check(t, set.WriteFile("mosaic.fits"))
	return telescope
}

// galaxyErrors fits the mosaic, and returns the error in percent on each chip.
func galaxyErrors(t *testing.T, telescope *sim.Telescope, options string) (percent [2]float64, summary string) {
	summary, err := command("fit mosaic.fits -o model.fits " + options)
	check(t, err)
	model, err := lrca.ReadModel("model.fits")
	check(t, err)
	var drawn, truths [2][][]float32
	galaxies := telescope.Targets(sim.GalaxyKind, 16)
	for i, truth := range telescope.PSFs(galaxies, sim.TruthOversample, sim.TruthSize) {
		at, truth := onChip(galaxies[i].X, galaxies[i].Y, truth)
		at.SED = lrca.SED{WavelengthNM: telescope.WavelengthNM(), Photons: galaxies[i].SED}
		psf, err := model.Draw(at, lrca.DrawOptions{Oversample: sim.TruthOversample, Size: sim.TruthSize})
		check(t, err)
		drawn[at.Chip-1], truths[at.Chip-1] = append(drawn[at.Chip-1], psf.Samples), append(truths[at.Chip-1], truth)
	}
	return [2]float64{sim.Compare(drawn[0], truths[0]).Pix, sim.Compare(drawn[1], truths[1]).Pix}, summary
}

func TestAPupilHelpsOnBothChipsOfAMosaic(t *testing.T) {
	telescope := observeMosaic(t)
	plain, _ := galaxyErrors(t, telescope, "")
	optical, summary := galaxyErrors(t, telescope, "--pupil pupil.fits")
	if !(optical[0] < 0.8*plain[0] && optical[1] < 0.8*plain[1]) || !strings.Contains(summary, "The pupil was used") {
		t.Errorf("the errors are %.2f%% with the pupil and %.2f%% without:\n%s", optical, plain, summary)
	}
}

func readDiagnosis(t *testing.T, stars, options string) (d diag.Diagnosis) {
	_, err := command("fit " + stars + " -o model.fits --transport dilation " + options)
	check(t, err)
	numbers, err := command("report model.fits " + stars + " -o report.html --json")
	check(t, err)
	check(t, json.Unmarshal([]byte(numbers), &d))
	if page, _ := os.ReadFile("report.html"); !strings.Contains(string(page), "Ellipticity of the model") || strings.Contains(string(page), "NaN,") {
		t.Error("the page has no maps, or has NaN")
	}
	return d
}

func measured(d diag.Diagnosis) int { return d.Used.Measured + d.Reserved.Measured }

func TestTheReportOfAMosaicIsAlongTheFirstChip(t *testing.T) {
	observeMosaic(t)
	whole, mosaic := readDiagnosis(t, "stars.fits", ""), readDiagnosis(t, "mosaic.fits", "")
	if min(measured(whole), measured(mosaic)) < 28 || len(mosaic.Verdict.Faults) > 0 {
		t.Errorf("%d and %d stars were measured, with the verdict %+v", measured(whole), measured(mosaic), mosaic.Verdict)
	}
	for i, got := range mosaic.Stars {
		want := whole.Stars[i]
		if got.Measurement == nil || want.Measurement == nil {
			continue
		}
		if !(math.Hypot(got.X-want.X, got.Y-want.Y) < 1 && math.Hypot(got.Star.E1-want.Star.E1, got.Star.E2-want.Star.E2) < 1e-3 &&
			math.Hypot(got.Model.E1-want.Model.E1, got.Model.E2-want.Model.E2) < 0.02) {
			t.Errorf("star %s on chip %d is %+v, and on one detector %+v", got.ID, got.Chip, got.Measurement, want.Measurement)
		}
	}
	if apart := readDiagnosis(t, "mosaic.fits", "--per-chip"); measured(apart) < 28 {
		t.Errorf("fitted per chip, the stars are %+v and %+v", apart.Used, apart.Reserved)
	}
}
