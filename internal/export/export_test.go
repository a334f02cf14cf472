package export

import (
	"math"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// newAnalyticSource returns a source of surface brightness f, per squared pixel, that is zero beyond 12 pixels.
func newAnalyticSource(f func(p Point, x, y float64) float64) *Source {
	return &Source{Min: Point{0.5, 0.5, -1}, Max: Point{2048.5, 4096.5, 3}, CoverPx: 12, ExtentPx: 12, FWHMPx: 3.6,
		Draw: func(dst []float32, points []Point, s Sampling) error {
			for i := range dst {
				x, y := float64(i%s.Size-s.Size/2)/s.Oversample-s.OffsetPx, float64(i/s.Size%s.Size-s.Size/2)/s.Oversample-s.OffsetPx
				dst[i] = 0
				if math.Hypot(x, y) < 12 {
					dst[i] = float32(f(points[i/(s.Size*s.Size)], x, y) / (s.Oversample * s.Oversample))
				}
			}
			return nil
		}}
}

func computeGaussian(x, y float64) float64 { return math.Exp(-(x-0.7)*(x-0.7)/4 - y*y/6) }

func TestPolynomialRecoversDegrees(t *testing.T) {
	s := newAnalyticSource(func(p Point, x, y float64) float64 {
		return computeGaussian(x, y) * (1 + 1e-11*p[0]*p[1]*p[1]*x + 0.01*p[2]*p[2]*y)
	})
	p := &polynomial{source: s, scale: Point{1, 1, 1}, draw: func(dst []float32, points []Point, size int) error {
		return s.Draw(dst, points, Sampling{size, 1, 0})
	}}
	if err := p.chooseDegrees(7, 6, 1e-4); err != nil || p.degree != 3 || p.colourDegree != 2 {
		t.Fatalf("degree %d, colour degree %d, error %v", p.degree, p.colourDegree, err)
	}
	if err := p.fit(listTerms(3, 2), 7); err != nil {
		t.Fatal(err)
	}
	if maxError, err := p.measureError(7); err != nil || !(maxError < 1e-5) {
		t.Errorf("relative error %g, %v", maxError, err)
	}
}

func TestDrawOnSkyFollowsJacobian(t *testing.T) {
	const size, step = 15, 0.15
	s, jacobian := newAnalyticSource(func(_ Point, x, y float64) float64 { return computeGaussian(x, y) }), wcs.Matrix{{-0.17, 0.1}, {0.12, 0.18}}
	s.Jacobian = func(_, _ float64) wcs.Matrix { return jacobian }
	got, want := make([]float32, size*size), make([]float64, size*size)
	if err := drawOnSky(got, s, []Point{{}}, size, step, 1); err != nil {
		t.Fatal(err)
	}
	for i := range want {
		x, y := wcs.Apply(wcs.Inverse(jacobian), step*float64(i%size-size/2), step*float64(i/size-size/2))
		want[i] = computeGaussian(x, y) * step * step / math.Abs(wcs.Determinant(jacobian))
	}
	if e := computeRelativeError(want, got); !(e < 1e-4) {
		t.Errorf("relative error %g", e)
	}
}

func TestEstimateWingsOfTruncatedMoffat(t *testing.T) {
	const beta, radiusSquared, factor = 2.5, 8.0, 1.3
	for _, pedestal := range []float64{0, 5e-5} {
		s := newAnalyticSource(func(_ Point, x, y float64) float64 {
			return factor*(beta-1)/math.Pi/radiusSquared*math.Pow(1+(x*x+y*y)/radiusSquared, -beta) - pedestal
		})
		for i := range 20 {
			flux := 1e4 * float64(i+1)
			s.Stars = append(s.Stars, star.Record{Status: "used", Flux: flux, Sky: pedestal*flux + 0.1*math.Sin(2*float64(i))})
		}
		wings, err := EstimateWings(s)
		if e := math.Abs(wings.Scale*factor - 1); err != nil || !(e < 3e-3 && e < 2*wings.Error && wings.Beyond > 0.01) {
			t.Errorf("pedestal %g: got %+v, %v, want the scale %g", pedestal, wings, err, 1/factor)
		}
	}
}

func TestPickleValueEscapesText(t *testing.T) {
	if got := pickleValue("a\ncos\\u000a"); got != `Va\U0000000acos\U0000005cu000a`+"\n" || strings.Count(got, "\n") != 1 {
		t.Errorf("got %q", got)
	}
}
