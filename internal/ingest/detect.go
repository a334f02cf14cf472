package ingest

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/detection"
	"github.com/lambdarca/lrca/internal/selection"
)

// detectSources finds and measures the sources of each chip, while its image is in memory.
func detectSources(r *imageReader) error {
	r.isDetecting = true
	for chipIndex, chip := range r.images {
		if err := r.loadChip(chipIndex); err != nil {
			return err
		}
		positions, err := detection.Detect(r.ctx, chip, r.Threads)
		if err != nil {
			return err
		}
		firstSequence := r.rowCount + 1
		for _, position := range positions {
			r.rowCount++
			r.enqueue(catalog.Source{X: position[0], Y: position[1], RA: math.NaN(), Dec: math.NaN(), Sequence: r.rowCount}, chipIndex)
		}
		batch := r.pending[chipIndex]
		if err := r.measurePending(); err != nil {
			return err
		}
		// The measurement refines the positions, and finds the peaks that are no sources of their own.
		for _, s := range batch {
			positions[s.Sequence-firstSequence] = [2]float64{s.X, s.Y}
			if s.Rejected == selection.Duplicate {
				positions[s.Sequence-firstSequence][0] = math.NaN()
			}
		}
		r.positions[chipIndex] = slices.DeleteFunc(positions, func(p [2]float64) bool { return math.IsNaN(p[0]) })
	}
	return nil
}
