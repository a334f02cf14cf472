// Package image reads a chip's science, noise and mask planes, estimates the sky, and extracts stamps.
package image

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/star"
)

var nan32 = float32(math.NaN())

// Raster is a row-major rectangle of a detector. Its first element is the 1-based pixel (X0, Y0).
type Raster struct {
	Pixels         []float32
	Nx, Ny, X0, Y0 int
}

// NearestPixel is star.Nearest as an integer, clamped so that arithmetic on it cannot overflow.
func NearestPixel(position float64) int { return int(max(-1<<30, min(1<<30, star.Nearest(position)))) }

// NewStamp positions pixels so that element [ny/2][nx/2] is the pixel nearest x, y.
func NewStamp(pixels []float32, nx, ny int, x, y float64) Raster {
	return Raster{pixels, nx, ny, NearestPixel(x) - nx/2, NearestPixel(y) - ny/2}
}

// Crop returns a copy of the nx×ny pixels about x, y, with NaN outside r and at masked pixels.
func (r Raster) Crop(nx, ny int, x, y float64) Raster {
	stamp := NewStamp(slices.Repeat([]float32{nan32}, nx*ny), nx, ny, x, y)
	left, right := max(stamp.X0, r.X0), min(stamp.X0+nx, r.X0+r.Nx)
	for row := max(stamp.Y0, r.Y0); row < min(stamp.Y0+ny, r.Y0+r.Ny) && left < right; row++ {
		copy(stamp.Pixels[(row-stamp.Y0)*nx+left-stamp.X0:], r.Pixels[(row-r.Y0)*r.Nx+left-r.X0:][:right-left])
	}
	// A separate pass lets the cache misses of the rows overlap.
	for i, pixel := range stamp.Pixels {
		if star.Masked(pixel) {
			stamp.Pixels[i] = nan32
		}
	}
	return stamp
}

// visitNeighbours calls visit with index i and the indices of its 8-connected neighbours.
func (r Raster) visitNeighbours(i int, visit func(j int)) {
	column, row := i%r.Nx, i/r.Nx
	for y := max(row-1, 0); y <= min(row+1, r.Ny-1); y++ {
		for x := max(column-1, 0); x <= min(column+1, r.Nx-1); x++ {
			visit(y*r.Nx + x)
		}
	}
}
