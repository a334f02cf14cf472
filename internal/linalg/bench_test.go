package linalg

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func filled[T Float](r *rand.Rand, rows, cols int) Mat[T] { return random[T](r, rows, cols).Clone() }

// peak returns the GFLOP/s of multiply-adds on registers with the instructions in use.
func peak[T Float]() (best float64) {
	const rounds = 50000
	for range 20 {
		start := time.Now()
		flops := rounds * peakAsm(variant[T](), rounds)
		best = max(best, flops/float64(time.Since(start).Nanoseconds()))
	}
	return best
}

// rate times f and reports GFLOP/s and, on x86, their fraction of the processor's peak.
func rate[T Float](b *testing.B, name string, flops int, f func()) {
	b.Run(fmt.Sprintf("float%d/%s", 8*sizeOf[T](), name), func(b *testing.B) {
		for b.Loop() {
			f()
		}
		speed := float64(flops) * float64(b.N) / float64(b.Elapsed().Nanoseconds())
		if b.ReportMetric(speed, "GFLOP/s"); x86() {
			b.ReportMetric(100*speed/peak[T](), "%peak")
		}
	})
}

func BenchmarkProduct(b *testing.B) {
	benchmarkProduct[float32](b)
	benchmarkProduct[float64](b)
}

func benchmarkProduct[T Float](b *testing.B) {
	r := newRandom()
	for _, s := range [][3]int{{22, 22, 22}, {32, 70, 70}, {70, 70, 70}, {130, 130, 130}, {8, 4096, 50}, {16, 9216, 300},
		{32, 4096, 100}, {64, 9216, 300}, {8, 50, 4096}, {64, 300, 9216}, {300, 9216, 16}, {1000, 1000, 1000}} {
		m, n, k := s[0], s[1], s[2]
		dst, x, y := NewMat[T](m, n), filled[T](r, m, k), filled[T](r, k, n)
		name := fmt.Sprintf("%dx%dx%d", m, n, k)
		rate[T](b, "Mul/"+name, 2*m*n*k, func() { Mul(dst, x, y) })
		rate[T](b, "MulTA/"+name, 2*m*n*k, func() { MulTA(dst, AsMat(x.Data, k, m), y) })
		rate[T](b, "MulTB/"+name, 2*m*n*k, func() { MulTB(dst, x, AsMat(y.Data, n, k)) })
	}
}

func BenchmarkSymmetric(b *testing.B) {
	r := newRandom()
	for _, n := range []int{10, 40, 100, 400, 1500} {
		j, x := filled[float64](r, 2*n, n), filled[float64](r, n, 1)
		a, work := NewMat[float64](n, n), NewMat[float64](n, n)
		Gram(a, j)
		l := a.Clone()
		Cholesky(l)
		rate[float64](b, fmt.Sprint("Gram/", n), 2*n*n*n, func() { Gram(work, j) })
		rate[float64](b, fmt.Sprint("Cholesky/", n), n*n*n/3, func() { Copy(work, a); Cholesky(work) })
		rate[float64](b, fmt.Sprint("Solve/", n), 2*n*n, func() { Fill(x.Data, 1); CholeskySolve(l, x) })
		rate[float64](b, fmt.Sprint("InvertSPD/", n), n*n*n, func() { InvertSPD(work, a) })
	}
}

func BenchmarkLoops(b *testing.B) {
	for _, n := range []int{16, 2048} {
		x, y, dst := Make[float32](n), Make[float32](n), Make[float32](n)
		Fill(x, 0.7)
		for _, loop := range []struct {
			name string
			f    func()
		}{
			{"Axpy", func() { Axpy(dst, 1, y) }}, {"Dot", func() { Dot(x, y) }}, {"Exp", func() { Exp(dst, x) }},
			{"Log", func() { Log(dst, x) }}, {"Sincos", func() { Sincos(dst, y, x) }},
		} {
			b.Run(fmt.Sprint(loop.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					loop.f()
				}
			})
		}
	}
}
