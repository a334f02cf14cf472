package deblend

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

const (
	side     = 25
	sigmaPx  = 1.3
	starFlux = 5000
)

var testGrid = forward.NewFourierGrid(side/2+1, 0.6)

func evaluateGaussian(i int, x, y, sigma float64) float64 {
	return math.Exp(-(square(float64(i%side-side/2)-x)+square(float64(i/side-side/2)-y))/(2*sigma*sigma)) / (2 * math.Pi * sigma * sigma)
}

// newTestStamp returns a Gaussian star on a sky of 3 with unit noise, and a copy of its pixels.
func newTestStamp(random *rand.Rand) (Stamp, []float32) {
	stamp := Stamp{Weight: slices.Repeat([]float32{1}, side*side), PSF: testGrid.Matrix(make([]float32, testGrid.Len())), Noise: Noise{Sky: 1, Core: 1e-5, Neighbour: 4e-4}}
	for i := range side * side {
		stamp.Pixels = append(stamp.Pixels, float32(3+starFlux*evaluateGaussian(i, 0.2, -0.3, sigmaPx)+random.NormFloat64()))
	}
	for y := range testGrid.Size / 2 { // the Gaussian's transform; its sine terms are 0
		for x := range testGrid.Size / 2 {
			frequency := math.Hypot(float64(x)+0.5, float64(y)+0.5) / testGrid.PeriodPx
			stamp.PSF.Set(y, x, float32(math.Exp(-2*square(math.Pi*sigmaPx*frequency))))
		}
	}
	return stamp, slices.Clone(stamp.Pixels)
}

func addGaussian(stamp Stamp, flux, x, y, sigma float64) {
	for i := range stamp.Pixels {
		stamp.Pixels[i] += float32(flux * evaluateGaussian(i, x, y, sigma))
	}
}

func subtractTwice(stamp Stamp, listed [][2]float32) Result {
	solver, first := NewSolver(testGrid, side, side, 2.3548*sigmaPx), stamp
	first.Pixels, first.Weight = slices.Clone(stamp.Pixels), slices.Clone(stamp.Weight)
	return solver.Subtract(stamp, solver.Subtract(first, solver.ListSources([2]float64{}, listed)).Sources)
}

// measureError returns the weighted mean square of the difference from the expected pixels.
func measureError(stamp Stamp, expected []float32) float64 {
	sum := 0.0
	for i, pixel := range stamp.Pixels {
		sum += square(float64(pixel-expected[i])) * float64(stamp.Weight[i])
	}
	return sum / float64(len(expected))
}

func TestRandomNeighboursAreSubtracted(t *testing.T) {
	for seed := range uint64(40) {
		random, isListed := rand.New(rand.NewPCG(seed, 1)), seed%2 == 0
		stamp, expected := newTestStamp(random)
		var listed [][2]float32
		for j := range 5 { // in separate sectors, up to 2 pixels beyond the stamp
			radius := 4.5 + 10*random.Float64()
			sin, cos := math.Sincos(2 * math.Pi * (float64(j) + 0.3*random.Float64()) / 5)
			addGaussian(stamp, 100*math.Pow(100, random.Float64()), radius*cos, radius*sin, sigmaPx)
			if isListed {
				listed = append(listed, [2]float32{float32(radius*cos + 0.2*random.NormFloat64()), float32(radius * sin)})
			}
		}
		for i := range stamp.Pixels {
			stamp.Pixels[i] += 0.2 * float32(i%side-side/2)
		}
		result := subtractTwice(stamp, listed)
		if got := measureError(stamp, expected); !(got < 0.2 && math.Abs(result.Sources[0].Flux/starFlux-1) < 0.01) || !result.IsBlended() {
			t.Errorf("seed %d: the mean square error is %.2f of the noise, and the sources are %v", seed, got, result.Sources)
		}
		if kept := linalg.Sum(stamp.Weight) / (side * side); !(kept > 0.9) {
			t.Errorf("seed %d: %.2f of the weight is kept", seed, kept)
		}
	}
}

func TestIsolatedStarsHaveNoNeighbours(t *testing.T) {
	detectionCount := 0
	for seed := range uint64(100) {
		stamp, expected := newTestStamp(rand.New(rand.NewPCG(seed, 2)))
		result := subtractTwice(stamp, [][2]float32{{0.01, 0}}) // a duplicate row
		detectionCount += len(result.Sources) - 1
		if got := measureError(stamp, expected); !(got < 0.06) || result.IsBlended() || slices.Contains(stamp.Weight, 0) {
			t.Errorf("seed %d: the mean square error is %.2f, and the sources are %v", seed, got, result.Sources)
		}
	}
	if detectionCount > 3 {
		t.Errorf("%d false detections in 100 stamps", detectionCount)
	}
}

func TestOnlyPointSourcesAreUnmasked(t *testing.T) {
	stamp, expected := newTestStamp(rand.New(rand.NewPCG(1, 3)))
	addGaussian(stamp, 2000, -7, 6, sigmaPx)
	addGaussian(stamp, 2000, 7, -6, 0.5) // a cosmic ray
	addGaussian(stamp, 3000, 7, 7, 1.7)  // a galaxy
	stamp.Mask = make([]bool, side*side)
	for i, pixel := range stamp.Pixels {
		stamp.Mask[i] = pixel > expected[i]+2
	}
	subtractTwice(stamp, nil)
	getWeight := func(x, y int) float32 { return stamp.Weight[(side/2+y)*side+side/2+x] }
	if !(getWeight(-7, 6) > 0 && getWeight(0, 0) > 0.99) || getWeight(7, -6) != 0 || getWeight(7, 7) != 0 {
		t.Errorf("the weights are %v at the neighbour, %v at the star, %v at the cosmic ray and %v at the galaxy",
			getWeight(-7, 6), getWeight(0, 0), getWeight(7, -6), getWeight(7, 7))
	}
}

// newBlendedStamp returns a stamp with one neighbour, the solver's result for a copy of it, and the pixels without the neighbour.
func newBlendedStamp(solver *Solver) (Stamp, Result, []float32) {
	stamp, expected := newTestStamp(rand.New(rand.NewPCG(1, 6)))
	addGaussian(stamp, 3000, -6, 5, sigmaPx)
	copied := stamp
	copied.Pixels, copied.Weight = slices.Clone(stamp.Pixels), slices.Clone(stamp.Weight)
	return stamp, solver.Subtract(copied, solver.ListSources([2]float64{}, nil)), expected
}

func TestSubtractFixedRefitsFluxes(t *testing.T) {
	solver := NewSolver(testGrid, side, side, 2.3548*sigmaPx)
	stamp, result, expected := newBlendedStamp(solver)
	result.Sources[1].Flux *= 0.8
	solver.SubtractFixed(stamp, result.Sources)
	if got := measureError(stamp, expected); !(got < 0.1) || slices.Contains(stamp.Weight, 0) {
		t.Errorf("the mean square error is %.2f of the noise, and the weights are %v", got, stamp.Weight)
	}
}

func TestIsOutdatedByShapeAndNotByScale(t *testing.T) {
	solver := NewSolver(testGrid, side, side, 2.3548*sigmaPx)
	stamp, result, _ := newBlendedStamp(solver)
	linalg.Scale(stamp.PSF.Data, 1.1, stamp.PSF.Data)
	if solver.IsOutdated(result, stamp) {
		t.Error("a change of the PSF's scale outdates the result")
	}
	linalg.Prod(stamp.PSF.Data, stamp.PSF.Data, stamp.PSF.Data) // √2 times as wide
	if !solver.IsOutdated(result, stamp) {
		t.Error("a change of the PSF's width does not outdate the result")
	}
}

func TestHasNeighbourIgnoresPSFError(t *testing.T) {
	solver := NewSolver(testGrid, side, side, 2.3548*sigmaPx)
	blended, _, _ := newBlendedStamp(solver)
	lopsided, _ := newTestStamp(rand.New(rand.NewPCG(1, 7)))
	addGaussian(lopsided, 0.1*starFlux, 3.3, 0, sigmaPx)
	start := solver.ListSources([2]float64{}, nil)
	if hasNeighbour, hasLobe := solver.HasNeighbour(blended, start), solver.HasNeighbour(lopsided, start); !hasNeighbour || hasLobe {
		t.Errorf("got %t for a neighbour and %t for a lobe of the PSF", hasNeighbour, hasLobe)
	}
}

func TestStampWithoutWeightStaysFinite(t *testing.T) {
	stamp, expected := newTestStamp(rand.New(rand.NewPCG(1, 4)))
	clear(stamp.Weight)
	subtractTwice(stamp, [][2]float32{{5, 5}, {1e30, 0}})
	if !slices.Equal(stamp.Pixels, expected) || linalg.Sum(stamp.Weight) != 0 {
		t.Errorf("got the pixels %v and the weights %v", stamp.Pixels, stamp.Weight)
	}
}

func TestEstimateNoiseIgnoresSources(t *testing.T) {
	stamp, _ := newTestStamp(rand.New(rand.NewPCG(1, 5)))
	addGaussian(stamp, 20000, 5, 5, 10)
	stamp.Pixels[3] = float32(math.NaN())
	if got := EstimateNoise(stamp.Pixels, side); !(got > 0.85 && got < 1.4) {
		t.Errorf("got %v, expected 1, or a little more from the core of the star", got)
	}
}
