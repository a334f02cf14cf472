// Package fits reads and writes the parts of FITS 4.0 that PSF work needs:
// headers, images (plain or tile-compressed), and binary and ASCII tables.
//
// Shapes list the fastest axis first, as FITS does: an image is {nx, ny} and a
// cube {nx, ny, planes}. Every size is checked against the file's length and the
// limits below before memory is allocated for it. Errors name the file.
package fits

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Limits on what is read.
const (
	MaxHDUs          = 20_000
	MaxHeaderCards   = 100_000
	MaxValues        = 1 << 29 // pixels of one image, or numbers of a column that is read whole
	MaxRowBytes      = 1 << 28
	MaxUnzippedBytes = 1 << 35
	maxIndex         = 999 // of an axis or a column, by the standard
)

var (
	// ErrNotFITS marks a file of another format.
	ErrNotFITS = errors.New("not a FITS file")
	// ErrTruncated marks a file that is shorter than its headers say.
	ErrTruncated = errors.New("the file is truncated")
)

// File is an open FITS file. Its data are read on demand, from any goroutine.
type File struct {
	Name  string
	HDUs  []*HDU // never empty
	close func() error
}

// CompressedImageName is the EXTNAME that fpack gives an image. Some files have the image's own in a second card.
const CompressedImageName = "COMPRESSED_IMAGE"

// Kind is what an HDU holds.
type Kind int

// A tile-compressed image is an ImageHDU, although it is stored as a table.
const (
	EmptyHDU Kind = iota
	ImageHDU
	TableHDU
)

// HDU is one header with its data.
type HDU struct {
	Header Header
	Name   string // EXTNAME
	Index  int    // 0 for the primary HDU
	Kind   Kind
	Shape  []int // of an image

	file       string
	data       *io.SectionReader
	compressed bool
	cube       *HDU // of which this is the plane planeIndex, or nil
	planeIndex int
}

// Open reads the headers of a FITS file. One in gzip or bzip2 format is unpacked to a
// temporary file, so that it streams like any other.
func Open(path string) (*File, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	release := source.Close
	if zipped := newDecompressor(source); zipped != nil {
		unzipped, err := unzip(zipped)
		_ = source.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		source, release = unzipped, func() error { return removeTemporary(unzipped) }
	}
	var file *File
	size, err := source.Seek(0, io.SeekEnd)
	if err == nil {
		file, err = Decode(path, source, size)
	}
	if err != nil {
		_ = release()
		return nil, err
	}
	file.close = release
	return file, nil
}

// SplitSelector splits image.fits[SCI] into the path and the text in the brackets.
func SplitSelector(name string) (path, selector string) {
	if open := strings.LastIndexByte(name, '['); open > 0 && strings.HasSuffix(name, "]") {
		return name[:open], name[open+1 : len(name)-1]
	}
	return name, ""
}

const signature = "SIMPLE  ="

// newDecompressor returns nil if source is in neither gzip nor bzip2 format.
func newDecompressor(source io.Reader) io.Reader {
	buffered := bufio.NewReader(source)
	if magic, _ := buffered.Peek(3); string(magic) == "BZh" {
		return bzip2.NewReader(buffered)
	}
	if zipped, err := gzip.NewReader(buffered); err == nil {
		return zipped
	}
	return nil
}

func unzip(zipped io.Reader) (*os.File, error) {
	start := make([]byte, len(signature))
	if _, err := io.ReadFull(zipped, start); err != nil || string(start) != signature {
		return nil, ErrNotFITS
	}
	file, err := os.CreateTemp("", "lrca-*.fits")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // where an open file can lose its name, not even a kill leaves it behind
	n, err := io.Copy(file, io.MultiReader(bytes.NewReader(start), io.LimitReader(zipped, MaxUnzippedBytes)))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("%w; copy it again", ErrTruncated)
	case n > MaxUnzippedBytes:
		err = fmt.Errorf("unpacks to more than %d GiB; unpack it first", MaxUnzippedBytes>>30)
	}
	if err != nil {
		_ = removeTemporary(file)
		return nil, err
	}
	return file, nil
}

func removeTemporary(file *os.File) error { return errors.Join(file.Close(), os.Remove(file.Name())) }

// Decode reads the headers of size bytes of FITS data. The name appears in errors.
func Decode(name string, r io.ReaderAt, size int64) (*File, error) {
	file := &File{Name: name}
	for offset, first := int64(0), signature; ; first = "XTENSION=" {
		start := make([]byte, len(first))
		n, err := r.ReadAt(start, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if n == 0 || string(start[:n]) != first[:n] {
			break // the standard allows other records after the last HDU
		}
		if len(file.HDUs) == MaxHDUs {
			return nil, fmt.Errorf("%s: more than %d HDUs; split the file", name, MaxHDUs)
		}
		hdu := &HDU{Index: len(file.HDUs), file: name}
		if offset, err = hdu.read(r, offset, size); err != nil {
			return nil, err
		}
		file.HDUs = append(file.HDUs, hdu)
	}
	if len(file.HDUs) == 0 {
		return nil, fmt.Errorf("%s: %w", name, ErrNotFITS)
	}
	return file, nil
}

// Close releases the file. Nothing was written, so nothing can be lost.
func (f *File) Close() {
	if f.close != nil {
		_ = f.close()
	}
}

// Primary returns the first header.
func (f *File) Primary() Header { return f.HDUs[0].Header }

// Find returns the first HDU with this EXTNAME, in any letter case, or nil.
func (f *File) Find(name string) *HDU {
	for _, hdu := range f.HDUs {
		if strings.EqualFold(hdu.Name, name) {
			return hdu
		}
	}
	return nil
}

// OfKind returns the images or the tables, in order.
func (f *File) OfKind(kind Kind) []*HDU {
	return slices.DeleteFunc(slices.Clone(f.HDUs), func(h *HDU) bool { return h.Kind != kind })
}

// Table returns the table with this EXTNAME.
func (f *File) Table(name string) (*Table, error) {
	hdu := f.Find(name)
	if hdu == nil {
		return nil, fmt.Errorf("%s: has no table %s", f.Name, name)
	}
	return hdu.Table()
}

// Matches reports whether a selector names the HDU: by its index, as EXTNAME, or as EXTNAME,EXTVER.
func (h *HDU) Matches(selector string) bool {
	name, version, hasVersion := strings.Cut(selector, ",")
	if hasVersion && strings.TrimSpace(version) != strconv.Itoa(h.Header.IntOr("EXTVER", 1)) {
		return false
	}
	name = strings.TrimSpace(name)
	return strings.EqualFold(name, cmp.Or(h.Name, h.Header.Text("EXTTYPE"))) || selector == strconv.Itoa(h.Index)
}

// String names the file and the HDU, as in stars.fits[STARS].
func (h *HDU) String() string {
	switch {
	case h.Name != "":
		return fmt.Sprintf("%s[%s]", h.file, h.Name)
	case h.Index > 0:
		return fmt.Sprintf("%s[%d]", h.file, h.Index)
	}
	return h.file
}

// Errorf returns an error that begins with the file and the HDU.
func (h *HDU) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", h, fmt.Errorf(format, args...))
}

// read parses the HDU at offset and returns where the next one starts.
func (h *HDU) read(r io.ReaderAt, offset, size int64) (int64, error) {
	text, err := h.readHeaderText(io.NewSectionReader(r, offset, size-offset))
	if err != nil {
		return 0, err
	}
	h.Header = ParseHeader(text)
	for _, card := range h.Header {
		if name, ok := card.Value.(string); ok && card.Key == "EXTNAME" && (h.Name == "" || h.Name == CompressedImageName) {
			h.Name = name
		}
	}
	offset += int64(len(text))
	shape, err := h.readAxes("NAXIS")
	if err != nil {
		return 0, err
	}
	claimed, err := h.computeDataBytes(shape)
	if err != nil {
		return 0, err
	}
	if claimed > float64(size-offset) {
		return 0, h.Errorf("%w: the header claims %.0f bytes of data but only %d follow; copy it again",
			ErrTruncated, claimed, size-offset)
	}
	h.data = io.NewSectionReader(r, offset, int64(claimed))
	return offset + h.data.Size() + computePadding(h.data.Size()), h.classify(shape)
}

func computePadding(size int64) int64 { return (blockBytes - size%blockBytes) % blockBytes }

func (h *HDU) readHeaderText(r io.Reader) (string, error) {
	var text strings.Builder
	block := make([]byte, blockBytes)
	for text.Len() < MaxHeaderCards*cardBytes {
		if _, err := io.ReadFull(r, block); err != nil {
			return "", h.Errorf("%w inside a header; copy it again", ErrTruncated)
		}
		text.Write(block)
		for at := 0; at < blockBytes; at += cardBytes {
			if string(block[at:at+keyBytes]) == "END     " {
				return text.String(), nil
			}
		}
	}
	return "", h.Errorf("the header has no END within %d cards", MaxHeaderCards)
}

// readAxes reads NAXISn or ZNAXISn.
func (h *HDU) readAxes(stem string) ([]int, error) {
	n := h.Header.IntOr(stem, -1)
	if n < 0 || n > maxIndex {
		return nil, h.newKeywordError(stem)
	}
	shape := make([]int, n)
	for i := range shape {
		if shape[i] = h.Header.IntOr(Nth(stem, i+1), -1); shape[i] < 0 {
			return nil, h.newKeywordError(Nth(stem, i+1))
		}
	}
	return shape, nil
}

func (h *HDU) newKeywordError(key string) error {
	return h.Errorf("keyword %s is missing or invalid; check the file with fitsverify", key)
}

// countElements multiplies in floating point, where a hostile shape cannot wrap around.
func countElements(shape []int) float64 {
	product := 1.0
	for _, n := range shape {
		product = min(product*float64(n), math.MaxFloat32)
	}
	return product
}

func (h *HDU) computeDataBytes(shape []int) (float64, error) {
	code, ok := pixelCodes[h.Header.IntOr("BITPIX", 0)]
	if !ok {
		return 0, h.newKeywordError("BITPIX")
	}
	extra, groups := h.Header.IntOr("PCOUNT", 0), h.Header.IntOr("GCOUNT", 1)
	if extra < 0 || groups < 1 {
		return 0, h.newKeywordError("PCOUNT or GCOUNT")
	}
	if len(shape) == 0 {
		return 0, nil
	}
	return float64(codeBytes[code]) * float64(groups) * (float64(extra) + countElements(shape)), nil
}

func (h *HDU) classify(shape []int) (err error) {
	switch h.Header.Text("XTENSION") {
	case "BINTABLE", "TABLE":
		if h.compressed = h.Header.Bool("ZIMAGE"); !h.compressed {
			h.Kind = TableHDU
			return nil
		}
		if shape, err = h.readAxes("ZNAXIS"); err != nil {
			return err
		}
	case "", "IMAGE":
	default:
		return nil
	}
	if len(shape) > 0 && countElements(shape) > 0 {
		h.Kind, h.Shape = ImageHDU, shape
	}
	return nil
}
