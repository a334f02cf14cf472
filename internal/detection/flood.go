package detection

import (
	"math"

	"github.com/lambdarca/lrca/internal/image"
)

// flood holds the state of flood fills in one window of the filtered image.
type flood struct {
	image.Raster
	indices []int // of the last region, starting from its seed
	visited map[int]bool
}

func newFlood(window image.Raster) *flood { return &flood{Raster: window, visited: map[int]bool{}} }

// fill collects up to about maxArea 4-connected pixels above level. It returns false at a pixel above ceiling.
func (f *flood) fill(seed int, level, ceiling float32, maxArea int) bool {
	for _, i := range f.indices {
		delete(f.visited, i)
	}
	f.indices, f.visited[seed] = append(f.indices[:0], seed), true
	for next := 0; next < len(f.indices) && len(f.indices) < maxArea; next++ {
		i := f.indices[next]
		if x, y := i%f.Nx, i/f.Nx; x == 0 || y == 0 || x == f.Nx-1 || y == f.Ny-1 {
			continue
		}
		for _, j := range [...]int{i - 1, i + 1, i - f.Nx, i + f.Nx} {
			if f.Pixels[j] > ceiling {
				return false
			}
			if f.Pixels[j] > level && !f.visited[j] {
				f.indices, f.visited[j] = append(f.indices, j), true
			}
		}
	}
	return true
}

// locatePeak returns the centroid of the region above level or, if that is under 3×3 pixels, the vertex of a parabola.
func (f *flood) locatePeak(level float32) peak {
	i := f.indices[0]
	p := peak{column: f.X0 + i%f.Nx, row: f.Y0 + i/f.Nx, height: f.Pixels[i]}
	if len(f.indices) >= 9 {
		p.x, p.y = f.computeCentroid(level)
		return p
	}
	computeVertex := func(step int) float64 {
		before, after := float64(f.Pixels[i-step]), float64(f.Pixels[i+step])
		return (after - before) / (2 * (2*float64(p.height) - before - after))
	}
	p.x, p.y = float64(p.column)+computeVertex(1), float64(p.row)+computeVertex(f.Nx)
	return p
}

// isLocalMaximum breaks ties in favour of the lower index.
func (f *flood) isLocalMaximum(i int) bool {
	for _, offset := range [...]int{1, f.Nx - 1, f.Nx, f.Nx + 1} {
		if !(f.Pixels[i-offset] < f.Pixels[i] && f.Pixels[i+offset] <= f.Pixels[i]) {
			return false
		}
	}
	return true
}

// computeCentroid returns the region's 1-based centroid, weighted by the height above level.
func (f *flood) computeCentroid(level float32) (x, y float64) {
	total := 0.0
	for _, i := range f.indices {
		weight := float64(f.Pixels[i]) - float64(level)
		x += weight * float64(i%f.Nx)
		y += weight * float64(i/f.Nx)
		total += weight
	}
	return x/total + float64(f.X0), y/total + float64(f.Y0)
}

// computeMajorVariance returns the greater eigenvalue of the covariance of the region's unweighted positions.
func (f *flood) computeMajorVariance() float64 {
	var meanX, meanY, xx, xy, yy float64
	n := float64(len(f.indices))
	for _, i := range f.indices {
		x, y := float64(i%f.Nx-f.indices[0]%f.Nx), float64(i/f.Nx-f.indices[0]/f.Nx)
		meanX += x / n
		meanY += y / n
		xx += x * x / n
		xy += x * y / n
		yy += y * y / n
	}
	xx -= meanX * meanX
	xy -= meanX * meanY
	yy -= meanY * meanY
	return (xx+yy)/2 + math.Hypot((xx-yy)/2, xy)
}
