// Package report presents a diagnosis, as one self-contained page or as JSON.
package report

import (
	"cmp"
	"encoding/json"
	"io"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/star"
)

// Version is that of the JSON layout. Adding a field does not change it.
const Version = 1

const (
	bandPlanes = 7
	bandSide   = 63 // samples
)

// Report holds every number of the page.
type Report struct {
	Version int      `json:"version"`
	Model   string   `json:"model"`  // the file's name
	Inputs  []string `json:"inputs"` // those of the stars
	Notes   []string `json:"notes"`  // the fit's
	// Rho has the ρ statistics of the used and of the reserved stars.
	Rho    map[string][]diag.RhoBin `json:"rho"`
	Band   Band                     `json:"band"`
	Series *Series                  `json:"series,omitempty"` // nil for one exposure
	// Errors maps the model's own errors. It is empty for a model without a posterior.
	Errors []ErrorPoint `json:"errors,omitempty"`
	*diag.Diagnosis
}

// Band is the PSF across the band, at the star nearest the middle of the field.
type Band struct {
	StarID string  `json:"star_id"`
	SidePx float64 `json:"side_px"` // of the pictures
	Planes []Plane `json:"planes"`  // just one if the model is achromatic
}

// Plane is the PSF at one wavelength, with its adaptive moments, which are zero if it has none.
type Plane struct {
	WavelengthNM float64 `json:"wavelength_nm"` // 0 if the model is achromatic
	FWHMPx       float64 `json:"fwhm_px"`
	E1           float64 `json:"e1"`
	E2           float64 `json:"e2"`
	samples      []float32
}

// New completes a diagnosis with what only a report needs.
func New(d *diag.Diagnosis, modelName string, inputs, notes []string, threads int) (*Report, error) {
	r := &Report{Version: Version, Model: modelName, Inputs: inputs, Notes: append([]string{}, notes...),
		Rho: map[string][]diag.RhoBin{}, Band: Band{Planes: []Plane{}}, Diagnosis: d}
	for _, status := range []string{model.StatusUsed, model.StatusReserved} {
		r.Rho[status] = diag.Rho(d.Sample(status), threads)
	}
	if i := findCentralStar(d); i >= 0 {
		return r, cmp.Or(r.drawBand(&d.Set().Stars[i], d.Stars[i].Model.Size), mapErrors(r, &d.Set().Stars[i]))
	}
	return r, nil
}

// findCentralStar returns the measured star that is nearest the mean position, or −1.
func findCentralStar(d *diag.Diagnosis) int {
	var x, y float64
	sample := d.Sample(model.StatusUsed, model.StatusReserved)
	for _, m := range sample {
		x, y = x+m.X/float64(len(sample)), y+m.Y/float64(len(sample))
	}
	best, minimum := -1, math.Inf(1)
	for i, s := range d.Stars {
		if s.Measurement != nil && math.Hypot(s.X-x, s.Y-y) < minimum {
			best, minimum = i, math.Hypot(s.X-x, s.Y-y)
		}
	}
	return best
}

func (r *Report) drawBand(s *star.Star, size float64) error {
	psf, layout, err := r.Fit().Part(s.Chip)
	if err != nil {
		return err
	}
	target := model.Target{Chip: s.Chip, Exposure: s.Exposure, Orientation: layout.Orientation(s.Chip)}
	if target.Position, err = layout.Field(s.Chip, s.X, s.Y); err != nil {
		return err
	}
	sigma := math.Sqrt(size / 2)
	r.Band.StarID, r.Band.SidePx = s.ID, math.Ceil(min(20*sigma, float64(min(r.Set().Nx, r.Set().Ny))))
	grid := model.Grid{Nx: bandSide, Ny: bandSide, StepPx: r.Band.SidePx / bandSide}
	wavelengthNM := []float64{0}
	if band := psf.Params().Band; psf.Chromatic() {
		wavelengthNM = floats.Span(make([]float64, bandPlanes), band.MinNM, band.MaxNM)
	}
	for _, nm := range wavelengthNM {
		plane := Plane{WavelengthNM: nm, samples: make([]float32, bandSide*bandSide)}
		if nm > 0 {
			target.WavelengthNM, target.Shares = []float64{nm}, []float32{1}
		}
		if err := psf.Draw(plane.samples, grid, target); err != nil {
			return err
		}
		if shape, err := moments.Adaptive(moments.Image{Pixels: plane.samples, Nx: bandSide}, moments.Round(sigma/grid.StepPx)); err == nil {
			plane.FWHMPx = shape.FWHM() * grid.StepPx
			plane.E1, plane.E2 = shape.Ellipticity()
		}
		r.Band.Planes = append(r.Band.Planes, plane)
	}
	return nil
}

// WriteJSON writes the numbers.
func (r *Report) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(r) }
