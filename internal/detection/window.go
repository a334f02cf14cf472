package detection

import (
	"math"

	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/linalg"
)

// newKernel returns a sampled Gaussian of unit sum.
func newKernel(sigma float64) []float32 {
	radius := int(math.Ceil(tuning.filterRadius * sigma))
	kernel := make([]float32, 2*radius+1)
	for i := range kernel {
		offset := float64(i-radius) / sigma
		kernel[i] = float32(math.Exp(-offset * offset / 2))
	}
	linalg.Scale(kernel, 1/linalg.Sum(kernel), kernel)
	return kernel
}

// filterWindow returns a rectangle of the filtered image, in workspace's memory. (x0, y0) is
// its first 1-based pixel. Masked pixels and those off the image count as 0.
func (d *detector) filterWindow(workspace *linalg.Workspace, x0, y0, nx, ny int) image.Raster {
	radius := len(d.kernel) / 2
	window := image.Raster{Pixels: workspace.Slice[float32](nx * ny), Nx: nx, Ny: ny, X0: x0, Y0: y0}
	padded, line := workspace.Slice[float32](nx+2*radius), workspace.Slice[float32](nx)
	accumulate := func(dst []float32, tap int, src []float32) {
		if tap == 0 {
			linalg.Scale(dst, d.kernel[tap], src)
		} else {
			linalg.Axpy(dst, d.kernel[tap], src)
		}
	}
	rows := d.chip.NewRowReader(x0-radius, len(padded))
	for row := -radius; row < ny+radius; row++ {
		rows.Read(padded, y0+row)
		for tap := range d.kernel {
			accumulate(line, tap, padded[tap:][:nx])
		}
		for y := max(row-radius, 0); y < min(row+radius+1, ny); y++ {
			accumulate(window.Pixels[y*nx:][:nx], row-y+radius, line)
		}
	}
	return window
}

// filterAbout returns the filtered square of pixels within radius of a peak, which is its middle element.
func (d *detector) filterAbout(workspace *linalg.Workspace, p peak, radius int) image.Raster {
	return d.filterWindow(workspace, p.column-radius, p.row-radius, 2*radius+1, 2*radius+1)
}
