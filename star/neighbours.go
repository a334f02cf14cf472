package star

import (
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
)

// MaxNeighbours is the limit on the length of Star.Neighbours.
const MaxNeighbours = 256

// MaskedStamp returns Stamp with NaN where Mask is set. Without a Mask it is Stamp itself.
func (s *Star) MaskedStamp() []float32 {
	if s.Mask == nil {
		return s.Stamp
	}
	pixels := slices.Clone(s.Stamp)
	for i, isMasked := range s.Mask {
		if isMasked {
			pixels[i] = float32(math.NaN())
		}
	}
	return pixels
}

// CropMask returns the central nx×ny pixels of a mask with rows of stride pixels, or nil for nil.
func CropMask(mask []bool, stride, nx, ny int) (cropped []bool) {
	first := (len(mask)/stride/2-ny/2)*stride + stride/2 - nx/2
	for y := 0; y < ny && mask != nil; y++ {
		cropped = append(cropped, mask[first+y*stride:][:nx]...)
	}
	return cropped
}

// normaliseNeighbours checks Mask and Neighbours, and replaces an empty one by nil.
func (s *Star) normaliseNeighbours() error {
	if s.Mask != nil && len(s.Mask) != len(s.Stamp) {
		return fmt.Errorf("the mask has %d pixels and the stamp %d; give them one size", len(s.Mask), len(s.Stamp))
	}
	if len(s.Neighbours) > MaxNeighbours {
		return fmt.Errorf("%d neighbours are beyond the limit of %d; list only the nearest", len(s.Neighbours), MaxNeighbours)
	}
	for i, offset := range s.Neighbours {
		if !isFinite(float64(offset[0])) || !isFinite(float64(offset[1])) {
			return fmt.Errorf("the offset (%g, %g) of neighbour %d is not finite; correct it or remove it", offset[0], offset[1], i+1)
		}
	}
	if !slices.Contains(s.Mask, true) {
		s.Mask = nil
	}
	if len(s.Neighbours) == 0 {
		s.Neighbours = nil
	}
	return nil
}

// decodeMask converts a cell of column MASK.
func decodeMask(cell []float32) []bool {
	if cell == nil {
		return nil
	}
	return mapSlice(cell, func(value float32) bool { return value != 0 })
}

// decodeNeighbours converts a cell of column NEIGHBOURS, whose unused pairs are NaN.
func decodeNeighbours(cell []float32) (offsets [][2]float32, err error) {
	if len(cell)%2 != 0 {
		return nil, fmt.Errorf("NEIGHBOURS has %d values; give pairs of offsets in x and y", len(cell))
	}
	for pair := range slices.Chunk(cell, 2) {
		if !math.IsNaN(float64(pair[0])) || !math.IsNaN(float64(pair[1])) {
			offsets = append(offsets, [2]float32(pair))
		}
	}
	return offsets, nil
}

// encodeNeighbours returns the columns MASK and NEIGHBOURS, each only if a star needs it.
func encodeNeighbours(s *Set) (fields []fits.Field) {
	if slices.ContainsFunc(s.Stars, func(k Star) bool { return k.Mask != nil }) {
		fields = append(fields, fits.Cells("MASK", len(s.Stars), func(row int) []uint8 {
			cell := make([]uint8, s.Nx*s.Ny)
			for i, isMasked := range s.Stars[row].Mask {
				if isMasked {
					cell[i] = 1
				}
			}
			return cell
		}, s.Nx, s.Ny))
	}
	maxCount := 0
	for _, k := range s.Stars {
		maxCount = max(maxCount, len(k.Neighbours))
	}
	if maxCount > 0 {
		fields = append(fields, fits.Cells("NEIGHBOURS", len(s.Stars), func(row int) []float32 {
			cell := slices.Repeat([]float32{float32(math.NaN())}, 2*maxCount)
			for i, offset := range s.Stars[row].Neighbours {
				copy(cell[2*i:], offset[:])
			}
			return cell
		}, 2, maxCount).WithUnit("pixel"))
	}
	return fields
}
