package ingest

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

var noCatalog = []string{}

func TestDetectionMatchesCatalog(t *testing.T) {
	s := newScene(t, 1)
	want, _ := s.read(options.Input{})
	got, notes := s.read(options.Input{Catalogs: noCatalog, Threads: 3, Bandpass: "500:700", Temperature: "5000"})
	if !strings.Contains(notes, "26 stars of 50 detections") { // with the neighbour that the catalogue lacks
		t.Fatal(notes)
	}
	for _, k := range want.Stars {
		if !slices.ContainsFunc(got.Stars, func(d star.Star) bool {
			return math.Hypot(d.X-k.X, d.Y-k.Y) < 0.05 && d.SED != nil && len(d.Neighbours) <= 1
		}) {
			t.Errorf("star %s is not detected", k.ID)
		}
	}
	if one, _ := s.read(options.Input{Catalogs: noCatalog, Threads: 1, Bandpass: "500:700", Temperature: "5000"}); fmt.Sprint(one.Stars) != fmt.Sprint(got.Stars) {
		t.Error("one thread gives other stars")
	}
}

func TestDetectionRefusesMatchByID(t *testing.T) {
	s := newScene(t, 1)
	o := options.Input{Catalogs: noCatalog, Bandpass: "500:700", Colours: s.writeFile("colours.csv", "id,teff\n1,5000\n")}
	if _, _, err := s.tryRead(o); err == nil || !strings.Contains(err.Error(), "only on the sky") {
		t.Errorf("got %v", err)
	}
}

func TestDetectionFindsEachStarOnce(t *testing.T) {
	profiles := map[string]profile{"lobes": func(x, y float64) float64 { return newMoffat(2)(x, y) + 0.05*newMoffat(2)(math.Abs(x)-8, y) }}
	for name, c := range testProfiles {
		profiles[name] = c.psf
	}
	for name, psf := range profiles {
		s := newStarGrid(t, psf, max(testProfiles[name].spacing, 60))
		set, notes := s.read(options.Input{Catalogs: noCatalog})
		isTrue := func(k star.Star) bool {
			i := slices.IndexFunc(s.x, func(x float64) bool { return math.Abs(x-k.X) < 0.3 })
			return i >= 0 && len(k.Neighbours) == 0 && slices.ContainsFunc(s.y, func(y float64) bool { return math.Abs(y-k.Y) < 0.3 })
		}
		if len(set.Stars) != 9 || len(slices.DeleteFunc(set.Stars, isTrue)) != 0 {
			t.Errorf("%s: %s", name, notes)
		}
	}
}

func TestDetectionDeblendsPeaks(t *testing.T) {
	// Only the brightest star has a companion, 7 pixels away and a fifth as bright.
	callCount := 0
	s := newStarGrid(t, func(x, y float64) float64 {
		callCount++
		if column, row := (callCount-1)%180, (callCount-1)/180; min(column, row) >= 120 {
			return newMoffat(3)(x, y) + 0.2*newMoffat(3)(x-7, y)
		}
		return newMoffat(3)(x, y)
	}, 60)
	set, _ := s.read(options.Input{Catalogs: noCatalog, Select: "none"})
	if len(set.Stars) != 10 || !slices.ContainsFunc(set.Stars, func(k star.Star) bool { return math.Hypot(k.X-s.x[8]-7, k.Y-s.y[8]) < 1 }) {
		t.Errorf("got %d sources, want 10 with the companion", len(set.Stars))
	}
}
