package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/correlation"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/wcs"
)

const (
	// chunkGalaxies is how many galaxies are in memory at a time.
	chunkGalaxies = 1 << 21
	// maxEllipticity is above any noisy estimate, and below the −99 and −9999 that mark failed measurements.
	maxEllipticity = 5
)

// GalaxyOptions name a shape catalogue.
type GalaxyOptions struct {
	Galaxies      string            `placeholder:"TABLE" help:"Shape catalogue with RA, DEC, E1, E2 (or G1, G2) and perhaps WEIGHT."`
	GalaxyColumns map[string]string `mapsep:"," placeholder:"e1=NAME" help:"Columns for ra, dec, e1, e2 and weight, where the usual names fail."`
	FlipE2        bool              `name:"flip-e2" help:"The catalogue's axes are east and north, not west and north."`
}

var defaultGalaxyColumns = map[string][]string{
	"ra": catalog.DefaultColumns["ra"], "dec": catalog.DefaultColumns["dec"],
	"e1": {"E1", "E_1", "G1", "G_1"}, "e2": {"E2", "E_2", "G2", "G_2"}, "weight": {"WEIGHT", "W"},
}

// galaxyCatalog streams a shape catalogue, and sums over the rows that it has passed on.
type galaxyCatalog struct {
	file    *table.File
	table   *table.Table
	columns map[string]*table.Column // by role; the weight may be nil
	flipE2  bool

	count, skippedCount             int
	squaredWeights, weightedSquares float64 // Σ w² and Σ w²|e|²
}

// openGalaxies returns nil if the options name no catalogue.
func openGalaxies(o GalaxyOptions) (*galaxyCatalog, error) {
	if o.Galaxies == "" {
		return nil, nil //nolint:nilnil // Galaxies are optional.
	}
	names := maps.Clone(defaultGalaxyColumns)
	for role, name := range o.GalaxyColumns {
		if names[strings.ToLower(role)] == nil {
			return nil, fmt.Errorf("--galaxy-columns has %q; name ra, dec, e1, e2 or weight", role)
		}
		names[strings.ToLower(role)] = []string{name}
	}
	file, err := table.Open(o.Galaxies, slices.Concat(slices.Collect(maps.Values(names))...)...)
	if err != nil {
		return nil, err
	}
	err = fmt.Errorf("%s: has no table", o.Galaxies)
	for _, t := range file.Tables {
		var columns map[string]*table.Column
		if columns, err = findGalaxyColumns(t, names); err == nil {
			return &galaxyCatalog{file: file, table: t, columns: columns, flipE2: o.FlipE2}, nil
		}
	}
	file.Close()
	return nil, err
}

func findGalaxyColumns(t *table.Table, names map[string][]string) (map[string]*table.Column, error) {
	columns := map[string]*table.Column{}
	for _, role := range slices.Sorted(maps.Keys(names)) {
		isChosen := len(names[role]) == 1
		if columns[role] = t.Column(names[role]...); isChosen {
			columns[role] = t.Select(names[role][0])
		}
		if columns[role] == nil && (role != "weight" || isChosen) {
			return nil, fmt.Errorf("%s: has no column %s among %s; pass --galaxy-columns %s=NAME", t.Name, names[role][0], t.Names(), role)
		}
	}
	return columns, nil
}

func (g *galaxyCatalog) close() {
	if g != nil {
		g.file.Close()
	}
}

// forEachChunk passes on the galaxies, with the ellipticity as the first field. It reuses the slice.
func (g *galaxyCatalog) forEachChunk(ctx context.Context, use func([]correlation.Point) error) error {
	var points []correlation.Point
	err := g.table.Each(func(row *table.Row) (err error) {
		if point, ok := g.readPoint(row); ok {
			points = append(points, point)
		}
		if len(points) == chunkGalaxies {
			err = use(points)
			points = points[:0]
		}
		return cmp.Or(err, ctx.Err())
	})
	if err != nil {
		return err
	}
	return use(points)
}

// readPoint reports false for a row without a position, an ellipticity or a positive weight.
func (g *galaxyCatalog) readPoint(row *table.Row) (correlation.Point, bool) {
	ra, dec := row.Degrees(g.columns["ra"], true), row.Degrees(g.columns["dec"], false)
	e1, e2, weight := row.Float(g.columns["e1"]), row.Float(g.columns["e2"]), 1.0
	if column := g.columns["weight"]; column != nil {
		weight = float64(float32(row.Float(column)))
	}
	if !(math.Abs(ra) <= 720 && math.Abs(dec) <= 90 && math.Hypot(e1, e2) <= maxEllipticity && weight > 0 && weight <= math.MaxFloat32) {
		g.skippedCount++
		return correlation.Point{}, false
	}
	if g.flipE2 {
		e2 = -e2
	}
	g.count++
	g.squaredWeights += weight * weight
	g.weightedSquares += weight * weight * (e1*e1 + e2*e2)
	return correlation.Point{Direction: wcs.Towards(ra, dec), Weight: float32(weight), Fields: [correlation.FieldCount]complex64{complex64(complex(e1, e2))}}, true
}

func (g *galaxyCatalog) listNotes() []string {
	if g.skippedCount == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Galaxies left out for lack of a position, a positive weight or an ellipticity up to %d: %d.", maxEllipticity, g.skippedCount)}
}
