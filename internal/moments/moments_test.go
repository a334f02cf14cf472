package moments

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
)

func render(nx, ny int, shapes ...Shape) Image {
	pixels := make([]float32, nx*ny)
	for _, s := range shapes {
		det := s.Cxx*s.Cyy - s.Cxy*s.Cxy
		for i := range pixels {
			x, y := float64(i%nx-nx/2)-s.X, float64(i/nx-ny/2)-s.Y
			q := (s.Cyy*x*x - 2*s.Cxy*x*y + s.Cxx*y*y) / det
			pixels[i] += float32(s.Flux * math.Exp(-q/2) / (2 * math.Pi * math.Sqrt(det)))
		}
	}
	return Image{Pixels: pixels, Nx: nx}
}

func distance(a, b Shape) float64 {
	return max(math.Abs(a.Flux/b.Flux-1), math.Abs(a.X-b.X), math.Abs(a.Y-b.Y),
		max(math.Abs(a.Cxx-b.Cxx), math.Abs(a.Cxy-b.Cxy), math.Abs(a.Cyy-b.Cyy))/b.Size())
}

func TestGaussiansAreRecoveredThroughMasksAndWeights(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for trial := range 300 {
		variance := math.Pow(0.6+4*random.Float64(), 2)
		e1, e2 := 0.6*random.Float64()-0.3, 0.6*random.Float64()-0.3
		want := Shape{7, 2*random.Float64() - 1, 2*random.Float64() - 1, variance * (1 + e1), variance * e2, variance * (1 - e1)}
		image := render(20+trial%3, 17+trial%4, want)
		image.Weight = make([]float32, len(image.Pixels))
		for i := range image.Pixels {
			switch random.IntN(20) {
			case 0:
				image.Pixels[i] = float32(math.NaN())
			case 1:
				image.Pixels[i] = 1000 // with zero weight
			default:
				image.Weight[i] = 1 + random.Float32()
			}
		}
		got, err := Adaptive(image, Round(1.5))
		if err != nil || !(distance(got, want) <= 1e-4) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

// At the adaptive moments, the image's covariance under the weight is half the weight's.
func TestFitIsTheFixedPointOfAdaptiveMoments(t *testing.T) {
	image := render(63, 63, Shape{1, 0.4, -0.2, 4, 0.5, 5}, Shape{0.6, 1.5, 0, 40, -6, 25})
	got, err := Adaptive(image, Round(2))
	if err != nil {
		t.Fatal(err)
	}
	var sum, mx, xx, xy, yy float64
	for i, g := range render(63, 63, got).Pixels {
		x, y, w := float64(i%63-31)-got.X, float64(i/63-31)-got.Y, float64(g*image.Pixels[i])
		sum, mx, xx, xy, yy = sum+w, mx+w*x, xx+w*x*x, xy+w*x*y, yy+w*y*y
	}
	want := Shape{got.Flux, got.X + mx/sum, got.Y, 2 * xx / sum, 2 * xy / sum, 2 * yy / sum}
	if !(distance(got, want) <= 1e-5) {
		t.Errorf("got %+v, but its weight gives %+v", got, want)
	}
}

func TestAdaptiveFailsWithoutSource(t *testing.T) {
	masked := render(9, 9, Shape{Flux: math.NaN(), Cxx: 1, Cyy: 1})
	for _, image := range []Image{render(9, 9), render(9, 9, Shape{Flux: -1, Cxx: 2, Cyy: 2}), masked} {
		if shape, err := Adaptive(image, Round(1)); !errors.Is(err, ErrNoShape) {
			t.Errorf("got %+v, %v", shape, err)
		}
	}
}

func TestTransformRotatesEllipticityByTwiceTheAngle(t *testing.T) {
	const scale, angle = 0.2, 0.3
	sin, cos := math.Sincos(angle)
	sky := Shape{1, 1, 0, 3, 0, 1}.Transform([2][2]float64{{scale * cos, -scale * sin}, {scale * sin, scale * cos}})
	e1, e2 := sky.Ellipticity()
	if !(math.Hypot(e1-0.5*math.Cos(2*angle), e2-0.5*math.Sin(2*angle)) <= 1e-12) ||
		!(math.Abs(sky.Size()-4*scale*scale) <= 1e-12) || !(math.Abs(sky.Y-scale*sin) <= 1e-12) {
		t.Errorf("got %+v", sky)
	}
	if got := Round(2).FWHM(); !(math.Abs(got-4.70964) <= 1e-5) {
		t.Errorf("FWHM = %v", got)
	}
}

func TestNoiseMatchesTheScatterOfNoisyImages(t *testing.T) {
	clean := render(15, 15, Shape{2e4, 0.3, -0.2, 0.7, 0.2, 0.5}, Shape{2e4, 0, 0, 6, 0, 6})
	variance := make([]float32, len(clean.Pixels))
	for i, value := range clean.Pixels {
		variance[i] = 100 + value
	}
	shape, _ := Adaptive(clean, Round(1))
	want, err := NoiseOf(clean, variance, shape)
	if err != nil {
		t.Fatal(err)
	}
	const trials = 2000
	random, noisy := rand.New(rand.NewPCG(2, 2)), render(15, 15)
	e1, e2 := shape.Ellipticity()
	var got Noise
	for range trials {
		for i, value := range clean.Pixels {
			noisy.Pixels[i] = value + float32(random.NormFloat64()*math.Sqrt(float64(variance[i])))
		}
		s, _ := Adaptive(noisy, shape)
		f1, f2 := s.Ellipticity()
		got.Size = math.Hypot(got.Size, (s.Size()/shape.Size()-1)/math.Sqrt(trials))
		got.Ellipticity = math.Hypot(got.Ellipticity, math.Hypot(f1-e1, f2-e2)/math.Sqrt(2*trials))
	}
	if !(math.Abs(got.Size/want.Size-1) <= 0.05) || !(math.Abs(got.Ellipticity/want.Ellipticity-1) <= 0.05) {
		t.Errorf("the scatter is %+v, but %+v was predicted", got, want)
	}
}

func BenchmarkAdaptive(b *testing.B) {
	image := render(32, 32, Shape{1, 0.4, -0.2, 0.6, 0.05, 0.5}, Shape{0.3, 0, 0, 6, 0, 6})
	for b.Loop() {
		if _, err := Adaptive(image, Round(1)); err != nil {
			b.Fatal(err)
		}
	}
}
