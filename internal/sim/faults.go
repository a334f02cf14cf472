package sim

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Fault is what is wrong with one catalogue entry. It is empty for a clean star.
type Fault string

// The faults. The first three spoil the whole star, and the others a few pixels.
const (
	Binary    Fault = "binary"
	Galaxy    Fault = "galaxy"
	Clipped   Fault = "clipped"
	CosmicRay Fault = "cosmic"
	Masked    Fault = "masked"
)

func (f *Flaws) drawFault(random *rand.Rand) Fault {
	left := random.Float64()
	for _, fault := range []Fault{Binary, Galaxy, Clipped, CosmicRay, Masked} {
		if left -= f.Faults[fault]; left < 0 {
			return fault
		}
	}
	return ""
}

// sources returns the points that make up the object, on the scale of the PSF's width.
func (f Fault) sources(random *rand.Rand, centre point, fwhm float64) []point {
	sin, cos := math.Sincos(2 * math.Pi * random.Float64())
	at := func(along, across, flux float64) point {
		return point{centre.dx + along*cos - across*sin, centre.dy + along*sin + across*cos, flux * centre.flux}
	}
	points := []point{centre}
	switch f {
	case Binary:
		points = append(points, at(fwhm*(0.6+1.6*random.Float64()), 0, 0.15+0.6*random.Float64()))
	case Galaxy: // a core and two elliptical rings
		radius, ratio := fwhm*(0.25+0.4*random.Float64()), 0.4+0.6*random.Float64()
		points[0].flux *= 0.22
		for i := range 12 {
			s, c := math.Sincos(math.Pi * float64(i) / 6)
			r, flux := radius*float64(1+i%2), 0.09-0.05*float64(i%2)
			points = append(points, at(r*c, r*ratio*s, flux))
		}
	}
	return points
}

// corrupt applies what happens to a stamp after the photons are counted.
func (f Fault) corrupt(random *rand.Rand, stamp linalg.Mat[float32], sigma float64) {
	n := float64(stamp.Rows)
	sin, cos := math.Sincos(2 * math.Pi * random.Float64())
	switch f {
	case Clipped:
		level := slices.Max(stamp.Data) * float32(0.4+0.3*random.Float64())
		for i, value := range stamp.Data {
			stamp.Data[i] = min(value, level)
		}
	case CosmicRay:
		x, y := n*(0.1+0.8*random.Float64()), n*(0.1+0.8*random.Float64())
		for range 1 + random.IntN(6) {
			if min(x, y) >= 0 && max(x, y) < n {
				stamp.Row(int(y))[int(x)] += float32(sigma * logUniform(random, [2]float64{20, 500}))
			}
			x, y = x+cos, y+sin
		}
	case Masked: // a neighbour's footprint
		distance, radius := n*(0.25+0.25*random.Float64()), n*(0.08+0.1*random.Float64())
		for i := range stamp.Data {
			if math.Hypot(float64(i%stamp.Cols)-n/2-distance*cos, float64(i/stamp.Cols)-n/2-distance*sin) < radius {
				stamp.Data[i] = float32(math.NaN())
			}
		}
	}
}
