package lrca_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/wcs"
)

// From stars to a model file, and to the PSF of a red galaxy.
func Example() {
	ctx := context.Background()
	stars, _, err := lrca.ReadStars(ctx, []string{"testdata/stars.fits"}, lrca.InputOptions{})
	if err != nil {
		log.Fatal(err)
	}
	model, err := lrca.Fit(ctx, stars, lrca.FitOptions{Reserve: 0.2})
	if err != nil {
		log.Fatal(err)
	}
	diagnosis, err := lrca.Diagnose(ctx, model, stars, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d stars, with χ² about %.0f per pixel\n", len(diagnosis.Stars), diagnosis.Used.ChiSquared)

	galaxy := lrca.SED{WavelengthNM: []float64{600, 700, 800}, Photons: []float32{1, 2, 3}}
	psf, err := model.Draw(lrca.Target{X: 12000, Y: 8000, SED: galaxy}, lrca.DrawOptions{Size: 15})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("brightest in the middle:", psf.At(7, 7) == slices.Max(psf.Samples))
	// Output:
	// 30 stars, with χ² about 1 per pixel
	// brightest in the middle: true
}

func ExampleModel_Draw() {
	model, err := lrca.ReadModel("testdata/model-v1.fits")
	if err != nil {
		log.Fatal(err)
	}
	for _, nm := range []float64{500, 900, 950} {
		psf, err := model.Draw(lrca.Target{Chip: 1, X: 200, Y: 300, WavelengthNM: nm}, lrca.DrawOptions{Oversample: 3, Size: 63})
		if err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Printf("%.4f\n", psf.At(31, 31))
	}
	// Output:
	// 0.0250
	// 0.0114
	// 950 nm is outside the fitted band, 500 to 900 nm
}

func ExampleModel_DrawAll() {
	model, err := lrca.ReadModel("testdata/model-v1.fits")
	if err != nil {
		log.Fatal(err)
	}
	var targets []lrca.Target
	for _, ra := range []float64{149.994, 150.006} {
		target, err := model.Locate(ra, 2)
		if err != nil {
			log.Fatal(err)
		}
		target.WavelengthNM = 700
		targets = append(targets, target.InPhase())
	}
	const size = 11
	stamps := make([]float32, len(targets)*size*size)
	if err := model.DrawAll(context.Background(), stamps, targets, lrca.DrawOptions{Size: size}); err != nil {
		log.Fatal(err)
	}
	for i, t := range targets {
		fmt.Printf("chip %d, pixel %.0f, %.0f: %.3f\n", t.Chip, t.X, t.Y, stamps[i*size*size+size*size/2])
	}
	// Output:
	// chip 2, pixel 133, 313: 0.150
	// chip 1, pixel 313, 348: 0.125
}

func ExampleModel_Write() {
	model, err := lrca.ReadModel("testdata/model-v1.fits")
	if err != nil {
		log.Fatal(err)
	}
	directory, err := os.MkdirTemp("", "lrca")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Write(filepath.Join(directory, "model.fits")), os.RemoveAll(directory))
	// Output: <nil> <nil>
}

// A mosaic of two chips, with their WCS and their stars, built in memory.
func ExampleFit_mosaic() {
	const side, chipSide, sigmaPx = 15, 1000, 1.5
	stars := &lrca.Stars{Nx: side, Ny: side}
	noise := rand.New(rand.NewPCG(1, 2))
	for id := 1; id <= 2; id++ {
		solution, err := wcs.New(map[string]any{
			"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150, "CRVAL2": 2,
			"CRPIX1": (2 - id) * chipSide, "CRPIX2": chipSide / 2, "CD1_1": -0.2 / 3600, "CD2_2": 0.2 / 3600,
		})
		if err != nil {
			log.Fatal(err)
		}
		stars.Chips = append(stars.Chips, lrca.Chip{ID: id, Nx: chipSide, Ny: chipSide, WCS: solution})
		for range 8 {
			stamp := make([]float32, side*side)
			for i := range stamp {
				radius := math.Hypot(float64(i%side-side/2), float64(i/side-side/2)) / sigmaPx
				stamp[i] = float32(1000*math.Exp(-radius*radius/2) + noise.NormFloat64())
			}
			x, y := float64(1+noise.IntN(chipSide)), float64(1+noise.IntN(chipSide))
			stars.Stars = append(stars.Stars, lrca.Star{Chip: id, X: x, Y: y, Stamp: stamp, Sigma: 1})
		}
	}
	model, err := lrca.Fit(context.Background(), stars, lrca.FitOptions{Harmonics: 1})
	if err != nil {
		log.Fatal(err)
	}
	target, err := model.Locate(149.98, 2)
	if err != nil {
		log.Fatal(err)
	}
	shapes, err := model.Shapes(context.Background(), []lrca.Target{target}, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("chip %d, x = %.0f: T = %.2f arcsec²\n", target.Chip, target.X, shapes[0].Sky.Size)
	// Output: chip 2, x = 360: T = 0.18 arcsec²
}
