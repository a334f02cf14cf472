package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// stencils emits the separable filter K with taps (…, tap2, tap1, 1, tap1, tap2, …)
// on contiguous images. The first pass writes the input to pad, whose rows end
// in zeros; the second runs down strips of pad one vector wide, and keeps the
// last 2·radius + 1 rows, filtered across, in registers.
func stencils() {
	const shape = "pad *byte, padRow, rows, cols, radius int, tap1, tap2, tap3"
	routine("reciprocalAsm", "dst, x, "+shape+" float64", "", func(t target) {
		t.fillPad("x", func(l lane) op { return l.get("x") })
		t.filter("dst", "", func(l lane, sum op) op { return l.reciprocal(sum) })
	})
	routine("sandwichAsm", "dst, base, p, q, x, "+shape+", a float64", "", func(t target) {
		t.fillPad("p q x", func(l lane) op {
			c.PREFETCHT1(l.at("p")) // strips defeat the processor's own prefetching
			return l.mul(l.get("q"), l.get("x"))
		})
		t.filter("dst base p", "a", func(l lane, sum op) op {
			return l.accumulate(l.get("base"), l.mul(l.scalars["a"], l.get("p")), sum)
		})
	})
}

func (t target) fillPad(arrays string, value func(lane) op) {
	l := t.newLane(arrays, "")
	pad, padRow, zero := copyOf(argument("pad")), t.stride("padRow"), t.zero()
	rest := copyOf(argument("cols"))
	c.ANDQ(operand.U32(t.lanes()-1), rest)
	mask := t.firstLanes(rest)
	c.XORQ(l.index, l.index)
	consume(copyOf(argument("rows")), 1, func() {
		to := copyOf(pad)
		consume(copyOf(argument("cols")), t.lanes(), func() {
			t.store(mem{Base: to}, nil, value(l))
			c.ADDQ(operand.U32(t.bytes()), to)
			c.ADDQ(operand.U32(t.bytes()), l.index)
		})
		unlessZero(rest, func() {
			l.mask = mask
			t.store(mem{Base: to}, nil, value(l))
			c.ADDQ(operand.U32(t.bytes()), to)
			c.LEAQ(mem{Base: l.index}.Idx(rest, uint8(t.size)), l.index)
		})
		t.store(mem{Base: to}, nil, zero)
		c.ADDQ(padRow, pad)
		t.store(mem{Base: pad, Disp: -t.bytes()}, nil, zero)
	})
}

func (t target) filter(arrays, scalars string, finish func(l lane, sum op) op) {
	l := t.newLane(arrays, scalars)
	var taps []op
	for _, name := range []string{"tap1", "tap2", "tap3"} {
		taps = append(taps, t.scalar(name))
		other := label("radius")
		jumpIf(c.JNE, argument("radius"), len(taps), other)
		offset, cols := c.GP64(), copyOf(argument("cols"))
		c.XORQ(offset, offset)
		consume(cols, t.lanes(), func() {
			l.mask = nil
			l.strip(offset, taps, finish)
			c.ADDQ(operand.U32(t.bytes()), offset)
		})
		unlessZero(cols, func() {
			l.mask = t.firstLanes(cols)
			l.strip(offset, taps, finish)
		})
		emitLabel(other)
	}
}

// strip filters the columns that start offset bytes into each row.
func (l lane) strip(offset reg.Register, taps []op, finish func(l lane, sum op) op) {
	radius := len(taps)
	pad, padRow, row := copyOf(argument("pad")), l.stride("padRow"), l.stride("cols")
	c.ADDQ(offset, pad)
	c.MOVQ(offset, l.index)
	across := func() op {
		sum := l.load(mem{Base: pad}, nil)
		for i, tap := range taps {
			reach := (i + 1) * l.size
			l.accumulate(sum, tap, l.add(l.load(mem{Base: pad, Disp: -reach}, nil), mem{Base: pad, Disp: reach}))
		}
		c.ADDQ(padRow, pad)
		return sum
	}
	window := l.zeros(1, radius)[0]
	for range radius {
		window = append(window, across())
	}
	consume(copyOf(argument("rows")), 1, func() {
		window = append(window, across())
		sum := l.vector()
		c.VMOVAPS(window[radius], sum)
		for i, tap := range taps {
			l.accumulate(sum, tap, l.add(window[radius-i-1], window[radius+i+1]))
		}
		for i, next := range window[1:] {
			c.VMOVAPS(next, window[i])
		}
		l.set("dst", finish(l, sum))
		c.ADDQ(row, l.index)
	})
}
