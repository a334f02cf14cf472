package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// rows addresses up to eight rows of a matrix from two base registers.
type rows struct {
	bases          []reg.GPVirtual
	stride, thrice reg.GPVirtual
}

func triple(x reg.Register) reg.GPVirtual {
	r := c.GP64()
	c.LEAQ(mem{Base: x}.Idx(x, 2), r)
	return r
}

func newRows(first op, count int, stride, thrice reg.GPVirtual) rows {
	r := rows{[]reg.GPVirtual{copyOf(first)}, stride, thrice}
	if count > 4 {
		r.bases = append(r.bases, c.GP64())
		c.LEAQ(mem{Base: r.bases[0]}.Idx(stride, 4), r.bases[1])
	}
	return r
}

func (r rows) at(i int) mem {
	m := mem{Base: r.bases[i/4]}
	return []mem{m, m.Idx(r.stride, 1), m.Idx(r.stride, 2), m.Idx(r.thrice, 1)}[i%4]
}

func (r rows) advance(by op) {
	for _, base := range r.bases {
		c.ADDQ(by, base)
	}
}

// skipRows moves a pointer down by count rows.
func skipRows(pointer op, stride reg.Register, count int) {
	step := c.GP64()
	c.IMUL3Q(operand.U32(count), stride, step)
	c.ADDQ(step, pointer)
}

func (t target) zeros(height, width int) [][]op {
	sums := make([][]op, height)
	for i := range sums {
		for range width {
			sums[i] = append(sums[i], t.zero())
		}
	}
	return sums
}

// product emits dst = a·b, or dst += alpha·a·b if keep is not zero, for k ≥ 1.
// Element (i, p) of a is at i·aRow + p·aCol, so a may be transposed. It walks
// down one panel of columns after another, with a tile of dst in registers.
func product() {
	const params = "dst, a, b *byte, dstRow, aRow, aCol, bRow, m, n, k, keep int, alpha float64"
	routine("productAsm", params, "", func(t target) {
		p := panel{target: t, dstRow: t.stride("dstRow"), aRow: t.stride("aRow"), aCol: t.stride("aCol"), bRow: t.stride("bRow")}
		p.aRow3 = triple(p.aRow)
		n, widest := argument("n"), byWidth(t, 2, 4)
		done := label("done")
		consume(n, widest*t.lanes(), func() {
			p.emitLast(3, done)
			p.emit(widest, nil)
			c.ADDQ(operand.U32(widest*t.bytes()), argument("dst"))
			c.ADDQ(operand.U32(widest*t.bytes()), argument("b"))
		})
		p.emitLast(1, done)
		for width := widest; width > 0; width-- {
			narrower := label("narrower")
			jumpIf(c.JLE, n, (width-1)*t.lanes(), narrower)
			last := copyOf(n)
			c.SUBQ(operand.U32((width-1)*t.lanes()), last)
			p.emit(width, t.firstLanes(last))
			c.JMP(done)
			emitLabel(narrower)
		}
		emitLabel(done)
	})
}

type panel struct {
	target
	dstRow, aRow, aRow3, aCol, bRow reg.GPVirtual
}

// emitLast computes the remaining columns and jumps to done, if they are exactly width vectors of AVX2, whose masked stores are slow.
func (p panel) emitLast(width int, done operand.LabelRef) {
	if p.wide {
		return
	}
	other := label("other")
	jumpIf(c.JNE, argument("n"), width*p.lanes(), other)
	p.emit(width, nil)
	c.JMP(done)
	emitLabel(other)
}

// emit computes all rows of a panel of width vectors, the last of them masked.
func (p panel) emit(width int, mask op) {
	heights := []int{8, 4, 3, 2, 1}
	if width == byWidth(p.target, 2, 4) {
		heights = []int{6, 5, 4, 3, 2, 1}
	} else if !p.wide && width == 3 {
		heights = heights[1:]
	}
	dst, a, m := copyOf(argument("dst")), copyOf(argument("a")), copyOf(argument("m"))
	masks := make([]op, width)
	masks[width-1] = mask
	for _, height := range heights {
		lower := label("lower")
		consume(m, height, func() {
			if height == 6 { // a tile of fewer than 3 rows is bound by latency, so 7 and 8 rows start with 5
				full := label("full")
				jumpIf(c.JE, m, height, full)
				jumpIf(c.JL, m, height+3, lower)
				emitLabel(full)
			}
			p.write(dst, p.tile(a, height, masks), masks)
			skipRows(a, p.aRow, height)
		})
		emitLabel(lower)
	}
}

func (p panel) tile(first op, height int, masks []op) [][]op {
	sums := p.zeros(height, len(masks))
	a, b, k := newRows(first, height, p.aRow, p.aRow3), copyOf(argument("b")), copyOf(argument("k"))
	again := label("depth")
	emitLabel(again)
	var row []op
	for j, mask := range masks {
		row = append(row, p.load(mem{Base: b, Disp: j * p.bytes()}, mask))
	}
	for i := range sums {
		x := p.broadcast(a.at(i))
		for j, y := range row {
			p.accumulate(sums[i][j], x, y)
		}
	}
	a.advance(p.aCol)
	c.ADDQ(p.bRow, b)
	c.DECQ(k)
	c.JNE(again)
	return sums
}

// write stores a tile and leaves dst at the row below it. All loads precede all
// stores, since a load stalls on a masked store whose unused lanes it overlaps.
func (p panel) write(dst reg.Register, sums [][]op, masks []op) {
	each := func(row reg.Register, do func(at mem, mask, sum op)) {
		for i := range sums {
			for j, mask := range masks {
				do(mem{Base: row, Disp: j * p.bytes()}, mask, sums[i][j])
			}
			c.ADDQ(p.dstRow, row)
		}
	}
	unlessZero(argument("keep"), func() {
		alpha := p.scalar("alpha")
		each(copyOf(dst), func(at mem, mask, sum op) {
			old := op(at)
			if mask != nil {
				old = p.load(at, mask)
			}
			byType(p.target, c.VFMADD213PS, c.VFMADD213PD)(old, alpha, sum)
		})
	})
	each(dst, p.store)
}

// dots emits dst = a·bᵀ, or dst += alpha·a·bᵀ if keep is not zero, as inner products
// along the rows of a and b. It suits long rows, and needs no transpose.
func dots() {
	const params = "dst, a, b *byte, dstRow, aRow, bRow, m, n, k, keep int, alpha float64"
	routine("dotsAsm", params, "", func(t target) {
		aRow, bRow := t.stride("aRow"), t.stride("bRow")
		aRow3, bRow3 := triple(aRow), triple(bRow)
		for _, width := range []int{byWidth(t, 3, 4), 1} {
			consume(argument("n"), width, func() {
				dst, a, m := copyOf(argument("dst")), copyOf(argument("a")), copyOf(argument("m"))
				for _, height := range []int{byWidth(t, 3, 4), 1} {
					consume(m, height, func() {
						sums := t.zeros(height, width)
						t.dotTile(sums, newRows(a, height, aRow, aRow3), newRows(argument("b"), width, bRow, bRow3))
						t.writeDots(dst, sums)
						skipRows(a, aRow, height)
					})
				}
				skipRows(argument("b"), bRow, width)
				c.ADDQ(operand.U32(width*t.size), argument("dst"))
			})
		}
	})
}

func (t target) dotTile(sums [][]op, a, b rows) {
	step := func(mask op) {
		var column []op
		for j := range sums[0] {
			column = append(column, t.load(b.at(j), mask))
		}
		for i := range sums {
			x := t.load(a.at(i), mask)
			for j, y := range column {
				t.accumulate(sums[i][j], x, y)
			}
		}
	}
	k := copyOf(argument("k"))
	consume(k, t.lanes(), func() {
		step(nil)
		a.advance(operand.U32(t.bytes()))
		b.advance(operand.U32(t.bytes()))
	})
	unlessZero(k, func() { step(t.firstLanes(k)) })
}

// writeDots stores the sum of each vector and leaves dst at the row below the tile.
func (t target) writeDots(dst reg.Register, sums [][]op) {
	alpha, dstRow := t.scalar("alpha").(reg.VecVirtual).AsX(), t.stride("dstRow")
	for i := range sums {
		for j, sum := range sums[i] {
			at := mem{Base: dst, Disp: j * t.size}
			x := t.fold(sum, t.add)
			unlessZero(argument("keep"), func() { byType(t, c.VFMADD213SS, c.VFMADD213SD)(at, alpha, x) })
			byType(t, c.VMOVSS, c.VMOVSD)(x, at)
		}
		c.ADDQ(dstRow, dst)
	}
}

// peak emits n rounds of independent multiply-adds on registers alone: the rate
// that benchmarks compare with. It returns the operations in a round.
func peak() {
	routine("peakAsm", "n int", "float64", func(t target) {
		const sums = 12
		all, x := t.zeros(1, sums)[0], t.zero()
		consume(copyOf(argument("n")), 1, func() {
			for _, sum := range all {
				t.accumulate(sum, x, x)
			}
		})
		t.result(0, t.constant(float64(2*sums*t.lanes())).(reg.VecVirtual).AsX())
	})
}
