package table

import (
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxHeaderBytes bounds the header of an ECSV or IPAC table.
const maxHeaderBytes = 1 << 22

// ecsvHeader is the YAML that astropy writes above an ECSV table, and into a Parquet file.
type ecsvHeader struct {
	Delimiter string
	Datatype  []struct{ Name, Unit string }
}

func parseECSVHeader(text string) (header ecsvHeader, err error) {
	if len(text) > maxHeaderBytes {
		return header, fmt.Errorf("it is beyond the limit of %d MiB", maxHeaderBytes>>20)
	}
	err = yaml.Unmarshal([]byte(text), &header)
	return header, err
}

// openECSV takes the names, the units and the delimiter from the header, so it detects nothing.
func openECSV(path string) ([]*Table, error) {
	var text strings.Builder
	form, names := &textForm{}, ""
	err := eachLine(path, func(n int, line string) error {
		content, isComment := strings.CutPrefix(line, "#")
		switch {
		case !isComment && strings.TrimSpace(line) != "" || text.Len() > maxHeaderBytes:
			form.start, names = n+1, line
			return errStop
		case !strings.HasPrefix(content, " %ECSV") && !strings.HasPrefix(content, "#"):
			text.WriteString(strings.TrimPrefix(content, " ") + "\n")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	header, err := parseECSVHeader(text.String())
	if err != nil {
		return nil, fmt.Errorf("%s: the ECSV header is invalid: %w", path, err)
	}
	form.delimiter, form.width = rune(cmp.Or(header.Delimiter, " ")[0]), len(header.Datatype)
	form.header, _ = split(nil, names, form.delimiter)
	if form.width == 0 || len(form.header) != form.width {
		return nil, fmt.Errorf("%s: the ECSV header lists %d columns, but the row of names has %d; write the file again", path, form.width, len(form.header))
	}
	for i, column := range header.Datatype {
		form.columns = append(form.columns, &Column{Name: form.header[i], Unit: column.Unit, Count: 1, at: i})
	}
	return []*Table{form.newTable(path)}, nil
}
