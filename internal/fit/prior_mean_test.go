package fit

import (
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/sim"
)

func TestRunInitialModelKeepsChipSteps(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "mosaic", func(s *sim.Setup) {
		s.Stars, s.Seeing.Turbulence, s.Seeing.ZenithDeg, s.Detector.BrighterFatter = 200, sim.Turbulence{}, 0, 0
		s.Mosaic.Columns, s.Mosaic.Rows, s.Mosaic.HeightNM, s.Mosaic.Distortion = 3, 2, 400, 0
	})
	earlier, _ := o.fit(t, Options{})
	all := o.set.Stars
	o.set.Stars = nil
	for k := 0; k < len(all); k += 10 {
		o.set.Stars = append(o.set.Stars, all[k])
	}
	later, _ := o.fit(t, Options{Init: earlier})
	if !slices.ContainsFunc(later.Terms, func(t basis.Named) bool { return t.Name == basis.ChipTerm }) {
		t.Error("the model has no chip term")
	}
	if got, want := o.score(t, later, sim.GalaxyKind), o.score(t, earlier, sim.GalaxyKind); !(got < 1.2*want) {
		t.Errorf("the error is %.2f%% from a tenth of the stars, and %.2f%% in the initial model", got, want)
	}
}
