package forward

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

func random(r *rand.Rand, rows, cols int) Matrix {
	m := linalg.NewMat[float32](rows, cols)
	for i := range m.Data {
		m.Data[i] = float32(r.NormFloat64())
	}
	return m
}

func checkAdjoint(t *testing.T, name string, x, ax, y, aty []float32) {
	t.Helper()
	left, right := float64(linalg.Dot(ax, y)), float64(linalg.Dot(x, aty))
	if scale := math.Sqrt(float64(linalg.Dot(ax, ax) * linalg.Dot(y, y))); !(math.Abs(left-right) <= 1e-5*scale) {
		t.Errorf("%s: ⟨Ax, y⟩ = %g but ⟨x, Aᵀy⟩ = %g", name, left, right)
	}
}

func TestStepAdjoints(t *testing.T) {
	r, grid := rand.New(rand.NewPCG(1, 2)), NewFourierGrid(7, 0.9)
	image := ModelGrid{Size: 30, StepPx: 0.5, ReferenceNM: 700, Exponent: 1, RefractionPx: [2]float64{0.4, -1}}
	scratch := make([]float32, 30*grid.Size)
	for _, n := range []int{30, 12} {
		p, x, y := grid.newProjection(image, 910), random(r, n, n), random(r, grid.Size, grid.Size)
		ax, aty, transform := y.Clone(), x.Clone(), grid.newTransform(linalg.Heap, n, n)
		p.apply(&transform, ax, x, scratch)
		p.applyAdjoint(&transform, aty, y)
		checkAdjoint(t, "projection", x.Data, ax.Data, y.Data, aty.Data)
	}
	for _, shape := range [][2]int{{13, 13}, {12, 12}, {9, 14}} {
		s, x, y := grid.NewSampler(shape[0], shape[1], 1), random(r, grid.Size, grid.Size), random(r, shape[1], shape[0])
		ax, aty := y.Clone(), x.Clone()
		s.SetCentre(0.3, -0.8)
		s.Apply(ax, x)
		s.Adjoint(aty, y)
		checkAdjoint(t, "sampler", x.Data, ax.Data, y.Data, aty.Data)
	}
	for _, o := range []Orientation{{math.Pi / 2, false}, {0.6, true}, {4, false}} {
		rotation, x, y := NewRotation(o, 16), random(r, 16, 16).Data, random(r, 16, 16).Data
		ax, aty := slices.Clone(x), slices.Clone(y)
		rotation.Apply(linalg.AsMat(ax, 1, 256), scratch[:256])
		rotation.Adjoint(linalg.AsMat(aty, 1, 256), scratch[:256])
		checkAdjoint(t, "turn", x, ax, y, aty)
	}
}

func TestOperatorAdjoint(t *testing.T) {
	r, grid := rand.New(rand.NewPCG(3, 4)), NewFourierGrid(3, 0.9)
	in := Instrument{
		Grid:     ModelGrid{Size: 40, StepPx: 0.5, ReferenceNM: 700, Exponent: 1, RefractionPx: [2]float64{0.4, -1}},
		Detector: Detector{Diffusion: 0.09, CouplingX: 0.01}, Band: spectral.Band{MinNM: 500, MaxNM: 900},
	}
	for _, o := range []Orientation{{}, {0.6, true}} {
		op := NewOperator(in, grid, grid.Transfer(in.Detector), o, []float64{520, 700, 880})
		for _, spectra := range []Matrix{{}, random(r, 2, 3)} {
			// The first PSF extends beyond the Fourier grid, so Apply crops it.
			x, y := []Matrix{random(r, 3, 40*40), random(r, 1, 12*12)}, random(r, cmp.Or(spectra.Rows, 3), grid.Len())
			ax, aty := y.Clone(), []Matrix{linalg.NewMat[float32](3, 40*40), linalg.NewMat[float32](1, 12*12)}
			op.Apply(ax, spectra, x...)
			op.AddAdjoint(y, spectra, aty...)
			checkAdjoint(t, "operator", slices.Concat(x[0].Data, x[1].Data), ax.Data, y.Data, slices.Concat(aty[0].Data, aty[1].Data))
		}
	}
}

// newGaussianImage is a Gaussian of unit flux and σ = 2 samples, centred x, y samples from the middle.
func newGaussianImage(f ModelGrid, x, y float64) Matrix {
	m := linalg.NewMat[float32](f.Size, f.Size)
	for i := range m.Data {
		dx, dy := f.Coordinate(i%f.Size)-x, f.Coordinate(i/f.Size)-y
		m.Data[i] = float32(math.Exp(-(dx*dx+dy*dy)/8) / (8 * math.Pi))
	}
	return m
}

func TestProjectionMatchesGaussianClosedForm(t *testing.T) {
	const nx, ny, wavelength = 15, 12, 560.0
	image := ModelGrid{Size: 32, StepPx: 0.5, ReferenceNM: 700, Exponent: 1, RefractionPx: [2]float64{0.4, -1}}
	grid, detector := NewFourierGrid(9, 1.2), Detector{Diffusion: 0.09}
	spectrum := linalg.NewMat[float32](grid.Size, grid.Size)
	operator := NewOperator(Instrument{Grid: image}, grid, grid.Transfer(detector), Orientation{}, []float64{wavelength})
	operator.Apply(linalg.AsMat(spectrum.Data, 1, grid.Len()), Matrix{}, linalg.AsMat(newGaussianImage(image, 0, 0).Data, 1, 32*32))
	sampler, stamp := grid.NewSampler(nx, ny, 1), linalg.NewMat[float32](ny, nx)
	byX, byY, derivative, minusByX := stamp.Clone(), stamp.Clone(), spectrum.Clone(), stamp.Clone()
	sampler.SetCentre(0.25, -0.4)
	sampler.ApplyWithDerivatives(stamp, byX, byY, spectrum)
	grid.Differentiate(derivative, spectrum, false)
	sampler.Apply(minusByX, derivative)
	wavesX, wavesY := sampler.Waves()
	byWaves := linalg.Heap.MulTA(wavesY, linalg.Heap.Mul(spectrum, wavesX))

	sigma, dispersion := math.Sqrt(0.8*0.8+0.09), 700*700/(wavelength*wavelength)-1
	share := func(d float64) float64 {
		return (math.Erf((d+0.5)/sigma/math.Sqrt2) - math.Erf((d-0.5)/sigma/math.Sqrt2)) / 2
	}
	slope := func(d float64) float64 { return (share(d-1e-4) - share(d+1e-4)) / 2e-4 }
	for i, got := range stamp.Data {
		dx, dy := float64(i%nx-nx/2)-0.25-0.4*dispersion, float64(i/nx-ny/2)+0.4+dispersion
		got := [5]float32{got, byX.Data[i], byY.Data[i], -minusByX.Data[i], byWaves.Data[i]}
		for j, want := range [5]float64{share(dx) * share(dy), slope(dx) * share(dy), share(dx) * slope(dy), slope(dx) * share(dy), share(dx) * share(dy)} {
			if !(math.Abs(float64(got[j])-want) <= 2e-6) {
				t.Fatalf("pixel %d, image %d: got %g, want %g", i, j, got[j], want)
			}
		}
	}
}

func TestRotationMatchesOrientation(t *testing.T) {
	image := ModelGrid{Size: 40}
	for _, o := range []Orientation{{math.Pi / 2, false}, {0.6, true}, {4, false}} {
		turned := newGaussianImage(image, 4, -1.5)
		NewRotation(o, image.Size).Apply(linalg.AsMat(turned.Data, 1, len(turned.Data)), make([]float32, len(turned.Data)))
		x, y := o.Apply(4, -1.5)
		linalg.Sub(turned.Data, turned.Data, newGaussianImage(image, x, y).Data)
		if norm := math.Sqrt(float64(linalg.Dot(turned.Data, turned.Data))); !(norm <= 1e-5) {
			t.Errorf("%+v: off by %g", o, norm)
		}
		if x, y = o.ApplyInverse(x, y); !(math.Hypot(x-4, y+1.5) <= 1e-12) {
			t.Errorf("%+v: undone to %g, %g", o, x, y)
		}
	}
}

func TestCouplingIsAConvolutionWithTheNeighbours(t *testing.T) {
	d, fx, fy := Detector{CouplingX: 0.02, CouplingY: 0.01, CouplingDiagonal: 0.003}, 0.31, 0.12
	wave := func(x, y float64) float64 { return math.Cos(2 * math.Pi * (fx*x + fy*y)) }
	want := 1 - 0.04 - 0.02 - 0.012 + 0.04*wave(1, 0) + 0.02*wave(0, 1) + 0.006*(wave(1, 1)+wave(1, -1))
	if got := d.Response(fx, fy) / (Detector{}).Response(fx, fy); !(math.Abs(got-want) <= 1e-12) {
		t.Errorf("got %g, want %g", got, want)
	}
}
