package main

import (
	"runtime/debug"
	"testing"

	"github.com/lambdarca/lrca"
)

func TestTuneCollectorRespectsGOGC(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	mosaic := &lrca.Stars{Chips: make([]lrca.Chip, 2)}
	for _, c := range []struct {
		gogc  string
		stars *lrca.Stars
		want  int
	}{{"", &lrca.Stars{}, 100}, {"", mosaic, 30}, {"", &lrca.Stars{Nx: 2000, Ny: 1000, Stars: make([]lrca.Star, 1)}, 15}, {"100", mosaic, 100}} {
		t.Setenv("GOGC", c.gogc)
		tuneCollector(c.stars)
		if got := debug.SetGCPercent(100); got != c.want {
			t.Errorf("GOGC=%q with %d chips: got %d%%, want %d%%", c.gogc, len(c.stars.Chips), got, c.want)
		}
	}
}
