package modelfile

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

const notesTable = "NOTES"

var escape = regexp.MustCompile(`\\u[0-9a-f]{4}`)

// readNotes returns the rows of the NOTES table.
func readNotes(file *fits.File) ([]string, error) {
	table, err := file.Table(notesTable)
	if err != nil {
		return nil, err
	}
	notes, err := table.Texts("NOTE")
	for i, note := range notes {
		notes[i] = unescape(note)
	}
	return notes, err
}

// unescape restores the characters of our own prose that FITS text spells as escapes.
func unescape(text string) string {
	if !strings.Contains(text, `\u`) {
		return text
	}
	return escape.ReplaceAllStringFunc(text, func(code string) string {
		character, _ := strconv.Unquote(`"` + code + `"`)
		return character
	})
}

// column ties a column of the STARS table to a field of the record.
type column[T any] struct {
	name, unit string
	of         func(*model.StarRecord) *T
}

var (
	realColumns = []column[float64]{
		{"X", "pixel", func(s *model.StarRecord) *float64 { return &s.X }},
		{"Y", "pixel", func(s *model.StarRecord) *float64 { return &s.Y }},
		{"FLUX", "", func(s *model.StarRecord) *float64 { return &s.Flux }},
		{"SKY", "", func(s *model.StarRecord) *float64 { return &s.Sky }},
		{"DX", "pixel", func(s *model.StarRecord) *float64 { return &s.OffsetX }},
		{"DY", "pixel", func(s *model.StarRecord) *float64 { return &s.OffsetY }},
		{"CHI2", "", func(s *model.StarRecord) *float64 { return &s.ChiSquared }},
	}
	integerColumns = []column[int]{
		{"CHIP", "", func(s *model.StarRecord) *int { return &s.Chip }},
		{"NBAD", "", func(s *model.StarRecord) *int { return &s.BadPixels }},
	}
)

func writeStars(w *fits.Writer, stars []model.StarRecord) {
	ids, statuses := make([]string, len(stars)), make([]string, len(stars))
	for i, s := range stars {
		ids[i], statuses[i] = s.ID, s.Status
	}
	fields := []fits.Field{star.IDField(ids), fits.Strings("STATUS", statuses)}
	for _, c := range realColumns {
		cell := func(row int) []float64 { return []float64{*c.of(&stars[row])} }
		fields = append(fields, fits.Cells(c.name, len(stars), cell).WithUnit(c.unit))
	}
	for _, c := range integerColumns {
		cell := func(row int) []int32 { return []int32{int32(*c.of(&stars[row]))} }
		fields = append(fields, fits.Cells(c.name, len(stars), cell))
	}
	if len(stars) > 0 && stars[0].Exposure > 0 {
		fields = append(fields, fits.Cells("EXPOSURE", len(stars), func(row int) []int32 { return []int32{int32(stars[row].Exposure)} }))
	}
	if !hasBlends(stars) {
		w.Table(star.StarsTable, nil, fields...)
		return
	}
	w.Table(star.StarsTable, nil, append(fields, buildCountField(stars))...)
	writeNeighbours(w, stars)
}

func readStars(file *fits.File) ([]model.StarRecord, error) {
	table, err := file.Table(star.StarsTable)
	if err != nil {
		return nil, err
	}
	if table.NumRows > star.MaxStars {
		return nil, table.Errorf("%d stars are beyond the limit of %d", table.NumRows, star.MaxStars)
	}
	var reals, integers []*fits.Column
	for _, c := range realColumns {
		reals = append(reals, table.Column(c.name))
	}
	for _, c := range integerColumns {
		integers = append(integers, table.Column(c.name))
	}
	id, status, exposure := table.Column("ID"), table.Column("STATUS"), table.Column("EXPOSURE")
	stars := make([]model.StarRecord, 0, table.NumRows)
	for row, err := range table.Rows() {
		if err != nil {
			return nil, err
		}
		stars = append(stars, model.StarRecord{ID: id.Text(row), Status: unescape(status.Text(row))})
		s := &stars[len(stars)-1]
		if exposure != nil {
			s.Exposure = int(exposure.Float(row))
		}
		for i, c := range realColumns {
			*c.of(s) = reals[i].Float(row)
		}
		for i, c := range integerColumns {
			*c.of(s) = int(integers[i].Float(row))
		}
	}
	if table.Column(countColumn) != nil {
		return stars, readNeighbours(file, table, stars)
	}
	return stars, nil
}
