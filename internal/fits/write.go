package fits

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/atomicfile"
)

// Writer writes HDUs in order. The first error sticks: later calls do nothing,
// and Err and Close return it. The headers passed to it hold only the caller's own
// cards; the structural ones are added.
type Writer struct {
	w       io.Writer
	err     error
	started bool
	written int64 // bytes so far
	pending int64 // data bytes that the current HDU still needs
	code    byte  // the current image's type
	scratch []byte
}

// NewWriter starts a FITS file on w.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

// WriteFile replaces path, atomically, with what fill writes.
func WriteFile(path string, fill func(*Writer) error) error {
	return atomicfile.Write(path, func(out io.Writer) error {
		w := NewWriter(out)
		if err := fill(w); err != nil {
			return err
		}
		return w.Close()
	})
}

// Err returns the first error so far.
func (w *Writer) Err() error { return w.err }

// Close completes the last HDU. It does not close the underlying writer.
func (w *Writer) Close() error {
	w.finish()
	return w.err
}

// Primary writes a primary HDU without data.
func (w *Writer) Primary(header Header) { BeginImage[uint8](w, "", header) }

// WriteImage writes an image: as the primary HDU if nothing came before it, else
// as an extension.
func WriteImage[T Number](w *Writer, name string, header Header, pixels []T, shape ...int) {
	BeginImage[T](w, name, header, shape...)
	WritePixels(w, pixels)
}

// BeginImage writes the header of an image whose pixels follow through WritePixels.
func BeginImage[T Number](w *Writer, name string, header Header, shape ...int) {
	code, bitpix := codeOf[T]()
	w.code = code
	w.begin("IMAGE", bitpix, shape, name, header)
	if len(shape) > 0 {
		w.pending = int64(countElements(shape)) * int64(codeBytes[code])
	}
}

// WritePixels appends pixels, such as one plane of a cube, to the current image.
func WritePixels[T Number](w *Writer, pixels []T) {
	code, _ := codeOf[T]()
	if code != w.code {
		w.fail(errors.New("FITS pixels do not have the type that their header announced"))
	}
	for part := range slices.Chunk(pixels, chunkBytes/codeBytes[code]) {
		w.scratch = appendNumbers(w.scratch[:0], part)
		w.writeData(w.scratch)
	}
}

// Field is a column to write.
type Field struct {
	Name, Unit string

	rows       int
	code       byte
	shape      []int
	appendCell func(raw []byte, row int) []byte
}

// Numbers makes a column of one number per row or, given a shape, of one array
// per row, which values holds one after the other.
func Numbers[T Number](name string, values []T, shape ...int) Field {
	count := max(1, int(countElements(shape)))
	return Cells(name, len(values)/count, func(row int) []T { return values[row*count : (row+1)*count] }, shape...)
}

// Cells makes a column whose arrays are asked for row by row, as it is written.
func Cells[T Number](name string, rows int, cell func(row int) []T, shape ...int) Field {
	code, _ := codeOf[T]()
	return Field{Name: name, rows: rows, code: code, shape: shape,
		appendCell: func(raw []byte, row int) []byte { return appendNumbers(raw, cell(row)) }}
}

// Strings makes a column of text, as wide as its longest value.
func Strings(name string, values []string) Field {
	width := 1
	for _, value := range values {
		width = max(width, TextWidth(value))
	}
	return TextCells(name, len(values), width, func(row int) string { return values[row] })
}

// TextWidth returns the number of bytes that a text takes in a cell.
func TextWidth(text string) int { return len(escapeNonASCII(text)) }

// TextCells makes a column of text that is asked for row by row. No text's TextWidth may exceed width.
func TextCells(name string, rows, width int, cell func(row int) string) Field {
	return Field{Name: name, rows: rows, code: 'A', shape: []int{width},
		appendCell: func(raw []byte, row int) []byte {
			text := escapeNonASCII(cell(row))
			return append(append(raw, text...), make([]byte, max(width-len(text), 0))...)
		}}
}

// StringArray makes a column of one row, whose cell is an array of texts.
func StringArray(name string, values []string) Field {
	column := Strings(name, values)
	return Field{Name: name, rows: 1, code: 'A', shape: []int{column.shape[0], len(values)},
		appendCell: func(raw []byte, _ int) []byte {
			for i := range values {
				raw = column.appendCell(raw, i)
			}
			return raw
		}}
}

// WithUnit returns the column with a TUNIT.
func (f Field) WithUnit(unit string) Field {
	f.Unit = unit
	return f
}

func (f Field) describe(header *Header, n int) {
	header.Add(Nth("TTYPE", n), f.Name, "")
	header.Add(Nth("TFORM", n), fmt.Sprintf("%.0f%c", countElements(f.shape), f.code), "")
	if f.Unit != "" {
		header.Add(Nth("TUNIT", n), f.Unit, "")
	}
	if len(f.shape) > 1 {
		header.Add(Nth("TDIM", n), strings.NewReplacer("[", "(", " ", ",", "]", ")").Replace(fmt.Sprint(f.shape)), "")
	}
}

// Table writes a binary table, after an empty primary HDU if there is none yet.
func (w *Writer) Table(name string, header Header, fields ...Field) {
	if !w.started {
		w.Primary(nil)
	}
	columns := Header{{Key: "TFIELDS", Value: len(fields)}}
	rows, rowBytes := 0, 0
	for i, field := range fields {
		if rows = fields[0].rows; field.rows != rows {
			w.fail(fmt.Errorf("FITS column %s has %d rows, not %d", field.Name, field.rows, rows))
		}
		field.describe(&columns, i+1)
		rowBytes += int(countElements(field.shape)) * codeBytes[field.code]
	}
	w.begin("BINTABLE", 8, []int{rowBytes, rows}, name, append(columns, header...))
	w.code, w.pending = 0, int64(rows)*int64(rowBytes)
	for row := 0; row < rows && w.err == nil; row++ {
		w.scratch = w.scratch[:0]
		for _, field := range fields {
			w.scratch = field.appendCell(w.scratch, row)
		}
		if len(w.scratch) != rowBytes {
			w.fail(fmt.Errorf("FITS table %s: a cell of row %d does not have its column's shape", name, row+1))
		}
		w.writeData(w.scratch)
	}
}

func (w *Writer) begin(extension string, bitpix int, shape []int, name string, own Header) {
	w.finish()
	header := Header{{Key: "SIMPLE", Value: true}, {Key: "BITPIX", Value: bitpix}, {Key: "NAXIS", Value: len(shape)}}
	for i, n := range shape {
		header.Add(Nth("NAXIS", i+1), n, "")
	}
	if w.started {
		header[0] = Card{Key: "XTENSION", Value: extension}
		header.Add("PCOUNT", 0, "")
		header.Add("GCOUNT", 1, "")
	} else {
		header.Add("EXTEND", true, "")
	}
	w.started = true
	header = append(header, own...)
	if name != "" {
		header.Add("EXTNAME", name, "")
	}
	text, err := header.Encode()
	w.fail(err)
	if strings.Contains(text, "&'") {
		text += fmt.Sprintf("%-80s", "LONGSTRN= 'OGIP 1.0' / strings may go on in CONTINUE cards")
	}
	w.write(fmt.Appendf(nil, "%s%-80s", text, "END"))
	w.pad(' ')
}

func (w *Writer) finish() {
	if w.pending != 0 {
		w.fail(errors.New("FITS data do not have the size that their header announced"))
	}
	w.pad(0)
}

func (w *Writer) pad(fill byte) { w.write(bytes.Repeat([]byte{fill}, int(computePadding(w.written)))) }

func (w *Writer) writeData(raw []byte) {
	w.pending -= int64(len(raw))
	w.write(raw)
}

func (w *Writer) write(raw []byte) {
	if w.err == nil {
		_, w.err = w.w.Write(raw)
		w.written += int64(len(raw))
	}
}

func (w *Writer) fail(err error) { w.err = cmp.Or(w.err, err) }
