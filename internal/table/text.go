package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	maxLineBytes = 1 << 24
	maxColumns   = 1 << 18 // a stamp of the largest size
	blanks       = ' '     // the delimiter that stands for any run of white space
)

// errStop ends a scan early.
var errStop = errors.New("stop")

// eachLine calls visit with every line of a text file, counting from 0.
func eachLine(path string, visit func(n int, line string) error) error {
	return readText(path, func(r *bufio.Reader) error { return scanText(path, r, visit) })
}

func scanText(path string, r io.Reader, visit func(n int, line string) error) error {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 1<<16), maxLineBytes)
	scanner.Split(scanLines)
	for n := 0; scanner.Scan(); n++ {
		if err := visit(n, scanner.Text()); errors.Is(err, errStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if err := scanner.Err(); err != nil {
		return fmt.Errorf("%s: cannot be read as text: %w", path, err)
	}
	return nil
}

// scanLines also ends a line at a lone carriage return.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	advance, line, err = bufio.ScanLines(data, atEOF)
	rest := line
	if advance == 0 && len(data) > 0 {
		rest = data[:len(data)-1]
	}
	if i := bytes.IndexByte(rest, '\r'); i >= 0 {
		return i + 1, data[:i], nil
	}
	return advance, line, err
}

// split appends a line's cells, without their padding or the empty ones at its
// end. It reports false if the line ends inside quotes.
func split(cells []string, line string, delimiter rune) (_ []string, closed bool) {
	closed = true
	switch {
	case strings.IndexByte(line, '"') >= 0:
		cells, closed = splitQuoted(cells, line, delimiter)
	case delimiter == blanks:
		cells = slices.AppendSeq(cells, strings.FieldsSeq(line))
	default:
		cells = slices.AppendSeq(cells, strings.SplitSeq(line, string(delimiter)))
	}
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	for delimiter != blanks && len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, closed
}

func splitQuoted(cells []string, line string, delimiter rune) (_ []string, closed bool) {
	if delimiter == blanks {
		line = strings.TrimSpace(strings.ReplaceAll(line, "\t", " "))
	}
	// A last cell of our own shows whether an open quote swallowed it.
	const last = "\x00"
	reader := csv.NewReader(strings.NewReader(line + string(delimiter) + last))
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = delimiter, true, delimiter != '\t'
	record, err := reader.Read()
	if err != nil || record[len(record)-1] != last {
		return append(cells, record...), false
	}
	return append(cells, record[:len(record)-1]...), true
}

// spreadsheetError matches the values such as #DIV/0! with which a row, and not a comment, may start.
var spreadsheetError = regexp.MustCompile(`^#(N/A|DIV/0!|[A-Z]+[!?])("?\s*[,;\t|]|"?$| +[-+\d])`)

func isComment(line string) bool {
	line = strings.TrimLeft(line, " \t\"")
	return strings.HasPrefix(line, "#") && !spreadsheetError.MatchString(line)
}

func openText(path string, expected []string) ([]*Table, error) {
	const sampleRows, sampleBytes = 200, 1 << 22
	var lines []string
	rows, size := 0, 0
	err := eachLine(path, func(_ int, line string) error {
		if strings.IndexByte(line, 0) >= 0 {
			return fmt.Errorf("%s: is neither FITS nor text; save it as a FITS table or as CSV", path)
		}
		if lines, size = append(lines, line), size+len(line)+1; line != "" && !isComment(line) {
			rows++
		}
		if rows == sampleRows || size > sampleBytes {
			return errStop
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	form, err := detectForm(lines, expected)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t := form.newTable(path)
	t.Comments = lines[:form.start]
	return []*Table{t}, nil
}

func (f *textForm) newTable(path string) *Table {
	return &Table{Name: path, Columns: f.columns, scan: func(row *Row, visit func() error) error { return f.scan(path, row, visit) }}
}

var (
	// ruleLine is a horizontal rule, as in TOPCAT's text tables and in Markdown, or the fence of a code block.
	ruleLine = regexp.MustCompile(`^[-+=|: \t]*(---|===)[-+=|: \t]*$|^\x60{3}`)
	// summaryLabel starts a row that a spreadsheet's user has added below the data.
	summaryLabel = regexp.MustCompile(`(?i)^((grand |sub-? ?)?totals?|sum|summe|gesamt|mean|average|median|count)( ?[:=]| ?\(.*\))?$`)
)

// isDataRow reports whether a line holds data, and not a repeated header, a rule or a summary.
func (f *textForm) isDataRow(line string, cells []string) bool {
	first := slices.IndexFunc(cells, func(cell string) bool { return cell != "" })
	if first < 0 || slices.Equal(cells, f.header) {
		return false
	}
	startsWithDigit := cells[first][0] >= '0' && cells[first][0] <= '9'
	return startsWithDigit || !ruleLine.MatchString(line) && (!f.skipsSummaries || !summaryLabel.MatchString(cells[first]))
}

func (f *textForm) scan(path string, row *Row, visit func() error) error {
	const maxQuotedBytes = 1 << 14
	row.marks.hasDecimalComma = f.hasDecimalComma
	var cells []string
	row.readCell = func(c *Column) (content cell, _ error) {
		content.text = cells[c.at]
		for i := 0; i < c.Count && c.Count > 1; i++ {
			content.numbers = append(content.numbers, row.parse(c, cells[c.at+i]))
		}
		return content, nil
	}
	open := "" // the start of a row that goes on in the next line
	errOpen := fmt.Errorf("%s: a quotation mark is never closed; close or remove it", path)
	err := eachLine(path, func(n int, line string) error {
		if n < f.start || open == "" && isComment(line) {
			return nil
		}
		var closed bool
		cells, closed = split(cells[:0], open+line, f.delimiter)
		if !closed {
			if open += line + " "; len(open) > maxQuotedBytes {
				return errOpen
			}
			return nil
		}
		if open = ""; !f.isDataRow(line, cells) {
			return nil
		}
		if len(cells) > f.width || len(cells) < f.width && f.delimiter == blanks {
			return fmt.Errorf("%s: line %d has %d values, but the table has %d columns; correct the line", path, n+1, len(cells), f.width)
		}
		cells = append(cells, make([]string, f.width-len(cells))...)
		return visit()
	})
	if err == nil && open != "" {
		return errOpen
	}
	return err
}
