package ingest

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/star"
)

var neighbourTuning = struct {
	reachSides float64
	maxCount   int
}{
	reachSides: 0.75, // of a stamp, along each axis from its centre: sources beyond its edge still shed light on it
	maxCount:   64,   // the nearest; more than a stamp's pixels can separate
}

// listNeighbours gives each usable star the offsets of the other sources near it, nearest first.
// positions holds those of all the sources of each chip, and is sorted in place.
func listNeighbours(set *star.Set, sources []catalog.Source, positions [][][2]float64, threads int) {
	reachPx := neighbourTuning.reachSides * float64(max(set.Nx, set.Ny))
	// Sorted by horizontal strip and then by x, a star's neighbours are one run in each of three strips.
	compare := func(a, b [2]float64) int {
		return cmp.Or(cmp.Compare(math.Floor(a[1]/reachPx), math.Floor(b[1]/reachPx)), cmp.Compare(a[0], b[0]))
	}
	parallel.For(threads, len(positions), func(_, chipIndex int) { slices.SortStableFunc(positions[chipIndex], compare) })
	parallel.For(threads, len(sources), func(_, i int) {
		k := &set.Stars[i]
		if k.Dropped != "" {
			return
		}
		sorted := positions[sources[i].ChipIndex]
		for strip := -1.0; strip <= 1; strip++ {
			y := (math.Floor(k.Y/reachPx) + strip + 0.5) * reachPx
			first, _ := slices.BinarySearchFunc(sorted, [2]float64{k.X - reachPx, y}, compare)
			end, _ := slices.BinarySearchFunc(sorted, [2]float64{k.X + reachPx, y}, compare)
			for _, position := range sorted[first:end] {
				if position != [2]float64{k.X, k.Y} && math.Abs(position[1]-k.Y) <= reachPx {
					k.Neighbours = append(k.Neighbours, [2]float32{float32(position[0] - k.X), float32(position[1] - k.Y)})
				}
			}
		}
		slices.SortStableFunc(k.Neighbours, func(a, b [2]float32) int { return cmp.Compare(a[0]*a[0]+a[1]*a[1], b[0]*b[0]+b[1]*b[1]) })
		k.Neighbours = slices.Clone(k.Neighbours[:min(len(k.Neighbours), neighbourTuning.maxCount)])
	})
}
