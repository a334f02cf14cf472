// Package survey joins the reserved stars of many exposures into the validation that surveys publish:
// mean residuals, their trends, a stack on the focal plane, and ρ and τ statistics.
//
// It reads one exposure at a time, twice. Only what the correlations need of each star stays in memory.
// All stars have equal weights, so that the numbers follow from the table of stars alone.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/correlation"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/wcs"
)

const (
	// Version is that of the JSON layout. Adding a field does not change it.
	Version = 1
	// MaxStars bounds the memory, which is about 130 bytes a star.
	MaxStars = 100_000_000
	maxBins  = 1000
)

// Options configure the correlations.
type Options struct {
	MinSeparation float64 `default:"0.5" placeholder:"ARCMIN" help:"Smallest separation of the ρ and τ statistics (default: ${default})."`
	MaxSeparation float64 `default:"250" placeholder:"ARCMIN" help:"Largest separation (default: ${default})."`
	Bins          int     `default:"20" placeholder:"N" help:"Number of bins, even in the logarithm of the separation (default: ${default})."`
	Threads       int     `placeholder:"N" help:"Cores to use (default: all)."`

	GalaxyOptions `embed:"" group:"Galaxies, for the τ statistics"`
}

// Validation holds every number of the page. All are finite.
type Validation struct {
	Version int `json:"version"`
	Means
	// Excluded counts the reserved stars that have no moments or are outliers in their exposure.
	Excluded int `json:"excluded"`
	// Sky has the mean residuals along the sky's axes: size, e1, e2, rho4, e41 and e42.
	Sky        map[string]diag.Estimate `json:"sky"`
	Exposures  []Exposure               `json:"exposures"`
	Trends     map[string][]TrendBin    `json:"trends"` // by colour and magnitude
	FocalPlane []Cell                   `json:"focal_plane"`
	Rho        []RhoBin                 `json:"rho"`
	Tau        []TauBin                 `json:"tau"`
	Galaxies   int                      `json:"galaxies"`
	Notes      []string                 `json:"notes"`

	idWidth, locatedCount int
}

// Exposure is one model of the batch, with the mean residuals of its stars.
type Exposure struct {
	Model string `json:"model"`
	Means
	path string
}

// NewExposure names a model and its file from WriteResiduals.
func NewExposure(model, residualsPath string) Exposure {
	return Exposure{Model: model, path: residualsPath}
}

// Validate computes the statistics of the exposures.
func Validate(ctx context.Context, exposures []Exposure, o Options) (*Validation, error) {
	if !(0 < o.MinSeparation && o.MinSeparation < o.MaxSeparation && o.MaxSeparation <= 180*60) || o.Bins < 1 || o.Bins > maxBins {
		return nil, fmt.Errorf("cannot make %d bins from %g to %g arcminutes; give 1 to %d bins, and increasing separations within (0, 10800]",
			o.Bins, o.MinSeparation, o.MaxSeparation, maxBins)
	}
	galaxies, err := openGalaxies(o.GalaxyOptions)
	if err != nil {
		return nil, err
	}
	defer galaxies.close()
	v := &Validation{Version: Version, Exposures: exposures, Sky: map[string]diag.Estimate{}, Trends: map[string][]TrendBin{}, idWidth: 1}
	trends := map[string]*trend{"colour": {column: colourColumn}, "magnitude": {column: magnitudeColumn}}
	plane := &focalPlane{extents: map[int][2][2]float64{}, cells: map[[3]int]*cellAccumulator{}}
	if err := v.collect(ctx, trends, plane); err != nil {
		return nil, err
	}
	points, err := v.accumulate(ctx, trends, plane)
	if err != nil {
		return nil, err
	}
	switch {
	case len(points) == 0:
		v.Notes = append(v.Notes, "The stars have neither a WCS nor a pixel scale, so there are no ρ statistics.")
	case v.locatedCount == 0:
		v.Notes = append(v.Notes, "The stars have no WCS, so the ρ statistics use separations in the field, with all exposures overlaid.")
	case v.locatedCount < v.Stars:
		v.Notes = append(v.Notes, fmt.Sprintf("%d stars have no WCS, and are not in the correlations.", v.Stars-v.locatedCount))
	}
	if galaxies != nil && v.locatedCount == 0 {
		return nil, errors.New("the stars have no WCS, so they cannot be paired with galaxies")
	}
	return v, v.correlate(ctx, correlation.NewTree(points), galaxies, o)
}

// collect is the first pass. It computes the means, and the ranges that the bins need.
func (v *Validation) collect(ctx context.Context, trends map[string]*trend, plane *focalPlane) error {
	var total residualAccumulator
	var sky [6]accumulator
	for i := range v.Exposures {
		rows, excludedCount, err := readResiduals(v.Exposures[i].path)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		var own residualAccumulator
		for k := range rows {
			r := &rows[k]
			own.add(r)
			total.add(r)
			for c, value := range r.computeResiduals(skyStarColumn, skyModelColumn) {
				sky[c].add(value)
				sky[3+c].add(r.values[skyStarColumn+3+c] - r.values[skyModelColumn+3+c])
			}
			for _, t := range trends {
				t.collect(r)
			}
			plane.collect(r)
			v.idWidth = max(v.idWidth, fits.TextWidth(r.id))
			if !math.IsNaN(r.values[raColumn]) {
				v.locatedCount++
			}
		}
		v.Exposures[i].Means = own.means()
		v.Excluded += excludedCount
		if total[0].count > MaxStars {
			return fmt.Errorf("there are more reserved stars than the limit of %d; validate the survey in parts", MaxStars)
		}
	}
	if v.Means = total.means(); v.Stars == 0 {
		return fmt.Errorf("none of the %d exposures has a measured reserved star; fit them with FitOptions.Reserve=0.2", len(v.Exposures))
	}
	for c, name := range []string{"size", "e1", "e2", "rho4", "e41", "e42"} {
		if sky[c].count > 0 {
			v.Sky[name] = sky[c].estimate()
		}
	}
	return nil
}

// accumulate is the second pass. It fills the bins, and returns the stars of the correlations.
func (v *Validation) accumulate(ctx context.Context, trends map[string]*trend, plane *focalPlane) ([]correlation.Point, error) {
	for _, t := range trends {
		t.fixEdges()
	}
	plane.fixPitch(v.Stars)
	points := make([]correlation.Point, 0, cmp.Or(v.locatedCount, v.Stars))
	for _, e := range v.Exposures {
		rows, _, err := readResiduals(e.path)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
		for k := range rows {
			r := &rows[k]
			for _, t := range trends {
				t.add(r)
			}
			plane.add(r)
			if direction := r.locate(v.locatedCount > 0); !math.IsNaN(direction[0]) {
				fields := diag.ComputeRhoFields(r.shape(skyStarColumn), r.shape(skyModelColumn))
				points = append(points, correlation.Point{Direction: direction, Weight: 1, Fields: fields})
			}
		}
	}
	for name, t := range trends {
		v.Trends[name] = t.listBins()
	}
	v.FocalPlane = plane.listCells()
	return points, nil
}

// locate returns the star's direction, or NaN. Unless onSky, the field is the tangent plane at RA = Dec = 0.
func (r *row) locate(onSky bool) wcs.Direction {
	if onSky {
		return wcs.Towards(r.values[raColumn], r.values[decColumn])
	}
	arcsecPerPx := math.Sqrt(r.values[skyModelColumn] / r.values[fieldModelColumn])
	return wcs.NewTangent(0, 0).Deproject(arcsecPerPx*r.values[fieldXColumn], arcsecPerPx*r.values[fieldYColumn])
}
