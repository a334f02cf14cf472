package likelihood

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

// The refraction of a star's exposure must act as that of the instrument does, and have an exact adjoint.
func TestExposureRefractionMatchesInstrumentAndAdjoint(t *testing.T) {
	set := &star.Set{Nx: 21, Ny: 21, WavelengthNM: []float64{400, 430, 460, 490, 520, 550}}
	for _, tilt := range []float32{-0.1, 0, 0.15} {
		s := star.Star{Exposure: 1}
		for v := range set.WavelengthNM {
			s.SED = append(s.SED, (1+tilt*(float32(v)-2.5))/6)
		}
		set.Stars = append(set.Stars, s)
	}
	d, err := NewDataset(set, true, 1)
	if err != nil {
		t.Fatal(err)
	}
	d.Spectra = CompressSpectra(d)
	grid := forward.ModelGrid{Size: 32, StepPx: 0.7, ReferenceNM: d.Spectra.ReferenceNM, Exponent: -0.2}
	psf := forward.NewBasisImages(linalg.Heap, 0, 1, 1, grid.Size)
	for i := range psf.Images.Data {
		psf.Images.Data[i] = float32(math.Exp(-(square(grid.Coordinate(i%grid.Size)) + square(grid.Coordinate(i/grid.Size))) / 8))
	}
	s := State{
		Instrument: forward.Instrument{Grid: grid, Band: spectral.Band{MinNM: 400, MaxNM: 550}}, Window: Window{21, 21}, Fourier: forward.NewFourierGrid(11, 0.7),
		Design: basis.NewDesign(basis.NewHarmonics(basis.Positions(d.Covariates), 1), nil, d.Covariates, make([]float64, 3), 1), PriorMean: []forward.BasisImages{psf},
	}
	// compute returns each star's coefficients, and the adjoint applied to probes.
	probes, random := linalg.NewMat[float32](3, s.Fourier.Len()), rand.New(rand.NewPCG(1, 2))
	for i := range probes.Data {
		probes.Data[i] = random.Float32()
	}
	compute := func(s State) (rows matrix, product float32) {
		src := computeCoefficients(d, s)
		rows, sum := probes.Clone(), forward.FourierCoefficients{src[0].Clone()}
		err := mapReduceStars(t.Context(), d, &s, sum, src, []int{0, 1, 2}, func(_ *starSolver, _, k int, psf matrix) {
			copy(rows.Row(k), psf.Data)
			copy(psf.Data, probes.Row(k))
		})
		if err != nil {
			t.Fatal(err)
		}
		return rows, linalg.Dot(sum[0].Data, src[0].Data)
	}
	own, common := s, s
	own.ExposureRefractionPx, common.Instrument.Grid.RefractionPx = [][2]float64{{3, -2}}, [2]float64{3, -2}
	got, product := compute(own)
	if want := linalg.Dot(got.Data, probes.Data); !(math.Abs(float64(product/want-1)) < 1e-4) {
		t.Errorf("⟨x, Aᵀy⟩ is %g, and ⟨Ax, y⟩ is %g", product, want)
	}
	want, _ := compute(common)
	linalg.Sub(got.Data, got.Data, want.Data)
	if relative := math.Sqrt(float64(linalg.Dot(got.Data, got.Data) / linalg.Dot(want.Data, want.Data))); !(relative < 1e-3) {
		t.Errorf("the two refractions differ by %.2g", relative)
	}
}
