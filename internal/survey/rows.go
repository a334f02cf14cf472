package survey

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
)

const residualsTable = "RESIDUALS"

// The indices of a row's numbers. A shape takes consecutive ones: T, e1, e2 and, on the sky, ρ4, e41 and e42.
const (
	chipColumn = iota
	xColumn
	yColumn
	fieldXColumn
	fieldYColumn
	raColumn
	decColumn
	colourColumn
	magnitudeColumn
	chiSquaredColumn
	fieldStarColumn
	fieldModelColumn = fieldStarColumn + 3
	skyStarColumn    = fieldModelColumn + 3
	skyModelColumn   = skyStarColumn + 6
	columnCount      = skyModelColumn + 6
)

var columns = [columnCount]struct{ name, unit string }{
	{"CHIP", ""}, {"X", "pixel"}, {"Y", "pixel"}, {"FIELD_X", "pixel"}, {"FIELD_Y", "pixel"}, {"RA", "deg"}, {"DEC", "deg"},
	{"COLOUR_NM", "nm"}, {"MAG", "mag"}, {"CHI2", ""},
	{"FIELD_T_STAR", "pixel2"}, {"FIELD_E1_STAR", ""}, {"FIELD_E2_STAR", ""},
	{"FIELD_T_MODEL", "pixel2"}, {"FIELD_E1_MODEL", ""}, {"FIELD_E2_MODEL", ""},
	{"T_STAR", "arcsec2"}, {"E1_STAR", ""}, {"E2_STAR", ""}, {"RHO4_STAR", ""}, {"E41_STAR", ""}, {"E42_STAR", ""},
	{"T_MODEL", "arcsec2"}, {"E1_MODEL", ""}, {"E2_MODEL", ""}, {"RHO4_MODEL", ""}, {"E41_MODEL", ""}, {"E42_MODEL", ""},
}

// row is one reserved star. An unknown number is NaN.
type row struct {
	id     string
	values [columnCount]float64
}

func newRow(s diag.Star) row {
	r := row{id: s.ID}
	for i := range r.values {
		r.values[i] = math.NaN()
	}
	copy(r.values[chipColumn:], []float64{float64(s.Chip), s.ChipX, s.ChipY, s.X, s.Y})
	copy(r.values[colourColumn:], []float64{cmp.Or(s.ColourNM, math.NaN()), s.Magnitude, s.ChiSquared})
	copy(r.values[fieldStarColumn:], []float64{s.Star.Size, s.Star.E1, s.Star.E2, s.Model.Size, s.Model.E1, s.Model.E2})
	if s.Sky == nil {
		return r
	}
	for first, shape := range map[int]diag.SkyShape{skyStarColumn: s.Sky.Star, skyModelColumn: s.Sky.Model} {
		copy(r.values[first:], []float64{shape.Size, shape.E1, shape.E2, shape.Rho4, shape.E41, shape.E42})
	}
	if s.Sky.RA != nil {
		r.values[raColumn], r.values[decColumn] = *s.Sky.RA, *s.Sky.Dec
	}
	return r
}

// shape returns the second moments that start at a column.
func (r *row) shape(first int) diag.Shape {
	return diag.Shape{Size: r.values[first], E1: r.values[first+1], E2: r.values[first+2]}
}

// newFields returns the columns of rowCount rows, which the FITS writer asks for in order.
func newFields(rowCount, idWidth int, getRow func(index int) *row) []fits.Field {
	fields := []fits.Field{
		fits.TextCells("ID", rowCount, idWidth, func(i int) string { return getRow(i).id }),
		fits.Cells("CHIP", rowCount, func(i int) []int32 { return []int32{int32(getRow(i).values[chipColumn])} }),
	}
	for c := chipColumn + 1; c < columnCount; c++ {
		cell := func(i int) []float64 { return getRow(i).values[c : c+1] }
		fields = append(fields, fits.Cells(columns[c].name, rowCount, cell).WithUnit(columns[c].unit))
	}
	return fields
}

// WriteResiduals stores the reserved stars of one exposure that were measured and are no outliers. d may be nil.
func WriteResiduals(path string, d *diag.Diagnosis) error {
	var rows []row
	var header fits.Header
	idWidth := 1
	if d != nil {
		for _, s := range d.Stars {
			if s.Status == model.StatusReserved && s.Measurement != nil && !s.Outlier {
				rows = append(rows, newRow(s))
				idWidth = max(idWidth, fits.TextWidth(s.ID))
			}
		}
		header.Add("NEXCLUDE", d.Reserved.Count-len(rows), "reserved stars that are unmeasured or outliers")
	}
	return fits.WriteFile(path, func(w *fits.Writer) error {
		w.Table(residualsTable, header, newFields(len(rows), idWidth, func(i int) *row { return &rows[i] })...)
		return w.Err()
	})
}

// readResiduals reads a file of WriteResiduals, and returns its count of excluded stars too.
func readResiduals(path string) (rows []row, excludedCount int, err error) {
	file, err := fits.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	table, err := file.Table(residualsTable)
	if err != nil {
		return nil, 0, err
	}
	var stored [columnCount]*fits.Column
	for c := range stored {
		if stored[c], err = table.Numeric(columns[c].name); err != nil {
			return nil, 0, err
		}
	}
	id := table.Column("ID")
	for raw, err := range table.Rows() {
		if err != nil {
			return nil, 0, err
		}
		r := row{id: id.Text(raw)}
		for c, column := range stored {
			r.values[c] = column.Float(raw)
		}
		rows = append(rows, r)
	}
	return rows, table.Header.IntOr("NEXCLUDE", 0), nil
}

// WriteTable joins the rows of all exposures, reading one file at a time, and lists the exposures in a second table.
func (v *Validation) WriteTable(ctx context.Context, path string) error {
	var rows []row
	var readErr error
	exposure, first := 0, 0 // the number of files read, and the index of the last one's first row
	getRow := func(index int) *row {
		for index >= first+len(rows) && readErr == nil {
			first += len(rows)
			e := v.Exposures[exposure]
			exposure++
			rows, _, readErr = readResiduals(e.path)
			if readErr = cmp.Or(ctx.Err(), readErr); readErr == nil && len(rows) != e.Stars {
				readErr = fmt.Errorf("%s was fitted again meanwhile; run the command again", e.Model)
			}
		}
		if readErr != nil {
			return &row{}
		}
		return &rows[index-first]
	}
	fields := append(newFields(v.Stars, v.idWidth, getRow), fits.Cells("EXPOSURE", v.Stars, func(int) []int32 { return []int32{int32(exposure)} }))
	names := make([]string, len(v.Exposures))
	for i, e := range v.Exposures {
		names[i] = e.Model
	}
	return fits.WriteFile(path, func(w *fits.Writer) error {
		w.Table(residualsTable, nil, fields...)
		w.Table("EXPOSURES", nil, fits.Cells("EXPOSURE", len(names), func(i int) []int32 { return []int32{int32(i + 1)} }), fits.Strings("MODEL", names))
		return readErr
	})
}
