package sim

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Band is a filter, and the evenly spaced wavelengths at which its light is simulated.
type Band struct {
	MinNM, MaxNM float64
	Nodes        int
	// Throughput is the fraction of photons that is detected. If nil, it is a gentle arch.
	Throughput func(wavelengthNM float64) float64
}

// WavelengthNM returns the nodes.
func (b Band) WavelengthNM() []float64 {
	return floats.Span(make([]float64, b.Nodes), b.MinNM, b.MaxNM)
}

// Mono returns the fractions of light that is all at one node.
func (b Band) Mono(node int) []float32 {
	fractions := make([]float32, b.Nodes)
	fractions[node] = 1
	return fractions
}

// across maps the band to [−1, 1].
func (b Band) across(wavelengthNM float64) float64 {
	return 2*(wavelengthNM-b.MinNM)/(b.MaxNM-b.MinNM) - 1
}

// spectrum gives photons per nm, on any scale.
type spectrum func(wavelengthNM float64) float64

// fractions divides the detected photons between the two nodes around each, linearly.
func (b Band) fractions(photons spectrum) []float32 {
	const steps = 8 // between two nodes
	sums := make([]float64, b.Nodes)
	for i := range (b.Nodes - 1) * steps {
		at := (float64(i) + 0.5) / steps
		nm := b.MinNM + at*(b.MaxNM-b.MinNM)/float64(b.Nodes-1)
		node, upper := math.Modf(at)
		detected := b.throughput(nm) * photons(nm)
		sums[int(node)] += detected * (1 - upper)
		sums[int(node)+1] += detected * upper
	}
	floats.Scale(1/floats.Sum(sums), sums)
	fractions := make([]float32, b.Nodes)
	linalg.Convert(fractions, sums)
	return fractions
}

// LeakyThroughput is a filter like Euclid's VIS, with half power near 540 and
// 910 nm: about 8% of a star's photons fall outside 550 to 900 nm.
func LeakyThroughput(wavelengthNM float64) float64 {
	return step((wavelengthNM-538)/6)*step((916-wavelengthNM)/9) + 0.004
}

func step(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func gaussianBump(x float64) float64 { return math.Exp(-x * x / 2) }

func blackbody(wavelengthNM, kelvin float64) float64 {
	const hcOverK = 1.438777e7 // nm·K
	square := wavelengthNM * wavelengthNM
	return 1 / (square * square * math.Expm1(hcOverK/(wavelengthNM*kelvin)))
}

// starSpectrum is a black body with a Balmer jump if hot and molecular bands if
// cool. Their depth scatters, so that one colour does not fix the spectrum.
func starSpectrum(random *rand.Rand, temperatureK [2]float64) spectrum {
	kelvin, depth := logUniform(random, temperatureK), 1.0
	if temperatureK[0] != temperatureK[1] {
		depth = 0.5 + random.Float64()
	}
	jump, bands := 0.4*depth*step((kelvin-7000)/800), 0.35*depth*step((3900-kelvin)/300)
	return func(nm float64) float64 {
		absorbed := jump*step((370-nm)/8) + bands*(gaussianBump((nm-620)/18)+gaussianBump((nm-715)/15)+0.7*gaussianBump((nm-775)/15)+gaussianBump((nm-1400)/70))
		return blackbody(nm, kelvin) * math.Exp(-absorbed)
	}
}

// galaxySpectrum mixes old stars, which have a break at 400 nm, with young ones
// and their emission lines, at a redshift from 0.2 to 2.
func galaxySpectrum(random *rand.Rand) spectrum {
	stretch, young := 1.2+1.8*random.Float64(), logUniform(random, [2]float64{0.03, 3})
	return func(observedNM float64) float64 {
		nm := observedNM / stretch
		old := blackbody(nm, 4700) / blackbody(550, 4700) * (0.4 + 0.6*step((nm-400)/6))
		lines := 0.6*gaussianBump((nm-372.7)/3) + 0.5*gaussianBump((nm-500.7)/3) + 1.5*gaussianBump((nm-656.3)/3)
		return old + young*math.Pow(nm/550, -0.5)*(0.6+0.4*step((nm-370)/8)+lines)*(0.05+step((nm-122)/3))
	}
}

func logUniform(random *rand.Rand, span [2]float64) float64 {
	return span[0] * math.Pow(span[1]/span[0], random.Float64())
}

// SolarFractionOutside returns the fraction of a 5800 K black body's detected photons that fall outside a range.
func (b Band) SolarFractionOutside(minNM, maxNM float64) float64 {
	var outside, all float64
	for nm := b.MinNM + 0.5; nm < b.MaxNM; nm++ {
		detected := b.throughput(nm) * blackbody(nm, 5800)
		if all += detected; nm < minNM || nm > maxNM {
			outside += detected
		}
	}
	return outside / all
}

func (b Band) throughput(wavelengthNM float64) float64 {
	if b.Throughput != nil {
		return b.Throughput(wavelengthNM)
	}
	return 1 - 0.3*b.across(wavelengthNM)*b.across(wavelengthNM)
}
