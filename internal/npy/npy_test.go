package npy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func file(dtype, fortran, shape string, data ...byte) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", dtype, fortran, shape)
	return slices.Concat(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), []byte(header), data)
}

func decodeBytes(data []byte) (Array[float64], error) {
	return decode[float64](bufio.NewReader(bytes.NewReader(data)), int64(len(data)))
}

func TestRoundTrip(t *testing.T) {
	path, want := filepath.Join(t.TempDir(), "a.npy"), []float64{1, 2, 3, 4, 5, 6.5}
	if err := Write(path, want, 2, 3); err != nil {
		t.Fatal(err)
	}
	if got, err := Read[float64](path); err != nil || !slices.Equal(got.Data, want) || !slices.Equal(got.Shape, []int{2, 3}) {
		t.Error(got, err)
	}
}

func TestFortranOrderAndBigEndian(t *testing.T) {
	got, err := decodeBytes(file(">i2", "True", "(2, 3)", 0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 255, 255))
	if err != nil || !slices.Equal(got.Data, []float64{1, 2, 3, 4, 5, -1}) {
		t.Error(got, err)
	}
}

func TestReadInvalidFilesFail(t *testing.T) {
	for want, data := range map[string][]byte{
		"truncated":  file("<f8", "False", "(1000, 1000)", 1, 2, 3),
		"limit":      file("<f8", "False", "(100000, 100000)"),
		"dtype":      file("|O", "False", "(1,)", 0),
		"not a .npy": []byte("x,y\n1,2\n3,4\n5,6\n"),
	} {
		if _, err := decodeBytes(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
