// Package sed turns spectra, temperatures, spectral types and colours into the
// fractions of detected photons at a few dozen wavelengths:
//
//	β_v ∝ ∫ N(λ) T(λ) h_v(λ) dλ
//
// N is the source's photons per wavelength, T the throughput, and h_v the hat
// function of node v. Hats keep the total and the mean wavelength exactly.
// Wavelengths are in nm.
package sed

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
)

// MaxPoints is the longest curve that is read.
const MaxPoints = 1 << 22

// Curve is a non-negative function of wavelength, linear between its points.
type Curve struct {
	WavelengthNM []float64 // never decreasing
	Values       []float64
}

// NewCurve checks and copies points in increasing or decreasing order. Points
// whose value is NaN are bridged. Negative values, the noise of a measured curve,
// are kept so that they cancel.
func NewCurve(wavelengthNM, values []float64) (Curve, error) {
	if len(wavelengthNM) != len(values) {
		return Curve{}, fmt.Errorf("has %d wavelengths for %d values; give one for each", len(wavelengthNM), len(values))
	}
	var c Curve
	for i, nm := range wavelengthNM {
		if math.IsNaN(values[i]) {
			continue
		}
		if !(nm > 0) || math.IsInf(nm, 0) || math.IsInf(values[i], 0) {
			return Curve{}, fmt.Errorf("point %d is (%g, %g); give positive wavelengths and finite values", i+1, nm, values[i])
		}
		c.WavelengthNM, c.Values = append(c.WavelengthNM, nm), append(c.Values, values[i])
	}
	if len(c.Values) < 2 || c.first() == c.last() {
		return Curve{}, errors.New("has fewer than two points; give a wavelength and a value in each row")
	}
	if c.first() > c.last() {
		slices.Reverse(c.WavelengthNM)
		slices.Reverse(c.Values)
	}
	for i, nm := range c.WavelengthNM[1:] {
		if nm < c.WavelengthNM[i] {
			return Curve{}, fmt.Errorf("the wavelengths are out of order at %g; sort them", nm)
		}
	}
	return c, nil
}

func (c Curve) first() float64 { return c.WavelengthNM[0] }
func (c Curve) last() float64  { return c.WavelengthNM[len(c.WavelengthNM)-1] }

// cursor walks a curve towards the red.
type cursor struct {
	Curve
	i int // the segment ends at point i
}

// seek moves to the segment that starts at or before nm, and returns where it ends.
func (c *cursor) seek(nm float64) float64 {
	if c.i == 0 {
		c.i = sort.SearchFloat64s(c.WavelengthNM, nm)
	}
	for c.i < len(c.WavelengthNM) && c.WavelengthNM[c.i] <= nm {
		c.i++
	}
	if c.i == len(c.WavelengthNM) {
		return math.Inf(1)
	}
	return c.WavelengthNM[c.i]
}

// at evaluates the current segment. Beyond its ends the curve is constant.
func (c *cursor) at(nm float64) float64 {
	if c.i == 0 || c.i == len(c.Values) {
		return c.Values[max(c.i-1, 0)]
	}
	from, to := c.WavelengthNM[c.i-1], c.WavelengthNM[c.i]
	return c.Values[c.i-1] + (c.Values[c.i]-c.Values[c.i-1])*(nm-from)/(to-from)
}

// integrate returns ∫ a b h_v dλ for each node. Between the points of a, b and
// the nodes the integrand is cubic, so two Gauss points are exact.
func integrate(nodesNM []float64, a, b Curve) []float64 {
	sums := make([]float64, len(nodesNM))
	first, second := cursor{Curve: a}, cursor{Curve: b}
	for v, red := range nodesNM[1:] {
		blue := nodesNM[v]
		for from := blue; from < red; {
			to := min(red, first.seek(from), second.seek(from))
			middle, half := (from+to)/2, (to-from)/2
			for _, nm := range [2]float64{middle - half/math.Sqrt(3), middle + half/math.Sqrt(3)} {
				product, t := half*first.at(nm)*second.at(nm), (nm-blue)/(red-blue)
				sums[v] += product * (1 - t)
				sums[v+1] += product * t
			}
			from = to
		}
	}
	return sums
}

// tabulate samples a smooth function every 0.1% of wavelength.
func tabulate(minNM, maxNM float64, f func(nm float64) float64) Curve {
	c := Curve{WavelengthNM: lattice(minNM, maxNM, 0.001)}
	for _, nm := range c.WavelengthNM {
		c.Values = append(c.Values, f(nm))
	}
	return c
}

// lattice spans a range with at least 5 points, evenly in log λ and at most step apart.
func lattice(minNM, maxNM, step float64) []float64 {
	span := math.Log(maxNM) - math.Log(minNM)
	points := make([]float64, max(5, int(math.Ceil(span/step))+1))
	for i := range points {
		points[i] = math.Exp(math.Log(minNM) + span*float64(i)/float64(len(points)-1))
	}
	points[0], points[len(points)-1] = minNM, maxNM
	return points
}
