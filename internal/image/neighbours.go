package image

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/star"
)

var neighbourTuning = struct {
	stackSize                                            int
	seedSigmas, seedEnvelopes, wingSigmas, wingEnvelopes float32
}{
	stackSize:     50,   // the median of this many stars has less noise than any one of them
	seedSigmas:    4.5,  // noise reaches this in about one stamp of 300
	seedEnvelopes: 3,    // above the variation of a star's rings and spikes over the field
	wingSigmas:    1.5,  // a mask grows from its seed down to this level ...
	wingEnvelopes: 1.25, // ... and stops short of the star's own light
}

// MaskNeighbours sets each star's Mask at the other objects in its stamp, and drops a star with under a quarter of its pixels left.
//
// Diffraction rings and spikes are as sharp as a neighbour, so the threshold adds to the
// sky noise an envelope: the maximum, at each radius, of the median of the brightest stars.
func MaskNeighbours(set *star.Set, threads int) {
	var stars []*star.Star
	for i := range set.Stars {
		if set.Stars[i].Dropped == "" {
			stars = append(stars, &set.Stars[i])
		}
	}
	m := masker{Nx: set.Nx, Ny: set.Ny}
	for i := range m.Nx * m.Ny {
		m.radii = append(m.radii, int(math.Round(math.Hypot(float64(i%m.Nx-m.Nx/2), float64(i/m.Nx-m.Ny/2)))))
	}
	m.computeEnvelope(stars)
	m.measureNoiseGain(stars)
	if m.envelope != nil {
		parallel.For(threads, len(stars), func(_, i int) { m.maskStar(stars[i]) })
	}
}

type masker struct {
	Raster              // size of the stamps
	radii     []int     // each pixel's rounded distance from the centre
	envelope  []float32 // at each radius, as a fraction of a star's core flux
	noiseGain float64   // standard deviation of the smoothed noise over that of a pixel
}

// smooth applies the filter ¼ ½ ¼ along each axis, with 0 for masked pixels.
func (m *masker) smooth(stamp []float32) []float32 {
	stride := m.Nx + 2
	padded, smoothed := make([]float32, stride*(m.Ny+2)), make([]float32, len(stamp))
	for row := range m.Ny {
		for column, pixel := range stamp[row*m.Nx:][:m.Nx] {
			if !star.Masked(pixel) {
				padded[(row+1)*stride+column+1] = pixel
			}
		}
	}
	for _, step := range []int{1, 1, stride, stride} { // each pass also shifts by half a step
		for i := range len(padded) - step {
			padded[i] = (padded[i] + padded[i+step]) / 2
		}
	}
	for row := range m.Ny {
		copy(smoothed[row*m.Nx:], padded[row*stride:][:m.Nx])
	}
	return smoothed
}

// sumCore returns the flux in the central 5×5 pixels, which is insensitive to the pixel phase.
func (m *masker) sumCore(k *star.Star) (sum float32) {
	for _, pixel := range slices.DeleteFunc(NewStamp(k.Stamp, m.Nx, m.Ny, 0, 0).Crop(5, 5, 0, 0).Pixels, star.Masked) {
		sum += pixel
	}
	return sum
}

func (m *masker) computeEnvelope(stars []*star.Star) {
	coreFluxes := map[*star.Star]float32{}
	for _, k := range stars {
		coreFluxes[k] = m.sumCore(k)
	}
	sorted := slices.SortedStableFunc(slices.Values(stars), func(a, b *star.Star) int { return cmp.Compare(coreFluxes[b], coreFluxes[a]) })
	var stack [][]float32
	for _, k := range sorted[:min(neighbourTuning.stackSize, (len(sorted)+1)/2+1, len(sorted))] {
		if coreFluxes[k] > 0 {
			stack = append(stack, m.smooth(k.Stamp))
		}
	}
	if len(stack) == 0 {
		return
	}
	m.envelope = make([]float32, slices.Max(m.radii)+1)
	values := make([]float32, len(stack))
	for i, radius := range m.radii {
		for n, stamp := range stack {
			values[n] = stamp[i] / coreFluxes[sorted[n]]
		}
		// A star may be a pixel off its stamp's centre, so each radius also bounds the adjacent ones.
		median := robust.Median(values)
		for r := max(radius-1, 0); r <= min(radius+1, len(m.envelope)-1); r++ {
			m.envelope[r] = max(m.envelope[r], median)
		}
	}
}

// measureNoiseGain allows for correlated noise, which smoothing reduces less than white noise.
func (m *masker) measureNoiseGain(stars []*star.Star) {
	const whiteGain = 0.375
	var gains []float64
	for _, k := range stars[:min(neighbourTuning.stackSize, len(stars))] {
		finite := slices.DeleteFunc(slices.Clone(k.Stamp), star.Masked)
		gains = append(gains, EstimateNoise(m.smooth(k.Stamp))/EstimateNoise(finite))
	}
	m.noiseGain = max(whiteGain, min(robust.FiniteMedian(gains, 0), 1))
}

// maskStar flood-fills from the pixels above the seed threshold.
func (m *masker) maskStar(k *star.Star) {
	smoothed, coreFlux, noise := m.smooth(k.Stamp), max(m.sumCore(k), 0), float32(m.noiseGain*k.Sigma)
	isAbove := func(i int, sigmas, envelopes float32) bool {
		return smoothed[i] > sigmas*noise+envelopes*coreFlux*m.envelope[m.radii[i]]
	}
	visited, queue := make([]bool, len(smoothed)), []int{}
	for i := range smoothed {
		if isAbove(i, neighbourTuning.seedSigmas, neighbourTuning.seedEnvelopes) {
			visited[i], queue = true, append(queue, i)
		}
	}
	if len(queue) == 0 {
		return
	}
	k.Mask = make([]bool, len(k.Stamp))
	for next := 0; next < len(queue); next++ {
		m.visitNeighbours(queue[next], func(j int) {
			k.Mask[j] = true
			if !visited[j] && isAbove(j, neighbourTuning.wingSigmas, neighbourTuning.wingEnvelopes) {
				visited[j], queue = true, append(queue, j)
			}
		})
	}
	if validCount := len(slices.DeleteFunc(k.MaskedStamp(), star.Masked)); 4*validCount < len(k.Stamp) {
		k.Dropped = "mostly masked"
	}
}
