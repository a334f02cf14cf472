package linalg

import (
	"math"
	"unsafe"
)

// Dot returns Σ xᵢyᵢ.
func Dot[T Float](x, y []T) T {
	mustMatch(len(x) == len(y))
	if x86() {
		return T(dotAsm(variant[T](), address(x), address(y), len(x)))
	}
	var s float64
	for i, v := range x {
		s += float64(v) * float64(y[i])
	}
	return T(s)
}

// Sum returns Σ xᵢ.
func Sum[T Float](x []T) T {
	if x86() {
		return T(sumAsm(variant[T](), address(x), len(x)))
	}
	var s float64
	for _, v := range x {
		s += float64(v)
	}
	return T(s)
}

// Bounds returns the minimum and maximum elements that are not NaN, or +∞ and −∞ if there are none.
func Bounds[T Float](x []T) (lo, hi T) {
	if x86() {
		l, h := boundsAsm(variant[T](), address(x), len(x))
		return T(l), T(h)
	}
	lo, hi = T(math.Inf(1)), T(math.Inf(-1))
	for _, v := range x {
		if v < lo {
			lo = v
		}
		if v > hi {
			hi = v
		}
	}
	return lo, hi
}

// Convert sets dst = src, rounding to the type of dst.
func Convert[D, S Float](dst []D, src []S) {
	mustMatch(len(dst) == len(src))
	if sizeOf[D]() == sizeOf[S]() {
		copy(dst, unsafe.Slice((*D)(unsafe.Pointer(unsafe.SliceData(src))), len(src)))
		return
	}
	done := 0
	if x86() {
		done = len(src) &^ 7
		convertAsm(variant[D](), address(dst), address(src), done)
	}
	for i := done; i < len(src); i++ {
		dst[i] = D(src[i])
	}
}

// Fill sets every element of dst to a.
func Fill[T Float](dst []T, a T) {
	if len(dst) > 0 {
		dst[0] = a
	}
	for done := 1; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}

// ClampScalar returns the number from lo to hi that is nearest to x.
func ClampScalar(x, lo, hi float64) float64 { return min(max(x, lo), hi) }

// Reciprocal sets dst = 1/x, within a unit in the last place, and returns Bounds(x).
func Reciprocal[T Float](dst, x []T) (lo, hi T) {
	mustMatch(len(dst) == len(x))
	if x86() {
		l, h := invertAsm(variant[T](), address(dst), address(x), len(x))
		return T(l), T(h)
	}
	lo, hi = Bounds(x)
	for i, v := range x {
		dst[i] = 1 / v
	}
	return lo, hi
}
