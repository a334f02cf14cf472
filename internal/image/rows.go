package image

import (
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/star"
)

// RowReader reads one range of columns of a loaded chip, less the sky. It serves one goroutine.
type RowReader struct {
	chip        *Chip
	offset      int // of the first column on the image, in the range
	left, right int // 0-based columns on the image
	// lower and upper are the sky along two rows of its mesh, from the row meshRow.
	lower, upper []float32
	meshRow      int
}

// NewRowReader returns a reader of count columns from the 1-based x0, which may be off the image.
func (c *Chip) NewRowReader(x0, count int) *RowReader {
	left, right := max(x0-1, 0), min(x0-1+count, c.image.Nx)
	r := &RowReader{chip: c, offset: left - x0 + 1, left: left, right: right, meshRow: -1}
	r.lower, r.upper = make([]float32, right-left), make([]float32, right-left)
	return r
}

// Read stores the 1-based row y in dst, with 0 off the image, at masked pixels and in gaps of the data.
func (r *RowReader) Read(dst []float32, y int) {
	const segmentPx = 256 // most have no bad pixel, which vector operations can tell
	image, level := r.chip.image, &r.chip.sky.level
	if y < 1 || y > image.Ny {
		clear(dst)
		return
	}
	clear(dst[:r.offset])
	clear(dst[r.offset+len(r.lower):])
	dst = dst[r.offset:][:len(r.lower)]
	weights := level.locateRow(float64(y))
	if weights.lower != r.meshRow {
		r.interpolateMesh(weights)
	}
	linalg.Combine(dst, float32(1-weights.t), r.lower, float32(weights.t), r.upper)
	for start := 0; start < len(dst); start += segmentPx {
		sky := dst[start:min(start+segmentPx, len(dst))]
		pixels := image.Pixels[(y-1)*image.Nx+r.left+start:][:len(sky)]
		zeroIsGap := isZeroAGap(float64(sky[0]), r.chip.SkyNoise(float64(r.left+start+1), float64(y)))
		linalg.Sub(sky, pixels, sky)
		if lowest, _ := linalg.Bounds(pixels); star.Masked(linalg.Sum(pixels)) || zeroIsGap && lowest <= 0 {
			for i, pixel := range pixels {
				if star.Masked(pixel) || zeroIsGap && pixel == 0 {
					sky[i] = 0
				}
			}
		}
	}
}

func (r *RowReader) interpolateMesh(rows interpolationWeights) {
	level := &r.chip.sky.level
	r.meshRow = rows.lower
	for i := range r.lower {
		column := level.locateColumn(float64(r.left + i + 1))
		r.lower[i] = float32(level.interpolate(column, interpolationWeights{rows.lower, rows.upper, 0}))
		r.upper[i] = float32(level.interpolate(column, interpolationWeights{rows.lower, rows.upper, 1}))
	}
}
