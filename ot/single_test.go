package ot

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/linalg"
)

// A tolerance below minSingleTolerance keeps every iteration in float64, and is the reference.
func TestSinglePrecisionMatchesDouble(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		g := Grid{1 + r.IntN(40), 1 + r.IntN(70)}
		var images [][]float64
		var weights []float64
		for range 1 + r.IntN(3) {
			image := gaussian(g, r.Float64()*float64(g.Rows), r.Float64()*float64(g.Cols), 4+40*r.Float64())
			switch r.IntN(3) {
			case 0:
				linalg.AddScalar(image, math.Pow(10, -60*r.Float64()), image)
			case 1:
				image = patchy(r, len(image))
			}
			linalg.Scale(image, math.Pow(10, 100*r.NormFloat64()/4), image)
			images = append(images, image)
			weights = append(weights, math.Pow(10, -2*r.Float64()))
		}
		o := Options{Gamma: math.Pow(10, 2.5*r.Float64()-0.5), Iterations: minSingleIterations + r.IntN(30)}
		got, _, err := Barycenter(t.Context(), g, images, weights, o)
		o.Tolerance = 1e-12
		want, _, wantErr := Barycenter(t.Context(), g, images, weights, o)
		if err != nil || wantErr != nil {
			t.Fatal(err, wantErr)
		}
		for i := range want {
			if !(math.Abs(got[i]-want[i]) <= 2e-5*want[i]+1e-250) {
				t.Fatalf("%v, %+v: pixel %d is %g, want %g", g, o, i, got[i], want[i])
			}
		}
	})
}

func TestSinglePrecisionCoversDistantImages(t *testing.T) {
	g, o := Grid{44, 44}, Options{Gamma: 4, Iterations: 60}
	images := [][]float64{gaussian(g, 15, 13, 9), gaussian(g, 26, 29, 19)}
	for _, image := range images {
		linalg.AddScalar(image, 1e-8, image)
	}
	s, p, err := newBarycenter(linalg.Heap, g, images, nil, o)
	if err != nil {
		t.Fatal(err)
	}
	p.workspace = linalg.AcquireWorkspace()
	s.prepare(s.options)
	count := 0
	for range 10 {
		count += p.skipAhead(t.Context(), o.Iterations-count)
	}
	if want := o.Iterations - finalDoubleIterations; count != want {
		t.Errorf("10 bursts did %d iterations in float32, want %d", count, want)
	}
}
