package ingest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

const (
	side     = 400
	skyLevel = 100
	noise    = 2
)

// scene is an image with a source in each cell of a 7×7 grid: stars in the even
// rows of its catalogue, and galaxies in the odd ones.
type scene struct {
	t              *testing.T
	directory      string
	image, sources string
	x, y           []float64
}

func newSkyHeader(crpix1 float64) fits.Header {
	header := fits.Header{{Key: "CTYPE1", Value: "RA---TAN"}, {Key: "CTYPE2", Value: "DEC--TAN"}}
	for key, value := range map[string]float64{"CRPIX1": crpix1, "CRVAL2": 30, "CDELT1": -1e-4, "CDELT2": 1e-4, "GAIN": 3} {
		header.Add(key, value, "")
	}
	return header
}

func addGaussian(pixels []float32, x, y, flux, sigmaX, sigmaY float64) {
	for row := max(int(y)-15, 1); row <= min(int(y)+15, side); row++ {
		for column := max(int(x)-15, 1); column <= min(int(x)+15, side); column++ {
			u, v := (float64(column)-x)/sigmaX, (float64(row)-y)/sigmaY
			pixels[(row-1)*side+column-1] += float32(flux / (2 * math.Pi * sigmaX * sigmaY) * math.Exp(-(u*u+v*v)/2))
		}
	}
}

// newScene writes the same pixels for each chip, side by side on the sky.
func newScene(t *testing.T, chips int) *scene {
	s, random := &scene{t: t, directory: t.TempDir()}, rand.New(rand.NewPCG(1, 2))
	pixels := make([]float32, side*side)
	for i := range pixels {
		pixels[i] = float32(skyLevel + 0.02*float64(i%side) + noise*random.NormFloat64())
	}
	text := "id,x,y\n"
	for i := range 49 {
		x, y := 45+50*float64(i%7)+10*random.Float64(), 45+50*float64(i/7)+10*random.Float64()
		drawSigma := func() float64 { return 1.2 + float64(i%2)*(0.4+random.Float64()) }
		addGaussian(pixels, x, y, 1000*float64(i+2), drawSigma(), drawSigma())
		s.x, s.y, text = append(s.x, x), append(s.y, y), text+fmt.Sprintf("%d,%v,%v\n", 100+i, x, y)
	}
	addGaussian(pixels, s.x[0]+9, s.y[0], 500, 1.2, 1.2) // a neighbour that the catalogue lacks
	s.image, s.sources = filepath.Join(s.directory, "image.fits"), s.writeFile("sources.csv", text)
	err := fits.WriteFile(s.image, func(w *fits.Writer) error {
		for chip := range chips {
			fits.WriteImage(w, "", newSkyHeader(-450*float64(chip)), pixels, side, side)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *scene) writeFile(name, text string) string {
	path := filepath.Join(s.directory, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func (s *scene) tryRead(o options.Input) (*star.Set, string, error) {
	if o.Catalogs == nil {
		o.Catalogs = []string{s.sources}
	}
	set, notes, err := Read(s.t.Context(), []string{s.image}, o)
	return set, strings.Join(notes, "\n"), err
}

func (s *scene) read(o options.Input) (*star.Set, string) {
	s.t.Helper()
	set, notes, err := s.tryRead(o)
	if err != nil {
		s.t.Fatal(err)
	}
	return set, notes
}

func TestReadImageWithCatalog(t *testing.T) {
	s := newScene(t, 1)
	set, notes := s.read(options.Input{})
	if len(set.Stars) != 25 || !strings.Contains(notes, "25 stars of 49 rows, FWHM 2.8") || set.Nx != 25 || set.Gain != 3 {
		t.Fatalf("%d stars of side %d: %s", len(set.Stars), set.Nx, notes)
	}
	for i, k := range set.Stars[1:] {
		flux := 0.0
		for _, pixel := range k.MaskedStamp() {
			flux += float64(pixel) // NaN if anything was masked
		}
		if want := 1000 * float64(2*i+4); !(math.Abs(flux-want) < 250) || !(math.Abs(k.Sigma-noise) <= 0.2) || k.ID != fmt.Sprint(102+2*i) {
			t.Errorf("star %s has the flux %v, not %v, and the noise %v", k.ID, flux, want, k.Sigma)
		}
	}
	if row := set.Stars[0].MaskedStamp()[12*25:]; star.Masked(set.Stars[0].Stamp[12*25+12+9]) || !star.Masked(row[12+9]) || slices.ContainsFunc(row[:16], star.Masked) {
		t.Errorf("the neighbour alone should be masked: %v", row[:25])
	}
	one, _ := s.read(options.Input{Threads: 1})
	if three, _ := s.read(options.Input{Threads: 3}); fmt.Sprint(one.Stars) != fmt.Sprint(three.Stars) {
		t.Error("one thread gives other stars")
	}
}

func TestReadAppliesOptions(t *testing.T) {
	s := newScene(t, 1)
	for name, c := range map[string]struct {
		o         options.Input
		isApplied func(*star.Set) bool
	}{
		"select":     {options.Input{Select: "none"}, func(s *star.Set) bool { return s.Usable() == 49 }},
		"min-snr":    {options.Input{MinSNR: 3100}, func(s *star.Set) bool { return s.Usable() >= 11 && s.Usable() <= 13 }},
		"max-stars":  {options.Input{MaxStars: 6}, func(s *star.Set) bool { return s.Usable() == 6 && s.Stars[0].ID == "138" }},
		"stamp":      {options.Input{Stamp: 16}, func(s *star.Set) bool { return len(s.Stars[0].Stamp) == 256 }},
		"gain":       {options.Input{Gain: 7}, func(s *star.Set) bool { return s.Chip(0).Gain == 7 }},
		"saturation": {options.Input{Saturation: 3200}, func(s *star.Set) bool { return s.Stars[len(s.Stars)-1].Dropped == star.Saturated }},
		"zero-based": {options.Input{ZeroBased: true}, func(set *star.Set) bool { return set.Stars[0].X == s.x[0]+1 }},
		"columns":    {options.Input{Columns: map[string]string{"ID": "2"}}, func(set *star.Set) bool { return set.Stars[0].ID == fmt.Sprint(s.x[0]) }},
	} {
		if set, notes := s.read(c.o); !c.isApplied(set) {
			t.Errorf("%s: %s", name, notes)
		}
	}
	for _, o := range []options.Input{{MaxFWHM: 2}, {MinFWHM: 7}} {
		if _, _, err := s.tryRead(o); !errors.Is(err, star.ErrTooFewStars) {
			t.Errorf("%+v: %v", o, err)
		}
	}
	if _, notes := s.read(options.Input{ZeroBased: true}); !strings.Contains(notes, "(-1.0, -1.0)") {
		t.Errorf("the offset went unnoticed: %s", notes)
	}
}

// Catalogues that round their positions have many on an edge. The fit takes those to be half a pixel below the stamp's middle.
func TestReadRoundsHalfPixelUp(t *testing.T) {
	s := newScene(t, 1)
	read := func(shift float64) []star.Star {
		text := "x,y\n"
		for i := range s.x {
			text += fmt.Sprintf("%v,%v\n", math.Round(s.x[i])+shift, math.Round(s.y[i])+shift)
		}
		set, _ := s.read(options.Input{Catalogs: []string{s.writeFile("rounded.csv", text)}, Select: "none"})
		return set.Stars
	}
	const middle = 12*25 + 12
	if !slices.EqualFunc(read(-0.5), read(0), func(a, b star.Star) bool { return math.Abs(float64(a.Stamp[middle]-b.Stamp[middle])) < 0.1 }) {
		t.Error("the stamps are a pixel apart")
	}
}

func TestReadIgnoresFlagsWithoutSelection(t *testing.T) {
	s := newScene(t, 1)
	clean, _ := os.ReadFile(s.sources)
	flagged := s.writeFile("flagged.csv", strings.ReplaceAll(string(clean), "\n", ",flags\n"))
	if set, notes := s.read(options.Input{Catalogs: []string{flagged}, Select: "none"}); set.Usable() != 49 {
		t.Errorf("%d stars: %s", set.Usable(), notes)
	}
}

func TestReadSpreadsheetCatalog(t *testing.T) {
	s := newScene(t, 1)
	want, _ := s.read(options.Input{})
	clean, _ := os.ReadFile(s.sources)
	saved := "\ufeffStars, night 2\r\n\r\n" + strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n;;\r\n").Replace(strings.ToUpper(string(clean)))
	if got, _ := s.read(options.Input{Catalogs: []string{s.writeFile("saved.csv", saved)}}); fmt.Sprint(got.Stars) != fmt.Sprint(want.Stars) {
		t.Error("the stars differ")
	}
}

func TestReadMosaicBySkyAndByChip(t *testing.T) {
	s := newScene(t, 3)
	if _, _, err := s.tryRead(options.Input{}); err == nil || !strings.Contains(err.Error(), "column CHIP") {
		t.Fatalf("positions without chips: %v", err)
	}
	text := "chip,x,y\n"
	for i := range 2 * len(s.x) {
		text += fmt.Sprintf("%d,%v,%v\n", 1+2*(i%2), s.x[i/2], s.y[i/2])
	}
	byChip, _ := s.read(options.Input{Catalogs: []string{s.writeFile("chips.csv", text)}})
	text = "ra,dec\n200,-10\n"
	for _, k := range byChip.Stars {
		text += fmt.Sprintf("%v,%v\n", k.RA, k.Dec)
	}
	bySky, notes := s.read(options.Input{Catalogs: []string{s.writeFile("sky.csv", text)}})
	same := func(a, b star.Star) bool { return a.Chip == b.Chip && math.Hypot(a.X-b.X, a.Y-b.Y) < 1e-6 }
	if !slices.EqualFunc(byChip.Stars, bySky.Stars, same) || len(bySky.OnChip(3).Stars) != 25 || len(bySky.OnChip(2).Stars) != 0 ||
		len(bySky.Chips) != 3 || !strings.Contains(notes, "1 far from the image") {
		t.Errorf("%d and %d stars: %s", len(byChip.Stars), len(bySky.Stars), notes)
	}
	want := bySky.Chip(3)
	bySky.Chips, s.sources = nil, s.writeFile("stars.fits", "")
	if err := bySky.WriteFile(s.sources); err != nil {
		t.Fatal(err)
	}
	solved, _, err := Read(t.Context(), []string{s.sources}, options.Input{})
	if err != nil || !(solved.Chip(3).WCS.Direction(9, 300).ChordArcsec(want.WCS.Direction(9, 300)) <= 1e-3) {
		t.Errorf("the WCS was not found again from the stars: %v", err)
	}
	if _, notes, _ := Read(t.Context(), []string{s.sources + "[3]"}, options.Input{}); !strings.Contains(strings.Join(notes, ""), "read whole") {
		t.Errorf("a star file's selector went unnoticed: %q", notes)
	}
	s.image, s.sources = s.image+"[2]", filepath.Join(s.directory, "sources.csv")
	if _, notes := s.read(options.Input{Catalogs: []string{filepath.Join(s.directory, "chips.csv")}}); !strings.Contains(notes, "rows of several chip") {
		t.Errorf("the rows of another chip went unnoticed: %s", notes)
	}
	if one, _ := s.read(options.Input{}); len(one.Chips) != 1 || one.Stars[0].RA != bySky.OnChip(3).Stars[0].RA {
		t.Error("the selector did not pick the third image")
	}
}

func TestReadJoinsColours(t *testing.T) {
	s := newScene(t, 1)
	plain, _ := s.read(options.Input{})
	text := "id,ra,dec,teff\n"
	for i, k := range slices.Backward(plain.Stars[1:]) {
		text += fmt.Sprintf("%s,%v,%v,%d\nfar%d,%[2]v,%[6]v,99999\n", k.ID, k.RA, k.Dec+0.5/3600, 3000*i, i, k.Dec-0.9/3600)
	}
	o := options.Input{Colours: s.writeFile("outside.csv", text), Bandpass: "500:700"}
	_, want, _ := catalog.ReadSED(options.SEDOptions{Bandpass: "500:700", Temperature: "6000"})
	for _, o.Match = range []string{"", "id"} {
		set, notes := s.read(o)
		if k := set.Stars; k[0].Dropped != "" || k[0].SED != nil || k[1].Dropped != "temperature out of range" || !slices.Equal(k[3].SED, want) ||
			!strings.Contains(notes, "matched 24 of 25") {
			t.Errorf("%q: %s", o.Match, notes)
		}
	}
	o.Match, o.MatchRadiusArcsec = "sky", 0.4
	if _, notes, err := s.tryRead(o); !errors.Is(err, star.ErrTooFewStars) || !strings.Contains(notes, "matched 0 of 25") {
		t.Errorf("%s: %v", notes, err)
	}
}

func TestOpenTargetsWithColours(t *testing.T) {
	s := &scene{t: t, directory: t.TempDir()}
	o := options.SEDOptions{Bandpass: "500:700", Colour: "g-r", Filters: []string{"400:550", "550:700"}, MagSystem: "ab"}
	targets, err := catalog.OpenTargets(s.writeFile("targets.csv", "RA,Dec,g,r\n1,2,20.5,20\n3,4,99,99\n"), o, "")
	if err != nil || targets.Count != 2 || !targets.OnSky {
		t.Fatal(targets, err)
	}
	defer targets.Close()
	o.Colour = "0.5"
	_, want, _ := catalog.ReadSED(o)
	var got []string
	for target, err := range targets.All {
		got = append(got, fmt.Sprint(target.Dec, slices.Equal(target.SED, want), err))
	}
	if len(got) != 2 || got[0] != "2 true <nil>" || !strings.HasSuffix(got[1], "target 2: no colour") {
		t.Error(got)
	}
}

func TestReadCancelAndDescribe(t *testing.T) {
	s := newScene(t, 1)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Read(ctx, []string{s.image}, options.Input{Catalogs: []string{s.sources}}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	set, _ := s.read(options.Input{})
	stars := filepath.Join(s.directory, "stars.fits")
	if err := set.WriteFile(stars); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{s.image: "400×400 pixels, gain 3, 0.36″", s.sources: "49 rows", stars: "25 of them usable"} {
		if text, err := Describe(path); err != nil || !strings.Contains(text, want) {
			t.Errorf("got %q, %v; want %q", text, err, want)
		}
	}
}
