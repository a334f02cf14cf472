package lrca

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/lambdarca/lrca/internal/fits"
)

// integrateMoffat returns the flux of a Moffat profile, of FWHM 3 and β = 3.5, in the pixel at x, y from its centre.
func integrateMoffat(x, y float64) (flux float64) {
	const widthSquared = 2.25 / 0.21901
	for i := range 9 {
		dx, dy := x+float64(i%3-1)/3, y+float64(i/3-1)/3
		u := 1 + (dx*dx+dy*dy)/widthSquared
		flux += 2.5 / (9 * math.Pi * widthSquared * u * u * u * math.Sqrt(u))
	}
	return flux
}

// readCrowdedField returns the stars of an image with one star in 100 pixels and a constant PSF.
func readCrowdedField(t *testing.T) *Stars {
	const side, radius = 200, 12
	random, pixels, catalogue := rand.New(rand.NewPCG(1, 1)), make([]float32, side*side), "x,y\n"
	for range side * side / 100 {
		x, y, flux := 1+(side-1)*random.Float64(), 1+(side-1)*random.Float64(), 1e3*math.Pow(100, random.Float64())
		catalogue += fmt.Sprintf("%.3f,%.3f\n", x, y)
		for row := max(int(y)-radius, 1); row <= min(int(y)+radius, side); row++ {
			for column := max(int(x)-radius, 1); column <= min(int(x)+radius, side); column++ {
				pixels[(row-1)*side+column-1] += float32(flux * integrateMoffat(float64(column)-x, float64(row)-y))
			}
		}
	}
	for i, pixel := range pixels {
		pixels[i] += float32(100 + random.NormFloat64()*math.Sqrt(100+float64(pixel)))
	}
	imagePath, cataloguePath := filepath.Join(t.TempDir(), "image.fits"), filepath.Join(t.TempDir(), "catalogue.csv")
	err := fits.WriteFile(imagePath, func(w *fits.Writer) error {
		fits.WriteImage(w, "", fits.Header{{Key: "GAIN", Value: 1.0}}, pixels, side, side)
		return os.WriteFile(cataloguePath, []byte(catalogue), 0o600)
	})
	if err != nil {
		t.Fatal(err)
	}
	stars, _, err := ReadStars(t.Context(), []string{imagePath}, InputOptions{Catalogs: []string{cataloguePath}})
	if err != nil {
		t.Fatal(err)
	}
	return stars
}

func TestCrowdedField(t *testing.T) {
	stars := readCrowdedField(t)
	model, err := Fit(t.Context(), stars, FitOptions{})
	if err != nil {
		t.Fatal(err)
	}
	psf, err := model.Draw(Target{X: 100, Y: 100}, DrawOptions{Size: 25})
	if err != nil {
		t.Fatal(err)
	}
	var drawnSum, trueSum, errorPower, truePower float64
	for i := range 25 * 25 {
		drawnSum += float64(psf.At(i%25, i/25))
		trueSum += integrateMoffat(float64(i%25-12), float64(i/25-12))
	}
	for i := range 25 * 25 {
		expected := integrateMoffat(float64(i%25-12), float64(i/25-12)) / trueSum
		difference := float64(psf.At(i%25, i/25))/drawnSum - expected
		errorPower += difference * difference
		truePower += expected * expected
	}
	if got := math.Sqrt(errorPower / truePower); !(got < 0.01) {
		t.Errorf("the PSF's relative error is %.4f", got)
	}

	diagnosis, err := Diagnose(t.Context(), model, stars, 0)
	if err != nil {
		t.Fatal(err)
	}
	if len(diagnosis.Verdict.Faults) > 0 || !(math.Abs(diagnosis.Used.Size.Mean.Value) < 0.005) {
		t.Errorf("the diagnosis is\n%v", diagnosis)
	}

	path := filepath.Join(t.TempDir(), "stars.fits")
	if err := stars.WriteFile(path); err != nil {
		t.Fatal(err)
	}
	reread, _, err := ReadStars(t.Context(), []string{path}, InputOptions{})
	if err != nil {
		t.Fatal(err)
	}
	validated, _ := stars.Validate()
	for i, expected := range validated.Stars {
		if expected.Dropped == "" && fmt.Sprint(reread.Stars[i]) != fmt.Sprint(expected) {
			t.Fatalf("the star file has %v for %v", reread.Stars[i], expected)
		}
	}
}
