package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
)

// neon writes productNeon as text, since avo is for x86 alone. It is productAsm
// for the columns that fill whole vectors; its variant is 0 for float32 and 1 for float64.
//
//	R0–R2    dst, a, b        R3–R6    dstRow, aRow, aCol, bRow, in bytes
//	R7–R10   m, n, k, keep    R11–R13  the panel's dst, a and rows left
//	R14, R15 the tile's b, k  R19–R24  the tile's rows of a
//	V0–V23   the tile         V24–V27  a row of b or dst
//	V28–V30  elements of a    V31      alpha
type neon struct {
	bytes.Buffer
	size int
}

func writeNeon() {
	const signature = "(variant int, dst, a, b *byte, dstRow, aRow, aCol, bRow, m, n, k, keep int, alpha float64)"
	writeStubs("neon", "arm64", "\n//go:noescape\nfunc productNeon"+signature+"\n", "\nfunc productNeon"+signature+" { panic(noAssembly) }\n")

	var n neon
	n.WriteString(header + "//go:build !purego\n\n#include \"textflag.h\"\n\nTEXT ·productNeon(SB), NOSPLIT, $0-104\n")
	for i, name := range strings.Fields("dst a b dstRow aRow aCol bRow m n k keep") {
		n.emit("MOVD %s+%d(FP), R%d", name, 8+8*i, i)
	}
	n.emit("FMOVD alpha+96(FP), F31")
	n.emit("MOVD variant+0(FP), R11")
	n.emit("CBNZ R11, double")
	n.emit("FCVTDS F31, F31")
	n.variant(4)
	n.WriteString("\ndouble:\n")
	n.variant(8)
	check(os.WriteFile("../product_arm64.s", n.Bytes(), 0o644))
}

func (n *neon) emit(format string, args ...any) { fmt.Fprintf(n, "\t"+format+"\n", args...) }

// v names vector register i, with the arrangement of the variant.
func (n *neon) v(i int) string {
	return fmt.Sprintf("V%d.%s", i, map[int]string{4: "S4", 8: "D2"}[n.size])
}

func (n *neon) list(first, count int) string {
	var names []string
	for i := range count {
		names = append(names, n.v(first+i))
	}
	return "[" + strings.Join(names, ", ") + "]"
}

// consume repeats body while the register count is at least step, taking step from it each time.
func (n *neon) consume(count string, step int, body func()) {
	again, done := label("loop"), label("rest")
	fmt.Fprintf(n, "\n%s:\n", again)
	n.emit("CMP $%d, %s", step, count)
	n.emit("BLT %s", done)
	body()
	n.emit("SUB $%d, %s", step, count)
	n.emit("B %s", again)
	fmt.Fprintf(n, "\n%s:\n", done)
}

func (n *neon) variant(size int) {
	n.size = size
	n.emit("VDUP V31.%s[0], %s", map[int]string{4: "S", 8: "D"}[size], n.v(31))
	for stride := 3; stride <= 6; stride++ {
		n.emit("LSL $%d, R%d", size/4+1, stride)
	}
	for _, width := range []int{4, 2, 1} {
		n.consume("R8", width*16/size, func() {
			n.emit("MOVD R0, R11")
			n.emit("MOVD R1, R12")
			n.emit("MOVD R7, R13")
			for _, height := range []int{6, 2, 1} {
				n.consume("R13", height, func() {
					n.tile(height, width)
					n.write(height, width)
				})
			}
			n.emit("ADD $%d, R0", 16*width)
			n.emit("ADD $%d, R2", 16*width)
		})
	}
	n.emit("RET")
}

func (n *neon) tile(height, width int) {
	for i := range height {
		n.emit("MOVD R12, R%d", 19+i)
		n.emit("ADD R4, R12")
	}
	for i := range height * width {
		n.emit("VEOR V%[1]d.B16, V%[1]d.B16, V%[1]d.B16", i)
	}
	n.emit("MOVD R2, R14")
	n.emit("MOVD R9, R15")
	n.consume("R15", 1, func() {
		n.emit("VLD1.P (R14)(R6), %s", n.list(24, width))
		for i := range height {
			n.emit("VLD1R.P (R%d)(R5), %s", 19+i, n.list(28+i%3, 1))
			for j := range width {
				n.emit("VFMLA %s, %s, %s", n.v(24+j), n.v(28+i%3), n.v(i*width+j))
			}
		}
	})
}

func (n *neon) write(height, width int) {
	fresh, done := label("fresh"), label("written")
	n.emit("CBZ R10, %s", fresh)
	for i := range height {
		n.emit("VLD1 (R11), %s", n.list(24, width))
		for j := range width {
			n.emit("VFMLA %s, %s, %s", n.v(31), n.v(i*width+j), n.v(24+j))
		}
		n.emit("VST1.P %s, (R11)(R3)", n.list(24, width))
	}
	n.emit("B %s", done)
	fmt.Fprintf(n, "\n%s:\n", fresh)
	for i := range height {
		n.emit("VST1.P %s, (R11)(R3)", n.list(i*width, width))
	}
	fmt.Fprintf(n, "\n%s:\n", done)
}
