package ingest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/star"
)

func TestListNeighboursMatchesExhaustiveSearch(t *testing.T) {
	random, set, positions := rand.New(rand.NewPCG(1, 1)), &star.Set{Nx: 20, Ny: 20}, make([][][2]float64, 2)
	var sources []catalog.Source
	for i := range 600 {
		k := star.Star{X: 120*random.Float64() - 5, Y: 120*random.Float64() - 5}
		set.Stars, sources = append(set.Stars, k), append(sources, catalog.Source{ChipIndex: i % 2})
		positions[i%2] = append(positions[i%2], [2]float64{k.X, k.Y})
	}
	listNeighbours(set, sources, positions, 3)
	for i, k := range set.Stars {
		expectedCount := 0
		for j, other := range set.Stars {
			if j == i || j%2 != i%2 || math.Abs(other.X-k.X) > 15 || math.Abs(other.Y-k.Y) > 15 {
				continue
			}
			expectedCount++
			if !slices.Contains(k.Neighbours, [2]float32{float32(other.X - k.X), float32(other.Y - k.Y)}) {
				t.Fatalf("star %d lacks star %d", i, j)
			}
		}
		if len(k.Neighbours) != expectedCount {
			t.Fatalf("star %d has %d neighbours, expected %d", i, len(k.Neighbours), expectedCount)
		}
	}
}
