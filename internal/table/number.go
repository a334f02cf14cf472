package table

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
)

var (
	errNotNumber  = errors.New("which is not a number; correct it, or leave the cell empty")
	errMixedMarks = errors.New("and the table's numbers have both points and commas; save them with decimal points alone")
	errGrouped    = errors.New("where the comma may mark decimals or thousands; save numbers with decimal points alone")

	emptyCells = []string{"", "-", "--", "---", "...", "null", "none", "na", "n/a", "#n/a", "indef"}
	spellings  = strings.NewReplacer(",", ".", "D", "E", "d", "E", "−", "-")
)

// decimalMarks remembers how a table has written its numbers, since a comma
// beside decimal points marks thousands.
type decimalMarks struct {
	point, comma bool
	// hasDecimalComma is set if some comma near the top of the table cannot mark thousands.
	hasDecimalComma bool
}

func (m *decimalMarks) parse(cell string) (float64, error) {
	value, err := number(cell)
	if err != nil {
		if slices.Contains(emptyCells, strings.ToLower(cell)) {
			return math.NaN(), nil
		}
		return math.NaN(), errNotNumber
	}
	if strings.IndexByte(cell, ',') < 0 {
		m.point = m.point || strings.IndexByte(cell, '.') >= 0
	} else if m.comma = true; !m.hasDecimalComma && !isDecimalComma(cell) {
		return value, errGrouped
	}
	if m.point && m.comma {
		return value, errMixedMarks
	}
	return value, nil
}

// isDecimalComma reports whether a number has a comma that cannot mark thousands, as that of 1,234 can.
func isDecimalComma(cell string) bool {
	whole, fraction, found := strings.Cut(strings.TrimLeft(cell, "+-"), ",")
	return found && (len(fraction) != 3 || len(whole) > 3 || whole == "0")
}

// number also reads a decimal comma, a Fortran exponent and a typeset minus.
func number(cell string) (float64, error) {
	if strings.IndexByte(cell, ',') < 0 {
		if value, err := strconv.ParseFloat(cell, 64); err == nil {
			return value, nil
		}
	}
	return strconv.ParseFloat(spellings.Replace(cell), 64)
}

func isNumber(cell string) bool {
	_, err := number(cell)
	return err == nil
}

// countNumbers counts the cells that are numbers or sexagesimal angles.
func countNumbers(cells []string) (count int) {
	for _, cell := range cells {
		if isNumber(cell) || isSexagesimal(cell) {
			count++
		}
	}
	return count
}
