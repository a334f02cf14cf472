package correlation

import (
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/parallel"
)

const (
	// ExactPoints is the size of a tree up to which every pair is in its right bin. Beyond it, the error
	// of a separation may reach binSlop of a bin's width, and time grows as the number of points does.
	ExactPoints = 5000
	binSlop     = 0.25
	// taskCount is fixed, so that sums do not depend on the number of threads.
	taskCount = 64
)

// Bins divides a range of separations, in radians, evenly in their logarithm. A bin includes its upper edge.
type Bins struct {
	Min, Max float64
	Count    int
}

// Edge returns the lower edge of a bin, or Max for the index Count.
func (b Bins) Edge(index int) float64 {
	return b.Min * math.Pow(b.Max/b.Min, float64(index)/float64(b.Count))
}

// Sum is the sum over the pairs of one bin.
type Sum struct {
	Pairs                 float64
	weight, weightSquared float64
	chord                 float64                         // weighted
	products              [FieldCount][FieldCount]float64 // by field of the first point, then of the second
}

// Add includes the pairs of another sum.
func (s *Sum) Add(other *Sum) {
	s.Pairs += other.Pairs
	s.weight += other.weight
	s.weightSquared += other.weightSquared
	s.chord += other.chord
	for f := range s.products {
		for g := range s.products[f] {
			s.products[f][g] += other.products[f][g]
		}
	}
}

// MeanSeparation is in radians.
func (s *Sum) MeanSeparation() float64 { return 2 * math.Asin(s.chord/s.weight/2) }

// Cross returns ξ₊ of field f of the first points and field g of the second. Its error is
// that of uncorrelated points, whose fields have the given product of mean squares.
func (s *Sum) Cross(f, g int, meanSquareProduct float64) (value, sigma float64) {
	return s.products[f][g] / s.weight, math.Sqrt(meanSquareProduct/2*s.weightSquared) / s.weight
}

// Auto is Cross for the pairs within one tree, each of which counts in both orders.
func (s *Sum) Auto(f, g int, meanSquareProduct float64) (value, sigma float64) {
	forward, sigma := s.Cross(f, g, meanSquareProduct)
	backward, _ := s.Cross(g, f, meanSquareProduct)
	if f != g {
		sigma /= math.Sqrt2
	}
	return (forward + backward) / 2, sigma
}

// SumPairs sums over the pairs of a point of a and a point of b or, if b is nil, over the pairs within a.
func SumPairs(ctx context.Context, a, b *Tree, bins Bins, threads int) ([]Sum, error) {
	template := pairCounter{ctx: ctx}
	for i := range bins.Count + 1 {
		template.edges = append(template.edges, 2*math.Sin(bins.Edge(i)/2))
	}
	if a.count > ExactPoints || b != nil && b.count > ExactPoints {
		template.slop = min(binSlop*math.Log(bins.Max/bins.Min)/float64(bins.Count), binSlop)
	}
	parts := splitTree(a)
	sums := make([][]Sum, len(parts))
	parallel.For(threads, len(parts), func(_, i int) {
		counter := template
		counter.sums = make([]Sum, bins.Count)
		sums[i] = counter.sums
		if b != nil {
			counter.addBetween(parts[i], b)
			return
		}
		counter.addWithin(parts[i])
		for _, later := range parts[i+1:] {
			counter.addBetween(parts[i], later)
		}
	})
	for _, part := range sums[1:] {
		for bin := range part {
			sums[0][bin].Add(&part[bin])
		}
	}
	return sums[0], ctx.Err()
}

// splitTree returns disjoint subtrees that cover t, each a leaf or of at most 1/taskCount of its points.
func splitTree(t *Tree) (parts []*Tree) {
	var visit func(*Tree)
	visit = func(node *Tree) {
		if node.children == nil || node.count*taskCount <= t.count {
			parts = append(parts, node)
			return
		}
		visit(&node.children[0])
		visit(&node.children[1])
	}
	visit(t)
	return parts
}

type pairCounter struct {
	ctx   context.Context
	edges []float64 // chords
	slop  float64   // the relative error allowed in a separation
	sums  []Sum
}

func (p *pairCounter) addWithin(t *Tree) {
	if 2*t.radius <= p.edges[0] {
		return
	}
	if t.children != nil {
		p.addWithin(&t.children[0])
		p.addWithin(&t.children[1])
		p.addBetween(&t.children[0], &t.children[1])
		return
	}
	for i := range t.points {
		for j := range i {
			a, b := t.points[i].toNode(), t.points[j].toNode()
			p.addBetween(&a, &b)
		}
	}
}

func (p *pairCounter) addBetween(a, b *Tree) {
	distance, spread := computeChord(a.centre, b.centre), a.radius+b.radius
	if distance+spread <= p.edges[0] || distance-spread > p.edges[len(p.sums)] || a.count*b.count == 0 {
		return
	}
	switch {
	case spread <= p.slop*distance:
		if upper, _ := slices.BinarySearch(p.edges, distance); upper > 0 && upper < len(p.edges) {
			p.sums[upper-1].addPair(a, b, distance)
		}
	case a.count*b.count > ExactPoints && p.ctx.Err() != nil:
	case a.radius >= b.radius && a.children != nil:
		p.addBetween(&a.children[0], b)
		p.addBetween(&a.children[1], b)
	case a.radius < b.radius && b.children != nil:
		p.addBetween(a, &b.children[0])
		p.addBetween(a, &b.children[1])
	default:
		p.addLeafPoints(a, b)
	}
}

// addLeafPoints replaces the wider of two nodes, which is a leaf, by its points.
func (p *pairCounter) addLeafPoints(a, b *Tree) {
	var point Tree
	leaf := a
	if a.radius >= b.radius {
		a = &point
	} else {
		leaf, b = b, &point
	}
	for i := range leaf.points {
		point = leaf.points[i].toNode()
		p.addBetween(a, b)
	}
}

func (s *Sum) addPair(a, b *Tree, chord float64) {
	s.Pairs += a.count * b.count
	s.weight += a.weight * b.weight
	s.weightSquared += a.weightSquared * b.weightSquared
	s.chord += a.weight * b.weight * chord
	rotation := computeTransport(a.centre, b.centre)
	for f := range a.fields {
		transported := a.fields[f] * rotation
		for g := range b.fields {
			s.products[f][g] += real(transported)*real(b.fields[g]) + imag(transported)*imag(b.fields[g])
		}
	}
}
