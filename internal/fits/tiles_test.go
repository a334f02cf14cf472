package fits

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func sameNumber[T Real](a, b T) bool {
	return a == b || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
}

func tileSamples(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/tiles.fits")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decodeBytes(data []byte) (*File, error) {
	return Decode("sample.fits", bytes.NewReader(data), int64(len(data)))
}

func TestTilesDecodeAsAstropyDoes(t *testing.T) {
	file, err := decodeBytes(tileSamples(t))
	if err != nil || len(file.HDUs) < 20 {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(file.HDUs[1:], 2) {
		got, err := ReadImageOn[float32](pair[0], 2)
		want, _ := ReadImage[float32](pair[1])
		if err != nil || !pair[0].compressed || !slices.Equal(pair[0].Shape, pair[1].Shape) || !slices.EqualFunc(got, want, sameNumber) {
			t.Errorf("%s: %v\n got %v\nwant %v", pair[0].Name, err, got, want)
		}
	}
}

func TestCubePlanesReadAlone(t *testing.T) {
	file, _ := decodeBytes(tileSamples(t))
	want, _ := ReadImage[float32](file.Find("RICE_CUBE_PIXELS"))
	for _, name := range []string{"RICE_CUBE", "RICE_CUBE_PIXELS"} {
		planes, err := file.Find(name).SplitPlanes(3)
		var got []float32
		for _, plane := range planes {
			pixels, _ := ReadImage[float32](plane)
			got = append(got, pixels...)
		}
		if err != nil || len(planes) != 3 || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
		if _, err := file.Find(name).SplitPlanes(2); err == nil {
			t.Errorf("%s: 3 planes passed a limit of 2", name)
		}
	}
}

func TestDamagedTilesAreRefused(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"'RICE_1  '", "'HCOMPRES'", "funpack"},
		{"ZNAXIS1 =                   37", "ZNAXIS1 =             30000000", "more data than the file holds"},
		{"ZNAXIS2 =                    9", "ZNAXIS2 =                   10", "claims 10 tiles"},
		{"ZNAXIS2 =                    9", "ZNAXIS2 =          99999999999", "beyond the limit"},
		{"ZVAL2   =                    1", "ZVAL2   =                    4", "tile 1: the RICE data are damaged"},
	} {
		file, err := decodeBytes(bytes.Replace(tileSamples(t), []byte(c.old), []byte(c.new), 1))
		if err == nil {
			_, err = ReadImage[float32](file.HDUs[1])
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "sample.fits") {
			t.Errorf("%s: got %v, want %q", c.new, err, c.want)
		}
	}
}

// encodeRice codes 32-bit values bit by bit, with the same split in every block.
func encodeRice(values []int32, blockSize int, split uint) []byte {
	var out []byte
	written := 0
	put := func(value uint32, bits uint) {
		for ; bits > 0; bits, written = bits-1, written+1 {
			if written%8 == 0 {
				out = append(out, 0)
			}
			out[written/8] |= byte(value>>(bits-1)&1) << (7 - written%8)
		}
	}
	last := values[0]
	put(uint32(last), 32)
	for block := range slices.Chunk(values, blockSize) {
		put(uint32(split+1), 5)
		for _, value := range block {
			difference := value - last
			folded := uint32(difference<<1 ^ difference>>31)
			put(1, uint(folded>>split)+1)
			put(folded, split)
			last = value
		}
	}
	return out
}

func TestRiceRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		split := rapid.UintRange(0, 22).Draw(t, "split")
		values := rapid.SliceOfN(rapid.Int32Range(-100<<split, 100<<split), 1, 100).Draw(t, "values")
		blockSize := rapid.IntRange(1, 40).Draw(t, "blockSize")
		data, got := encodeRice(values, blockSize, split), make([]int32, len(values))
		if err := decodeRice(got, data, blockSize, 4); err != nil || !slices.Equal(got, values) {
			t.Fatalf("got %v, %v", got, err)
		}
		if decodeRice(got, data[:len(data)-1], blockSize, 4) == nil {
			t.Fatal("a truncated stream was accepted")
		}
	})
}

func FuzzRice(f *testing.F) {
	f.Add(encodeRice([]int32{5, 9, -300, 7, 7, 7}, 4, 2), uint16(6), uint8(4), uint8(2))
	f.Add([]byte{1, 0xff, 3, 4, 5, 6, 7, 8, 9}, uint16(40), uint8(32), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, count uint16, blockSize, width uint8) {
		values := make([]int32, count%2048)
		decode := func(dst []int32, data []byte) error { return decodeRice(dst, data, int(blockSize)+1, 1<<(width%3)) }
		if decode(values, data) == nil {
			// What follows a stream cannot change it, although it moves the reader off its slow path.
			again := make([]int32, len(values))
			if err := decode(again, append(slices.Clone(data), bytes.Repeat([]byte{0xff}, 16)...)); err != nil || !slices.Equal(values, again) {
				t.Fatalf("trailing bytes changed the values: %v", err)
			}
		}
		_ = decodePLIO(values, data)
	})
}
