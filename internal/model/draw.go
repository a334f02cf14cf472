package model

import (
	"errors"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// Limits on a drawing.
const (
	MaxSize     = 4096
	MaxOffsetPx = 64
	maxStepPx   = 1000
)

// Grid says how a PSF is sampled. Each sample is the PSF at a point times StepPx²,
// a fraction of the model's total flux, so a cropped stamp sums to less than 1.
type Grid struct {
	Nx, Ny int
	StepPx float64 // 1/oversample
	// NoPixel leaves out the convolution by the square pixel, and keeps the rest
	// of the detector's response.
	NoPixel bool
	// Exact sums over every wavelength and component. Otherwise negligible terms
	// are skipped, after a few milliseconds of preparation per model.
	Exact bool
	// SharedOffsetPx is an offset up to which all targets share one preparation. Those up to half a pixel always do.
	SharedOffsetPx float64
}

// Check rejects a grid that cannot be drawn.
func (g Grid) Check() error {
	if min(g.Nx, g.Ny) < 1 || max(g.Nx, g.Ny) > MaxSize {
		return fmt.Errorf("the size is %d; give 1 to %d samples", max(g.Nx, g.Ny), MaxSize)
	}
	if !(g.StepPx > 0) || !finite(g.StepPx) {
		return fmt.Errorf("the oversampling is %g; give a positive number", 1/g.StepPx)
	}
	if g.StepPx > maxStepPx {
		return fmt.Errorf("the oversampling is %.3g; give at least %g samples to a pixel", 1/g.StepPx, 1.0/maxStepPx)
	}
	return nil
}

// Target holds the covariates and the spectrum for which a PSF is drawn.
type Target struct {
	basis.Covariates
	Orientation forward.Orientation // of the chip whose axes the stamp has
	Distortion  forward.Warp        // the rest of the Jacobian from the field to that chip
	// OffsetX and OffsetY move the PSF's centre from sample [Ny/2][Nx/2], in pixels.
	OffsetX, OffsetY float64
	// Shares are the detected photons at each of WavelengthNM, in any unit. An
	// achromatic model needs neither.
	WavelengthNM []float64
	Shares       []float32
}

// drawCache holds what consecutive targets mostly share. It never changes a result.
type drawCache struct {
	wavelengths wavelengthCache
	terms       termLists
	charge      *forward.ChargeDisplacement
	chargeGrid  Grid
}

// Draw stores the PSF of a target in dst, as Ny rows of Nx samples. The result
// depends on its arguments alone.
func (m *Model) Draw(dst []float32, g Grid, t Target) error {
	w, cache := linalg.AcquireWorkspace(), m.caches.Get().(*drawCache)
	defer w.Release()
	defer m.caches.Put(cache)
	plan, expansion, coefficients, err := m.computeCoefficients(w, cache, g, t)
	if err != nil {
		return err
	}
	plan.sampleStamp(w, dst, coefficients, expansion, g, t)
	if strength := t.Flux * m.params.BrighterFatter; strength != 0 {
		if cache.chargeGrid != g {
			cache.charge, cache.chargeGrid = forward.NewChargeDisplacement(g.Nx, g.Ny, g.StepPx), g
		}
		stamp, change := linalg.AsMat(dst, g.Ny, g.Nx), w.Mat[float32](g.Ny, g.Nx)
		cache.charge.Apply(change, stamp, strength)
		linalg.Add(stamp.Data, stamp.Data, change.Data)
	}
	return nil
}

// Transform returns the Fourier coefficients, allocated in w, that Draw samples, and their grid. They are without brighter-fatter.
func (m *Model) Transform(w *linalg.Workspace, g Grid, t Target) (forward.Matrix, forward.FourierGrid, error) {
	cache := m.caches.Get().(*drawCache)
	defer m.caches.Put(cache)
	plan, expansion, coefficients, err := m.computeCoefficients(w, cache, g, t)
	if err != nil {
		return coefficients, forward.FourierGrid{}, err
	}
	if expansion != nil {
		profiles := expansion.profiles.View(0, 0, coefficients.Rows, plan.grid.Size)
		coefficients = w.MulTA(profiles, w.Mul(coefficients, profiles))
	}
	return coefficients, plan.grid, nil
}

// computeCoefficients returns a target's Fourier coefficients or, if expansion is not nil, the leading square of those on its profiles.
func (m *Model) computeCoefficients(w *linalg.Workspace, cache *drawCache, g Grid, t Target) (plan *renderPlan, expansion *truncatedExpansion, coefficients forward.Matrix, err error) {
	if err := errors.Join(g.Check(), t.check()); err != nil {
		return nil, nil, coefficients, err
	}
	fractions, err := cache.wavelengths.normaliseSpectrum(w, m, t.WavelengthNM, t.Shares)
	if err != nil {
		return nil, nil, coefficients, err
	}
	if plan, err = m.findPlan(g, t); err != nil {
		return nil, nil, coefficients, err
	}
	features := m.params.evaluateFeatures(w, t.Covariates)
	if !g.Exact && m.params.ExposureRefractionPx == nil { // an expansion for each exposure would seldom repay its preparation
		expansion = plan.expansion()
	}
	if expansion == nil {
		coefficients = plan.sumExactly(w, features, cache.wavelengths.clampedNM, fractions)
	} else {
		coefficients = expansion.sum(w, &cache.terms, features, mulVec(w, cache.wavelengths.getLegendre(m.params.Band, expansion.degreeCount), fractions))
	}
	switch {
	case m.params.Distorted == 0 || t.Distortion == forward.Warp{}:
	case expansion == nil:
		plan.warper().Apply(coefficients, t.Distortion)
	default:
		expansion.warper().apply(w, coefficients, t.Distortion)
	}
	return plan, expansion, coefficients, nil
}

func (t Target) check() error {
	if !finite(t.Position[0]) || !finite(t.Position[1]) {
		return fmt.Errorf("position (%g, %g) is not finite", t.Position[0], t.Position[1])
	}
	if !(t.Flux >= 0) || !finite(t.Flux) {
		return fmt.Errorf("the flux is %g; give a finite value of 0 or more, in image units", t.Flux)
	}
	if !(t.maxOffsetPx() <= MaxOffsetPx) {
		return fmt.Errorf("the offset is (%g, %g); keep it within %d pixels", t.OffsetX, t.OffsetY, MaxOffsetPx)
	}
	return nil
}

func (t Target) maxOffsetPx() float64 { return max(math.Abs(t.OffsetX), math.Abs(t.OffsetY)) }

// mulVec returns a·x.
func mulVec[T linalg.Float](w *linalg.Workspace, a linalg.Mat[T], x []T) []T {
	return w.MulTB(linalg.AsMat(x, 1, len(x)), a).Data
}
