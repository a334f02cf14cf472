package ot

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Move is one entry of a sparse plan.
type Move struct {
	From, To int
	Mass     float64
}

// Optimum is the solution of an exact transport problem.
type Optimum struct {
	// Convergence counts pivots. Its Residual is the fraction of mass that rounding left unmoved.
	Convergence
	// Cost is the minimum ⟨C, π⟩. Distance is √(Cost/mass): W₂, if costs are squared distances.
	Cost, Distance float64
	// Plan has fewer entries than there are sources and targets, in order of source, then target.
	Plan []Move
	// F and G are the dual potentials: Fᵢ + Gⱼ ≤ Cᵢⱼ, with equality on the plan.
	F, G []float64
}

// MaxExactPoints bounds the sources and targets with mass, together, of an exact problem.
const MaxExactPoints = 1 << 18

// Exact solves the transport problem from a to b, which have equal mass, by the
// network simplex method. It uses at most the given threads; zero means all cores.
// A great cost forbids a pair, and does not disturb the others unless it must be paid.
func Exact(ctx context.Context, g Geometry, a, b []float64, threads int) (*Optimum, error) {
	e, err := g.measure()
	if err != nil {
		return nil, err
	}
	if b, err = matched(e, a, b, true); err != nil {
		return nil, err
	}
	if points := len(support(a)) + len(support(b)); points > MaxExactPoints {
		return nil, badInput("%d points have mass, and exact transport takes %d; give a gamma for entropic transport", points, MaxExactPoints)
	}
	for mass, solved := linalg.Sum(a), g; ; solved = (capped{g, e.maximum}) {
		prohibitive := e.maximum + max(e.maximum-e.minimum, math.Abs(e.maximum), 1e-300)
		n, err := solveNetwork(ctx, solved, a, b, prohibitive, threads)
		if err != nil {
			return nil, err
		}
		ceiling, needed := n.ceiling(e.minimum, mass)
		if !needed || e.maximum-e.minimum < 4*(ceiling-e.minimum) {
			return n.optimum(mass, ceiling), nil
		}
		e.maximum = ceiling
	}
}

// support returns the indices that have mass.
func support(masses []float64) (indices []int) {
	for i, m := range masses {
		if m > 0 {
			indices = append(indices, i)
		}
	}
	return indices
}

// optimum leaves out what rounding has put on arcs that cost more than the ceiling.
func (n *network) optimum(mass, ceiling float64) *Optimum {
	r := &Optimum{F: make([]float64, len(n.sourceNode)), G: n.g}
	n.eachArc(func(source, target int, lower node) {
		switch {
		case lower.cost >= ceiling && lower.flow <= roundingFlow*mass:
			r.Residual += lower.flow / mass
		case lower.flow > 0:
			r.Plan, r.Cost = append(r.Plan, Move{source, target, lower.flow}), r.Cost+lower.flow*lower.cost
		}
	})
	for _, v := range n.nodes {
		if v.parent == n.root() {
			r.Residual += v.flow / mass
		}
	}
	slices.SortFunc(r.Plan, func(x, y Move) int { return cmp.Or(x.From-y.From, x.To-y.To) })
	r.Iterations, r.Converged, r.Distance = n.pivots, r.Residual < 1e-9, math.Sqrt(max(0, r.Cost/mass))
	n.potentials(r.F, r.G)
	return r
}

// potentials completes the dual solution, given g where there is mass. Points without
// any get the largest values that keep f + g ≤ C.
func (n *network) potentials(f, g []float64) {
	complete := func(dst []float64, nodes []int32, search func(*candidates, int)) {
		for i, v := range nodes {
			if v < 0 {
				var o candidates
				search(&o, i)
				dst[i] = o.best[0].reducedCost
			}
		}
	}
	for v, i := range n.index[:n.sources] {
		f[i] = -n.potential[v]
	}
	complete(f, n.sourceNode, newSearch(n.geometry, g))
	if grid, ok := n.geometry.(Grid); ok {
		complete(g, n.targetNode, grid.search(f))
		return
	}
	complete(g, n.targetNode, func(o *candidates, j int) {
		threshold := math.Inf(1)
		for i, potential := range f {
			if reducedCost := n.geometry.cost(i, j) - potential; reducedCost < threshold {
				threshold = o.add(reducedCost, i)
			}
		}
	})
}
