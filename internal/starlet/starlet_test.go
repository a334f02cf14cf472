package starlet

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/linalg"
)

func noise(random *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func TestAdjointAndNorm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nx, ny, scales := rapid.IntRange(1, 20).Draw(t, "nx"), rapid.IntRange(1, 20).Draw(t, "ny"), rapid.IntRange(1, 5).Draw(t, "scales")
		random, transform := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), New(nx, ny, scales)
		x, y := noise(random, nx*ny), noise(random, scales*nx*ny)
		forward, back := noise(random, len(y)), noise(random, len(x))
		transform.Forward(forward, x)
		transform.Adjoint(back, y)
		if a, b := linalg.Dot(forward, y), linalg.Dot(x, back); !(math.Abs(float64(a-b)) <= 1e-4) {
			t.Errorf("⟨Φx, y⟩ = %g, but ⟨x, Φᵀy⟩ = %g", a, b)
		}
		if !(linalg.Dot(forward, forward) <= linalg.Dot(x, x)) {
			t.Error("‖Φx‖ > ‖x‖")
		}
	})
}

func TestScalesSumToTheImageLessItsMean(t *testing.T) {
	const nx, ny, scales = 8, 4, 4 // enough to smooth this size flat
	image, coefficients := noise(rand.New(rand.NewPCG(1, 1)), nx*ny), make([]float32, scales*nx*ny)
	transform := New(nx, ny, scales)
	transform.Forward(coefficients, image)
	mean := linalg.Sum(image) / (nx * ny)
	for j := range scales {
		linalg.Axpy(image, -1, transform.scale(coefficients, j))
	}
	for _, rest := range image {
		if !(math.Abs(float64(rest-mean)) <= 1e-5) {
			t.Fatalf("%g is left, want %g", rest, mean)
		}
	}
	if allocations := testing.AllocsPerRun(5, func() { transform.Forward(coefficients, image); transform.Adjoint(image, coefficients) }); allocations > 0 {
		t.Errorf("%g allocations", allocations)
	}
}
