package fits

import (
	"encoding/binary"
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Number is a type that pixels and cells are read into or written from.
type Number interface {
	uint8 | int16 | int32 | int64 | float32 | float64
}

// Real is a Number that can hold NaN, which stands for an undefined value.
type Real interface{ float32 | float64 }

// Stored types go by their TFORM letters.
var (
	pixelCodes = map[int]byte{8: 'B', 16: 'I', 32: 'J', 64: 'K', -32: 'E', -64: 'D'}
	codeBytes  = [256]int{'L': 1, 'A': 1, 'B': 1, 'I': 2, 'J': 4, 'K': 8, 'E': 4, 'D': 8, 'C': 8, 'M': 16, 'P': 8, 'Q': 16}
)

func codeOf[T Number]() (code byte, bitpix int) {
	bitpix = 8 * binary.Size(T(0))
	if isReal := T(1)/2 != 0; isReal {
		bitpix = -bitpix
	}
	return pixelCodes[bitpix], bitpix
}

// encoding says how stored numbers become physical ones: zero + scale · stored.
type encoding struct {
	code        byte
	scale, zero float64
	blank       int64 // the integer that stands for an undefined value
	hasBlank    bool
}

func newEncoding(code byte, header Header, scaleKey, zeroKey, blankKey string) encoding {
	blank, hasBlank := header.Int(blankKey)
	return encoding{code, header.FloatOr(scaleKey, 1), header.FloatOr(zeroKey, 0), int64(blank), hasBlank}
}

func (e *encoding) scaled() bool { return e.scale != 1 || e.zero != 0 }

// integerAt returns element i of big-endian integers, or of logical values.
func integerAt(code byte, raw []byte, i int) int64 {
	switch code {
	case 'I':
		return int64(int16(binary.BigEndian.Uint16(raw[2*i:])))
	case 'J':
		return int64(int32(binary.BigEndian.Uint32(raw[4*i:])))
	case 'K':
		return int64(binary.BigEndian.Uint64(raw[8*i:]))
	case 'L':
		if raw[i] == 'T' {
			return 1
		}
		return 0
	}
	return int64(raw[i])
}

func (e *encoding) physical(stored int64) float64 {
	if e.hasBlank && stored == e.blank {
		return math.NaN()
	}
	if e.zero == 1<<63 && e.scale == 1 { // unsigned; in floating point the sum would round to multiples of 1024
		return float64(uint64(stored) + 1<<63)
	}
	return e.zero + e.scale*float64(stored)
}

// decode fills dst from big-endian bytes.
func decode[T Real](dst []T, raw []byte, e *encoding) {
	switch e.code {
	case 'E':
		for i := range dst {
			dst[i] = T(math.Float32frombits(binary.BigEndian.Uint32(raw[4*i : 4*i+4 : 4*i+4])))
		}
	case 'D':
		for i := range dst {
			dst[i] = T(math.Float64frombits(binary.BigEndian.Uint64(raw[8*i:])))
		}
	default:
		for i := range dst {
			dst[i] = T(e.physical(integerAt(e.code, raw, i)))
		}
		return
	}
	if e.scaled() {
		for i, v := range dst {
			dst[i] = T(e.zero + e.scale*float64(v))
		}
	}
}

// appendNumbers appends values as big-endian bytes.
func appendNumbers[T Number](raw []byte, values []T) []byte {
	if singles, ok := any(values).([]float32); ok {
		return linalg.AppendBigEndian(raw, singles)
	}
	raw, _ = binary.Append(raw, binary.BigEndian, values) // fails only for types outside Number
	return raw
}
