package fit

import (
	"errors"
	"testing"

	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/star"
)

func TestRunStarsWithoutSEDsLowerTheError(t *testing.T) {
	t.Parallel()
	o := simulateSmallField(t, "talk", func(s *sim.Setup) { s.Stars = 100 })
	const knownCount = 20
	all := o.set.Stars
	for i := knownCount; i < len(all); i++ {
		all[i].SED = nil
	}
	computeError := func(stars []star.Star) float64 {
		o.set.Stars = stars
		params, _ := o.fit(t, Options{})
		return o.score(t, params, sim.GalaxyKind)
	}
	if with, without := computeError(all), computeError(all[:knownCount]); !(with < 0.8*without) {
		t.Errorf("the stars without SEDs take the error from %.2f%% to %.2f%%", without, with)
	} else {
		t.Logf("from %.2f%% to %.2f%%", without, with)
	}
	o.set.Stars = all[knownCount:]
	if _, _, err := Run(t.Context(), o.set, Options{}); !errors.Is(err, star.ErrTooFewStars) {
		t.Errorf("a chromatic set in which no star has an SED gives %v", err)
	}
}
