package likelihood

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

const (
	stampSide, starCount = 21, 120
	psfSigma, skySigma   = 1.4, 10.0
)

// drawGaussianStars returns pixel-integrated Gaussians with sky and photon noise. Star k is widen(k) times as wide as the PSF.
func drawGaussianStars(gain float64, widen func(k int) float64) *star.Set {
	r, set := rand.New(rand.NewPCG(3, 4)), &star.Set{Nx: stampSide, Ny: stampSide}
	for k := range starCount {
		s, flux := star.Star{X: 1000 * r.Float64(), Y: 1000 * r.Float64()}, 5e3*math.Pow(20, r.Float64())
		integrate := func(i int, position float64) float64 {
			offset, width := float64(i-stampSide/2)-star.Phase(position), widen(k)*psfSigma*math.Sqrt2
			return (math.Erf((offset+0.5)/width) - math.Erf((offset-0.5)/width)) / 2
		}
		for i := range stampSide * stampSide {
			mean := flux * integrate(i%stampSide, s.X) * integrate(i/stampSide, s.Y)
			s.Stamp = append(s.Stamp, float32(mean+r.NormFloat64()*math.Sqrt(skySigma*skySigma+mean/gain)))
		}
		set.Stars = append(set.Stars, s)
	}
	return set
}

// fitToTruth returns the state after the stars and the noise have converged on the true PSF.
func fitToTruth(t *testing.T, set *star.Set) (*Dataset, State) {
	d, err := NewDataset(set, true, 1)
	if err != nil {
		t.Fatal(err)
	}
	s, err := d.Initialise(nil, false)
	d.Spectra = NewAchromaticSpectra(d, spectral.Band{})
	grid := forward.ModelGrid{Size: 32, StepPx: 0.7}
	psf := forward.NewBasisImages(linalg.Heap, 0, 1, 1, grid.Size)
	for i := range psf.Images.Data {
		radius := math.Hypot(grid.Coordinate(i%grid.Size), grid.Coordinate(i/grid.Size)) * grid.StepPx / psfSigma
		psf.Images.Data[i] = float32(math.Exp(-radius*radius/2) * square(grid.StepPx/psfSigma) / (2 * math.Pi))
	}
	s.Instrument.Grid, s.Fourier, s.PriorMean = grid, forward.NewFourierGrid(11, 0.7), []forward.BasisImages{psf}
	s.Design = basis.NewDesign(basis.NewHarmonics(basis.Positions(d.Covariates), 1), nil, d.Covariates, EstimateStarWeights(d, s), 1)
	for i := 0; i < 6 && err == nil; i++ {
		s, err = UpdateStars(t.Context(), d, s)
	}
	if err != nil {
		t.Fatal(err)
	}
	return d, s
}

func TestNoiseModelRecoversSkyGainAndPedestal(t *testing.T) {
	const gain, pedestal = 0.5, 3
	set := drawGaussianStars(gain, func(int) float64 { return 1 })
	for k := range set.Stars {
		set.Stars[k].Sigma = skySigma / 2
		linalg.AddScalar(set.Stars[k].Stamp, pedestal, set.Stars[k].Stamp)
	}
	d, s := fitToTruth(t, set)
	for name, ratio := range map[string]float64{
		"sky variance": s.Noise.scale[skyTerm] / 4,
		"gain":         1 / (s.Noise.scale[photonTerm] * d.typicalSigma) / gain,
		"pedestal":     s.Noise.pedestal * d.typicalSigma / pedestal,
	} {
		if !(math.Abs(ratio-1) < 0.1) {
			t.Errorf("the %s is %.3f times the truth", name, ratio)
		}
	}
}

func TestUpdateStarsRejectsOutliersAndLeavesInput(t *testing.T) {
	const galaxy, companion, cosmicRay, hitPixel = 0, 1, 2, 4*stampSide + 7
	set := drawGaussianStars(2, func(k int) float64 { return 1 + 0.2*float64(max(1-k, 0)) })
	linalg.Axpy(set.Stars[companion].Stamp[5:], 0.3, slices.Clone(set.Stars[companion].Stamp[:stampSide*stampSide-5]))
	set.Stars[cosmicRay].Stamp[hitPixel] += 50 * skySigma
	d, s := fitToTruth(t, set)
	rejected := s.Stars.Select(func(s *StarState) bool { return !s.IsUsed() })
	if !slices.Equal(rejected, []int{galaxy, companion}) || !slices.Equal(s.Stars[cosmicRay].badPixels, []int32{hitPixel}) {
		t.Errorf("rejected stars %v, and pixels %v", rejected, s.Stars[cosmicRay].badPixels)
	}
	s.Stars[5].Flux *= 2
	before := s.Stars[5].Flux
	if q, err := Linearise(t.Context(), d, s, 1); err != nil || s.Stars[5].Flux != before || !(q.State.Stars[5].Flux < 0.6*before) {
		t.Errorf("Linearise changed its input or did not refit the flux: %v", err)
	}
}
