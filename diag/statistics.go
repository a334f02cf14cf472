package diag

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/lambdarca/lrca/internal/robust"
)

// Residual names a difference between a star and the model.
type Residual string

// The residuals.
const (
	Size Residual = "size" // T(star)/T(model) − 1
	E1   Residual = "e1"
	E2   Residual = "e2"
	// Light is that in a ring of a Profile. It is no single number of a star.
	Light Residual = "light"
	// Pixel is the L2 norm of star minus model, over that of the model.
	Pixel Residual = "pixel"
)

// Residuals lists those of the moments.
var Residuals = []Residual{Size, E1, E2}

// Of returns a star's residual and the part of it that noise explains, as a standard deviation.
func (r Residual) Of(m *Measurement) (value, noise float64) {
	switch r {
	case E1:
		return m.Star.E1 - m.Model.E1, m.ShapeNoise
	case E2:
		return m.Star.E2 - m.Model.E2, m.ShapeNoise
	}
	return m.Star.Size/m.Model.Size - 1, m.SizeNoise
}

// Estimate is a value with its standard error.
type Estimate struct {
	Value float64 `json:"value"`
	Error float64 `json:"error"`
}

// Summary describes the used or the reserved stars. Its statistics are zero if fewer than two were measured.
type Summary struct {
	Count int `json:"count"`
	// Measured leaves out the stars that have no adaptive moments, and the outliers.
	Measured   int        `json:"measured"`
	Clipped    int        `json:"clipped"`     // the outliers
	ChiSquared float64    `json:"chi_squared"` // the median, per pixel
	Size       Statistics `json:"size"`
	E1         Statistics `json:"e1"`
	E2         Statistics `json:"e2"`
}

// Of returns the statistics of one residual.
func (s Summary) Of(r Residual) Statistics {
	return [...]Statistics{s.Size, s.E1, s.E2}[slices.Index(Residuals, r)]
}

// Statistics describe one residual over a sample, weighted towards the stars with least noise.
type Statistics struct {
	Mean  Estimate `json:"mean"`
	RMS   float64  `json:"rms"`
	Noise float64  `json:"noise"` // the rms that a perfect model would leave
}

// Excess is the rms that noise does not explain: the model's own error for one star.
func (s Statistics) Excess() float64 { return math.Sqrt(max(0, s.RMS*s.RMS-s.Noise*s.Noise)) }

// series is one residual over a sample.
type series struct{ values, noises, weights []float64 }

// newSeries weighs each star by the inverse of its noise variance plus the
// median one, which stands for the model's error and keeps a few bright stars from deciding.
func newSeries(sample []*Measurement, of func(*Measurement) (value, noise float64)) series {
	s := series{make([]float64, len(sample)), make([]float64, len(sample)), make([]float64, len(sample))}
	for i, m := range sample {
		s.values[i], s.noises[i] = of(m)
	}
	floor := robust.Median(slices.Clone(s.noises))
	for i, noise := range s.noises {
		s.weights[i] = 1 / (noise*noise + floor*floor)
	}
	return s
}

// weightedMean takes its error from the scatter, so that it holds even if the noise is misstated.
func weightedMean(values, weights []float64) Estimate {
	mean, n, spread := stat.Mean(values, weights), float64(len(values)), 0.0
	for i, v := range values {
		spread = math.Hypot(spread, weights[i]*(v-mean))
	}
	return Estimate{mean, spread / floats.Sum(weights) * math.Sqrt(n/(n-1))}
}

func (s series) statistics() Statistics {
	rms := func(values []float64) float64 { return math.Sqrt(stat.MomentAbout(2, values, 0, s.weights)) }
	return Statistics{weightedMean(s.values, s.weights), rms(s.values), rms(s.noises)}
}

// markOutliers finds the stars that lie far outside both their own noise and the spread of all.
func markOutliers(sample []*Measurement) {
	for _, r := range Residuals {
		s := newSeries(sample, r.Of)
		centre, spread := robust.Scatter(slices.Clone(s.values))
		minBias, _ := r.limits()
		for i, m := range sample {
			m.Outlier = m.Outlier || math.Abs(s.values[i]-centre) > max(minBias, params.outlierSigmas*math.Hypot(spread, s.noises[i]))
		}
	}
}

func (d *Diagnosis) summarise(status string) Summary {
	sample := d.Sample(status)
	s := Summary{Measured: len(sample)}
	for _, star := range d.Stars {
		if star.Status == status {
			s.Count++
			if star.Measurement != nil && star.Outlier {
				s.Clipped++
			}
		}
	}
	if len(sample) < 2 {
		return s
	}
	chiSquared := make([]float64, len(sample))
	for i, m := range sample {
		chiSquared[i] = m.ChiSquared
	}
	s.ChiSquared = robust.Median(chiSquared)
	of := func(r Residual) Statistics { return newSeries(sample, r.Of).statistics() }
	s.Size, s.E1, s.E2 = of(Size), of(E1), of(E2)
	return s
}
