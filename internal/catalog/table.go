// Package catalog reads sources, targets and their spectra from tables. Rows are streamed, in constant memory.
package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// DefaultColumns lists the column names of each role, in order of preference.
// The names of x and y, and of ra and dec, are paired by index.
var DefaultColumns = map[string][]string{
	"x":    {"X", "XWIN_IMAGE", "X_IMAGE", "X_IMAGE_DBL", "XPSF_IMAGE", "X_PIX", "XPOS", "XCENTROID", "X_CENTROID"},
	"y":    {"Y", "YWIN_IMAGE", "Y_IMAGE", "Y_IMAGE_DBL", "YPSF_IMAGE", "Y_PIX", "YPOS", "YCENTROID", "Y_CENTROID"},
	"ra":   {"RA", "ALPHAWIN_J2000", "ALPHA_J2000", "RA_ICRS", "RAJ2000", "_RAJ2000", "RA_DEG", "RAMEAN", "RIGHT_ASCENSION"},
	"dec":  {"DEC", "DELTAWIN_J2000", "DELTA_J2000", "DE_ICRS", "DEJ2000", "_DEJ2000", "DEC_DEG", "DECMEAN", "DECLINATION"},
	"id":   {"ID", "NUMBER", "SOURCE_ID", "OBJID", "OBJECT_ID", "STAR_ID", "NAME"},
	"chip": {"CHIP", "CCDNUM"},
}

// Table is a table of stars, detections or targets with its columns resolved. An absent column is nil.
type Table struct {
	*table.Table
	// Header is that of the image on which SExtractor ran, or nil.
	Header                                     fits.Header
	ID, Chip, X, Y, RA, Dec, Extension, Vignet *table.Column

	file                                     *table.File
	flags, dropped, exposure, imageX, imageY *table.Column
	motion                                   *properMotion // nil unless the sky positions are moved
	offset                                   float64       // converts the table's pixel positions to 1-based ones
}

// Open opens a file of tables. The header of a text table is recognised by the column names that options imply.
func Open(path string, o options.Input) (*table.File, error) {
	names := slices.Concat(slices.Concat(slices.Collect(maps.Values(DefaultColumns))...), listSEDColumns(o.SEDOptions))
	return table.Open(path, slices.AppendSeq(names, maps.Values(o.Columns))...)
}

// NewTable resolves the column of each role: the one in overrides, by name or 1-based number, else the default.
func NewTable(file *table.File, raw *table.Table, overrides map[string]string) (*Table, error) {
	t := &Table{
		Table: raw, file: file, ID: raw.Column(DefaultColumns["id"]...), Chip: raw.Column(DefaultColumns["chip"]...),
		Extension: raw.Column("EXT_NUMBER"), Vignet: raw.Column("VIGNET"), flags: raw.Column("FLAGS"), dropped: raw.Column("DROPPED"),
	}
	t.X, t.Y = t.findPair(DefaultColumns["x"], DefaultColumns["y"])
	t.RA, t.Dec = t.findPair(DefaultColumns["ra"], DefaultColumns["dec"])
	t.exposure = raw.Column("EXPOSURE")
	t.imageX, t.imageY = t.findPair([]string{"X_IMAGE"}, []string{"Y_IMAGE"})
	if t.Nameless() && len(t.Columns) == 2 && len(overrides) == 0 {
		t.X, t.Y = t.Columns[0], t.Columns[1]
	}
	if overrides["ra"] != "" && overrides["x"] == "" {
		t.X, t.Y = nil, nil
	}
	roles := map[string]**table.Column{"x": &t.X, "y": &t.Y, "ra": &t.RA, "dec": &t.Dec, "id": &t.ID, "chip": &t.Chip}
	for _, role := range slices.Sorted(maps.Keys(overrides)) {
		column := t.Select(overrides[role])
		if column == nil {
			return nil, fmt.Errorf("%s: has no column %s; it has %s", t.Name, overrides[role], t.Names())
		}
		*roles[role] = column
	}
	if t.HasPixels() && strings.HasSuffix(strings.ToUpper(t.X.Name), "CENTROID") {
		t.offset = 1 // photutils is 0-based
	}
	if t.HasSky() && t.RA.DegreesPerUnit()*t.Dec.DegreesPerUnit() == 0 {
		if !t.HasPixels() {
			return nil, fmt.Errorf("%s: RA and DEC are in %q and %q; give them in degrees", t.Name, t.RA.Unit, t.Dec.Unit)
		}
		t.RA, t.Dec = nil, nil
	}
	return t, nil
}

func (t *Table) findPair(firstNames, secondNames []string) (first, second *table.Column) {
	for i, name := range firstNames {
		if t.Column(name) != nil && t.Column(secondNames[i]) != nil {
			return t.Column(name), t.Column(secondNames[i])
		}
	}
	return nil, nil
}

// HasPixels reports whether the table has pixel positions.
func (t *Table) HasPixels() bool { return t.X != nil && t.Y != nil }

// HasSky reports whether the table has sky positions.
func (t *Table) HasSky() bool { return t.RA != nil && t.Dec != nil }

// IsLDACHeader reports whether t holds the image header of the next table of an LDAC file.
func IsLDACHeader(t *table.Table) bool { return t.FITS != nil && t.FITS.Name == "LDAC_IMHEAD" }

// FindTables returns the first table that has positions and those with the same EXTNAME, such as the chips of an LDAC file.
func FindTables(file *table.File, o options.Input) ([]*Table, error) {
	return findTables(file, o, func(t *Table) error {
		if t.HasPixels() || t.HasSky() {
			return nil
		}
		return fmt.Errorf("%s: has no columns X and Y, or RA and DEC, among %s; rename them, or pass InputOptions.Columns with x=A,y=B for their names or numbers",
			t.Name, t.Names())
	})
}

// findTables is FindTables for the first table that passes check.
func findTables(file *table.File, o options.Input, check func(*Table) error) (tables []*Table, err error) {
	var header fits.Header
	errNoTable := fmt.Errorf("%s: has no table; give a catalogue", file.Path)
	for i, raw := range file.Tables {
		if IsLDACHeader(raw) {
			if raw.FITS.NumRows != 1 || len(raw.Columns) == 0 {
				return nil, fmt.Errorf("%s: holds no header; run SExtractor again", raw.Name)
			}
			row, err := raw.FITS.Row(0)
			if err != nil {
				return nil, err
			}
			header = fits.ParseHeader(string(raw.Columns[0].FITS.Bytes(row)))
			continue
		}
		if len(tables) > 0 && (raw.FITS == nil || raw.FITS.Name != tables[0].FITS.Name) {
			continue
		}
		t, err := NewTable(file, raw, o.Columns)
		if err == nil {
			err = check(t)
		}
		if err == nil {
			t.Header = header
			if o.ZeroBased {
				t.offset = 1
			}
			tables = append(tables, t)
		} else if i == 0 || header != nil {
			errNoTable = err
		}
	}
	if len(tables) == 0 {
		return nil, errNoTable
	}
	return tables, nil
}

// StampShape returns the size of the table's VIGNET.
func (t *Table) StampShape() (nx, ny int, err error) {
	shape := []int{t.Vignet.Count}
	if t.Vignet.FITS != nil && t.Vignet.Count > 1 {
		shape = t.Vignet.FITS.Shape
	}
	nx, ny, err = star.StampShape(shape)
	if err == nil {
		err = star.CheckSize(0, nx, ny)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("%s: %w", t.Name, err)
	}
	return nx, ny, nil
}

// ChipIDs returns the headers' CCDNUM if these are distinct. Otherwise several chips are numbered from 1, and a single one is 0.
func ChipIDs(headers []fits.Header) []int {
	ids, seen := make([]int, len(headers)), map[int]bool{}
	for i, header := range headers {
		if id, err := star.ChipID(header.FloatOr("CCDNUM", 0.5)); err == nil {
			ids[i], seen[id] = id, true
		}
	}
	if len(seen) < len(ids) && len(ids) > 1 {
		for i := range ids {
			ids[i] = i + 1
		}
	}
	return ids
}
