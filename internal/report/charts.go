package report

import (
	"fmt"
	"html/template"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/robust"
)

const cloudPoints = 400

// panel is one chart on the page.
type panel struct {
	Name    string // the alternative text
	SVG     template.HTML
	Caption string
	Faulty  bool
	Key     *colourKey
}

func newPanel(chart figure.Chart, height float64) panel {
	return panel{Name: chart.Title, SVG: template.HTML(chart.SVG(260, height))}
}

var (
	residualLabels = map[diag.Residual]string{diag.Size: "δT/T", diag.E1: "δe₁", diag.E2: "δe₂"}
	residualHues   = map[diag.Residual]color.Color{diag.Size: figure.Ink, diag.E1: figure.Blue, diag.E2: figure.Orange}
	propertyLabels = map[diag.Property]string{
		diag.Colour: "mean wavelength (nm)", diag.Magnitude: "instrumental magnitude", diag.X: "x (pixels)", diag.Y: "y (pixels)",
	}
)

// trendPanels has a chart of the size and one of the ellipticity, for each property, and the profiles.
func (r *Report) trendPanels(sample []*diag.Measurement) (panels []panel) {
	for _, property := range diag.Properties {
		for _, residuals := range [][]diag.Residual{{diag.Size}, {diag.E1, diag.E2}} {
			trends := slices.DeleteFunc(slices.Clone(r.Trends), func(t diag.Trend) bool {
				return t.Property != property || !slices.Contains(residuals, t.Residual)
			})
			if len(trends) > 0 {
				panels = append(panels, r.trendPanel(trends, subsample(sample, cloudPoints/len(trends))))
			}
		}
		for _, profile := range r.Profiles {
			if profile.Property == property {
				panels = append(panels, r.profilePanel(profile))
			}
		}
	}
	return panels
}

func (r *Report) hasFault(property diag.Property, residual diag.Residual) bool {
	return slices.ContainsFunc(r.Verdict.Faults, func(f diag.Fault) bool { return f.Test == string(property) && f.Residual == residual })
}

func (r *Report) profilePanel(profile diag.Profile) panel {
	changes := figure.Series{Colour: figure.Ink}
	for _, ring := range profile.Rings {
		changes.Add((ring.FromPx+ring.ToPx)/2, 100*ring.Change.Value)
		changes.Error = append(changes.Error, 100*ring.Change.Error)
	}
	p := newPanel(figure.Chart{Title: "Light by radius against " + string(profile.Property), Series: []figure.Series{changes}, Zero: true,
		X: figure.Axis{Label: "radius (pixels)", Log: true}, Y: figure.Axis{Label: "change (% of the flux)"}}, 200)
	p.Caption, p.Faulty = "residual of red stars minus blue", r.hasFault(profile.Property, diag.Light)
	if profile.Property == diag.Magnitude {
		p.Caption = "residual of faint stars minus bright"
	}
	return p
}

func (r *Report) trendPanel(trends []diag.Trend, stars []*diag.Measurement) panel {
	property, name, label, unit := trends[0].Property, "Ellipticity", "δe × 1000", 1000.0
	if trends[0].Residual == diag.Size {
		name, label, unit = "Size", "δT/T (%)", 100
	}
	chart := figure.Chart{Title: fmt.Sprintf("%s against %s", name, property), X: figure.Axis{Label: propertyLabels[property]}, Zero: true}
	cloud, faulty := figure.Series{Style: figure.Cloud}, false
	var changes []string
	for _, t := range trends {
		for _, m := range stars {
			value, _ := t.Residual.Of(m)
			cloud.Add(property.Of(m), unit*value)
		}
		means := figure.Series{Colour: residualHues[t.Residual]}
		if len(trends) > 1 {
			means.Label = string(t.Residual)
		}
		for _, bin := range t.Bins {
			means.Add(bin.At, unit*bin.Mean.Value)
			means.Error = append(means.Error, unit*bin.Mean.Error)
		}
		chart.Series = append(chart.Series, means)
		changes = append(changes, string(t.Residual)+" "+t.Residual.FormatEstimate(t.Change))
		faulty = faulty || r.hasFault(property, t.Residual)
	}
	limit := magnitudeQuantile(0.75, cloud.Y)
	chart.Y, chart.Series = figure.Axis{Label: label, Include: []float64{-limit, limit}}, append([]figure.Series{cloud}, chart.Series...)
	p := newPanel(chart, 200)
	p.Caption, p.Faulty = strings.Join(changes, "\n"), faulty
	return p
}

// magnitudeQuantile returns a quantile of the absolute values.
func magnitudeQuantile(p float64, values []float64) float64 {
	sizes := make([]float64, len(values))
	for i, v := range values {
		sizes[i] = math.Abs(v)
	}
	return robust.Quantile(sizes, p)
}

// newRhoPanels leaves out bins with too few pairs to mean anything.
func newRhoPanels(binsByStatus map[string][]diag.RhoBin) (panels []panel) {
	const minPairs = 10
	for k, name := range []string{"ρ1: δe with δe", "ρ2: e with δe", "ρ3: q with q", "ρ4: δe with q", "ρ5: e with q"} {
		chart := figure.Chart{Title: name, X: figure.Axis{Label: "separation (pixels)", Log: true}, Zero: true}
		largest := 0.0
		for i, status := range []string{model.StatusUsed, model.StatusReserved} {
			series := figure.Series{Label: status, Colour: []color.Color{figure.Grey, figure.Blue}[i]}
			for _, bin := range binsByStatus[status] {
				if rho := bin.Rho[k]; bin.Pairs >= minPairs {
					series.Add(math.Sqrt(bin.FromPx*bin.ToPx), rho.Value)
					series.Error, largest = append(series.Error, rho.Error), max(largest, math.Abs(rho.Value)+rho.Error)
				}
			}
			if series.X != nil {
				chart.Series = append(chart.Series, series)
			}
		}
		if largest == 0 {
			continue
		}
		exponent := math.Floor(math.Log10(largest))
		for _, series := range chart.Series {
			floats.Scale(math.Pow(10, -exponent), series.Y)
			floats.Scale(math.Pow(10, -exponent), series.Error)
		}
		chart.Y.Label = fmt.Sprintf("in units of 1e%.0f", exponent)
		panels = append(panels, newPanel(chart, 200))
	}
	return panels
}

func newBandPanels(planes []Plane) []panel {
	width := figure.Series{Colour: figure.Ink}
	e1, e2 := figure.Series{Label: "e1", Colour: figure.Blue}, figure.Series{Label: "e2", Colour: figure.Orange}
	for _, plane := range planes {
		if plane.WavelengthNM > 0 && plane.FWHMPx > 0 {
			width.Add(plane.WavelengthNM, plane.FWHMPx)
			e1.Add(plane.WavelengthNM, plane.E1)
			e2.Add(plane.WavelengthNM, plane.E2)
		}
	}
	if width.X == nil {
		return nil
	}
	x := figure.Axis{Label: "wavelength (nm)"}
	return []panel{
		newPanel(figure.Chart{Title: "Width", X: x, Y: figure.Axis{Label: "FWHM (pixels)"}, Series: []figure.Series{width}}, 180),
		newPanel(figure.Chart{Title: "Ellipticity", X: x, Y: figure.Axis{Label: "e"}, Series: []figure.Series{e1, e2}, Zero: true}, 180),
	}
}
