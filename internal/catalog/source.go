package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/star"
)

// Source is an object on one chip: the value that catalogues, images and the star selection exchange.
type Source struct {
	star.Target // Dropped is the reason why it cannot be used, even if it is a star
	Origin
	Sequence  int    // position in the order of reading, over all tables
	ChipIndex int    // index in the set's chips
	Rejected  string // reason why it is not a star, or empty
}

// Origin identifies a row of a table.
type Origin struct {
	Table *Table
	Row   int
}

// IsDetected reports whether the source was found in an image, and so has no row.
func (o Origin) IsDetected() bool { return o.Table == nil }

// IsFlagged reports whether SExtractor's FLAGS has a bit set other than the first, which only warns of a neighbour.
func (t *Table) IsFlagged(row *table.Row) bool {
	flags := row.Float(t.flags)
	return flags > 0 && int64(flags)&0xfe != 0
}

// ReadSource reads and validates a row. Without a chip column, Chip holds EXT_NUMBER.
func (t *Table) ReadSource(row *table.Row) (Source, error) {
	target, err := t.ReadTarget(row, cmp.Or(t.Chip, t.Extension))
	if err == nil {
		err = t.wrapRowError("star", target.ID, row, target.Normalise(row.Index, !t.HasPixels(), nil))
	}
	return Source{Target: target, Origin: Origin{t, row.Index}}, err
}

// ReadTarget reads a row's ID, position and chip.
func (t *Table) ReadTarget(row *table.Row, chip *table.Column) (target star.Target, err error) {
	const maxWindowedShiftPx = 2 // a windowed centroid further than this from X_IMAGE, Y_IMAGE has diverged
	target = star.Target{
		ID: t.readID(row), X: row.Float(t.X) + t.offset, Y: row.Float(t.Y) + t.offset, Dropped: row.Text(t.dropped),
	}
	target.RA, target.Dec = t.readSky(row)
	if t.imageX != nil && strings.EqualFold(getName(t.X), "XWIN_IMAGE") {
		if x, y := row.Float(t.imageX)+t.offset, row.Float(t.imageY)+t.offset; !(math.Hypot(target.X-x, target.Y-y) <= maxWindowedShiftPx) {
			target.X, target.Y = x, y
		}
	}
	if t.HasPixels() && target.RA == 0 && target.Dec == 0 { // SExtractor's values for an image without a WCS
		target.RA, target.Dec = math.NaN(), math.NaN()
	}
	if number, _ := strconv.ParseFloat(row.Text(t.exposure), 64); number == float64(int32(number)) {
		target.Exposure = int(number)
	}
	if chip != nil {
		target.Chip, err = star.ChipID(row.Float(chip))
	}
	return target, t.wrapRowError("row", target.ID, row, err)
}

func (t *Table) readID(row *table.Row) string {
	id := row.Text(t.ID)
	if digits, found := strings.CutSuffix(id, ".0"); found && strings.Trim(digits, "0123456789") == "" {
		return digits // an integer that was stored as a float
	}
	return id
}

// VignetCentre returns the position about which a row's VIGNET was cut. SExtractor uses
// X_IMAGE and Y_IMAGE, even where the windowed centroid x, y lies in the next pixel.
func (t *Table) VignetCentre(row *table.Row, x, y float64) (float64, float64) {
	const tieBreakPx = 1e-5 // SExtractor assigns a position on an edge to the lower pixel
	if t.imageX == nil {
		return x, y
	}
	return row.Float(t.imageX) + t.offset - tieBreakPx, row.Float(t.imageY) + t.offset - tieBreakPx
}

func getName(column *table.Column) string { return cmp.Or(column, &table.Column{}).Name }

// wrapRowError prefixes a non-nil err with the table and the row.
func (t *Table) wrapRowError(noun, id string, row *table.Row, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", t.Name, star.Label(noun, id, row.Index), err)
}

// ScanRows calls visit for each row of the tables, until it fails or ctx ends.
func ScanRows(ctx context.Context, tables []*Table, visit func(*Table, *table.Row) error) error {
	const rowsPerContextCheck = 256
	for _, t := range tables {
		err := t.Each(func(row *table.Row) error {
			if row.Index%rowsPerContextCheck == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			return visit(t, row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ScanOrigins calls visit with the row of each origins[i] that has a table, in one pass over each table.
func ScanOrigins(ctx context.Context, origins []Origin, visit func(i int, t *Table, row *table.Row) error) error {
	indices := map[Origin][]int{}
	var tables []*Table
	for i, origin := range origins {
		indices[origin] = append(indices[origin], i)
		if origin.Table != nil && !slices.Contains(tables, origin.Table) {
			tables = append(tables, origin.Table)
		}
	}
	return ScanRows(ctx, tables, func(t *Table, row *table.Row) error {
		for _, i := range indices[Origin{t, row.Index}] {
			if err := visit(i, t, row); err != nil {
				return err
			}
		}
		return nil
	})
}

// Counts holds the number of sources for each reason of exclusion.
type Counts map[string]int

// String lists the counts in descending order.
func (c Counts) String() string {
	reasons := slices.SortedFunc(maps.Keys(c), func(a, b string) int { return cmp.Or(c[b]-c[a], cmp.Compare(a, b)) })
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%d %s", c[reason], reason)
	}
	return strings.Join(reasons, ", ")
}
