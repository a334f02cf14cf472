package polar

import (
	"cmp"
	"math"
	"math/cmplx"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

type matrix = linalg.Mat[float32]

// fieldsPerTask sets the height of the matrix products.
const fieldsPerTask = 8

// lanes is the multiple to which rows are padded, so that they fill whole vectors.
const lanes = 8

// Grid samples images of one Shape on a square grid of even size, whose centre lies between the four
// middle samples. Each basis function is even or odd in x and in y, so one quadrant holds it, and its radial
// factor is the same at (x, y) and (y, x), so one octant holds that. A Grid is safe for concurrent use.
type Grid struct {
	Shape
	Size int
	// octant lists the points of the quadrant with x ≥ y at which the rings have not faded out, by rising radius.
	octant []point
	// radial holds g_n over the octant, and radialT its transpose for even and for odd n.
	radial  matrix
	radialT [2]matrix
	// angular holds cos mθ and sin mθ over the octant, and then over its mirror image, which leaves out the diagonal.
	angular [2]matrix
	threads int
}

// point is a sample at (x + ½, y + ½) from the centre.
type point struct{ x, y int32 }

func (p point) toComplex() complex128 { return complex(float64(p.x)+0.5, float64(p.y)+0.5) }

// fadeSamples is the width over which the rings' tails fade out. They oscillate at
// the band limit, where a detector hides them; a cut would show at all frequencies.
const fadeSamples = 7

// Size returns the side of the smallest grid that holds all rings whole.
func (s Shape) Size() int {
	return 2 * int(math.Ceil(s.reach()+fadeSamples-1.5))
}

// reach returns the radius of the outermost ring, in samples.
func (s Shape) reach() float64 { return float64(max(s.Degree, s.RoundDegree)+apodisation+1) / math.Pi }

// NewGrid returns the grid of size × size samples.
func NewGrid(s Shape, size, threads int) *Grid {
	g := &Grid{Shape: s, Size: size, threads: threads}
	for y := range int32(size / 2) {
		for p := (point{y, y}); int(p.x) < size/2 && cmplx.Abs(p.toComplex()) < s.reach()+fadeSamples; p.x++ {
			g.octant = append(g.octant, p)
		}
	}
	slices.SortStableFunc(g.octant, func(p, q point) int { return cmp.Compare(p.x*(p.x+1)+p.y*(p.y+1), q.x*(q.x+1)+q.y*(q.y+1)) })
	width, ringCount := roundUpToLanes(len(g.octant)), max(s.Degree, s.RoundDegree)/2+1
	g.radial = linalg.NewMat[float32](2*ringCount, width)
	for i := range 2 {
		g.radialT[i], g.angular[i] = linalg.NewMat[float32](width, ringCount+lanes), linalg.NewMat[float32](s.Degree+1, 2*width)
	}
	const pointsPerTask = 64
	parallel.For(threads, (width+pointsPerTask-1)/pointsPerTask, func(_, task int) {
		g.tabulate(task*pointsPerTask, min((task+1)*pointsPerTask, len(g.octant)))
	})
	for parity, transposed := range g.radialT {
		linalg.Transpose(transposed.View(0, 0, width, ringCount), g.viewRings(parity, ringCount))
	}
	return g
}

func roundUpToLanes(n int) int { return (n + lanes - 1) / lanes * lanes }

// viewRings returns g_m, g_(m+2), … over the octant.
func (g *Grid) viewRings(m, ringCount int) matrix {
	return matrix{Rows: ringCount, Cols: g.radial.Cols, Stride: 2 * g.radial.Stride, Data: g.radial.Data[m*g.radial.Stride:]}
}

// tabulate fills radial and angular for the octant's points from first to before end.
func (g *Grid) tabulate(first, end int) {
	z, fades := make([]float64, end-first), make([]float32, end-first)
	for i, p := range g.octant[first:end] {
		radius := cmplx.Abs(p.toComplex())
		faded := linalg.ClampScalar((radius-g.reach())/fadeSamples, 0, 1)
		z[i], fades[i] = math.Pi*radius, float32(1+math.Cos(math.Pi*faded))/2
		x, y := real(p.toComplex())/radius, imag(p.toComplex())/radius
		g.tabulateAngle(first+i, complex(x, y))
		if p.x != p.y {
			g.tabulateAngle(g.radial.Cols+first+i, complex(y, x))
		}
	}
	rings := g.radial.View(0, first, g.radial.Rows, end-first)
	evaluateRings(rings, z)
	linalg.ScaleColumns(rings, rings, fades)
}

// tabulateAngle fills a column of angular with the powers of e^iθ.
func (g *Grid) tabulateAngle(column int, rotation complex128) {
	wave := complex(1, 0)
	for m := range g.Degree + 1 {
		g.angular[0].Set(m, column, float32(real(wave)))
		g.angular[1].Set(m, column, float32(imag(wave)))
		wave *= rotation
	}
}

// Fluxes returns the sum over the grid of each round function.
func (g *Grid) Fluxes() []float64 {
	fluxes, width := make([]float64, g.Rings(0)), g.radial.Cols
	for k := range fluxes {
		ring, ones := g.radial.Row(2*k), g.angular[0].Row(0)
		fluxes[k] = 4 * (float64(linalg.Dot(ring, ones[:width])) + float64(linalg.Dot(ring, ones[width:])))
	}
	return fluxes
}

// Sample stores the images of c, a row for each (field, plane).
func (g *Grid) Sample(frames matrix, c Coefficients) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	parities := w.Mat[float32](4*g.Fields*g.Planes, 2*g.radial.Cols)
	g.forEachTerm(parities, c, func(t *term) {
		rings := linalg.AsMat(t.ringBuffer, t.profiles.Rows, t.ringCount)
		linalg.Convert(rings.Data, t.coefficients)
		linalg.Mul(t.profiles, rings, g.viewRings(t.m, t.ringCount))
		accumulate := linalg.AddScaledColumns[float32]
		if t.isFirst {
			accumulate = linalg.ScaleColumns[float32]
		}
		for side, parts := range t.parts {
			accumulate(parts, t.profiles, t.angular[side])
		}
	})
	g.forEachImage(parities, frames, func(image, blocks matrix, forEachParity parityVisitor) {
		blocks.Zero()
		forEachParity(func(block, lower, upper []float32) {
			stride := int32(blocks.Stride)
			for i, p := range g.octant {
				block[p.x*stride+p.y] = upper[i]
				block[p.y*stride+p.x] = lower[i]
			}
		})
		linalg.Unfold(image, blocks)
	})
}

// Adjoint stores the adjoint of Sample in c.
func (g *Grid) Adjoint(c Coefficients, frames matrix) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	parities := w.Mat[float32](4*g.Fields*g.Planes, 2*g.radial.Cols)
	g.forEachImage(parities, frames, func(image, blocks matrix, forEachParity parityVisitor) {
		linalg.Fold(blocks, image)
		forEachParity(func(block, lower, upper []float32) {
			stride := int32(blocks.Stride)
			for i, p := range g.octant {
				lower[i], upper[i] = block[p.y*stride+p.x], block[p.x*stride+p.y]
			}
			clear(lower[len(g.octant):])
			clear(upper[len(g.octant):])
		})
	})
	g.forEachTerm(parities, c, func(t *term) {
		linalg.ScaleColumns(t.profiles, t.parts[0], t.angular[0])
		linalg.AddScaledColumns(t.profiles, t.parts[1], t.angular[1])
		rings := linalg.AsMat(t.ringBuffer, t.profiles.Rows, roundUpToLanes(t.ringCount))
		linalg.Mul(rings, t.profiles, g.radialT[t.m%2].View(0, t.m/2, t.profiles.Cols, rings.Cols))
		for i := range rings.Rows {
			row := t.coefficients[i*t.ringCount:][:t.ringCount]
			for k, value := range rings.Row(i)[:len(row)] {
				row[k] = float64(value)
			}
		}
	})
}

// parityVisitor visits each parity of an image: its block of linalg.Fold, and its values over the octant and the mirror image.
type parityVisitor = func(visit func(block, lower, upper []float32))

// forEachImage visits each image with scratch for its blocks. parities has a row for each (parity, image),
// where bit 0 of the parity is odd in x and bit 1 odd in y.
func (g *Grid) forEachImage(parities, frames matrix, visit func(image, blocks matrix, forEachParity parityVisitor)) {
	half, width, imageCount := g.Size/2, g.radial.Cols, g.Fields*g.Planes
	parallel.For(g.threads, imageCount, func(_, index int) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		blocks := w.Mat[float32](g.Size, g.Size)
		visit(linalg.AsMat(frames.Row(index), g.Size, g.Size), blocks, func(visit func(block, lower, upper []float32)) {
			for parity := range 4 {
				row := parities.Row(parity*imageCount + index)
				visit(blocks.Data[parity/2*half*g.Size+parity%2*half:], row[:width], row[width:])
			}
		})
	})
}

// term is one order and phase of a few images.
type term struct {
	m, ringCount int
	isFirst      bool // of its parity
	coefficients []float64
	// angular and parts are over the octant, and over its mirror image.
	angular [2][]float32
	parts   [2]matrix
	// ringBuffer and profiles are scratch for each image's coefficients and radial factor.
	ringBuffer []float32
	profiles   matrix
}

// forEachTerm visits every term. Those that share their parts come in order, on one worker. Parts without a term become zero.
func (g *Grid) forEachTerm(parities matrix, c Coefficients, visit func(*term)) {
	width := g.radial.Cols
	parallel.For(g.threads, 4*((g.Fields+fieldsPerTask-1)/fieldsPerTask), func(_, task int) {
		w := linalg.AcquireWorkspace()
		defer w.Release()
		parity, first := task%4, task/4*fieldsPerTask
		images, phase := min(fieldsPerTask, g.Fields-first)*g.Planes, parity/2
		parts := parities.View((parity*g.Fields+first)*g.Planes, 0, images, 2*width)
		t := term{
			isFirst: true, parts: [2]matrix{parts.View(0, 0, images, width), parts.View(0, width, images, width)},
			ringBuffer: w.Slice[float32](images * g.radialT[0].Cols), profiles: w.Mat[float32](images, width),
		}
		lowest := [4]int{0, 1, 1, 2}[parity] // order 0 has no sine
		for t.m = lowest; t.m <= g.Degree; t.m += 2 {
			t.ringCount = g.Rings(t.m)
			t.coefficients = c.Orders[t.m].Data[(phase*g.Fields+first)*g.Planes*t.ringCount:][:images*t.ringCount]
			t.angular = [2][]float32{g.angular[phase].Row(t.m)[:width], g.angular[phase].Row(t.m)[width:]}
			visit(&t)
			t.isFirst = false
		}
		if t.isFirst {
			parts.Zero()
		}
	})
}
