package report

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"math"
	"slices"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/survey"
)

//go:embed validation.html
var validationSource string

const (
	// maxExposurePoints is how many exposures a chart shows singly; beyond it, consecutive ones are averaged.
	maxExposurePoints = 60
	worstExposures    = 10
)

type validationPage struct {
	*survey.Validation
	Directory                          string
	Worst                              []survey.Exposure
	Maps, Charts, RhoPanels, TauPanels []panel
}

// WriteValidation writes the page of a batch's validation.
func WriteValidation(w io.Writer, v *survey.Validation, directory string) error {
	layout, err := parseLayout()
	if err == nil {
		layout, err = layout.New("validation").Funcs(template.FuncMap{
			"formatSize": diag.Size.FormatEstimate, "formatShape": diag.E1.FormatEstimate,
		}).Parse(validationSource)
	}
	if err != nil {
		return err
	}
	return layout.Execute(w, validationPage{
		Validation: v, Directory: directory, Worst: listWorstExposures(v.Exposures), Maps: newFocalPlanePanels(v.FocalPlane),
		Charts: slices.Concat(
			newMeansPanels("colour", propertyLabels[diag.Colour], v.Trends["colour"]),
			newMeansPanels("magnitude", propertyLabels[diag.Magnitude], v.Trends["magnitude"]),
			newMeansPanels("exposure", "exposure", groupExposures(v.Exposures))),
		RhoPanels: newSurveyRhoPanels(v.Rho), TauPanels: newTauPanels(v.Tau),
	})
}

// listWorstExposures returns those whose mean residual is furthest from zero, in units of its error.
func listWorstExposures(exposures []survey.Exposure) []survey.Exposure {
	significance := func(e survey.Exposure) float64 {
		return max(math.Abs(e.Size.Value)/e.Size.Error, math.Abs(e.E1.Value)/e.E1.Error, math.Abs(e.E2.Value)/e.E2.Error)
	}
	const minStars = 5 // fewer give no usable error
	worst := slices.DeleteFunc(slices.Clone(exposures), func(e survey.Exposure) bool { return e.Stars < minStars })
	slices.SortStableFunc(worst, func(a, b survey.Exposure) int { return cmp.Compare(significance(b), significance(a)) })
	return worst[:min(len(worst), worstExposures)]
}

// groupExposures pools consecutive exposures, weighted by their numbers of stars.
func groupExposures(exposures []survey.Exposure) (bins []survey.TrendBin) {
	groupSize := (len(exposures) + maxExposurePoints - 1) / maxExposurePoints
	for first := 0; first < len(exposures); first += groupSize {
		var bin survey.TrendBin
		for i, e := range exposures[first:min(first+groupSize, len(exposures))] {
			if e.Stars == 0 {
				continue
			}
			bin.Stars += e.Stars
			fraction := float64(e.Stars) / float64(bin.Stars)
			pool := func(a, b diag.Estimate) diag.Estimate {
				return diag.Estimate{Value: a.Value + fraction*(b.Value-a.Value), Error: math.Hypot((1-fraction)*a.Error, fraction*b.Error)}
			}
			bin.At += fraction * (float64(first+i+1) - bin.At)
			bin.Size = pool(bin.Size, e.Size)
			bin.E1 = pool(bin.E1, e.E1)
			bin.E2 = pool(bin.E2, e.E2)
		}
		if bin.Stars > 0 {
			bins = append(bins, bin)
		}
	}
	return bins
}

func addEstimate(series *figure.Series, x float64, e diag.Estimate, unit float64) {
	series.Add(x, unit*e.Value)
	series.Error = append(series.Error, unit*e.Error)
}

// newMeansPanels charts the size and the ellipticity against a property.
func newMeansPanels(property, axisLabel string, bins []survey.TrendBin) []panel {
	if len(bins) == 0 {
		return nil
	}
	size := figure.Series{Colour: figure.Ink}
	e1, e2 := figure.Series{Label: "e1", Colour: figure.Blue}, figure.Series{Label: "e2", Colour: figure.Orange}
	for _, bin := range bins {
		addEstimate(&size, bin.At, bin.Size, 100)
		addEstimate(&e1, bin.At, bin.E1, 1000)
		addEstimate(&e2, bin.At, bin.E2, 1000)
	}
	newChart := func(name, label string, series ...figure.Series) panel {
		return newPanel(figure.Chart{Title: name + " against " + property, X: figure.Axis{Label: axisLabel}, Y: figure.Axis{Label: label},
			Series: series, Zero: true}, 200)
	}
	return []panel{newChart("Size", "δT/T (%)", size), newChart("Ellipticity", "δe × 1000", e1, e2)}
}

func newFocalPlanePanels(cells []survey.Cell) (panels []panel) {
	m := &fieldMap{}
	var residuals [3][]float64
	for _, cell := range cells {
		m.x, m.y = append(m.x, cell.FieldX), append(m.y, cell.FieldY)
		for i, value := range []float64{100 * cell.Size.Value, 1000 * cell.E1.Value, 1000 * cell.E2.Value} {
			residuals[i] = append(residuals[i], value)
		}
	}
	m.sidePx = max(slices.Max(m.x)-slices.Min(m.x), slices.Max(m.y)-slices.Min(m.y), 1)
	for i, title := range []string{"δT/T (%)", "δe1 × 1000", "δe2 × 1000"} {
		limit := figure.Round(magnitudeQuantile(0.9, residuals[i]) + 1e-9)
		panels = append(panels, m.colours(title, residuals[i], figure.Diverging, -limit, limit, "%+.2g"))
	}
	return panels
}

func newSurveyRhoPanels(bins []survey.RhoBin) (panels []panel) {
	for k, title := range []string{"ρ0: e with e", "ρ1: δe with δe", "ρ2: e with δe", "ρ3: q with q", "ρ4: δe with q", "ρ5: e with q"} {
		panels = appendCorrelationPanel(panels, title, len(bins), func(b int) (survey.Separation, diag.Estimate) {
			return bins[b].Separation, append([]diag.Estimate{bins[b].Rho0}, bins[b].Rho[:]...)[k]
		})
	}
	return panels
}

func newTauPanels(bins []survey.TauBin) (panels []panel) {
	for k, title := range []string{"τ0: galaxies with e", "τ2: galaxies with δe", "τ5: galaxies with q"} {
		panels = appendCorrelationPanel(panels, title, len(bins), func(b int) (survey.Separation, diag.Estimate) {
			return bins[b].Separation, []diag.Estimate{bins[b].Tau0, bins[b].Tau2, bins[b].Tau5}[k]
		})
	}
	return panels
}

// appendCorrelationPanel charts a correlation's modulus and its error on logarithmic axes, as surveys do.
func appendCorrelationPanel(panels []panel, title string, binCount int, getBin func(int) (survey.Separation, diag.Estimate)) []panel {
	if binCount == 0 {
		return panels
	}
	positive := figure.Series{Label: "positive", Style: figure.Dots, Colour: figure.Blue}
	negative := figure.Series{Label: "negative", Style: figure.Dots, Colour: figure.Orange}
	noise := figure.Series{Label: "1σ", Style: figure.Dashed, Colour: figure.Grey}
	for b := range binCount {
		separation, estimate := getBin(b)
		noise.Add(separation.MeanArcmin, estimate.Error)
		if estimate.Value > 0 {
			positive.Add(separation.MeanArcmin, estimate.Value)
		} else {
			negative.Add(separation.MeanArcmin, -estimate.Value)
		}
	}
	return append(panels, newPanel(figure.Chart{Title: title, Series: []figure.Series{positive, negative, noise},
		X: figure.Axis{Label: "separation (arcmin)", Log: true}, Y: figure.Axis{Label: "modulus", Log: true}}, 220))
}
