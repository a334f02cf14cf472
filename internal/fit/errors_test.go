package fit

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/internal/uncertainty"
)

// checkErrorBars fails if the true errors of galaxies' T, e1 and e2 are far from the stated ones. A small field has few independent errors.
func (o *observatory) checkErrorBars(tb testing.TB, params *model.Params) {
	tb.Helper()
	const oversample, targetCount = 3, 8
	psf, err := model.New(params, 1)
	if err != nil {
		tb.Fatal(err)
	}
	propagator, err := uncertainty.NewPropagator(psf)
	if err != nil {
		tb.Fatal(err)
	}
	targets, size, squares := o.Targets(sim.GalaxyKind, targetCount), oversample*o.set.Nx|1, 0.0
	for i, image := range o.PSFs(targets, oversample, size) {
		truth, errTruth := moments.Adaptive(moments.Image{Pixels: image, Nx: size}, moments.Round(oversample))
		measured, err := propagator.MeasureTarget(model.Target{Position: basis.Point{targets[i].X, targets[i].Y}, WavelengthNM: o.WavelengthNM(), Shares: targets[i].SED})
		if err != nil || errTruth != nil {
			tb.Fatal(err, errTruth)
		}
		sizeError, e1Error, e2Error := measured.Covariance.Propagate(measured.Shape)
		e1, e2 := measured.Ellipticity()
		trueE1, trueE2 := truth.Ellipticity()
		a, b, c := (measured.Size()-truth.Size()/oversample/oversample)/sizeError, (e1-trueE1)/e1Error, (e2-trueE2)/e2Error
		squares += a*a + b*b + c*c
	}
	ratio := math.Sqrt(squares / (3 * targetCount))
	tb.Logf("true over stated errors: %.2f", ratio)
	if !(ratio > 0.35 && ratio < 2.8) {
		tb.Errorf("the true errors are %.2f times the stated ones", ratio)
	}
}

func TestEstimateVarianceRatioRecoversExcess(t *testing.T) {
	random, stated := rand.New(rand.NewPCG(1, 2)), [3]float64{1, 0.25, 0.25}
	for _, want := range []float64{1, 6} {
		residuals := make([]shapeResidual, 600)
		for k := range residuals {
			for j, variance := range stated {
				noise := variance * (2 + 8*random.Float64())
				// The model's error has a learned part, which the star's own pull shrinks together with its noise.
				heldOut := math.Sqrt(noise)*random.NormFloat64() + math.Sqrt(want*variance)*random.NormFloat64()
				residuals[k].value[j], residuals[k].variance[j] = heldOut*noise/(noise+variance), noise
			}
		}
		residuals[0].value[0] = 1e3 // a binary
		if got := estimateVarianceRatio(residuals, stated, stated, 1); !(math.Abs(math.Log(got/want)) < 0.35) {
			t.Errorf("got the ratio %.2f, want %g", got, want)
		}
	}
}

func TestRefractionDeviationsFollowPointingPrior(t *testing.T) {
	unknown := likelihood.Measurement{Sigma: math.Inf(1)}
	r := refractionPosterior{Offsets: unknown, Elongation: unknown, Skewness: unknown, predictedPx: 2i, hasDirection: true}
	got := r.computeDeviations(2i)
	want := [2]complex128{complex(0, 2*refractionParams.densitySigma/refractionParams.density), complex(-2*refractionParams.directionSigmaRad, 0)}
	if !(cmplx.Abs(got[0]-want[0])+cmplx.Abs(got[1]-want[1]) < 1e-6) {
		t.Errorf("got %v, want %v", got, want)
	}
}
