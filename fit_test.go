package lrca

import (
	"slices"
	"strings"
	"testing"
)

func TestFitPerChipSkipsBlankChip(t *testing.T) {
	stars, _, err := ReadStars(t.Context(), []string{"testdata/stars.fits"}, InputOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range stars.Stars {
		s := &stars.Stars[i]
		s.Chip = 1 + i%2
		if s.Chip == 1 {
			clear(s.Stamp)
		}
	}
	o := FitOptions{PerChip: true, Transport: "none", Harmonics: 1}
	model, err := Fit(t.Context(), stars, o)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(model.Notes(), func(note string) bool { return strings.HasPrefix(note, "chip 1: no model") }) {
		t.Errorf("the notes are %q", model.Notes())
	}
	for chip, wantModel := range map[int]bool{1: false, 2: true} {
		if _, err := model.Draw(Target{Chip: chip, X: 1, Y: 1, WavelengthNM: 700}, DrawOptions{}); (err == nil) != wantModel {
			t.Errorf("chip %d: got %v", chip, err)
		}
	}
	for _, s := range stars.Stars {
		clear(s.Stamp)
	}
	if _, err := Fit(t.Context(), stars, o); err == nil || !strings.Contains(err.Error(), "no chip could be fitted") {
		t.Errorf("with every chip blank, got %v", err)
	}
}
