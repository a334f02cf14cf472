package ingest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

const (
	offImage     = "off the image"      // a reason for Source.Dropped
	farFromImage = "far from the image" // a reason for Source.Rejected
)

// newChipAssigner returns the function that queues t's sources on the chips with these indices. It uses
// pixel positions if their chip is unambiguous. isPaired says that no other table shares these chips.
func (r *imageReader) newChipAssigner(t *catalog.Table, indices []int, isPaired bool) (func(catalog.Source), error) {
	chipColumn := cmp.Or(t.Chip, t.Extension)
	switch {
	case t.HasPixels() && len(indices) == 1 && (t.Chip == nil || r.set.Chips[indices[0]].ID == 0) && (isPaired || chipColumn != nil):
		seen := map[int]bool{} // the only image has no number to filter the rows by
		return func(s catalog.Source) {
			if !seen[s.Chip] && len(seen) == 1 {
				r.addNote("%s: has rows of several %s, and all are assigned to the one image; keep only that image's rows", t.Name, chipColumn.Name)
			}
			if len(seen) < 2 {
				seen[s.Chip] = true
			}
			r.enqueue(s, indices[0])
		}, nil
	case t.HasPixels() && chipColumn != nil:
		return func(s catalog.Source) { r.assignByChip(s, indices) }, nil
	case !t.HasSky():
		return nil, fmt.Errorf("%s: does not say which of %d images its positions are on; give it a column CHIP, or RA and DEC, "+
			"or select one image as in image.fits[1]", t.Name, len(indices))
	}
	note, err := t.UseProperMotions(r.observedYear, r.Epoch)
	if err != nil {
		return nil, err
	}
	if note != "" {
		r.addNote("%s", note)
	}
	footprints := make([]star.Footprint, len(indices))
	for i, chipIndex := range indices {
		if r.set.Chips[chipIndex].WCS == nil {
			return nil, r.images[chipIndex].Science.Errorf("has no TAN, TPV or SIP WCS to convert RA and DEC; give %s the columns X and Y", t.Name)
		}
		footprints[i] = star.NewFootprint(r.set.Chips[chipIndex])
	}
	return func(s catalog.Source) { r.assignBySky(s, indices, footprints) }, nil
}

func (r *imageReader) assignByChip(s catalog.Source, indices []int) {
	i := s.Chip - 1 // EXT_NUMBER
	if s.Table.Chip != nil {
		i = slices.IndexFunc(indices, func(chipIndex int) bool { return r.set.Chips[chipIndex].ID == s.Chip })
	}
	if i >= 0 && i < len(indices) {
		r.enqueue(s, indices[i])
		return
	}
	s.Rejected, s.Dropped = farFromImage, offImage
	r.selector.Add(s)
}

// assignBySky queues s on every chip that contains it. Otherwise it drops s, with its position on the nearest chip.
func (r *imageReader) assignBySky(s catalog.Source, indices []int, footprints []star.Footprint) {
	direction, minDistance := wcs.Towards(s.RA, s.Dec), math.Inf(1)
	nearest := s
	nearest.X, nearest.Y = math.NaN(), math.NaN()
	nearest.ChipIndex, nearest.Rejected = indices[0], farFromImage
	for i, footprint := range footprints {
		x, y, distance := footprint.Pixel(direction)
		s.X, s.Y, s.ChipIndex = x, y, indices[i]
		if distance < minDistance {
			nearest, minDistance = s, distance
		}
		if distance <= 0 {
			r.enqueue(s, indices[i])
		}
	}
	if minDistance > 0 {
		nearest.Dropped = offImage
		r.selector.Add(nearest)
	}
}

func (r *imageReader) enqueue(s catalog.Source, chipIndex int) {
	chip := r.set.Chips[chipIndex]
	s.ChipIndex = chipIndex
	r.positions[chipIndex] = append(r.positions[chipIndex], [2]float64{s.X, s.Y})
	if x, y := image.NearestPixel(s.X), image.NearestPixel(s.Y); min(x-1, y-1, chip.Nx-x, chip.Ny-y) < imageTuning.marginPx {
		s.Dropped = offImage
		r.selector.Add(s)
		return
	}
	r.pending[chipIndex] = append(r.pending[chipIndex], s)
	r.pendingCount++
}
