package table

import (
	"fmt"
	"strings"
)

// ipacForm is the layout of an IPAC table. Lines that start with a backslash are keywords or comments.
// Up to four lines give the columns' names, types, units and null values between bars, and each value
// lies between the bars of its column.
type ipacForm struct {
	bars  []int // in characters from the start of a line
	nulls []string
	start int // the line of the first row
}

func openIPAC(path string) ([]*Table, error) {
	const nameLine, unitLine, nullLine = 0, 2, 3
	t, form := &Table{Name: path}, &ipacForm{}
	var header [][]string
	size := 0
	err := eachLine(path, func(n int, line string) error {
		size += len(line) + 1
		switch line = strings.TrimRight(line, " \t"); {
		case size > maxHeaderBytes:
			return fmt.Errorf("%s: the IPAC header is beyond the limit of %d MiB", path, maxHeaderBytes>>20)
		case strings.HasPrefix(line, "|") && len(header) <= nullLine:
			if header == nil {
				form.bars = findBars(line)
			}
			header = append(header, strings.Split(strings.TrimSuffix(line[1:], "|"), "|"))
		case strings.HasPrefix(line, `\`):
			t.Comments = append(t.Comments, line)
		case line != "":
			return errStop
		}
		form.start = n + 1
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(form.bars) < 2 {
		return nil, fmt.Errorf("%s: starts like an IPAC table, but has no line of column names between bars", path)
	}
	headerCell := func(line, column int) string {
		if line >= len(header) || column >= len(header[line]) {
			return ""
		}
		return strings.TrimSpace(header[line][column])
	}
	for i := range len(form.bars) - 1 {
		name, unit := strings.Trim(headerCell(nameLine, i), "- "), strings.Trim(headerCell(unitLine, i), "- ")
		t.Columns = append(t.Columns, &Column{Name: name, Unit: unit, Count: 1, at: i})
		form.nulls = append(form.nulls, headerCell(nullLine, i))
	}
	t.scan = func(row *Row, visit func() error) error { return form.scan(path, row, visit) }
	return []*Table{t}, nil
}

func findBars(line string) (bars []int) {
	for i, character := range []rune(line) {
		if character == '|' {
			bars = append(bars, i)
		}
	}
	return bars
}

func (f *ipacForm) scan(path string, row *Row, visit func() error) error {
	var characters []rune
	// A cell is cut from its line when it is read, since a catalogue has hundreds of columns.
	row.readCell = func(c *Column) (cell, error) {
		from, to := min(f.bars[c.at]+1, len(characters)), min(f.bars[c.at+1], len(characters))
		if from > 0 && characters[from-1] != ' ' && f.bars[c.at] < len(characters) || to < len(characters) && characters[to] != ' ' {
			return cell{}, fmt.Errorf("has text under a bar of the IPAC header, in %.40q; align the values between the bars", string(characters[from-1:]))
		}
		if text := strings.TrimSpace(string(characters[from:to])); text != f.nulls[c.at] {
			return cell{text: text}, nil
		}
		return cell{}, nil
	}
	return eachLine(path, func(n int, line string) error {
		if n < f.start || strings.TrimSpace(line) == "" || line[0] == '\\' {
			return nil
		}
		characters = characters[:0]
		for _, character := range line {
			characters = append(characters, character)
		}
		return visit()
	})
}
