package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/lambdarca/lrca/internal/npy"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/ot"
)

type otCommand struct {
	Distance    otDistanceCommand    `cmd:"" help:"Print W₂ between two measures, each scaled to unit mass."`
	Divergence  otDivergenceCommand  `cmd:"" help:"Print the Sinkhorn divergence between two measures."`
	Plan        otPlanCommand        `cmd:"" help:"Print the cost of transport, and write its plan and potentials."`
	Barycenter  otBarycenterCommand  `cmd:"" help:"Write the Wasserstein barycenter of measures."`
	Interpolate otInterpolateCommand `cmd:"" help:"Write a measure part of the way along the exact plan."`
}

// entropicFlags mirror ot.Options.
type entropicFlags struct {
	Gamma         *float64 `placeholder:"G" xor:"method" help:"The entropic regularisation γ, in squared pixels or units of cost."`
	Reach         float64  `placeholder:"R" help:"Let mass appear and vanish rather than move much further than R (unbalanced transport)."`
	Iterations    *int     `placeholder:"N" xor:"count" help:"Run exactly N plain iterations. The default is to converge."`
	MaxIterations int      `placeholder:"N" xor:"count" help:"Give up converging after N iterations."`
	Tolerance     float64  `placeholder:"T" help:"The fraction of mass by which the marginals may be off."`
	LogDomain     bool     `help:"Start in the log domain, to which a small γ otherwise moves by itself."`
	Threads       int      `placeholder:"N" help:"Cores to use (default: all)."`
}

// options leaves Gamma zero only for exact transport.
func (f *entropicFlags) options(mayBeExact bool) (ot.Options, error) {
	o := ot.Options{Reach: f.Reach, MaxIterations: f.MaxIterations, Tolerance: f.Tolerance, LogDomain: f.LogDomain}
	if f.Iterations != nil {
		if o.Iterations = *f.Iterations; o.Iterations < 1 {
			return o, fmt.Errorf("--iterations is %d; it must be at least 1", o.Iterations)
		}
	}
	if f.Gamma == nil && (!mayBeExact || o != ot.Options{}) {
		return o, errors.New("entropic transport needs --gamma, in squared pixels or units of cost")
	}
	if o.Threads = f.Threads; f.Gamma != nil {
		if o.Gamma = *f.Gamma; o.Gamma == 0 {
			return o, errors.New("--gamma is 0; it must be positive")
		}
	}
	return o, nil
}

// printConvergence says on standard error how a solver ended.
func printConvergence(env *environment, c ot.Convergence, o ot.Options) {
	switch {
	case o.Gamma == 0 && c.Converged:
		fmt.Fprintf(env.stderr, "converged: optimal after %d pivots\n", c.Iterations)
	case c.Converged:
		fmt.Fprintf(env.stderr, "converged after %d iterations (residual %.1e)\n", c.Iterations, c.Residual)
	case o.Gamma == 0 || o.Iterations > 0:
		fmt.Fprintf(env.stderr, "not converged after %d iterations (residual %.1e)\n", c.Iterations, c.Residual)
	default:
		fmt.Fprintf(env.stderr, "not converged after %d iterations (residual %.1e); raise --gamma, --max-iterations or --tolerance\n",
			c.Iterations, c.Residual)
	}
}

func printResult(env *environment, value float64, c ot.Convergence, o ot.Options) error {
	printConvergence(env, c, o)
	_, err := fmt.Fprintf(env.stdout, "%.15g\n", value)
	return err
}

type otDistanceCommand struct {
	Pair     otPair        `embed:""`
	Exact    bool          `xor:"method" help:"Solve exactly, as by default. With --gamma, W₂ is the root of the Sinkhorn divergence."`
	Entropic entropicFlags `embed:""`
}

func (c *otDistanceCommand) Run(env *environment) error {
	p, o, err := c.Pair.prepare(&c.Entropic, true)
	if err != nil {
		return err
	}
	distance, convergence, err := ot.Distance(env.ctx, p.geometry, p.measures[0], p.measures[1], o)
	if err != nil {
		return err
	}
	return printResult(env, distance, convergence, o)
}

type otDivergenceCommand struct {
	Pair     otPair        `embed:""`
	Entropic entropicFlags `embed:""`
}

func (c *otDivergenceCommand) Run(env *environment) error {
	p, o, err := c.Pair.prepare(&c.Entropic, false)
	if err != nil {
		return err
	}
	value, convergence, err := ot.Divergence(env.ctx, p.geometry, p.measures[0], p.measures[1], o)
	if err != nil {
		return err
	}
	return printResult(env, value, convergence, o)
}

type otPlanCommand struct {
	Pair       otPair         `embed:""`
	Output     string         `short:"o" placeholder:"PLAN.npy" help:"Write the plan: rows of source, target and mass if exact, and otherwise a matrix."`
	Guard      options.Output `embed:""`
	Potentials string         `placeholder:"FG.npy" help:"Write the dual potentials: the sources', then the targets'."`
	Exact      bool           `xor:"method" help:"Solve exactly, as by default."`
	Entropic   entropicFlags  `embed:""`
}

func (c *otPlanCommand) Run(env *environment) error {
	plan, _ := filepath.Abs(c.Output)
	if potentials, _ := filepath.Abs(c.Potentials); c.Output != "" && plan == potentials {
		return errors.New("the plan and the potentials need different files")
	}
	if err := cmp.Or(c.Pair.checkOutput(c.Guard, c.Output), c.Pair.checkOutput(c.Guard, c.Potentials)); err != nil {
		return err
	}
	p, o, err := c.Pair.prepare(&c.Entropic, true)
	if err != nil {
		return err
	}
	solve := c.entropic
	if o.Gamma == 0 {
		solve = c.exact
	}
	s, err := solve(env, p, o)
	if err == nil && c.Output != "" {
		err = npy.Write(c.Output, s.plan.Data, s.plan.Rows, s.plan.Cols)
	}
	if err == nil && c.Potentials != "" {
		err = npy.Write(c.Potentials, s.potentials, len(s.potentials))
	}
	if err != nil {
		return err
	}
	return printResult(env, s.cost, s.Convergence, o)
}

type otSolution struct {
	ot.Convergence
	cost       float64
	plan       ot.Matrix
	potentials []float64
}

func (c *otPlanCommand) exact(env *environment, p *otProblem, o ot.Options) (*otSolution, error) {
	best, err := ot.Exact(env.ctx, p.geometry, p.measures[0], p.measures[1], o.Threads)
	if err != nil {
		return nil, err
	}
	plan := ot.Matrix{Rows: len(best.Plan), Cols: 3}
	for _, move := range best.Plan {
		plan.Data = append(plan.Data, float64(move.From), float64(move.To), move.Mass)
	}
	return &otSolution{best.Convergence, best.Cost, plan, slices.Concat(best.F, best.G)}, nil
}

func (c *otPlanCommand) entropic(env *environment, p *otProblem, o ot.Options) (*otSolution, error) {
	plan := ot.Matrix{Rows: len(p.measures[0]), Cols: len(p.measures[1])}
	if c.Output != "" && plan.Rows*plan.Cols > ot.MaxEntries {
		return nil, fmt.Errorf("a plan of %d×%d is too large to write; use --potentials or --exact", plan.Rows, plan.Cols)
	}
	r, err := ot.Sinkhorn(env.ctx, p.geometry, p.measures[0], p.measures[1], o)
	if err != nil {
		return nil, err
	}
	s := &otSolution{Convergence: r.Convergence, plan: plan, potentials: slices.Concat(r.F, r.G)}
	if c.Output == "" {
		s.cost = r.Cost()
		return s, nil
	}
	s.plan.Data = make([]float64, plan.Rows*plan.Cols)
	s.cost, err = r.Plan(s.plan.Data)
	return s, err
}

type otBarycenterCommand struct {
	Measures []string       `arg:"" help:"Images of one shape as .npy files, each scaled to unit mass unless there is a reach."`
	Output   string         `short:"o" required:"" placeholder:"OUT.npy" help:"The file to write."`
	Guard    options.Output `embed:""`
	Weights  []float64      `placeholder:"W,…" help:"One weight for each measure. The default is equal weights."`
	Debiased bool           `help:"Remove the entropic blur."`
	Costs    string         `placeholder:"C.npy" help:"Costs from the measures' points (rows) to the barycenter's (columns)."`
	Entropic entropicFlags  `embed:""`
}

func (c *otBarycenterCommand) Run(env *environment) error {
	o, err := c.Entropic.options(false)
	if err != nil {
		return err
	}
	if err := output.Check(c.Guard, c.Output, output.NPY, append([]string{c.Costs}, c.Measures...)...); err != nil {
		return err
	}
	p, err := readMeasures(c.Measures, c.Costs)
	if err == nil && o.Reach == 0 {
		err = p.normalise()
	}
	if err != nil {
		return err
	}
	o.Debiased = c.Debiased
	result, convergence, err := ot.Barycenter(env.ctx, p.geometry, p.measures, c.Weights, o)
	if err != nil {
		return wrapInterrupt(err, c.Output)
	}
	printConvergence(env, convergence, o)
	return npy.Write(c.Output, result, p.shape...)
}

type otInterpolateCommand struct {
	Pair    otPair         `embed:""`
	Output  string         `short:"o" required:"" placeholder:"OUT.npy" help:"The file to write: an image of unit mass, or rows of coordinates and then mass."`
	Guard   options.Output `embed:""`
	Time    float64        `short:"t" required:"" placeholder:"T" help:"From 0, at the first measure, to 1, at the second."`
	Threads int            `placeholder:"N" help:"Cores to use (default: all)."`
}

func (c *otInterpolateCommand) Run(env *environment) error {
	if c.Pair.Costs != "" {
		return errors.New("costs alone do not say what lies between two points; give images or --points")
	}
	if !(c.Time >= 0 && c.Time <= 1) {
		return fmt.Errorf("--time is %g; it must lie from 0 to 1", c.Time)
	}
	if err := c.Pair.checkOutput(c.Guard, c.Output); err != nil {
		return err
	}
	p, o, err := c.Pair.prepare(&entropicFlags{Threads: c.Threads}, true)
	if err == nil {
		err = p.normalise()
	}
	if err != nil {
		return err
	}
	best, err := ot.Exact(env.ctx, p.geometry, p.measures[0], p.measures[1], o.Threads)
	if err != nil {
		return wrapInterrupt(err, c.Output)
	}
	printConvergence(env, best.Convergence, o)
	if grid, ok := p.geometry.(ot.Grid); ok {
		image, err := grid.Interpolate(best.Plan, c.Time)
		if err != nil {
			return err
		}
		return npy.Write(c.Output, image, p.shape...)
	}
	points, err := p.geometry.(ot.Clouds).Interpolate(best.Plan, c.Time)
	if err != nil {
		return err
	}
	var rows []float64
	for k, move := range best.Plan {
		rows = append(append(rows, points.Data[k*points.Cols:][:points.Cols]...), move.Mass)
	}
	return npy.Write(c.Output, rows, points.Rows, points.Cols+1)
}
