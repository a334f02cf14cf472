package fits

import (
	"bufio"
	"bytes"
	"io"
	"iter"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Table is a binary or ASCII table whose rows are read on demand.
type Table struct {
	*HDU
	NumRows int
	Columns []*Column

	rowBytes int
	heap     int64 // where variable-length arrays start
}

// Column describes one field of a table, and decodes it from a Row.
type Column struct {
	Name, Unit string
	Count      int   // numbers in a cell, or characters of text
	Shape      []int // from TDIM, else {Count}

	encoding
	offset, width int
	element       byte // the type that a variable-length array points at
	ascii         bool
	decimals      int    // digits after an ASCII real's implied point
	null          string // an ASCII table's undefined value
}

// Row is the bytes of one table row.
type Row []byte

// Table parses the description of the HDU's columns.
func (h *HDU) Table() (*Table, error) {
	if h.Kind != TableHDU {
		return nil, h.Errorf("is not a table")
	}
	return h.table()
}

func (h *HDU) table() (*Table, error) {
	t := &Table{HDU: h, rowBytes: h.Header.IntOr("NAXIS1", -1), NumRows: h.Header.IntOr("NAXIS2", -1)}
	if h.Header.IntOr("NAXIS", 0) != 2 || t.rowBytes == 0 && t.NumRows > 0 {
		return nil, h.newKeywordError("NAXIS")
	}
	if t.rowBytes > MaxRowBytes {
		return nil, h.Errorf("rows of %d bytes are beyond the limit of %d", t.rowBytes, MaxRowBytes)
	}
	t.heap = int64(h.Header.IntOr("THEAP", t.rowBytes*t.NumRows))
	fields := h.Header.IntOr("TFIELDS", -1)
	if fields < 0 || fields > maxIndex {
		return nil, h.newKeywordError("TFIELDS")
	}
	parse := (*Column).parseBinary
	if h.Header.Text("XTENSION") == "TABLE" {
		parse = (*Column).parseASCII
	}
	for n, offset := 1, 0; n <= fields; n++ {
		c := &Column{
			Name:     strings.TrimSpace(h.Header.Text(Nth("TTYPE", n))),
			Unit:     strings.TrimSpace(h.Header.Text(Nth("TUNIT", n))),
			encoding: newEncoding(0, h.Header, Nth("TSCAL", n), Nth("TZERO", n), Nth("TNULL", n)),
			offset:   offset,
		}
		form := strings.ToUpper(strings.TrimSpace(h.Header.Text(Nth("TFORM", n))))
		if !parse(c, form, h.Header, n) || c.offset < 0 || c.offset > t.rowBytes-c.width {
			return nil, h.newKeywordError(Nth("TFORM", n))
		}
		c.Shape = parseShape(h.Header.Text(Nth("TDIM", n)), c.Count)
		offset += c.width
		t.Columns = append(t.Columns, c)
	}
	return t, nil
}

var (
	binaryForm = regexp.MustCompile(`^(\d{0,9})([LXBIJKAEDCMPQ])(.?)`)
	asciiForm  = regexp.MustCompile(`^([AIFED])(\d{1,6})(?:\.(\d{1,3}))?$`)
)

func (c *Column) parseBinary(form string, _ Header, _ int) bool {
	match := binaryForm.FindStringSubmatch(form)
	if match == nil {
		return false
	}
	c.code, c.Count = match[2][0], 1
	if match[1] != "" {
		c.Count, _ = strconv.Atoi(match[1])
	}
	c.width = c.Count * codeBytes[c.code]
	if c.code == 'X' {
		c.width = (c.Count + 7) / 8
	}
	if (c.code == 'P' || c.code == 'Q') && match[3] != "" && c.Count == 1 {
		c.element = match[3][0]
	}
	return true
}

func (c *Column) parseASCII(form string, header Header, n int) bool {
	match := asciiForm.FindStringSubmatch(form)
	if match == nil {
		return false
	}
	c.ascii, c.code, c.Count = true, 'D', 1
	c.offset = header.IntOr(Nth("TBCOL", n), 0) - 1
	c.width, _ = strconv.Atoi(match[2])
	c.decimals, _ = strconv.Atoi(match[3])
	c.null = strings.TrimSpace(header.Text(Nth("TNULL", n)))
	switch match[1] {
	case "A":
		c.code, c.Count = 'A', c.width
	case "I":
		c.code = 'K'
	}
	return true
}

// parseShape reads a TDIM such as "(25, 25)", ignoring one that does not fill the cell.
func parseShape(dimensions string, count int) []int {
	var shape []int
	for field := range strings.SplitSeq(strings.Trim(dimensions, "() "), ",") {
		n, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || n < 1 {
			return []int{count}
		}
		shape = append(shape, n)
	}
	if countElements(shape) != float64(count) {
		return []int{count}
	}
	return shape
}

// Column returns the column with the first of these names that the table has,
// in any letter case, or nil.
func (t *Table) Column(names ...string) *Column {
	for _, name := range names {
		for _, c := range t.Columns {
			if strings.EqualFold(c.Name, name) {
				return c
			}
		}
	}
	return nil
}

// Numeric returns a column that must exist and hold numbers.
func (t *Table) Numeric(name string) (*Column, error) {
	c := t.Column(name)
	switch {
	case c == nil:
		return nil, t.Errorf("has no column %s", name)
	case !c.IsNumeric():
		return nil, t.Errorf("column %s must hold a fixed count of numbers in each row", name)
	}
	return c, nil
}

// Rows streams the table in constant memory. Each Row is valid until the next.
func (t *Table) Rows() iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		if t.NumRows == 0 {
			return
		}
		r := bufio.NewReaderSize(io.NewSectionReader(t.data, 0, t.data.Size()), min(chunkBytes, int(t.data.Size())))
		row := make(Row, t.rowBytes)
		for range t.NumRows {
			if _, err := io.ReadFull(r, row); err != nil {
				yield(nil, t.Errorf("%w", err))
				return
			}
			if !yield(row, nil) {
				return
			}
		}
	}
}

// Row reads row i, counted from 0.
func (t *Table) Row(i int) (Row, error) {
	row := make(Row, t.rowBytes)
	if _, err := t.data.ReadAt(row, int64(i)*int64(t.rowBytes)); err != nil {
		return nil, t.Errorf("row %d: %w", i+1, err)
	}
	return row, nil
}

// ReadColumn returns a numeric column whole, cell after cell.
func ReadColumn[T Real](t *Table, name string) ([]T, error) {
	c, err := t.Numeric(name)
	if err != nil {
		return nil, err
	}
	if countElements([]int{t.NumRows, c.Count}) > MaxValues {
		return nil, t.Errorf("column %s is beyond the limit of %d numbers", name, MaxValues)
	}
	values := make([]T, t.NumRows*c.Count)
	rest := values
	for row, err := range t.Rows() {
		if err != nil {
			return nil, err
		}
		ReadCell(rest[:c.Count], c, row)
		rest = rest[c.Count:]
	}
	return values, nil
}

// Texts returns a column whole, as Column.Text spells it.
func (t *Table) Texts(name string) ([]string, error) {
	c := t.Column(name)
	if c == nil {
		return nil, t.Errorf("has no column %s", name)
	}
	var texts []string
	for row, err := range t.Rows() {
		if err != nil {
			return nil, err
		}
		texts = append(texts, c.Text(row))
	}
	return texts, nil
}

// IsNumeric reports whether each cell holds one or more real, whole or logical values.
func (c *Column) IsNumeric() bool { return c.Count > 0 && strings.IndexByte("LBIJKED", c.code) >= 0 }

// Bytes returns a cell as it is stored.
func (c *Column) Bytes(row Row) []byte { return row[c.offset : c.offset+c.width] }

// ReadCell fills dst with the first len(dst) ≤ c.Count values of a numeric cell.
func ReadCell[T Real](dst []T, c *Column, row Row) {
	if c.ascii {
		dst[0] = T(c.parseNumber(row))
		return
	}
	decode(dst, c.Bytes(row), &c.encoding)
}

// Float returns a cell's first number: NaN if it is undefined or there is no such
// column (c is nil).
func (c *Column) Float(row Row) float64 {
	if c == nil || !c.IsNumeric() {
		return math.NaN()
	}
	var value [1]float64
	ReadCell(value[:], c, row)
	return value[0]
}

func (c *Column) parseNumber(row Row) float64 {
	token := c.Text(row)
	value, err := parseReal(token)
	if err != nil || token == c.null {
		return math.NaN()
	}
	if !strings.Contains(token, ".") {
		value /= math.Pow10(c.decimals)
	}
	return c.zero + c.scale*value
}

// Text returns a string without its padding, or the digits of a cell's first
// number, exact for 64-bit integers. It is empty if c is nil.
func (c *Column) Text(row Row) string {
	switch {
	case c == nil:
		return ""
	case c.code == 'A' || c.ascii:
		text, _, _ := bytes.Cut(c.Bytes(row), []byte{0})
		return string(bytes.TrimSpace(text))
	case c.code == 'K' && c.Count > 0 && !c.scaled():
		return strconv.FormatInt(integerAt('K', c.Bytes(row), 0), 10)
	case c.code == 'K' && c.Count > 0 && c.scale == 1 && c.zero == 1<<63:
		return strconv.FormatUint(uint64(integerAt('K', c.Bytes(row), 0))+1<<63, 10)
	}
	return strconv.FormatFloat(c.Float(row), 'f', -1, 64)
}
