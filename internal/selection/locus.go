package selection

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/star"
)

// locusTuning holds the constants of the fit of the locus across a chip.
var locusTuning = struct {
	iterations, minBright                                                                                             int
	scatter, undersampledScatter                                                                                      [2]float64
	undersampledPx, clipSigmas, keepSigmas, noiseSigmas, ellipticityFactor, brightSNR, maxSpread, pointScatter, ridge float64
}{
	iterations:          8,                        // enough for the members to spread from the seed across a chip
	scatter:             [2]float64{0.015, 0.022}, // bounds on the stars' intrinsic scatter in shapeVector
	undersampledScatter: [2]float64{0.025, 0.045}, // colour and pixel phase scatter the shapes more ...
	undersampledPx:      2.5,                      // ... below this FWHM
	clipSigmas:          3,                        // members of the fit
	keepSigmas:          3.5,                      // stars, in units of the intrinsic scatter ...
	noiseSigmas:         2.5,                      // ... and of the noise, which is tighter since galaxies dominate the faint end
	ellipticityFactor:   1.5,                      // widens that limit for the two components of ellipticity together
	brightSNR:           60,                       // above it, noise adds little to the scatter
	minBright:           12,                       // such candidates, to measure their scatter
	maxSpread:           1.6,                      // × the lower bound: galaxies of one size still differ in ellipticity
	pointScatter:        0.015,                    // bright point sources agree this well; galaxies within the limits above scatter by 0.03 or more
	ridge:               1e-3,                     // regularises the polynomial where the members are collinear
}

// locus is the stars' shape as a function of position, fitted to some candidates.
type locus struct {
	seed       *candidate
	candidates []*candidate
	residuals  [3][]float64 // of each component of each candidate's shape
	reasons    []string     // for rejecting each candidate; empty for a member
}

// newLocus fits the locus through seed, which may be nil, and classifies the candidates without modifying them.
func newLocus(candidates []*candidate, seed *candidate) *locus {
	l := &locus{seed: seed, candidates: candidates, reasons: slices.Repeat([]string{noLocus}, len(candidates))}
	if seed == nil {
		return l
	}
	tuning, bounds := &locusTuning, getScatterBounds(seed)
	inflation := 1 + 4/float64(len(candidates)) // a small sample underestimates its scatter
	var scatter shapeVector
	l.residuals, scatter = fitLocus(candidates, seed, bounds[0]*inflation, bounds[1]*inflation)
	reasons, isBright, brightCount := make([]string, len(candidates)), make([]float64, len(candidates)), 0
	for i, c := range candidates {
		var deviation shapeVector
		for axis := range deviation {
			deviation[axis] = l.residuals[axis][i] / math.Hypot(tuning.keepSigmas*scatter[axis], tuning.noiseSigmas/c.snr)
		}
		switch {
		case deviation[0] > 1:
			reasons[i] = extended
		case deviation[0] < -1:
			reasons[i] = tooSharp
		case math.Hypot(deviation[1], deviation[2]) > tuning.ellipticityFactor:
			reasons[i] = notStarShaped
		case c.snr > tuning.brightSNR:
			isBright[i] = 1
			brightCount++
		}
	}
	ellipticityScatter := (computeScatter(l.residuals[1], isBright) + computeScatter(l.residuals[2], isBright)) / 2
	if brightCount < tuning.minBright || ellipticityScatter <= tuning.maxSpread*bounds[0] {
		l.reasons = reasons
	}
	return l
}

func getScatterBounds(seed *candidate) [2]float64 {
	if seed.fwhm < locusTuning.undersampledPx {
		return locusTuning.undersampledScatter
	}
	return locusTuning.scatter
}

func (l *locus) listMembers() (members []*candidate) {
	for i, c := range l.candidates {
		if l.reasons[i] == "" {
			members = append(members, c)
		}
	}
	return members
}

// isPointLike reports whether the brighter members have one shape, as only the images of point sources do.
func (l *locus) isPointLike() bool {
	members := listBrightest(l.listMembers())
	if len(members) < star.MinStars {
		return false
	}
	count := max(len(members)/2, star.MinStars)
	minSNR := members[count-1].snr
	weights := make([]float64, len(l.candidates))
	for i, c := range l.candidates {
		if l.reasons[i] == "" && c.snr >= minSNR {
			weights[i] = 1
		}
	}
	limit := math.Hypot(locusTuning.pointScatter, 1/max(minSNR, locusTuning.brightSNR))
	limit *= 1 + 1/math.Sqrt(float64(count)) // the error of the scatter
	return !slices.ContainsFunc(l.residuals[:], func(r []float64) bool { return computeScatter(r, weights) > limit })
}

// measureLocalScatter returns the scatter of the members' size and ellipticity between neighbours on the chip.
func (l *locus) measureLocalScatter() (size, ellipticity float64) {
	members := listBrightest(l.listMembers())
	var differences [3][]float64
	for _, c := range members {
		nearest := findNearest(c, members)
		for axis := range differences {
			differences[axis] = append(differences[axis], (c.shape[axis]-nearest.shape[axis])/math.Sqrt2)
		}
	}
	_, size = robust.Scatter(differences[0])
	_, ellipticity = robust.Scatter(append(differences[1], differences[2]...))
	return size, ellipticity
}

// findNearest returns the other candidate that is nearest to c on the chip.
func findNearest(c *candidate, candidates []*candidate) *candidate {
	nearest, minDistance := c, math.Inf(1)
	for _, other := range candidates {
		if distance := (other.X-c.X)*(other.X-c.X) + (other.Y-c.Y)*(other.Y-c.Y); other != c && distance < minDistance {
			nearest, minDistance = other, distance
		}
	}
	return nearest
}

// fitLocus fits each component of the shape as a polynomial of position, by clipped least squares from seed.
func fitLocus(candidates []*candidate, seed *candidate, minScatter, maxScatter float64) (residuals [3][]float64, scatter shapeVector) {
	for axis := range residuals {
		scatter[axis] = searchTuning.radius / 2
		for _, c := range candidates {
			residuals[axis] = append(residuals[axis], c.shape[axis]-seed.shape[axis])
		}
	}
	for range locusTuning.iterations {
		weights := make([]float64, len(candidates))
		for i, c := range candidates {
			chiSquared := 0.0
			for axis, r := range residuals {
				chiSquared += r[i] * r[i] / (scatter[axis] * scatter[axis])
			}
			if chiSquared < locusTuning.clipSigmas*locusTuning.clipSigmas {
				weights[i] = 1 / (minScatter*minScatter + 1/(c.snr*c.snr))
			}
		}
		subtractPolynomial(candidates, weights, residuals[:]...)
		for axis, r := range residuals {
			scatter[axis] = max(minScatter, min(computeScatter(r, weights), maxScatter))
		}
	}
	return residuals, scatter
}

// computeScatter returns the robust standard deviation of the residuals of positive weight, or 0 if there are none.
func computeScatter(residuals, weights []float64) float64 {
	var magnitudes []float64
	for i, r := range residuals {
		if weights[i] > 0 {
			magnitudes = append(magnitudes, math.Abs(r))
		}
	}
	return robust.SigmaPerMAD * robust.FiniteMedian(magnitudes, 0)
}

// subtractPolynomial subtracts from each list of residuals its weighted least-squares polynomial of position. Its
// degree is the highest up to 3 whose n terms have n² members of positive weight.
func subtractPolynomial(candidates []*candidate, weights []float64, lists ...[]float64) {
	memberCount := 0
	low, high := [2]float64{math.Inf(1), math.Inf(1)}, [2]float64{math.Inf(-1), math.Inf(-1)}
	for i, c := range candidates {
		if weights[i] > 0 {
			memberCount++
			low, high = [2]float64{min(low[0], c.X), min(low[1], c.Y)}, [2]float64{max(high[0], c.X), max(high[1], c.Y)}
		}
	}
	if memberCount < 3 {
		return
	}
	n := 1
	for _, termCount := range []int{3, 6, 10} {
		if memberCount >= termCount*termCount {
			n = termCount
		}
	}
	// The members span [−1, 1]. The polynomial is extrapolated to ±2, and is constant beyond.
	normalise := func(v float64, axis int) float64 {
		return max(-2, min(2, (2*v-low[axis]-high[axis])/max(high[axis]-low[axis], 1)))
	}
	workspace := linalg.AcquireWorkspace()
	defer workspace.Release()
	design, weighted := workspace.Mat[float64](n, len(candidates)), workspace.Mat[float64](n, len(candidates))
	for i, c := range candidates {
		u, v := normalise(c.X, 0), normalise(c.Y, 1)
		for term, value := range []float64{1, u, v, u * u, u * v, v * v, u * u * u, u * u * v, u * v * v, v * v * v}[:n] {
			design.Set(term, i, value)
			weighted.Set(term, i, value*weights[i])
		}
	}
	normal := workspace.MulTB(weighted, design)
	for term := 1; term < n; term++ {
		normal.Set(term, term, normal.At(term, term)+locusTuning.ridge*normal.At(0, 0))
	}
	if !linalg.Cholesky(normal) {
		return
	}
	for _, residuals := range lists {
		coefficients := workspace.MulTB(weighted, linalg.AsMat(residuals, 1, len(residuals)))
		linalg.CholeskySolve(normal, coefficients)
		for term := range n {
			linalg.Axpy(residuals, -coefficients.At(term, 0), design.Row(term))
		}
	}
}
