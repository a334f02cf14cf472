package ingest

import (
	"slices"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/selection"
)

// listPositions returns the positions of the sources on one chip.
func listPositions(sources []catalog.Source, chipIndex int) (positions [][2]float64) {
	for _, s := range sources {
		if s.ChipIndex == chipIndex && s.Dropped != offImage {
			positions = append(positions, [2]float64{s.X, s.Y})
		}
	}
	return positions
}

// measureProfileSide returns the side of a stamp that contains the stars' profile, measured on the chip with the most stars.
func (r *imageReader) measureProfileSide(result selection.Result) (int, error) {
	side := image.ComputeCoreSide(result.FWHM, result.MajorFWHM)
	if len(result.Brightest) == 0 {
		return side, nil
	}
	counts := make([]int, len(r.images))
	for _, s := range result.Brightest {
		counts[s.ChipIndex]++
	}
	chipIndex := r.loadedIndex // saves a load, if it has nearly as many
	if 2*counts[chipIndex] < slices.Max(counts) {
		chipIndex = slices.Index(counts, slices.Max(counts))
	}
	if err := r.loadChip(chipIndex); err != nil {
		return 0, err
	}
	return r.images[chipIndex].MeasureProfileSide(listPositions(result.Brightest, chipIndex), side), nil
}

// extractStamps gives the set's stars their stamps. It starts from the last chip, which is usually still in memory.
// The sky is estimated outside profileSide, whatever the side of the stamps.
func (r *imageReader) extractStamps(sources []catalog.Source, profileSide int) error {
	starIndices := make([][]int, len(r.images))
	for i, source := range sources {
		if source.Dropped != offImage {
			starIndices[source.ChipIndex] = append(starIndices[source.ChipIndex], i)
		}
	}
	for chipIndex, indices := range slices.Backward(starIndices) {
		if len(indices) == 0 {
			continue
		}
		if err := r.loadChip(chipIndex); err != nil {
			return err
		}
		chip := r.images[chipIndex]
		chip.RefineSky(listPositions(sources, chipIndex), profileSide, r.Threads)
		parallel.For(r.Threads, len(indices), func(_, i int) { chip.ExtractStar(&r.set.Stars[indices[i]], r.set.Nx, r.set.Ny) })
	}
	image.MaskNeighbours(r.set, r.Threads)
	return nil
}
