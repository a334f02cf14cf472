package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"path/filepath"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/model"
)

//go:embed page.html
var pageSource string

// page is what the template shows. Names, IDs, statuses and notes reach it as
// plain strings, which it escapes; only our own charts and pictures are trusted markup.
type page struct {
	*Report
	Samples   []sampleTable
	Examples  []gallery
	Maps      []panel
	ErrorMaps []panel
	Trends    []panel
	Rho       []panel
	Planes    []planePicture
	Spectral  []panel
	Drops     []drop
	Binned    bool // the maps show cells, not stars
}

type sampleTable struct {
	Name string
	diag.Summary
}

// parseLayout returns the page's template, which also defines "head" and "panels".
func parseLayout() (*template.Template, error) {
	return template.New("page").Funcs(template.FuncMap{
		"base":         filepath.Base,
		"residuals":    func() []diag.Residual { return diag.Residuals },
		"label":        func(r diag.Residual) string { return residualLabels[r] },
		"seriesPanels": newSeriesPanels,
		"fixed":        func(digits int, value float64) string { return fmt.Sprintf("%.*f", digits, value) },
	}).Parse(pageSource)
}

// WriteHTML writes the page.
func (r *Report) WriteHTML(w io.Writer) error {
	layout, err := parseLayout()
	if err != nil {
		return err
	}
	all := r.Sample(model.StatusUsed, model.StatusReserved)
	p := page{Report: r, Examples: r.examples(), Maps: mapPanels(all), ErrorMaps: newErrorPanels(r.Errors),
		Trends: r.trendPanels(all), Rho: newRhoPanels(r.Rho),
		Planes: newPlanePictures(r.Band.Planes), Spectral: newBandPanels(r.Band.Planes), Drops: r.drops(), Binned: len(all) > maxMapPoints}
	for _, s := range []sampleTable{{"Reserved", r.Reserved}, {"Used", r.Used}} {
		if s.Measured > 1 {
			p.Samples = append(p.Samples, s)
		}
	}
	return layout.Execute(w, p)
}
