package ot

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
)

func BenchmarkBarycenter(b *testing.B) {
	for _, c := range []struct{ side, gamma float64 }{{44, 4}, {128, 30}, {128, 1}} {
		g, n := Grid{int(c.side), int(c.side)}, c.side
		images := [][]float64{gaussian(g, 0.35*n, 0.3*n, n*n/200), gaussian(g, 0.6*n, 0.65*n, n*n/100)}
		for _, image := range images {
			linalg.AddScalar(image, 1e-6*slices.Max(image), image)
		}
		for _, iterations := range []int{100, 0} {
			b.Run(fmt.Sprintf("%g/gamma=%g/iterations=%d", n, c.gamma, iterations), func(b *testing.B) {
				for b.Loop() {
					if _, _, err := Barycenter(b.Context(), g, images, nil, Options{Gamma: c.gamma, Iterations: iterations, Threads: 1}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkDense(b *testing.B) {
	for _, n := range []int{1000, 4000} {
		r := rand.New(rand.NewPCG(1, 1))
		costs, masses := tabulate(Clouds{scatter(r, n, 2), scatter(r, n, 2)}), slices.Repeat([]float64{1}, n)
		for _, iterations := range []int{1, 101} {
			b.Run(fmt.Sprintf("%d/iterations=%d", n, iterations), func(b *testing.B) {
				for b.Loop() {
					must(Sinkhorn(b.Context(), costs, masses, masses, Options{Gamma: 1, Iterations: iterations, Threads: 1}))
				}
			})
		}
		b.Run(fmt.Sprint(n, "/exact"), func(b *testing.B) {
			for b.Loop() {
				must(Exact(b.Context(), costs, masses, masses, 1))
			}
		})
	}
}
