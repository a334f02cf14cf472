package diag

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"
)

// Grade is a verdict in one word.
type Grade string

// The grades.
const (
	Good      Grade = "good"
	Faulty    Grade = "faulty"
	Unchecked Grade = "unchecked" // no fault shows, but too few stars were reserved to trust that
)

// MinReserved is how many reserved stars a verdict needs.
const MinReserved = 10

// Verdict says whether the model describes the stars.
type Verdict struct {
	Grade    Grade   `json:"grade"`
	Headline string  `json:"headline"`
	Faults   []Fault `json:"faults"`
}

// FormatOptions rewrites the names of options in the verdict's texts, as by options.FormatAsFlags.
func (v *Verdict) FormatOptions(format func(string) string) {
	v.Headline = format(v.Headline)
	for i, fault := range v.Faults {
		v.Faults[i].Advice = format(fault.Advice)
	}
}

// Fault is one failed test.
type Fault struct {
	// Test is "mean", "scatter", "measured", "common", "spurious", "pedestal", "correlation", "cluster", or the Property of a trend.
	Test     string   `json:"test"`
	Residual Residual `json:"residual,omitempty"`
	Finding  string   `json:"finding"`
	Advice   string   `json:"advice"`
}

// Format writes a value of the residual: an ellipticity as it is, and the others in percent.
func (r Residual) Format(value float64) string {
	if r != E1 && r != E2 {
		return fmt.Sprintf("%.2f%%", 100*value)
	}
	return fmt.Sprintf("%.4f", value)
}

// FormatEstimate writes a signed value of the residual with its error.
func (r Residual) FormatEstimate(e Estimate) string {
	sign := "+"
	if e.Value < 0 {
		sign = "−"
	}
	return sign + r.Format(math.Abs(e.Value)) + " ± " + r.Format(e.Error)
}

func (r Residual) limits() (minBias, maxExcess float64) {
	if r == Size || r == Light {
		return params.minSizeBias, params.maxSizeExcess
	}
	return params.minShapeBias, params.maxShapeExcess
}

// biased reports whether an estimate from so many stars is both significant and large enough to matter.
func (r Residual) biased(e Estimate, stars int) bool {
	minBias, _ := r.limits()
	// Unequal weights about halve the degrees of freedom.
	threshold := distuv.StudentsT{Sigma: 1, Nu: float64(stars) / 2}.Quantile(1 - params.falsePositiveRate/2)
	return math.Abs(e.Value) > max(minBias, threshold*e.Error)
}

func (d *Diagnosis) computeVerdict() Verdict {
	tested, name, checked := d.Reserved, "reserved", d.Reserved.Count >= MinReserved
	if !checked && d.Used.Count > 0 {
		tested, name = d.Used, "used"
	}
	v := Verdict{Faults: append(summaryFaults(tested, name), slices.Concat(findPixelFaults(d), d.trendFaults(), findSpatialFaults(d))...)}
	switch {
	case len(v.Faults) > 0:
		v.Grade, v.Headline = Faulty, "The model does not describe these stars."
	case checked:
		v.Grade, v.Headline = Good, fmt.Sprintf("The model predicts the %d reserved stars with no sign of bias.", tested.Count)
	default:
		v.Grade = Unchecked
		v.Headline = fmt.Sprintf("No fault shows, but a real test needs at least %d reserved stars: fit with FitOptions.Reserve=0.2.", MinReserved)
	}
	return v
}

func summaryFaults(s Summary, name string) []Fault {
	faults := []Fault{}
	if lost := s.Count - s.Measured; float64(lost) > params.maxUnmeasuredFraction*float64(s.Count) {
		faults = append(faults, Fault{Test: "measured",
			Finding: fmt.Sprintf("%d of the %d %s stars were clipped as outliers, or have no measurable shape.", lost, s.Count, name),
			Advice:  "Check that they are stars, and from the model's own exposure."})
	}
	if s.Measured < 2 {
		return faults
	}
	for _, r := range Residuals {
		if mean := s.Of(r).Mean; r.biased(mean, s.Measured) {
			faults = append(faults, Fault{"mean", r,
				fmt.Sprintf("The %s stars differ from the model in %s by %s on average.", name, r, r.FormatEstimate(mean)),
				"Look for binaries, galaxies or saturated stars among them, and check that they are from the model's own exposure."})
		}
		if _, maxExcess := r.limits(); s.Of(r).Excess() > max(maxExcess, 2*s.Of(r).Noise) {
			faults = append(faults, Fault{"scatter", r,
				fmt.Sprintf("The %s stars scatter about the model in %s by %s more than their noise explains.", name, r, r.Format(s.Of(r).Excess())),
				"The PSF changes from star to star: the stars may be too few for the detail of the field, or blended with neighbours."})
		}
	}
	return faults
}

func (d *Diagnosis) trendFaults() (faults []Fault) {
	for _, t := range d.Trends {
		if span, advice := d.explain(t.Property); t.Residual.biased(t.Change, t.Stars) {
			faults = append(faults, Fault{string(t.Property), t.Residual,
				fmt.Sprintf("The %s residual changes with %s, by %s %s.", t.Residual, t.Property, t.Residual.FormatEstimate(t.Change), span), advice})
		}
	}
	for _, p := range d.Profiles {
		biased := slices.DeleteFunc(slices.Clone(p.Rings), func(r Ring) bool { return !Light.biased(r.Change, p.Stars) })
		if span, advice := d.explain(p.Property); len(biased) > 0 {
			worst := slices.MaxFunc(biased, func(a, b Ring) int { return cmp.Compare(a.Change.significance(), b.Change.significance()) })
			faults = append(faults, Fault{string(p.Property), Light,
				fmt.Sprintf("The residual light at %g to %g pixels from the centre changes with %s, by %s of the flux %s.",
					worst.FromPx, worst.ToPx, p.Property, Light.FormatEstimate(worst.Change), span), advice})
		}
	}
	return faults
}

// computeTolerance returns the pixel error that is of no consequence, or that the noise accounts for.
func (p Pixels) computeTolerance() float64 {
	return max(params.minPixelError, params.stackNoiseFactor*p.StackNoise)
}

// findPixelFaults tests the quadrature sum of the significant pixel errors, and reports those that make up a third of it or more.
func findPixelFaults(d *Diagnosis) (faults []Fault) {
	spuriousAdvice := "The fit took noise for variation over the field: fit with fewer FitOptions.Harmonics."
	switch {
	case d.Noise.Correlation[0] > params.minNoiseCorrelation:
		spuriousAdvice = "The pixel noise is correlated, as in a resampled image, and was fitted as variation: fit with fewer FitOptions.Harmonics."
	case d.fit.IsCrowded:
		spuriousAdvice = "The light of neighbours was fitted as variation: list all sources in the catalogue, or fit with fewer FitOptions.Harmonics."
	}
	pedestal := "The stars have %s more of their flux in the wings than the model."
	if d.Pixels.Pedestal.Value < 0 {
		pedestal = "The stars have %s less of their flux in the wings than the model."
	}
	tests := []struct {
		Amplitude
		name, finding, advice string
	}{
		{d.Pixels.Common, "common", "The stars share a residual of %s of the PSF in their pixels.",
			"The model lacks detail, or is of another exposure: check the inputs, or fit with a smaller FitOptions.SamplingPx."},
		{d.Pixels.Spurious, "spurious", "The model varies over the field by %s of the PSF in a way that the reserved stars do not.", spuriousAdvice},
		{d.Pixels.Pedestal, "pedestal", pedestal,
			"The wings were confused with the sky: use a larger InputOptions.Stamp, and estimate the sky further from the stars."},
	}
	total := 0.0
	for _, t := range tests {
		if t.Significance > params.minSignificance {
			total = math.Hypot(total, t.Value)
		}
	}
	for _, t := range tests {
		if total > d.Pixels.computeTolerance() && t.Significance > params.minSignificance && math.Abs(t.Value) > total/3 {
			faults = append(faults, Fault{t.name, Pixel, fmt.Sprintf(t.finding, Pixel.Format(math.Abs(t.Value))), t.advice})
		}
	}
	return faults
}

func findSpatialFaults(d *Diagnosis) (faults []Fault) {
	for _, c := range d.Correlations {
		minBias, _ := c.Residual.limits()
		tolerance := params.correlationFactor * minBias
		if c.Residual == Pixel {
			tolerance = d.Pixels.computeTolerance()
		}
		if c.Significance > params.minSignificance && c.Value > tolerance {
			faults = append(faults, Fault{"correlation", c.Residual,
				fmt.Sprintf("Neighbouring stars share a %s residual of %s.", c.Residual, c.Residual.Format(c.Value)),
				"The PSF varies on a smaller scale than the model, as with turbulence or steps between chips: fit with more FitOptions.Harmonics, or with FitOptions.PerChip."})
		}
	}
	if c := d.Cluster; c != nil && c.Probability < params.falsePositiveRate {
		faults = append(faults, Fault{Test: "cluster",
			Finding: fmt.Sprintf("%d of the %d stars within %.0f pixels of (%.0f, %.0f) were rejected or clipped.", c.Excluded, c.Stars, c.RadiusPx, c.X, c.Y),
			Advice:  "The model is untested there, and the PSF probably differs: look for an edge of a coadd, a chip out of focus, or crowding."})
	}
	return faults
}

// explain words the range of a property, and what to do about a trend with it.
func (d *Diagnosis) explain(p Property) (span, advice string) {
	switch {
	case p == Colour && !d.chromatic():
		return "from blue stars to red", "The model ignores colour, and galaxies will suffer more than stars: fit with SEDs and the default FitOptions.Transport."
	case p == Colour:
		return "from blue stars to red", "Check the stars' SEDs, and that the bandpass includes all the light that leaks through the filter."
	case p == Magnitude:
		return "from bright stars to faint", "The detector is nonlinear beyond what the model has of brighter-fatter, or the faint stars are blended: correct the image, or lower InputOptions.Saturation."
	}
	return "across the field", "The model misses a variation over the field: fit with more stars, or more FitOptions.Harmonics."
}

func (d *Diagnosis) chromatic() bool {
	return slices.ContainsFunc(d.set.ChipIDs(), func(chip int) bool {
		psf, _, err := d.fit.Part(chip)
		return err == nil && psf.Chromatic()
	})
}

// String is a summary of a few lines: the counts, the residuals and any faults.
func (d *Diagnosis) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d stars: %d used, %d reserved, %d dropped\n", len(d.Stars), d.Used.Count, d.Reserved.Count, d.DroppedCount())
	for _, r := range d.Dropped[:min(len(d.Dropped), 5)] {
		fmt.Fprintf(&text, "%8d %s\n", r.Count, r.Status)
	}
	for i, s := range []Summary{d.Used, d.Reserved} {
		if s.Measured < 2 {
			continue
		}
		fmt.Fprintf(&text, "Residuals of the %s stars (%d clipped, median χ² %.2f per pixel):\n", [...]string{"used", "reserved"}[i], s.Clipped, s.ChiSquared)
		for _, r := range Residuals {
			fmt.Fprintf(&text, "  %-4s  mean %-16s  rms %-6s  noise alone %s\n", r, r.FormatEstimate(s.Of(r).Mean), r.Format(s.Of(r).RMS), r.Format(s.Of(r).Noise))
		}
	}
	for _, fault := range d.Verdict.Faults {
		fmt.Fprintf(&text, "Warning: %s\n", fault.Finding)
	}
	return text.String()
}
