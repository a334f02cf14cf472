package uncertainty

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/model/modeltest"
	"github.com/lambdarca/lrca/internal/moments"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func drawScaled(stream uint32, rows, cols int, scale float64) linalg.Mat[float64] {
	values := drawNormal[float64](newRandom(0, stream), rows, cols)
	linalg.Scale(values.Data, scale, values.Data)
	return values
}

// newParams returns the test model as a series of two exposures on one chip, with every kind of term.
func newParams() *model.Params {
	p := modeltest.Params()
	field := &basis.ShortRange{Max: basis.Point{1000, 1000}, Nodes: [2]int{3, 3}, Values: slices.Repeat([][]float32{make([]float32, 27)}, 2)}
	p.Terms = []basis.Named{
		{Name: basis.ExposureTerm, Basis: &basis.Exposures{Coefficients: [][]float64{{1, 0}, {0, -1}}, Scales: []float64{1, 0.5}}},
		{Name: basis.ChipTerm, Basis: &basis.ChipSteps{Planes: []basis.ChipPlane{{Max: basis.Point{1000, 1000}}}}},
		{Name: basis.ShortRangeTerm, Basis: field},
	}
	alpha := drawScaled(1, 3, 11, 0.01)
	linalg.Combine(alpha.Row(0), -1, alpha.Row(1), -1, alpha.Row(2))
	linalg.Copy(alpha.View(0, 0, 3, 3), p.Alpha)
	p.Alpha = alpha
	return p
}

// listPosteriors returns, by name, posteriors of newParams that each have one kind of error.
func listPosteriors() map[string]*covariance.Posterior {
	p := newParams()
	images := linalg.Heap.Mul(linalg.ToFloat32(drawScaled(5, 3, 3, 1e-3)), p.Atoms)
	blurs := covariance.NewImageBlock(linalg.Mat[float64]{}, images, p.Grid.Size)
	newNoise := func(rows, cols int, scale float64) []covariance.Noise {
		return []covariance.Noise{{Stream: uint32(cols), Factor: covariance.Quantise(drawScaled(2, rows, cols, scale))}, {Stream: uint32(100 + cols), Factor: covariance.Quantise(drawScaled(3, rows, cols, scale))}}
	}
	newPosterior := func(exposures, chips, shortRange float64) *covariance.Posterior {
		deviations := linalg.NewMat[float64](1, 27)
		linalg.Fill(deviations.Data, shortRange)
		stored := covariance.Quantise(deviations)
		return &covariance.Posterior{
			Exposures: newNoise(2, 2, exposures), Chips: newNoise(9, 9, chips)[:1], ShortRange: &covariance.ShortRange{
				Blurs: blurs, Max: basis.Point{1000, 1000}, Nodes: [2]int{3, 3}, Deviations: []covariance.Noise{{Stream: 1, Factor: stored}, {Stream: 7, Factor: stored}},
			},
		}
	}
	all := map[string]*covariance.Posterior{"exposures": newPosterior(0.1, 0, 0), "chips": newPosterior(0, 0.1, 0), "short range": newPosterior(0, 0, 2)}
	polar := covariance.Block{Spatial: covariance.Quantise(drawScaled(4, 2, 11, 1)), Gains: []float32{0.5, 4}, Planes: 3, Size: 24, RoundDegree: 8}
	for m := range 7 {
		rings := (6-m)/2 + 1 + 1 - min(m, 1)
		polar.Orders = append(polar.Orders, covariance.Order{Factor: covariance.Quantise(drawScaled(uint32(10+m), 2, 3*rings, 1e-5)), Values: []float32{1, 3}})
	}
	for _, name := range []string{"polar", "images", "unresolved"} {
		all[name] = newPosterior(0, 0, 0)
	}
	all["polar"].Blocks = []covariance.Block{polar}
	all["images"].Blocks = []covariance.Block{covariance.NewImageBlock(drawScaled(6, 2, 11, 1), images, p.Grid.Size)}
	all["unresolved"].Unresolved = &covariance.Unresolved{Blurs: blurs, Excess: 3}
	return all
}

func newModel(posterior *covariance.Posterior) *model.Model {
	p := newParams()
	p.Posterior = covariance.Open(must(covariance.Store(posterior).Encode()))
	return must(model.New(p, 1))
}

var target = model.Target{
	Position: basis.Point{170, 640}, Exposure: 2, Orientation: forward.Orientation{AngleRad: math.Pi / 2},
	OffsetX: 0.4, WavelengthNM: []float64{520, 700, 850}, Shares: []float32{3, 1, 2},
}

// measureDirectly returns T, e1 and e2 of the target, drawn without any preparation.
func measureDirectly(p *model.Params) [3]float64 {
	const side, stepPx = 25, 0.5
	samples := make([]float32, side*side)
	if err := must(model.New(p, 1)).Draw(samples, model.Grid{Nx: side, Ny: side, StepPx: stepPx, Exact: true}, target); err != nil {
		panic(err)
	}
	shape := must(moments.Adaptive(moments.Image{Pixels: samples, Nx: side}, moments.Round(2)))
	e1, e2 := shape.Ellipticity()
	return [3]float64{shape.Size() * stepPx * stepPx, e1, e2}
}

func TestStatedErrorsMatchScatterOfRealisations(t *testing.T) {
	const seedCount = 150 // leaves 6% of noise in a scatter
	for name, posterior := range listPosteriors() {
		psf := newModel(posterior)
		measured := must(must(NewPropagator(psf)).MeasureTarget(target))
		var stated, squares [3]float64
		stated[0], stated[1], stated[2] = measured.Covariance.Propagate(measured.Shape)
		best := measureDirectly(psf.Params())
		for seed := range uint64(seedCount) {
			difference := measureDirectly(must(Realise(psf, seed)))
			linalg.Sub(difference[:], difference[:], best[:])
			linalg.ProdAdd(squares[:], difference[:], difference[:])
		}
		for j, sum := range squares {
			if ratio := math.Sqrt(sum/seedCount) / stated[j]; !(math.Abs(ratio-1) < 0.2) {
				t.Errorf("%s: the scatter of shape %d is %.2f times its stated error %.3g", name, j, ratio, stated[j])
			}
		}
	}
}

func TestRealisationRepeatsAndKeepsFlux(t *testing.T) {
	psf := newModel(listPosteriors()["polar"])
	first, again, other := must(Realise(psf, 1)), must(Realise(psf, 1)), must(Realise(psf, 2))
	if !slices.Equal(first.Atoms.Data, again.Atoms.Data) || slices.Equal(first.Atoms.Data, other.Atoms.Data) {
		t.Error("the atoms must be equal for equal seeds, and differ for others")
	}
	for plane := range slices.Chunk(first.Atoms.Data, first.Grid.Size*first.Grid.Size) {
		if flux := linalg.Sum(plane); !(math.Abs(float64(flux)-1) < 1e-5) {
			t.Fatalf("an atom has the flux %g, want 1", flux)
		}
	}
	if _, err := Realise(must(model.New(first, 1)), 1); !errors.Is(err, ErrNoPosterior) {
		t.Errorf("a realisation of a realisation gave %v", err)
	}
}

func TestSelectedExposureHasSameRealisation(t *testing.T) {
	for name, posterior := range listPosteriors() {
		series := newModel(posterior)
		selected := must(model.New(series.Params().SelectExposure(target.Exposure), 1))
		got, want := measureDirectly(must(Realise(selected, 5))), measureDirectly(must(Realise(series, 5)))
		if !(math.Abs(got[0]-want[0])+math.Abs(got[1]-want[1])+math.Abs(got[2]-want[2]) < 1e-5) {
			t.Errorf("%s: got %v from the exposure's model, want the series' %v", name, got, want)
		}
	}
}

func FuzzPosterior(f *testing.F) {
	for _, name := range []string{"polar", "chips"} {
		f.Add(must(covariance.Store(listPosteriors()[name]).Encode()))
	}
	f.Add([]byte(`{"Blocks":[{"Spatial":{"Cols":-2,"Data":"AAAA"}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		p := newParams()
		p.Posterior = covariance.Open(data)
		psf := must(model.New(p, 1))
		propagator, err := NewPropagator(psf)
		if _, errRealise := Realise(psf, 1); (err == nil) != (errRealise == nil) {
			t.Fatalf("the propagator gave %v, and the realisation %v", err, errRealise)
		}
		if err == nil {
			must(propagator.MeasureTarget(target))
		}
	})
}
