package linalg

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// AppendBigEndian appends the big-endian bytes of x.
func AppendBigEndian[T Float](dst []byte, x []T) []byte {
	if !x86() {
		dst, _ = binary.Append(dst, binary.BigEndian, x) // cannot fail for a Float
		return dst
	}
	first, size := len(dst), len(x)*sizeOf[T]()
	dst = slices.Grow(dst, size)[:first+size]
	reverseBytesAsm(variant[T](), unsafe.SliceData(dst[first:]), address(x), len(x))
	return dst
}
