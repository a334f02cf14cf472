package prox

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/linalg"
)

func near(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Abs(float64(x-y)) < 1e-4 })
}

func constant(v float32, n int) []float32 { return slices.Repeat([]float32{v}, n) }

// pull is the gradient of ½ Σ hᵢ(xᵢ − yᵢ)².
func pull(h, y []float32) Map {
	return func(dst, x []float32) {
		linalg.Sub(dst, x, y)
		linalg.Prod(dst, dst, h)
	}
}

func TestSimplexMeetsTheOptimalityConditions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := rapid.SliceOfN(rapid.Float32Range(-3, 3), 1, 40).Draw(t, "x")
		steps := rapid.SliceOfN(rapid.Float32Range(0.1, 10), len(x), len(x)).Draw(t, "steps")
		floor, y := rapid.Float32Range(0, 0.02).Draw(t, "floor"), slices.Clone(x)
		Simplex(y, steps, constant(floor, len(x)))
		top := slices.Index(y, slices.Max(y))
		theta := (x[top] - y[top]) / steps[top]
		for i := range y {
			if slack := theta - (x[i]-y[i])/steps[i]; !(y[i] >= floor) || !(slack >= -1e-4) || y[i] > floor && slack > 1e-4 {
				t.Fatalf("element %d of %v is not optimal", i, y)
			}
		}
		if sum := linalg.Sum(y); !(math.Abs(float64(sum-1)) <= 1e-5) {
			t.Fatalf("the sum is %g", sum)
		}
	})
}

func TestClosedForms(t *testing.T) {
	x := []float32{3, -3, 0.5, -0.5}
	if Soft(x, constant(1, 4)); !near(x, []float32{2, -2, 0, 0}) {
		t.Errorf("Soft gives %v", x)
	}
	if Hyperplane(x, []float32{1, 1, 2, 4}, []float32{2, 1, 1, 0}, 9); !near(x, []float32{4, -1, 2, 0}) {
		t.Errorf("Hyperplane gives %v", x)
	}
}

func TestPowerMethodFindsTheScaledEigenvalue(t *testing.T) {
	a := func(dst, x []float32) { dst[0], dst[1] = 8*x[0]+2*x[1], 2*x[0]+2*x[1] }
	value, result, err := PowerMethod(t.Context(), a, []float32{0.25, 1}, Budget{100, 1e-6})
	if err != nil || result.Stop != Converged || !(math.Abs(value-3) <= 1e-4) {
		t.Errorf("got %g, %+v, %v", value, result, err)
	}
}

func TestConjugateGradientsSolveInTwoIterations(t *testing.T) {
	a := func(dst, x []float32) { dst[0], dst[1] = 8*x[0]+2*x[1], 2*x[0]+2*x[1] }
	precondition := func(dst, x []float32) { dst[0], dst[1] = x[0]/8, x[1]/2 }
	x := []float32{5, 5}
	result, err := ConjugateGradients(t.Context(), a, precondition, []float32{4, -2}, x, Budget{10, 1e-6})
	if err != nil || result != (Result{Converged, 2}) || !near(x, []float32{1, -2}) {
		t.Errorf("got %v, %+v, %v", x, result, err)
	}
}

func TestForwardBackwardZeroesBelowThreshold(t *testing.T) {
	h, y, x := []float32{100, 1, 0.01}, []float32{0.2, -1, 20}, make([]float32, 3)
	p := Problem{pull(h, y), func(x []float32) { Hard(x, []float32{0.15, 1.5, 15}) }, []float32{0.01, 1, 100}}
	if result, err := ForwardBackward(t.Context(), p, x, Budget{10, 1e-6}); err != nil || result.Stop != Converged || !near(x, []float32{0.2, 0, 20}) {
		t.Errorf("got %v, %+v, %v", x, result, err)
	}
}

func TestCondatVuSolvesTheLassoAndItsConstrainedForm(t *testing.T) {
	h, y, thresholds := []float32{100, 1, 0.1}, []float32{2, -0.3, -9}, []float32{50.0 / 40, 0.5 / 0.4, 0.1 / 0.04}
	identity := func(dst, x []float32) { copy(dst, x) }
	p := Problem{pull(h, y), func([]float32) {}, []float32{0.01, 1, 10}}
	x, u := make([]float32, 3), make([]float32, 3)
	result, err := CondatVu(t.Context(), p, Composite{identity, identity, func(y []float32) { Soft(y, thresholds) }, []float32{40, 0.4, 0.04}}, x, u, Budget{500, 1e-6})
	if err != nil || result.Stop != Converged || !near(x, []float32{1.5, 0, -8}) {
		t.Errorf("got %v, %+v, %v", x, result, err)
	}

	// On the simplex, ½‖x − (1, 0)‖² + w|x₀ − x₁| is least at (1 − w, w).
	p = Problem{pull(constant(1, 2), []float32{1, 0}), func(x []float32) { Simplex(x, constant(1, 2), constant(0, 2)) }, constant(1, 2)}
	difference := Composite{func(dst, x []float32) { dst[0] = x[0] - x[1] }, func(dst, u []float32) { dst[0], dst[1] = u[0], -u[0] },
		func(y []float32) { Soft(y, []float32{1}) }, []float32{0.2}}
	x = make([]float32, 2)
	if _, err := CondatVu(t.Context(), p, difference, x, []float32{0}, Budget{500, 1e-6}); err != nil || !near(x, []float32{0.8, 0.2}) {
		t.Errorf("got %v, %v", x, err)
	}

	// The simplex may as well be a second term of the dual.
	simplex := Composite{identity, identity, p.Prox, constant(0.05, 2)}
	p.Prox, x = func([]float32) {}, []float32{5, -3}
	if _, err := CondatVu(t.Context(), p, Stack(2, difference, simplex), x, make([]float32, 3), Budget{2000, 1e-7}); err != nil || !near(x, []float32{0.8, 0.2}) {
		t.Errorf("stacked: got %v, %v", x, err)
	}
}

func TestEveryWayToStopIsReported(t *testing.T) {
	solve := func(ctx context.Context, step float32) (Result, error) {
		return ForwardBackward(ctx, Problem{pull([]float32{1}, []float32{1}), func([]float32) {}, []float32{step}}, []float32{0}, Budget{50, 1e-6})
	}
	if result, err := solve(t.Context(), 0.01); err != nil || result != (Result{Exhausted, 50}) {
		t.Errorf("short steps: %+v, %v", result, err)
	}
	if _, err := solve(t.Context(), 100); !errors.Is(err, ErrNotFinite) {
		t.Errorf("long steps: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := solve(ctx, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}
