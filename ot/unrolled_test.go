package ot

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
)

// ringed returns a core with rings and wings that fall through seven decades, with unit sum.
func ringed(g Grid, scale, shift float64) []float32 {
	image := make([]float32, g.Rows*g.Cols)
	for i := range image {
		r := math.Hypot(float64(i/g.Cols-g.Rows/2), float64(i%g.Cols-g.Cols/2)-shift)*scale + 1e-3
		image[i] = float32(math.Pow(2*math.J1(r)/r, 2) + 0.02/(1+r*r*r) + 1e-7)
	}
	linalg.Scale(image, 1/linalg.Sum(image), image)
	return image
}

func relativeError[T linalg.Float](got, want []T) float64 {
	difference := make([]T, len(got))
	linalg.Sub(difference, got, want)
	return math.Sqrt(float64(linalg.Dot(difference, difference)) / float64(linalg.Dot(want, want)))
}

func unroll(t testing.TB, g Grid, weights []float64, o Options, images []float32) (*Unrolled, []float32) {
	t.Helper()
	u, err := NewUnrolled(g, weights, o)
	if err != nil {
		t.Fatal(err)
	}
	result := make([]float32, g.Rows*g.Cols)
	if err := u.Forward(result, images); err != nil {
		t.Fatal(err)
	}
	return u, result
}

func TestUnrolledDerivatives(t *testing.T) {
	g, r := Grid{19, 26}, rand.New(rand.NewPCG(1, 1))
	smooth := slices.Concat(ringed(g, 1.5, 0), ringed(g, 1.3, 0.6), ringed(g, 1.1, -0.4))
	remote := slices.Concat(ringed(g, 1.5, -9), ringed(g, 1.5, 9), ringed(g, 1.5, 0))
	for _, c := range []struct {
		Options
		images []float32
		double bool
	}{
		{Options{Gamma: 0.2, Iterations: 1}, smooth, false},
		{Options{Gamma: 0.3, Iterations: 6}, smooth, false},
		{Options{Gamma: 0.3, Iterations: 12, Debiased: true}, smooth, false},
		{Options{Gamma: 0.6, Iterations: 5, Debiased: true, Reach: 0.7}, smooth, false},
		{Options{Gamma: 0.5, Iterations: 5, Reach: 2}, smooth, false},
		{Options{Gamma: 3, Iterations: 4, Debiased: true}, smooth, false},
		{Options{Gamma: 0.2, Iterations: 30, Debiased: true}, remote, true},
	} {
		weights := []float64{0.5, 0.3, 0.2}
		u, result := unroll(t, g, weights, c.Options, c.images)
		if double := u.last == &u.double; double != c.double {
			t.Errorf("%+v: float64 is %t", c.Options, double)
		}
		change, byResult := make([]float32, len(c.images)), make([]float32, len(result))
		for i, v := range c.images {
			change[i], byResult[i%len(result)] = v*float32(r.NormFloat64()), float32(r.NormFloat64())
		}
		tangent, byImages := make([]float32, len(result)), make([]float32, len(change))
		u.Tangent(tangent, change)
		u.Adjoint(byImages, byResult)
		size := math.Sqrt(float64(linalg.Dot(tangent, tangent) * linalg.Dot(byResult, byResult)))
		if x, y := linalg.Dot(tangent, byResult), linalg.Dot(change, byImages); !(math.Abs(float64(x-y)) < 1e-5*size) {
			t.Errorf("%+v: ⟨Jx, y⟩ = %g but ⟨x, Jᵀy⟩ = %g", c.Options, x, y)
		}
		for _, step := range []float32{0.01, 0.003} {
			moved := make([]float32, len(change))
			linalg.Combine(moved, 1, c.images, step, change)
			_, above := unroll(t, g, weights, c.Options, moved)
			linalg.Combine(moved, 1, c.images, -step, change)
			_, below := unroll(t, g, weights, c.Options, moved)
			linalg.Combine(above, 0.5/step, above, -0.5/step, below)
			if e := relativeError(tangent, above); !(e < 3e-3) {
				t.Errorf("%+v: the tangent is %.2g from central differences of %g", c.Options, e, step)
			}
		}
	}
}

func TestUnrolledLimits(t *testing.T) {
	g, weights := Grid{24, 24}, []float64{0.3, 0.7}
	a, b := ringed(g, 1.5, 0), ringed(g, 1.2, 1)
	blend := make([]float32, len(a))
	linalg.Combine(blend, 0.3, a, 0.7, b)
	for name, c := range map[string]struct {
		Options
		other, want []float32
		tolerance   float64
	}{
		"equal images":             {Options{Gamma: 0.3, Iterations: 4, Debiased: true}, a, a, 1e-3},
		"equal images, unbalanced": {Options{Gamma: 0.5, Iterations: 30, Debiased: true, Reach: 1}, a, a, 1e-4},
		"short reach":              {Options{Gamma: 0.3, Iterations: 10, Debiased: true, Reach: 0.005}, b, blend, 1e-4},
	} {
		_, got := unroll(t, g, weights, c.Options, slices.Concat(a, c.other))
		if e := relativeError(got, c.want); !(e < c.tolerance) {
			t.Errorf("%s: off by %.2g", name, e)
		}
	}
}

func TestUnrolledRefusesEmptyPixels(t *testing.T) {
	g := Grid{4, 4}
	images := ringed(g, 1, 0)
	u, result := unroll(t, g, []float64{1}, Options{Gamma: 0.3, Iterations: 2}, images)
	for _, images[3] = range []float32{0, -1, float32(math.NaN()), float32(math.Inf(1))} {
		if err := u.Forward(result, images); !errors.Is(err, ErrInput) {
			t.Errorf("pixel %g: got %v", images[3], err)
		}
	}
}

func TestUnrolledDoesNotAllocate(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools")
	}
	g := Grid{20, 20}
	images := slices.Concat(ringed(g, 1.5, 0), ringed(g, 1.2, 1))
	u, result := unroll(t, g, []float64{1, 1}, Options{Gamma: 0.3, Iterations: 3, Debiased: true}, images)
	byImages := make([]float32, len(images))
	if n := testing.AllocsPerRun(20, func() {
		_ = u.Forward(result, images)
		u.Tangent(result, images)
		u.Adjoint(byImages, result)
	}); n > 0 {
		t.Errorf("%g allocations", n)
	}
}

func BenchmarkUnrolled(b *testing.B) {
	for _, side := range []int{48, 64, 100} {
		for _, o := range []Options{{Iterations: 3}, {Iterations: 10}, {Iterations: 30}, {Iterations: 10, Reach: 1}} {
			o.Gamma, o.Debiased = 0.3, true
			g := Grid{side, side}
			images := slices.Concat(ringed(g, 1.5, 0), ringed(g, 1.4, 0.3))
			u, result := unroll(b, g, []float64{1, 1}, o, images)
			byImages := make([]float32, len(images))
			run := func(name string, f func()) {
				b.Run(fmt.Sprintf("%d/n=%d/reach=%g/%s", side, o.Iterations, o.Reach, name), func(b *testing.B) {
					for b.Loop() {
						f()
					}
				})
			}
			run("Forward", func() { _ = u.Forward(result, images) })
			run("Tangent", func() { u.Tangent(result, images) })
			run("Adjoint", func() { u.Adjoint(byImages, result) })
		}
	}
}
