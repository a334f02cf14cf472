package diag

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/robust"
)

const (
	minTrendStars = 15
	// Over a narrower range, the noise that a star's flux shares with its size makes a trend by itself.
	minMagnitudeRange = 1
)

// Property names something about a star that its residuals should not depend on.
type Property string

// The properties.
const (
	Colour    Property = "colour"
	Magnitude Property = "magnitude"
	X         Property = "x"
	Y         Property = "y"
)

// Properties lists them all.
var Properties = []Property{Colour, Magnitude, X, Y}

// Of returns a star's property.
func (p Property) Of(m *Measurement) float64 {
	switch p {
	case Colour:
		return m.ColourNM
	case Magnitude:
		return m.Magnitude
	case X:
		return m.X
	}
	return m.Y
}

// Trend is the dependence of a residual on a property.
type Trend struct {
	Residual Residual `json:"residual"`
	Property Property `json:"property"`
	// Change is that of the best straight line, From the property's 5th percentile To its 95th.
	// For magnitude it is a line in flux, as in the brighter-fatter effect, if that is more significant.
	Change Estimate `json:"change"`
	From   float64  `json:"from"`
	To     float64  `json:"to"`
	Stars  int      `json:"stars"`
	Bins   []Bin    `json:"bins"` // of equal counts
}

// Bin is the mean residual of the stars around one value of a property.
type Bin struct {
	At   float64  `json:"at"`
	Mean Estimate `json:"mean"`
}

// abscissa is a sample in the order of a property.
type abscissa struct {
	property Property
	sample   []*Measurement
	at       []float64
	from, to float64
}

// findTrends passes over properties that the stars share.
func (d *Diagnosis) findTrends() {
	d.Trends, d.Profiles = []Trend{}, []Profile{}
	sample := d.Sample(model.StatusUsed, model.StatusReserved)
	if len(sample) < minTrendStars {
		return
	}
	for _, p := range Properties {
		slices.SortFunc(sample, func(a, b *Measurement) int { return cmp.Compare(p.Of(a), p.Of(b)) })
		a := abscissa{property: p, sample: sample, at: make([]float64, len(sample))}
		for i, m := range sample {
			a.at[i] = p.Of(m)
		}
		values := slices.Clone(a.at)
		a.from, a.to = robust.Quantile(values, 0.05), robust.Quantile(values, 0.95)
		if a.to-a.from <= 1e-6*math.Abs(a.to) || p == Magnitude && a.to-a.from < minMagnitudeRange {
			continue
		}
		for _, r := range Residuals {
			s := newSeries(sample, r.Of)
			d.Trends = append(d.Trends, Trend{r, p, a.change(s), a.from, a.to, len(sample), s.bins(a.at)})
		}
		if p == Colour || p == Magnitude {
			d.Profiles = append(d.Profiles, a.profile())
		}
	}
}

func (a *abscissa) change(s series) Estimate {
	change := s.change(a.at, a.from, a.to)
	if a.property == Magnitude {
		flux := func(magnitude float64) float64 { return math.Exp(-0.4 * math.Ln10 * magnitude) }
		fluxes := make([]float64, len(a.at))
		for i, magnitude := range a.at {
			fluxes[i] = flux(magnitude)
		}
		if byFlux := s.change(fluxes, flux(a.from), flux(a.to)); byFlux.significance() > change.significance() {
			return byFlux
		}
	}
	return change
}

// change is that of the weighted least-squares line. Its error comes from each star's
// leave-one-out residual, since a few stars of extreme colour can carry the line.
func (s series) change(at []float64, from, to float64) Estimate {
	intercept, slope := stat.LinearRegression(at, s.values, s.weights, false)
	middle, variance := stat.PopMeanVariance(at, s.weights)
	total, spread := floats.Sum(s.weights), 0.0
	for i, x := range at {
		leverage := s.weights[i] / total * (1 + (x-middle)*(x-middle)/variance)
		spread = math.Hypot(spread, s.weights[i]*(x-middle)*(s.values[i]-intercept-slope*x)/max(1-leverage, 1e-6))
	}
	return Estimate{slope * (to - from), spread / (total * variance) * math.Abs(to-from)}
}

// bins needs at to be sorted.
func (s series) bins(at []float64) []Bin {
	bins := make([]Bin, min(max(len(at)/20, 3), 10))
	for b := range bins {
		from, to := b*len(at)/len(bins), (b+1)*len(at)/len(bins)
		bins[b] = Bin{stat.Mean(at[from:to], s.weights[from:to]), weightedMean(s.values[from:to], s.weights[from:to])}
	}
	return bins
}
