package sed

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca/options"
)

const (
	// nodeStep is the spacing of nodes in log λ. Hats of this width raise ⟨λ²⟩ by 7e-5.
	nodeStep = 0.02
	// tailFraction is the fraction of a flat spectrum's photons, at each end of a
	// bandpass, that is counted at the last node and not given nodes of its own.
	tailFraction = 5e-4
	// maxUnbinnedNodes is the most wavelengths that fractions keep without being binned.
	maxUnbinnedNodes = 64
	// The range of wavelengths at which detectors image stars.
	shortestNM, longestNM = 10, 1e6
	// secondRadiationNMK is hc/k.
	secondRadiationNMK = 1.438776877e7
)

// Band is a bandpass with the nodes that SEDs are binned to. It is immutable.
type Band struct {
	NodesNM    []float64
	throughput Curve
	// The throughput under each node's hat, and its mean wavelength.
	weights, centroidsNM []float64
}

// NewBand places nodes across a throughput curve.
func NewBand(throughput Curve) (*Band, error) {
	nm := throughput.WavelengthNM
	if throughput.first() < shortestNM || throughput.last() > longestNM {
		return nil, fmt.Errorf("spans %g to %g nm, beyond the range of %d nm to 1 mm; check its unit",
			throughput.first(), throughput.last(), shortestNM)
	}
	b := &Band{throughput: Curve{nm, slices.Clone(throughput.Values)}}
	values := b.throughput.Values
	for i := range values {
		values[i] = max(values[i], 0)
	}
	below := make([]float64, len(nm))
	for i := 1; i < len(nm); i++ {
		below[i] = below[i-1] + (values[i]+values[i-1])/2*(nm[i]-nm[i-1])
	}
	total := below[len(below)-1]
	if !(total > 0) || math.IsInf(total, 0) {
		return nil, errors.New("has no positive throughput; give a throughput above 0")
	}
	blue := slices.IndexFunc(below, func(sum float64) bool { return sum > tailFraction*total }) - 1
	red := slices.IndexFunc(below, func(sum float64) bool { return sum >= (1-tailFraction)*total })
	b.NodesNM = lattice(nm[blue], nm[red], nodeStep)
	ends := []float64{throughput.first(), throughput.last()}
	b.weights = b.bin(Curve{ends, []float64{1, 1}})
	b.centroidsNM = b.bin(Curve{ends, ends})
	for v, weight := range b.weights {
		if b.centroidsNM[v] /= weight; weight == 0 {
			b.centroidsNM[v] = b.NodesNM[v]
		}
	}
	return b, nil
}

// Throughput returns the curve from which NewBand makes the same band.
func (b *Band) Throughput() options.Curve { return options.Curve(b.throughput) }

// MinNM is the bluest node.
func (b *Band) MinNM() float64 { return b.NodesNM[0] }

// MaxNM is the reddest node.
func (b *Band) MaxNM() float64 { return b.NodesNM[len(b.NodesNM)-1] }

// bin returns the photons detected at each node. The end nodes take those of the
// faint tails too, as far as the spectrum reaches.
func (b *Band) bin(photons Curve) []float64 {
	blue := min(b.MinNM(), max(photons.first(), b.throughput.first()))
	red := max(b.MaxNM(), min(photons.last(), b.throughput.last()))
	sums := integrate(slices.Concat([]float64{blue}, b.NodesNM, []float64{red}), photons, b.throughput)
	last := len(sums) - 1
	sums[1] += sums[0]
	sums[last-1] += sums[last]
	return sums[1:last]
}

// covers reports whether a range of wavelengths holds the band, but for rounding.
func (b *Band) covers(minNM, maxNM float64) bool {
	const rounding = 1e-4
	return minNM <= b.MinNM()*(1+rounding) && maxNM >= b.MaxNM()*(1-rounding)
}

// detect is bin for a spectrum that must span the band and have photons in it.
func (b *Band) detect(photons Curve) ([]float64, error) {
	if !b.covers(photons.first(), photons.last()) {
		return nil, fmt.Errorf("the spectrum spans %.6g to %.6g nm and misses part of the band; extend it from %.6g to %.6g nm, or check its unit",
			photons.first(), photons.last(), b.MinNM(), b.MaxNM())
	}
	counts := b.bin(photons)
	signed := floats.Sum(counts)
	for v := range counts {
		counts[v] = max(counts[v], 0)
	}
	const noise = 0.01 // the most that negative nodes may add up to
	if total := floats.Sum(counts); !(total > 0) || math.IsInf(total, 0) || signed < (1-noise)*total {
		return nil, fmt.Errorf("the spectrum is empty or negative between %.6g and %.6g nm; give it photons in the band", b.MinNM(), b.MaxNM())
	}
	return counts, nil
}

// BinSpectrum returns the SED of a spectrum in photons per wavelength.
func (b *Band) BinSpectrum(photons Curve) ([]float32, error) {
	counts, err := b.detect(photons)
	if err != nil {
		return nil, err
	}
	return normalised(counts), nil
}

func normalised(counts []float64) []float32 {
	fractions, total := make([]float32, len(counts)), floats.Sum(counts)
	for v, count := range counts {
		fractions[v] = float32(count / total)
	}
	return fractions
}

// Blackbody returns the SED of a temperature.
func (b *Band) Blackbody(kelvin float64) ([]float32, error) {
	const minKelvin, maxKelvin = 300, 1e7
	if !(kelvin >= minKelvin && kelvin <= maxKelvin) {
		return nil, fmt.Errorf("the temperature is %g; give one of %d K or more, in kelvin", kelvin, minKelvin)
	}
	// Planck's law is smooth across a hat, so its value at the centroid serves.
	counts, reddest := make([]float64, len(b.NodesNM)), logPlanck(b.MaxNM(), kelvin)
	for v, nm := range b.centroidsNM {
		counts[v] = b.weights[v] * math.Exp(logPlanck(nm, kelvin)-reddest)
	}
	return normalised(counts), nil
}

// logPlanck is the logarithm of a black body's photons per wavelength, up to a constant.
func logPlanck(nm, kelvin float64) float64 {
	x := secondRadiationNMK / (nm * kelvin)
	return -4*math.Log(nm) - x - math.Log(-math.Expm1(-x))
}

// Binner moves photon fractions from a fine grid to nodes, so that the cost of a
// fit does not depend on the length of its spectra.
type Binner struct {
	NodesNM []float64
	node    []int     // the node below each wavelength
	upper   []float32 // the part that goes to the node above
}

// NewBinner returns nil for increasing wavelengths that are already few.
func NewBinner(wavelengthNM []float64) *Binner {
	if len(wavelengthNM) <= maxUnbinnedNodes {
		return nil
	}
	b := &Binner{NodesNM: lattice(wavelengthNM[0], wavelengthNM[len(wavelengthNM)-1], nodeStep)}
	if 2*len(wavelengthNM) < 3*len(b.NodesNM) {
		return nil
	}
	v := 0
	for _, nm := range wavelengthNM {
		for nm > b.NodesNM[v+1] {
			v++
		}
		b.node, b.upper = append(b.node, v), append(b.upper, float32((nm-b.NodesNM[v])/(b.NodesNM[v+1]-b.NodesNM[v])))
	}
	return b
}

// Bin returns the fractions at the nodes. Nil stays nil.
func (b *Binner) Bin(fractions []float32) []float32 {
	if fractions == nil {
		return nil
	}
	counts := make([]float64, len(b.NodesNM))
	for i, fraction := range fractions {
		counts[b.node[i]] += float64(fraction * (1 - b.upper[i]))
		counts[b.node[i]+1] += float64(fraction * b.upper[i])
	}
	return normalised(counts)
}
