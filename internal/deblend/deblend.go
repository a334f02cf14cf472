// Package deblend fits the point sources around a star with a given PSF, as DAOPHOT's ALLSTAR does
// (Stetson 1987, PASP 99, 191), so that their light can be subtracted. The model of a stamp is
//
//	pixels = Σ_j flux_j · PSF(x − x_j, y − y_j) + sky + slope·(x, y) + noise,  flux_j ≥ 0
//
// Source 0 is the star. The others are listed by a catalogue or detected in the residual.
package deblend

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/moments"
)

type matrix = forward.Matrix

func square(x float64) float64 { return x * x }

// Source is a point source. Its position is in pixels from the stamp's element [ny/2][nx/2].
type Source struct {
	Position [2]float64
	Flux     float64
	SNR      float64    // of the flux, with all other parameters fixed
	offset   [2]float64 // from the star, as listed
	isListed bool
}

// Noise gives the variance of a pixel with the light L of a source whose peak is P:
// Sky/weight + Photon·L + Core·L² + Wing·P². The last two terms are the PSF's own error.
// Neighbour replaces Core for the neighbours, whose spectra are not the star's.
type Noise struct{ Sky, Photon, Core, Wing, Neighbour float64 }

// Result is what was subtracted from a stamp.
type Result struct {
	Sources    []Source  // the star, and then its neighbours
	Light      []float32 // of the neighbours, not below 0
	PeakPower  float64   // the sum of their squared peaks, each times the fraction of the stamp that it reaches
	Leverage   []float32 // the fraction of each pixel's noise variance that was subtracted with them
	Sky        float64   // at the stamp's centre
	WingLevel  float64   // the PSF at the stamp's edge, if its wings fall as a power of the radius
	conditions conditions
}

// Stamp is a star with its surroundings.
type Stamp struct {
	Pixels []float32
	Weight []float32 // the sky's inverse variance, over Noise.Sky; 0 at bad pixels, whose Pixels must be finite
	Mask   []bool    // pixels known to hold other objects' light, or nil
	PSF    matrix    // Fourier coefficients
	Noise  Noise
	// PinsSky subtracts the sky's level too: the one for which the PSF at the stamp's edge is Result.WingLevel.
	PinsSky bool
}

// Solver deblends stamps of one size. It holds scratch memory, so each worker needs its own.
type Solver struct {
	nx, ny      int
	fwhmPx      float64
	reachPx     float64 // along each axis from a source, within which the PSF is known
	starReachPx float64 // the same for the star, whose stamp the grid was made to cover
	sampler     *forward.Sampler
	filter      filter
	skyImages   matrix
	// rings hold the factors that take a PSF's Fourier coefficients to its means on an inner and an outer ring. They are nil if the stamp is too small to show wings.
	rings [2][]float32
}

// NewSolver returns a solver for a PSF on a Fourier grid.
func NewSolver(grid forward.FourierGrid, nx, ny int, fwhmPx float64) *Solver {
	s := &Solver{
		nx: nx, ny: ny, fwhmPx: fwhmPx, reachPx: min(float64(max(nx, ny)), grid.PeriodPx) / 2, starReachPx: grid.PeriodPx / 2,
		sampler: grid.NewSampler(nx, ny, 1), filter: newFilter(nx, ny, fwhmPx), skyImages: linalg.NewMat[float32](skyTermCount, nx*ny),
	}
	for i := range nx * ny {
		s.skyImages.Set(0, i, 1)
		s.skyImages.Set(1, i, float32(i%nx-nx/2))
		s.skyImages.Set(2, i, float32(i/nx-ny/2))
	}
	if outerPx := float64(min(nx, ny)/2) * 0.95; outerPx >= tuning.minWingFWHM*fwhmPx {
		s.rings = [2][]float32{s.transformRing(grid, tuning.innerRing*outerPx), s.transformRing(grid, outerPx)}
	}
	return s
}

// transformRing returns the adjoint of sampling, applied to the weights of the mean over a ring.
func (s *Solver) transformRing(grid forward.FourierGrid, radiusPx float64) []float32 {
	ring, factors := linalg.NewMat[float32](s.ny, s.nx), linalg.NewMat[float32](grid.Size, grid.Size)
	for i := range ring.Data {
		if x, y := i%s.nx-s.nx/2, i/s.nx-s.ny/2; math.Abs(float64(x*x+y*y)/square(radiusPx)-1) < 2*max(0.06, 0.5/radiusPx) {
			ring.Data[i] = 1
		}
	}
	linalg.Scale(ring.Data, 1/max(linalg.Sum(ring.Data), 1), ring.Data)
	s.sampler.Adjoint(factors, ring)
	return factors.Data
}

// ListSources returns the first estimate for Subtract: the star at centre, and its
// neighbours at offsets from it. An offset too small to resolve is taken for a duplicate row.
func (s *Solver) ListSources(centre [2]float64, offsets [][2]float32) []Source {
	sources := []Source{{Position: centre, isListed: true}}
	for _, o := range offsets {
		source := Source{offset: [2]float64{float64(o[0]), float64(o[1])}, isListed: true}
		source.Position = [2]float64{centre[0] + source.offset[0], centre[1] + source.offset[1]}
		if len(sources) < tuning.maxSources && s.measureOutside(source.Position) < s.reachPx-1 && !s.isNear(sources, source.Position, tuning.minListedFWHM) {
			sources = append(sources, source)
		}
	}
	return sources
}

// measureOutside returns a position's distance beyond the stamp's edge, along the axis where that is greater.
func (s *Solver) measureOutside(position [2]float64) float64 {
	return max(math.Abs(position[0])-float64(s.nx)/2, math.Abs(position[1])-float64(s.ny)/2)
}

// isNear reports whether one of the sources is within distanceFWHM of position.
func (s *Solver) isNear(sources []Source, position [2]float64, distanceFWHM float64) bool {
	return slices.ContainsFunc(sources, func(source Source) bool {
		return square(source.Position[0]-position[0])+square(source.Position[1]-position[1]) < square(distanceFWHM*s.fwhmPx)
	})
}

// Subtract fits the stamp, starting from the sources of ListSources or of an earlier call. It subtracts the neighbours and
// the sky's slope from stamp.Pixels, and sets stamp.Weight to 0 at other objects that point sources do not explain.
func (s *Solver) Subtract(stamp Stamp, start []Source) Result {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	c := newScene(w, s, stamp, start, false)
	c.fitAndDetect()
	c.subtractNeighbours()
	result := c.buildResult()
	result.Leverage, result.conditions = c.computeLeverage(), s.measureConditions(linalg.Heap, stamp)
	return result
}

// HasNeighbour fits the stamp as Subtract does, and leaves it unchanged. It reports whether there is a significant neighbour that
// is listed or outshines the star at its position. A fainter one may be the star's own light, if its PSF differs much from stamp.PSF.
func (s *Solver) HasNeighbour(stamp Stamp, start []Source) bool {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	c := newScene(w, s, stamp, start, false)
	c.fitAndDetect()
	starLight := w.Slice[float32](len(c.light))
	linalg.Sub(starLight, c.light, c.neighbourLight)
	return slices.ContainsFunc(c.components[1:], func(p component) bool {
		own, ofStar := c.compareLight(p, starLight)
		return p.SNR > tuning.blendedSigma && (p.isListed || own > tuning.distinctContrast*ofStar)
	})
}

// SubtractFixed is Subtract for sources that were fitted before. It fits only their fluxes and the sky, and leaves Result.Leverage nil.
func (s *Solver) SubtractFixed(stamp Stamp, sources []Source) Result {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	c := newScene(w, s, stamp, sources[:min(len(sources), tuning.maxSources)], true)
	c.fit()
	c.measureScatter(c.filterResidual())
	c.subtractNeighbours()
	return c.buildResult()
}

func (c *scene) buildResult() Result {
	light := make([]float32, len(c.neighbourLight))
	linalg.Clamp(light, c.neighbourLight, 0, math.MaxFloat32)
	return Result{Sources: c.listSources(), Light: light, PeakPower: c.peakPower, Sky: c.sky[0], WingLevel: c.wingLevel}
}

// MeasureCentroid returns the adaptive centre that the star of a result of Subtract would have alone. Unlike
// its Position, that does not depend on how the PSF was centred.
func (s *Solver) MeasureCentroid(r Result) [2]float64 {
	position := r.Sources[0].Position
	shape, _ := moments.Coarse.Adaptive(moments.Image{Pixels: r.conditions.psf, Nx: s.nx}, moments.Round(s.fwhmPx/math.Sqrt(8*math.Ln2))) // centred if it fails
	return [2]float64{position[0] + shape.X, position[1] + shape.Y}
}

// IsBlended reports whether the sources include a significant neighbour.
func (r Result) IsBlended() bool {
	return slices.ContainsFunc(r.Sources[1:], func(source Source) bool { return source.SNR > tuning.blendedSigma })
}
