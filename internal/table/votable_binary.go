package table

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// voTypeBits is the size of each primitive (VOTable 1.5, §6).
var voTypeBits = map[string]int{
	"bit": 1, "boolean": 8, "unsignedByte": 8, "char": 8, "unicodeChar": 16, "short": 16, "int": 32, "long": 64,
	"float": 32, "double": 64, "floatComplex": 64, "doubleComplex": 128,
}

func parseVOField(attributes []xml.Attr) (voField, error) {
	size := cmp.Or(getAttribute(attributes, "arraysize"), "1")
	f := voField{datatype: getAttribute(attributes, "datatype"), count: 1, isVariable: strings.HasSuffix(size, "*")}
	name := getAttribute(attributes, "name")
	if voTypeBits[f.datatype] == 0 {
		return f, fmt.Errorf("field %.40s has the unknown datatype %.40q", name, f.datatype)
	}
	for dimension := range strings.SplitSeq(size, "x") {
		length, err := strconv.Atoi(dimension)
		if f.isVariable {
			break
		}
		if err != nil || length < 0 || length > maxColumns || f.count*length > maxColumns {
			return f, fmt.Errorf("field %.40s has arraysize %.40q, which is invalid or beyond the limit of %d", name, size, maxColumns)
		}
		f.count *= length
	}
	return f, nil
}

// voStream reads the text of a STREAM element, without white space, up to the next tag.
type voStream struct{ source *bufio.Reader }

func (s voStream) Read(p []byte) (n int, err error) {
	for n == 0 {
		if _, err := s.source.Peek(1); err != nil {
			return 0, errors.Join(io.ErrUnexpectedEOF, err)
		}
		text, _ := s.source.Peek(min(len(p), s.source.Buffered()))
		text, _, _ = bytes.Cut(text, []byte("<"))
		if len(text) == 0 {
			return 0, io.EOF
		}
		for _, character := range text {
			if character > ' ' {
				p[n] = character
				n++
			}
		}
		_, _ = s.source.Discard(len(text)) // they are buffered
	}
	return n, nil
}

// scanVOBinary reads rows of big-endian cells (§5.3). A variable array follows its 4-byte
// count of primitives, and in BINARY2 a row starts with one null flag for each field.
func scanVOBinary(stream io.Reader, fields []voField, hasNullMask bool, row *Row, visit func() bool) error {
	r := bufio.NewReaderSize(base64.NewDecoder(base64.StdEncoding, stream), 1<<16)
	var raw []byte
	var err error
	take := func(n int) []byte {
		if err == nil && n > maxLineBytes-len(raw) {
			err = fmt.Errorf("row %d is beyond the limit of %d MiB", row.Index+1, maxLineBytes>>20)
		}
		if err != nil {
			return make([]byte, 4)
		}
		raw = slices.Grow(raw, n)[:len(raw)+n]
		_, err = io.ReadFull(r, raw[len(raw)-n:])
		return raw[len(raw)-n:]
	}
	cells := make([][]byte, len(fields))
	row.readCell = func(c *Column) (cell, error) {
		if hasNullMask && raw[c.at/8]&(0x80>>(c.at%8)) != 0 {
			return cell{}, nil
		}
		return fields[c.at].decode(cells[c.at])
	}
	for {
		if _, err := r.Peek(1); err == io.EOF { // a truncated file gives another error
			return nil
		}
		raw = raw[:0]
		if hasNullMask {
			take((len(fields) + 7) / 8)
		}
		for i, field := range fields {
			count := field.count
			if field.isVariable {
				count = int(binary.BigEndian.Uint32(take(4)))
			}
			cells[i] = take((count*voTypeBits[field.datatype] + 7) / 8)
		}
		if err == nil && len(raw) == 0 {
			err = errors.New("it has data but no fields")
		}
		if err != nil || !visit() {
			return err
		}
	}
}

func (f voField) decode(raw []byte) (content cell, err error) {
	switch f.datatype {
	case "unicodeChar":
		raw, err = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(raw)
		fallthrough
	case "char":
		text, _, _ := bytes.Cut(raw, []byte{0})
		return cell{text: string(bytes.TrimSpace(text))}, err
	case "bit", "floatComplex", "doubleComplex":
		if f.datatype != "bit" || f.isVariable || f.count != 1 {
			return cell{}, fmt.Errorf("has the datatype %s, which is not read", f.datatype)
		}
		return cell{numbers: []float64{float64(min(raw[0], 1))}}, nil
	}
	for element := range slices.Chunk(raw, voTypeBits[f.datatype]/8) {
		var value float64
		switch f.datatype {
		case "float":
			value = float64(math.Float32frombits(binary.BigEndian.Uint32(element)))
		case "double":
			value = math.Float64frombits(binary.BigEndian.Uint64(element))
		case "boolean":
			value = parseVOBoolean(element[0])
		default:
			integer := int64(element[0])
			if f.datatype != "unsignedByte" {
				integer = parseTwosComplement(element).Int64()
			}
			value, content.text = float64(integer), strconv.FormatInt(integer, 10)
			if content.text == f.null {
				value, content.text = math.NaN(), ""
			}
		}
		content.numbers = append(content.numbers, value)
	}
	return content, nil
}
