package ot

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// network runs the simplex method on a short list of arcs, and adds to the list
// until no arc of the whole problem could lower the cost. The list starts from the
// solution of a coarser problem, which leaves little to add, if the costs have
// enough geometry for one.
type network struct {
	*tree
	geometry               Geometry
	threads                int
	index                  []int     // of each node, among the sources or the targets
	sourceNode, targetNode []int32   // −1 where there is no mass
	g                      []float64 // the targets' potentials, −∞ where there is no mass
	arcs                   []arc
	candidates             []candidates // each source's, at the last pricing
	pivots                 int
}

const (
	coarsest  = 100 // nodes: up to this, the list starts empty
	blockSize = 48  // arcs compared for a pivot
)

func solveNetwork(ctx context.Context, g Geometry, a, b []float64, prohibitive float64, threads int) (*network, error) {
	n := &network{geometry: g, threads: threads, g: make([]float64, len(b))}
	var supply, demand []float64
	n.sourceNode, supply = n.addNodes(a)
	n.targetNode, demand = n.addNodes(b)
	n.tree, n.candidates = newTree(supply, demand, prohibitive), make([]candidates, len(supply))
	if len(n.index) > coarsest {
		if coarse, sources, targets := g.coarsen(); isCoarseningAccurate(g, sources, targets) {
			c, err := solveNetwork(ctx, coarse, sources.totals(a), targets.totals(b), prohibitive, threads)
			if err != nil {
				return nil, err
			}
			n.inherit(c, sources, targets)
		} else {
			n.seed(ctx)
		}
	}
	for ctx.Err() == nil {
		if !n.improve(n.refresh()) && !n.priceArcs(ctx, n.refresh()) {
			break
		}
	}
	return n, ctx.Err()
}

func (n *network) addNodes(masses []float64) (nodes []int32, positive []float64) {
	nodes = slices.Repeat([]int32{-1}, len(masses))
	for _, i := range support(masses) {
		nodes[i] = int32(len(n.index))
		n.index, positive = append(n.index, i), append(positive, masses[i])
	}
	return nodes, positive
}

// inherit lists every arc between two groups that the coarse tree joins.
func (n *network) inherit(c *network, sources, targets grouping) {
	c.eachArc(func(source, target int, _ node) {
		for _, i := range sources[source] {
			for _, j := range targets[target] {
				if from, to := n.sourceNode[i], n.targetNode[j]; min(from, to) >= 0 {
					n.arcs = append(n.arcs, arc{from, to, n.geometry.cost(i, j)})
				}
			}
		}
	})
	shuffle(n.arcs)
}

// eachArc visits the arcs of the tree that join a source to a target.
func (n *network) eachArc(visit func(source, target int, lower node)) {
	for v, lower := range n.nodes[:n.root()] {
		if lower.parent != n.root() {
			visit(n.index[min(int32(v), lower.parent)], n.index[max(int32(v), lower.parent)], lower)
		}
	}
}

// shuffle spreads each block's arcs over the whole problem, in a repeatable order.
func shuffle(arcs []arc) {
	r := rand.New(rand.NewPCG(0, 0))
	r.Shuffle(len(arcs), func(i, j int) { arcs[i], arcs[j] = arcs[j], arcs[i] })
}

// improve pivots on the best arc of one block of the list after another. It reports
// true if it stopped to have the potentials refreshed, and false if no arc helps.
func (n *network) improve(noise float64) bool {
	budget, potential := n.pivots+len(n.nodes), n.potential
	for at, clean := 0, 0; clean < len(n.arcs); {
		block := n.arcs[at:min(at+blockSize, len(n.arcs))]
		best, minimum := -1, -noise
		for i, a := range block {
			if r := a.cost + potential[a.from] - potential[a.to]; r < minimum {
				best, minimum = i, r
			}
		}
		if clean += len(block); best >= 0 {
			n.pivot(block[best])
			if n.pivots++; n.pivots == budget {
				return true
			}
			clean = 0
		}
		if at += len(block); at == len(n.arcs) {
			at = 0
		}
	}
	return false
}

// priceArcs lists each source's best arcs of negative reduced cost, and reports whether there were any.
func (n *network) priceArcs(ctx context.Context, noise float64) bool {
	linalg.Fill(n.g, math.Inf(-1))
	for v := int(n.sources); v < len(n.index); v++ {
		n.g[n.index[v]] = n.potential[v]
	}
	search := newSearch(n.geometry, n.g)
	parallel.For(n.threads, len(n.candidates), func(_, v int) {
		if n.candidates[v].count = 0; ctx.Err() == nil {
			search(&n.candidates[v], n.index[v])
		}
	})
	listed := len(n.arcs)
	for v := range n.candidates {
		for _, o := range n.candidates[v].best[:n.candidates[v].count] {
			a := arc{int32(v), n.targetNode[o.target], n.geometry.cost(n.index[v], o.target)}
			if n.reduced(a) >= -noise {
				break
			}
			n.arcs = append(n.arcs, a)
		}
	}
	shuffle(n.arcs[listed:])
	return len(n.arcs) > listed
}

// seed lists each source's cheapest arcs, measured from each target's mean cost.
func (n *network) seed(ctx context.Context) {
	costs, row := n.geometry.rows(), make([]float64, len(n.g))
	for _, i := range n.index[:n.sources] {
		linalg.Axpy(n.g, 1/float64(n.sources), costs(row, i))
	}
	for v := int(n.sources); v < len(n.index); v++ {
		n.potential[v] = n.g[n.index[v]]
	}
	n.priceArcs(ctx, math.Inf(-1))
}
