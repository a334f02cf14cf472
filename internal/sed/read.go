package sed

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/table"
)

// Column names, in order of preference.
var (
	WavelengthNames = []string{
		"wavelength", "wave", "lambda", "wavelen", "wavelengths", "lam", "wl",
		"wavelength_nm", "wavelength_angstrom", "wavelength_um", "wave_nm", "lambda_nm", "nm", "angstrom", "angstroms", "microns",
	}
	fluxNames       = []string{"flux", "flambda", "f_lambda", "flam", "nflam", "fnu", "f_nu", "photons", "fphotons", "sed"}
	throughputNames = []string{"throughput", "transmission", "t_total", "total", "response", "sb"}

	// auxiliaryName matches the columns that accompany a curve, and are not one.
	auxiliaryName = regexp.MustCompile(`(?i)^e_|err|(^|[_ ])(sig|unc|std|i?var|dq|mask|qual|flag|index|unnamed)`)
)

// Points is a curve as a file gives it.
type Points struct {
	Wavelengths, Values []float64
	// The columns' units and names say what the numbers mean, if anything does. Failing that, the comments may.
	Wavelength, Value *table.Column
	comments          []string
}

// readPoints reads a curve. The name may end in [SELECTOR], which is a table's EXTNAME, or a column's name or number.
func readPoints(name string, valueNames []string) (Points, error) {
	path, selector := fits.SplitSelector(name)
	file, err := table.Open(path, slices.Concat(WavelengthNames, valueNames, []string{selector})...)
	if err != nil {
		return Points{}, err
	}
	defer file.Close()
	t, selector, err := selectTable(file, selector)
	if err != nil {
		return Points{}, err
	}
	p := Points{Wavelength: t.Column(WavelengthNames...), comments: t.Comments}
	if p.Wavelength == nil {
		p.Wavelength = t.Columns[0]
		if t.FITS != nil && len(t.Columns) > 2 || p.Wavelength == t.Column(valueNames...) {
			return Points{}, fmt.Errorf("%s: has %s; name the columns wavelength and %s", path, t.Names(), valueNames[0])
		}
	}
	p.Value, err = selectValueColumn(t, p.Wavelength, selector, valueNames)
	if err != nil {
		return Points{}, fmt.Errorf("%s: %w; name the column, as in '%s[%s]'", path, err, path, columnLabel(t, len(t.Columns)-1))
	}
	err = t.Each(func(row *table.Row) error {
		if len(p.Values)+p.Value.Count > MaxPoints || len(p.Wavelengths)+p.Wavelength.Count > MaxPoints {
			return fmt.Errorf("%s: has more than the limit of %d points; bin it", path, MaxPoints)
		}
		p.Wavelengths = append(p.Wavelengths, table.Floats[float64](row, p.Wavelength)...)
		p.Values = append(p.Values, table.Floats[float64](row, p.Value)...)
		return nil
	})
	return p, err
}

func columnLabel(t *table.Table, index int) string {
	if name := t.Columns[index].Name; name != "" {
		return name
	}
	return strconv.Itoa(index + 1)
}

// selectTable returns the table that holds the curve, and the selector unless it named that table.
func selectTable(file *table.File, selector string) (t *table.Table, columnSelector string, err error) {
	tables := slices.DeleteFunc(slices.Clone(file.Tables), func(t *table.Table) bool { return len(t.Columns) < 2 })
	if len(tables) == 0 {
		return nil, "", fmt.Errorf("%s: has no table of two columns; give a wavelength and a value in each row", file.Path)
	}
	var curves []*table.Table
	for _, t := range tables {
		if t.FITS != nil && selector != "" && (strings.EqualFold(t.FITS.Name, selector) || len(tables) > 1 && strconv.Itoa(t.FITS.Index) == selector) {
			return t, "", nil
		}
		if t.Column(WavelengthNames...) != nil {
			curves = append(curves, t)
		}
	}
	if len(curves) > 1 {
		return nil, "", fmt.Errorf("%s: has %d tables of curves; name the table, as in '%s'", file.Path, len(curves), curves[1].Name)
	}
	return append(curves, tables[0])[0], selector, nil
}

// selectValueColumn returns the selected column, else one with a known name, else the only one that can be
// the curve. Without a header that is the second.
func selectValueColumn(t *table.Table, wavelength *table.Column, selector string, valueNames []string) (*table.Column, error) {
	if selector != "" {
		if column := t.Select(selector); column != nil && column != wavelength {
			return column, nil
		}
		return nil, fmt.Errorf("has no column of values %s among %s", selector, t.Names())
	}
	if column := t.Column(valueNames...); column != nil {
		return column, nil
	}
	if t.Nameless() {
		return t.Columns[1], nil
	}
	candidates := slices.DeleteFunc(slices.Clone(t.Columns), func(c *table.Column) bool {
		return c == wavelength || len(t.Columns) > 2 && (c.Name == "" || auxiliaryName.MatchString(c.Name))
	})
	if len(candidates) != 1 {
		return nil, fmt.Errorf("has the columns %s, and none is named %s", t.Names(), valueNames[0])
	}
	return candidates[0], nil
}
