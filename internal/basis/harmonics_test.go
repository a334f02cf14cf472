package basis

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/linalg"
)

var corners = []Point{{100, 50}, {4100, 50}, {100, 2050}, {4100, 2050}}

func TestHarmonicsAreOrthonormalOverTheLandmarks(t *testing.T) {
	b := NewHarmonics(corners, 28)
	values, gram := b.At(b.Landmarks), linalg.NewMat[float64](28, 28)
	linalg.Gram(gram, values)
	for i, got := range gram.Data {
		want := 0.0
		if i/28 == i%28 {
			want = 1
		}
		if got /= float64(values.Rows); !(math.Abs(got-want) <= 1e-6) {
			t.Fatalf("product %d, %d is %g", i/28, i%28, got)
		}
	}
}

func TestAFinerBasisExpressesACoarserOneAndHasMoreHarmonics(t *testing.T) {
	coarse := NewHarmonics(corners, 120)
	finer := coarse.Refine(0.65, 120)
	if finer.Len() <= coarse.Len() {
		t.Errorf("%d harmonics, from %d", finer.Len(), coarse.Len())
	}
	smooth, points := NewHarmonics(corners, 10), []Point{{777, 333}, {4000, 2000}}
	got, want := linalg.NewMat[float64](2, 10), smooth.At(points)
	linalg.MulTB(got, finer.At(points), finer.Project(smooth, finer.Len()))
	for i := range got.Data {
		if !(math.Abs(got.Data[i]-want.Data[i]) <= 1e-3) {
			t.Errorf("value %d is %g, not %g", i, got.Data[i], want.Data[i])
		}
	}
}

func TestHarmonicsStayBoundedWhereverTheStarsAre(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		coordinate, squash := rapid.Float64Range(-1e4, 1e4), rapid.SampledFrom([]float64{0, 1e-3, 1}).Draw(t, "squash")
		stars := make([]Point, rapid.IntRange(1, 20).Draw(t, "stars"))
		for i := range stars {
			stars[i] = Point{coordinate.Draw(t, "x"), squash * coordinate.Draw(t, "y")}
		}
		b := NewHarmonics(stars, rapid.IntRange(1, 30).Draw(t, "count"))
		values := b.At(append(b.GridPoints(9), Point{-1e9, 1e9}))
		if lo, hi := slices.Min(values.Data), slices.Max(values.Data); !(max(-lo, hi) < 20) || values.At(81, 0) != 1 {
			t.Fatalf("the harmonics run from %g to %g", lo, hi)
		}
	})
}
