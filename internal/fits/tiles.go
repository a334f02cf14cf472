package fits

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/lambdarca/lrca/internal/parallel"
)

// maxCompressionRatio bounds how many pixels a stored byte can stand for: DEFLATE reaches 1032.
const maxCompressionRatio = 2048

// tiling describes a tile-compressed image (FITS 4.0, §10).
type tiling struct {
	table                *Table
	size                 []int // of a whole tile
	compressed, lossless *Column
	uncompressed         *Column
	scale, zero, null    *Column
	algorithm            string
	blockSize, width     int // of RICE
	stored               encoding
	quantised            encoding // the defaults of ZSCALE, ZZERO and ZBLANK
	isQuantised          bool
	dither, seed         int // the method's number, or 0, and ZDITHER0
}

func newTiling(hdu *HDU) (*tiling, error) {
	table, err := hdu.table()
	if err != nil {
		return nil, err
	}
	header := hdu.Header
	t := &tiling{
		table: table, compressed: table.Column("COMPRESSED_DATA"), lossless: table.Column("GZIP_COMPRESSED_DATA"),
		uncompressed: table.Column("UNCOMPRESSED_DATA"),
		scale:        table.Column("ZSCALE"), zero: table.Column("ZZERO"), null: table.Column("ZBLANK"),
		algorithm: strings.Replace(header.Text("ZCMPTYPE"), "RICE_ONE", "RICE_1", 1),
		blockSize: getTileParameter(header, "BLOCKSIZE", 32), width: getTileParameter(header, "BYTEPIX", 4),
		stored:    newEncoding(pixelCodes[header.IntOr("ZBITPIX", 0)], header, "BSCALE", "BZERO", "BLANK"),
		quantised: newEncoding('J', header, "ZSCALE", "ZZERO", "ZBLANK"),
		dither:    slices.Index([]string{"SUBTRACTIVE_DITHER_1", "SUBTRACTIVE_DITHER_2"}, header.Text("ZQUANTIZ")) + 1,
		seed:      header.IntOr("ZDITHER0", 1),
	}
	isReal := t.stored.code == 'E' || t.stored.code == 'D'
	t.isQuantised = isReal && (t.scale != nil || header.Value("ZSCALE") != nil)
	if !isReal && t.quantised.hasBlank {
		t.stored.blank, t.stored.hasBlank = t.quantised.blank, true
	}
	isRice := t.algorithm == "RICE_1"
	switch {
	case !slices.Contains([]string{"RICE_1", "GZIP_1", "GZIP_2", "PLIO_1", "NOCOMPRESS"}, t.algorithm):
		return nil, hdu.Errorf("tile compression %s is not read; run funpack on the file", t.algorithm)
	case t.stored.code == 0 || isReal && !t.isQuantised && (isRice || t.algorithm == "PLIO_1"):
		return nil, hdu.newKeywordError("ZBITPIX")
	case isRice && (t.blockSize < 1 || t.width != 1 && t.width != 2 && t.width != 4):
		return nil, hdu.Errorf("RICE blocks of %d values of %d bytes are not read; run funpack on the file", t.blockSize, t.width)
	case t.compressed == nil || t.compressed.element == 0:
		return nil, hdu.Errorf("has no variable-length column COMPRESSED_DATA; run funpack on the file")
	case t.seed < 0:
		return nil, hdu.newKeywordError("ZDITHER0")
	case countElements(hdu.Shape) > maxCompressionRatio*float64(hdu.data.Size()) && t.algorithm != "PLIO_1":
		return nil, hdu.Errorf("the header claims %v pixels, more data than the file holds; copy it again", hdu.Shape)
	}
	return t, t.readSizes()
}

func getTileParameter(header Header, name string, fallback int) int {
	for n := 1; header.Value(Nth("ZNAME", n)) != nil && n <= maxIndex; n++ {
		if header.Text(Nth("ZNAME", n)) == name {
			return header.IntOr(Nth("ZVAL", n), fallback)
		}
	}
	return fallback
}

func (t *tiling) readSizes() error {
	tiles, fallback := 1, t.table.Shape[0]
	for axis, n := range t.table.Shape {
		size := min(n, t.table.Header.IntOr(Nth("ZTILE", axis+1), fallback))
		if size < 1 {
			return t.table.newKeywordError(Nth("ZTILE", axis+1))
		}
		t.size, tiles, fallback = append(t.size, size), tiles*((n+size-1)/size), 1
	}
	if countElements(t.size) > MaxValues {
		return t.table.Errorf("tiles of %v pixels are beyond the limit of %d; run funpack on the file", t.size, MaxValues)
	}
	if tiles != t.table.NumRows {
		return t.table.Errorf("the header claims %d tiles but the file holds %d; copy it again", tiles, t.table.NumRows)
	}
	return nil
}

// tileReader is one worker's buffers.
type tileReader[T Real] struct {
	*tiling
	compressedBytes, plainBytes, unshuffled []byte
	integers                                []int32
	pixels                                  []T
	offset                                  int // of the pixels that are read, in the whole image
	corner, extent                          []int
	zip                                     gzip.Reader
}

func readTiles[T Real](hdu *HDU, threads int) ([]T, error) {
	t, err := newTiling(cmp.Or(hdu.cube, hdu))
	if err != nil {
		return nil, err
	}
	image := make([]T, int(countElements(hdu.Shape)))
	readers := make([]tileReader[T], parallel.Workers(threads))
	for i := range readers {
		readers[i] = tileReader[T]{tiling: t, offset: hdu.planeIndex * len(image), corner: slices.Clone(t.size), extent: slices.Clone(t.size)}
	}
	err = parallel.Try(context.Background(), threads, t.table.NumRows, func(worker, tile int) error {
		if err := readers[worker].read(image, tile); err != nil {
			return hdu.Errorf("tile %d: %w; copy the file again", tile+1, err)
		}
		return nil
	})
	return image, err
}

func resize[T any](buffer *[]T, n int) []T {
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return *buffer
}

// read decodes a tile and copies its lines to their positions in the image.
func (r *tileReader[T]) read(image []T, tile int) error {
	shape, count, rest := r.table.Shape, 1, tile
	for axis, size := range r.size {
		across := (shape[axis] + size - 1) / size
		r.corner[axis], rest = rest%across*size, rest/across
		r.extent[axis] = min(size, shape[axis]-r.corner[axis])
		count *= r.extent[axis]
	}
	lineCount := count / r.extent[0]
	if r.locateLine(0) >= len(image) || r.locateLine(lineCount-1) < 0 { // in other planes of a cube
		return nil
	}
	if lineCount == 1 {
		return r.decode(image[r.locateLine(0):][:count], tile)
	}
	if err := r.decode(resize(&r.pixels, count), tile); err != nil {
		return err
	}
	for line := range lineCount {
		if start := r.locateLine(line); start >= 0 && start < len(image) {
			copy(image[start:][:r.extent[0]], r.pixels[line*r.extent[0]:])
		}
	}
	return nil
}

// locateLine returns the index of one line of the current tile, relative to the pixels that are read.
func (r *tileReader[T]) locateLine(line int) int {
	shape := r.table.Shape
	index, stride := r.corner[0], shape[0]
	for axis := 1; axis < len(shape); axis++ {
		index += (r.corner[axis] + line%r.extent[axis]) * stride
		stride, line = stride*shape[axis], line/r.extent[axis]
	}
	return index - r.offset
}

func (r *tileReader[T]) decode(dst []T, tile int) error {
	row, err := r.table.Row(tile)
	if err != nil {
		return err
	}
	data, err := r.table.readHeapArray(&r.compressedBytes, r.compressed, row)
	algorithm, quantised := r.algorithm, r.isQuantised
	if err == nil && len(data) == 0 && r.lossless != nil { // the tile could not be quantised
		data, err = r.table.readHeapArray(&r.compressedBytes, r.lossless, row)
		algorithm, quantised = "GZIP_1", false
	}
	if err == nil && len(data) == 0 && r.uncompressed != nil {
		data, err = r.table.readHeapArray(&r.compressedBytes, r.uncompressed, row)
		algorithm, quantised = "NOCOMPRESS", quantised && r.uncompressed.element != 'E' && r.uncompressed.element != 'D'
	}
	if err != nil {
		return err
	}
	integers := resize(&r.integers, len(dst))
	switch algorithm {
	case "RICE_1":
		err = decodeRice(integers, data, r.blockSize, r.width)
	case "PLIO_1":
		err = decodePLIO(integers, data)
	default:
		stored := r.stored
		if data, stored.code, err = r.decompress(data, algorithm, len(dst), quantised); err != nil {
			return err
		}
		if !quantised {
			decode(dst, data, &stored)
			return nil
		}
		for i := range integers {
			integers[i] = int32(integerAt(stored.code, data, i))
		}
	}
	if quantised {
		r.dequantiseTile(dst, row, tile)
		return err
	}
	stored := r.stored
	if offset := int64(stored.zero); !stored.hasBlank && stored.scale == 1 && float64(offset) == stored.zero { // as in raw exposures
		for i, value := range integers {
			dst[i] = T(int64(value) + offset)
		}
		return err
	}
	for i, value := range integers {
		dst[i] = T(stored.physical(int64(value)))
	}
	return err
}

// decompress returns a tile as big-endian numbers, with their type. Writers differ
// on the width of integers, so it follows from the length.
func (r *tileReader[T]) decompress(data []byte, algorithm string, count int, quantised bool) ([]byte, byte, error) {
	if algorithm != "NOCOMPRESS" {
		if err := r.zip.Reset(bytes.NewReader(data)); err != nil {
			return nil, 0, err
		}
		out := bytes.NewBuffer(r.plainBytes[:0])
		if _, err := out.ReadFrom(io.LimitReader(&r.zip, 8*int64(count)+1)); err != nil {
			return nil, 0, err
		}
		data, r.plainBytes = out.Bytes(), out.Bytes()
	}
	width := len(data) / count
	code := pixelCodes[8*width]
	if !quantised && (r.stored.code == 'E' || r.stored.code == 'D') {
		code = pixelCodes[-8*width]
	}
	if code == 0 || len(data) != width*count {
		return nil, 0, fmt.Errorf("%d bytes do not make its %d pixels", len(data), count)
	}
	if algorithm != "GZIP_2" {
		return data, code, nil
	}
	ordered := resize(&r.unshuffled, len(data)) // GZIP_2 stores all first bytes, then all second ones
	for byteIndex := range width {
		for i, b := range data[byteIndex*count:][:count] {
			ordered[i*width+byteIndex] = b
		}
	}
	return ordered, code, nil
}

const ditherCount = 10_000

// ditherOffsets is ½ less the standard's sequence of uniform numbers (Park and Miller 1988).
var ditherOffsets = sync.OnceValue(func() []float64 {
	const modulus = 1<<31 - 1
	offsets := make([]float64, ditherCount)
	for i, seed := 0, int64(1); i < ditherCount; i++ {
		seed = seed * 16807 % modulus
		offsets[i] = 0.5 - float64(float32(float64(seed)/modulus))
	}
	return offsets
})

var noOffsets [ditherCount]float64

// dequantiseTile undoes the quantisation: value = (integer − dither + ½)·ZSCALE + ZZERO.
func (r *tileReader[T]) dequantiseTile(dst []T, row Row, tile int) {
	const exactZero = -2147483646 // of dither method 2
	scale, zero, null := r.quantised.scale, r.quantised.zero, int64(math.MaxInt64)
	if r.scale != nil {
		scale, zero = r.scale.Float(row), r.zero.Float(row)
	}
	if r.null != nil {
		null = int64(r.null.Float(row))
	} else if r.quantised.hasBlank {
		null = r.quantised.blank
	}
	scale, zero = scale*r.stored.scale, zero*r.stored.scale+r.stored.zero
	special := int64(math.MaxInt64)
	if r.dither == 2 {
		special = exactZero
	}
	integers := r.integers
	for start := tile + r.seed%ditherCount - 1 + ditherCount; len(dst) > 0; start++ {
		offsets := noOffsets[:]
		if r.dither > 0 {
			offsets = ditherOffsets()
			offsets = offsets[int((0.5-offsets[start%ditherCount])*500):]
		}
		n := min(len(offsets), len(dst))
		dequantise(dst[:n], integers, offsets, scale, zero, null, special)
		dst, integers = dst[n:], integers[n:]
	}
}

func dequantise[T Real](dst []T, integers []int32, offsets []float64, scale, zero float64, null, exactZero int64) {
	integers, offsets = integers[:len(dst)], offsets[:len(dst)]
	for i, value := range integers {
		switch int64(value) {
		case null:
			dst[i] = T(math.NaN())
		case exactZero:
			dst[i] = 0
		default:
			dst[i] = T((float64(value)+offsets[i])*scale + zero)
		}
	}
}

// readHeapArray reads the variable-length array that a cell points at.
func (t *Table) readHeapArray(buffer *[]byte, c *Column, row Row) ([]byte, error) {
	if c.element == 0 {
		return nil, fmt.Errorf("column %s is not of variable length", c.Name)
	}
	code := byte('J')
	if c.code == 'Q' {
		code = 'K'
	}
	count, offset, size := integerAt(code, c.Bytes(row), 0), integerAt(code, c.Bytes(row), 1), t.data.Size()
	length := count * int64(codeBytes[c.element])
	if min(count, offset, t.heap) < 0 || max(count, offset, t.heap) > size || t.heap+offset+length > size {
		return nil, errors.New("its data lie beyond the end of the table")
	}
	data := resize(buffer, int(length))
	_, err := io.ReadFull(io.NewSectionReader(t.data, t.heap+offset, length), data)
	return data, err
}
