package posterior

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// priorFactor is L, (plane, ring) × (tilt, ring), such that the coefficients of one order are L·z. It scales z by σ, runs
// the autoregression over the rings, and expands the tilts to planes, so a product with it takes linear time in each column.
type priorFactor struct {
	rings  int
	planes []knot
	sigma  []float64
	// decays holds ρ from each (tilt, ring) to the next, which is 0 between the tilts. decaySlopes holds its derivatives by ρ's two terms.
	decays, reversedDecays []float64
	decaySlopes            [2][]float64
	depths                 []float64 // the factor of g's second term, by ring
	scales                 matrix    // (λ/λ_ref)^−g·t̂^tilt, as (tilt, plane) × ring
}

// newPriorFactor returns the factor of order m, allocated in w.
func newPriorFactor(w *linalg.Workspace, m int, sigma []float64, coupling [couplingTerms]float64, planes []knot) priorFactor {
	tilts := min(len(planes), 2)
	rings := len(sigma) / tilts
	vectors := w.Mat[float64](5, len(sigma))
	vectors.Zero()
	getLinks := func(row int) []float64 { return vectors.Row(row)[:len(sigma)-1] }
	l := priorFactor{
		rings: rings, planes: planes, sigma: sigma, decays: getLinks(0), reversedDecays: getLinks(1),
		decaySlopes: [2][]float64{getLinks(2), getLinks(3)}, depths: vectors.Row(4)[:rings], scales: w.Mat[float64](tilts*len(planes), rings),
	}
	for ring := range rings {
		n := float64(m + 2*ring)
		x, fall := logRadius(n)-1, (n+3)/(n+5)
		unclamped := (coupling[0] + coupling[1]*min(x, 1.5)) * fall
		for link := ring - 1; ring > 0 && link < len(l.decays); link += rings {
			l.decays[link] = linalg.ClampScalar(unclamped, -1, 1) * fall
			if math.Abs(unclamped) < 1 {
				l.decaySlopes[0][link], l.decaySlopes[1][link] = fall*fall, fall*fall*min(x, 1.5)
			}
		}
		l.depths[ring] = min(x, 1)
		for i, at := range planes {
			l.scales.Set(i, ring, -(coupling[2]+coupling[3]*l.depths[ring])*at.logRatio)
		}
	}
	copy(l.reversedDecays, l.decays)
	slices.Reverse(l.reversedDecays)
	level := l.scales.Data[:len(planes)*rings]
	linalg.Exp(level, level)
	for i := len(planes); i < l.scales.Rows; i++ {
		linalg.Scale(l.scales.Row(i), planes[i-len(planes)].tilt, l.scales.Row(i-len(planes)))
	}
	return l
}

// forEachBlock visits, for each tilt and plane, their rows of chain and of theta, and the scales between them.
func (l *priorFactor) forEachBlock(chain, theta matrix, visit func(tilt, plane int, chain, theta matrix, scales []float64)) {
	for i := range l.scales.Rows {
		tilt, plane := i/len(l.planes), i%len(l.planes)
		visit(tilt, plane, chain.View(tilt*l.rings, 0, l.rings, chain.Cols), theta.View(plane*l.rings, 0, l.rings, chain.Cols), l.scales.Row(i))
	}
}

// computeChain returns the a and b of each ring, for each column of z.
func (l *priorFactor) computeChain(w *linalg.Workspace, z matrix) matrix {
	chain := w.Mat[float64](z.Rows, z.Cols)
	linalg.ScaleRows(chain, z, l.sigma)
	linalg.AccumulateRows(chain, l.decays, false)
	return chain
}

// expand stores in theta the coefficients of a chain.
func (l *priorFactor) expand(theta, chain matrix) {
	l.forEachBlock(chain, theta, func(tilt, _ int, chain, theta matrix, scales []float64) {
		if tilt == 0 {
			linalg.ScaleRows(theta, chain, scales)
		} else {
			linalg.AddScaledRows(theta, chain, scales)
		}
	})
}

// computeAdjointChain returns Lᵀ·theta without its last factor, σ.
func (l *priorFactor) computeAdjointChain(w *linalg.Workspace, theta matrix) matrix {
	chain := w.Mat[float64](len(l.sigma), theta.Cols)
	l.forEachBlock(chain, theta, func(_, plane int, chain, theta matrix, scales []float64) {
		if plane == 0 {
			linalg.ScaleRows(chain, theta, scales)
		} else {
			linalg.AddScaledRows(chain, theta, scales)
		}
	})
	linalg.AccumulateRows(chain, l.reversedDecays, true)
	return chain
}

// multiply stores L·z in theta.
func (l *priorFactor) multiply(w *linalg.Workspace, theta, z matrix) {
	l.expand(theta, l.computeChain(w, z))
}

// multiplyTransposed returns Lᵀ·theta.
func (l *priorFactor) multiplyTransposed(w *linalg.Workspace, theta matrix) matrix {
	chain := l.computeAdjointChain(w, theta)
	linalg.ScaleRows(chain, chain, l.sigma)
	return chain
}

// computeLogSlopes returns the derivatives of the logarithm of each row of L by g's two terms.
func (l *priorFactor) computeLogSlopes(w *linalg.Workspace) matrix {
	slopes := w.Mat[float64](2, len(l.planes)*l.rings)
	for i, at := range l.planes {
		for ring, depth := range l.depths {
			slopes.Set(0, i*l.rings+ring, -at.logRatio)
			slopes.Set(1, i*l.rings+ring, -at.logRatio*depth)
		}
	}
	return slopes
}

// computeGradient returns the derivatives of ⟨weights, L·z⟩ by the couplings.
func (l *priorFactor) computeGradient(w *linalg.Workspace, weights, z matrix) (gradient [couplingTerms]float64) {
	chain, adjoint, theta := l.computeChain(w, z), l.computeAdjointChain(w, weights), w.Mat[float64](weights.Rows, weights.Cols)
	l.expand(theta, chain)
	byLink, byRow, logSlopes := w.Slice[float64](len(l.decays)), w.Slice[float64](theta.Rows), l.computeLogSlopes(w)
	for link := range byLink {
		byLink[link] = linalg.Dot(adjoint.Row(link+1), chain.Row(link))
	}
	for row := range byRow {
		byRow[row] = linalg.Dot(weights.Row(row), theta.Row(row))
	}
	for i := range 2 {
		gradient[i], gradient[2+i] = linalg.Dot(l.decaySlopes[i], byLink), linalg.Dot(logSlopes.Row(i), byRow)
	}
	return gradient
}

// computeJacobians returns the derivatives of L·z by the couplings, side by side.
func (l *priorFactor) computeJacobians(w *linalg.Workspace, z matrix) matrix {
	n, links := z.Cols, len(l.decays)
	chain, changes := l.computeChain(w, z), w.Mat[float64](z.Rows, 3*n)
	clear(changes.Row(0))
	for i, slopes := range l.decaySlopes {
		linalg.ScaleRows(changes.View(1, i*n, links, n), chain.View(0, 0, links, n), slopes)
	}
	linalg.AccumulateRows(changes.View(0, 0, z.Rows, 2*n), l.decays, false)
	linalg.Copy(changes.View(0, 2*n, z.Rows, n), chain)
	jacobians, logSlopes := w.Mat[float64](len(l.planes)*l.rings, couplingTerms*n), l.computeLogSlopes(w)
	l.expand(jacobians, changes)
	theta := jacobians.View(0, 2*n, jacobians.Rows, n)
	linalg.ScaleRows(jacobians.View(0, 3*n, jacobians.Rows, n), theta, logSlopes.Row(1))
	linalg.ScaleRows(theta, theta, logSlopes.Row(0))
	return jacobians
}
