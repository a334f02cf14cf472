package lrca

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/star"
)

// SED is a spectrum as the detector counts it: the photons at each wavelength, in any unit.
type SED struct {
	WavelengthNM []float64
	Photons      []float32
}

// Target is the position and the spectrum for which a PSF is drawn. Beyond the field that the
// stars cover, the PSF is that at its edge.
type Target struct {
	X, Y     float64
	Chip     int // needed on a mosaic
	Exposure int // needed in a series, where they are numbered from 1; other models ignore it
	// Flux is the source's total, in image units, on which the brighter-fatter effect depends. Zero or less is a faint source.
	Flux float64
	// A chromatic model needs either WavelengthNM or SED, within its band.
	WavelengthNM float64
	SED          SED
	// OffsetX and OffsetY move the PSF's centre from the stamp's middle sample, in pixels.
	OffsetX, OffsetY float64
}

// InPhase returns the target offset by its position's sub-pixel phase, so that
// the stamp's middle sample is the centre of the pixel nearest X, Y.
func (t Target) InPhase() Target {
	t.OffsetX, t.OffsetY = star.Phase(t.X), star.Phase(t.Y)
	return t
}

func (t Target) hasSpectrum() bool { return t.WavelengthNM != 0 || len(t.SED.Photons) > 0 }

// DrawOptions say how PSFs are sampled. The zero value draws the detector's pixels.
type DrawOptions struct {
	Oversample float64 // samples per pixel; 1 by default
	Size       int     // samples a side; by default, odd and about as wide as the stars' stamps
	// NoPixel leaves out the square pixel, for a tool that convolves by it. The
	// rest of the detector's response stays.
	NoPixel bool
	// Exact keeps the terms that are otherwise skipped, which change a stamp by
	// about 1e-4 of its norm. It is many times slower.
	Exact   bool
	Threads int // of DrawAll; 0 for every core
}

// Stamp is a drawn PSF: Size rows of Size samples.
type Stamp struct {
	Size    int
	Samples []float32
}

// At returns the sample in a 0-based column and row.
func (s Stamp) At(x, y int) float32 { return s.Samples[y*s.Size+x] }

// TargetError is the error of one target of many.
type TargetError struct {
	Index int // from 0
	Err   error
}

func (e *TargetError) Error() string { return fmt.Sprintf("target at index %d: %v", e.Index, e.Err) }
func (e *TargetError) Unwrap() error { return e.Err }

// Resolve checks the options and fills in the defaults.
func (m *Model) Resolve(o DrawOptions) (DrawOptions, error) {
	o.Oversample = cmp.Or(o.Oversample, 1)
	if o.Size == 0 {
		o.Size = computeOddSize(m, o.Oversample, (*model.Params).CoverPx)
	}
	return o, o.grid().Check()
}

// computeOddSize returns the side of a stamp that lies within the widest part's radius.
func computeOddSize(m *Model, oversample float64, radiusPx func(*model.Params) float64) int {
	size := 1
	for _, p := range m.parts {
		size = max(size, 2*int(min(radiusPx(p.Params)*oversample, model.MaxSize))-1)
	}
	return size
}

func (o DrawOptions) grid() model.Grid {
	return model.Grid{Nx: o.Size, Ny: o.Size, StepPx: 1 / o.Oversample, NoPixel: o.NoPixel, Exact: o.Exact}
}

// Draw returns the PSF of one target.
func (m *Model) Draw(t Target, o DrawOptions) (Stamp, error) {
	o, err := m.Resolve(o)
	if err != nil {
		return Stamp{}, err
	}
	stamp := Stamp{o.Size, make([]float32, o.Size*o.Size)}
	if err := drawTarget(m, stamp.Samples, o.grid(), t); err != nil {
		return Stamp{}, err
	}
	return stamp, nil
}

// DrawAll stores the targets' stamps in dst, one after another. Each is what Draw
// returns, whatever the order and the threads. If targets are invalid, the error is
// the first one's [TargetError].
func (m *Model) DrawAll(ctx context.Context, dst []float32, targets []Target, o DrawOptions) error {
	o, err := m.Resolve(o)
	if err != nil {
		return err
	}
	area := o.Size * o.Size
	if len(dst) != len(targets)*area {
		return fmt.Errorf("%d stamps of %d×%d need %d samples, not %d", len(targets), o.Size, o.Size, len(targets)*area, len(dst))
	}
	// Waking a thread costs about as much as samplesPerThread samples, and a stamp at least as much as minSamples.
	const samplesPerThread, minSamples = 1 << 16, 1 << 12
	if !o.Exact {
		o.Threads = min(parallel.Workers(o.Threads), 1+len(targets)*max(area, minSamples)/samplesPerThread)
	}
	return forEachTarget(ctx, o.Threads, len(targets), func(i int) error { return drawTarget(m, dst[i*area:][:area], o.grid(), targets[i]) })
}

// forEachTarget runs the tasks in parallel, and returns the error of the first that fails.
func forEachTarget(ctx context.Context, threads, n int, task func(i int) error) error {
	return parallel.Try(ctx, threads, n, func(_, i int) error {
		if err := task(i); err != nil {
			return &TargetError{i, err}
		}
		return nil
	})
}

func drawTarget(m *Model, dst []float32, g model.Grid, t Target) error {
	psf, placed, err := m.resolveTarget(t)
	if err != nil {
		return err
	}
	return psf.Draw(dst, g, placed)
}

// resolveTarget returns the model that serves a target, and the target in its field.
func (m *Model) resolveTarget(t Target) (*model.Model, model.Target, error) {
	placed := model.Target{Chip: t.Chip, Flux: max(t.Flux, 0), OffsetX: t.OffsetX, OffsetY: t.OffsetY, WavelengthNM: t.SED.WavelengthNM, Shares: t.SED.Photons}
	if math.IsNaN(t.Flux) || math.IsInf(t.Flux, 0) {
		return nil, placed, fmt.Errorf("the flux is %g; give a finite one, or 0 for a faint source", t.Flux)
	}
	if t.WavelengthNM != 0 {
		if len(t.SED.WavelengthNM)+len(t.SED.Photons) > 0 {
			return nil, placed, errors.New("give a wavelength or an SED, not both")
		}
		placed.WavelengthNM, placed.Shares = []float64{t.WavelengthNM}, []float32{1}
	}
	p, err := m.part(t.Chip)
	if err != nil {
		return nil, placed, err
	}
	if placed.Exposure, err = m.series.resolveNumber(t.Exposure); err != nil {
		return nil, placed, err
	}
	if m.contents.FieldChips != nil && len(m.contents.Chips) == 1 && t.Chip == 0 { // one chip of a series' mosaic
		t.Chip, placed.Chip = m.contents.Chips[0].ID, m.contents.Chips[0].ID
	}
	if placed.Position, err = p.layout.Field(t.Chip, t.X, t.Y); err != nil {
		return nil, placed, err
	}
	placed.Orientation, placed.Distortion = p.layout.Orientation(t.Chip), p.layout.Distortion(t.Chip, t.X, t.Y)
	psf, err := p.psf()
	return psf, placed, err
}
