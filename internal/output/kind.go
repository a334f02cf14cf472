package output

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
)

// Kind is a type of file, as a noun phrase for messages.
type Kind string

// The kinds that lrca writes, and the two that it does not.
const (
	Model      Kind = "a model"
	DrawnPSFs  Kind = "drawn PSFs"
	Cube       Kind = "an exported cube"
	PSFEx      Kind = "a PSFEx model"
	Piff       Kind = "a Piff model"
	STDPSF     Kind = "an STDPSF grid"
	Stars      Kind = "a star file"
	Targets    Kind = "a table of targets"
	Truth      Kind = "simulated PSFs"
	Pupil      Kind = "a pupil"
	Residuals  Kind = "a table of residuals"
	NPY        Kind = "a NumPy array"
	PNG        Kind = "a PNG image"
	HTML       Kind = "an HTML page"
	JSON       Kind = "JSON"
	CSV        Kind = "a CSV table"
	OtherFITS  Kind = "other FITS data"
	Unknown    Kind = "other data"
	prefixSize      = 1 << 16 // holds the headers that identify any of lrca's files
)

// primaryKeywords identify a FITS file whose primary header has them all. The first match counts.
var primaryKeywords = []struct {
	kind Kind
	keys []string
}{
	{Model, []string{"LRCAMODL"}},
	{Stars, []string{"STARVERS"}},
	{STDPSF, []string{"NXPSFS", "NYPSFS"}},
	{Cube, []string{"OVERSAMP", "PIXRESP", "CENTRE", "GS_WCS"}},
	{DrawnPSFs, []string{"OVERSAMP", "PIXRESP", "CENTRE"}},
	{Truth, []string{"OVERSAMP", "PIXSCALE", "NAXIS3"}},
	{Pupil, []string{"DIAMETER", "NAXIS2"}},
}

// firstTables identify a FITS file without a primary image by the name of its first table.
var firstTables = map[string]Kind{"PSF_DATA": PSFEx, "PSF": Piff, "PSF_WCS": Piff, "TARGETS": Targets, "RESIDUALS": Residuals}

// Identify returns the kind of a regular file, gzipped or not, from its first bytes.
func Identify(path string) (Kind, error) {
	prefix, err := readPrefix(path)
	if err != nil {
		return Unknown, err
	}
	text := strings.ToLower(strings.TrimLeft(string(prefix), "\ufeff \t\r\n"))
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
	switch {
	case bytes.HasPrefix(prefix, []byte("SIMPLE  =")):
		return identifyFITS(string(prefix)), nil
	case bytes.HasPrefix(prefix, []byte("\x93NUMPY")):
		return NPY, nil
	case bytes.HasPrefix(prefix, []byte("\x89PNG")):
		return PNG, nil
	case strings.HasPrefix(text, "<!doctype html") || strings.HasPrefix(text, "<html"):
		return HTML, nil
	case strings.ContainsRune(text, 0):
		return Unknown, nil
	case extension == ".csv":
		return CSV, nil
	case extension == ".json" && strings.IndexAny(text, "{[") == 0:
		return JSON, nil
	}
	return Unknown, nil
}

func readPrefix(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	buffered := bufio.NewReaderSize(file, prefixSize)
	stored, _ := buffered.Peek(prefixSize) // a shorter file is identified by what it has
	unzipped, err := gzip.NewReader(bytes.NewReader(stored))
	if err != nil {
		return stored, nil // not gzipped
	}
	prefix, _ := io.ReadAll(io.LimitReader(unzipped, prefixSize)) // stored may end inside the stream
	return prefix, nil
}

func identifyFITS(prefix string) Kind {
	primary := fits.ParseHeader(prefix)
	for _, signature := range primaryKeywords {
		if !slices.ContainsFunc(signature.keys, func(key string) bool { return primary.Value(key) == nil }) {
			return signature.kind
		}
	}
	if start := strings.Index(prefix, "XTENSION= 'BINTABLE"); start > 0 && primary.IntOr("NAXIS", 0) == 0 && start == strings.Index(prefix, "XTENSION=") {
		if kind, ok := firstTables[strings.ToUpper(fits.ParseHeader(prefix[start:]).Text("EXTNAME"))]; ok {
			return kind
		}
	}
	return OtherFITS
}
