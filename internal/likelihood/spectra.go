package likelihood

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

// spectraParams holds the tuned constants of the SEDs' compression.
var spectraParams = struct {
	maxColours int     // stellar SEDs vary in little but temperature, so more components carry only noise
	bandTail   float64 // fraction of the mean star's photons that may lie beyond each end of the band
	tolerance  float64 // relative error in a star's PSF that the compression may cause
}{maxColours: 5, bandTail: 1e-4, tolerance: 1.5e-4}

// Spectra are the stars' SEDs as a PSF sees them. It is smooth in wavelength, so
// a few nodes integrate it: those of Gauss's rule for the mean SED. On them the
// stars' SEDs are the mean plus a few principal components.
type Spectra struct {
	Band         spectral.Band
	ReferenceNM  float64 // the mean star's geometric mean
	WavelengthNM []float64
	Colours      linalg.Mat[float64] // the mean, then the components, each of one standard deviation
	factors      matrix              // source × colour
	// Scatter is the standard deviation over the stars of the mean log λ.
	Scatter float64
}

// NewAchromaticSpectra returns spectra by which all the sources are alike.
func NewAchromaticSpectra(d *Dataset, band spectral.Band) *Spectra {
	ones := linalg.AsMat(slices.Repeat([]float32{1}, len(d.Sources)), len(d.Sources), 1)
	return &Spectra{Band: band, WavelengthNM: []float64{0}, Colours: linalg.AsMat([]float64{1}, 1, 1), factors: ones}
}

// CompressSpectra returns the spectra of a set with SEDs. A source without one has the mean colour.
func CompressSpectra(d *Dataset) *Spectra {
	grid := d.Set.WavelengthNM
	mean, logs := make([]float64, len(grid)), make([]float64, len(grid))
	linalg.Convert(mean, d.Set.ComputeMeanSED())
	linalg.Scale(mean, 1/linalg.Sum(mean), mean)
	linalg.Log(logs, grid)
	middle := linalg.Dot(mean, logs)
	linalg.AddScalar(logs, -middle, logs)
	first, last := findBandEnds(mean)
	sp := &Spectra{Band: spectral.Band{MinNM: grid[first], MaxNM: grid[last]}, ReferenceNM: math.Exp(middle)}
	linalg.Clamp(logs, logs, logs[first], logs[last])
	rule := spectral.Gauss(logs, mean, int(5+6*(logs[last]-logs[first])))
	for _, node := range rule.Nodes {
		sp.WavelengthNM = append(sp.WavelengthNM, linalg.ClampScalar(sp.ReferenceNM*math.Exp(node), grid[first], grid[last]))
	}
	linalg.Prod(logs, logs, logs)
	moments, factors := computePrincipalColours(d, rule, math.Sqrt(linalg.Dot(logs, mean)))
	sp.Colours, sp.factors = linalg.Heap.Mul(moments, rule.Weights), factors
	for q := 1; q < moments.Rows; q++ {
		sp.Scatter = math.Hypot(sp.Scatter, linalg.Dot(sp.Colours.Row(q), rule.Nodes))
	}
	return sp
}

// computePrincipalColours returns each colour's means of the rule's polynomials, and each source's
// factor of each colour. The mean SED has the given standard deviation in log λ.
func computePrincipalColours(data *Dataset, rule spectral.Rule, width float64) (linalg.Mat[float64], matrix) {
	// A PSF's term of degree d in log λ falls off about as (2·width)ᵈ.
	sensitivity := func(d int) float64 { return 0.4 * math.Pow(min(2*width, 0.7), float64(d)) }
	n := len(rule.Nodes)
	departures, fractions := linalg.NewMat[float64](len(data.Sources), n), make([]float64, len(data.Set.WavelengthNM))
	factors := linalg.NewMat[float32](len(data.Sources), spectraParams.maxColours)
	knownCount := 0.0
	for k := range data.Sources {
		factors.Set(k, 0, 1)
		if data.Sources[k].SED == nil {
			continue
		}
		knownCount++
		linalg.Convert(fractions, data.Sources[k].SED)
		for d := 1; d < n; d++ {
			departures.Set(k, d, sensitivity(d)*linalg.Dot(rule.Polynomials[d], fractions))
		}
	}
	gram := linalg.NewMat[float64](n, n)
	linalg.Gram(gram, departures)
	powers, components := linalg.EigenPrincipal(gram)
	moments, count := linalg.NewMat[float64](spectraParams.maxColours, n), 1
	moments.Set(0, 0, 1)
	for ; count < min(spectraParams.maxColours, n); count++ {
		sigma, component := math.Sqrt(max(powers[count-1], 0)/knownCount), components.Row(count-1)
		if sigma < spectraParams.tolerance {
			break
		}
		for d := 1; d < n; d++ {
			moments.Set(count, d, sigma*component[d]/sensitivity(d))
		}
		for k := range data.Sources {
			factors.Set(k, count, float32(linalg.Dot(departures.Row(k), component)/sigma))
		}
	}
	return moments.View(0, 0, count, n), factors.View(0, 0, factors.Rows, count)
}

// findBandEnds returns the first and last nodes of the band: one beyond those that hold all but bandTail.
func findBandEnds(mean []float64) (first, last int) {
	last = len(mean) - 1
	for tail := mean[0]; first < last && tail+mean[first+1] < spectraParams.bandTail; tail += mean[first] {
		first++
	}
	for tail := mean[last]; last > first && tail+mean[last-1] < spectraParams.bandTail; tail += mean[last] {
		last--
	}
	return first, last
}

// average returns the mean of a function of wavelength under the SED of source k.
func (sp *Spectra) average(k int, f func(wavelengthNM float64) float64) (mean float64) {
	for v, nm := range sp.WavelengthNM {
		fraction := 0.0
		for q := range sp.Colours.Rows {
			fraction += float64(sp.factors.At(k, q)) * sp.Colours.At(q, v)
		}
		mean += fraction * f(nm)
	}
	return mean
}
