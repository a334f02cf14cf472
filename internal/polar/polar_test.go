package polar

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/lambdarca/lrca/internal/linalg"
)

func TestBesselMatchesTheStandardLibrary(t *testing.T) {
	z := []float64{1e-6, 1e-3, 0.3, 0.31, 7, 61.2, 290}
	values := linalg.NewMat[float64](200, len(z))
	for _, count := range []int{3, len(z)} {
		Bessel(values.View(0, 0, values.Rows, count), z[:count])
		for n := range values.Rows {
			for i, got := range values.Row(n)[:count] {
				if expected := math.Jn(n, z[i]); !(math.Abs(got-expected) < 1e-13) {
					t.Fatalf("J_%d(%g) = %g, not %g", n, z[i], got, expected)
				}
			}
		}
	}
}

func TestSpectraAreTheRingsHankelTransforms(t *testing.T) {
	frequencies, widths, rings := make([]float64, 80), make([]float64, 80), make([]float32, 50)
	quad.Legendre{}.FixedLocations(frequencies, widths, 0, 1)
	spectra := linalg.NewMat[float64](12, 80)
	for _, m := range []int{0, 1, 6, 25} {
		Spectra(spectra, m, frequencies, widths)
		for _, z := range []float64{2, 17.5, 44} {
			evaluateRings(linalg.AsMat(rings, len(rings), 1), []float64{z})
			for k := range spectra.Rows {
				got := 0.0
				for i, rho := range frequencies {
					got += spectra.At(k, i) * math.Jn(m, z*rho) * rho
				}
				if want := float64(rings[m+2*k]); !(math.Abs(got-want) <= 1e-6) {
					t.Fatalf("order %d, ring %d at z = %g: %g, not %g", m, k, z, got, want)
				}
			}
		}
	}
}

func TestGridSamplesEachFunctionInItsOwnImage(t *testing.T) {
	shape := Shape{Fields: 10, Planes: 2, Degree: 20, RoundDegree: 24}
	grid, frames, rings := NewGrid(shape, 12, 2), linalg.NewMat[float32](20, 144), make([]float32, 25)
	for m := range 6 {
		for phase := range Phases(m) {
			c := shape.New()
			c.Profile(m, phase, 9, 1)[2] = 1
			grid.Sample(frames, c)
			for i, got := range frames.Row(19) {
				x, y := float64(i%12)-5.5, float64(i/12)-5.5
				evaluateRings(linalg.AsMat(rings, len(rings), 1), []float64{math.Pi * math.Hypot(x, y)})
				if want := float64(rings[m+4]) * math.Cos(float64(m)*math.Atan2(y, x)-float64(phase)*math.Pi/2); !(math.Abs(float64(got)-want) <= 1e-6) {
					t.Fatalf("order %d, phase %d at %g, %g: %g, not %g", m, phase, x, y, got, want)
				}
			}
			if others := frames.Data[:19*144]; linalg.Dot(others, others) != 0 {
				t.Fatalf("order %d, phase %d reaches other images", m, phase)
			}
		}
	}
}

func TestGridHasItsAdjoint(t *testing.T) {
	r, shape := rand.New(rand.NewPCG(5, 6)), Shape{Fields: 11, Planes: 3, Degree: 15, RoundDegree: 22}
	grid, x, aty := NewGrid(shape, shape.Size(), 2), shape.New(), shape.New()
	y := linalg.NewMat[float32](33, grid.Size*grid.Size)
	for i := range x.Data {
		x.Data[i] = r.NormFloat64()
	}
	for i := range y.Data {
		y.Data[i] = float32(r.NormFloat64())
	}
	ax := y.Clone()
	grid.Sample(ax, x)
	grid.Adjoint(aty, y)
	if left, right := float64(linalg.Dot(ax.Data, y.Data)), linalg.Dot(x.Data, aty.Data); !(math.Abs(left-right) <= 1e-4*math.Abs(left)) {
		t.Errorf("⟨Ax, y⟩ = %g but ⟨x, Aᵀy⟩ = %g", left, right)
	}
}
