package ingest

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

const (
	exposureSide = 150
	exposureGain = 4
	skyVariance  = 9
)

// exposure has 3×3 stars of up to 4e5 counts on a sky of 0, with the variance that an archive would give it.
type exposure struct{ pixels, variance []float32 }

func newExposure() (e exposure) {
	random := rand.New(rand.NewPCG(5, 6))
	for i := range exposureSide * exposureSide {
		x, y := i%exposureSide, i/exposureSide
		signal := 1500 * math.Pow(2, float64(y/50*3+x/50)) * math.Exp(-(math.Pow(float64(x%50)-24.3, 2)+math.Pow(float64(y%50)-24.8, 2))/4) / (4 * math.Pi)
		pixel := signal + random.NormFloat64()*math.Sqrt(skyVariance+signal/exposureGain)
		e.pixels, e.variance = append(e.pixels, float32(pixel)), append(e.variance, float32(skyVariance+pixel/exposureGain))
	}
	return e
}

func mapPixels(pixels []float32, convert func(float64) float64) (result []float32) {
	for _, pixel := range pixels {
		result = append(result, float32(convert(float64(pixel))))
	}
	return result
}

type testPlane struct {
	cards  map[string]any
	pixels []float32
}

func newPlane(name string, pixels []float32) testPlane {
	return testPlane{map[string]any{"EXTNAME": name}, pixels}
}

func encodePlanes(planes ...testPlane) []byte {
	var encoded bytes.Buffer
	w := fits.NewWriter(&encoded)
	for _, p := range planes {
		shape := []int{exposureSide, exposureSide, len(p.pixels) / (exposureSide * exposureSide)}
		fits.WriteImage(w, "", newHeader(p.cards), p.pixels, shape[:min(3, 1+shape[2])]...)
	}
	_ = w.Close() // an error shows when the bytes are read
	return encoded.Bytes()
}

func writePlanes(t *testing.T, planes ...testPlane) string {
	return (&scene{t: t, directory: t.TempDir()}).writeFile("exposure.fits", string(encodePlanes(planes...)))
}

// newMask has sourceBit on every source, and bit 0 at 5 pixels to the right of the first star.
func (e exposure) newMask(sourceBit int) []float32 {
	mask := mapPixels(e.pixels, func(pixel float64) float64 { return math.Ldexp(max(0, min(math.Floor(pixel/15), 1)), sourceBit) })
	mask[25*exposureSide+29] = 1
	return mask
}

func TestReadTakesMapsOfArchiveLayouts(t *testing.T) {
	e := newExposure()
	rms, defects := mapPixels(e.variance, math.Sqrt), e.newMask(-2000)
	weights := mapPixels(e.variance, func(variance float64) float64 { return 7 / variance })
	for name, planes := range map[string][]testPlane{
		"HST":     {newPlane("SCI", e.pixels), newPlane("ERR", rms), newPlane("DQ", defects)},
		"JWST":    {{map[string]any{"EXTNAME": "SCI", "TELESCOP": "JWST"}, e.pixels}, newPlane("ERR", rms), newPlane("DQ", e.newMask(2)), newPlane("VAR_FLAT", rms)},
		"LSST":    {newPlane("IMAGE", e.pixels), {map[string]any{"EXTNAME": "MASK", "MP_FAKE": 5}, e.newMask(5)}, newPlane("VARIANCE", e.variance)},
		"EXTTYPE": {{map[string]any{"EXTTYPE": "IMAGE"}, e.pixels}, {map[string]any{"EXTTYPE": "MASK"}, defects}, {map[string]any{"EXTTYPE": "VARIANCE"}, e.variance}},
		"DES":     {newPlane("SCI", e.pixels), newPlane("MSK", defects), newPlane("WGT", weights)},
		"Euclid":  {newPlane("1-1.E.FLG", e.newMask(24)), newPlane("1-1.E.SCI", e.pixels), newPlane("1-1.E.RMS", rms)},
		"CCDData": {{nil, e.pixels}, newPlane("MASK", defects), {map[string]any{"EXTNAME": "UNCERT", "UTYPE": "VarianceUncertainty"}, e.variance}},
	} {
		set, notes, err := Read(t.Context(), []string{writePlanes(t, planes...)}, options.Input{})
		if err != nil || set.Usable() != 9 || len(set.Chips) != 1 || !(math.Abs(set.Gain/exposureGain-1) < 0.1) {
			t.Fatalf("%s: %v, %q", name, err, notes)
		}
		for i, k := range set.Stars {
			if maskedCount := len(k.Stamp) - len(slices.DeleteFunc(slices.Clone(k.Stamp), star.Masked)); maskedCount != max(1-i, 0) {
				t.Errorf("%s: star %d has %d masked pixels", name, i, maskedCount)
			}
			if slices.ContainsFunc(k.Weight, func(w float32) bool { return w != 0 && !(math.Abs(float64(w)*skyVariance-1) < 0.1) }) || k.Weight == nil {
				t.Errorf("%s: the weights of star %d are not those of the sky: %v", name, i, k.Weight)
			}
		}
	}
}

func TestReadMapOptions(t *testing.T) {
	e := newExposure()
	flat := slices.Repeat([]float32{25}, len(e.pixels))
	path := writePlanes(t, newPlane("SCI", e.pixels), newPlane("VARIANCE", e.variance), newPlane("OTHER", flat), newPlane("DQ", flat))
	for name, c := range map[string]struct {
		o      options.Input
		weight float32
	}{
		"variance":    {options.Input{Variances: []string{path + "[OTHER]"}}, 1.0 / 25},
		"rms":         {options.Input{RMS: []string{path + "[OTHER]"}}, 1.0 / 625},
		"no maps":     {options.Input{NoMaps: true}, 0},
		"unused mask": {options.Input{}, 1.0 / skyVariance},
	} {
		set, notes, err := Read(t.Context(), []string{path}, c.o)
		if err != nil || set.Usable() != 9 || c.o.NoMaps == strings.Contains(strings.Join(notes, ""), "100% of the pixels") {
			t.Fatalf("%s: %v, %q", name, err, notes)
		}
		if got := append(set.Stars[4].Weight, 0)[0]; !(math.Abs(float64(got-c.weight)) <= 0.01*float64(c.weight)) {
			t.Errorf("%s: got the weight %g, want %g", name, got, c.weight)
		}
	}
	if _, _, err := Read(t.Context(), []string{path}, options.Input{Weights: []string{path + "[VARIANCE]"}}); err == nil || !strings.Contains(err.Error(), "Variances") {
		t.Errorf("a variance as a weight: %v", err)
	}
}

func TestReadMapsInTinyUnits(t *testing.T) {
	e, scale := newExposure(), func(value float64) float64 { return 1e-22 * value }
	path := writePlanes(t, newPlane("SCI", mapPixels(e.pixels, scale)), newPlane("ERR", mapPixels(mapPixels(e.variance, math.Sqrt), scale)))
	if set, notes, err := Read(t.Context(), []string{path}, options.Input{}); err != nil || set.Usable() != 9 {
		t.Errorf("%v, %q", err, notes)
	}
}

func TestReadCubeAndVersionSelector(t *testing.T) {
	e := newExposure()
	doubled, rms := mapPixels(e.pixels, func(pixel float64) float64 { return 2 * pixel }), mapPixels(e.variance, math.Sqrt)
	cube, _, err := Read(t.Context(), []string{writePlanes(t, testPlane{nil, slices.Concat(e.pixels, doubled)})}, options.Input{})
	if err != nil || cube.OnChip(1).Usable() != 9 || cube.OnChip(2).Usable() != 9 {
		t.Fatal(cube, err)
	}
	path := writePlanes(t, newPlane("SCI", e.pixels), newPlane("ERR", rms), testPlane{map[string]any{"EXTNAME": "SCI", "EXTVER": 2}, doubled})
	for selector, chip := range map[string]int{"[SCI,1]": 1, "[sci, 2]": 2} {
		set, _, err := Read(t.Context(), []string{path + selector}, options.Input{})
		if err != nil || !slices.Equal(set.Stars[3].Stamp, cube.OnChip(chip).Stars[3].Stamp) || (set.Stars[3].Weight != nil) != (chip == 1) {
			t.Errorf("%s is not plane %d of the cube with its own map: %v", selector, chip, err)
		}
	}
}

func TestReadImageInMemory(t *testing.T) {
	e := newExposure()
	want, _, _ := Read(t.Context(), []string{writePlanes(t, newPlane("SCI", e.pixels), newPlane("VAR", e.variance))}, options.Input{})
	header := map[string]any{"bzero": 32768.0, "ZD": 20.0, "PARANG": 10.0}
	got, _, err := ReadImage(t.Context(), Image{Nx: exposureSide, Ny: exposureSide, Pixels: e.pixels, Variance: e.variance, Header: header}, options.Input{})
	if err != nil || !slices.Equal(got.Stars[8].Stamp, want.Stars[8].Stamp) || !slices.Equal(got.Stars[8].Weight, want.Stars[8].Weight) || got.Pointing == nil {
		t.Errorf("the stars differ from the file's: %v", err)
	}
}

func TestReadArchiveImages(t *testing.T) {
	corpus := os.Getenv("LRCA_CORPUS")
	if corpus == "" {
		t.Skip("LRCA_CORPUS is not set")
	}
	set, notes, err := Read(t.Context(), []string{filepath.Join(corpus, "real/images/des_i_immasked.fits.fz")}, options.Input{})
	if err != nil || len(set.Chips) != 1 || set.Usable() < 300 || set.Stars[0].Weight == nil || !(math.Abs(set.Pointing.ZenithAngleDeg-12.77) < 1) {
		t.Errorf("%v, %q", err, notes)
	}
}

// FuzzReadImage covers the pairing of planes, masks, weights, the pointing and the detection.
func FuzzReadImage(f *testing.F) {
	const n = 20
	pixels := newExposure().pixels[15*exposureSide:][:2*n*n]
	pixels[n*n/2+n/2] = 500
	var encoded bytes.Buffer
	w := fits.NewWriter(&encoded)
	cards := fits.Header{{Key: "ZD", Value: 30.0}, {Key: "HA", Value: "-1:30:00"}, {Key: "OBS-LAT", Value: 20.0}, {Key: "MP_FAKE", Value: 3}}
	fits.WriteImage(w, "SCI", append(cards, newSkyHeader(0)...), pixels, n, n, 2)
	fits.WriteImage(w, "ERR", nil, slices.Repeat([]uint8{3}, len(pixels)), n, n, 2)
	fits.WriteImage(w, "DQ", nil, make([]uint8, len(pixels)), n, n, 2)
	if err := w.Close(); err != nil {
		f.Fatal(err)
	}
	f.Add(encoded.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := fits.Decode("fuzz", bytes.NewReader(data), int64(len(data))); err == nil {
			if set, _, err := read(&reader{ctx: t.Context(), inMemory: file, Threads: 1}, []string{"fuzz"}); set == nil && err == nil {
				t.Error("got neither a set nor an error")
			}
		}
	})
}

// FuzzImageHeaders covers only what headers steer, on tiny images, and so runs many more inputs.
func FuzzImageHeaders(f *testing.F) {
	f.Add("EXTNAME = 'SCI'\nZD      = 30\nHA      = '-1:30:00'\nOBS-LAT = 20\nAZ      = 100\nTELESCOP= 'JWST'\nPARANG  = 3",
		"EXTNAME = 'COMPRESSED_IMAGE'\nEXTNAME = 'UNCERT'\nUTYPE   = 'InverseVariance'\nEXTVER  = 1\nBZERO   = 9223372036854775808",
		"EXTTYPE = 'MASK'\nHIERARCH MP_DETECTED = 5\nMP_FAKE = 31", "SCI,1")
	f.Fuzz(func(t *testing.T, science, noise, mask, selector string) {
		var data []byte
		for i, cards := range []string{science, noise, mask} {
			start := "XTENSION= 'IMAGE'"
			if i == 0 {
				start = "SIMPLE  = T"
			}
			for card := range strings.SplitSeq(start+"\n"+cards+"\nBITPIX  = 64\nNAXIS   = 3\nNAXIS1  = 3\nNAXIS2  = 3\nNAXIS3  = 2\nEND", "\n") {
				data = append(data, (card + strings.Repeat(" ", 80))[:80]...)
			}
			data = append(data, bytes.Repeat([]byte{32}, 2*2880-len(data)%2880)...)
		}
		file, err := fits.Decode("fuzz", bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		if p, _ := parsePointing(file.Primary(), 10); p != nil && !(p.ZenithAngleDeg >= 0 && p.ZenithAngleDeg < 90 && p.ParallacticAngleDeg*0 == 0) {
			t.Errorf("got the pointing %v", p)
		}
		chips, _ := image.OpenChips(file, selector, true)
		for _, chip := range chips[:min(len(chips), 2)] {
			if chip.Load(0, 1) == nil && !chip.HasSky() {
				t.Error("a loaded chip has no sky")
			}
		}
	})
}
