package correlation

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/lambdarca/lrca/wcs"
)

// newPolarCap returns points within radiusDeg of the pole. Their first field is parallel across the cap, so it turns twice with RA.
func newPolarCap(count int, radiusDeg float64) []Point {
	random, points := rand.New(rand.NewPCG(1, 2)), make([]Point, count)
	for i := range points {
		ra := 2 * math.Pi * random.Float64()
		points[i] = Point{Direction: wcs.Towards(ra*180/math.Pi, 90-radiusDeg*math.Sqrt(random.Float64())), Weight: 1}
		points[i].Fields[0] = complex64(complex(math.Cos(2*ra), math.Sin(2*ra)))
	}
	return points
}

func TestSumPairsOfParallelFieldWithAnyThreadCount(t *testing.T) {
	for _, count := range []int{300, ExactPoints + 1} {
		tree, bins := NewTree(newPolarCap(count, 1)), Bins{Min: 1e-7, Max: 0.1, Count: 6}
		sums, err := SumPairs(t.Context(), tree, nil, bins, 1)
		if threaded, _ := SumPairs(t.Context(), tree, nil, bins, 4); err != nil || !reflect.DeepEqual(sums, threaded) {
			t.Fatalf("%d points: the sums depend on the threads, or %v", count, err)
		}
		pairs := 0.0
		for b, sum := range sums {
			pairs += sum.Pairs
			if got, _ := sum.Auto(0, 0, 1); sum.Pairs > 0 && !(math.Abs(got-1) <= 1e-6) {
				t.Errorf("%d points, bin %d: ξ₊ = %g, want 1", count, b, got)
			}
		}
		if want := float64(count * (count - 1) / 2); pairs != want {
			t.Errorf("%d points: %g pairs, want %g", count, pairs, want)
		}
	}
}

func BenchmarkSumPairs(b *testing.B) {
	const radPerArcmin = math.Pi / 10800
	for _, count := range []int{10_000, 100_000} { // one star to 7 square arcminutes
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			points := newPolarCap(count, math.Sqrt(float64(count)/1600))
			for b.Loop() {
				if _, err := SumPairs(b.Context(), NewTree(points), nil, Bins{0.5 * radPerArcmin, 250 * radPerArcmin, 20}, 1); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
