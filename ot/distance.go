package ot

import (
	"context"
	"math"
)

// Distance returns W₂ between a and b, each scaled to unit mass. It is exact if
// o.Gamma is zero, and otherwise the root of the Divergence, which is quicker on
// large images.
func Distance(ctx context.Context, g Geometry, a, b []float64, o Options) (float64, Convergence, error) {
	e, err := g.measure()
	if err == nil {
		a, err = normalised("the first measure", a, e.sources)
	}
	if err == nil {
		b, err = normalised("the second measure", b, e.targets)
	}
	switch {
	case err != nil:
		return 0, Convergence{}, err
	case o.Reach != 0:
		return 0, Convergence{}, badInput("W₂ is a distance between equal masses; with a reach, use the divergence")
	case o.Gamma != 0:
		value, c, err := Divergence(ctx, g, a, b, o)
		return math.Sqrt(max(0, value)), c, err
	}
	best, err := Exact(ctx, g, a, b, o.Threads)
	if err != nil {
		return 0, Convergence{}, err
	}
	if best.Cost < -1e-6*math.Abs(e.maximum) { // more than rounding leaves in squared distances
		return 0, Convergence{}, badInput("the minimum cost is %g, so the costs are not squared distances; ask for the plan's cost, not W₂", best.Cost)
	}
	return best.Distance, best.Convergence, nil
}

// Divergence returns the Sinkhorn divergence (Feydy et al. 2019; Séjourné et al. 2019)
//
//	OTγ(a, b) − ½·OTγ(a, a) − ½·OTγ(b, b) + ½·γ·(|a| − |b|)²,
//
// which is zero for equal measures and tends to the exact cost as γ shrinks.
// The three problems' iterations are summed, and their worst residual is kept.
func Divergence(ctx context.Context, g Geometry, a, b []float64, o Options) (float64, Convergence, error) {
	e, _, err := check(g, o)
	if err == nil {
		b, err = matched(e, a, b, o.Reach == 0)
	}
	if err != nil {
		return 0, Convergence{}, err
	}
	if spread := e.maximum - e.minimum; spread > 0 && o.Gamma > 1e12*spread {
		return 0, Convergence{}, badInput("costs that differ by %g are lost in rounding beside gamma %g; lower it", spread, o.Gamma)
	}
	sources, targets, err := g.selves()
	if err != nil {
		return 0, Convergence{}, err
	}
	// The products of masses in the three terms cancel the fourth, so all are left out.
	value, all := 0.0, Convergence{Converged: true}
	for i, term := range []struct {
		g      Geometry
		a, b   []float64
		weight float64
	}{{g, a, b, 1}, {sources, a, a, -0.5}, {targets, b, b, -0.5}} {
		r, err := solvePair(ctx, term.g, term.a, term.b, o, i > 0)
		if err != nil {
			return 0, Convergence{}, err
		}
		value += term.weight * r.netValue
		all = Convergence{all.Converged && r.Converged, max(all.Residual, r.Residual), all.Iterations + r.Iterations, all.LogDomain || r.LogDomain}
	}
	return value, all, nil
}
