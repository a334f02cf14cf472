package optics

import "math"

// instrumentSpread is how far the instrument's terms may well be from their origin.
var instrumentSpread = instrument{
	termDiffusion: 0.15, termTail: 0.3, termCouplingX: 0.01, termCouplingY: 0.01, termCouplingDiagonal: 0.003,
	termJitterPlus: 0.01, termJitterCross: 0.01, termMagnification: 0.02,
}

// prior is a Gaussian on the unknowns, with mean zero. The variance of a Zernike
// unknown is that of its block, which is all those of one radial order and one
// degree, times a factor of its term. A block of variance 0 is left out of the fit.
type prior struct {
	instrument instrument // the spread of each term
	blocks     [maxOrder + 1][maxDegree + 1]float64
	// factors are for the constant of each term, and for its variation.
	factors [maxTerms][2]float64
	changes change // the spread of each between the exposures of a series
}

// newPrior returns what is expected of optics that are near their diffraction
// limit at a wavelength. Tilts stand in for the stars' centres where those are fixed.
func newPrior(wavelengthNM float64, tilts bool) prior {
	p := prior{instrument: instrumentSpread, changes: newChangeSpread(wavelengthNM)}
	for n := 2; n <= priorTuning.firstOrder; n++ {
		for d := range priorTuning.firstDegree + 1 {
			spread := priorTuning.firstSpread * wavelengthNM * 2 / float64(n<<d)
			p.blocks[n][d] = spread * spread
		}
	}
	if tilts {
		p.blocks[1] = p.blocks[2]
		p.blocks[1][0] = wavelengthNM * wavelengthNM
	}
	for t := range p.factors {
		p.factors[t] = [2]float64{1, 1}
	}
	return p
}

func (p *prior) variance(u unknown) float64 {
	if u.term < instrumentTerms {
		return p.instrument[u.term] * p.instrument[u.term]
	}
	return p.blocks[u.order()][u.degree()] * p.factors[u.term][min(u.degree(), 1)]
}

// unknowns lists what is fitted, the instrument first.
func (p *prior) unknowns() []unknown {
	var all []unknown
	for t := range instrumentTerms {
		all = append(all, unknown{term: t})
	}
	for t := instrumentTerms; t < maxTerms; t++ {
		for d, variance := range p.blocks[unknown{term: t}.order()] {
			for b := 0; b <= d && variance > 0; b++ {
				all = append(all, unknown{t, d - b, b})
			}
		}
	}
	return all
}

// extent returns how many terms, and up to what degree, are fitted.
func (p *prior) extent() (terms, degree int) {
	for _, u := range p.unknowns() {
		terms, degree = max(terms, u.term+1), max(degree, u.degree())
	}
	return terms, degree
}

// cost returns −2·log of the density, up to a constant.
func (p *prior) cost(w *wavefront) float64 {
	total := p.computeChangeCost(w)
	for _, u := range p.unknowns() {
		total += *w.value(u) * *w.value(u) / p.variance(u)
	}
	return total
}

// addNeighbourBlocks activates the blocks adjacent to those in use, up to the degree that the stars constrain.
func (p *prior) addNeighbourBlocks(stars int) {
	old := p.blocks
	for n := 1; n <= maxOrder; n++ {
		for d := range old[n] {
			if old[n][d] > 0 || d > 0 && polynomialCount(d)*priorTuning.starsPerPolynomial > stars {
				continue
			}
			lower, smoother := old[n-1][d], old[n][max(d-1, 0)]
			if n <= 2 {
				lower = smoother
			}
			if d == 0 {
				smoother = lower
			}
			p.blocks[n][d] = priorTuning.joiningFraction * min(lower, smoother)
		}
	}
	for len(p.unknowns()) > priorTuning.maxUnknowns {
		*p.findWeakestBlock() = 0
	}
}

// findWeakestBlock returns the varying block of least variance.
func (p *prior) findWeakestBlock() (minimum *float64) {
	for n := range p.blocks {
		for d, variance := range p.blocks[n] {
			if d > 0 && variance > 0 && (minimum == nil || variance < *minimum) {
				minimum = &p.blocks[n][d]
			}
		}
	}
	return minimum
}

// varianceStats sums, over a group of unknowns, their squares in units of the prior
// variance and the fractions of them that the stars determine.
type varianceStats struct{ squares, determined, count float64 }

func (t *varianceStats) add(square, determined float64) {
	*t = varianceStats{t.squares + square, t.determined + determined, t.count + 1}
}

// ratio is the factor on the group's variance; the evidence is stationary where it is 1.
func (t *varianceStats) ratio(pseudocount float64) float64 {
	return (t.squares + pseudocount) / (t.determined + pseudocount)
}

// learn takes one step towards the variances of greatest evidence (MacKay 1992),
// given each unknown's posterior mean and the fraction of it that the stars determine.
func (p *prior) learn(unknowns []unknown, mean, determined []float64) {
	var blocks [maxOrder + 1][maxDegree + 1]varianceStats
	var factors [maxTerms][2]varianceStats
	for i, u := range unknowns {
		if u.term >= instrumentTerms {
			blocks[u.order()][u.degree()].add(mean[i]*mean[i]/p.variance(u), determined[i])
		}
	}
	for n := range blocks {
		for d, t := range blocks[n] {
			// The step converges at the rate of the fraction that the stars determine, so it is over-relaxed
			// by the inverse. A rise is not, for it would let in more noise than the linearisation holds for.
			relaxation := min((t.count+1)/(t.determined+1), priorTuning.maxRelaxation)
			ratio := t.ratio(priorTuning.blockPseudocount)
			p.blocks[n][d] *= ratio * math.Pow(min(ratio, 1), relaxation-1)
		}
	}
	for i, u := range unknowns {
		if u.term >= instrumentTerms {
			factors[u.term][min(u.degree(), 1)].add(mean[i]*mean[i]/p.blocks[u.order()][u.degree()], determined[i])
		}
	}
	for term := range factors {
		for varies, t := range factors[term] {
			p.factors[term][varies] = t.ratio(priorTuning.factorPseudocount)
		}
	}
	for n := range blocks {
		for d, t := range blocks[n] {
			if t.determined < priorTuning.leavingFraction*t.count {
				p.blocks[n][d] = 0
			}
		}
		// Over part of the field, other polynomials can imitate a constant; that is no reason to drop it.
		p.blocks[n][0] = max(p.blocks[n][0], p.blocks[n][1], p.blocks[n][2])
	}
	// Blocks join next to others, so one always stays, at 1 nm² or more.
	p.blocks[2][0] = max(p.blocks[2][0], 1)
}

// truncate leaves out the blocks beyond a radial order or a degree.
func (p *prior) truncate(order, degree int) {
	for n := range p.blocks {
		for d := range p.blocks[n] {
			if n > order || d > degree {
				p.blocks[n][d] = 0
			}
		}
	}
}
