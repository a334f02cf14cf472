package spectral

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
)

func TestTAndWavelengthAreInverses(t *testing.T) {
	for _, warp := range []float64{-1.5, 0, 1} {
		b := Band{550, 900, warp}
		if b.T(550) != 0 || !(math.Abs(b.T(900)-1) <= 1e-12) || !(math.Abs(b.WavelengthNM(b.T(640))-640) <= 1e-9) {
			t.Errorf("warp %g: t(640) = %g", warp, b.T(640))
		}
	}
	if got := (Band{500, 1000, -1}).T(750); !(math.Abs(got-2.0/3) <= 1e-12) {
		t.Errorf("t is not linear in 1/λ: %g", got)
	}
}

func TestResampleKeepsAPolynomial(t *testing.T) {
	p := func(t float64) float64 { return 2 - t + 3*t*t }
	weights := Resample(3, 5)
	for i, knot := range Knots(5) {
		if got := linalg.Dot(weights.Row(i), []float64{p(0), p(0.5), p(1)}); !(math.Abs(got-p(knot)) <= 1e-12) {
			t.Errorf("at %g: got %g, want %g", knot, got, p(knot))
		}
	}
}

func TestGaussIntegratesItsOwnSpectrumAndOthers(t *testing.T) {
	x, own, other := make([]float64, 40), make([]float64, 40), make([]float64, 40)
	for i := range x {
		x[i], own[i], other[i] = float64(i)/39-0.5, float64(i+1)/820, 1.0/40
	}
	rule := Gauss(x, own, 4)
	for _, c := range []struct {
		shares []float64
		degree float64
	}{{own, 7}, {other, 3}} {
		got, want := 0.0, 0.0
		for i := range x {
			want += c.shares[i] * math.Pow(1+x[i], c.degree)
		}
		for d, polynomial := range rule.Polynomials {
			for v, node := range rule.Nodes {
				got += linalg.Dot(polynomial, c.shares) * rule.Weights.At(d, v) * math.Pow(1+node, c.degree)
			}
		}
		if !(math.Abs(got-want) <= 1e-10) {
			t.Errorf("degree %g: got %g, want %g", c.degree, got, want)
		}
	}
	if nodes := Gauss([]float64{0, 1, 2}, []float64{0.5, 0, 0.5}, 6).Nodes; len(nodes) != 2 {
		t.Errorf("a spectrum of two lines has the nodes %g", nodes)
	}
}

const side = 20

func spot(x float64) []float32 {
	image := make([]float32, side*side)
	for i := range image {
		dx, dy := float64(i%side)-9.5-x, float64(i/side)-9.5
		image[i] = float32(math.Exp(-(dx*dx+dy*dy)/8) + 1e-5)
	}
	linalg.Scale(image, 1/linalg.Sum(image), image)
	return image
}

func TestTransportInterpolatesShift(t *testing.T) {
	miss := map[string]float32{}
	for _, name := range []string{Barycenter, Unbalanced, Dilation} {
		p, err := NewInterpolator(Settings{Name: name, Gamma: 1, Iterations: 100, Reach: 2}, 2, side)
		if err != nil {
			t.Fatal(err)
		}
		planes, weights, middle := make([]float32, p.Planes()*side*side), make([]float64, p.Planes()), spot(0)
		p.Forward(planes, slices.Concat(spot(-1), spot(1)))
		Lagrange(weights, Knots(p.Planes()), 0.5)
		for i, weight := range weights {
			linalg.Axpy(middle, float32(-weight), planes[i*side*side:][:side*side])
		}
		miss[name] = linalg.Dot(middle, middle)
	}
	if !(100*miss[Barycenter] < miss[Dilation] && miss[Barycenter] < miss[Unbalanced] && miss[Unbalanced] < miss[Dilation]) {
		t.Errorf("squared errors: %v", miss)
	}
}

func TestTransportAdjointMatchesCentralDifferences(t *testing.T) {
	r, atoms := rand.New(rand.NewPCG(3, 4)), slices.Concat(spot(-1), spot(0.3), spot(1))
	p, err := NewInterpolator(Settings{Name: Barycenter, Gamma: 0.3, Iterations: 5}, 3, side)
	if err != nil {
		t.Fatal(err)
	}
	probe, direction := make([]float32, 5*side*side), slices.Clone(atoms)
	for i := range probe {
		probe[i] = float32(r.NormFloat64())
		direction[i%len(atoms)] = atoms[i%len(atoms)] * float32(r.NormFloat64())
	}
	value := func(step float32) float64 {
		moved, planes := slices.Clone(atoms), make([]float32, len(probe))
		linalg.Axpy(moved, step, direction)
		p.Forward(planes, moved)
		return float64(linalg.Dot(planes, probe))
	}
	value(0)
	gradient := make([]float32, len(atoms))
	p.Adjoint(gradient, probe)
	got := float64(linalg.Dot(gradient, direction))
	for _, step := range []float32{0.02, 0.005} {
		if want := (value(step) - value(-step)) / float64(2*step); !(math.Abs(got-want) <= 2e-3*math.Abs(want)) {
			t.Errorf("step %g: the adjoint gives %g, differences %g", step, got, want)
		}
	}
	if atoms[7] = -1; !math.IsNaN(value(0)) {
		t.Error("a negative atom gave planes")
	}
}
