// Package table streams the rows of FITS, Parquet, VOTable, ECSV, IPAC and text tables
// and of NumPy matrices through one interface, in constant memory.
package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/npy"
)

// File is the tables of one file.
type File struct {
	Path   string
	Tables []*Table
	FITS   *fits.File // nil for other formats

	closer io.Closer // of a Parquet file
}

// Table is a list of rows with the same columns.
type Table struct {
	Name    string // for messages
	Columns []*Column
	FITS    *fits.Table // nil for other formats
	// Comments are the lines above the rows of a text table.
	Comments []string

	scan func(*Row, func() error) error
}

// Column describes one field.
type Column struct {
	Name, Unit string // both are empty in a file without a header
	Count      int    // values in a cell: 1 unless it is a vector
	FITS       *fits.Column

	at         int     // its index in a row; in text, that of its first cell
	isVariable bool    // the format lets the length of its arrays vary
	mask       *Column // astropy's NAME.mask in a Parquet file, which is true for an empty cell
}

// Open reads the description of a file's tables. The header of a text table is
// the line above the data that has the most of the expected column names.
func Open(path string, expected ...string) (*File, error) {
	if npy.Is(path) {
		t, err := openMatrix(path)
		return &File{Path: path, Tables: []*Table{t}}, err
	}
	source, err := fits.Open(path)
	if errors.Is(err, fits.ErrNotFITS) {
		file := &File{Path: path}
		file.Tables, err = openTables(file, expected)
		if err != nil {
			file.Close()
		}
		return file, err
	}
	if err != nil {
		return nil, err
	}
	file := &File{Path: path, FITS: source}
	for _, hdu := range source.OfKind(fits.TableHDU) {
		stored, err := hdu.Table()
		if err != nil {
			source.Close()
			return nil, err
		}
		file.Tables = append(file.Tables, fromFITS(stored))
	}
	return file, nil
}

// Close releases the file.
func (f *File) Close() {
	if f.FITS != nil {
		f.FITS.Close()
	}
	if f.closer != nil {
		_ = f.closer.Close() // it was only read
	}
}

func fromFITS(stored *fits.Table) *Table {
	t := &Table{Name: stored.String(), FITS: stored}
	for _, c := range stored.Columns {
		column := &Column{Name: c.Name, Unit: c.Unit, Count: 1, FITS: c}
		if c.IsNumeric() {
			column.Count = c.Count
		}
		t.Columns = append(t.Columns, column)
	}
	t.scan = func(row *Row, visit func() error) error {
		var first [1]float64
		row.readCell = func(c *Column) (cell, error) {
			if !c.FITS.IsNumeric() {
				return cell{text: c.FITS.Text(row.FITS)}, nil
			}
			first[0] = c.FITS.Float(row.FITS)
			return cell{numbers: first[:]}, nil
		}
		for raw, err := range stored.Rows() {
			if row.FITS = raw; err == nil {
				err = visit()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return t
}

func openMatrix(path string) (*Table, error) {
	array, err := npy.Read[float64](path)
	if err != nil {
		return nil, err
	}
	if len(array.Shape) != 2 || array.Shape[1] < 1 || array.Shape[1] > maxColumns {
		return nil, fmt.Errorf("%s: has shape %v; a table needs (rows, columns), with up to %d columns", path, array.Shape, maxColumns)
	}
	t := &Table{Name: path, Columns: newUnnamedColumns(array.Shape[1])}
	t.scan = func(row *Row, visit func() error) error {
		var numbers []float64
		row.readCell = func(c *Column) (cell, error) { return cell{numbers: numbers[c.at:][:1]}, nil }
		for numbers = range slices.Chunk(array.Data, len(t.Columns)) {
			if err := visit(); err != nil {
				return err
			}
		}
		return nil
	}
	return t, nil
}

func newUnnamedColumns(count int) []*Column {
	columns := make([]*Column, count)
	for i := range columns {
		columns[i] = &Column{Count: 1, at: i}
	}
	return columns
}

// Each calls visit for every row in order, until it fails. It may be run more than once.
func (t *Table) Each(visit func(*Row) error) error {
	row := &Row{}
	return t.scan(row, func() error {
		err := visit(row)
		if row.err != nil {
			err = fmt.Errorf("%s: row %d: %w", t.Name, row.Index+1, row.err)
		}
		row.Index++
		return err
	})
}

// countArrayElements gives each column of variable arrays the largest length in the first rows.
func (t *Table) countArrayElements() error {
	const sampleRows = 100
	variable := slices.DeleteFunc(slices.Clone(t.Columns), func(c *Column) bool { return !c.isVariable })
	if len(variable) == 0 {
		return nil
	}
	err := t.Each(func(row *Row) error {
		for _, c := range variable {
			content, _ := row.readCell(c) // an error matters only if the column is used
			c.Count = max(c.Count, len(content.numbers))
		}
		if row.Index == sampleRows {
			return errStop
		}
		return nil
	})
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// Len counts the rows, which takes a scan unless the table is FITS.
func (t *Table) Len() (rows int, err error) {
	if t.FITS != nil {
		return t.FITS.NumRows, nil
	}
	err = t.Each(func(*Row) error { rows++; return nil })
	return rows, err
}

var separators = strings.NewReplacer(" ", "_", "-", "_")

func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// Column returns the column with the first of these names that the table has,
// or nil. Letter case, and the choice of space, - or _, count only to break a tie.
func (t *Table) Column(names ...string) *Column {
	for _, name := range names {
		i := slices.IndexFunc(t.Columns, func(c *Column) bool { return c.Name == name })
		if i < 0 {
			folded := fold(name)
			i = slices.IndexFunc(t.Columns, func(c *Column) bool { return fold(c.Name) == folded })
		}
		if i >= 0 && name != "" {
			return t.Columns[i]
		}
	}
	return nil
}

// Select returns the column with this name, else with this 1-based number, or nil.
func (t *Table) Select(nameOrNumber string) *Column {
	column := t.Column(nameOrNumber)
	if n, err := strconv.Atoi(nameOrNumber); column == nil && err == nil && n >= 1 && n <= len(t.Columns) {
		return t.Columns[n-1]
	}
	return column
}

// Nameless reports whether the table has no header.
func (t *Table) Nameless() bool {
	return !slices.ContainsFunc(t.Columns, func(c *Column) bool { return c.Name != "" })
}

// Names lists the first columns, for a message.
func (t *Table) Names() string {
	const maxCount = 12
	if t.Nameless() {
		return fmt.Sprintf("%d columns without a header", len(t.Columns))
	}
	var names []string
	for _, c := range t.Columns[:min(maxCount, len(t.Columns))] {
		names = append(names, c.Name)
	}
	if len(t.Columns) > maxCount {
		names = append(names, fmt.Sprintf("and %d more", len(t.Columns)-maxCount))
	}
	return strings.Join(names, ", ")
}
