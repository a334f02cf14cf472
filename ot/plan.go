package ot

import (
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// Cost returns ⟨C, π⟩.
func (r *Entropic) Cost() float64 {
	if grid, ok := r.geometry.(Grid); ok {
		return r.gridCost(grid)
	}
	return r.sweep(nil)
}

// Plan stores π in dst, a row for each source, and returns its Cost.
func (r *Entropic) Plan(dst []float64) (cost float64, err error) {
	if len(dst) != len(r.F)*len(r.G) {
		return 0, badInput("the plan is %d×%d, but there is room for %d entries", len(r.F), len(r.G), len(dst))
	}
	return r.sweep(dst), nil
}

// sweep computes every row of the plan, stores it unless plan is nil, and returns ⟨C, π⟩.
func (r *Entropic) sweep(plan []float64) float64 {
	costs, totals, m := r.geometry.rows(), make([]float64, len(r.F)), len(r.G)
	parallel.For(r.options.Threads, len(r.F), func(_, i int) {
		scratch := linalg.Borrow[float64](2, m)
		defer scratch.Release()
		cost, row := costs(scratch.Row(0), i), scratch.Row(1)
		if plan != nil {
			row = plan[i*m:][:m]
		}
		linalg.Combine(row, 1, r.logB, -1/r.options.Gamma, cost)
		linalg.AddScalar(row, r.logA[i], row)
		linalg.Exp(row, row)
		totals[i] = linalg.Dot(row, cost)
	})
	return linalg.Sum(totals)
}

// gridCost returns ⟨C, π⟩ from the second marginal and, for each target, the mean and
// mean square of its sources' coordinates, which are ratios of blurs.
func (r *Entropic) gridCost(g Grid) (cost float64) {
	k, size := newLogBlur(g, r.options.Gamma, r.options.Threads), len(r.marginal)
	base, x, ratio := make([]float64, size), make([]float64, size), make([]float64, size)
	k.reciprocal(base, r.logA)
	mean := func(values []float64, power float64) []float64 {
		linalg.Log(ratio, values)
		linalg.Combine(ratio, 1, r.logA, power, ratio)
		k.reciprocal(ratio, ratio)
		linalg.Sub(ratio, base, ratio)
		linalg.Exp(ratio, ratio)
		return ratio
	}
	for _, coordinate := range []func(int) int{func(i int) int { return i / g.Cols }, func(i int) int { return i % g.Cols }} {
		for i := range x {
			x[i] = float64(coordinate(i))
		}
		cost += linalg.Dot(r.marginal, mean(x, 2))
		for i, m := range mean(x, 1) {
			cost += r.marginal[i] * x[i] * (x[i] - 2*m)
		}
	}
	return cost
}
