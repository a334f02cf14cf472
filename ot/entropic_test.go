package ot

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
)

func converged(t *testing.T, g Geometry, measures [][]float64, weights []float64, o Options) []float64 {
	t.Helper()
	result, c, err := Barycenter(t.Context(), g, measures, weights, o)
	if err != nil || !c.Converged {
		t.Fatalf("%+v: %+v, %v", o, c, err)
	}
	return result
}

// Gaussians of one variance have a Gaussian barycenter at their mean centre. Its
// variance is theirs if debiased, and greater by γ/2 if not (Janati et al. 2020).
func TestBarycenterOfGaussians(t *testing.T) {
	g, weights := Grid{31, 38}, []float64{2, 5, 3}
	measures := [][]float64{gaussian(g, 12, 12, 4), gaussian(g, 18, 24, 4), gaussian(g, 13, 22, 4)}
	row, col := 0.2*12+0.5*18+0.3*13, 0.2*12+0.5*24+0.3*22
	for _, logDomain := range []bool{false, true} {
		got := converged(t, g, measures, weights, Options{Gamma: 4, LogDomain: logDomain})
		near(t, "the plain error", relativeError(got, gaussian(g, row, col, 6)), 0, 1e-4)
		got = converged(t, g, measures, weights, Options{Gamma: 4, LogDomain: logDomain, Debiased: true})
		near(t, "the debiased error", relativeError(got, gaussian(g, row, col, 4)), 0, 1e-3)
	}
}

// Between two single pixels the plain barycenter is the Gibbs kernel about their mean.
func TestBarycenterOfPixelsAtSmallGamma(t *testing.T) {
	g := Grid{21, 41}
	a, b := make([]float64, 21*41), make([]float64, 21*41)
	a[0], b[21*41-1] = 3, 3
	for _, o := range []Options{{Gamma: 0.3}, {Gamma: 0.01}, {Gamma: 0.3, Iterations: 3}} {
		got, c, err := Barycenter(t.Context(), g, [][]float64{a, b}, []float64{0.3, 0.7}, o)
		if err != nil || !c.Converged || !c.LogDomain {
			t.Fatalf("%+v: %+v, %v", o, c, err)
		}
		linalg.Scale(got, 1.0/3, got)
		near(t, "the error", relativeError(got, gaussian(g, 14, 28, o.Gamma/2)), 0, 1e-8)
	}
}

func TestGeometriesAgree(t *testing.T) {
	g, r := Grid{6, 9}, rand.New(rand.NewPCG(1, 1))
	a, b := patchy(r, 54), patchy(r, 54)
	for _, o := range []Options{{Gamma: 1}, {Gamma: 0.1}, {Gamma: 1, Reach: 2}, {Gamma: 0.5, Debiased: true}, {Gamma: 0.5, Debiased: true, Reach: 1}} {
		o.Tolerance = 1e-9
		results := func(g Geometry, o Options) []float64 {
			x := must(Sinkhorn(t.Context(), g, a, b, o))
			divergence, _, _ := Divergence(t.Context(), g, a, b, o)
			return append(converged(t, g, [][]float64{a, b}, []float64{1, 3}, o), x.Cost(), x.Value, divergence)
		}
		want := results(g, o)
		o.LogDomain = true
		for _, other := range []Geometry{g, pixels(g), tabulate(g)} {
			near(t, fmt.Sprintf("%T, %+v: the difference", other, o), relativeError(results(other, o), want), 0, 1e-6)
		}
	}
}

// The plan must be the one that the potentials describe, and its primal objective their dual one.
func TestSinkhornClosesTheDualityGap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	g, a, b := Clouds{scatter(r, 23, 2), scatter(r, 31, 2)}, patchy(r, 23), patchy(r, 31)
	kl := func(p, q float64) float64 {
		if p == 0 {
			return q
		}
		return p*math.Log(p/q) - p + q
	}
	for _, o := range []Options{{Gamma: 1}, {Gamma: 0.003}, {Gamma: 0.1, Reach: 1}, {Gamma: 0.002, Reach: 0.3}} {
		if o.Tolerance = 1e-10; o.Reach > 0 {
			linalg.Scale(b, 2, b)
		}
		x, plan := must(Sinkhorn(t.Context(), g, a, b, o)), make([]float64, 23*31)
		if cost, err := x.Plan(plan); err != nil || !x.Converged || cost != x.Cost() {
			t.Fatalf("%+v: %+v, %v", o, x.Convergence, err)
		}
		var cost, entropy, stray float64
		rows, cols := make([]float64, 23), make([]float64, 31)
		for k, p := range plan {
			i, j := k/31, k%31
			if a[i]*b[j] > 0 {
				near(t, "an entry", p, a[i]*b[j]*math.Exp((x.F[i]+x.G[j]-g.cost(i, j))/o.Gamma), 1e-10)
			}
			rows[i], cols[j], cost, entropy = rows[i]+p, cols[j]+p, cost+p*g.cost(i, j), entropy+kl(p, a[i]*b[j])
		}
		got, want := slices.Concat(rows, cols), slices.Concat(a, b)
		for i := range got {
			stray += kl(got[i], want[i])
		}
		if o.Reach == 0 {
			near(t, "the marginals' error", relativeError(got, want), 0, 1e-8)
		}
		near(t, "Cost", x.Cost(), cost, 1e-10)
		near(t, "Value", x.Value, cost+o.Gamma*entropy+o.Reach*o.Reach*stray, 1e-7)
	}
}

// The divergence between a measure and its shift is the squared shift, at any γ.
func TestDivergenceOfAShift(t *testing.T) {
	g := Grid{30, 33}
	for _, gamma := range []float64{0.2, 5, 300} {
		got, c, err := Divergence(t.Context(), g, gaussian(g, 12, 13, 3), gaussian(g, 15, 17, 3), Options{Gamma: gamma})
		if err != nil || !c.Converged {
			t.Fatalf("γ = %g: %+v, %v", gamma, c, err)
		}
		near(t, "the divergence", got, 25, 1e-5)
	}
}

// Images in photons have great masses, which agree only to the rounding of a float32.
func TestDivergenceIsProportionalToMass(t *testing.T) {
	g := Grid{30, 33}
	for _, mass := range []float64{1e-20, 1e7, 1e15, 1e200} {
		a, b := gaussian(g, 12, 13, 3), gaussian(g, 15, 17, 3)
		linalg.Scale(a, mass, a)
		linalg.Scale(b, mass*(1+1e-7), b)
		got, _, err := Divergence(t.Context(), g, a, b, Options{Gamma: 5})
		if err != nil {
			t.Fatal(err)
		}
		near(t, "the divergence per mass", got/mass, 25, 1e-5)
	}
}

// Between two points 1 apart, a long reach moves the mass, and a short one leaves the
// kernel norm ½·γ·‖a − b‖² = γ·mass²·(1 − exp(−1/γ)).
func TestDivergenceAtExtremeReaches(t *testing.T) {
	const mass = 3
	for reach, want := range map[float64]float64{1e200: mass, 1e-200: mass * mass * (1 - 1/math.E)} {
		got, _, err := Divergence(t.Context(), Grid{1, 2}, []float64{mass, 0}, []float64{0, mass}, Options{Gamma: 1, Reach: reach})
		if err != nil {
			t.Fatal(err)
		}
		near(t, "the divergence", got, want, 1e-6)
	}
}

func TestIterationLimitsAreReported(t *testing.T) {
	g := Grid{20, 20}
	a, b := gaussian(g, 5, 5, 3), gaussian(g, 14, 12, 9)
	for _, c := range []struct {
		Options
		iterations int
		converged  bool
	}{{Options{Gamma: 1, MaxIterations: 4}, 4, false}, {Options{Gamma: 1, Iterations: 4}, 4, false}, {Options{Gamma: 20, Iterations: 200}, 200, true}} {
		if got := must(Sinkhorn(t.Context(), g, a, b, c.Options)); got.Iterations != c.iterations || got.Converged != c.converged {
			t.Errorf("%+v: got %+v", c.Options, got.Convergence)
		}
	}
}

func TestUnrolledMatchesBarycenter(t *testing.T) {
	g, weights := Grid{17, 22}, []float64{0.4, 0.6}
	images, wide := slices.Concat(ringed(g, 1.5, 0), ringed(g, 1.2, 1)), make([]float64, 2*17*22)
	linalg.Convert(wide, images)
	for _, o := range []Options{{Gamma: 0.4, Debiased: true}, {Gamma: 0.6, Reach: 1}, {Gamma: 2, Debiased: true, Reach: 3}} {
		o.Iterations = 6
		want, _, _ := Barycenter(t.Context(), g, [][]float64{wide[:17*22], wide[17*22:]}, weights, o)
		_, result := unroll(t, g, weights, o, images)
		got := make([]float64, len(result))
		linalg.Convert(got, result)
		near(t, "the difference", relativeError(got, want), 0, 2e-5)
	}
}

// Extrapolation can empty a pixel that should hold mass, which then hides from the residual.
func TestBarycenterDebiasedResidualIsAccurate(t *testing.T) {
	g, r := Grid{5, 7}, rand.New(rand.NewPCG(1, 1))
	for range 40 {
		measures := [][]float64{make([]float64, 35), make([]float64, 35)}
		for i := range 70 {
			measures[i/35][i%35] = math.Exp(-20 * r.Float64())
		}
		want, _, _ := Barycenter(t.Context(), g, measures, nil, Options{Gamma: 0.6, Debiased: true, Iterations: 1500})
		near(t, "the error", relativeError(converged(t, g, measures, nil, Options{Gamma: 0.6, Debiased: true}), want), 0, 0.01)
	}
}
