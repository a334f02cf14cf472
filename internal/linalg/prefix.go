package linalg

import "unsafe"

// prefixBlockBytes is the part of a sum that SumPrefixes holds in registers.
const prefixBlockBytes = 256

// Prefix is Factor·Values, followed by zeros.
type Prefix[T Float] struct {
	Values []T
	Factor T
}

// SumPrefixes sets dst to the sum of the terms, which must be in order of non-increasing
// length. The lengths of dst and of the terms must be multiples of 256 bytes.
func SumPrefixes[T Float](dst []T, terms []Prefix[T]) {
	blockLen, previousLen := prefixBlockBytes/sizeOf[T](), len(dst)
	mustMatch(len(dst)%blockLen == 0)
	for _, term := range terms {
		mustMatch(len(term.Values)%blockLen == 0 && len(term.Values) <= previousLen)
		previousLen = len(term.Values)
	}
	if x86() {
		sumPrefixesAsm(variant[T](), address(dst), (*byte)(unsafe.Pointer(unsafe.SliceData(terms))), len(dst), len(terms))
		return
	}
	clear(dst)
	for _, term := range terms {
		Axpy(dst[:len(term.Values)], term.Factor, term.Values)
	}
}
