package image

import (
	"slices"

	"github.com/lambdarca/lrca/internal/robust"
)

// mesh holds a value for each cell of an image.
type mesh struct {
	values        []float64
	nx, ny        int
	width, height float64 // of a cell, in pixels
}

// newMesh covers an image with cells of about cellPx pixels a side.
func newMesh(image Raster, cellPx int) mesh {
	nx, ny := max(1, (image.Nx+cellPx/2)/cellPx), max(1, (image.Ny+cellPx/2)/cellPx)
	return mesh{make([]float64, nx*ny), nx, ny, float64(image.Nx) / float64(nx), float64(image.Ny) / float64(ny)}
}

// computeBounds returns the half-open range of a cell in a raster that covers the same area at any resolution.
func (m *mesh) computeBounds(cell int, r Raster) (left, right, top, bottom int) {
	column, row := cell%m.nx, cell/m.nx
	return column * r.Nx / m.nx, (column + 1) * r.Nx / m.nx, row * r.Ny / m.ny, (row + 1) * r.Ny / m.ny
}

// applyMedianFilter takes medians over 3×3 cells. At an edge the window stays symmetric, which preserves a gradient.
func (m *mesh) applyMedianFilter() {
	fallback, raw := robust.FiniteMedian(m.values, 0), slices.Clone(m.values)
	for cell := range raw {
		column, row := cell%m.nx, cell/m.nx
		radiusX, radiusY := min(1, column, m.nx-1-column), min(1, row, m.ny-1-row)
		var window []float64
		for y := row - radiusY; y <= row+radiusY; y++ {
			window = append(window, raw[y*m.nx+column-radiusX:][:2*radiusX+1]...)
		}
		m.values[cell] = robust.FiniteMedian(window, fallback)
	}
}

// interpolationWeights gives the weight 1−t to the row or column lower, and t to upper.
type interpolationWeights struct {
	lower, upper int
	t            float64
}

// locate interpolates among the centres of n cells of one size. Beyond the outer centres, t leaves [0, 1].
func locate(position, size float64, n int) interpolationWeights {
	position = (position-0.5)/size - 0.5
	lower := int(max(0, min(position, float64(n-2))))
	return interpolationWeights{lower, min(lower+1, n-1), position - float64(lower)}
}

func (m *mesh) locateColumn(x float64) interpolationWeights { return locate(x, m.width, m.nx) }
func (m *mesh) locateRow(y float64) interpolationWeights    { return locate(y, m.height, m.ny) }

// interpolate is bilinear between the cell centres, and extrapolates linearly.
func (m *mesh) interpolate(x, y interpolationWeights) float64 {
	top, bottom := m.values[y.lower*m.nx:], m.values[y.upper*m.nx:]
	return (1-y.t)*((1-x.t)*top[x.lower]+x.t*top[x.upper]) + y.t*((1-x.t)*bottom[x.lower]+x.t*bottom[x.upper])
}

// findCell returns the index of the cell that contains a position, or of the nearest one.
func (m *mesh) findCell(x, y float64) int {
	return int(max(0, min(y/m.height, float64(m.ny-1))))*m.nx + int(max(0, min(x/m.width, float64(m.nx-1))))
}
