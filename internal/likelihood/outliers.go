package likelihood

import (
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/star"
)

// zoneCount is the number of discs in which a star is tested: its core, the range of companions, and the window.
const zoneCount = 3

// The reasons for rejecting a star.
const (
	reasonNoStar   = "no star at the position"
	reasonBroader  = "broader than the other stars"
	reasonNarrower = "narrower than the other stars"
)

var zoneReasons = [zoneCount]string{"core unlike the other stars'", "companion or blemish", "wings unlike the other stars'"}

// Zone sums the residuals within a disc.
type Zone struct{ ChiSquared, PixelCount float64 }

// normalise returns the Wilson–Hilferty normal deviate of the zone's χ².
func (z Zone) normalise() float64 {
	dof := max(z.PixelCount-3, 1)
	v := 2 / (9 * dof)
	return (math.Cbrt(z.ChiSquared/dof) - 1 + v) / math.Sqrt(v)
}

// ResidualStats compares a star with the model. It is zero if the star could not be fitted.
type ResidualStats struct {
	zones      [zoneCount]Zone
	SNRSquared float64
	// The nuisance parameters without their priors.
	estimate, variance         [nuisanceCount]float32
	varianceStats              varianceStats
	correlation                [2]float32 // of neighbouring pixels' noise, along x and y
	momentSize, momentVariance float32    // see measureMomentSize
}

// Total returns the sums over the whole window.
func (r *ResidualStats) Total() Zone { return r.zones[zoneCount-1] }

// findBadPixels returns the pixels whose residual is too sharp to have passed
// through the optics, such as cosmic rays, and any that stand out far from the star.
func (b *starSolver) findBadPixels() (bad []int32) {
	significance, threshold := b.scratch, outlierParams.badPixelSigma*outlierParams.badPixelSigma
	linalg.Prod(significance, b.residual, b.residual)
	linalg.Prod(significance, significance, b.weight)
	if _, worst := linalg.Bounds(significance); worst < threshold {
		return nil
	}
	psf, w := b.modes.Row(flux), b.window
	_, peak := linalg.Bounds(psf)
	for i, r := range b.residual {
		if significance[i] < threshold {
			continue
		}
		switch sharp := w.measureSmoothness(b.residual, b.weight, i) < b.data.minSmoothness; {
		case sharp && (r > psf[i]/2 || r < -0.7*psf[i] && psf[i] < peak/2):
			bad = append(bad, int32(i))
		case float64(b.radius[i]) > outlierParams.companionFWHM*b.data.FWHMPx:
			for y := max(i/w.Nx-1, 0); y < min(i/w.Nx+2, w.Ny); y++ {
				for x := max(i%w.Nx-1, 0); x < min(i%w.Nx+2, w.Nx); x++ {
					bad = append(bad, int32(y*w.Nx+x))
				}
			}
		}
	}
	slices.Sort(bad)
	return slices.Compact(bad)
}

// computeResidualStats follows fit and marginalise.
func (b *starSolver) computeResidualStats(source *Source, s *StarState) ResidualStats {
	r := b.computeOutlierStats(s)
	r.correlation = b.measureCorrelation(source, s)
	r.varianceStats = b.computeVarianceStats(source, s)
	return r
}

// computeOutlierStats follows fit and measureRadii, and leaves out the statistics of the noise model.
func (b *starSolver) computeOutlierStats(s *StarState) ResidualStats {
	const step = 1e30 // turns a clamp into a comparison with 0
	w, r := linalg.AcquireWorkspace(), ResidualStats{SNRSquared: b.normal.At(flux, flux)}
	defer w.Release()
	squares, unmasked, inside := w.Slice[float32](len(b.weight)), w.Slice[float32](len(b.weight)), b.scratch
	linalg.Prod(squares, b.residual, b.residual)
	linalg.Prod(squares, squares, b.weight)
	linalg.Scale(unmasked, step, b.weight)
	linalg.Clamp(unmasked, unmasked, 0, 1)
	for z, radiusFWHM := range [zoneCount - 1]float64{outlierParams.coreFWHM, outlierParams.companionFWHM} {
		linalg.AddScalar(inside, float32(-radiusFWHM*b.data.FWHMPx), b.radius)
		linalg.Scale(inside, -step, inside)
		linalg.Clamp(inside, inside, 0, 1)
		r.zones[z] = Zone{float64(linalg.Dot(squares, inside)), float64(linalg.Dot(unmasked, inside))}
	}
	r.zones[zoneCount-1] = Zone{float64(linalg.Sum(squares)), float64(linalg.Sum(unmasked))}
	b.estimateNuisance(&r, s)
	r.momentSize, r.momentVariance = b.measureMomentSize(s)
	return r
}

// estimateNuisance follows fit, and stores in r the nuisance parameters without their priors.
func (b *starSolver) estimateNuisance(r *ResidualStats, s *StarState) {
	for e := centreX; e < b.activeCount; e++ {
		precision := 1 / b.inverse.At(e, e)
		dataPrecision := max(precision-b.priorPrecision[e], 1e-6)
		r.estimate[e], r.variance[e] = float32(s.nuisance[e]*precision/dataPrecision), float32(b.noise.inflation/dataPrecision)
	}
}

// zoneDistribution holds the location and scale of each zone's normalised χ² over some stars.
type zoneDistribution [zoneCount]struct{ median, sigma float64 }

// widen raises a distribution to that of the listed stars, if there are enough of them.
func (z zoneDistribution) widen(stars Stars, indices []int) zoneDistribution {
	deviates := make([]float64, len(indices))
	for zone := 0; zone < zoneCount && len(indices) >= star.MinStars; zone++ {
		for i, k := range indices {
			deviates[i] = stars[k].Residuals.zones[zone].normalise()
		}
		median, sigma := robust.Scatter(deviates)
		z[zone].median, z[zone].sigma = max(z[zone].median, median), max(z[zone].sigma, sigma)
	}
	return z
}

// outlierTest compares a star's statistics with the others', so an error in the noise that is common to all rejects none.
type outlierTest struct {
	fitted, reserved          zoneDistribution
	typicalSize, sizeVariance float64 // of the stars' own sizes
	computeIsolation          func(k int) float64
}

// newOutlierTest returns the test that the stars of the subsample define.
func newOutlierTest(s State) outlierTest {
	t := outlierTest{computeIsolation: newIsolation(s)}
	// Reserved stars have out-of-sample χ². Compare them with each other, or rejection biases the validation error low.
	t.fitted = zoneDistribution{{0, 1}, {0, 1}, {0, 1}}.widen(s.Stars, s.Stars.Used())
	t.reserved = t.fitted.widen(s.Stars, s.Stars.Select(func(s *StarState) bool { return s.Reserved && s.IsInSubsample() && s.Residuals.SNRSquared > 0 }))
	// Galaxies and binaries are only ever too broad, so the scatter of sizes comes from below their mode.
	sizes, variances := s.Stars.collectEstimates(size)
	typicalSize, scatter := robust.LowerScatter(sizes)
	t.typicalSize, t.sizeVariance = typicalSize, max(square(scatter)-robust.Median(variances), 0)
	return t
}

// updateRobustWeight sets that of source k from its residuals. The model is less certain where stars are sparse, and a star
// rejected there could never correct it, so the departure that a star is allowed grows with its isolation.
func (t *outlierTest) updateRobustWeight(k int, s *StarState) {
	r := &s.Residuals
	if !(r.SNRSquared > 0) {
		s.RobustWeight, s.rejectionReason = 0, reasonNoStar
		return
	}
	excess, reason := float64(r.estimate[size])-t.typicalSize, reasonBroader
	if excess < 0 {
		reason = reasonNarrower
	}
	worst, departure := math.Abs(excess)/math.Sqrt(t.sizeVariance+float64(r.variance[size])), math.Abs(excess)/2
	reference := &t.fitted
	if s.Reserved {
		reference = &t.reserved
	}
	for i, zone := range r.zones {
		if z := (zone.normalise() - reference[i].median) / reference[i].sigma; z > worst {
			worst, reason = z, zoneReasons[i]
			departure = math.Sqrt(max(zone.ChiSquared-zone.PixelCount, 0) / r.SNRSquared)
		}
	}
	switch p := outlierParams; {
	case worst < p.downweightSigma || s.SkipRejection:
		s.RobustWeight, s.rejectionReason = 1, ""
		s.SkipRejection = false
	case worst < p.rejectSigma || departure < p.minDeparture*linalg.ClampScalar(t.computeIsolation(k), 1, p.maxIsolation):
		s.RobustWeight, s.rejectionReason = square(p.downweightSigma/worst), ""
	default:
		s.RobustWeight, s.rejectionReason = 0, reason
	}
}

// newIsolation returns the root of a star's leverage on the basis functions, over the mean star's.
func newIsolation(s State) func(k int) float64 {
	n := s.gram.Rows
	inverse := s.gram.Clone()
	for j := range n {
		inverse.Row(j)[j] += 1e-3
	}
	if _, ok := linalg.InvertSPD(inverse, inverse); n == 0 || n > s.Design.Values.Cols || !ok {
		return func(int) float64 { return 1 }
	}
	return func(k int) (leverage float64) {
		values := make([]float64, n)
		linalg.Convert(values, s.Design.Values.Row(k)[:n])
		for j, value := range values {
			leverage += value * linalg.Dot(inverse.Row(j), values)
		}
		return math.Sqrt(leverage / float64(n))
	}
}

// checkStarCount returns an error if too few stars are used.
func checkStarCount(d *Dataset, stars Stars) error {
	if count := len(stars.Used()); count < d.MinStars {
		return fmt.Errorf("%w: %d of %d look like one point source; a fit needs at least %d", star.ErrTooFewStars, count, len(d.Set.Stars), d.MinStars)
	}
	return nil
}
