package fits

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func sample(t testing.TB) []byte {
	var out bytes.Buffer
	w := NewWriter(&out)
	WriteImage(w, "", Header{{Key: "BZERO", Value: 10.0}, {Key: "BSCALE", Value: 0.5}, {Key: "BLANK", Value: -1}}, []int16{1, 2, 3, 4, 5, -1}, 3, 2)
	w.Table("THINGS", nil, Numbers("ID", []int64{1<<62 + 1, 2}), Strings("NAME", []string{"a b", "λ"}),
		Numbers("STAMP", []float32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, 3, 2).WithUnit("adu"))
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestRoundTripThroughGzip(t *testing.T) {
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, err := zip.Write(sample(t))
	path, scratch := filepath.Join(t.TempDir(), "sample.fits.gz"), t.TempDir()
	if err := errors.Join(err, zip.Close(), os.WriteFile(path, zipped.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", scratch)
	file, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	pixels, err := ReadImage[float64](file.HDUs[0])
	if want := []float64{10.5, 11, 11.5, 12, 12.5, math.NaN()}; !slices.EqualFunc(pixels, want, sameNumber) {
		t.Errorf("pixels are %v, %v", pixels, err)
	}
	table, err := file.Table("things")
	if err != nil {
		t.Fatal(err)
	}
	ids, _ := table.Texts("id")
	names, _ := table.Texts("NAME")
	stamps, _ := ReadColumn[float32](table, "STAMP")
	if c := table.Column("STAMP"); ids[0] != "4611686018427387905" || !slices.Equal(names, []string{"a b", `\u03bb`}) ||
		stamps[11] != 12 || !slices.Equal(c.Shape, []int{3, 2}) || c.Unit != "adu" {
		t.Errorf("the table holds %v, %v, %v", ids, names, stamps)
	}
	file.Close()
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func TestHeaderRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.TrimRight(rapid.StringMatching(`[ -~]{0,200}`).Draw(t, "text"), " ")
		header := Header{
			{Key: "TEXT", Value: text, Comment: "it's / fine"}, {Key: "REAL", Value: rapid.Float64().Draw(t, "real")},
			{Key: "WHOLE", Value: rapid.Int64().Draw(t, "whole")}, {Key: "FLAG", Value: rapid.Bool().Draw(t, "flag")},
		}
		encoded, err := header.Encode()
		if err != nil || len(encoded)%cardBytes != 0 {
			t.Fatal(err, len(encoded))
		}
		for _, card := range header {
			if got := ParseHeader(encoded).Value(card.Key); got != card.Value {
				t.Fatalf("%s: got %q, want %q", card.Key, got, card.Value)
			}
		}
	})
}

func TestDecodeTruncatedFileFails(t *testing.T) {
	data := sample(t)
	for _, size := range []int{4, 100, blockBytes, blockBytes + 11, 2*blockBytes + 3, 3*blockBytes + 60} {
		if _, err := decodeBytes(data[:size]); !errors.Is(err, ErrTruncated) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
	if _, err := decodeBytes([]byte("x,y\n1,2\n")); !errors.Is(err, ErrNotFITS) {
		t.Error(err)
	}
}

func TestWriterRefusesShortData(t *testing.T) {
	w := NewWriter(&bytes.Buffer{})
	if WriteImage(w, "", nil, []float32{1, 2, 3}, 2, 2); w.Close() == nil {
		t.Error("3 pixels passed for 2×2")
	}
}

// unpadded drops the blank cards and zeros that pad blocks, which only slow a
// fuzzer down, and padded puts them back.
func unpadded(hdu *HDU) (header string, data []byte) {
	var cards Header
	for _, card := range hdu.Header {
		cards.Add(card.Key, card.Value, "")
	}
	text, _ := cards.Encode()
	for card := range slices.Chunk([]byte(text), cardBytes) {
		header += string(card[:keyBytes]) + strings.Join(strings.Fields(string(card[keyBytes:])), " ") + "\n"
	}
	data = make([]byte, hdu.data.Size())
	_, _ = hdu.data.ReadAt(data, 0)
	return header, data
}

func padded(header string) []byte {
	var out []byte
	for line := range strings.SplitSeq(header+"\nEND", "\n") {
		out = append(out, (line + strings.Repeat(" ", cardBytes))[:cardBytes]...)
	}
	return append(out, bytes.Repeat([]byte{' '}, int(computePadding(int64(len(out)))))...)
}

func FuzzFITS(f *testing.F) {
	for _, data := range [][]byte{sample(f), tileSamples(f)} {
		file, err := decodeBytes(data)
		if err != nil {
			f.Fatal(err)
		}
		for _, hdu := range file.HDUs {
			header, data := unpadded(hdu)
			f.Add(header, data)
		}
	}
	f.Add("XTENSION= 'TABLE'\nBITPIX  = 8\nNAXIS   = 2\nNAXIS1  = 8\nNAXIS2  = 2\nTFIELDS = 2\n"+
		"TFORM1  = 'F5.1'\nTBCOL1  = 1\nTFORM2  = 'A3'\nTBCOL2  = 6", []byte("1.5D1abc  125def"))
	primary := padded("SIMPLE  = T\nBITPIX  = 8\nNAXIS   = 0")
	f.Fuzz(func(t *testing.T, header string, data []byte) {
		whole := append(padded(header), data...)
		if !strings.HasPrefix(header, "SIMPLE") {
			whole = slices.Concat(primary, whole)
		}
		if file, err := decodeBytes(whole); err == nil {
			for _, hdu := range file.HDUs {
				readAll(t, hdu)
				if len(hdu.Shape) > 2 && countElements(hdu.Shape) < 1<<20 {
					if planes, err := hdu.SplitPlanes(8); err == nil {
						readAll(t, planes[len(planes)-1])
					}
				}
			}
		}
	})
}

func readAll(t *testing.T, hdu *HDU) {
	if hdu.Kind == ImageHDU && countElements(hdu.Shape) < 1<<22 {
		if pixels, err := ReadImage[float32](hdu); err == nil && float64(len(pixels)) != countElements(hdu.Shape) {
			t.Fatalf("%d pixels for the shape %v", len(pixels), hdu.Shape)
		}
	}
	table, err := hdu.Table()
	if err != nil {
		return
	}
	for row, err := range table.Rows() {
		if err != nil {
			t.Fatalf("a table that fits its file failed: %v", err)
		}
		for _, c := range table.Columns {
			if c.Text(row); c.IsNumeric() {
				ReadCell(make([]float64, c.Count), c, row)
			}
		}
	}
}
