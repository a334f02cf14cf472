package posterior

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/polar"
)

const functionCount = 12

var heap = linalg.Heap

func newStatistics(weight float64) *Statistics {
	stats := &Statistics{Gram: linalg.NewMat[float64](functionCount, functionCount), RingPx: 0.3, Cutoff: 0.9, WavelengthNM: []float64{0}, Colours: linalg.AsMat([]float64{1}, 1, 1)}
	for j := range functionCount {
		stats.Gram.Set(j, j, 1)
	}
	for ring := range 30 {
		stats.Weight = append(stats.Weight, weight*(float64(ring)+0.1))
	}
	return stats
}

// newPreconditioner returns that of one smooth term, seen by evenly weighted stars.
func newPreconditioner(t *testing.T, prior *Prior) *Preconditioner {
	shape := polar.Shape{Fields: functionCount, Planes: 1, Degree: 14, RoundDegree: 14}
	terms := []Term{{Modes: polar.NewGrid(shape, shape.Size(), 1), Prior: prior}}
	shape.Fields = 1
	p, err := NewPreconditioner(terms, shape.New(), forward.Instrument{Grid: forward.ModelGrid{StepPx: 0.6}}, newStatistics(1e8), 0, 2)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// buildDenseFactor returns the L of order m.
func buildDenseFactor(p *block, m int) matrix {
	l, n := p.newPriorFactor(heap, m), len(p.orders[m].sigma)
	identity, dense := linalg.NewMat[float64](n, n), p.orders[m].lu.Clone()
	for i := range n {
		identity.Set(i, i, 1)
	}
	l.multiply(heap, dense, identity)
	return dense
}

// drawData draws coefficients from the prior, and data b = H̃θ + noise of covariance H̃.
func drawData(s *Preconditioner) (theta, b Vector) {
	r := rand.New(rand.NewPCG(7, 8))
	v, p := NewVectors(s.Terms(), 2, 1), s.blocks[0]
	for m, o := range p.orders {
		rows, root := v[1][0].Orders[m].Rows, o.hessian.Clone()
		linalg.MulTB(v[0][0].Orders[m], multiplyPhases(heap, linalg.Mul, p.modes, newNormalMatrix(r, rows, len(o.sigma))), buildDenseFactor(p, m))
		factorWithRidge(root, 1e-9)
		linalg.MulTB(v[1][0].Orders[m], newNormalMatrix(r, rows, root.Rows), root)
	}
	s.AddHessian(v[1], v[0])
	return v[0], v[1]
}

func computeSquaredError(p *Preconditioner, truth, b Vector) float64 {
	v := NewVectors(p.Terms(), 2, 1)
	p.Apply(v[0], v[1], b)
	v[0].Combine(1, -1, truth, 1)
	return v[0].Dot(v[0], 1)
}

func learnPrior(t *testing.T, p *Preconditioner, b Vector, steps int, correlate bool) *Preconditioner {
	terms, _, err := Posterior{Preconditioner: p, pseudoData: b}.Learn(steps, correlate)
	if err != nil {
		t.Fatal(err)
	}
	return newPreconditioner(t, terms[0].Prior)
}

func TestLearnRecoversPriorAndLeavesReceiver(t *testing.T) {
	oracle := newPreconditioner(t, NewPrior(Smooth, 0.1))
	truth, b := drawData(oracle)
	best := computeSquaredError(oracle, truth, b)
	for _, scale := range []float64{0.003, 3} {
		p := newPreconditioner(t, NewPrior(Smooth, scale))
		after := computeSquaredError(learnPrior(t, p, b, 12, false), truth, b)
		if before := computeSquaredError(p, truth, b); !(before > 3*best && after < 1.2*best) {
			t.Errorf("from scale %g the error went from %g to %g; the true prior's is %g", scale, before, after, best)
		}
	}
}

func TestApplyReturnsPriorGradient(t *testing.T) {
	s := newPreconditioner(t, NewPrior(Smooth, 0.1))
	_, b := drawData(s)
	v, p := NewVectors(s.Terms(), 2, 1), s.blocks[0]
	s.Apply(v[0], v[1], b)
	for m := range p.orders {
		l := buildDenseFactor(p, m)
		// K = modes·modesᵀ ⊗ L·Lᵀ
		got := multiplyPhases(heap, linalg.Mul, heap.MulTB(p.modes, p.modes), heap.MulTB(heap.Mul(v[1][0].Orders[m], l), l))
		want := v[0][0].Orders[m].Data
		linalg.Sub(got.Data, got.Data, want)
		if !(linalg.Dot(got.Data, got.Data) < 1e-12*linalg.Dot(want, want)) {
			t.Errorf("order %d: K·K⁻¹θ is not θ", m)
		}
	}
}

func TestLearnFindsCovarianceOfFunctions(t *testing.T) {
	prior := NewPrior(Smooth, 0.1)
	prior.mixing = linalg.NewMat[float64](functionCount, functionCount)
	for j := range functionCount {
		copy(prior.mixing.Row(j), slices.Repeat([]float64{0.02 * math.Sin(float64(j*j))}, functionCount))
		prior.mixing.Set(j, 0, 1)
	}
	truth, b := drawData(newPreconditioner(t, prior))
	p := learnPrior(t, newPreconditioner(t, NewPrior(Smooth, 0.1)), b, 6, false)
	independent, correlated := computeSquaredError(p, truth, b), computeSquaredError(learnPrior(t, p, b, 3, true), truth, b)
	if !(correlated < 0.9*independent) {
		t.Errorf("the error went from %g to %g", independent, correlated)
	}
}

// scaledQuadratic has the data factor·b and the Hessian factor·H̃.
type scaledQuadratic struct {
	p      *Preconditioner
	b      Vector
	factor float64
}

func (q scaledQuadratic) ApplyHessian(_ context.Context, dst, v Vector) error {
	clear(dst[0].Data)
	q.p.AddHessian(dst, v)
	linalg.Scale(dst[0].Data, q.factor, dst[0].Data)
	return nil
}

func (q scaledQuadratic) ComputeGradient(ctx context.Context, dst, theta Vector) error {
	err := q.ApplyHessian(ctx, dst, theta)
	dst.Combine(-1, q.factor, q.b, 1)
	return err
}

func TestSolveReportsConvergence(t *testing.T) {
	p := newPreconditioner(t, NewPrior(Smooth, 0.1))
	_, b := drawData(p)
	solve := func(factor float64, maxIterations int) (Posterior, Convergence, error) {
		return Solve(t.Context(), scaledQuadratic{p, b, factor}, p, Start{}.Or(NewVectors(p.Terms(), 1, 1)[0]), Budget{Tolerance: 1e-8, MaxIterations: maxIterations})
	}
	if _, c, err := solve(9, 2); err != nil || c.Converged || c.Iterations != 2 || !(c.Gap > 1e-8) {
		t.Errorf("2 iterations gave %+v, %v", c, err)
	}
	post, c, err := solve(9, 100)
	if err != nil || !c.Converged {
		t.Fatalf("100 iterations gave %+v, %v", c, err)
	}
	// Nine times the data is the same as a ninth of the prior's precision.
	exact := newPreconditioner(t, NewPrior(Smooth, 0.1).WithStrength(1.0/9))
	if got := computeSquaredError(exact, post.Theta, b); !(got < 1e-10*post.Theta.Dot(post.Theta, 1)) {
		t.Errorf("the solution is %g from the closed form", got)
	}
	if _, _, err := solve(math.NaN(), 100); !errors.Is(err, ErrDiverged) {
		t.Errorf("a NaN gradient gave %v", err)
	}
}

func TestCalibrateRecoversBandLimit(t *testing.T) {
	for _, trueStep := range []float64{0.9, 1.25} {
		if got := calibrateStep(trueStep); !(math.Abs(got/trueStep-1) < 0.1) {
			t.Errorf("from 1 the step went to %g, want %g", got, trueStep)
		}
	}
}

// calibrateStep returns the step that Calibrate finds for a noise-free profile, starting from 1.
func calibrateStep(trueStep float64) float64 {
	stats, shape := newStatistics(1e9), polar.Shape{Fields: 1, Planes: 1, RoundDegree: 40}
	truth := shape.New()
	for ring := range truth.Data {
		truth.Data[ring] = 0.1 * math.Pow(0.2, float64(ring))
	}
	in := forward.Instrument{Grid: forward.ModelGrid{StepPx: trueStep}}
	response := newHankel(heap, stats, 0, len(stats.Weight), 1).newRadialResponse(in, 1).computeResponse(heap, 0, shape.Rings(0))
	stats.Residual = heap.Mul(truth.Orders[0], response[0]) // of a mean of zero
	for ring, weight := range stats.Weight {
		stats.Residual.Data[ring] *= math.Sqrt(weight)
	}
	in.Grid.StepPx = 1
	got, _ := Calibrate(in, Unknowns{Step: true, StepPx: 1, MinStepPx: 0.6, MaxStepPx: 1.35, FWHMPx: 2.5}, NewPrior(Mean, 1), shape.New(), stats, 1)
	return got.Grid.StepPx
}
