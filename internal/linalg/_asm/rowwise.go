package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// rowStep is one step of a loop over matrices: a vector's worth of a row of each.
type rowStep struct {
	target
	rows          map[string]reg.Register
	index, mirror reg.Register // in bytes, from the start of a row and from its end
	factors       map[string]op
	reversal      op
	stores        *[]func()
}

// address returns the step's address in an operand. Those whose names end in Left are traversed backwards.
func (s rowStep) address(name string) mem {
	if strings.HasSuffix(name, "Left") {
		return mem{Base: s.rows[name]}.Idx(s.mirror, 1)
	}
	return mem{Base: s.rows[name]}.Idx(s.index, 1)
}

func (s rowStep) orient(name string, x op) op {
	if !strings.HasSuffix(name, "Left") {
		return x
	}
	r := s.vector()
	if s.size == 4 {
		c.VPERMPS(x, s.reversal, r)
	} else {
		c.VPERMPD(operand.U8(0x1b), x, r)
	}
	return r
}

func (s rowStep) get(name string) op {
	if factor, ok := s.factors[name]; ok {
		return factor
	}
	return s.orient(name, s.load(s.address(name), nil))
}

func (s rowStep) set(name string, x op) {
	x = s.orient(name, x)
	*s.stores = append(*s.stores, func() { s.store(s.address(name), nil, x) })
}

// rowwise emits an AVX2 routine that applies body along the rows of matrices, which are at least one vector long.
// The factors are arrays with an element for each row if byRow, or else for each column. A masked store is slow,
// so a row's last vector overlaps the one before it; it is computed first and stored last, which permits updates in place.
func rowwise(name string, matrices, factors []string, byRow bool, body func(rowStep)) {
	arrays := slices.Concat(matrices, factors)
	params := fmt.Sprintf("%s *byte, %sRow, m, n int", strings.Join(arrays, ", "), strings.Join(matrices, "Row, "))
	routineFor(targets[:2], name, params, "", func(t target) {
		s := rowStep{target: t, rows: map[string]reg.Register{}, factors: map[string]op{}, index: c.GP64(), mirror: c.GP64()}
		if t.size == 4 && strings.Contains(params, "Left") {
			s.reversal = t.load(table("reversal", operand.U64(6<<32|7), operand.U64(4<<32|5), operand.U64(2<<32|3), operand.U64(1)), nil)
		}
		for _, array := range arrays {
			s.rows[array] = copyOf(argument(array))
		}
		for _, matrix := range matrices {
			c.MOVQ(t.stride(matrix+"Row"), argument(matrix+"Row"))
		}
		last := t.stride("n")
		c.SUBQ(operand.U32(t.bytes()), last)
		consume(argument("m"), 1, func() {
			for _, factor := range factors {
				if byRow {
					s.factors[factor] = t.broadcast(mem{Base: s.rows[factor]})
					c.ADDQ(operand.U32(t.size), s.rows[factor])
				}
			}
			s.sweep(last, body)
			for _, matrix := range matrices {
				c.ADDQ(argument(matrix+"Row"), s.rows[matrix])
			}
		})
	})
}

// sweep emits body for one row, whose last vector starts at the byte offset last.
func (s rowStep) sweep(last reg.Register, body func(rowStep)) {
	compute := func() (store func()) {
		s.stores = new([]func())
		body(s)
		stores := *s.stores
		return func() {
			for _, emit := range stores {
				emit()
			}
		}
	}
	seek := func(zero, end reg.Register) {
		c.XORQ(zero, zero)
		c.MOVQ(last, end)
	}
	seek(s.mirror, s.index)
	storeLast := compute()
	seek(s.index, s.mirror)
	unlessZero(last, func() {
		again := label("row")
		emitLabel(again)
		compute()()
		c.ADDQ(operand.U32(s.bytes()), s.index)
		c.SUBQ(operand.U32(s.bytes()), s.mirror)
		c.JG(again)
	})
	seek(s.mirror, s.index)
	storeLast()
}

// diagonalFormat is the exported function of a product with diagonal matrices, with its plain Go twin.
const diagonalFormat = `
// %[1]s %[2]s
func %[1]s[T Float](%[3]s Mat[T], %[4]s []T) {
	mustMatch(%[5]s)
	if hasRowwise[T](a.Rows, a.Cols) {
		%[6]s(sizeOf[T]()/8, %[7]s, a.Rows, a.Cols)
		return
	}
	for i := range a.Rows {
		for j := range a.Cols {
			%[8]s
		}
	}
}
`

// diagonal emits a routine whose factors u and v scale the Rows or the Columns of matrices, as its name ends,
// and the exported function that calls it or runs the statement plain. In plain, the factors' index is k.
func diagonal(name, matrixNames, factorNames, doc, plain string, body func(rowStep)) {
	matrices, factors, byRow := strings.Fields(matrixNames), strings.Fields(factorNames), strings.HasSuffix(name, "Rows")
	length, index := "a.Cols", "[j]"
	if byRow {
		length, index = "a.Rows", "[i]"
	}
	var checks, addresses, strides []string
	for _, matrix := range matrices {
		checks = append(checks, matrix+".hasShape(a.Rows, a.Cols)")
		addresses, strides = append(addresses, "address("+matrix+".Data)"), append(strides, matrix+".Stride")
	}
	for _, factor := range factors {
		checks, addresses = append(checks, "len("+factor+") == "+length), append(addresses, "address("+factor+")")
	}
	symbol := strings.ToLower(name[:1]) + name[1:] + "Asm"
	fmt.Fprintf(&wrappers, diagonalFormat, name, doc, strings.Join(matrices, ", "), strings.Join(factors, ", "),
		strings.Join(checks, " && "), symbol, strings.Join(append(addresses, strides...), ", "), strings.ReplaceAll(plain, "[k]", index))
	rowwise(symbol, matrices, factors, byRow, body)
}

func diagonalProducts() {
	for _, side := range []string{"Rows", "Columns"} {
		each := " for each of the " + strings.ToLower(side) + ", with its element of "
		diagonal("Scale"+side, "dst a", "u", "sets dst = u·a"+each+"u.", "dst.Set(i, j, u[k]*a.At(i, j))",
			func(s rowStep) { s.set("dst", s.mul(s.get("u"), s.get("a"))) })
		diagonal("AddScaled"+side, "dst a", "u", "adds u·a to dst"+each+"u.", "dst.Set(i, j, dst.At(i, j)+u[k]*a.At(i, j))",
			func(s rowStep) { s.set("dst", s.accumulate(s.get("dst"), s.get("u"), s.get("a"))) })
		diagonal("Rotate"+side, "dstA dstB a b", "u v", "sets dstA = u·a + v·b and dstB = u·b − v·a"+each+"u and of v.",
			"x, y := a.At(i, j), b.At(i, j); dstA.Set(i, j, u[k]*x+v[k]*y); dstB.Set(i, j, u[k]*y-v[k]*x)", func(s rowStep) {
				a, b, u, v := s.get("a"), s.get("b"), s.get("u"), s.get("v")
				s.set("dstA", s.accumulate(s.mul(u, a), v, b))
				difference := s.mul(u, b)
				byType(s.target, c.VFNMADD231PS, c.VFNMADD231PD)(v, a, difference)
				s.set("dstB", difference)
			})
	}
}

// folds emits the butterflies between the four quadrants of an image and its four parities.
func folds() {
	quadrants, parities := strings.Fields("upRight upLeft downRight downLeft"), strings.Fields("even oddX oddY oddXY")
	emit := func(name string, dst, src []string) {
		rowwise(name, slices.Concat(parities, quadrants), nil, false, func(s rowStep) {
			butterfly := func(x, y op) (sum, difference op) { return s.add(x, y), s.sub(x, y) }
			upperSum, upperDifference := butterfly(s.get(src[0]), s.get(src[1]))
			lowerSum, lowerDifference := butterfly(s.get(src[2]), s.get(src[3]))
			var results [4]op
			results[0], results[2] = butterfly(upperSum, lowerSum)
			results[1], results[3] = butterfly(upperDifference, lowerDifference)
			for i, result := range results {
				s.set(dst[i], result)
			}
		})
	}
	emit("foldAsm", parities, quadrants)
	emit("unfoldAsm", quadrants, parities)
}
