// Package correlation computes the two-point function ξ₊ of spin-2 fields on the sphere, by a dual-tree sum.
//
// A field's components refer to the local axes west and north. For a pair of points a and b,
// ξ₊ is the weighted mean of Re(f(a)·conj g(b)), after f is parallel-transported from a to b.
package correlation

import (
	"math"

	"github.com/lambdarca/lrca/wcs"
)

// FieldCount is the number of fields that a point carries.
const FieldCount = 3

// leafSize balances the memory of nodes against the pairs that are summed one by one.
const leafSize = 12

// Point is one object. Single precision keeps a survey's stars in memory.
type Point struct {
	Direction wcs.Direction
	Weight    float32
	Fields    [FieldCount]complex64
}

// Tree is a ball tree over points. A node holds the sums over its points, transported to its centre.
type Tree struct {
	centre                       wcs.Direction
	radius                       float64 // a chord of the unit sphere
	count, weight, weightSquared float64
	fields                       [FieldCount]complex128 // weighted
	points                       []Point
	children                     *[2]Tree // nil in a leaf
}

func (p *Point) toNode() Tree {
	weight := float64(p.Weight)
	node := Tree{centre: p.Direction, count: 1, weight: weight, weightSquared: weight * weight}
	for f, value := range p.Fields {
		node.fields[f] = complex(weight*float64(real(value)), weight*float64(imag(value)))
	}
	return node
}

// NewTree builds the tree over the points, which it reorders and keeps. Their directions must be finite.
func NewTree(points []Point) *Tree {
	t := &Tree{}
	if len(points) > 0 {
		t.build(points)
	}
	return t
}

func (t *Tree) build(points []Point) {
	low, high := points[0].Direction, points[0].Direction
	var sum wcs.Direction
	for i := range points {
		for axis, value := range points[i].Direction {
			low[axis] = min(low[axis], value)
			high[axis] = max(high[axis], value)
			sum[axis] += value
		}
	}
	t.points, t.centre = points, points[0].Direction
	if low != high {
		t.centre = wcs.Towards(sum.RADec())
	}
	for i := range points {
		node := points[i].toNode()
		t.radius = max(t.radius, computeChord(node.centre, t.centre))
		t.count++
		t.weight += node.weight
		t.weightSquared += node.weightSquared
		rotation := computeTransport(node.centre, t.centre)
		for f, value := range node.fields {
			t.fields[f] += value * rotation
		}
	}
	if len(points) <= leafSize {
		return
	}
	if below := partition(points, low, high); below < len(points) {
		t.children = &[2]Tree{}
		t.children[0].build(points[:below])
		t.children[1].build(points[below:])
	}
}

// partition splits the points at the middle of the longest side of their bounding box, and returns the size of the first part.
func partition(points []Point, low, high wcs.Direction) (below int) {
	longest := 0
	for axis := range low {
		if high[axis]-low[axis] > high[longest]-low[longest] {
			longest = axis
		}
	}
	middle := (low[longest] + high[longest]) / 2
	for i := range points {
		if points[i].Direction[longest] <= middle {
			points[i], points[below] = points[below], points[i]
			below++
		}
	}
	return below
}

// ComputeMeanSquares returns the mean of each field's squared modulus, weighted by the squared weights.
func (t *Tree) ComputeMeanSquares() (means [FieldCount]float64) {
	for i := range t.points {
		for f, value := range t.points[i].toNode().fields {
			means[f] += (real(value)*real(value) + imag(value)*imag(value)) / t.weightSquared
		}
	}
	return means
}

func computeChord(a, b wcs.Direction) float64 {
	x, y, z := b[0]-a[0], b[1]-a[1], b[2]-a[2]
	return math.Sqrt(x*x + y*y + z*z)
}

// computeTransport returns the factor that carries a spin-2 value from a's axes to b's along
// their great circle: exp(2i(φ_b − φ_a)), for the circle's position angle φ at each end.
func computeTransport(a, b wcs.Direction) complex128 {
	west, north := computeBearing(a, b)
	ratio := complex(computeBearing(b, a)) * complex(west, -north)
	x, y := real(ratio), imag(ratio)
	norm := x*x + y*y
	if norm == 0 { // the points coincide, or one is a pole
		return 1
	}
	return complex((x*x-y*y)/norm, 2*x*y/norm)
}

// computeBearing returns the direction from a to b along a's axes, to any scale.
func computeBearing(a, b wcs.Direction) (west, north float64) {
	x, y, z := b[0]-a[0], b[1]-a[1], b[2]-a[2]
	return a[1]*x - a[0]*y, z*(a[0]*a[0]+a[1]*a[1]) - a[2]*(a[0]*x+a[1]*y)
}
