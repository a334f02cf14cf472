package ot

import (
	"math"
	"slices"
)

// arc leads from a source to a target, both as nodes of a tree.
type arc struct {
	from, to int32
	cost     float64
}

// tree is a basis of the network simplex method for the transportation problem:
// a spanning tree of the sources, then the targets, then a root. Flow runs from
// sources to the root and on to targets at a prohibitive cost until real arcs
// replace those. So a source's arc to its parent points up, and a target's down.
//
// The tree stays strongly feasible (Cunningham 1976): only arcs that point up
// may be empty. That rules out cycling.
type tree struct {
	sources int32
	nodes   []node
	// next and previous thread the nodes in depth-first order, in a ring.
	next, previous []int32
	// potential makes every reduced cost, cost + potential[from] − potential[to], zero on the tree.
	potential []float64
	path      []int32
}

type node struct {
	flow, cost         float64 // on the arc to the parent
	parent, size, last int32   // last is the final node of the subtree, in the thread
}

// newTree returns the basis in which all mass, which must be positive, passes through the root.
func newTree(supply, demand []float64, prohibitive float64) *tree {
	root := int32(len(supply) + len(demand))
	t := &tree{sources: int32(len(supply)), nodes: make([]node, root+1), potential: make([]float64, root+1),
		next: make([]int32, root+1), previous: make([]int32, root+1)}
	for v := range root {
		t.nodes[v] = node{parent: root, size: 1, last: v}
		if v < t.sources {
			t.nodes[v].flow = supply[v]
		} else {
			t.nodes[v].flow, t.nodes[v].cost = demand[v-t.sources], prohibitive
		}
		t.link(v, v+1)
	}
	t.nodes[root] = node{parent: -1, size: root + 1, last: root - 1}
	t.link(root, 0)
	return t
}

func (t *tree) root() int32 { return int32(len(t.nodes) - 1) }

func (t *tree) link(u, v int32) { t.next[u], t.previous[v] = v, u }

func (t *tree) reduced(a arc) float64 { return a.cost + t.potential[a.from] - t.potential[a.to] }

// refresh recomputes the potentials, which pivots shift with rounding errors, and
// returns the noise that they still leave in a reduced cost.
func (t *tree) refresh() (noise float64) {
	root, p := t.root(), t.potential
	p[root] -= p[0] // keeps the prohibitive cost out of the others
	var size float64
	for v := t.next[root]; v != root; v = t.next[v] {
		if n := &t.nodes[v]; v < t.sources {
			p[v] = p[n.parent] - n.cost
		} else {
			p[v] = p[n.parent] + n.cost
		}
		size = max(size, math.Abs(p[v]))
	}
	return 2e-14 * size
}

// pivot brings an arc of negative reduced cost into the tree.
func (t *tree) pivot(a arc) {
	// Flow rises on the cycle apex → a.from → a.to → apex. Of the arcs that it
	// opposes and would empty first, the last in that order leaves.
	down, up := a.from, a.to
	leaveDown, leaveUp, capacityDown, capacityUp := down, up, math.Inf(1), math.Inf(1)
	for down != up {
		if d, u := &t.nodes[down], &t.nodes[up]; d.size < u.size {
			if down < t.sources && d.flow < capacityDown {
				leaveDown, capacityDown = down, d.flow
			}
			down = d.parent
		} else {
			if up >= t.sources && u.flow <= capacityUp {
				leaveUp, capacityUp = up, u.flow
			}
			up = u.parent
		}
	}
	apex, capacity := up, min(capacityDown, capacityUp)
	if capacity > 0 {
		t.push(a.from, apex, -capacity)
		t.push(a.to, apex, capacity)
	}
	leaving, inside, outside, shift := leaveUp, a.to, a.from, t.reduced(a)
	if capacityDown < capacityUp {
		leaving, inside, outside, shift = leaveDown, a.from, a.to, -shift
	}
	t.detach(leaving, apex)
	t.reroot(leaving, inside)
	t.attach(inside, outside, apex)
	t.nodes[inside].flow, t.nodes[inside].cost = capacity, a.cost
	t.shift(inside, shift)
}

// push sends flow from v up to its ancestor apex.
func (t *tree) push(v, apex int32, flow float64) {
	for ; v != apex; v = t.nodes[v].parent {
		if v < t.sources {
			t.nodes[v].flow += flow
		} else {
			t.nodes[v].flow -= flow
		}
	}
}

// detach cuts off the subtree of v, whose thread becomes a ring. From apex up,
// sizes stay as they are, since attach puts the subtree back below it.
func (t *tree) detach(v, apex int32) {
	n := t.nodes[v]
	before := t.previous[v]
	t.link(before, t.next[n.last])
	t.link(n.last, v)
	for u := n.parent; u != apex; u = t.nodes[u].parent {
		t.nodes[u].size -= n.size
	}
	t.replaceLast(n.parent, n.last, before)
}

// replaceLast changes the end of the subtrees, from v up, that ended at old.
func (t *tree) replaceLast(v, old, last int32) {
	for ; v >= 0 && t.nodes[v].last == old; v = t.nodes[v].parent {
		t.nodes[v].last = last
	}
}

// reroot makes v the top of the detached subtree of top, by reversing the path between them.
func (t *tree) reroot(top, v int32) {
	t.path = t.path[:0]
	for ; v != top; v = t.nodes[v].parent {
		t.path = append(t.path, v)
	}
	for _, v := range slices.Backward(t.path) {
		// The thread top, A, (v's subtree), B becomes (v's subtree), top, A, B.
		upper, lower := &t.nodes[top], &t.nodes[v]
		before := t.previous[v]
		if upper.last == lower.last {
			upper.last = before
		} else {
			t.link(before, t.next[lower.last])
		}
		t.link(lower.last, top)
		t.link(upper.last, v)
		upper.parent, upper.flow, upper.cost = v, lower.flow, lower.cost
		upper.size, lower.size, lower.last = upper.size-lower.size, upper.size, upper.last
		top = v
	}
}

// attach makes the detached subtree of v the first child of parent.
func (t *tree) attach(v, parent, apex int32) {
	n := &t.nodes[v]
	n.parent = parent
	t.link(n.last, t.next[parent])
	t.link(parent, v)
	for u := parent; u != apex; u = t.nodes[u].parent {
		t.nodes[u].size += n.size
	}
	t.replaceLast(parent, parent, n.last)
}

// shift raises the potentials in the subtree of v, or lowers all others if they
// are fewer. It follows the thread from both ends, so two loads are in flight.
func (t *tree) shift(v int32, by float64) {
	first, last, count := v, t.nodes[v].last, t.nodes[v].size
	if others := int32(len(t.nodes)) - count; others < count {
		first, last, count, by = t.next[last], t.previous[first], others, -by
	}
	potential, next, previous := t.potential, t.next, t.previous
	for ; count > 1; count -= 2 {
		potential[first] += by
		potential[last] += by
		first, last = next[first], previous[last]
	}
	if count == 1 {
		potential[first] += by
	}
}
