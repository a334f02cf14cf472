package linalg

import (
	"bytes"
	"encoding/binary"
	"testing"
)

func TestAppendBigEndian(t *testing.T) {
	atEachLevel(t, testAppendBigEndian[float32], testAppendBigEndian[float64])
}

func testAppendBigEndian[T Float](t *testing.T) {
	r := newRandom()
	for n := range 40 {
		x, memory := random[T](r, 1, n).Row(0), bytes.Repeat([]byte{7}, 400)
		want := bytes.Clone(memory)
		if _, err := binary.Encode(want[n%5:], binary.BigEndian, x); err != nil {
			t.Fatal(err)
		}
		if got := AppendBigEndian(memory[:n%5], x); len(got) != n%5+n*sizeOf[T]() || !bytes.Equal(memory, want) {
			t.Fatalf("%d values: got % x, want % x", n, memory, want)
		}
	}
}
