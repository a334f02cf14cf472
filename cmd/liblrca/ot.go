//go:build cgo

package main

import (
	"context"
	"slices"

	"github.com/lambdarca/lrca/ot"
)

func init() {
	for name, solve := range map[string]func(*transportCall) (map[string]any, error){
		"ot.exact":       (*transportCall).exact,
		"ot.sinkhorn":    (*transportCall).sinkhorn,
		"ot.barycenter":  (*transportCall).barycenter,
		"ot.interpolate": (*transportCall).interpolate,
		"ot.divergence":  func(t *transportCall) (map[string]any, error) { return t.scalar(ot.Divergence) },
		"ot.distance":    func(t *transportCall) (map[string]any, error) { return t.scalar(ot.Distance) },
	} {
		register(name, func(c *call, keywords transportKeywords) (any, error) { return solve(&transportCall{c, keywords}) })
	}
}

// transportCall has these arrays: the costs or the first points, the second
// points, two measures (or all measures, and weights), and then any outputs.
type transportCall struct {
	*call
	transportKeywords
}

type transportKeywords struct {
	ot.Options
	Shapes [][2]int  `json:"shapes"` // of the image, the costs, or both sets of points
	Times  []float64 `json:"times"`
}

func (t *transportCall) numbers(i int) []float64 { return array[float64](t.call, i) }

func (t *transportCall) geometry() ot.Geometry {
	matrix := func(i int) ot.Matrix {
		return ot.Matrix{Rows: t.Shapes[i][0], Cols: t.Shapes[i][1], Data: t.numbers(i)}
	}
	switch {
	case len(t.Shapes) == 2:
		return ot.Clouds{From: matrix(0), To: matrix(1)}
	case t.numbers(0) != nil:
		return ot.Costs(matrix(0))
	}
	return ot.Grid{Rows: t.Shapes[0][0], Cols: t.Shapes[0][1]}
}

func describeConvergence(c ot.Convergence) map[string]any {
	return map[string]any{"converged": c.Converged, "residual": c.Residual, "iterations": c.Iterations, "log_domain": c.LogDomain}
}

func (t *transportCall) optimum() (*ot.Optimum, error) {
	return ot.Exact(t.ctx, t.geometry(), t.numbers(2), t.numbers(3), t.Threads)
}

// attachPlan sends back the sources, targets and masses of a plan.
func (t *transportCall) attachPlan(plan []ot.Move) {
	from, to, mass := make([]int64, len(plan)), make([]int64, len(plan)), make([]float64, len(plan))
	for k, move := range plan {
		from[k], to[k], mass[k] = int64(move.From), int64(move.To), move.Mass
	}
	attach(t.call, from)
	attach(t.call, to)
	attach(t.call, mass)
}

func (t *transportCall) exact() (map[string]any, error) {
	best, err := t.optimum()
	if err != nil {
		return nil, err
	}
	copy(t.numbers(4), best.F)
	copy(t.numbers(5), best.G)
	t.attachPlan(best.Plan)
	result := describeConvergence(best.Convergence)
	result["cost"], result["distance"] = best.Cost, best.Distance
	return result, nil
}

func (t *transportCall) sinkhorn() (map[string]any, error) {
	r, err := ot.Sinkhorn(t.ctx, t.geometry(), t.numbers(2), t.numbers(3), t.Options)
	if err != nil {
		return nil, err
	}
	copy(t.numbers(4), r.F)
	copy(t.numbers(5), r.G)
	result := describeConvergence(r.Convergence)
	result["value"] = r.Value
	if plan := t.numbers(6); plan != nil {
		result["cost"], err = r.Plan(plan)
	} else {
		result["cost"] = r.Cost()
	}
	return result, err
}

type scalarSolver = func(context.Context, ot.Geometry, []float64, []float64, ot.Options) (float64, ot.Convergence, error)

func (t *transportCall) scalar(solve scalarSolver) (map[string]any, error) {
	value, c, err := solve(t.ctx, t.geometry(), t.numbers(2), t.numbers(3), t.Options)
	result := describeConvergence(c)
	result["value"] = value
	return result, err
}

func (t *transportCall) barycenter() (map[string]any, error) {
	all, weights := t.numbers(2), t.numbers(3)
	measures := slices.Collect(slices.Chunk(all, len(all)/len(weights)))
	measure, c, err := ot.Barycenter(t.ctx, t.geometry(), measures, weights, t.Options)
	copy(t.numbers(4), measure)
	return describeConvergence(c), err
}

// interpolate attaches the plan, and then an image or points for each time.
func (t *transportCall) interpolate() (map[string]any, error) {
	best, err := t.optimum()
	if err != nil {
		return nil, err
	}
	t.attachPlan(best.Plan)
	for _, time := range t.Times {
		var frame ot.Matrix
		switch g := t.geometry().(type) {
		case ot.Grid:
			frame.Data, err = g.Interpolate(best.Plan, time)
		case ot.Clouds:
			frame, err = g.Interpolate(best.Plan, time)
		}
		if err != nil {
			return nil, err
		}
		attach(t.call, frame.Data)
	}
	return describeConvergence(best.Convergence), nil
}
