package table

import (
	"bufio"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// maxVOTables bounds the tables of a file, and maxVOFields the fields of all of them.
const maxVOTables, maxVOFields = 1000, 1 << 16

// voField is a FIELD element (VOTable 1.5, §4).
type voField struct {
	datatype, null string
	count          int  // primitives in a cell, unless isVariable
	isVariable     bool // the last dimension of arraysize ends in *
}

// voParser streams the elements of a VOTable. It is its decoder's io.ByteReader, so the decoder
// reads nothing ahead, a binary stream can be taken from the source, and a token's length is bounded.
type voParser struct {
	*bufio.Reader
	decoder    *xml.Decoder
	tokenBytes int
}

func (p *voParser) ReadByte() (byte, error) {
	if p.tokenBytes++; p.tokenBytes > maxLineBytes {
		return 0, fmt.Errorf("an element is beyond the limit of %d MiB", maxLineBytes>>20)
	}
	return p.Reader.ReadByte()
}

// parseVOTable calls parse on a file, and adds the file and the format to its error.
func parseVOTable(path string, parse func(*voParser) error) error {
	return readText(path, func(r *bufio.Reader) error {
		// Markup and numbers are ASCII in every encoding that is in use, so invalid UTF-8 is only replaced.
		p := &voParser{Reader: bufio.NewReaderSize(unicode.UTF8.NewDecoder().Reader(r), 1<<16)}
		p.decoder = xml.NewDecoder(p)
		p.decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
		err := parse(p)
		syntax, isSyntax := errors.AsType[*xml.SyntaxError](err)
		if isSyntax && strings.Contains(syntax.Msg, "EOF") || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the file is truncated; copy it again")
		}
		if err != nil {
			return fmt.Errorf("%s: cannot be read as a VOTable: %w", path, err)
		}
		return nil
	})
}

// nextTag returns the next tag, with a leading / for an end tag, and the text before it.
func (p *voParser) nextTag() (name string, attributes []xml.Attr, text string, err error) {
	p.tokenBytes = 0
	var content strings.Builder
	for {
		token, err := p.decoder.RawToken()
		switch token := token.(type) {
		case nil:
			return "", nil, "", err
		case xml.StartElement:
			return token.Name.Local, token.Attr, content.String(), nil
		case xml.EndElement:
			return "/" + token.Name.Local, nil, content.String(), nil
		case xml.CharData:
			content.Write(token)
		}
	}
}

func getAttribute(attributes []xml.Attr, name string) string {
	for _, attribute := range attributes {
		if attribute.Name.Local == name {
			return attribute.Value
		}
	}
	return ""
}

// openVOTable lists the tables that have data, in one pass over the file.
func openVOTable(path string) (tables []*Table, err error) {
	err = parseVOTable(path, func(p *voParser) error {
		var columns []*Column
		var fields []voField
		for fieldCount, isInField := 0, false; fieldCount <= maxVOFields && len(tables) <= maxVOTables; {
			name, attributes, _, err := p.nextTag()
			switch name {
			case "/VOTABLE":
				return nil
			case "TABLE":
				columns, fields = nil, nil
			case "FIELD":
				var field voField
				field, err = parseVOField(attributes)
				columns = append(columns, field.newColumn(attributes, len(columns)))
				fields, fieldCount, isInField = append(fields, field), fieldCount+1, true
			case "/FIELD":
				isInField = false
			case "VALUES":
				if isInField && len(fields) > 0 {
					fields[len(fields)-1].null = getAttribute(attributes, "null")
				}
			case "DATA":
				tables = append(tables, newVOTable(path, len(tables), columns, fields))
			case "STREAM":
				_, err = io.Copy(io.Discard, voStream{p.Reader})
			case "FITS", "PARQUET":
				err = fmt.Errorf("its data are serialised as %s; save it as TABLEDATA, BINARY or BINARY2", name)
			}
			if err != nil {
				return err
			}
		}
		return fmt.Errorf("it is beyond the limit of %d tables and %d fields", maxVOTables, maxVOFields)
	})
	for _, t := range tables {
		if err == nil {
			err = t.countArrayElements()
		}
	}
	return tables, err
}

func (f voField) isText() bool { return f.datatype == "char" || f.datatype == "unicodeChar" }

func (f voField) newColumn(attributes []xml.Attr, index int) *Column {
	name := cmp.Or(getAttribute(attributes, "name"), getAttribute(attributes, "ID"))
	column := &Column{Name: name, Unit: getAttribute(attributes, "unit"), Count: 1, at: index}
	if !f.isText() {
		column.Count, column.isVariable = max(f.count, 1), f.isVariable
	}
	return column
}

// newVOTable returns the table of the DATA element with this index.
func newVOTable(path string, index int, columns []*Column, fields []voField) *Table {
	t := &Table{Name: path, Columns: columns}
	if index > 0 {
		t.Name = fmt.Sprintf("%s[%d]", path, index+1)
	}
	t.scan = func(row *Row, visit func() error) (errVisit error) {
		err := parseVOTable(path, func(p *voParser) error {
			return p.scanData(index, fields, row, func() bool {
				errVisit = visit()
				return errVisit == nil
			})
		})
		return cmp.Or(errVisit, err)
	}
	return t
}

// scanData visits the rows of a DATA element until visit returns false.
func (p *voParser) scanData(index int, fields []voField, row *Row, visit func() bool) error {
	for dataIndex, hasNullMask := -1, false; ; {
		name, attributes, _, err := p.nextTag()
		switch {
		case err != nil:
			return err
		case name == "DATA":
			dataIndex++
		case name == "STREAM" && dataIndex != index:
			if _, err := io.Copy(io.Discard, voStream{p.Reader}); err != nil {
				return err
			}
		case dataIndex != index:
		case name == "/DATA":
			return nil
		case name == "TABLEDATA":
			return p.scanTableData(fields, row, visit)
		case name == "BINARY2":
			hasNullMask = true
		case name == "STREAM" && (getAttribute(attributes, "href") != "" || getAttribute(attributes, "encoding") != "base64"):
			return errors.New("its STREAM is not inline base64; save the table with its data inside the file")
		case name == "STREAM":
			return scanVOBinary(voStream{p.Reader}, fields, hasNullMask, row, visit)
		}
	}
}

func (p *voParser) scanTableData(fields []voField, row *Row, visit func() bool) error {
	var texts []string
	row.readCell = func(c *Column) (cell, error) { return fields[c.at].parseText(strings.TrimSpace(texts[c.at])) }
	for {
		name, _, text, err := p.nextTag()
		switch {
		case err != nil || name == "/TABLEDATA":
			return err
		case name == "/TD" && len(texts) <= len(fields):
			texts = append(texts, text)
		case name == "/TR" && len(texts) != len(fields):
			return fmt.Errorf("row %d does not have one TD for each of the %d fields", row.Index+1, len(fields))
		case name == "/TR":
			if !visit() {
				return nil
			}
			texts = texts[:0]
		}
	}
}

// parseText reads a cell of TABLEDATA. The elements of an array are separated by white space.
func (f voField) parseText(text string) (cell, error) {
	switch {
	case text == f.null || f.datatype == "boolean" && text == "?":
		return cell{}, nil
	case f.isText():
		return cell{text: text}, nil
	}
	var content cell
	for word := range strings.FieldsSeq(text) {
		value, err := number(word)
		switch {
		case word == f.null:
			value = math.NaN()
		case f.datatype == "boolean":
			value = parseVOBoolean(word[0])
		case err != nil:
			return cell{}, fmt.Errorf("holds %.40q, which is not of type %s", word, f.datatype)
		case f.datatype == "long":
			content.text = word
		}
		content.numbers = append(content.numbers, value)
	}
	return content, nil
}

func parseVOBoolean(letter byte) float64 {
	switch letter {
	case 'T', 't', '1':
		return 1
	case 'F', 'f', '0':
		return 0
	}
	return math.NaN()
}
