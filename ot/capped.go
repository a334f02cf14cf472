package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

const (
	// roundingFlow is the fraction of the mass that rounding alone may leave on an arc.
	roundingFlow = 1e-13
	// maxNoise is the noise in the reduced costs that is let pass, relative to the costs in use.
	maxNoise = 1e-9
)

// capped is a geometry whose costs stop at a ceiling. Costs that forbid a pair
// enter the potentials, and make the others vanish in rounding; lower ones forbid as well.
type capped struct {
	Geometry
	ceiling float64
}

func (c capped) cost(source, target int) float64 {
	return min(c.Geometry.cost(source, target), c.ceiling)
}

func (c capped) rows() costRows {
	rows := c.Geometry.rows()
	return func(scratch []float64, i int) []float64 {
		linalg.Clamp(scratch, rows(scratch, i), math.Inf(-1), c.ceiling)
		return scratch
	}
}

func (c capped) coarsen() (coarse Geometry, sources, targets grouping) {
	coarse, sources, targets = c.Geometry.coarsen()
	return capped{coarse, c.ceiling}, sources, targets
}

// ceiling returns a cost that no optimal plan pays, and whether the solution needs the
// costs cut off there. The present plan shows an alternative to any costlier arc, by a path that
// visits each node at most once.
func (n *network) ceiling(minimum, mass float64) (ceiling float64, needed bool) {
	if _, whole := n.geometry.(Grid); whole { // whole numbers do not round
		return math.Inf(1), false
	}
	maxCost := minimum
	n.eachArc(func(_, _ int, lower node) {
		if lower.flow > roundingFlow*mass {
			maxCost = max(maxCost, lower.cost)
		}
	})
	spread := max(maxCost-minimum, 1e-6*math.Abs(maxCost))
	return math.Nextafter(maxCost+float64(len(n.nodes))*spread, math.Inf(1)), spread > 0 && n.refresh() > maxNoise*spread
}
