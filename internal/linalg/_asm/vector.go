package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// lane is one step of a loop over arrays: a vector's worth of each.
type lane struct {
	target
	arrays  map[string]reg.Register
	scalars map[string]op
	index   reg.Register // in bytes
	copy    int          // which copy of an unrolled loop this is
	mask    op           // nil except in the last, partial step
}

func (l lane) at(name string) mem {
	return mem{Base: l.arrays[name], Disp: l.copy * l.bytes()}.Idx(l.index, 1)
}

func (l lane) get(name string) op    { return l.load(l.at(name), l.mask) }
func (l lane) set(name string, x op) { l.store(l.at(name), l.mask, x) }

// loopParams returns the parameters of a loop: arrays, their length n, and scalars.
func loopParams(arrays, scalars string) string {
	params := strings.Join(strings.Fields(arrays), ", ") + " *byte, n int"
	if scalars != "" {
		params += ", " + strings.Join(strings.Fields(scalars), ", ") + " float64"
	}
	return params
}

func (t target) newLane(arrays, scalars string) lane {
	l := lane{target: t, arrays: map[string]reg.Register{}, scalars: map[string]op{}, index: c.GP64()}
	for name := range strings.FieldsSeq(arrays) {
		l.arrays[name] = copyOf(argument(name))
	}
	for name := range strings.FieldsSeq(scalars) {
		l.scalars[name] = t.scalar(name)
	}
	return l
}

// sweep emits body for all n elements of the arrays.
func (l lane) sweep(unroll int, body func(lane)) {
	n := copyOf(argument("n"))
	c.XORQ(l.index, l.index)
	steps := func(count int) {
		consume(n, count*l.lanes(), func() {
			for l.copy = range count {
				body(l)
			}
			c.ADDQ(operand.U32(count*l.bytes()), l.index)
		})
	}
	if unroll > 1 {
		steps(unroll)
	}
	steps(1)
	unlessZero(n, func() {
		l.mask = l.firstLanes(n)
		body(l)
	})
}

// wrapperFormat is the exported function of an elementwise routine, with its plain Go twin.
const wrapperFormat = `
// %[1]s %[2]s
func %[1]s[T Float](%[3]s) {
	mustMatch(%[4]s)
	if x86() {
		%[5]s(variant[T](), %[6]s)
		return
	}
	for i := range x {
		%[7]s
	}
}
`

// elementwise emits a routine that applies body to every element, and the exported function that
// calls it or runs the statement plain. Of the params, a, b, lo and hi are scalars and the others slices.
func elementwise(name, params, doc, plain string, unroll int, body func(lane)) {
	var arrays, scalars, declared, checks, addresses, values []string
	for param := range strings.FieldsSeq(params) {
		if slices.Contains([]string{"a", "b", "lo", "hi"}, param) {
			scalars, values, declared = append(scalars, param), append(values, "float64("+param+")"), append(declared, param+" T")
			continue
		}
		arrays, addresses, declared = append(arrays, param), append(addresses, "address("+param+")"), append(declared, param+" []T")
		if param != "x" {
			checks = append(checks, "len("+param+") == len(x)")
		}
	}
	symbol, arguments := strings.ToLower(name[:1])+name[1:]+"Asm", slices.Concat(addresses, []string{"len(x)"}, values)
	fmt.Fprintf(&wrappers, wrapperFormat, name, doc, strings.Join(declared, ", "),
		strings.Join(checks, " && "), symbol, strings.Join(arguments, ", "), plain)
	routine(symbol, loopParams(strings.Join(arrays, " "), strings.Join(scalars, " ")), "", func(t target) {
		t.newLane(strings.Join(arrays, " "), strings.Join(scalars, " ")).sweep(unroll, body)
	})
}

func arithmetic() {
	binary := func(name, doc, plain string, unroll int, f func(t target, x, y op) op) {
		elementwise(name, "dst x y", doc, "dst[i] = "+plain, unroll, func(l lane) { l.set("dst", f(l.target, l.get("x"), l.get("y"))) })
	}
	binary("Add", "sets dst = x + y.", "x[i] + y[i]", 2, target.add)
	binary("Sub", "sets dst = x − y.", "x[i] - y[i]", 2, target.sub)
	binary("Prod", "sets dst = x·y.", "x[i] * y[i]", 2, target.mul)
	binary("Div", "sets dst = x/y.", "x[i] / y[i]", 1, target.div)
	binary("Max", "sets dst to the greater of x and y, which must not be NaN.", "max(x[i], y[i])", 2, target.max)
	elementwise("Sqrt", "dst x", "sets dst = √x.", "dst[i] = T(math.Sqrt(float64(x[i])))", 1,
		func(l lane) { l.set("dst", l.sqrt(l.get("x"))) })
	elementwise("ProdAdd", "dst x y", "adds x·y to dst.", "dst[i] += x[i] * y[i]", 2,
		func(l lane) { l.set("dst", l.accumulate(l.get("dst"), l.get("x"), l.get("y"))) })
	elementwise("Scale", "dst a x", "sets dst = a·x.", "dst[i] = a * x[i]", 2,
		func(l lane) { l.set("dst", l.mul(l.scalars["a"], l.get("x"))) })
	elementwise("AddScalar", "dst a x", "sets dst = a + x.", "dst[i] = a + x[i]", 2,
		func(l lane) { l.set("dst", l.add(l.scalars["a"], l.get("x"))) })
	elementwise("Axpy", "dst a x", "adds a·x to dst.", "dst[i] += a * x[i]", 2,
		func(l lane) { l.set("dst", l.accumulate(l.get("dst"), l.scalars["a"], l.get("x"))) })
	elementwise("Combine", "dst a x b y", "sets dst = a·x + b·y.", "dst[i] = a*x[i] + b*y[i]", 2, func(l lane) {
		l.set("dst", l.accumulate(l.mul(l.scalars["a"], l.get("x")), l.scalars["b"], l.get("y")))
	})
	elementwise("Clamp", "dst x lo hi", "sets dst = x, limited to [lo, hi]. NaN stays NaN.", "dst[i] = min(hi, max(lo, x[i]))", 2,
		func(l lane) { l.set("dst", l.min(l.scalars["hi"], l.max(l.scalars["lo"], l.get("x")))) })
}

// chains is the number of independent accumulators that hide an addition's latency.
const chains = 4

// reduce returns the combination of chains accumulators in its first lane.
func (t target) reduce(x []op, combine func(x, y op) op) reg.Register {
	return t.fold(combine(combine(x[0], x[1]), combine(x[2], x[3])), combine)
}

// total emits a routine that returns the sum of what step adds to its accumulator.
func total(name, arrays string, step func(l lane, sum op)) {
	routine(name+"Asm", loopParams(arrays, ""), "float64", func(t target) {
		sums := t.zeros(1, chains)[0]
		t.newLane(arrays, "").sweep(chains, func(l lane) { step(l, sums[l.copy]) })
		t.result(0, t.reduce(sums, t.add))
	})
}

func reductions() {
	total("dot", "x y", func(l lane, sum op) { l.accumulate(sum, l.get("x"), l.get("y")) })
	total("sum", "x", func(l lane, sum op) { byType(l.target, c.VADDPS, c.VADDPD)(l.get("x"), sum, sum) })
	bounds("bounds", "x", func(lane, op) {})
	bounds("invert", "dst x", func(l lane, x op) { l.set("dst", l.reciprocal(x)) })
}

// bounds emits a routine that returns the least and greatest of x, skipping NaN,
// and applies body to every element.
func bounds(name, arrays string, body func(l lane, x op)) {
	routine(name+"Asm", loopParams(arrays, ""), "(lo, hi float64)", func(t target) {
		var lo, hi []op
		for range chains {
			lo, hi = append(lo, t.constant(math.Inf(1))), append(hi, t.constant(math.Inf(-1)))
		}
		t.newLane(arrays, "").sweep(chains, func(l lane) {
			x := l.get("x")
			body(l, x)
			if l.mask != nil {
				x = t.choose(l.mask, x, t.constant(math.NaN()))
			}
			byType(t, c.VMINPS, c.VMINPD)(lo[l.copy], x, lo[l.copy])
			byType(t, c.VMAXPS, c.VMAXPD)(hi[l.copy], x, hi[l.copy])
		})
		t.result(0, t.reduce(lo, t.min))
		t.result(1, t.reduce(hi, t.max))
	})
}

// conversions emits the conversion to the variant's type from the other, of
// the elements that fill whole float64 vectors.
func conversions() {
	routine("convertAsm", loopParams("dst x", ""), "", func(t target) {
		dst, x := copyOf(argument("dst")), copyOf(argument("x"))
		count := t.bytes() / 8
		consume(copyOf(argument("n")), count, func() {
			if t.size == 8 {
				t.store(mem{Base: dst}, nil, t.apply(nil, c.VCVTPS2PD, mem{Base: x}))
			} else {
				half := byWidth(t, c.XMM, c.YMM)()
				byWidth(t, c.VCVTPD2PSY, c.VCVTPD2PS)(mem{Base: x}, half)
				c.VMOVUPS(half, mem{Base: dst})
			}
			c.ADDQ(operand.U32(count*t.size), dst)
			c.ADDQ(operand.U32(count*byType(t, 8, 4)), x)
		})
	})
}

// byteOrder emits the reversal of the bytes of each element.
func byteOrder() {
	routine("reverseBytesAsm", loopParams("dst x", ""), "", func(t target) {
		indices := byType(t, [2]operand.U64{0x0405060700010203, 0x0c0d0e0f08090a0b}, [2]operand.U64{0x0001020304050607, 0x08090a0b0c0d0e0f})
		t.wide = false // a shuffle of 64 bytes needs AVX-512BW, and memory sets the speed
		shuffle := t.vector()
		c.VBROADCASTI128(table(fmt.Sprint("reversal", t.size), indices[0], indices[1]), shuffle)
		t.newLane("dst x", "").sweep(2, func(l lane) { l.set("dst", l.apply(c.VPSHUFB, c.VPSHUFB, shuffle, l.get("x"))) })
	})
}
