package linalg

import (
	"os"
	"unsafe"
)

//go:generate go -C _asm run .

// level is a set of vector instructions.
type level int

const (
	plain level = iota
	neon        // matrix products only
	avx2
	avx512
)

const noAssembly = "linalg: assembly called in a build without it"

var levelNames = [...]string{plain: "plain", neon: "neon", avx2: "avx2", avx512: "avx512"}

// active is the level in use: the best available, unless LRCA_KERNEL names another.
var active = func() level {
	levels := available()
	for _, l := range levels {
		if levelNames[l] == os.Getenv("LRCA_KERNEL") {
			return l
		}
	}
	return levels[len(levels)-1]
}()

// Instructions names the vector instructions in use: avx512, avx2, neon or plain.
func Instructions() string { return levelNames[active] }

// x86 reports whether the routines generated for AVX2 and AVX-512 are in use.
func x86() bool { return active >= avx2 }

// variant selects the instructions and element type of an x86 routine.
func variant[T Float]() int { return 2*int(active-avx2) + sizeOf[T]()/8 }

// hasRowwise reports whether the routines along the rows of matrices, which use AVX2 alone, can take a shape.
func hasRowwise[T Float](rows, cols int) bool { return x86() && rows > 0 && cols*sizeOf[T]() >= 32 }

func address[T Float](x []T) *byte { return (*byte)(unsafe.Pointer(unsafe.SliceData(x))) }

func mustMatch(ok bool) {
	if !ok {
		panic("linalg: mismatched shapes")
	}
}
