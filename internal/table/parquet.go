package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"math/big"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Limits on one page of a Parquet column. Writers aim at 1 MiB, and some write 100 MiB.
const (
	maxPageBytes  = 1 << 28
	maxPageValues = 1 << 25
)

// openParquet describes the leaf columns. Those inside structures are named like flux.g.
func openParquet(file *File) ([]*Table, error) {
	source, err := os.Open(file.Path)
	if err != nil {
		return nil, err
	}
	file.closer = source
	t := &Table{Name: file.Path}
	err = recoverParquet(func() error {
		info, err := source.Stat()
		if err != nil {
			return err
		}
		stored, err := parquet.OpenFile(source, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		if err != nil {
			return err
		}
		t.Columns = listParquetColumns(stored)
		t.scan = func(row *Row, visit func() error) error { return scanParquet(stored, file.Path, row, visit) }
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Path, err)
	}
	return []*Table{t}, t.countArrayElements()
}

// recoverParquet turns the library's errors, and its panics on inconsistent metadata, into one message.
func recoverParquet(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = fmt.Errorf("cannot be read as Parquet: %w", err)
		}
	}()
	return read()
}

func listParquetColumns(stored *parquet.File) (columns []*Column) {
	units, byName := map[string]string{}, map[string]*Column{}
	astropyHeader, _ := stored.Lookup("table_meta_yaml")
	header, _ := parseECSVHeader(astropyHeader) // without it the columns have no units
	for _, column := range header.Datatype {
		units[column.Name] = column.Unit
	}
	for i, path := range stored.Schema().Columns() {
		leaf, _ := stored.Schema().Lookup(path...)
		name, _, _ := strings.Cut(strings.Join(path, "."), ".list.")
		columns = append(columns, &Column{Name: name, Unit: units[name], Count: 1, at: i, isVariable: leaf.MaxRepetitionLevel > 0})
		byName[name] = columns[i]
	}
	for _, c := range columns {
		c.mask = byName[c.Name+".mask"]
	}
	return columns
}

// scanParquet decodes a column only from the first time that one of its cells is read.
func scanParquet(stored *parquet.File, path string, row *Row, visit func() error) error {
	type cursor struct {
		next      func() (cell, error, bool)
		current   cell
		cellCount int
	}
	cursors := map[*Column]*cursor{}
	var stops []func()
	defer func() {
		for _, stop := range stops {
			stop()
		}
	}()
	read := func(c *Column) (cell, error) {
		at := cursors[c]
		if at == nil {
			next, stop := iter.Pull2(readParquetCells(stored, c.at))
			at, stops = &cursor{next: next}, append(stops, stop)
			cursors[c] = at
		}
		for ; at.cellCount <= row.Index; at.cellCount++ {
			next, err, ok := at.next()
			if !ok {
				err = errors.New("has fewer values than the table has rows")
			}
			if err != nil {
				return cell{}, err
			}
			at.current = next
		}
		return at.current, nil
	}
	row.readCell = func(c *Column) (cell, error) {
		if c.mask != nil {
			if mask, err := read(c.mask); err != nil || slices.Equal(mask.numbers, []float64{1}) {
				return cell{}, err
			}
		}
		return read(c)
	}
	if count := stored.NumRows(); count < 0 || count/maxPageValues > stored.Size() {
		return fmt.Errorf("%s: claims %d rows, more than its %d bytes can hold", path, count, stored.Size())
	}
	for range stored.NumRows() {
		if err := visit(); err != nil {
			return err
		}
	}
	return nil
}

// readParquetCells yields a column's cells in order. Each is valid until the next.
func readParquetCells(stored *parquet.File, column int) iter.Seq2[cell, error] {
	return func(yield func(cell, error) bool) {
		var current cell
		isStarted := false
		err := recoverParquet(func() error {
			return eachParquetValue(stored, column, func(value parquet.Value, annotation format.LogicalTypeValue) error {
				if value.RepetitionLevel() == 0 { // the value starts a row
					if isStarted && !yield(current, nil) {
						return errStop
					}
					current, isStarted = cell{numbers: current.numbers[:0]}, true
				}
				return current.appendParquet(value, annotation)
			})
		})
		if !errors.Is(err, errStop) && (isStarted || err != nil) {
			yield(current, err)
		}
	}
}

func eachParquetValue(stored *parquet.File, column int, visit func(parquet.Value, format.LogicalTypeValue) error) error {
	buffer := make([]parquet.Value, 256)
	for g, group := range stored.RowGroups() {
		if err := checkParquetPages(stored, &stored.Metadata().RowGroups[g].Columns[column].MetaData); err != nil {
			return err
		}
		chunk := group.ColumnChunks()[column]
		var annotation format.LogicalTypeValue
		if logical := chunk.Type().LogicalType(); logical != nil {
			annotation = logical.Value
		}
		values := parquet.NewColumnChunkValueReader(chunk)
		var err error
		for err == nil {
			var count int
			count, err = values.ReadValues(buffer)
			for _, value := range buffer[:count] {
				if err := visit(value, annotation); err != nil {
					return errors.Join(err, values.Close())
				}
			}
		}
		if err := errors.Join(err, values.Close()); !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

// checkParquetPages checks the sizes in a chunk's page headers, for which the library would allocate.
func checkParquetPages(stored *parquet.File, chunk *format.ColumnMetaData) error {
	offset := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		offset = chunk.DictionaryPageOffset
	}
	if offset < 0 || chunk.TotalCompressedSize > stored.Size()-offset {
		return errors.New("a column lies beyond the end of the file")
	}
	r := bufio.NewReader(io.NewSectionReader(stored, offset, chunk.TotalCompressedSize))
	decoder := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(r))
	for _, err := r.Peek(1); err == nil; _, err = r.Peek(1) {
		var page format.PageHeader
		if err := decoder.Decode(&page); err != nil {
			return err
		}
		valueCount := max(page.DataPageHeader.V.NumValues, page.DataPageHeaderV2.V.NumValues, page.DictionaryPageHeader.V.NumValues)
		if page.UncompressedPageSize > maxPageBytes || valueCount > maxPageValues {
			return fmt.Errorf("a page of %d values in %d bytes is beyond the limit of %d values and %d MiB; write it with smaller pages",
				valueCount, page.UncompressedPageSize, maxPageValues, maxPageBytes>>20)
		}
		if _, err := r.Discard(int(page.CompressedPageSize)); err != nil {
			return errors.New("a page lies beyond the end of its column")
		}
	}
	return nil
}

// appendParquet adds a value to the cell. An integer also sets its text, which is exact.
func (c *cell) appendParquet(value parquet.Value, annotation format.LogicalTypeValue) error {
	if len(c.numbers) == maxColumns {
		return fmt.Errorf("a list is beyond the limit of %d values", maxColumns)
	}
	integerType, _ := annotation.(*format.IntType)
	isUnsigned := integerType != nil && !integerType.IsSigned
	decimal, isDecimal := annotation.(*format.DecimalType)
	_, isHalf := annotation.(*format.Float16Type)
	number := math.NaN()
	switch kind := value.Kind(); {
	case value.IsNull():
	case kind == parquet.Double:
		number = value.Double()
	case kind == parquet.Float:
		number = float64(value.Float())
	case kind == parquet.Int32 && isUnsigned:
		number = float64(value.Uint32())
	case kind == parquet.Int32 || kind == parquet.Boolean:
		number = float64(value.Int32())
	case kind == parquet.Int64 && isUnsigned:
		number, c.text = float64(value.Uint64()), strconv.FormatUint(value.Uint64(), 10)
	case kind == parquet.Int64:
		number, c.text = float64(value.Int64()), strconv.FormatInt(value.Int64(), 10)
	case kind == parquet.Int96 || isHalf:
		return errors.New("INT96 and FLOAT16 values are not read; save the column as float32 or float64")
	case isDecimal:
		integer := parseTwosComplement(value.ByteArray())
		number, _ = integer.Float64()
		c.text = integer.String()
	default:
		c.text = strings.TrimSpace(string(value.ByteArray()))
		return nil
	}
	if isDecimal && decimal.Scale != 0 {
		number, c.text = number/math.Pow10(int(decimal.Scale)), ""
	}
	c.numbers = append(c.numbers, number)
	return nil
}

// parseTwosComplement reads a big-endian integer of any length.
func parseTwosComplement(raw []byte) *big.Int {
	integer := new(big.Int).SetBytes(raw)
	if slices.Compare(raw, []byte{0x80}) >= 0 {
		integer.Sub(integer, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	return integer
}
