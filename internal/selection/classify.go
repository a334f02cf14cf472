package selection

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/star"
)

// classifyTuning holds the constants of the choice among loci. Widths are differences in log width.
var classifyTuning = struct {
	dipWidths                                                                                           []float64
	maxArtefactFWHM, artefactGap, chipTolerance, trendWidth, minDipEvidence, weakDipEvidence, maxMixing float64
}{
	maxArtefactFWHM: 2.5,                                 // pixels: resampling spreads a hot pixel or a cosmic ray no further
	artefactGap:     0.2,                                 // between artefacts and stars; colour moves a star less
	chipTolerance:   0.15,                                // a locus this near the mosaic's is the chip's own, even if it is not point-like
	trendWidth:      0.3,                                 // wider galaxies show little of the PSF's trend over the field
	dipWidths:       []float64{0.025, 0.035, 0.05, 0.07}, // of the bins; they span the scatter of bright and of faint stars
	minDipEvidence:  6,                                   // log-likelihood ratio; unimodal sizes reach it in under 1% of fields
	maxMixing:       0.35,                                // nearest neighbours across two populations, over their count if the two were mixed
	weakDipEvidence: 2,                                   // suffices below a locus whose sizes vary as those of stars do not
}

// classify rejects the candidates of each chip that are not stars.
//
// A chip follows the locus of the whole mosaic unless its own is point-like or near that one.
// So the seeing may differ between images, yet the galaxies of a chip without stars are not selected.
func classify(chips [][]*candidate) {
	common := findStellarLocus(slices.Concat(chips...))
	loci := []*locus{common}
	if len(chips) > 1 {
		loci = nil
		inCommon := map[*candidate]bool{}
		for _, c := range common.candidates {
			inCommon[c] = true
		}
		for _, list := range chips {
			own := findStellarLocus(list)
			isNear := own.seed != nil && common.seed != nil && math.Abs(own.seed.shape[0]-common.seed.shape[0]) < classifyTuning.chipTolerance
			if !own.isPointLike() {
				seed := common.seed
				if isNear && inCommon[own.seed] {
					seed = own.seed
				}
				own = newLocus(slices.DeleteFunc(slices.Clone(list), func(c *candidate) bool { return !inCommon[c] }), seed)
			}
			loci = append(loci, own)
		}
	}
	for _, c := range slices.Concat(chips...) {
		c.Rejected = extended // above a dip, and so in no locus
	}
	for _, l := range loci {
		for i, c := range l.candidates {
			c.Rejected = l.reasons[i]
		}
		acceptOtherRegions(l)
	}
}

// acceptOtherRegions accepts the stars beyond a step in the PSF, such as an edge in a coadd, which the
// polynomial of l cannot follow. They are point-like too, and have few members of l among them.
func acceptOtherRegions(l *locus) {
	for stars := listBrightest(l.listMembers()); len(stars) >= star.MinStars; {
		rejected := slices.DeleteFunc(slices.Clone(l.candidates), func(c *candidate) bool { return !isRejected(c) })
		other := newLocus(rejected, findCluster(rejected))
		if !other.isPointLike() {
			return
		}
		members := other.listMembers()
		both := listBrightest(slices.Concat(stars, members))
		var count, mixedCount float64
		for _, c := range both {
			if isRejected(c) {
				count++
				if !isRejected(findNearest(c, both)) {
					mixedCount++
				}
			}
		}
		if expected := count * (1 - count/float64(len(both))); expected < star.MinStars || mixedCount > classifyTuning.maxMixing*expected {
			return
		}
		for _, c := range members {
			c.Rejected = ""
		}
		stars = both
	}
}

// findStellarLocus returns the locus of the point sources. It leaves out the candidates above a dip in size.
//
// No celestial source is narrower than the PSF, so stars form the smallest cluster, with two exceptions.
// Detector artefacts are smaller still; they are recognised because a wider cluster is point-like, which
// galaxies never are. And a few stars do not stand out as a cluster just below many compact galaxies.
func findStellarLocus(candidates []*candidate) *locus {
	l := newLocus(candidates, findCluster(candidates))
	for narrow := l; narrow.seed != nil && narrow.seed.fwhm < classifyTuning.maxArtefactFWHM; {
		minSize := narrow.seed.shape[0] + classifyTuning.artefactGap
		seed := findCluster(slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return c.shape[0] < minSize }))
		narrow = newLocus(candidates, seed)
		if narrow.isPointLike() {
			l = narrow
		}
	}
	if l.isPointLike() {
		return l
	}
	minEvidence := classifyTuning.minDipEvidence
	if len(l.listMembers()) >= star.MinStars {
		size, ellipticity := l.measureLocalScatter()
		maxScatter := getScatterBounds(l.seed)[1]
		if !(size > maxScatter) { // stars agree with their neighbours
			return l
		}
		if size > max(locusTuning.maxSpread*maxScatter, 2*ellipticity) { // noise and blends would scatter both
			minEvidence = classifyTuning.weakDipEvidence
		}
	}
	below, above := splitAtDip(candidates, minEvidence)
	if below == nil {
		return l
	}
	narrow := newLocus(below, findCluster(below))
	if len(l.listMembers()) < star.MinStars || narrow.isPointLike() && !newLocus(above, findCluster(above)).isPointLike() {
		return narrow
	}
	return l
}

// splitAtDip splits the candidates at the most significant dip near the lower end of their sizes, or returns nil.
//
// Three adjacent bins in size, at the ellipticity of one of the smallest sources, are tested for log-concavity.
// The PSF's trend over the field may be as large as the dip. Compact galaxies share it, so the test is repeated without it.
func splitAtDip(candidates []*candidate, minEvidence float64) (below, above []*candidate) {
	const maxSeeds = 48
	sorted := slices.SortedStableFunc(slices.Values(candidates), compareSNR)
	bright := sorted[:min(searchTuning.maxCandidates, len(sorted))]
	slices.SortStableFunc(bright, func(a, b *candidate) int { return cmp.Compare(a.shape[0], b.shape[0]) })
	raw, weights := make([]float64, len(sorted)), make([]float64, len(sorted))
	for i, c := range sorted {
		raw[i] = c.shape[0]
		if i < len(bright) && c.shape[0] < bright[len(bright)/20].shape[0]+classifyTuning.trendWidth {
			weights[i] = 1
		}
	}
	detrended := slices.Clone(raw)
	subtractPolynomial(sorted, weights, detrended)
	var bestSizes []float64
	var maxSize float64
	for _, sizes := range [][]float64{raw, detrended} {
		for s, seed := range bright[:min(maxSeeds, len(bright)/3)] {
			for _, width := range classifyTuning.dipWidths {
				var counts [4]float64 // the first is of all the smaller sizes
				for i, c := range bright {
					bin := max((sizes[i]-sizes[s])/width+1.5, 0)
					if de1, de2 := c.shape[1]-seed.shape[1], c.shape[2]-seed.shape[2]; bin < 4 && de1*de1+de2*de2 < width*width {
						counts[int(bin)]++
					}
				}
				if evidence := computeDipEvidence(counts[1], counts[2], counts[3]); evidence > minEvidence && counts[1] >= max(star.MinStars, 2*counts[0]) {
					minEvidence = evidence
					bestSizes, maxSize = sizes, sizes[s]+0.75*width
				}
			}
		}
	}
	for i, size := range bestSizes {
		if size <= maxSize {
			below = append(below, sorted[i])
		} else {
			above = append(above, sorted[i])
		}
	}
	return below, above
}

// computeDipEvidence returns the Poisson log-likelihood ratio of three adjacent counts (a, f, b) against a
// log-concave density, which has f² ≥ ab. The best such means are (a − t, f + 2t, b − t) at equality.
func computeDipEvidence(a, f, b float64) (evidence float64) {
	counts := [3]float64{a, f, b}
	if f*f >= a*b {
		return 0
	}
	linear := 4*f + a + b
	t := (math.Sqrt(linear*linear+12*(a*b-f*f)) - linear) / 6
	for i, mean := range [3]float64{a - t, f + 2*t, b - t} {
		if counts[i] > 0 {
			evidence += counts[i] * math.Log(counts[i]/mean)
		}
	}
	return evidence
}
