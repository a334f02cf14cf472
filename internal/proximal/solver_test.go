package proximal

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

const testSize, testFunctions, testSigma = 16, 6, 1e-4

// denoising is the χ² of noisy images of each basis function at the band's ends.
type denoising struct{ truth, data matrix }

// selectEnds returns the first and last plane of each function.
func selectEnds(b forward.BasisImages) matrix {
	ends := linalg.NewMat[float32](2*b.Count, b.Images.Cols)
	for i := range ends.Rows {
		copy(ends.Row(i), b.Images.Row(i/2*b.Planes+i%2*(b.Planes-1)))
	}
	return ends
}

func storeEnds(b forward.BasisImages, factor float32, ends matrix) {
	b.Images.Zero()
	for i := range ends.Rows {
		linalg.Scale(b.Images.Row(i/2*b.Planes+i%2*(b.Planes-1)), factor, ends.Row(i))
	}
}

func (d denoising) ComputeImageGradient(_ context.Context, dst, psf []forward.BasisImages) error {
	residual := d.data.Clone()
	for _, b := range psf {
		linalg.Sub(residual.Data, residual.Data, selectEnds(b).Data)
	}
	storeEnds(dst[0], 1/(testSigma*testSigma), residual)
	return nil
}

func (denoising) ApplyImageHessian(_ context.Context, images ...forward.BasisImages) error {
	storeEnds(images[0], 1/(testSigma*testSigma), selectEnds(images[0]))
	return nil
}

func (denoising) SampleGradientNoise(_ context.Context, dst forward.BasisImages, seed uint64) error {
	storeEnds(dst, 1/testSigma, drawNoise(seed))
	return nil
}

func drawNoise(seed uint64) matrix {
	noise, random := linalg.NewMat[float32](2*testFunctions, testSize*testSize), rand.New(rand.NewPCG(seed, 7))
	for i := range noise.Data {
		noise.Data[i] = float32(random.NormFloat64())
	}
	return noise
}

// newTestProblem has a Gaussian PSF that widens across the band. Its ellipticity follows functions 1 and 2 alone.
func newTestProblem() (Problem, denoising) {
	d := denoising{truth: linalg.NewMat[float32](2*testFunctions, testSize*testSize), data: drawNoise(100)}
	for end, variance := range []float64{2, 2.3} {
		for i := range d.truth.Cols {
			x, y := float64(i%testSize)-(testSize-1)/2., float64(i/testSize)-(testSize-1)/2.
			mean := math.Exp(-(x*x+y*y)/(2*variance)) / (2 * math.Pi * variance)
			for j, factor := range []float64{1, 0.04 * (x*x - y*y), 0.02 * (x*x - y*y)} {
				d.truth.Set(2*j+end, i, float32(mean*factor))
			}
		}
	}
	linalg.Combine(d.data.Data, testSigma, d.data.Data, 1, d.truth.Data)
	gram := linalg.NewMat[float64](testFunctions, testFunctions)
	linalg.Convert(gram.Data, newIdentity(testFunctions).Data)
	return Problem{
		Quadratic: d, Gram: gram, Size: testSize, AtomCount: 2, FWHMSamples: 3.4, Progress: func(int, int) {},
		Path: spectral.Settings{Name: spectral.Barycenter, Gamma: 0.3, Iterations: 5},
	}, d
}

// measureError returns the rms error in units of the noise.
func (d denoising) measureError(psf forward.BasisImages) float64 {
	difference := selectEnds(psf).Data
	linalg.Sub(difference, difference, d.truth.Data)
	return math.Sqrt(float64(linalg.Dot(difference, difference))/float64(len(difference))) / testSigma
}

func TestSolveRemovesNoiseForAnyThreadCount(t *testing.T) {
	p, d := newTestProblem()
	var results [][]float32
	for _, p.Threads = range []int{1, 3} {
		psf, err := Solve(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		if got := d.measureError(psf); !(got < 0.4) {
			t.Errorf("the error is %.2f of the noise, want below 0.4", got)
		}
		results = append(results, psf.Images.Data)
	}
	if !slices.Equal(results[0], results[1]) {
		t.Error("the result depends on the number of threads")
	}
}

func TestSolveCorrectsPriorMean(t *testing.T) {
	p, d := newTestProblem()
	prior := p.asImages(linalg.AsMat(slices.Clone(d.truth.Data), testFunctions, 2*d.truth.Cols))
	clear(prior.ByFunction().Row(1))
	p.PriorMean = []forward.BasisImages{prior}
	correction, err := Solve(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	linalg.Add(prior.Images.Data, prior.Images.Data, selectEnds(correction).Data)
	if got := d.measureError(prior); !(got < 0.3) {
		t.Errorf("the error is %.2f of the noise, want below 0.3", got)
	}
}

func TestStepsRecoverFromPerturbedGuess(t *testing.T) {
	for _, name := range []string{"atoms", "coefficients"} {
		p, d := newTestProblem()
		s, err := newProximalSolver(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		atoms, err := newAtomStep(s)
		if err != nil {
			t.Fatal(err)
		}
		measure := func() float64 {
			return d.measureError(s.asImages(linalg.Heap.MulTA(s.alpha, atoms.computePlanes(linalg.Heap, s.x))))
		}
		var before float64
		if name == "atoms" {
			linalg.Scale(s.x[s.area:], 0.5, s.x[s.area:]) // the trend across the band, and the variation
			before = measure()
			err = atoms.update(t.Context())
		} else {
			linalg.AddScalar(s.alpha.Row(1)[1:], 0.2, s.alpha.Row(1)[1:])
			before = measure()
			err = s.updateCoefficients(t.Context(), atoms.computePlanes(linalg.Heap, s.x))
			if unused := s.alpha.Row(1)[3:]; !slices.Contains(unused, 0) {
				t.Errorf("the coefficients of functions without signal are %v, want a zero among them", unused)
			}
		}
		if after := measure(); err != nil || !(before > 1 && after < 0.5) {
			t.Errorf("%s: the error went from %.2f to %.2f of the noise, with error %v", name, before, after, err)
		}
	}
}

func TestSolveReportsNaNAndCancellation(t *testing.T) {
	p, d := newTestProblem()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Solve(ctx, p); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled solve returns %v", err)
	}
	d.data.Data[0] = float32(math.NaN())
	if _, err := Solve(t.Context(), p); err == nil {
		t.Error("a NaN in the data gives no error")
	}
}
