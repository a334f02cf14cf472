package fit

import (
	"math"
	"math/cmplx"
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/star"
)

func TestRunRefractionFromPointingAndStars(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "mosaic", func(s *sim.Setup) {
		s.Mosaic = sim.Mosaic{Columns: 2, Rows: 1, GapPixels: 100, AngleDeg: 20, TurnedChips: true}
		s.Seeing.Turbulence, s.Detector.BrighterFatter, s.Seeing.ZenithDeg = sim.Turbulence{}, 0, 45
		s.Stars, s.StampSize, s.Band.Nodes, s.SNR = 160, 17, 5, [2]float64{400, 800}
	})
	// Edlén's formula gives 1.17″ per unit of D at the simulator's density. These few stars fix it to about 7%.
	var want complex128
	for _, c := range []struct {
		name     string
		pointing *star.Pointing
		note     string
	}{
		{"true pointing", o.set.Pointing, ""},
		{"no pointing", nil, "ZD and PARANG"},
		{"wrong pointing", &star.Pointing{ZenithAngleDeg: 45, ParallacticAngleDeg: 25}, "the stars show"},
	} {
		o.set.Pointing = c.pointing
		params, record := o.fit(t, Options{Harmonics: 3})
		got := complex(params.Grid.RefractionPx[0], params.Grid.RefractionPx[1])
		if c.note == "" {
			want = got
			if mono := o.score(t, params, sim.MonoKind); !(mono < 1.2) {
				t.Errorf("%s: the error at one wavelength is %.2f%%", c.name, mono)
			}
		}
		if !(cmplx.Abs(got-want) < 0.5 && math.Abs(cmplx.Abs(got)/(1.17/0.263)-1) < 0.15 && math.Abs(params.Grid.Exponent+0.2) < 0.25) {
			t.Errorf("%s: learned %+v, expected a refraction of %.2f", c.name, params.Grid, want)
		}
		index := slices.IndexFunc(record.Notes, func(note string) bool { return strings.Contains(note, "refraction") })
		if (index < 0) != (c.note == "") || index >= 0 && !strings.Contains(record.Notes[index], c.note) {
			t.Errorf("%s: the notes are %q, expected %q", c.name, record.Notes, c.note)
		}
	}
}

func TestSeeingLogOddsOfUndersampledStars(t *testing.T) {
	var it iterate
	it.Instrument.Grid.ReferenceNM = 780
	for pixelScaleArcsec, isDiffraction := range map[float64]bool{0: true, 0.1: true, 21: false} {
		p := &problem{data: &likelihood.Dataset{Set: &star.Set{PixelScaleArcsec: pixelScaleArcsec}, FWHMPx: 1.8}}
		if logOdds := computeSeeingLogOdds(p, it); logOdds < 0 != isDiffraction {
			t.Errorf("with pixels of %g″ the log odds are %g", pixelScaleArcsec, logOdds)
		}
	}
}
