package diag

import (
	"math"
	"slices"
)

// ringEdgesPx are the outer radii of the rings. They resolve any PSF from one pixel wide to ten.
var ringEdgesPx = [...]float64{0.8, 1.3, 1.8, 2.4, 3.1, 4, 5.3, 7, 9.5, 13}

// rings holds star minus model in each ring and its noise, as fractions of the flux.
type rings [len(ringEdgesPx)]struct{ value, noise float32 }

// Profile is the trend with a property of the light that the model misses in each ring
// around a star. It sees what moments cannot: in an aberrated telescope the
// diffraction rings move with colour, while the core keeps nearly its size.
type Profile struct {
	Property Property `json:"property"`
	Stars    int      `json:"stars"`
	Rings    []Ring   `json:"rings"`
}

// Ring is one annulus of a Profile.
type Ring struct {
	FromPx float64 `json:"from_px"`
	ToPx   float64 `json:"to_px"`
	// Change is as in Trend, for star minus model as a fraction of the star's flux.
	Change Estimate `json:"change"`
}

// ringIndices holds the ring of each tenth of a pixel in radius, up to the outermost edge.
var ringIndices = func() (indices []uint8) {
	for k, edgePx := range ringEdgesPx {
		indices = append(indices, slices.Repeat([]uint8{uint8(k)}, int(math.Round(10*edgePx))-len(indices))...)
	}
	return indices
}()

func (c *comparison) rings() (sums rings) {
	nx, ny, outerPx := c.diagnosis.set.Nx, c.diagnosis.set.Ny, ringEdgesPx[len(ringEdgesPx)-1]
	cx, cy := float64(nx/2)+c.target.OffsetX, float64(ny/2)+c.target.OffsetY
	for row := range ny {
		squaredY := (float64(row) - cy) * (float64(row) - cy)
		halfChordPx := math.Sqrt(max(outerPx*outerPx-squaredY, 0))
		for column, end := max(int(cx-halfChordPx), 0), min(int(cx+halfChordPx)+1, nx); column < end; column++ {
			x, i := float64(column)-cx, row*nx+column
			if tenths := int(10 * math.Sqrt(x*x+squaredY)); tenths < len(ringIndices) && !math.IsNaN(float64(c.data[i])) {
				sums[ringIndices[tenths]].value += c.data[i] - c.psf[i]
				sums[ringIndices[tenths]].noise += c.variance[i]
			}
		}
	}
	for k, sum := range sums {
		sums[k].value, sums[k].noise = sum.value/float32(c.flux), float32(math.Sqrt(float64(sum.noise))/c.flux)
	}
	return sums
}

// profile leaves out the rings that most stamps do not reach.
func (a *abscissa) profile() Profile {
	p, inner := Profile{Property: a.property, Stars: len(a.sample), Rings: []Ring{}}, 0.0
	for k, outer := range ringEdgesPx {
		s := newSeries(a.sample, func(m *Measurement) (value, noise float64) {
			return float64(m.rings[k].value), float64(m.rings[k].noise)
		})
		if !math.IsInf(slices.Max(s.weights), 0) {
			p.Rings = append(p.Rings, Ring{inner, outer, a.change(s)})
		}
		inner = outer
	}
	return p
}

func (e Estimate) significance() float64 { return math.Abs(e.Value) / e.Error }
