package ot_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lambdarca/lrca/ot"
)

func ExampleExact() {
	// Two depots supply three shops.
	costs := ot.Costs{Rows: 2, Cols: 3, Data: []float64{1, 2, 5, 4, 3, 1}}
	best, err := ot.Exact(context.Background(), costs, []float64{30, 20}, []float64{10, 25, 15}, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(best.Cost, best.Plan)
	// Output: 80 [{0 0 10} {0 1 20} {1 1 5} {1 2 15}]
}

func ExampleSinkhorn() {
	clouds := ot.Clouds{
		From: ot.Matrix{Rows: 2, Cols: 2, Data: []float64{0, 0, 1, 0}},
		To:   ot.Matrix{Rows: 2, Cols: 2, Data: []float64{0, 1, 1, 1}},
	}
	half := []float64{0.5, 0.5}
	result, err := ot.Sinkhorn(context.Background(), clouds, half, half, ot.Options{Gamma: 0.5})
	if err != nil {
		log.Fatal(err)
	}
	plan := make([]float64, 4)
	cost, err := result.Plan(plan)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f %.3f %t\n", cost, plan, result.Converged)
	// Output: 1.119 [0.440 0.060 0.060 0.440] true
}

func ExampleDivergence() {
	a, b := []float64{1, 2, 0, 0, 0}, []float64{0, 0, 0, 1, 2}
	value, _, err := ot.Divergence(context.Background(), ot.Grid{Rows: 1, Cols: 5}, a, b, ot.Options{Gamma: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.4f\n", value) // a mass of 3, moved by 3 pixels
	// Output: 27.0000
}

func ExampleBarycenter() {
	images := [][]float64{{0, 1, 0, 0, 0, 0, 0}, {0, 0, 0, 0, 0, 1, 0}}
	image, convergence, err := ot.Barycenter(context.Background(), ot.Grid{Rows: 1, Cols: 7}, images, []float64{0.25, 0.75}, ot.Options{Gamma: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f %t\n", image, convergence.Converged)
	// Output: [0.00 0.00 0.01 0.21 0.56 0.21 0.01] true
}

func ExampleClouds_Interpolate() {
	clouds := ot.Clouds{
		From: ot.Matrix{Rows: 2, Cols: 1, Data: []float64{0, 1}},
		To:   ot.Matrix{Rows: 2, Cols: 1, Data: []float64{9, 4}},
	}
	best, err := ot.Exact(context.Background(), clouds, []float64{1, 1}, []float64{1, 1}, 0)
	if err != nil {
		log.Fatal(err)
	}
	halfway, err := clouds.Interpolate(best.Plan, 0.5)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(halfway.Data)
	// Output: [2 5]
}

func ExampleUnrolled() {
	u, err := ot.NewUnrolled(ot.Grid{Rows: 1, Cols: 3}, []float64{0.5, 0.5}, ot.Options{Gamma: 0.5, Iterations: 5, Debiased: true})
	if err != nil {
		log.Fatal(err)
	}
	images, result, gradient := []float32{0.8, 0.1, 0.1, 0.1, 0.1, 0.8}, make([]float32, 3), make([]float32, 6)
	if err := u.Forward(result, images); err != nil {
		log.Fatal(err)
	}
	u.Adjoint(gradient, []float32{1, 1, 1}) // of the result's mass, the mean of the images'
	fmt.Printf("%.2f\n", gradient)
	// Output: [0.50 0.50 0.50 0.50 0.50 0.50]
}
