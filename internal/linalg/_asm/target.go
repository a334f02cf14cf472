package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// target is an instruction set and an element type. Its methods emit one
// operation each and return the register that holds the result.
type target struct {
	wide bool // AVX-512
	size int  // bytes in an element
}

// targets is indexed by the variant argument.
var targets = []target{{false, 4}, {false, 8}, {true, 4}, {true, 8}}

type (
	op  = operand.Op
	mem = operand.Mem
)

func (t target) String() string {
	return fmt.Sprintf("%s, float%d", byWidth(t, "AVX2", "AVX-512"), 8*t.size)
}

func byType[V any](t target, single, double V) V {
	if t.size == 4 {
		return single
	}
	return double
}

func byWidth[V any](t target, avx2, avx512 V) V {
	if t.wide {
		return avx512
	}
	return avx2
}

func (t target) bytes() int { return byWidth(t, 32, 64) }
func (t target) lanes() int { return t.bytes() / t.size }

func (t target) vector() reg.VecVirtual { return byWidth(t, c.YMM, c.ZMM)() }

// constants holds the current file's read-only data by name.
var constants map[string]mem

func table(name string, values ...operand.Constant) mem {
	if _, ok := constants[name]; !ok {
		constants[name] = c.ConstData(name, values[0])
		for _, v := range values[1:] {
			c.AppendDatum(v)
		}
	}
	return constants[name]
}

func (t target) broadcast(from op) op {
	r := t.vector()
	byType(t, c.VBROADCASTSS, c.VBROADCASTSD)(from, r)
	return r
}

func (t target) pattern(bits uint64) op {
	value := byType[operand.Constant](t, operand.U32(bits), operand.U64(bits))
	return t.broadcast(table(fmt.Sprintf("c%d_%x", t.size, bits), value))
}

func (t target) bits(x float64) uint64 {
	return byType(t, uint64(math.Float32bits(float32(x))), math.Float64bits(x))
}

func (t target) constant(x float64) op { return t.pattern(t.bits(x)) }

// scalar broadcasts a float64 parameter.
func (t target) scalar(name string) op {
	x := c.XMM()
	c.VMOVSD(argument(name), x)
	if t.size == 4 {
		c.VCVTSD2SS(x, x, x)
	}
	return t.broadcast(x)
}

func (t target) zero() op {
	r := t.vector()
	c.VXORPS(r, r, r)
	return r
}

// firstLanes returns the mask of the first n lanes, 0 ≤ n ≤ lanes.
func (t target) firstLanes(n reg.Register) op {
	if t.wide {
		ones, mask := c.GP64(), c.K()
		c.MOVQ(operand.I32(-1), ones)
		c.BZHIQ(n, ones, ones)
		c.KMOVW(ones.As32(), mask)
		return mask
	}
	on, off := operand.U64(math.MaxUint64), operand.U64(0)
	edge, back := c.GP64(), copyOf(n)
	c.LEAQ(table("edge", on, on, on, on, off, off, off, off).Offset(32), edge)
	c.NEGQ(back)
	return t.load(mem{Base: edge}.Idx(back, uint8(t.size)), nil)
}

// load reads the lanes of mask, or all if it is nil; the others become zero.
func (t target) load(from mem, mask op) op {
	r := t.vector()
	switch {
	case mask == nil:
		c.VMOVUPS(from, r)
	case t.wide:
		byType(t, c.VMOVUPS_Z, c.VMOVUPD_Z)(from, mask, r)
	default:
		c.VMASKMOVPS(from, mask, r)
	}
	return r
}

func (t target) store(to mem, mask, x op) {
	switch {
	case mask == nil:
		c.VMOVUPS(x, to)
	case t.wide:
		byType(t, c.VMOVUPS, c.VMOVUPD)(x, mask, to)
	default:
		c.VMASKMOVPS(x, mask, to)
	}
}

type instruction = func(...op)

// apply emits an instruction whose sources are given in the assembler's order.
func (t target) apply(single, double instruction, sources ...op) op {
	r := t.vector()
	byType(t, single, double)(append(sources, r)...)
	return r
}

func (t target) add(x, y op) op { return t.apply(c.VADDPS, c.VADDPD, y, x) }
func (t target) sub(x, y op) op { return t.apply(c.VSUBPS, c.VSUBPD, y, x) }
func (t target) mul(x, y op) op { return t.apply(c.VMULPS, c.VMULPD, y, x) }
func (t target) div(x, y op) op { return t.apply(c.VDIVPS, c.VDIVPD, y, x) }
func (t target) and(x, y op) op { return t.apply(c.VANDPS, c.VANDPD, y, x) }
func (t target) or(x, y op) op  { return t.apply(c.VORPS, c.VORPD, y, x) }
func (t target) xor(x, y op) op { return t.apply(c.VXORPS, c.VXORPD, y, x) }
func (t target) sqrt(x op) op   { return t.apply(c.VSQRTPS, c.VSQRTPD, x) }

// min and max return y if either is NaN.
func (t target) min(x, y op) op { return t.apply(c.VMINPS, c.VMINPD, y, x) }
func (t target) max(x, y op) op { return t.apply(c.VMAXPS, c.VMAXPD, y, x) }

func (t target) addBits(x, y op) op { return t.apply(c.VPADDD, c.VPADDQ, y, x) }

func (t target) shiftLeft(x op, n int) op  { return t.apply(c.VPSLLD, c.VPSLLQ, operand.U8(n), x) }
func (t target) shiftRight(x op, n int) op { return t.apply(c.VPSRLD, c.VPSRLQ, operand.U8(n), x) }

// accumulate adds x·y to sum, in place, and returns it.
func (t target) accumulate(sum, x, y op) op {
	byType(t, c.VFMADD231PS, c.VFMADD231PD)(y, x, sum)
	return sum
}

// The predicates of compare. Only notGreaterOrEqual holds for NaN.
const (
	equal             = 0x00
	ordered           = 0x07
	notGreaterOrEqual = 0x19
)

func (t target) compare(x op, predicate uint8, y op) op {
	mask := byWidth[op](t, c.YMM(), c.K())
	byType(t, c.VCMPPS, c.VCMPPD)(operand.U8(predicate), y, x, mask)
	return mask
}

// signs returns the mask of the lanes whose top bit is set.
func (t target) signs(x op) op {
	if !t.wide {
		return x
	}
	mask := c.K()
	byType(t, c.VPMOVD2M, c.VPMOVQ2M)(x, mask)
	return mask
}

// choose returns x in the lanes of mask and y in the others.
func (t target) choose(mask, x, y op) op {
	if t.wide {
		return t.apply(c.VBLENDMPS, c.VBLENDMPD, x, y, mask)
	}
	r := t.vector()
	byType(t, c.VBLENDVPS, c.VBLENDVPD)(mask, x, y, r)
	return r
}

// fold combines the lanes of x, in a fixed order, and returns the register
// whose first lane is the result.
func (t target) fold(x op, combine func(x, y op) op) reg.Register {
	swapped := t.vector()
	if t.wide {
		c.VSHUFF64X2(operand.U8(0x4e), x, x, swapped)
		x = combine(x, swapped)
		c.VSHUFF64X2(operand.U8(0xb1), x, x, swapped)
	} else {
		c.VPERM2F128(operand.U8(1), x, x, swapped)
	}
	x = combine(x, swapped)
	x = combine(x, t.apply(c.VPERMILPS, c.VPERMILPS, operand.U8(0x4e), x))
	if t.size == 4 {
		x = combine(x, t.apply(c.VPERMILPS, c.VPERMILPS, operand.U8(0xb1), x))
	}
	return x.(reg.VecVirtual).AsX()
}

// result returns the first lane of x from the routine, as a float64.
func (t target) result(i int, x reg.Register) {
	if t.size == 4 {
		c.VCVTSS2SD(x, x, x)
	}
	c.VMOVSD(x, must(c.ReturnIndex(i).Resolve()).Addr)
}

// stride loads a parameter that counts elements, as bytes.
func (t target) stride(name string) reg.GPVirtual {
	r := copyOf(argument(name))
	c.SHLQ(operand.U8(byType(t, 2, 3)), r)
	return r
}
