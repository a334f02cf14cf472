package wcs

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/fits"
)

// parse reads cards written as KEY=VALUE, parted by spaces.
func parse(cards string) (*WCS, error) {
	var text strings.Builder
	for card := range strings.FieldsSeq(cards) {
		key, value, _ := strings.Cut(card, "=")
		fmt.Fprintf(&text, "%-8.8s= %-70.70s", key, value)
	}
	return Parse(fits.ParseHeader(text.String()))
}

const (
	linear = " CRPIX1=500 CRPIX2=-300 CRVAL1=359.99 CRVAL2=-60 CD1_1=-5E-5 CD1_2=1E-5 CD2_1=1E-5 CD2_2=5E-5"
	tan    = "CTYPE1='RA---TAN' CTYPE2='DEC--TAN'"
	tpv    = "CTYPE1='RA---TPV' CTYPE2='DEC--TPV' PV1_0=1E-3 PV1_1=1.01 PV1_4=0.02 PV1_11=0.1 PV2_1=0.99 PV2_2=0.01 PV2_9=-0.2" + linear
	sip    = "CTYPE1='RA---TAN-SIP' CTYPE2='DEC--TAN-SIP' A_ORDER=3 A_2_0=2E-6 A_1_2=1E-9 B_ORDER=2 B_1_1=-3E-6" + linear
)

var samples = []string{
	tan + linear, tpv, sip, tan + " CDELT1=-1E-4 CDELT2=1E-4 CROTA2=30 CRVAL2=90",
	"CTYPE1='DEC--TAN' CTYPE2='RA---TAN' CDELT1=1E-4 CDELT2=1E-4 PC1_2=0.2 CRVAL1=10 CRVAL2=200 LONPOLE=150",
}

func TestClosedForm(t *testing.T) {
	w, err := parse(tan + " CRPIX1=1 CRPIX2=1 CRVAL1=30 CRVAL2=0 CDELT1=-0.001 CDELT2=0.001")
	if err != nil {
		t.Fatal(err)
	}
	ra, dec := w.Sky(1001, 1)
	if want := 30 - math.Atan(math.Pi/180)*180/math.Pi; !(math.Abs(ra-want) <= 1e-12) || !(math.Abs(dec) <= 1e-12) {
		t.Errorf("got %v, %v; want %v, 0", ra, dec, want)
	}
	if j := w.Jacobian(1, 1); !(math.Abs(j[0][0]-3.6)+math.Abs(j[1][1]-3.6)+math.Abs(j[0][1])+math.Abs(j[1][0]) <= 1e-8) {
		t.Errorf("x should run west and y north at 3.6″ a pixel: %v", j)
	}
	if x, _ := w.Pixel(Towards(210, 0), 1, 1); !math.IsNaN(x) {
		t.Errorf("the far side of the sky is at x = %v", x)
	}
}

func TestPixelInvertsSky(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, err := parse(rapid.SampledFrom(samples).Draw(t, "cards"))
		if err != nil {
			t.Fatal(err)
		}
		x, y := rapid.Float64Range(0, 4000).Draw(t, "x"), rapid.Float64Range(0, 4000).Draw(t, "y")
		if px, py := w.Pixel(Towards(w.Sky(x, y)), 2000, 2000); !(math.Hypot(px-x, py-y) < 1e-6) {
			t.Fatalf("came back at %v, %v", px, py)
		}
	})
}

func TestParseInvalidHeadersFail(t *testing.T) {
	if _, err := parse("CTYPE1='LAMBDA' CTYPE2='ANGLE'"); !errors.Is(err, ErrAbsent) {
		t.Error(err)
	}
	for cards, want := range map[string]string{
		"CTYPE1='RA---ZPN' CTYPE2='DEC--ZPN'" + linear: "ZPN",
		tan + " CD1_1=1E-4":                            "singular",
		"CRVAL1='150' " + tan + linear:                 "give it a number",
		tan + linear + " PV1_2=45":                     "fiducial",
		"A_ORDER=400 " + sip:                           "A_ORDER",
		tan + linear + " CUNIT1='rad'":                 "degrees",
	} {
		if _, err := parse(cards); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", cards, err)
		}
	}
}

func FuzzWCS(f *testing.F) {
	for _, cards := range samples {
		f.Add(cards, 100.0, 200.0)
	}
	f.Fuzz(func(t *testing.T, cards string, x, y float64) {
		w, err := parse(cards)
		if err != nil {
			return
		}
		w.Pixel(w.Direction(x, y), 0, 0)
		w.Jacobian(x, y)
		text, err := w.Header().Encode()
		if err != nil {
			t.Fatal(err)
		}
		saved, err := Parse(fits.ParseHeader(text))
		if err != nil || fmt.Sprint(saved.Sky(x, y)) != fmt.Sprint(w.Sky(x, y)) {
			t.Fatalf("the saved header gives another map: %v", err)
		}
	})
}

func TestParseEquivalentSpellings(t *testing.T) {
	const reference = " CRPIX1=5 CRPIX2=9 CRVAL1=40 CRVAL2=40 "
	const steps = reference + "CDELT1=-1E-4 CDELT2=2E-4 "
	const swapped = "CTYPE1='DEC--TAN' CTYPE2='RA---TAN'"
	for standard, other := range map[string]string{
		tan + steps + "PC1_1=0.8 PC1_2=0.3":           tan + steps + "PC001001=0.8 PC001002=0.3",
		tan + steps + "PC2_1=0.3":                     tan + steps + "PC02_01=0.3",
		tan + reference + "CD1_1=1E-4 CD2_2=1E-4":     tan + reference + "CD001001=1E-4 CD002002=1E-4",
		tan + steps + "LONPOLE=150":                   tan + steps + "PV1_3=150",
		swapped + steps + "LONPOLE=150":               swapped + steps + "PV2_1=0 PV2_3=150",
		swapped + reference + "CD1_2=2E-4 CD2_1=1E-4": swapped + steps + "CROTA1=90",
		tan + reference + "CD1_2=-2E-4 CD2_1=-1E-4":   tan + steps + "CROTA2=90",
	} {
		a, errA := parse(standard)
		b, errB := parse(other)
		if errA != nil || errB != nil {
			t.Fatal(errA, errB)
		}
		if gap := a.Direction(900, 400).ChordArcsec(b.Direction(900, 400)); !(gap < 1e-6) {
			t.Errorf("%s: %g″ from %s", other, gap, standard)
		}
	}
}

func TestInheritTakesWholeGroupsOfKeywords(t *testing.T) {
	parent := fits.Header{{Key: "CTYPE1", Value: "RA---TPV"}, {Key: "PV1_4", Value: 1}, {Key: "CD1_2", Value: 1}, {Key: "CRVAL1", Value: 1}, {Key: "GAIN", Value: 1}}
	for own, want := range map[string]string{
		"CD1_1": "CD1_1 CTYPE1 PV1_4 CRVAL1 GAIN", "CDELT1": "CDELT1 CTYPE1 PV1_4 CRVAL1 GAIN",
		"CTYPE1": "CTYPE1 CD1_2 CRVAL1 GAIN", "PV1_5": "PV1_5 CTYPE1 CD1_2 CRVAL1 GAIN",
	} {
		var keys []string
		for _, card := range Inherit(fits.Header{{Key: own, Value: 1}}, parent) {
			keys = append(keys, card.Key)
		}
		if got := strings.Join(keys, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
