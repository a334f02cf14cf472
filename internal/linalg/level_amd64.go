//go:build !purego

package linalg

import "golang.org/x/sys/cpu"

// available lists the levels that this processor runs, slowest first.
func available() []level {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA:
		return []level{plain}
	case !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL || !x.HasBMI2:
		return []level{plain, avx2}
	}
	return []level{plain, avx2, avx512}
}
