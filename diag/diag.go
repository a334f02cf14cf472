// Package diag compares a model with stars: the residuals in size and shape,
// their trends and correlations, and a verdict.
//
// Size is T = Cxx + Cyy of the adaptive moments, in pixels², and ellipticity is
// the distortion, along the field's axes. Each star is compared with the model
// drawn on its own pixels, at its own sub-pixel phase and under its own mask, so
// that undersampling biases both alike. A residual is star minus model.
package diag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/star"
)

// Fit is a fitted model with what the fit recorded.
type Fit struct {
	// Part returns the model that serves a chip, and the layout of that model's field.
	Part func(chip int) (*model.Model, *star.Layout, error)
	// Layout places all the chips. If it is nil, they are set side by side.
	Layout *star.Layout
	Stars  []model.StarRecord
	// IsCrowded says that the fit subtracted the stars' neighbours, so that the comparison does too.
	IsCrowded bool
}

// Diagnosis is the comparison of a model with a set of stars. All its numbers are finite.
type Diagnosis struct {
	Verdict  Verdict `json:"verdict"`
	Used     Summary `json:"used"`
	Reserved Summary `json:"reserved"`
	// Dropped counts the other stars by reason, commonest first.
	Dropped []Reason `json:"dropped"`
	// Trends and Profiles are those of used and reserved stars together.
	Trends   []Trend   `json:"trends"`
	Profiles []Profile `json:"profiles"`
	Noise    Noise     `json:"noise"`
	// Pixels and Correlations are those of at most 1,000 used and reserved stars.
	Pixels       Pixels        `json:"pixels"`
	Correlations []Correlation `json:"correlations"`
	Cluster      *Cluster      `json:"cluster"` // nil if no circle is mostly excluded
	Stars        []Star        `json:"stars"`   // in the set's order

	fit         Fit
	set         *star.Set
	meanSED     []float32           // stands for the SED of a star without one
	records     []*model.StarRecord // nil for a star that the fit never saw
	toField     func(chip int, x, y float64) (u, v float64)
	typicalSize float64 // the model's median T in pixels², or 0
}

// Reason is why some stars were dropped.
type Reason struct {
	Status string `json:"status"`
	Count  int    `json:"count"`
}

// Star is the outcome for one star.
type Star struct {
	ID   string `json:"id"`
	Chip int    `json:"chip"`
	// Status is the fit's. A star that the fit never saw counts as reserved.
	Status string `json:"status"`
	// Measurement is nil for a dropped star, and for one that has no adaptive moments.
	*Measurement
}

// Measurement compares one star with the model.
type Measurement struct {
	X     float64 `json:"x"` // in the field: the detector's pixels, or the first chip's on a mosaic
	Y     float64 `json:"y"`
	ChipX float64 `json:"chip_x"`
	ChipY float64 `json:"chip_y"`
	// Sky is nil if the stars have neither a WCS nor a pixel scale.
	Sky *Sky `json:"sky,omitempty"`
	// ColourNM is the mean wavelength of the SED, or 0 without one.
	ColourNM  float64 `json:"colour_nm"`
	Magnitude float64 `json:"magnitude"` // −2.5 log₁₀ flux
	Star      Shape   `json:"star"`
	Model     Shape   `json:"model"`
	// SizeNoise, which is relative, and ShapeNoise are the errors that pixel noise gives the star's moments.
	SizeNoise  float64 `json:"size_noise"`
	ShapeNoise float64 `json:"shape_noise"`
	ChiSquared float64 `json:"chi_squared"` // per pixel
	// Outlier marks a star so far from the others that statistics leave it out.
	Outlier bool `json:"outlier"`
	rings   rings
}

// Shape is a size and an ellipticity.
type Shape struct {
	Size float64 `json:"size"`
	E1   float64 `json:"e1"`
	E2   float64 `json:"e2"`
}

// Measure compares the model with the stars that it was fitted to, or with others.
func Measure(ctx context.Context, fit Fit, stars *star.Set, threads int) (*Diagnosis, error) {
	set, err := stars.ValidateAtLeast(1)
	if err != nil && (!errors.Is(err, star.ErrTooFewStars) || set.Usable() == 0) { // only a fit has a minimum
		return nil, err
	}
	d := &Diagnosis{Stars: make([]Star, len(set.Stars)), fit: fit, set: set, meanSED: set.ComputeMeanSED(), records: matchRecords(fit.Stars, set), toField: newFieldMapper(fit.Layout, set)}
	patterns, err := measureStars(ctx, d, threads)
	if err != nil {
		return nil, err
	}
	markOutliers(d.Sample(model.StatusUsed, model.StatusReserved))
	d.Used, d.Reserved = d.summarise(model.StatusUsed), d.summarise(model.StatusReserved)
	d.Dropped = d.reasons()
	d.findTrends()
	patterns = slices.DeleteFunc(patterns, func(p *pattern) bool { return p == nil || p.Outlier })
	d.Pixels, d.Correlations, d.Cluster = summarisePixels(patterns), measureSpatialCorrelations(patterns), findCluster(d)
	d.Verdict = d.computeVerdict()
	return d, nil
}

// measureStars sets each star's status and measurement, and returns the patterns of an even sample, nil where a star has none.
func measureStars(ctx context.Context, d *Diagnosis, threads int) ([]*pattern, error) {
	var kept []int
	for i := range d.Stars {
		s := &d.set.Stars[i]
		d.Stars[i] = Star{ID: s.ID, Chip: s.Chip, Status: cmp.Or(s.Dropped, model.StatusReserved)}
		if d.records[i] != nil && s.Dropped == "" {
			d.Stars[i].Status = d.records[i].Status
		}
		if d.Stars[i].Kept() {
			kept = append(kept, i)
		}
	}
	scratch := make([]*comparison, parallel.Workers(threads))
	for worker := range scratch {
		scratch[worker] = d.newComparison()
	}
	d.typicalSize = scratch[0].measureTypicalSize(kept)
	err := learnNoise(ctx, d, scratch, kept, threads)
	if err != nil {
		return nil, err
	}
	radiusPx := min(params.patternSigmas*math.Sqrt(d.typicalSize/2), float64(max(d.set.Nx, d.set.Ny)/2))
	patterns, stride := make([]*pattern, len(kept)), 1+(len(kept)-1)/params.maxPatternStars
	err = parallel.Try(ctx, threads, len(kept), func(worker, k int) (err error) {
		c, s := scratch[worker], &d.Stars[kept[k]]
		s.Measurement, err = c.measure(kept[k])
		if err == nil && k%stride == 0 {
			patterns[k], err = measurePattern(c, s, radiusPx, kept)
		}
		if err != nil && !errors.Is(err, moments.ErrNoShape) {
			return fmt.Errorf("%s: %w", star.Label("star", s.ID, kept[k]), err)
		}
		return nil
	})
	return patterns, err
}

// Kept reports whether the star was used or reserved.
func (s Star) Kept() bool { return s.Status == model.StatusUsed || s.Status == model.StatusReserved }

// Sample returns the measured stars of the given statuses, less the outliers.
func (d *Diagnosis) Sample(statuses ...string) []*Measurement {
	var sample []*Measurement
	for _, s := range d.Stars {
		if s.Measurement != nil && !s.Outlier && slices.Contains(statuses, s.Status) {
			sample = append(sample, s.Measurement)
		}
	}
	return sample
}

// ToField returns a position on a chip in the axes of the measurements' X and Y.
func (d *Diagnosis) ToField(chip int, x, y float64) (u, v float64) { return d.toField(chip, x, y) }

// newFieldMapper returns the map from a chip's pixels to the field.
func newFieldMapper(layout *star.Layout, set *star.Set) func(chip int, x, y float64) (u, v float64) {
	if layout != nil {
		return func(chip int, x, y float64) (u, v float64) {
			at, _ := layout.Field(chip, x, y) // drawing has refused unknown chips
			return at[0], at[1]
		}
	}
	ids, pitch := set.ChipIDs(), 0.0
	for _, s := range set.Stars {
		if s.Dropped == "" {
			pitch = max(pitch, 1.1*s.X, 1.1*s.Y)
		}
	}
	across := int(math.Ceil(math.Sqrt(float64(len(ids)))))
	return func(chip int, x, y float64) (u, v float64) {
		i := slices.Index(ids, chip)
		return x + pitch*float64(i%across), y + pitch*float64(i/across)
	}
}

// DroppedCount is the number of stars that were neither used nor reserved.
func (d *Diagnosis) DroppedCount() int { return len(d.Stars) - d.Used.Count - d.Reserved.Count }

// Fit returns what was diagnosed.
func (d *Diagnosis) Fit() Fit { return d.fit }

// Set returns the stars, validated.
func (d *Diagnosis) Set() *star.Set { return d.set }

// matchRecords finds stars by position, since IDs may be mere row numbers, which every catalogue has.
func matchRecords(records []model.StarRecord, set *star.Set) []*model.StarRecord {
	type position struct {
		exposure, chip int
		x, y           float32
	}
	byPosition := make(map[position]*model.StarRecord, len(records))
	for i, r := range records {
		byPosition[position{r.Exposure, r.Chip, float32(r.X), float32(r.Y)}] = &records[i]
	}
	matched := make([]*model.StarRecord, len(set.Stars))
	for i, s := range set.Stars {
		matched[i] = byPosition[position{s.Exposure, s.Chip, float32(s.X), float32(s.Y)}]
		if i < len(records) && records[i].X == s.X && records[i].Y == s.Y && records[i].Chip == s.Chip {
			matched[i] = &records[i] // its own row, should two share a position
		}
	}
	return matched
}

func (d *Diagnosis) reasons() []Reason {
	counts := map[string]int{}
	for _, s := range d.Stars {
		if !s.Kept() {
			counts[s.Status]++
		}
	}
	reasons := []Reason{}
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		reasons = append(reasons, Reason{status, counts[status]})
	}
	slices.SortStableFunc(reasons, func(a, b Reason) int { return b.Count - a.Count })
	return reasons
}
