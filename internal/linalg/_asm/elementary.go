package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func elementary() {
	elementwise("Exp", "dst x", "sets dst = exp x, within 2 ulp. Results below twice the smallest normal number may be zero.",
		"dst[i] = T(math.Exp(float64(x[i])))", 1, func(l lane) { l.set("dst", l.exp(l.get("x"))) })
	elementwise("Log", "dst x", "sets dst = log x, within 4 ulp.",
		"dst[i] = T(math.Log(float64(x[i])))", 1, func(l lane) { l.set("dst", l.log(l.get("x"))) })
	const doc = "stores the sine and cosine of x, within 2 ulp of 1 for |x| < 10⁵. Either may be x."
	elementwise("Sincos", "sin cos x", doc, "s, c := math.Sincos(float64(x[i])); sin[i], cos[i] = T(s), T(c)", 1, func(l lane) {
		sin, cos := l.sincos(l.get("x"))
		l.set("sin", sin)
		l.set("cos", cos)
	})
}

func (t target) fractionBits() int { return byType(t, 23, 52) }
func (t target) bias() int         { return byType(t, 127, 1023) }

// reciprocal returns 1/x. On AVX-512 Newton's method, from an estimate of 14 bits,
// is several times as fast as a division.
func (t target) reciprocal(x op) op {
	if !t.wide {
		return t.div(t.constant(1), x)
	}
	r := t.apply(c.VRCP14PS, c.VRCP14PD, x)
	for range byType(t, 1, 2) {
		shortfall := t.constant(1)
		byType(t, c.VFNMADD231PS, c.VFNMADD231PD)(x, r, shortfall)
		// Zero and infinite x keep their estimate, which is exact.
		byType(t, c.VFMADD231PS, c.VFMADD231PD)(shortfall, r, t.compare(shortfall, ordered, shortfall), r)
	}
	return r
}

// polynomial returns Σ coefficient(i)·xⁱ over i ≤ degree, by Horner's rule.
func (t target) polynomial(x op, degree int, coefficient func(i int) float64) op {
	sum := t.constant(coefficient(degree))
	for i := degree - 1; i >= 0; i-- {
		sum = t.accumulate(t.constant(coefficient(i)), sum, x)
	}
	return sum
}

func factorial(n int) float64 {
	if n == 0 {
		return 1
	}
	return float64(n) * factorial(n-1)
}

// remainder returns x − n·period for the nearest whole n, and n both as a number
// and in the low bits of a word. The period is given as a float64 and its error.
// It overwrites x.
func (t target) remainder(x op, period, excess float64) (r, n, word op) {
	rounder := math.Ldexp(1.5, t.fractionBits())
	word = t.accumulate(t.constant(rounder), x, t.constant(1/period))
	n = t.sub(word, t.constant(rounder))
	head := byType(t, float64(float32(period)), period)
	t.accumulate(x, n, t.constant(-head))
	return t.accumulate(x, n, t.constant(head-period-excess)), n, word
}

// The errors of the float64 values of log 2 and π/2.
const (
	ln2Excess    = 2.3190468138462996e-17
	halfPiExcess = 6.123233995736766e-17
)

// exp returns 2ⁿ·eʳ, where x = n·log 2 + r and eʳ is a Taylor series.
func (t target) exp(x op) op {
	bias := float64(t.bias())
	lowest := byWidth(t, 1-bias, -bias) * math.Ln2 // gives zero
	x = t.min(t.constant((bias+1.25)*math.Ln2), t.max(t.constant(lowest), x))
	r, n, word := t.remainder(x, math.Ln2, ln2Excess)
	degree := byType(t, 7, 13)
	if t.wide {
		series := t.polynomial(r, degree, func(i int) float64 { return 1 / factorial(i) })
		return t.apply(c.VSCALEFPS, c.VSCALEFPD, n, series)
	}
	// 2ⁿ may overflow where the result does not, so build 2ⁿ⁻¹.
	twice := t.polynomial(r, degree, func(i int) float64 { return 2 / factorial(i) })
	return t.mul(twice, t.shiftLeft(t.addBits(word, t.pattern(uint64(t.bias()-1))), t.fractionBits()))
}

// log returns e·log 2 + 2·artanh s, where x = m·2ᵉ and s = (m − 1)/(m + 1).
func (t target) log(x op) op {
	m, e := t.split(x)
	one := t.constant(1)
	s := t.div(t.sub(m, one), t.add(m, one))
	series := t.polynomial(t.mul(s, s), byType(t, 4, 10), func(i int) float64 { return 2 / float64(2*i+1) })
	return t.accumulate(t.mul(s, series), e, t.constant(math.Ln2))
}

// split returns m in [¾, 1½) and e such that x = m·2ᵉ. For zero, infinite and
// negative x they make log's result −∞, +∞ and NaN.
func (t target) split(x op) (m, e op) {
	if t.wide {
		const threeQuartersOrNaN = 0b1111
		m = t.apply(c.VGETMANTPS, c.VGETMANTPD, operand.U8(threeQuartersOrNaN), x)
		return m, t.sub(t.apply(c.VGETEXPPS, c.VGETEXPPD, x), t.apply(c.VGETEXPPS, c.VGETEXPPD, m))
	}
	word := t.addBits(x, t.pattern(t.bits(1)-t.bits(0.75)))
	m = t.addBits(t.and(word, t.pattern(1<<t.fractionBits()-1)), t.constant(0.75))
	unit := math.Ldexp(1, t.fractionBits()) // its low bits count ones
	e = t.sub(t.or(t.shiftRight(word, t.fractionBits()), t.constant(unit)), t.constant(unit+float64(t.bias())))
	e = t.choose(t.compare(x, equal, t.constant(math.Inf(1))), x, e)
	e = t.choose(t.compare(x, equal, t.zero()), t.constant(math.Inf(-1)), e)
	return m, t.or(e, t.compare(x, notGreaterOrEqual, t.zero()))
}

// sincos sums Taylor series in r, where x = n·π/2 + r, and turns them by n quadrants.
func (t target) sincos(x op) (sin, cos op) {
	r, _, word := t.remainder(x, math.Pi/2, halfPiExcess)
	square := t.mul(r, r)
	series := func(odd int) op {
		return t.polynomial(square, byType(t, 5-odd, 8), func(i int) float64 {
			return float64(1-i%2*2) / factorial(2*i+odd)
		})
	}
	sin, cos = t.mul(r, series(1)), series(0)
	top := 8*t.size - 1
	swap := t.signs(t.shiftLeft(word, top))
	sign := func(quadrant op) op { return t.and(t.shiftLeft(quadrant, top-1), t.pattern(1<<top)) }
	return t.xor(t.choose(swap, cos, sin), sign(word)),
		t.xor(t.choose(swap, sin, cos), sign(t.addBits(word, t.pattern(1))))
}
