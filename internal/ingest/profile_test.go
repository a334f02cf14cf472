package ingest

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// profile is a PSF's surface brightness at an offset from its centre.
type profile func(x, y float64) float64

func newMoffat(fwhm float64) profile {
	alphaSquared := fwhm * fwhm / 4 / (math.Cbrt(2) - 1)
	return func(x, y float64) float64 {
		u := 1 + (x*x+y*y)/alphaSquared
		return 2 / (math.Pi * alphaSquared * u * u * u)
	}
}

var testProfiles = map[string]struct {
	psf                       profile
	spacing, minSide, maxSide int
}{
	"seeing": {newMoffat(3), 60, 25, 29},
	"halo":   {func(x, y float64) float64 { return 0.25*newMoffat(2.5)(x, y) + 0.75*newMoffat(20)(x, y) }, 140, 81, 111},
	"double": {func(x, y float64) float64 { return (newMoffat(3)(x-3, y-1) + newMoffat(3)(x+3, y+1)) / 2 }, 70, 41, 71},
	"trail":  {func(x, y float64) float64 { return math.Exp(-y*y/2-math.Pow(x/7, 8)) / 33 }, 80, 51, 91},
	"ring":   {func(x, y float64) float64 { return math.Exp(-math.Pow((math.Hypot(x, y)-16)/5, 4)) / 900 }, 140, 81, 255},
}

// newStarGrid returns a scene of 3×3 stars, spacing pixels apart.
func newStarGrid(t *testing.T, psf profile, spacing int) *scene {
	s, random, n := &scene{t: t, directory: t.TempDir()}, rand.New(rand.NewPCG(3, 4)), 3*spacing
	text := "x,y\n"
	for i := range 9 {
		s.x = append(s.x, (float64(i%3)+0.5)*float64(spacing)+random.Float64())
		s.y = append(s.y, (float64(i/3)+0.5)*float64(spacing)+random.Float64())
		text += fmt.Sprintf("%v,%v\n", s.x[i], s.y[i])
	}
	pixels := make([]float32, n*n)
	for i := range pixels {
		k := i/n/spacing*3 + i%n/spacing
		pixels[i] = float32(skyLevel + noise*random.NormFloat64() + 2e4*float64(k+2)*psf(float64(i%n+1)-s.x[k], float64(i/n+1)-s.y[k]))
	}
	s.image, s.sources = filepath.Join(s.directory, "image.fits"), s.writeFile("sources.csv", text)
	if err := fits.WriteFile(s.image, func(w *fits.Writer) error { fits.WriteImage(w, "", nil, pixels, n, n); return nil }); err != nil {
		t.Fatal(err)
	}
	return s
}

// computeFluxRatio returns the flux in the stamps over that of the stars of newStarGrid.
func computeFluxRatio(set *star.Set, psf profile) float64 {
	var got, want float64
	for i, k := range set.Stars {
		for j, pixel := range k.Stamp {
			got += float64(pixel) // NaN if anything was masked
			want += 2e4 * float64(i+2) * psf(float64(j%set.Nx-set.Nx/2)-star.Phase(k.X), float64(j/set.Nx-set.Ny/2)-star.Phase(k.Y))
		}
	}
	return got / want
}

func TestReadFollowsProfile(t *testing.T) {
	for name, c := range testProfiles {
		set, notes, err := newStarGrid(t, c.psf, c.spacing).tryRead(options.Input{})
		if err != nil || set.Usable() != 9 || set.Nx < c.minSide || set.Nx > c.maxSide {
			t.Fatalf("%s: %v: %s; the side is %d", name, err, notes, cmp.Or(set, &star.Set{}).Nx)
		}
		if ratio := computeFluxRatio(set, c.psf); name != "ring" && !(math.Abs(ratio-1) < 0.01) {
			t.Errorf("%s: stamps of side %d hold %.4f of the flux", name, set.Nx, ratio)
		}
	}
}

// Resampled noise scatters shapes about three times as much as its standard deviation implies.
func TestReadSelectsInCorrelatedNoise(t *testing.T) {
	const n, spacing = 240, 40
	random, psf := rand.New(rand.NewPCG(7, 8)), newMoffat(5)
	pixels := make([]float32, n*n)
	for i := range pixels {
		pixels[i] = float32(100 * random.NormFloat64())
	}
	for _, step := range []int{1, 1, 1, n, n, n} { // the standard deviation falls to 31
		for i := range len(pixels) - step {
			pixels[i] = (pixels[i] + pixels[i+step]) / 2
		}
	}
	for i := range pixels {
		pixels[i] += float32(2e4 * psf(float64(i%spacing)-19.3, float64(i/n%spacing)-19.6))
	}
	set, notes, err := ReadImage(t.Context(), Image{Nx: n, Ny: n, Pixels: pixels}, options.Input{})
	if err != nil || set.Usable() < 33 {
		t.Errorf("%v: %q", err, notes)
	}
}
