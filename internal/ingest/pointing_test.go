package ingest

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

func newHeader(cards map[string]any) (header fits.Header) {
	for key, value := range cards {
		header.Add(key, value, "")
	}
	return header
}

// At latitude 45°, a field on the equator at HA = 3 h is 60° from the zenith, at the
// azimuth 180° + atan √2, and the zenith is atan(1/√2) east of north from it.
func TestParsePointing(t *testing.T) {
	const q, azimuth = 35.26439, 234.73561
	for name, c := range map[string]struct {
		cards map[string]any
		q     float64
	}{
		"PARANG":        {map[string]any{"ZD": 60.0, "PARANG": q}, q},
		"AIRMASS":       {map[string]any{"AIRMASS": 2.0, "PARANG": q, "OBS-LAT": 45.0}, q},
		"sexagesimal":   {map[string]any{"HA": "-03:00:00.0", "SITELAT": "+45 00 00"}, -q},
		"HA in hours":   {map[string]any{"HA": 3.0, "ZD": 60.0, "OBS-LAT": 45.0}, q},
		"HA in degrees": {map[string]any{"HA": 45.0, "ZD": 60.0, "OBS-LAT": 45.0}, q},
		"AZ":            {map[string]any{"AZ": azimuth, "ALT": 30.0, "LATITUDE": 45.0}, q},
		"wrong PARANG":  {map[string]any{"PARANG": 120.0, "AZ": 360 - azimuth, "ALT": 30.0, "LATITUDE": 45.0}, -q},
	} {
		got, err := parsePointing(newHeader(c.cards), 0)
		if got == nil || !(math.Hypot(got.ZenithAngleDeg-60, got.ParallacticAngleDeg-c.q) < 1e-4) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestParsePointingSDSS(t *testing.T) {
	got, err := parsePointing(newHeader(map[string]any{"ORIGIN": "SDSS", "ALT": 48.642, "AZ": 317.235}), -0.734)
	if got == nil || !(math.Hypot(got.ZenithAngleDeg-41.358, got.ParallacticAngleDeg-34.8) < 0.1) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestParsePointingUnknownOrInconsistent(t *testing.T) {
	for _, cards := range []map[string]any{{}, {"AIRMASS": 1.2}, {"ZD": 95.0, "PARANG": 3.0}, {"HA": 0.5, "OBS-LAT": 45.0}, {"HA": "east", "OBS-LAT": 45.0}} {
		if got, err := parsePointing(newHeader(cards), 0); got != nil || err != nil {
			t.Errorf("%v: got %v, %v", cards, got, err)
		}
	}
	for _, cards := range []map[string]any{{"AZ": 54.7}, {"HA": "1:00:00"}, {"PARANG": 100.0}} {
		cards["ZD"], cards["OBS-LAT"] = 60.0, 45.0
		if got, err := parsePointing(newHeader(cards), 0); got != nil || err == nil {
			t.Errorf("%v: got %v, %v", cards, got, err)
		}
	}
}

func TestPointingOptionsAndStarFile(t *testing.T) {
	s := newScene(t, 1)
	if _, _, err := s.tryRead(options.Input{ZenithAngleDeg: new(30.0)}); err == nil || !strings.Contains(err.Error(), "give both") {
		t.Errorf("one angle: %v", err)
	}
	set, _ := s.read(options.Input{ZenithAngleDeg: new(30.0), ParallacticAngleDeg: new(20.0)})
	path := filepath.Join(s.directory, "stars.fits")
	if err := set.WriteFile(path); err != nil {
		t.Fatal(err)
	}
	set, _, err := Read(t.Context(), []string{path}, options.Input{ParallacticAngleDeg: new(0.0)})
	if err != nil || *set.Pointing != (star.Pointing{ZenithAngleDeg: 30}) {
		t.Errorf("got %v, %v", set, err)
	}
}
