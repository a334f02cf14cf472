// Package model holds a fitted PSF model and draws it. The PSF at covariates c
// for photon fractions β is
//
//	M Σ_v β_v S_v Σ_i a_i(c) P(atoms_i; t_v),   a(c) = α V(c)
//
// with M and S from package forward, P from package spectral and V from package basis.
package model

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

// Limits on a model's parameters.
const (
	MaxFrameSize  = 512
	MaxAtoms      = 64 // per component
	MaxHarmonics  = 1024
	MaxIterations = 1000
)

// Params are the numbers that define a PSF everywhere in one field.
type Params struct {
	Grid forward.ModelGrid
	// ExposureRefractionPx is nil, or adds to Grid.RefractionPx in each exposure of a series.
	ExposureRefractionPx [][2]float64
	Detector             forward.Detector
	// BrighterFatter is the strength of forward.ChargeDisplacement per image unit of a source's flux.
	BrighterFatter float64
	// Band is zero for stars without SEDs. The path "none" keeps the stars'
	// band, and ignores the SED.
	Band spectral.Band
	Path spectral.Settings
	// Atoms has a row per component, which holds its atoms one after another,
	// each an image of unit sum. They stand at spectral.Knots, blue to red.
	Atoms linalg.Mat[float32]
	Field *basis.Harmonics
	// Terms are further bases. Their functions follow the harmonics in V, in order.
	Terms []basis.Named
	// Alpha has a row per component and a column per function in V. The coefficients
	// α V sum to 1 at all covariates.
	Alpha linalg.Mat[float64]
	// Distorted is 1 if a target's Distortion applies, and 0 if the model has absorbed it.
	Distorted float64
	// Posterior is the covariance of the model's errors, or nil.
	Posterior *covariance.Stored
}

// AtomsPerComponent returns how many atoms span the band.
func (p *Params) AtomsPerComponent() int { return p.Atoms.Cols / p.planeLen() }

// Chromatic reports whether the PSF depends on wavelength.
func (p *Params) Chromatic() bool {
	f := p.Grid
	return p.Band.Chromatic() && (p.AtomsPerComponent() > 1 || f.ReferenceNM != 0 && (f.Exponent != 0 || f.Refracts()))
}

// ExtentPx returns the distance from the centre, along either axis, beyond which the model is zero.
func (p *Params) ExtentPx() float64 {
	_, maxStep := p.stepRangePx()
	return maxStep*float64(p.Grid.Size)/2 + p.refractionPx()
}

// CoverPx returns the distance from the centre that the model covers at every wavelength.
func (p *Params) CoverPx() float64 {
	minStep, _ := p.stepRangePx()
	return minStep * float64(p.Grid.Size) / 2
}

// Cutoff returns the highest frequency in the PSF, in cycles per pixel.
func (p *Params) Cutoff() float64 {
	minStep, _ := p.stepRangePx()
	return 0.5 / minStep
}

func (p *Params) planeLen() int { return p.Grid.Size * p.Grid.Size }

// stepRangePx returns the minimum and maximum spacing of the model grid over the band.
func (p *Params) stepRangePx() (minStep, maxStep float64) {
	f, band := p.Grid, p.Band
	blue, red := f.StepPx*f.Dilation(band.MinNM), f.StepPx*f.Dilation(band.MaxNM)
	return min(blue, red), max(blue, red)
}

// refractionPx returns the largest shift over the band.
func (p *Params) refractionPx() float64 {
	f, band := p.Grid, p.Band
	dispersion := max(math.Abs(f.Dispersion(band.MinNM)), math.Abs(f.Dispersion(band.MaxNM)))
	largest := 0.0
	for _, r := range p.ExposureRefractionPx {
		largest = max(largest, math.Hypot(r[0], r[1]))
	}
	return dispersion * (math.Hypot(f.RefractionPx[0], f.RefractionPx[1]) + largest)
}

// Instrument returns the parameters of the forward model.
func (p *Params) Instrument() forward.Instrument {
	return forward.Instrument{Grid: p.Grid, Detector: p.Detector, Band: p.Band}
}

// evaluateFeatures returns the affinities of the harmonics at c, then the values of each term.
func (p *Params) evaluateFeatures(w *linalg.Workspace, c basis.Covariates) []float64 {
	first := p.Field.Weights.Cols
	features := w.Slice[float64](first + p.Alpha.Cols - p.Field.Len())
	p.Field.Affinities(features[:first], c.Position)
	for _, term := range p.Terms {
		term.Evaluate(features[first:][:term.Len()], c)
		first += term.Len()
	}
	return features
}

// EvaluateFunctions returns V(c), the values that go with the columns of Alpha.
func (p *Params) EvaluateFunctions(c basis.Covariates) []float64 {
	return p.convertFeatures(linalg.Heap, p.evaluateFeatures(linalg.Heap, c))
}

// convertFeatures returns V, given evaluateFeatures.
func (p *Params) convertFeatures(w *linalg.Workspace, features []float64) []float64 {
	return slices.Concat(mulVec(w, p.Field.Weights, features[:p.Field.Weights.Cols]), features[p.Field.Weights.Cols:])
}

// Check rejects parameters that drawing could not use, such as a damaged file's.
func (p *Params) Check() error {
	f, d, b, n := p.Grid, p.Detector, p.Field, p.Grid.Size
	functionCount := b.Len()
	for _, term := range p.Terms {
		functionCount += term.Len()
	}
	switch {
	case n < 2 || n > MaxFrameSize || n%2 != 0:
		return fmt.Errorf("the model grid has %d samples a side, expected an even number up to %d", n, MaxFrameSize)
	case p.Atoms.Rows < 1 || p.Atoms.Cols%(n*n) != 0 || p.AtomsPerComponent() < 1 || p.AtomsPerComponent() > MaxAtoms:
		return fmt.Errorf("ATOMS has %d components of %d samples, expected 1 to %d images of %d×%d in each", p.Atoms.Rows, p.Atoms.Cols, MaxAtoms, n, n)
	case b.Len() < 1 || b.Len() > MaxHarmonics || b.Weights.Cols != len(b.Landmarks)+1:
		return fmt.Errorf("HARMONICS has shape %d×%d, expected 1 to %d rows of %d (1 + landmarks)", b.Len(), b.Weights.Cols, MaxHarmonics, len(b.Landmarks)+1)
	case p.Alpha.Rows != p.Atoms.Rows || p.Alpha.Cols != functionCount:
		return fmt.Errorf("ALPHA has shape %d×%d, expected %d×%d (components × basis functions)", p.Alpha.Rows, p.Alpha.Cols, p.Atoms.Rows, functionCount)
	case !finite(f.ReferenceNM+f.Exponent+p.Band.MaxNM+p.Band.Warp+p.Path.Gamma+p.Path.Reach) ||
		!finite(p.BrighterFatter+d.Diffusion+d.Tail+d.CouplingX+d.CouplingY+d.CouplingDiagonal) ||
		!finite(b.Min[0]+b.Min[1]+b.Max[0]+b.Max[1]) || !(b.Width > 0) ||
		!finite(linalg.Sum(p.Alpha.Clone().Data)+linalg.Sum(b.Weights.Clone().Data)):
		return errors.New("a parameter is not finite")
	case !(p.Band.MinNM <= p.Band.MaxNM) || p.Band.MinNM <= 0 && (p.Band.MaxNM != 0 || f.ReferenceNM != 0):
		return fmt.Errorf("the band, %g to %g nm, is not positive and increasing", p.Band.MinNM, p.Band.MaxNM)
	case p.Path.Iterations < 0 || p.Path.Iterations > MaxIterations:
		return fmt.Errorf("the transport has %d iterations; the limit is %d", p.Path.Iterations, MaxIterations)
	}
	const minSpacingPx, maxSpacingPx, maxSpacingRatio = 0.02, 100, 20
	minStep, maxStep := p.stepRangePx()
	if !(minStep >= minSpacingPx && maxStep <= min(maxSpacingPx, maxSpacingRatio*minStep)) {
		return fmt.Errorf("the model grid's spacing over the band, %.3g to %.3g pixels, is out of range; check the sampling and the exponent", minStep, maxStep)
	}
	if shift, side := p.refractionPx(), float64(n)*maxStep; !(shift <= side) {
		return fmt.Errorf("the refraction moves the PSF by %.3g pixels, beyond its model grid of %.3g; give a smaller one, or wider stamps", shift, side)
	}
	return nil
}

func finite[T linalg.Float](x T) bool { return math.Abs(float64(x)) <= math.MaxFloat64 }
