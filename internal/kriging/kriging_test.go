package kriging

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
)

const noiseSigma = 0.003

// observe returns noisy observations of truth on four chips of a unit square, and their design.
func observe(count int, truth func(c basis.Covariates) float64) ([]Observation, *basis.Design) {
	r, observations, stars := rand.New(rand.NewPCG(1, 2)), make([]Observation, count), make([]basis.Covariates, count)
	for k := range observations {
		x, y := 1000*r.Float64(), 1000*r.Float64()
		stars[k] = basis.Covariates{Position: basis.Point{x, y}, Chip: int(x/500) + 2*int(y/500)}
		observations[k] = Observation{Covariates: stars[k], Valid: true}
		for j := range basis.ShapeCount {
			observations[k].Value[j], observations[k].Variance[j] = truth(stars[k])+noiseSigma*r.NormFloat64(), noiseSigma*noiseSigma
		}
	}
	return observations, basis.NewDesign(basis.NewHarmonics(basis.Positions(stars), 28), nil, stars, slices.Repeat([]float64{1 / float64(count)}, count), 1)
}

// correlate returns the correlation coefficient of a basis's first function with truth, at the observations.
func correlate(b basis.Basis, observations []Observation, truth func(basis.Covariates) float64) float64 {
	var got, want []float64
	for _, o := range observations {
		values := make([]float64, b.Len())
		b.Evaluate(values, o.Covariates)
		got, want = append(got, values[0]), append(want, truth(o.Covariates))
	}
	return linalg.Dot(got, want) / math.Sqrt(linalg.Dot(got, got)*linalg.Dot(want, want))
}

func TestSmoothFieldGetsNoTerm(t *testing.T) {
	observations, design := observe(600, func(c basis.Covariates) float64 { return 0.02 * math.Sin(c.Position[0]/400) })
	if !IsCorrelated(observations, 1) {
		t.Error("the smooth field itself is not seen as correlated")
	}
	if _, steps := RemoveTrend(observations, design, 1); steps != nil || IsCorrelated(observations, 1) {
		t.Errorf("after the trend, the steps are %v and correlated is %v", steps != nil, IsCorrelated(observations, 1))
	}
}

func TestRemoveTrendFindsChipSteps(t *testing.T) {
	step := func(c basis.Covariates) float64 { return 0.004 * []float64{1, -1, -1, 1}[c.Chip] }
	observations, design := observe(600, func(c basis.Covariates) float64 { return step(c) + 1e-5*c.Position[1] })
	_, steps := RemoveTrend(observations, design, 1)
	if steps == nil {
		t.Fatal("no steps were found")
	}
	if got := correlate(steps, observations, step); !(got > 0.8) {
		t.Errorf("the steps' correlation with the truth is %g", got)
	}
}

func TestFitShortRangeFollowsAnisotropicWavesDespiteOutliers(t *testing.T) {
	waves := func(c basis.Covariates) float64 { return 0.008 * math.Sin((c.Position[0]+c.Position[1])/60) }
	observations, design := observe(500, waves)
	for k := 0; k < len(observations); k += 25 {
		observations[k].Value[0] += 0.3
	}
	if inliers := DownweightOutliers(observations, 1); slices.Contains(inliers, 25) || len(inliers) < 450 || !IsCorrelated(observations, 1) {
		t.Fatalf("%d inliers; correlated is %v", len(inliers), IsCorrelated(observations, 1))
	}
	smooth, _ := RemoveTrend(observations, design, 2)
	b := FitShortRange(observations, smooth, 2)
	data, err := basis.Encode(basis.Named{Name: basis.ShortRangeTerm, Basis: b})
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := basis.Decode(basis.ShortRangeTerm, data)
	if got := correlate(decoded, observations, waves); err != nil || !(got > 0.9) {
		t.Errorf("the correlation with the truth is %g: %v", got, err)
	}
}

func TestFitSizeSlopeBesideSmoothField(t *testing.T) {
	const want = 0.01
	observations, design := observe(400, func(c basis.Covariates) float64 { return 0.05 * math.Sin(c.Position[0]/300) })
	covariates := linalg.NewMat[float64](len(observations), 1)
	for k := range observations {
		// The covariate shares a gradient with the field, which a regression on it alone would take for the slope.
		covariates.Set(k, 0, float64(k%2)+observations[k].Position[0]/1000)
		observations[k].Value[0] += want * covariates.At(k, 0)
	}
	if got, sigma := FitSizeSlope(observations, covariates, design, design.Values.Cols); !(math.Abs(got-want) < 3*sigma && sigma < want/20) {
		t.Errorf("the slope is %g ± %g, want %g", got, sigma, want)
	}
}

func TestVisitPredictionsFromOneNeighbour(t *testing.T) {
	observations := []Observation{{Value: Shape{1, 2, 3}, Variance: Shape{0.5, 1, 1}, Valid: true}}
	c := covariance{metric: metric{1, 0, 1}, signal: [2]float64{2, 4}, nugget: [2]float64{0.5, 1}}
	var got Shape
	c.visitPredictions(newNeighbourIndex(observations, c.metric), []basis.Covariates{{Position: basis.Point{0.6, 0.8}}}, nil, 1, func(_ int, p prediction) { got = p.mean })
	for j, value := range observations[0].Value {
		// At r = 1 the correlation is 2/e, and the signal is 2/3 of each variance.
		if want := value * 2 / math.E * 2 / 3; !(math.Abs(got[j]/want-1) < 1e-3) {
			t.Errorf("shape %d is %g, want %g", j, got[j], want)
		}
	}
}
