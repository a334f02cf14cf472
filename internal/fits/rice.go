package fits

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
)

var errRice = errors.New("the RICE data are damaged")

// bitReader reads bits, most significant first. Past the end it gives zeros.
type bitReader struct {
	data     []byte
	position uint // in bits
}

// peek returns at least the next 57 bits, at the top of a word.
func (r bitReader) peek() uint64 {
	i := r.position / 8
	if i+8 <= uint(len(r.data)) {
		return binary.BigEndian.Uint64(r.data[i:]) << (r.position % 8)
	}
	var tail [8]byte
	copy(tail[:], r.data[min(i, uint(len(r.data))):])
	return binary.BigEndian.Uint64(tail[:]) << (r.position % 8)
}

func (r *bitReader) readBits(n uint) uint32 {
	value := uint32(r.peek() >> (64 - n))
	r.position += n
	return value
}

func (r *bitReader) isOverrun() bool { return r.position > 8*uint(len(r.data)) }

// readUnary counts the zeros before the next one, and passes both.
func (r *bitReader) readUnary() (count uint) {
	const validBits = 56
	for !r.isOverrun() {
		if n := uint(bits.LeadingZeros64(r.peek())); n < validBits {
			r.position += n + 1
			return count + n
		}
		count, r.position = count+validBits, r.position+validBits
	}
	return count
}

// integer is a type that RICE codes. Sums in it wrap around as the coder's did.
type integer interface{ uint8 | int16 | int32 }

// decodeZigzag undoes the map of differences 0, −1, 1, −2 … to 0, 1, 2, 3 …
func decodeZigzag[T integer](folded uint32) T { return T(folded>>1 ^ -(folded & 1)) }

// decodeGolomb adds up differences whose codes have a high part in unary and a low part of
// split bits, and returns the last sum. Most are taken from a word that is loaded once for several.
func decodeGolomb[T integer](r *bitReader, dst []int32, value T, split uint) T {
	const loaded = 57
	fixed, unit := int(split)+1, uint32(1)<<split
	usual := int(loaded / (split + 3)) // so many nearly always fit, which keeps the branches predictable
	for i := 0; i < len(dst); {
		word, left := r.peek(), loaded
		for end := min(i+usual, len(dst)); i < end; i++ {
			high := bits.LeadingZeros64(word)
			length := high + fixed
			if length > left {
				break
			}
			// One rotation brings the low part to the bottom and the next code to the top.
			word, left = bits.RotateLeft64(word, length), left-length
			value += decodeZigzag[T](uint32(high)*unit | uint32(word)&(unit-1))
			dst[i] = int32(value)
		}
		if r.position += uint(loaded - left); left == loaded {
			high := r.readUnary()
			value += decodeZigzag[T](uint32(high<<split) | r.readBits(split))
			dst[i] = int32(value)
			i++
		}
	}
	return value
}

// decodeRiceBlocks reads the first value and then the blocks of differences of FITS 4.0,
// §10.4.1. Each block opens with its number of low bits plus one: 0 if all
// differences vanish, and the largest code if they are stored whole.
func decodeRiceBlocks[T integer](dst []int32, data []byte, blockSize, width int) error {
	r, valueBits := &bitReader{data: data}, uint(8*width)
	codeBits, wholeCode := uint(3+width/2), [...]uint32{1: 7, 2: 15, 4: 26}[width]
	value := T(r.readBits(valueBits))
	for block := range slices.Chunk(dst, blockSize) {
		switch code := r.readBits(codeBits); {
		case code == 0:
			for i := range block {
				block[i] = int32(value)
			}
		case code < wholeCode:
			value = decodeGolomb(r, block, value, uint(code-1))
		case code == wholeCode:
			for i := range block {
				value += decodeZigzag[T](r.readBits(valueBits))
				block[i] = int32(value)
			}
		default:
			return errRice
		}
		if r.isOverrun() {
			return errRice
		}
	}
	return nil
}

// decodeRice restores integers of 1, 2 or 4 bytes. Bytes alone are unsigned.
func decodeRice(dst []int32, data []byte, blockSize, width int) error {
	switch width {
	case 1:
		return decodeRiceBlocks[uint8](dst, data, blockSize, width)
	case 2:
		return decodeRiceBlocks[int16](dst, data, blockSize, width)
	}
	return decodeRiceBlocks[int32](dst, data, blockSize, width)
}
