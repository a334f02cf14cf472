package ot

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
)

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// gaussian returns a round Gaussian of unit sum.
func gaussian(g Grid, row, col, variance float64) []float64 {
	image := make([]float64, g.Rows*g.Cols)
	for i := range image {
		down, across := float64(i/g.Cols)-row, float64(i%g.Cols)-col
		image[i] = math.Exp(-(down*down + across*across) / (2 * variance))
	}
	linalg.Scale(image, 1/linalg.Sum(image), image)
	return image
}

// patchy returns random masses of unit sum, of which about a third are zero.
func patchy(r *rand.Rand, n int) []float64 {
	masses := make([]float64, n)
	for i := range masses {
		masses[i] = max(0, r.Float64()-0.3)
	}
	masses[r.IntN(n)] = 1
	linalg.Scale(masses, 1/linalg.Sum(masses), masses)
	return masses
}

func scatter(r *rand.Rand, n, dimensions int) Matrix {
	m := newMatrix(n, dimensions)
	for i := range m.Data {
		m.Data[i] = r.NormFloat64()
	}
	return m
}

// pixels returns a grid's geometry as clouds.
func pixels(g Grid) Clouds {
	points := newMatrix(g.Rows*g.Cols, 2)
	for i := range points.Rows {
		copy(points.at(i), []float64{float64(i / g.Cols), float64(i % g.Cols)})
	}
	return Clouds{points, points}
}

func tabulate(g Geometry) Costs {
	e := must(g.measure())
	m := newMatrix(e.sources, e.targets)
	for i := range m.Data {
		m.Data[i] = g.cost(i/m.Cols, i%m.Cols)
	}
	return Costs(m)
}

func near(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %.12g, want %.12g", name, got, want)
	}
}

// everyCall runs each solver on one problem, and returns their errors.
func everyCall(ctx context.Context, g Geometry, a, b []float64, o Options) map[string]error {
	errs := map[string]error{}
	_, errs["Exact"] = Exact(ctx, g, a, b, 1)
	_, errs["Sinkhorn"] = Sinkhorn(ctx, g, a, b, o)
	_, _, errs["Distance"] = Distance(ctx, g, a, b, o)
	_, _, errs["Divergence"] = Divergence(ctx, g, a, b, o)
	_, _, errs["Barycenter"] = Barycenter(ctx, g, [][]float64{a, b}, nil, o)
	return errs
}

func TestErrorsNameInvalidInput(t *testing.T) {
	pair, half, nan := Grid{1, 2}, []float64{0.5, 0.5}, math.NaN()
	line := Matrix{2, 1, []float64{0, 1}}
	for _, c := range []struct {
		g      Geometry
		b      []float64
		o      Options
		cause  string
		exempt string
	}{
		{pair, []float64{1.5, -0.5}, Options{Gamma: 1}, "-0.5 at index 1", ""},
		{pair, []float64{nan, 1}, Options{Gamma: 1}, "NaN at index 0", ""},
		{pair, []float64{1, math.Inf(1)}, Options{Gamma: 1}, "+Inf at index 1", ""},
		{pair, []float64{0, 0}, Options{Gamma: 1}, "sums to 0", ""},
		{pair, []float64{1}, Options{Gamma: 1}, "has 1 elements", ""},
		{pair, []float64{1, 1}, Options{Gamma: 1}, "masses 1 and 2", "Barycenter Distance"},
		{pair, half, Options{}, "gamma is 0", "Exact Distance"},
		{pair, half, Options{Gamma: 1e-20}, "lost in rounding", "Exact"},
		{pair, half, Options{Gamma: 1e20}, "lost in rounding", "Exact Sinkhorn Barycenter"},
		{pair, half, Options{Gamma: 1, Reach: -1}, "reach", "Exact"},
		{pair, half, Options{Gamma: 1, Tolerance: nan}, "tolerance", "Exact"},
		{Grid{0, 2}, half, Options{Gamma: 1}, "grid is 0×2", ""},
		{Costs{2, 2, []float64{0, 1, nan, 0}}, half, Options{Gamma: 1}, "NaN in row 1, column 0", ""},
		{Costs{2, 2, half}, half, Options{Gamma: 1}, "2×2 and have 2", ""},
		{Costs{2, 2, []float64{0, 1, 2, 0}}, half, Options{Gamma: 1, Debiased: true}, "symmetric", "Exact Sinkhorn"},
		{Clouds{line, Matrix{1, 2, half}}, half, Options{Gamma: 1}, "1 coordinates and the second 2", ""},
	} {
		for name, err := range everyCall(t.Context(), c.g, half, c.b, c.o) {
			if strings.Contains(c.exempt, name) != (err == nil) || err != nil && (!errors.Is(err, ErrInput) || !strings.Contains(err.Error(), c.cause)) {
				t.Errorf("%s with %q: got %v", name, c.cause, err)
			}
		}
	}
	if _, _, err := Distance(t.Context(), Costs{2, 2, []float64{-3, 1, 1, -3}}, half, half, Options{}); !errors.Is(err, ErrInput) {
		t.Errorf("W₂ under negative costs: got %v", err)
	}
	for _, weights := range [][]float64{{1}, {1, -1}, {0, 0}, {1, nan}} {
		if _, _, err := Barycenter(t.Context(), pair, [][]float64{half, half}, weights, Options{Gamma: 1}); !errors.Is(err, ErrInput) {
			t.Errorf("weights %v: got %v", weights, err)
		}
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	g := Grid{12, 12}
	for _, iterations := range []int{0, 5} {
		for name, err := range everyCall(ctx, g, gaussian(g, 3, 3, 4), gaussian(g, 8, 8, 4), Options{Gamma: 1, Iterations: iterations}) {
			if !errors.Is(err, context.Canceled) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}

func TestThreadsDoNotChangeResults(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	grid, clouds := Grid{110, 130}, Clouds{scatter(r, 600, 2), scatter(r, 600, 2)}
	images, masses := [][]float64{patchy(r, 110*130), patchy(r, 110*130)}, [][]float64{patchy(r, 600), patchy(r, 600)}
	results := func(threads int) []float64 {
		plain, _, _ := Barycenter(t.Context(), grid, images, nil, Options{Gamma: 9, MaxIterations: 2, Threads: threads})
		logs, _, _ := Barycenter(t.Context(), grid, images, nil, Options{Gamma: 2, Iterations: 1, LogDomain: true, Threads: threads})
		entropic := must(Sinkhorn(t.Context(), clouds, masses[0], masses[1], Options{Gamma: 1, Threads: threads}))
		return slices.Concat(plain, logs, entropic.G, must(Exact(t.Context(), clouds, masses[0], masses[1], threads)).G)
	}
	if one := results(1); len(one) != 2*110*130+1200 || !slices.Equal(one, results(3)) {
		t.Error("one thread and three differ")
	}
}
