package likelihood

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/stat"

	"github.com/lambdarca/lrca/internal/deblend"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/star"
)

// deblendedStamp replaces a source's stamp by one without its neighbours. It is immutable.
type deblendedStamp struct {
	window         Window
	pixels, weight []float32 // as loadStamp gives them, with no pedestal
	deblend.Result
}

// buildBlend returns the neighbours about the star's listed position, or nil if there is no stamp or the star has no flux in it.
func (d *deblendedStamp) buildBlend(origin [2]float64) *star.Blend {
	if d == nil || !(d.Sources[0].Flux > 0) {
		return nil
	}
	blend := &star.Blend{}
	for _, source := range d.Sources[1:] {
		if source.Flux > 0 {
			blend.Neighbours = append(blend.Neighbours, star.Neighbour{
				OffsetX: float32(source.Position[0] - origin[0]), OffsetY: float32(source.Position[1] - origin[1]),
				FluxRatio: float32(source.Flux / d.Sources[0].Flux),
			})
		}
	}
	return blend
}

// loadPixels stores the pixels and the sky's weights that the star is fitted to.
func (b *starSolver) loadPixels(source *Source, s *StarState) {
	b.neighbourLight = nil
	if s.deblended == nil || s.deblended.window != b.window {
		b.data.loadStamp(b.pixels, b.skyWeight, source, b.window, b.noise.pedestal)
		return
	}
	linalg.AddScalar(b.pixels, float32(-b.noise.pedestal), s.deblended.pixels)
	copy(b.skyWeight, s.deblended.weight)
	b.neighbourLight = s.deblended.Light
}

// addNeighbourVariance adds photon·N + neighbour·N², for the neighbours' light N over the star's flux. It overwrites b.scratch.
func (b *starSolver) addNeighbourVariance(variance []float32, s *StarState, photon, neighbour float64) {
	if b.neighbourLight != nil {
		linalg.Scale(b.scratch, float32(neighbour/square(s.Flux)), b.neighbourLight)
		linalg.AddScalar(b.scratch, float32(photon/s.Flux), b.scratch)
		linalg.ProdAdd(variance, b.scratch, b.neighbourLight)
	}
}

// measurePeakPower returns the sum of the neighbours' squared peaks, over the star's squared flux.
func (s *StarState) measurePeakPower() float64 {
	if s.deblended == nil {
		return 0
	}
	return s.deblended.PeakPower / square(s.Flux)
}

// Recentring says in which subtractions the prior of a star's centre moves.
type Recentring int

// The choices of Recentring.
const (
	RecentreNever Recentring = iota
	RecentreOnce             // in the star's first subtraction
	RecentreAlways
)

// deblendTask is one source with the state's PSF there. It is valid only during a visit.
type deblendTask struct {
	data   *Dataset
	window Window
	solver *deblend.Solver
	source *Source
	state  *StarState
	stamp  deblend.Stamp // without its pixels
}

// forEachDeblendTask visits the listed sources concurrently.
func forEachDeblendTask(ctx context.Context, d *Dataset, s State, sources []int, visit func(deblendTask)) error {
	solvers := make([]*deblend.Solver, parallel.Workers(d.Threads))
	return mapReduceStars(ctx, d, &s, nil, computeCoefficients(d, s), sources, func(b *starSolver, _, k int, psf matrix) {
		if solvers[b.worker] == nil {
			solvers[b.worker] = deblend.NewSolver(s.Fourier, s.Window.Nx, s.Window.Ny, d.FWHMPx)
		}
		source, state := &d.Sources[k], &s.Stars[k]
		stamp := deblend.Stamp{PSF: psf, Noise: s.Noise.convertForDeblending(d, source, state), PinsSky: s.Noise.pinsSky}
		visit(deblendTask{d, s.Window, solvers[b.worker], source, state, stamp})
	})
}

func (t deblendTask) isOutdated() bool {
	last := t.state.deblended
	return last == nil || last.window != t.window || t.solver.IsOutdated(last.Result, t.stamp)
}

// load returns the stamp with its pixels, and the sources to start from.
func (t deblendTask) load() (deblend.Stamp, []deblend.Source) {
	t.data.loadUnmaskedStamp(&t.stamp, t.source, t.window)
	if t.state.deblended == nil {
		return t.stamp, t.solver.ListSources(t.state.Centre(), t.source.Neighbours)
	}
	return t.stamp, t.state.deblended.Sources
}

// SubtractNeighbours fits the neighbours of the subsample with the state's PSF, and returns a state in which they are subtracted. A star
// keeps an earlier subtraction that is not outdated; the fraction that did not is returned too. Neighbours bias a centroid, so
// the prior of a blended star's centre moves to the fitted one, as recentring says.
func SubtractNeighbours(ctx context.Context, d *Dataset, s State, recentring Recentring) (_ State, outdatedFraction float64, err error) {
	s.Stars = slices.Clone(s.Stars)
	sources := s.Stars.Select((*StarState).IsInSubsample)
	var outdatedCount atomic.Int64
	err = forEachDeblendTask(ctx, d, s, sources, func(t deblendTask) {
		if !t.isOutdated() {
			return
		}
		outdatedCount.Add(1)
		stamp, start := t.load()
		state, deblended := t.state, &deblendedStamp{t.window, stamp.Pixels, stamp.Weight, t.solver.Subtract(stamp, start)}
		recentres := recentring == RecentreAlways || recentring == RecentreOnce && state.deblended == nil
		if fitted := deblended.Sources[0]; recentres && deblended.IsBlended() && fitted.Flux > 0 {
			state.priorCentre, state.Flux = t.solver.MeasureCentroid(deblended.Result), fitted.Flux
			state.nuisance[centreX], state.nuisance[centreY] = 0, 0
		}
		state.deblended = deblended
	})
	return s, float64(outdatedCount.Load()) / float64(len(sources)), err
}

// HasBlendedFraction reports whether at least a fraction of the listed sources have a significant neighbour, and tests no more than it
// must. The PSF may be rough, so its error in the wings, which the neighbours themselves raise, does not count as noise.
func HasBlendedFraction(ctx context.Context, d *Dataset, s State, sources []int, fraction float64) (bool, error) {
	s.Noise.scale[wingTerm] = square(noiseParams.minErrors[1])
	minCount := int64(math.Ceil(fraction * float64(len(sources))))
	var blendedCount, isolatedCount atomic.Int64
	err := forEachDeblendTask(ctx, d, s, sources, func(t deblendTask) {
		switch {
		case blendedCount.Load() >= minCount || int64(len(sources))-isolatedCount.Load() < minCount:
		case t.solver.HasNeighbour(t.load()):
			blendedCount.Add(1)
		default:
			isolatedCount.Add(1)
		}
	})
	return blendedCount.Load() >= minCount, err
}

// SelectSkyConstraint follows SubtractNeighbours. A constant in the PSF is told from the sky by growing with the flux, to within
// the skies' scatter over the root sum of squares of the fluxes' deviations. If that exceeds the wings
// at the stamp's edge, their extrapolation is the better constraint, and later subtractions use it.
func SelectSkyConstraint(d *Dataset, s State) State {
	var skies, fluxes, wingLevels []float64
	for k := range s.Stars {
		if result := s.Stars[k].deblended; result != nil && s.Stars[k].IsUsed() {
			skies = append(skies, result.Sky*d.Sources[k].sigma)
			fluxes = append(fluxes, result.Sources[0].Flux*d.Sources[k].sigma)
			wingLevels = append(wingLevels, result.WingLevel)
		}
	}
	_, scatter := robust.Scatter(skies)
	// The stars outside the subsample will constrain the constant too.
	subsampleCount := len(s.Stars.Select((*StarState).IsInSubsample))
	finalCount := float64(len(fluxes)) * float64(len(s.Stars)) / float64(subsampleCount)
	s.Noise.pinsSky = scatter/math.Sqrt(finalCount*stat.PopVariance(fluxes, nil)) > robust.Median(wingLevels)
	return s
}

// loadUnmaskedStamp sets the stamp's pixels, weights and mask to a window of a source with its neighbours' pixels, but without saturated ones.
func (d *Dataset) loadUnmaskedStamp(stamp *deblend.Stamp, source *Source, w Window) {
	stamp.Pixels, stamp.Weight = make([]float32, w.Len()), make([]float32, w.Len())
	unmasked := *source
	unmasked.Star = source.unmasked
	d.loadStamp(stamp.Pixels, stamp.Weight, &unmasked, w, 0)
	if saturation := d.Set.Chip(source.Chip).Saturation; saturation > 0 {
		for i, pixel := range stamp.Pixels {
			if float64(pixel)*source.sigma >= saturation {
				stamp.Weight[i] = 0
			}
		}
	}
	stamp.Mask = star.CropMask(source.Mask, d.Set.Nx, w.Nx, w.Ny)
}

// convertForDeblending returns the variance of a source's pixels, in units of its sky noise.
func (n *Noise) convertForDeblending(d *Dataset, source *Source, s *StarState) deblend.Noise {
	return deblend.Noise{
		Sky: n.scale[skyTerm] * s.skyVariance, Photon: n.scale[photonTerm] * d.computeNoiseUnits(source, s)[photonTerm] * s.Flux,
		Core: n.scale[coreTerm], Wing: n.scale[wingTerm], Neighbour: max(n.scale[neighbourTerm], n.scale[coreTerm]),
	}
}
