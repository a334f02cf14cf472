package forward

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Warp is a small linear map E of a detected image: light at p moves to p + E·p. To first order
// in E, the image ψ becomes ψ − ∇·(E·p·ψ), which keeps its flux.
type Warp [2][2]float64

// WithRotation returns the warp followed by a small anticlockwise rotation, to first order.
func (e Warp) WithRotation(angleRad float64) Warp {
	e[0][1] -= angleRad
	e[1][0] += angleRad
	return e
}

// Warper applies warps to the coefficients of one Fourier grid. It is immutable.
type Warper struct {
	grid FourierGrid
	// Multiplying an image by a coordinate takes its sines to cosines by this block, and back by its transpose.
	coordinate, coordinateT Matrix
}

// NewWarper returns the warper of the grid.
func (c FourierGrid) NewWarper() *Warper {
	// integral is ∫ x·sin(2πnx/P) dx / P over the period P.
	integral := func(n int) float64 {
		if n == 0 {
			return 0
		}
		return c.PeriodPx * float64(n&1*2-1) / (2 * math.Pi * float64(n))
	}
	half := c.Size / 2
	wp := &Warper{c, linalg.NewMat[float32](half, half), linalg.NewMat[float32](half, half)}
	for m := range half {
		for n := range half {
			wp.coordinate.Set(m, n, float32(integral(n+m+1)+integral(n-m)))
		}
	}
	linalg.Transpose(wp.coordinateT, wp.coordinate)
	return wp
}

// multiplyByY stores or adds, as product does, the coefficients of y·ψ. The operator is symmetric.
func (wp *Warper) multiplyByY(product func(dst, a, b Matrix), dst, src Matrix) {
	half := wp.grid.Size / 2
	product(dst.View(0, 0, half, 2*half), wp.coordinate, src.View(half, 0, half, 2*half))
	product(dst.View(half, 0, half, 2*half), wp.coordinateT, src.View(0, 0, half, 2*half))
}

// multiplyByX is multiplyByY for x·ψ.
func (wp *Warper) multiplyByX(product func(dst, a, b Matrix), dst, src Matrix) {
	half := wp.grid.Size / 2
	product(dst.View(0, 0, 2*half, half), src.View(0, half, 2*half, half), wp.coordinateT)
	product(dst.View(0, half, 2*half, half), src.View(0, 0, 2*half, half), wp.coordinate)
}

// Apply warps an image's coefficients in place.
func (wp *Warper) Apply(coefficients Matrix, e Warp) {
	if e == (Warp{}) {
		return
	}
	w, n := linalg.AcquireWorkspace(), wp.grid.Size
	defer w.Release()
	byX, byY, current, omegas := w.Mat[float32](n, n), w.Mat[float32](n, n), w.Mat[float32](n, n), wp.grid.computeOmegas(w, -1)
	wp.multiplyByX(linalg.Mul, byX, coefficients)
	wp.multiplyByY(linalg.Mul, byY, coefficients)
	for axis, row := range e {
		linalg.Combine(current.Data, float32(row[0]), byX.Data, float32(row[1]), byY.Data)
		addDerivative(coefficients, current, omegas, axis == 1)
	}
}

// Adjoint applies the adjoint of Apply in place: ψ becomes ψ + (E·p)·∇ψ.
func (wp *Warper) Adjoint(coefficients Matrix, e Warp) {
	if e == (Warp{}) {
		return
	}
	w, n := linalg.AcquireWorkspace(), wp.grid.Size
	defer w.Release()
	var sums [2]Matrix
	for axis := range sums {
		sums[axis] = w.Mat[float32](n, n)
		sums[axis].Zero()
		addDerivative(sums[axis], coefficients, wp.grid.computeOmegas(w, e[0][axis]), false)
		addDerivative(sums[axis], coefficients, wp.grid.computeOmegas(w, e[1][axis]), true)
	}
	wp.multiplyByX(linalg.MulAdd, coefficients, sums[0])
	wp.multiplyByY(linalg.MulAdd, coefficients, sums[1])
}

// Operators returns the matrices by which the coefficients along one axis are multiplied by the coordinate, and differentiated.
func (wp *Warper) Operators() (coordinate, derivative Matrix) {
	n := wp.grid.Size
	identity := linalg.NewMat[float32](n, n)
	for i := range n {
		identity.Set(i, i, 1)
	}
	coordinate, derivative = identity.Clone(), identity.Clone()
	wp.multiplyByY(linalg.Mul, coordinate, identity)
	wp.grid.Differentiate(derivative, identity, true)
	return coordinate, derivative
}

// groupQuantumRad spaces the orientations that have Fourier coefficients of their own. The rest, at most 1°, is a
// Warp, whose error is 6e-4 of a PSF's ellipticity. Quarter turns are multiples of it.
const groupQuantumRad = math.Pi / 90

// Split returns the nearest orientation that has Fourier coefficients of its own, and the rotation that remains.
func (o Orientation) Split() (group Orientation, remainderRad float64) {
	group = NewOrientation(math.Round(o.AngleRad/groupQuantumRad)*groupQuantumRad, o.Mirrored)
	return group, math.Round(math.Remainder(o.AngleRad-group.AngleRad, 2*math.Pi)/angleQuantumRad) * angleQuantumRad
}

// permutation is a mirror or a quarter turn, which permutes an image's Fourier coefficients and changes their signs.
type permutation struct{ transposed, negateX, negateY bool }

// findPermutation returns the one that takes an image in the axes of from to those of to, if there is one.
func findPermutation(from, to Orientation) (p permutation, ok bool) {
	xx, yx := to.Apply(from.ApplyInverse(1, 0))
	xy, yy := to.Apply(from.ApplyInverse(0, 1))
	return permutation{math.Abs(xx) < 0.5, xx+xy < 0, yx+yy < 0}, math.Abs(xx*xy) < 1e-9
}

// negate changes the sign of the sines along each negated axis.
func (p permutation) negate(coefficients Matrix) {
	n, half := coefficients.Rows, coefficients.Rows/2
	w := linalg.AcquireWorkspace()
	defer w.Release()
	signs := w.Slice[float32](half)
	linalg.Fill(signs, -1)
	if sines := coefficients.View(half, 0, half, n); p.negateY {
		linalg.ScaleRows(sines, sines, signs)
	}
	if sines := coefficients.View(0, half, n, half); p.negateX {
		linalg.ScaleColumns(sines, sines, signs)
	}
}

// apply stores the permuted coefficients.
func (p permutation) apply(dst, src Matrix) {
	if p.transposed {
		linalg.Transpose(dst, src)
	} else {
		linalg.Copy(dst, src)
	}
	p.negate(dst)
}

// invert returns the inverse, which is also the adjoint.
func (p permutation) invert() permutation {
	if p.transposed {
		p.negateX, p.negateY = p.negateY, p.negateX
	}
	return p
}
