package table

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// textForm is how a text table is laid out.
type textForm struct {
	delimiter       rune
	header          []string // its cells, to pass over where it is repeated
	columns         []*Column
	width           int // cells in a row
	start           int // the line of the first row
	hasDecimalComma bool
	// skipsSummaries is false if the first row has a label such as "mean", which is then data.
	skipsSummaries bool
}

// detectForm finds the form of a table from its first lines.
func detectForm(lines, expected []string) (*textForm, error) {
	f := &textForm{delimiter: findDelimiter(lines)}
	cells, numbers := make([][]string, len(lines)), make([]int, len(lines))
	var counts []int
	for i, line := range lines {
		cells[i], _ = split(nil, strings.TrimPrefix(strings.TrimLeft(line, " "), "#"), f.delimiter)
		if isComment(line) {
			continue
		}
		if numbers[i] = countNumbers(cells[i]); numbers[i] > 0 {
			counts = append(counts, numbers[i])
		}
		f.hasDecimalComma = f.hasDecimalComma || slices.ContainsFunc(cells[i], func(c string) bool { return isDecimalComma(c) && isNumber(c) })
	}
	if len(counts) == 0 {
		return nil, errors.New("has no rows of numbers; give a FITS table, Parquet, VOTable, CSV or text in columns")
	}
	slices.Sort(counts)
	f.start = slices.IndexFunc(numbers, func(n int) bool { return n >= counts[len(counts)/2] })
	f.width, f.skipsSummaries = len(cells[f.start]), !slices.ContainsFunc(cells[f.start], summaryLabel.MatchString)
	if f.columns = sextractorColumns(lines[:f.start], f.width); f.columns != nil {
		return f, nil
	}
	at := f.findHeader(lines, cells, numbers, expected)
	if at < 0 {
		f.columns = newUnnamedColumns(f.width)
		return f, nil
	}
	f.header = cells[at]
	names := joinUnits(f.header)
	f.columns, f.width = newUnnamedColumns(len(names)), len(names)
	for i, name := range names {
		f.columns[i].Name, f.columns[i].Unit = splitUnit(name)
		if name != "" && slices.Index(names[:min(i, 1000)], name) >= 0 && isExpected(name, expected) {
			return nil, fmt.Errorf("has two columns %s; rename one", name)
		}
	}
	// Rows with empty cells may stand above the first full one, and units above them.
	full := cells[f.start]
	for i := f.start - 1; i > at; i-- {
		if !isComment(lines[i]) && len(cells[i]) > 0 && (numbers[i] > 0 || !hasWordsOver(cells[i], full)) {
			f.start = i
		}
	}
	if units := at + 1; units < f.start && len(cells[units]) <= f.width && !isComment(lines[units]) {
		for i, unit := range cells[units] {
			if unit = strings.Trim(unit, "-+=[]() "); unit != "" {
				f.columns[i].Unit = unit
			}
		}
	}
	return f, nil
}

// hasWordsOver reports whether a line has anything where a row has numbers.
func hasWordsOver(line, row []string) bool {
	for i, cell := range line[:min(len(line), len(row))] {
		if cell != "" && countNumbers(row[i:i+1]) > 0 {
			return true
		}
	}
	return false
}

// findDelimiter takes the mark that sets the most numbers apart, if it parts most
// of the last lines; else white space.
func findDelimiter(lines []string) rune {
	rows := slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return isComment(line) || !strings.ContainsAny(line, "0123456789")
	})
	rows = rows[len(rows)/2:]
	best, maxCount := blanks, 0
	for _, delimiter := range ";\t|," {
		parted, numbers := 0, 0
		for _, row := range rows {
			if cells, _ := split(nil, row, delimiter); len(cells) > 1 {
				parted, numbers = parted+1, numbers+countNumbers(cells)
			}
		}
		if 2*parted > len(rows) && numbers > maxCount {
			best, maxCount = delimiter, numbers
		}
	}
	return best
}

// findHeader returns the line with the most expected names, the last of equals,
// or −1. A comment, or a line without such names, must have a name for each column.
func (f *textForm) findHeader(lines []string, cells [][]string, numbers []int, expected []string) int {
	at, maxCount := -1, 0
	for i := range f.start {
		names, score := joinUnits(cells[i]), 0
		for _, name := range names {
			if isExpected(name, expected) {
				score++
			}
		}
		if len(names) == f.width && numbers[i] == 0 {
			score++
		} else if isComment(lines[i]) || f.delimiter == blanks {
			continue
		}
		if score >= max(maxCount, 1) {
			at, maxCount = i, score
		}
	}
	return at
}

func isExpected(name string, expected []string) bool {
	name, _ = splitUnit(name)
	name = fold(name)
	return name != "" && slices.ContainsFunc(expected, func(e string) bool { return fold(e) == name })
}

// joinUnits rejoins the cells "RA" and "(deg)", which white space parted.
func joinUnits(cells []string) []string {
	var names []string
	for _, cell := range cells {
		if name, unit := splitUnit(cell); name == "" && unit != "" && len(names) > 0 {
			names[len(names)-1] += cell
		} else {
			names = append(names, cell)
		}
	}
	return names
}

var (
	unitSuffix     = regexp.MustCompile(`^(.*?)\s*[(\[](.*)[)\]]$`)
	sextractorLine = regexp.MustCompile(`^#\s*(\d{1,6})\s+(\w+)(?:.*\[(.*)\])?`)
)

func splitUnit(cell string) (name, unit string) {
	if match := unitSuffix.FindStringSubmatch(cell); match != nil {
		return match[1], match[2]
	}
	return cell, ""
}

// sextractorColumns reads comments such as "# 3 X_IMAGE … [pixel]". A gap in
// their numbers is a vector. It returns nil for other comments.
func sextractorColumns(lines []string, width int) []*Column {
	var columns []*Column
	for _, line := range lines {
		match := sextractorLine.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			continue
		}
		first, _ := strconv.Atoi(match[1])
		if len(columns) == 0 && first != 1 {
			continue
		}
		if len(columns) > 0 {
			last := columns[len(columns)-1]
			if last.Count = first - 1 - last.at; last.Count < 1 || first > width {
				return nil
			}
		}
		columns = append(columns, &Column{Name: match[2], Unit: match[3], at: first - 1, Count: width - first + 1})
	}
	if len(columns) < 2 {
		return nil
	}
	return columns
}
