package optics

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/options"
)

func TestZernikesFollowNoll(t *testing.T) {
	const r, theta = 0.7, 0.4
	z := make([]float64, zernikeCount(maxOrder))
	evaluateZernikes(z, r*math.Cos(theta), r*math.Sin(theta))
	for j, want := range map[int]float64{
		2: 2 * r * math.Cos(theta), 4: math.Sqrt(3) * (2*r*r - 1), 5: math.Sqrt(6) * r * r * math.Sin(2*theta),
		7: math.Sqrt(8) * (3*r*r - 2) * r * math.Sin(theta), 10: math.Sqrt(8) * r * r * r * math.Cos(3*theta),
		11: math.Sqrt(5) * (6*r*r*r*r - 6*r*r + 1), 12: math.Sqrt(10) * (4*r*r - 3) * r * r * math.Cos(2*theta),
		22: math.Sqrt(7) * (((20*r*r-30)*r*r+12)*r*r - 1), 66: math.Sqrt(22) * math.Pow(r, 10) * math.Cos(10*theta),
	} {
		if !(math.Abs(z[j-1]-want) <= 1e-12) {
			t.Errorf("Z%d = %g, want %g", j, z[j-1], want)
		}
	}
}

func TestPropagateClearPupilMatchesAiry(t *testing.T) {
	const side, size, step, tiltNM, wavelengthNM = 80, 48, 0.5, 100, 800
	cells := must(LoadPupil(options.Pupil{DiameterM: 1})).tabulate(side, forward.Orientation{})
	pupil, field, wavefront := newComplexImage(nil, side), newComplexImage(nil, size), make([]float32, side*side)
	cells.computeWavefront(wavefront, []float32{tiltNM})
	cells.computeField(pupil, wavefront, wavelengthNM)
	propagate(field, pupil, newDFTMatrix(side, size, step))
	got, want, frame := make([]float32, size*size), make([]float32, size*size), forward.ModelGrid{Size: size}
	field.computeIntensity(got)
	for i := range want {
		// A tilt of c·Z2 moves the image by 4c/λ, in units of λ/D.
		r := math.Pi * math.Hypot(frame.Coordinate(i%size)*step-4.0*tiltNM/wavelengthNM, frame.Coordinate(i/size)*step)
		want[i] = float32(math.Pi / 4 * step * step * math.Pow(2*math.J1(r)/r, 2))
	}
	if d := distanceBetween(got, want); !(d <= 5e-3) {
		t.Errorf("off by %g", d)
	}
	linalg.Scale(got, linalg.Sum(want)/linalg.Sum(got), got)
	if d := distanceBetween(got, want); !(d <= 5e-4) {
		t.Errorf("the shape is off by %g", d)
	}
}

// newTestWorkspace returns an exposure of 15×15 pixels, and a wavefront of about 70 nm rms.
func newTestWorkspace(stars ...Star) (*opticalWorkspace, []float32) {
	p := &Problem{Pupil: strutted, PixelScaleArcsec: 0.1, Nx: 15, Ny: 15, WavelengthNM: []float64{600, 700, 850}, Stars: stars}
	random, coefficients := rand.New(rand.NewPCG(1, 2)), make([]float32, 20)
	for i := range coefficients {
		coefficients[i] = float32(15 * random.NormFloat64())
	}
	return p.newResidualEvaluator(meanSpectrum(p.WavelengthNM, stars), imageTuning.final).model.newWorkspace(p.Nx, p.Ny), coefficients
}

func (e *opticalWorkspace) stamp(s *Star, coefficients []float32, v instrument) []float32 {
	stamp := linalg.NewMat[float32](15, 15)
	e.computeIntensity(s, coefficients)
	e.applyResponse(e.newResponse(v))
	e.sampler.Apply(stamp, e.coefficients)
	return stamp.Data
}

func TestDerivativesMatchCentralDifferences(t *testing.T) {
	star, v := Star{SED: []float32{0.3, 0.5, 0.2}}, instrument{termDiffusion: 0.08, termTail: 0.2, termCouplingX: 0.01, termMagnification: -0.03}
	e, coefficients := newTestWorkspace(star)
	e.sampler.SetCentre(0.3, -0.2)
	slopes := linalg.NewMat[float32](instrumentTerms+len(coefficients), 15*15)
	e.computeIntensity(&star, coefficients)
	r, responseSlopes := e.newResponse(v), e.newResponseSlopes(v)
	e.applyResponse(r)
	e.differentiate(slopes, 15, r, responseSlopes)

	stamp, gradient := slices.Clone(slopes.Row(0)), make([]float32, slopes.Rows)
	for i := range stamp {
		stamp[i] *= float32(i%7 - 2)
	}
	e.stamp(&star, coefficients, v)
	e.computeGradient(gradient, linalg.AsMat(stamp, 15, 15), r, responseSlopes)
	expected := linalg.Heap.MulTB(asRow(stamp), slopes).Data
	for _, part := range [][2]int{{0, instrumentTerms}, {instrumentTerms, len(gradient)}} {
		if d := distanceBetween(gradient[part[0]:part[1]], expected[part[0]:part[1]]); !(d <= 1e-3) {
			t.Errorf("the adjoint gradient of terms %v is off by %g", part, d)
		}
	}
	for term := range slopes.Rows {
		for _, h := range []float64{0.5, 1} {
			moved := func(by float64) []float32 {
				c, v := slices.Clone(coefficients), v
				if term < instrumentTerms {
					v[term] += by
				} else {
					c[term-instrumentTerms] += float32(by)
				}
				return e.stamp(&star, c, v)
			}
			tolerance := 1e-3
			if term < instrumentTerms {
				h, tolerance = h/100, 2e-2
			}
			want := moved(h)
			linalg.Combine(want, float32(0.5/h), want, float32(-0.5/h), moved(-h))
			if d := distanceBetween(slopes.Row(term), want); !(d <= tolerance) {
				t.Errorf("term %d, step %g: off by %g", term, h, d)
			}
		}
	}
}

func TestOpticalModelRotatedChip(t *testing.T) {
	v := instrument{termJitterPlus: 0.02, termJitterCross: 0.01}
	plain := Star{SED: []float32{0.3, 0.5, 0.2}}
	for _, o := range []forward.Orientation{{AngleRad: math.Pi / 2}, {AngleRad: math.Pi / 2, Mirrored: true}} {
		turned := Star{SED: plain.SED, Orientation: o}
		e, coefficients := newTestWorkspace(plain, turned)
		want := e.stamp(&plain, coefficients, v)
		forward.NewRotation(o, 15).Apply(linalg.AsMat(want, 1, len(want)), make([]float32, len(want)))
		if d := distanceBetween(e.stamp(&turned, coefficients, v), want); !(d <= 1e-4) {
			t.Errorf("%+v: off by %g", o, d)
		}
	}
}

func TestJitterAddsItsCovariance(t *testing.T) {
	const size, variance = 32, 4
	j := jitter{plus: 0.02, cross: -0.03}
	gaussian := func(j jitter) linalg.Mat[float32] {
		image, det := linalg.NewMat[float32](size, size), variance*variance-j.plus*j.plus-j.cross*j.cross
		for i := range image.Data {
			x, y := float64(i%size-size/2), float64(i/size-size/2)
			image.Data[i] = float32(math.Exp(-((variance-j.plus)*x*x+(variance+j.plus)*y*y-2*j.cross*x*y)/(2*det)) / math.Sqrt(det))
		}
		return image
	}
	got := gaussian(jitter{})
	j.apply(got, forward.NewDerivativeMatrix(size))
	if d, effect := distanceBetween(got.Data, gaussian(j).Data), distanceBetween(gaussian(jitter{}).Data, gaussian(j).Data); !(d <= effect/50) {
		t.Errorf("off by %g, of an effect of %g", d, effect)
	}
}
