package sim

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/stat"
)

// smoothField is a random function on the unit square: a sum of a few plane
// waves, and so no polynomial.
type smoothField struct {
	mean, rms     float64
	waves         [6]struct{ kx, ky, phase float64 }
	offset, scale float64 // of the raw sum
}

// newSmoothField returns a field of mean 0 and rms 1.
func newSmoothField(random *rand.Rand, cycles float64) smoothField {
	f := smoothField{rms: 1, scale: 1}
	k := 2 * math.Pi * max(cycles, 0.01) // the slowest fields are gradients
	for i := range f.waves {
		w := &f.waves[i]
		w.kx, w.ky, w.phase = k*random.NormFloat64(), k*random.NormFloat64(), 2*math.Pi*random.Float64()
	}
	const n = 16
	values := make([]float64, n*n)
	for i := range values {
		values[i] = f.at((float64(i%n)+0.5)/n, (float64(i/n)+0.5)/n)
	}
	f.offset, f.scale = stat.PopMeanStdDev(values, nil)
	return f
}

func (f *smoothField) at(u, v float64) float64 {
	sum := 0.0
	for _, w := range f.waves {
		sum += math.Cos(w.kx*u + w.ky*v + w.phase)
	}
	return f.mean + f.rms*(sum-f.offset)/f.scale
}
