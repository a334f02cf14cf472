package table

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
)

// Row is the current row of a scan. A cell that cannot be read ends the scan with an error.
type Row struct {
	Index int // from 0
	FITS  fits.Row

	readCell func(*Column) (cell, error)
	marks    decimalMarks
	err      error
}

// cell is the content of one column in one row. Without numbers, its text is parsed on demand.
// An integer may have both, so that its text is exact.
type cell struct {
	text    string
	numbers []float64
}

func (r *Row) read(c *Column) cell {
	content, err := r.readCell(c)
	if err != nil {
		r.fail(c, err)
	}
	return content
}

// Err returns the error of a cell that was read, with which the scan will end.
func (r *Row) Err() error { return r.err }

// Float returns a cell's first number: NaN if it is empty or c is nil.
func (r *Row) Float(c *Column) float64 {
	if c == nil {
		return math.NaN()
	}
	return r.firstNumber(c, r.read(c))
}

func (r *Row) firstNumber(c *Column, content cell) float64 {
	if len(content.numbers) > 0 {
		return content.numbers[0]
	}
	return r.parse(c, content.text)
}

// Floats returns the c.Count numbers of a cell, which are NaN if it is empty.
func Floats[T fits.Real](r *Row, c *Column) []T {
	values := make([]T, c.Count)
	if c.FITS != nil && c.Count > 1 {
		fits.ReadCell(values, c.FITS, r.FITS)
		return values
	}
	content := r.read(c)
	first := r.firstNumber(c, content)
	isEmpty := len(content.numbers) <= 1 && math.IsNaN(first)
	if !isEmpty && max(len(content.numbers), 1) != c.Count {
		r.fail(c, fmt.Errorf("has %d values, but the first rows have %d; give all rows the same number", len(content.numbers), c.Count))
	}
	for i := range values {
		values[i] = T(first)
		if i < len(content.numbers) {
			values[i] = T(content.numbers[i])
		}
	}
	return values
}

// Text returns a cell as it is spelled: empty if c is nil.
func (r *Row) Text(c *Column) string {
	switch {
	case c == nil:
		return ""
	case c.FITS != nil:
		return c.FITS.Text(r.FITS)
	}
	content := r.read(c)
	if content.text == "" && len(content.numbers) > 0 && !math.IsNaN(content.numbers[0]) {
		return strconv.FormatFloat(content.numbers[0], 'f', -1, 64)
	}
	return strings.Clone(content.text) // so that it does not hold on to its line
}

func (r *Row) parse(c *Column, text string) float64 {
	value, err := r.marks.parse(text)
	if err != nil {
		r.failCell(c, text, err)
	}
	return value
}

func (r *Row) failCell(c *Column, text string, err error) {
	r.fail(c, fmt.Errorf("holds %.40q, %w", text, err))
}

func (r *Row) fail(c *Column, err error) {
	if r.err == nil {
		r.err = fmt.Errorf("column %s %w", cmp.Or(c.Name, strconv.Itoa(c.at+1)), err)
	}
}
