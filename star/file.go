package star

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
)

// Names of a star file's tables.
const (
	StarsTable      = "STARS"
	WavelengthTable = "WAVELENGTH"
)

// A star file without a version is of version 1. Version 2 added the optional columns MASK and NEIGHBOURS.
const (
	versionKey    = "STARVERS"
	formatVersion = 2
)

// Decode reads a star file. The set is as Validate returns it, but may have
// fewer stars than a fit needs.
func Decode(file *fits.File) (*Set, error) {
	version := file.Primary().IntOr(versionKey, 1)
	if version > formatVersion {
		return nil, fmt.Errorf("%s: is a star file of version %d, and this lrca reads up to %d; update lrca",
			file.Name, version, formatVersion)
	}
	table, err := file.Table(StarsTable)
	if err != nil {
		return nil, err
	}
	set := &Set{Gain: file.Primary().FloatOr("GAIN", 0), PixelScaleArcsec: file.Primary().FloatOr("PIXSCALE", 0)}
	set.Pointing = readPointing(file.Primary())
	columns, err := findColumns(table, version)
	if err != nil {
		return nil, fmt.Errorf("%w; a star file needs X, Y and VIGNET", err)
	}
	if set.Nx, set.Ny, err = StampShape(columns.stamp.Shape); err != nil {
		return nil, table.Errorf("%w", err)
	}
	if set.WavelengthNM, err = ReadWavelengths(file, columns.sed); err != nil {
		return nil, err
	}
	if set.Passband, err = ReadPassband(file, set.WavelengthNM); err != nil {
		return nil, err
	}
	if set.Chips, err = ReadChips(file); err != nil {
		return nil, err
	}
	clean, err := newSetBuilder(set, table.NumRows)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	for row, err := range table.Rows() {
		if err != nil {
			return nil, err
		}
		star, err := columns.star(row)
		if err == nil {
			err = clean.add(star)
		}
		if err != nil {
			return nil, table.Errorf("%s: %w", Label("star", star.ID, len(clean.Stars)), err)
		}
	}
	return clean.finish(), nil
}

// StampShape returns the size of stamps from the shape of column VIGNET. Without TDIM they must be square.
func StampShape(shape []int) (nx, ny int, err error) {
	if len(shape) > 1 && !slices.ContainsFunc(shape[2:], func(n int) bool { return n > 1 }) {
		return shape[0], shape[1], nil
	}
	side := int(math.Sqrt(float64(shape[0])))
	if len(shape) > 1 || side*side != shape[0] {
		return 0, 0, fmt.Errorf("column VIGNET has the shape %v; give it TDIM = (nx,ny)", shape)
	}
	return side, side, nil
}

// columns are those of a table of stars; an absent one is nil.
type columns struct {
	id, dropped                                                      *fits.Column
	x, y, chip, ra, dec, sigma, stamp, weight, sed, mask, neighbours *fits.Column
}

func findColumns(table *fits.Table, version int) (*columns, error) {
	required := []string{"X", "Y", "VIGNET"}
	c := &columns{id: table.Column("ID"), dropped: table.Column("DROPPED")}
	for _, numeric := range []struct {
		name   string
		column **fits.Column
	}{
		{"X", &c.x}, {"Y", &c.y}, {"CHIP", &c.chip}, {"RA", &c.ra}, {"DEC", &c.dec},
		{"SIGMA", &c.sigma}, {"VIGNET", &c.stamp}, {"WEIGHT", &c.weight}, {"SED", &c.sed},
		{"MASK", &c.mask}, {"NEIGHBOURS", &c.neighbours},
	} {
		if table.Column(numeric.name) == nil && !slices.Contains(required, numeric.name) {
			continue
		}
		if version < 2 && (numeric.column == &c.mask || numeric.column == &c.neighbours) {
			continue // the user's own columns, which had no meaning then
		}
		var err error
		if *numeric.column, err = table.Numeric(numeric.name); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *columns) star(row fits.Row) (star Star, err error) {
	star = Star{
		ID: c.id.Text(row), X: c.x.Float(row), Y: c.y.Float(row), RA: c.ra.Float(row), Dec: c.dec.Float(row),
		Stamp: readCell(c.stamp, row), Weight: readCell(c.weight, row), SED: readCell(c.sed, row), Dropped: c.dropped.Text(row),
	}
	if sigma := c.sigma.Float(row); !math.IsNaN(sigma) {
		star.Sigma = sigma
	}
	if !slices.ContainsFunc(star.Weight, func(w float32) bool { return !math.IsNaN(float64(w)) }) {
		star.Weight = nil // how Encode writes a star without weights among stars with them
	}
	star.Mask = decodeMask(readCell(c.mask, row))
	if star.Neighbours, err = decodeNeighbours(readCell(c.neighbours, row)); err != nil {
		return star, err
	}
	if c.chip != nil {
		star.Chip, err = ChipID(c.chip.Float(row))
	}
	return star, err
}

// ChipID converts a number from a CHIP column.
func ChipID(value float64) (int, error) {
	if value != math.Trunc(value) || math.Abs(value) > math.MaxInt32 {
		return 0, fmt.Errorf("CHIP is %g; give the chip's whole number", value)
	}
	return int(value), nil
}

func readCell(column *fits.Column, row fits.Row) []float32 {
	if column == nil {
		return nil
	}
	values := make([]float32, column.Count)
	fits.ReadCell(values, column, row)
	return values
}

// ReadWavelengths returns the nodes of an SED column, or nil if there is none.
func ReadWavelengths(file *fits.File, fractions *fits.Column) ([]float64, error) {
	if fractions == nil {
		return nil, nil
	}
	table, err := file.Table(WavelengthTable)
	if err != nil {
		return nil, fmt.Errorf("%w, which column SED needs; add it, or copy the file again if it was truncated", err)
	}
	nodes, err := fits.ReadColumn[float64](table, "WAVELENGTH")
	if err != nil {
		return nil, err
	}
	if unit := table.Column("WAVELENGTH").Unit; unit != "" && !strings.EqualFold(unit, "nm") {
		return nil, table.Errorf("wavelengths are in %s; give them in nm", unit)
	}
	if len(nodes) != fractions.Count {
		return nil, table.Errorf("has %d wavelengths but each SED has %d values; give one for each", len(nodes), fractions.Count)
	}
	if err := CheckWavelengths(nodes); err != nil {
		return nil, table.Errorf("%w", err)
	}
	return nodes, nil
}

// WriteFile saves the set as a star file, atomically.
func (s *Set) WriteFile(path string) error { return fits.WriteFile(path, s.Encode) }

// Encode writes the set as a star file. Columns that no star needs are left out.
func (s *Set) Encode(w *fits.Writer) error {
	if len(s.Exposures) > 0 {
		return errors.New("a star file holds one exposure; write one for each, without InputOptions.Series")
	}
	s, err := s.normalised()
	if err != nil {
		return err
	}
	primary := fits.Header{{Key: versionKey, Value: formatVersion, Comment: "version of the lrca star file format"}}
	if s.Gain > 0 {
		primary.Add("GAIN", s.Gain, "electrons per stamp unit")
	}
	if s.PixelScaleArcsec > 0 {
		primary.Add("PIXSCALE", s.PixelScaleArcsec, "arcsec per pixel")
	}
	s.Pointing.appendCards(&primary)
	w.Primary(primary)
	w.Table(StarsTable, nil, s.fields()...)
	WriteWavelengths(w, s.WavelengthNM)
	WritePassband(w, s.Passband)
	return WriteChips(w, s.Chips)
}

// WriteWavelengths writes the table of SED nodes, if there are any.
func WriteWavelengths(w *fits.Writer, wavelengthNM []float64) {
	if len(wavelengthNM) > 0 {
		w.Table(WavelengthTable, nil, fits.Numbers("WAVELENGTH", wavelengthNM).WithUnit("nm"))
	}
}

func (s *Set) fields() []fits.Field {
	fields := []fits.Field{
		IDField(mapSlice(s.Stars, func(k Star) string { return k.ID })),
		fits.Numbers("X", mapSlice(s.Stars, func(k Star) float64 { return k.X })).WithUnit("pixel"),
		fits.Numbers("Y", mapSlice(s.Stars, func(k Star) float64 { return k.Y })).WithUnit("pixel"),
		s.arrays("VIGNET", func(k Star) []float32 { return k.Stamp }, s.Nx, s.Ny),
	}
	addIf := func(needed func(Star) bool, more ...fits.Field) {
		if slices.ContainsFunc(s.Stars, needed) {
			fields = append(fields, more...)
		}
	}
	addIf(func(k Star) bool { return k.Sigma != 0 },
		fits.Numbers("SIGMA", mapSlice(s.Stars, func(k Star) float64 { return k.Sigma })))
	addIf(func(k Star) bool { return k.Weight != nil },
		s.arrays("WEIGHT", func(k Star) []float32 { return k.Weight }, s.Nx, s.Ny))
	addIf(func(k Star) bool { return k.Chip != 0 },
		fits.Numbers("CHIP", mapSlice(s.Stars, func(k Star) int32 { return int32(k.Chip) })))
	addIf(func(k Star) bool { return isFinite(k.RA) && (k.RA != 0 || k.Dec != 0) },
		fits.Numbers("RA", mapSlice(s.Stars, func(k Star) float64 { return k.RA })).WithUnit("deg"),
		fits.Numbers("DEC", mapSlice(s.Stars, func(k Star) float64 { return k.Dec })).WithUnit("deg"))
	addIf(func(k Star) bool { return k.SED != nil },
		s.arrays("SED", func(k Star) []float32 { return k.SED }, len(s.WavelengthNM)))
	addIf(func(k Star) bool { return k.Dropped != "" },
		fits.Strings("DROPPED", mapSlice(s.Stars, func(k Star) string { return k.Dropped })))
	return append(fields, encodeNeighbours(s)...)
}

func mapSlice[S, T any](items []S, value func(S) T) []T {
	values := make([]T, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}

// arrays makes a column of one array per star, all NaN for a star that has none.
func (s *Set) arrays(name string, array func(Star) []float32, shape ...int) fits.Field {
	absent := []float32{float32(math.NaN())}
	for _, n := range shape {
		absent = slices.Repeat(absent, n)
	}
	return fits.Cells(name, len(s.Stars), func(row int) []float32 {
		if values := array(s.Stars[row]); values != nil {
			return values
		}
		return absent
	}, shape...)
}

// IDField makes the column ID: of integers if that spells every ID exactly, else of text.
func IDField(ids []string) fits.Field {
	numbers := make([]int64, len(ids))
	for i, id := range ids {
		numbers[i], _ = strconv.ParseInt(id, 10, 64)
		if strconv.FormatInt(numbers[i], 10) != id {
			return fits.Strings("ID", ids)
		}
	}
	return fits.Numbers("ID", numbers)
}
