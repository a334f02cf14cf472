package moments

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Noise holds the standard deviations that pixel noise gives an image's moments.
type Noise struct {
	Size        float64 // relative
	Ellipticity float64 // per component
}

// NoiseOf propagates independent pixel variances to the shape that Adaptive
// found for an image without weights, to first order. The image is best free of noise.
func NoiseOf(image Image, variance []float32, s Shape) (Noise, error) {
	g, err := GradientOf(image, s)
	if err != nil {
		return Noise{}, err
	}
	image.Weight = variance
	_, noiseSums := image.sums(s, exact.reach)
	var noise [terms * terms]float64
	gram(&noise, &noiseSums)
	var c Covariance
	for i := range c {
		for a, factor := range g.factors[i] {
			for j := range c {
				c[i][j] += factor * linalg.Dot(noise[a*terms:][:terms], g.factors[j][:])
			}
		}
	}
	size, e1, e2 := c.Propagate(s)
	return Noise{size / s.Size(), math.Hypot(e1, e2) / math.Sqrt2}, nil
}
