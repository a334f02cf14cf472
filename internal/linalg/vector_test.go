package linalg

import (
	"math"
	"slices"
	"testing"
)

func TestLoops(t *testing.T) { atEachLevel(t, testLoops[float32], testLoops[float64]) }

func testLoops[T Float](t *testing.T) {
	r := newRandom()
	type loop struct {
		run  func(dst, x, y []T)
		want func(old, x, y float64) float64
	}
	loops := map[string]loop{
		"Add":     {Add[T], func(_, x, y float64) float64 { return x + y }},
		"Sub":     {Sub[T], func(_, x, y float64) float64 { return x - y }},
		"Prod":    {Prod[T], func(_, x, y float64) float64 { return x * y }},
		"Div":     {Div[T], func(_, x, y float64) float64 { return x / y }},
		"ProdAdd": {ProdAdd[T], func(d, x, y float64) float64 { return d + x*y }},
		"Axpy":    {func(d, x, _ []T) { Axpy(d, 0.75, x) }, func(d, x, _ float64) float64 { return d + 0.75*x }},
		"Scale":   {func(d, x, _ []T) { Scale(d, 0.75, x) }, func(_, x, _ float64) float64 { return 0.75 * x }},
		"Shift":   {func(d, x, _ []T) { AddScalar(d, 0.75, x) }, func(_, x, _ float64) float64 { return 0.75 + x }},
		"Combine": {func(d, x, y []T) { Combine(d, 2, x, -0.5, y) }, func(_, x, y float64) float64 { return 2*x - y/2 }},
		"Clamp":   {func(d, x, _ []T) { Clamp(d, x, -0.5, 0.25) }, func(_, x, _ float64) float64 { return min(0.25, max(-0.5, x)) }},
		"Fill":    {func(d, _, _ []T) { Fill(d, 3) }, func(_, _, _ float64) float64 { return 3 }},
		"Max":     {func(d, x, y []T) { AddScalar(d, -2, y); Max(d, d, x) }, func(_, x, y float64) float64 { return max(x, y-2) }},
		"Sqrt":    {func(d, _, y []T) { Sqrt(d, y) }, func(_, _, y float64) float64 { return math.Sqrt(y) }},
		"Exp":     {func(d, x, _ []T) { Exp(d, x) }, func(_, x, _ float64) float64 { return math.Exp(x) }},
		"Log":     {func(d, _, y []T) { Log(d, y) }, func(_, _, y float64) float64 { return math.Log(y) }},
		"Convert": {func(d, x, _ []T) {
			single, double := make([]float32, len(x)), make([]float64, len(x))
			Convert(single, x)
			Convert(double, single)
			Convert(d, double)
		}, func(_, x, _ float64) float64 { return float64(float32(x)) }},
	}
	for n := range 100 {
		x, y := random[T](r, 1, n).Row(0), random[T](r, 1, n).Row(0)
		var dot, sum float64
		for i := range y {
			y[i] += 2
			dot, sum = dot+float64(x[i])*float64(y[i]), sum+float64(x[i])
		}
		for name, l := range loops {
			dst, intact := guarded[T](r, 1, n)
			old := dst.Clone().Data
			l.run(dst.Row(0), x, y)
			assertNear(t, name, dst, 4*epsilon[T](), func(_, i int) float64 { return l.want(float64(old[i]), float64(x[i]), float64(y[i])) })
			if !intact() {
				t.Fatalf("%s wrote outside %d elements", name, n)
			}
		}
		got := AsMat([]T{Dot(x, y), Sum(x)}, 1, 2)
		assertNear(t, "Dot, Sum", got, 4*float64(n)*epsilon[T](), func(_, i int) float64 { return []float64{dot, sum}[i] })
		if lo, hi := Bounds(y); n > 0 && (lo != slices.Min(y) || hi != slices.Max(y)) {
			t.Fatalf("Bounds of %d elements are %g and %g", n, lo, hi)
		}
	}
}

func TestElementary(t *testing.T) { atEachLevel(t, testElementary[float32], testElementary[float64]) }

func testElementary[T Float](t *testing.T) {
	r, inf := newRandom(), math.Inf(1)
	reach := 86.0
	if sizeOf[T]() == 8 {
		reach = 707
	}
	spare := make([]T, 4000)
	for name, c := range map[string]struct {
		run         func(dst, x []T)
		want        func(float64) float64
		draw        func(u float64) float64
		ulps, floor float64
	}{
		"Exp":        {Exp[T], math.Exp, func(u float64) float64 { return u * reach }, 2, 0},
		"Reciprocal": {func(d, x []T) { Reciprocal(d, x) }, func(x float64) float64 { return 1 / x }, math.Sinh, 1, 0},
		"Log":        {Log[T], math.Log, func(u float64) float64 { return math.Exp(u * u * u * reach) }, 4, 0},
		"sin":        {func(d, x []T) { Sincos(d, spare, x) }, math.Sin, func(u float64) float64 { return u * u * u * 1e5 }, 2, 1},
		"cos":        {func(d, x []T) { Sincos(spare, d, x) }, math.Cos, func(u float64) float64 { return u * u * u * 1e5 }, 2, 1},
	} {
		x, got := make([]T, len(spare)), make([]T, len(spare))
		for i := range x {
			x[i] = T(c.draw(2*r.Float64() - 1))
		}
		copy(x, []T{0, 1, -1, T(inf), T(-inf), T(math.NaN()), 1e4, -1e4, 88.7})
		c.run(got, x)
		for i, v := range x {
			g, w := float64(got[i]), float64(T(c.want(float64(v))))
			near := !math.IsInf(w, 0) && math.Abs(g-w) <= c.ulps*epsilon[T]()*max(c.floor, math.Abs(w))
			if !near && g != w && (!math.IsNaN(g) || !math.IsNaN(w)) {
				t.Fatalf("%s(%g) = %g, want %g", name, v, g, w)
			}
		}
	}
}

// The assembly flushes subnormals, and must leave Go's own arithmetic as it was.
func TestSubnormalsAreFlushedOnlyInside(t *testing.T) {
	x := []float32{1e-30}
	tiny := slices.Clone(x)
	Scale(tiny, 1e-10, x)
	if x86() && tiny[0] != 0 {
		t.Errorf("Scale gave the subnormal %g", tiny[0])
	}
	if x[0]*1e-10 == 0 {
		t.Error("the processor was left flushing to zero")
	}
}
