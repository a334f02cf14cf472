package ot

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/linalg"
)

// A feasible plan and feasible potentials of equal value prove each other optimal.
func TestExactIsCertified(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		n, m := 1+r.IntN(150), 1+r.IntN(150)
		var g Geometry
		switch kind := r.IntN(5); kind {
		case 0:
			g = Grid{1 + r.IntN(13), 1 + r.IntN(13)}
		case 1:
			g = Clouds{scatter(r, n, 2), scatter(r, m, 2)}
		case 2:
			g = tabulate(Clouds{scatter(r, n, 1), scatter(r, m, 1)})
		default: // unstructured and of either sign, with many ties or none
			costs := scatter(r, n, m)
			for i := 0; kind == 4 && i < len(costs.Data); i++ {
				costs.Data[i] = math.Round(costs.Data[i])
			}
			g = Costs(costs)
		}
		e := must(g.measure())
		a, b := patchy(r, e.sources), patchy(r, e.targets)
		if r.IntN(2) == 0 { // degenerate
			linalg.Fill(a, float64(len(b)))
			linalg.Fill(b, float64(len(a)))
		}
		x := must(Exact(t.Context(), g, a, b, 1))
		tolerance := 1e-11 * linalg.Sum(a)
		if dual := linalg.Dot(a, x.F) + linalg.Dot(b, x.G); !x.Converged || !(math.Abs(dual-x.Cost) < tolerance) {
			t.Fatalf("cost %g, dual %g, %+v", x.Cost, dual, x.Convergence)
		}
		for _, move := range x.Plan {
			a[move.From], b[move.To] = a[move.From]-move.Mass, b[move.To]-move.Mass
			x.Cost -= math.Abs(move.Mass) * g.cost(move.From, move.To)
		}
		if left := math.Abs(x.Cost) + math.Sqrt(linalg.Dot(a, a)+linalg.Dot(b, b)); !(left < tolerance) {
			t.Fatalf("the plan misses the marginals or the cost by %g", left)
		}
		for i, f := range x.F {
			for j, potential := range x.G {
				if !(f+potential <= g.cost(i, j)+1e-10) || math.IsInf(f+potential, 0) {
					t.Fatalf("F[%d] + G[%d] = %g, at a cost of %g", i, j, f+potential, g.cost(i, j))
				}
			}
		}
	})
}

// Costs that forbid some pairs must not swamp the others.
func TestExactWithForbiddenPairs(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	costs, a, b := tabulate(Clouds{scatter(r, 90, 2), scatter(r, 80, 2)}), patchy(r, 90), patchy(r, 80)
	want := must(Exact(t.Context(), costs, a, b, 1))
	for i, c := range costs.Data {
		if c > want.F[i/80]+want.G[i%80]+1 {
			costs.Data[i] = 1e12
		}
	}
	near(t, "the cost", must(Exact(t.Context(), costs, a, b, 1)).Cost, want.Cost, 1e-12)
}

func TestInterpolationOfAShift(t *testing.T) {
	g, r := Grid{14, 19}, rand.New(rand.NewPCG(1, 1))
	patch := patchy(r, 30)
	at := func(row, col int) []float64 {
		image := make([]float64, g.Rows*g.Cols)
		linalg.Copy(linalg.AsMat(image, g.Rows, g.Cols).View(row, col, 5, 6), linalg.AsMat(patch, 5, 6))
		return image
	}
	x := must(Exact(t.Context(), g, at(0, 1), at(9, 13), 1))
	near(t, "W₂", x.Distance, 15, 1e-12)
	for step := range 4 {
		got := must(g.Interpolate(x.Plan, float64(step)/3))
		near(t, "the image's error", relativeError(got, at(3*step, 1+4*step)), 0, 1e-12)
	}
	split := at(4, 7)
	linalg.Combine(split, 0.5, split, 0.5, at(5, 7))
	near(t, "the error between pixels", relativeError(must(g.Interpolate(x.Plan, 0.5)), split), 0, 1e-12)
	if _, err := g.Interpolate(x.Plan, 1.5); err == nil {
		t.Error("a time of 1.5 was accepted")
	}
}

// Forbidden pairs cut the problem into blocks, whose own optima must add up to its cost.
func TestExactBlockDiagonalWithLargeCosts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		blocks, side := 2+r.IntN(4), 1+r.IntN(40)
		costs, great := newMatrix(blocks*side, blocks*side), math.Pow(10, float64(8+r.IntN(60)))
		for i := range costs.Data {
			costs.Data[i] = great * math.Pow(1e10, float64(r.IntN(3)))
		}
		var a, b []float64
		want := 0.0
		for block := range blocks {
			own, from, to := tabulate(Clouds{scatter(r, side, 2), scatter(r, side, 2)}), patchy(r, side), patchy(r, side)
			linalg.Scale(to, linalg.Sum(from)/linalg.Sum(to), to)
			for i := range side {
				copy(costs.at(block*side + i)[block*side:], Matrix(own).at(i))
			}
			a, b, want = append(a, from...), append(b, to...), want+must(Exact(t.Context(), own, from, to, 1)).Cost
		}
		if x := must(Exact(t.Context(), Costs(costs), a, b, 1)); !x.Converged || !(math.Abs(x.Cost-want) < 1e-8*want) {
			t.Fatalf("beside costs of %g, the cost is %g and not %g: %+v", great, x.Cost, want, x.Convergence)
		}
	})
}
