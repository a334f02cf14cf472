package ot

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Every form of the kernel must give log Σ exp(x − C/γ), however steep or sparse x is.
func TestKernelsMatchTheirDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		g := Grid{1 + r.IntN(3), 1 + r.IntN(140)}
		if r.IntN(2) == 0 {
			g = Grid{g.Cols, g.Rows}
		}
		gamma, steepness, size := math.Pow(10, 6*r.Float64()-2), math.Pow(10, 4*r.Float64()-1), g.Rows*g.Cols
		x := patchy(r, size)
		for i := range x {
			x[i] = math.Log(x[i]) + steepness*math.Sin(float64(i%g.Cols+i/g.Cols)/9)
		}
		results := map[string][]float64{"log": make([]float64, size), "dense": make([]float64, size)}
		newLogBlur(g, gamma, 1).reciprocal(results["log"], x)
		k := newDense(g.rows(), must(g.measure()), 1)
		k.reset(gamma)
		k.reciprocal(results["dense"], x)
		plain, result := make([]float64, size), make([]float64, size)
		if linalg.Exp(plain, x); newBlur[float64](g, gamma, 1).reciprocal(result, plain) {
			linalg.Log(result, result)
			results["plain"] = result
		}
		terms := make([]float64, size)
		for range 8 {
			i := r.IntN(size)
			for j := range terms {
				terms[j] = x[j] - g.cost(i, j)/gamma
			}
			top, sum := slices.Max(terms), 0.0
			for _, term := range terms {
				sum += math.Exp(term - top)
			}
			for name, got := range results {
				if want := -top - math.Log(sum); !(math.Abs(got[i]-want) < 1e-12*(1+math.Abs(want)+steepness)) {
					t.Fatalf("%s on %v at γ = %g: element %d is %.15g, want %.15g", name, g, gamma, i, got[i], want)
				}
			}
		}
	})
}

func TestBlurCoarseGridMatchesDefinition(t *testing.T) {
	g, gamma := Grid{120, 150}, 200.0
	k := newBlur[float64](g, gamma, 1)
	if len(k.stages) != 2 {
		t.Fatal("the kernel is applied directly")
	}
	for _, source := range []int{0, 77, 120*150 - 1} {
		x, got := make([]float64, 120*150), make([]float64, 120*150)
		x[source] = 1
		k.apply(got, x)
		for i, v := range got {
			if want := math.Exp(-g.cost(source, i) / gamma); !(math.Abs(v/want-1) < 1e-12) {
				t.Fatalf("from %d to %d: %g, want %g", source, i, v, want)
			}
		}
	}
}
