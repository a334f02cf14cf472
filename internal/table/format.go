package table

import (
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// signatureBytes is the length of the prefix of a file in which its format is recognised.
const signatureBytes = 1 << 16

var (
	parquetSignature = regexp.MustCompile(`^PAR[1E][\x00-\x1f]`)
	voTableSignature = regexp.MustCompile(`(?s)^\s*(<[?!].*)?<(\w+:)?VOTABLE\b`)
	ecsvSignature    = regexp.MustCompile(`^\s*# %ECSV`)
	// The header of an IPAC table has bars, and its rows have none.
	ipacSignature = regexp.MustCompile(`^\s*(\\.*[\r\n]\s*)*(\|[^\r\n]*\|[ \t]*[\r\n]+){1,4}\s*[^|+\s][^|\r\n]*([\r\n]|$)`)
)

// unsupportedFormats are refused by name. The patterns apply to bytes, read as Latin-1.
var unsupportedFormats = []struct{ signature, name string }{
	{`^PK\x03\x04`, "a zip archive, such as an Excel workbook, an OpenDocument spreadsheet or a NumPy .npz file"},
	{`^\xd0\xcf\x11\xe0`, "an Excel 97 workbook"},
	{`^\x89HDF`, "an HDF5 file"},
	{`^(ARROW1|FEA1)`, "an Arrow (Feather) file"},
	{`^SQLite format`, "an SQLite database"},
	{`^#ASDF`, "an ASDF file"},
	{`^root\x00`, "a ROOT file"},
	{`^\x93NUMPY`, "a NumPy array without the extension .npy"},
	{`^\x80[\x02-\x05]`, "a Python pickle"},
	{`^\xfd7zXZ`, "an xz archive"},
	{`^\x28\xb5\x2f\xfd`, "a Zstandard archive"},
	{`^%PDF`, "a PDF document"},
	{`^(\x89PNG|II\*\x00|MM\x00\*|\xff\xd8\xff)`, "a PNG, TIFF or JPEG image"},
	{`^\s*(\[\s*[{\[]|\{\s*")`, "JSON"},
	{`(?i)^\s*<(!doctype html|html|table)`, "an HTML page"},
	{`^\s*<\?xml`, "XML other than a VOTable"},
	{`(?im)^# Region file format|^((image|physical|fk5|icrs); *)?(circle|ellipse|point|box) ?\(`, "a DS9 region file"},
	{`^\s*NL +NX +NY\b|(?m)^#K +IRAF\b`, "a DAOPHOT file"},
	{`(?im)^\s*Byte-by-byte Description`, "a CDS (machine-readable) table"},
	{`(?m)^\s*\\begin\{(tabular|table|deluxetable|longtable)`, "a LaTeX table"},
}

var compileSignatures = sync.OnceValue(func() (signatures []*regexp.Regexp) {
	for _, format := range unsupportedFormats {
		signatures = append(signatures, regexp.MustCompile(format.signature))
	}
	return signatures
})

// openTables reads the description of a file that is neither FITS nor NumPy.
func openTables(file *File, expected []string) (tables []*Table, err error) {
	var prefix []byte
	err = readText(file.Path, func(r *bufio.Reader) error {
		prefix, _ = r.Peek(signatureBytes) // the format's own reader reports a read error
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case parquetSignature.Match(prefix):
		return openParquet(file)
	case voTableSignature.Match(prefix):
		return openVOTable(file.Path)
	case ecsvSignature.Match(prefix):
		return openECSV(file.Path)
	}
	start, _ := charmap.ISO8859_1.NewDecoder().Bytes(prefix[:min(len(prefix), 1<<11)]) // every byte is valid Latin-1
	for i, signature := range compileSignatures() {
		if signature.Match(start) {
			return nil, fmt.Errorf("%s: is %s, which is not read; convert it to a FITS table, Parquet, VOTable or CSV", file.Path, unsupportedFormats[i].name)
		}
	}
	if len(prefix) > 0 && prefix[0] == '\\' || ipacSignature.Match(prefix) {
		return openIPAC(file.Path)
	}
	return openText(file.Path, expected)
}

// readText calls read with the content of a file, decompressed and without a byte-order mark.
func readText(path string, read func(*bufio.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	buffered := bufio.NewReaderSize(file, 1<<18)
	var source io.Reader = buffered
	switch magic, _ := buffered.Peek(3); string(magic) {
	case "\x1f\x8b\x08":
		if source, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	case "BZh":
		source = bzip2.NewReader(buffered)
	}
	return read(bufio.NewReaderSize(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), 1<<16))
}
