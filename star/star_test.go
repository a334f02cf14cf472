package star

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/fits"
)

func sample() *Set {
	set := &Set{Nx: 6, Ny: 5, WavelengthNM: []float64{500, 600}, Gain: 2, PixelScaleArcsec: 0.1, Chips: []Chip{chipAt(3, 0, 0, false)}}
	for i := range 6 {
		set.Stars = append(set.Stars, Star{
			ID: fmt.Sprint("s", i), X: float64(10 * i), Y: 3.5, Chip: 3, RA: 1, Dec: 2, Sigma: 1.5,
			Stamp: slices.Repeat([]float32{float32(i)}, 30), SED: []float32{1, 3},
		})
	}
	set.Stars[1].Weight = slices.Repeat([]float32{2}, 30)
	set.Stars[1].Weight[0], set.Stars[2].Stamp[1] = 0, -1e30
	set.Stars[0].Mask = make([]bool, 30)
	set.Stars[0].Mask[5] = true
	set.Stars[0].Neighbours, set.Stars[3].Neighbours = [][2]float32{{2, -2.5}}, [][2]float32{{1, 2}, {-3, 4}}
	return set
}

func encoded(t *testing.T, set *Set) []byte {
	var out bytes.Buffer
	w := fits.NewWriter(&out)
	if err := set.Encode(w); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func decoded(data []byte) (*Set, error) {
	file, err := fits.Decode("stars.fits", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	return Decode(file)
}

func TestFileRoundTrip(t *testing.T) {
	want, err := sample().Validate()
	if err != nil {
		t.Fatal(err)
	}
	if a, b := want.Stars[1], want.Stars[2]; !Masked(a.Stamp[0]) || !math.IsNaN(float64(b.Stamp[1])) || a.SED[1] != 0.75 {
		t.Errorf("not normalised: %v, %v", a, b)
	}
	got, err := decoded(encoded(t, sample()))
	if err != nil || fmt.Sprint(got.Stars) != fmt.Sprint(want.Stars) || got.Gain != 2 || got.PixelScaleArcsec != 0.1 {
		t.Fatalf("got %v, %v", got, err)
	}
	if got.Chip(3).WCS.Direction(5, 7) != want.Chip(3).WCS.Direction(5, 7) || got.Chip(3).Gain != 2 {
		t.Error("the chip changed")
	}
}

func TestFileVersionsAndDamage(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"STARVERS=", "COMMENT  ", ""},
		{"STARVERS=                    2", "STARVERS=                    3", "version 3"},
		{"'VIGNET  '", "'STAMP   '", "no column VIGNET"},
		{"NAXIS2  =                    6", "NAXIS2  =              6000000", "truncated"},
		{"EXTNAME = 'WAVELENGTH'", "EXTNAME = 'SOMETHING '", "no table WAVELENGTH"},
	} {
		data := encoded(t, sample())
		_, err := decoded(bytes.Replace(data, []byte(c.old), []byte(c.new), 1))
		if !bytes.Contains(data, []byte(c.old)) || (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestVersion1OpensWhole(t *testing.T) {
	file, err := fits.Open("../testdata/stars.fits")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	set, err := Decode(file)
	if version := file.Primary().IntOr(versionKey, 0); err != nil || version != 1 {
		t.Fatalf("version %d: %v", version, err)
	}
	table, _ := file.Table(StarsTable)
	index := 0
	for row, err := range table.Rows() {
		if err != nil {
			t.Fatal(err)
		}
		k := set.Stars[index]
		if fmt.Sprint(k.Stamp, k.SED) != fmt.Sprint(readCell(table.Column("VIGNET"), row), readCell(table.Column("SED"), row)) ||
			k.X != table.Column("X").Float(row) || k.Sigma != table.Column("SIGMA").Float(row) || k.Mask != nil || k.Neighbours != nil {
			t.Fatalf("star %s differs from its row", k.ID)
		}
		index++
	}
	migrated, err := decoded(encoded(t, set))
	if err != nil || index != len(set.Stars) || fmt.Sprint(migrated.Stars, migrated.WavelengthNM) != fmt.Sprint(set.Stars, set.WavelengthNM) {
		t.Errorf("version 2 lost part of %d stars: %v", index, err)
	}
}

func TestVersion1IgnoresTheColumnsOfVersion2(t *testing.T) {
	set, err := decoded(bytes.Replace(encoded(t, sample()), []byte("STARVERS=                    2"), []byte("STARVERS=                    1"), 1))
	if err != nil || set.Stars[0].Mask != nil || set.Stars[0].Neighbours != nil {
		t.Errorf("got %v, %v", set, err)
	}
}

func TestValidateNamesTheCauseAndTheStar(t *testing.T) {
	for want, spoil := range map[string]func(*Set){
		"star s3 (row 4): position (NaN":       func(s *Set) { s.Stars[3].X = math.NaN() },
		"star s3 (row 4): the SED is negative": func(s *Set) { s.Stars[3].SED = []float32{-1, 2} },
		"star s3 (row 4): the SED is empty":    func(s *Set) { s.Stars[3].SED = []float32{0, 0} },
		"star s3 (row 4): the stamp has 29":    func(s *Set) { s.Stars[3].Stamp = s.Stars[3].Stamp[1:] },
		"star s0 (row 1): the mask has 29":     func(s *Set) { s.Stars[0].Mask = s.Stars[0].Mask[1:] },
		"of neighbour 2 is not finite":         func(s *Set) { s.Stars[3].Neighbours[1][0] = float32(math.Inf(1)) },
		"too few usable stars: 4 of 4":         func(s *Set) { s.Stars = s.Stars[:4] },
		"star s4, saturated":                   func(s *Set) { s.Chips[0].Saturation = 4 },
		"positive and increasing":              func(s *Set) { s.WavelengthNM[1] = 400 },
		"star s4, masked core": func(s *Set) {
			s.Stars[4].Weight, s.Stars[5].Stamp = make([]float32, 30), slices.Repeat([]float32{-1e30}, 30)
		},
	} {
		set := sample()
		spoil(set)
		if _, err := set.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLongSpectraAreBinned(t *testing.T) {
	set, fractions := sample(), make([]float32, 10_000)
	set.WavelengthNM = nil
	for i := range fractions {
		if set.WavelengthNM = append(set.WavelengthNM, 200+0.2*float64(i)); i >= 1750 && i <= 3500 {
			fractions[i] = 1 // from 550 to 900 nm
		}
	}
	for i := range set.Stars {
		set.Stars[i].SED = fractions
	}
	got, err := set.Validate()
	if err != nil {
		t.Fatal(err)
	}
	mean := 0.0
	for v, fraction := range got.Stars[0].SED {
		mean += got.WavelengthNM[v] * float64(fraction)
	}
	if len(got.WavelengthNM) > 30 || math.Abs(mean-725) > 1e-3 {
		t.Errorf("%d wavelengths with the mean %v", len(got.WavelengthNM), mean)
	}
}
