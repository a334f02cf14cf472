package robust

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQuantilesInterpolate(t *testing.T) {
	for fraction, want := range map[float64]float32{0: 1, 0.25: 1.75, 0.5: 3, 1: 8} {
		if got := Quantile([]float32{8, 1, 4, 2}, fraction); got != want {
			t.Errorf("quantile %g is %g, want %g", fraction, got, want)
		}
	}
	if got := Median([]float64{math.Inf(1), 1, 2}); got != 2 || !math.IsNaN(Median[float64](nil)) {
		t.Errorf("got %g beside infinity, and %g of nothing", got, Median[float64](nil))
	}
}

func TestQuantileMatchesSortedOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		values, levelCount := make([]float64, 2+random.IntN(300)), 1<<random.IntN(12)
		for i := range values {
			values[i] = math.Log(float64(random.IntN(levelCount) - 1)) // with duplicates, NaN and −∞
		}
		sorted, rank := slices.Sorted(slices.Values(values)), random.IntN(len(values)-1)
		expected := 0.5*sorted[rank] + 0.5*sorted[rank+1]
		got := Quantile(values, (float64(rank)+0.5)/float64(len(values)-1))
		if cmp.Compare(got, expected) != 0 && !(math.Abs(got-expected) < 1e-9) {
			t.Fatalf("got %g at rank %d.5 of %v", got, rank, sorted)
		}
	}
}

func TestScatterIgnoresOutliers(t *testing.T) {
	values := []float64{-1e9, 1e9}
	for i := range 999 {
		values = append(values, 5+2*math.Sqrt2*math.Erfinv(float64(i+1)/500-1))
	}
	if median, sigma := Scatter(values); median != 5 || !(math.Abs(sigma-2) <= 0.01) {
		t.Errorf("got %g ± %g, want 5 ± 2", median, sigma)
	}
}
