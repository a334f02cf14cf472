package fit

import (
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/polar"
	"github.com/lambdarca/lrca/internal/posterior"
)

// chromaticPlanes make each coefficient quadratic in t.
const chromaticPlanes = 3

// buildTermBases returns the basis of each of basis.Definitions that the stars can support.
func buildTermBases(data *likelihood.Dataset) (bases []basis.Named) {
	for _, definition := range basis.Definitions {
		if b := definition.Build(data.Covariates); b != nil {
			bases = append(bases, basis.Named{Name: definition.Name, Basis: b})
		}
	}
	return bases
}

// resize returns it with the grids and terms that its instrument and order call for: the mean,
// and once the PSF varies, the Design's Terms and then its harmonics. Coefficients carry over.
func (p *problem) resize(it iterate) iterate {
	grid, band, priorScale := &it.Instrument.Grid, it.Instrument.Band, comparisonParams.correctionScale
	radiusPx := max(float64(max(it.Window.Nx, it.Window.Ny)/2)+0.5, instrumentParams.minRadiusFWHM*p.data.FWHMPx)
	radiusPx += p.resolution.padding * grid.StepPx
	if it.PriorMean == nil { // which would fix the model grid
		finest := min(grid.Dilation(band.MinNM), grid.Dilation(band.MaxNM))
		grid.Size = min(instrumentParams.maxGridSize, 4*int(math.Ceil(radiusPx/(grid.StepPx*finest)/2)))
		priorScale = 1
	}
	it.Fourier = forward.NewFourierGrid(radiusPx+0.5, findCutoff(p, it))

	terms, theta := it.Terms, it.Theta
	it.Terms, it.Theta = nil, nil
	appendTerm := func(kind posterior.Kind, shape polar.Shape, size int) {
		i := len(it.Terms)
		t := posterior.Term{Prior: posterior.NewPrior(kind, priorScale), Fluxless: i > 0 || it.PriorMean != nil}
		if it.Instrument.IsSeeing() {
			t.Prior = t.Prior.StartRigid()
		}
		coefficients := polar.Coefficients{Degree: -1}
		if i < len(terms) {
			t, coefficients = terms[i], theta[i]
		}
		t.Offset = countFunctions(it.Terms)
		if t.Modes == nil || t.Modes.Shape != shape || coefficients.Shape != shape || t.Modes.Size != size {
			t.Modes, coefficients = polar.NewGrid(shape, size, p.Threads), coefficients.Resized(shape)
		}
		it.Terms, it.Theta = append(it.Terms, t), append(it.Theta, coefficients)
	}
	edge, windowEdge := math.Pi*float64(grid.Size)/2, math.Pi*radiusPx/grid.StepPx
	meanDegree := min(int(min(windowEdge, edge)), it.order.degrees[0])
	appendTerm(posterior.Mean, polar.Shape{Fields: 1, Planes: it.order.planes, Degree: meanDegree, RoundDegree: int(min(1.15*edge, 1.4*windowEdge))}, grid.Size)
	appendVariation := func(kind posterior.Kind, functionCount, degree int) {
		degree = min(degree, meanDegree)
		shape := polar.Shape{Fields: functionCount, Planes: it.order.planes, Degree: degree, RoundDegree: degree}
		appendTerm(kind, shape, min(shape.Size(), grid.Size))
	}
	for i := 0; i < len(it.Design.Terms) && it.order.harmonics > 0; i++ {
		appendVariation(posterior.Exchangeable, it.Design.Terms[i].Len(), basis.Lookup(it.Design.Terms[i].Name).Degree)
	}
	if it.order.harmonics > 1 {
		appendVariation(posterior.Smooth, it.order.harmonics-1, it.order.degrees[1])
	}
	return it
}

func countFunctions(terms []posterior.Term) (count int) {
	for _, t := range terms {
		count += t.Modes.Fields
	}
	return count
}

// findCutoff returns the frequency beyond which next to nothing of a star is detected, even
// if its optics were perfect. Beyond one cycle a pixel passes little, and only along its axes.
func findCutoff(p *problem, it iterate) float64 {
	threshold := 1e-4
	if it.PriorMean != nil { // an optical model is more accurate
		threshold = 1e-5
	}
	for frequency := 2.2; ; frequency *= 0.98 {
		transfer := 0.0
		for v, nm := range p.data.Spectra.WavelengthNM {
			transfer += p.data.Spectra.Colours.At(0, v) * math.Pow(max(1-frequency/it.Instrument.Grid.Cutoff(nm), 0), 1.5)
		}
		d, diagonal := it.Instrument.Detector, frequency/math.Sqrt2
		if frequency < 1.1 && transfer*d.Response(diagonal, diagonal) > threshold || transfer*math.Abs(d.Response(frequency, 0)) > 20*threshold {
			return frequency
		}
	}
}
