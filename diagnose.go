package lrca

import (
	"context"
	"fmt"
	"slices"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

// Diagnosis holds the residuals in size and shape of each star, their statistics and
// trends, and a verdict. It prints as a short summary, and marshals to JSON.
type Diagnosis = diag.Diagnosis

// Diagnose compares a model with stars, on the given number of threads or, for 0,
// on all. Stars that the fit never saw count as reserved.
func Diagnose(ctx context.Context, m *Model, stars *Stars, threads int) (*Diagnosis, error) {
	if _, err := m.series.resolveNumber(len(stars.Exposures)); err != nil {
		return nil, fmt.Errorf("give the stars of all the series' exposures, in order, with InputOptions.Series; or those of one with its own model: %w", err)
	}
	part := func(chip int) (*model.Model, *star.Layout, error) {
		p, err := m.part(chip)
		if err != nil {
			return nil, nil, err
		}
		psf, err := p.psf()
		return psf, p.layout, err
	}
	fit := diag.Fit{Part: part, Layout: m.layout, Stars: m.contents.Stars}
	for _, p := range m.contents.Parts {
		fit.IsCrowded = fit.IsCrowded || slices.ContainsFunc(p.Settings, func(s model.Setting) bool { return s.Key == model.CrowdedKey && s.Value == true })
	}
	return diag.Measure(ctx, fit, stars, threads)
}
