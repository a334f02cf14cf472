package main

import "github.com/mmcloughlin/avo/operand"

// The layout of linalg.Prefix, and linalg's prefixBlockBytes.
const prefixBytes, prefixLenOffset, prefixFactorOffset, prefixBlockBytes = 32, 8, 24, 256

// prefixes emits SumPrefixes. Each block of dst stays in registers while the terms that reach it are added.
func prefixes() {
	routine("sumPrefixesAsm", "dst, terms *byte, n, count int", "", func(t target) {
		dst, first, end := copyOf(argument("dst")), c.GP64(), c.GP64()
		c.XORQ(first, first)
		c.IMUL3Q(operand.U32(prefixBytes), copyOf(argument("count")), end)
		c.ADDQ(argument("terms"), end)
		consume(copyOf(argument("n")), prefixBlockBytes/t.size, func() {
			sums, term := t.zeros(1, prefixBlockBytes/t.bytes())[0], copyOf(argument("terms"))
			again, done := label("term"), label("store")
			emitLabel(again)
			c.CMPQ(term, end)
			c.JEQ(done)
			c.CMPQ(mem{Base: term, Disp: prefixLenOffset}, first)
			c.JLE(done)
			factor, values := t.broadcast(mem{Base: term, Disp: prefixFactorOffset}), copyOf(mem{Base: term})
			c.LEAQ(mem{Base: values}.Idx(first, uint8(t.size)), values)
			for i, sum := range sums {
				t.accumulate(sum, factor, mem{Base: values, Disp: i * t.bytes()})
			}
			c.ADDQ(operand.U32(prefixBytes), term)
			c.JMP(again)
			emitLabel(done)
			for i, sum := range sums {
				t.store(mem{Base: dst, Disp: i * t.bytes()}, nil, sum)
			}
			c.ADDQ(operand.U32(prefixBlockBytes), dst)
			c.ADDQ(operand.U32(prefixBlockBytes/t.size), first)
		})
	})
}
