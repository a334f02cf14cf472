package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// transpose emits dst = aᵀ for an m×n matrix a whose sides hold at least 32
// bytes. A block that would cross an edge moves back and overlaps its neighbour.
func transpose() {
	routine("transposeAsm", "dst, a *byte, dstRow, aRow, m, n int", "", func(t target) {
		t.wide = false // shuffles across 64 bytes gain nothing
		side := t.lanes()
		dstRow, aRow := t.stride("dstRow"), t.stride("aRow")
		dstRow3, aRow3 := triple(dstRow), triple(aRow)
		corner := func(name string, stride, i, j reg.Register) reg.GPVirtual {
			r := copyOf(i)
			c.IMULQ(stride, r)
			c.ADDQ(argument(name), r)
			c.LEAQ(mem{Base: r}.Idx(j, uint8(t.size)), r)
			return r
		}
		eachBlock(argument("n"), side, func(j reg.Register) {
			eachBlock(argument("m"), side, func(i reg.Register) {
				columns := t.columns(newRows(corner("a", aRow, i, j), side, aRow, aRow3))
				dst := newRows(corner("dst", dstRow, j, i), side, dstRow, dstRow3)
				for row, x := range columns {
					t.store(dst.at(row), nil, x)
				}
			})
		})
	})
}

func eachBlock(length op, side int, body func(start reg.Register)) {
	start, last := c.GP64(), copyOf(length)
	c.SUBQ(operand.U32(side), last)
	c.XORQ(start, start)
	again := label("block")
	emitLabel(again)
	c.CMPQ(start, last)
	c.CMOVQGT(last, start)
	body(start)
	c.ADDQ(operand.U32(side), start)
	c.CMPQ(start, length)
	c.JL(again)
}

// columns loads a square block and returns its columns. The loads pair the
// halves of rows i and i + side/2, which leaves only shuffles within 16 bytes.
func (t target) columns(a rows) []op {
	half := t.lanes() / 2
	var columns []op
	for offset := 0; offset < t.bytes(); offset += 16 {
		var x []op
		for i := range half {
			r := t.vector()
			c.VBROADCASTF128(a.at(i).Offset(offset), r)
			c.VINSERTF128(operand.U8(1), a.at(i+half).Offset(offset), r, r)
			x = append(x, r)
		}
		for round := 1; round < half; round *= 2 {
			var mixed []op
			for i := range half / 2 {
				mixed = append(mixed,
					t.apply(c.VUNPCKLPS, c.VUNPCKLPD, x[i+half/2], x[i]),
					t.apply(c.VUNPCKHPS, c.VUNPCKHPD, x[i+half/2], x[i]))
			}
			x = mixed
		}
		columns = append(columns, x...)
	}
	return columns
}
