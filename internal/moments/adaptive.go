package moments

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/lambdarca/lrca/internal/linalg"
)

// ErrNoShape reports an image that no Gaussian of positive flux describes.
var ErrNoShape = errors.New("adaptive moments did not converge")

const (
	maxStep    = 0.5  // in units of the shape's own width; it keeps the covariance positive definite
	newtonStep = 0.25 // after a step this short, the full Hessian can be trusted
	terms      = 6
	powerCount = 5 // of x and of y in the sums
)

// Accuracy trades the precision of a fit for its time.
type Accuracy struct {
	maxIterations int
	tolerance     float64 // in units of the shape's own width
	reach         float64 // of the sums, in σ
}

var (
	exact = Accuracy{maxIterations: 100, tolerance: 1e-6, reach: 6} // the Gaussian is 1.5e-8 there
	// Coarse gives widths to about 0.1%, several times faster, to classify many sources.
	Coarse = Accuracy{maxIterations: 20, tolerance: 3e-3, reach: 3.8}
)

// powers lists the monomials φ = xⁱ yʲ that span the logarithm of a Gaussian.
var powers = [terms][2]int{{0, 0}, {1, 0}, {0, 1}, {2, 0}, {1, 1}, {0, 2}}

// Image is a row-major image with optional weights.
type Image struct {
	Pixels []float32 // NaN where masked
	Weight []float32 // one per pixel, or nil for equal weights
	Nx     int
}

// Adaptive returns the elliptical Gaussian that fits the image best in weighted
// minimum squares, searching from start, whose flux is ignored.
//
// With equal weights and a well-sampled image these are the adaptive moments of
// Bernstein and Jarvis (2002). Unlike the moments' usual iteration, the fit is
// unbiased for a Gaussian that is undersampled, masked or cut by the edge.
func Adaptive(image Image, start Shape) (Shape, error) { return exact.Adaptive(image, start) }

// Adaptive is the function Adaptive at this accuracy.
func (a Accuracy) Adaptive(image Image, start Shape) (Shape, error) {
	shape, length := start, math.Inf(1)
	var solver stepSolver
	for range a.maxIterations {
		data, model := image.sums(shape, a.reach)
		peak := data[0][0] / model[0][0]
		if !(peak > 0) {
			break
		}
		newton := length < newtonStep && solver.solve(&data, &model, peak, 1)
		if !newton && !solver.solve(&data, &model, peak, 0) {
			break
		}
		// Newton's step leaves an error of about its square.
		if shape, length = advance(shape, &solver.step); length < a.tolerance || newton && length*length < a.tolerance {
			shape.Flux = peak * (1 + solver.step[0]) * 2 * math.Pi * math.Sqrt(shape.determinant())
			return shape, nil
		}
	}
	return Shape{}, ErrNoShape
}

// sums returns data[i][j] = Σ w g I xⁱ yʲ and model[i][j] = Σ w g² xⁱ yʲ, for the Gaussian g
// of unit peak and offsets x, y from its centre, over the box that reaches so many σ.
func (m Image) sums(s Shape, reach float64) (data, model [5][5]float64) {
	ny := len(m.Pixels) / m.Nx
	cx, cy := s.X+float64(m.Nx/2), s.Y+float64(ny/2)
	left, right := span(cx, reach*math.Sqrt(s.Cxx), m.Nx)
	top, bottom := span(cy, reach*math.Sqrt(s.Cyy), ny)
	if left >= right || top >= bottom {
		return data, model
	}
	w, rows, cols := linalg.AcquireWorkspace(), bottom-top, right-left
	defer w.Release()
	xPowers, yPowers := tabulatePowers(w, float64(left)-cx, cols), tabulatePowers(w, float64(top)-cy, rows)

	// log g is a sum of three products of a power of y and a power of x.
	pxx, pxy, pyy := inverse(s.Cxx, s.Cxy, s.Cyy)
	factors := w.Mat[float64](3, rows)
	for i, coefficient := range [...]float64{-pyy / 2, -pxy, -pxx / 2} {
		linalg.Scale(factors.Row(i), coefficient, yPowers.Row(2-i))
	}
	gaussian := w.MulTA(factors, xPowers.View(0, 0, 3, cols)).Data
	linalg.Exp(gaussian, gaussian)

	products := w.Mat[float64](rows, 2*cols) // w g I, and beside it w g²
	for row := range rows {
		first := (top+row)*m.Nx + left
		pixels, g := m.Pixels[first:][:cols], gaussian[row*cols:][:cols]
		dataRow, modelRow := products.Row(row)[:cols], products.Row(row)[cols:][:cols]
		for i, pixel := range pixels {
			value, weighted := float64(pixel), g[i]
			if m.Weight != nil {
				weighted *= float64(m.Weight[first+i])
			}
			if math.IsNaN(value) {
				value, weighted = 0, 0
			}
			dataRow[i], modelRow[i] = weighted*value, weighted*g[i]
		}
	}
	// Row 2j is summed over y with yʲ for the data, and row 2j + 1 for the model.
	partial := linalg.AsMat(w.Mul(yPowers, products).Data, 2*powerCount, cols)
	transposed := w.Mat[float64](cols, powerCount)
	linalg.Transpose(transposed, xPowers)
	sums := w.Mul(partial, transposed).Data
	for i := range powerCount {
		for j := range powerCount - i {
			data[i][j], model[i][j] = sums[2*j*powerCount+i], sums[(2*j+1)*powerCount+i]
		}
	}
	return data, model
}

// tabulatePowers returns (first + k)ⁱ in row i, for k below n.
func tabulatePowers(w *linalg.Workspace, first float64, n int) linalg.Mat[float64] {
	table := w.Mat[float64](powerCount, n)
	for k := range n {
		x := first + float64(k)
		table.Data[k], table.Data[n+k], table.Data[2*n+k], table.Data[3*n+k], table.Data[4*n+k] = 1, x, x*x, x*x*x, x*x*x*x
	}
	return table
}

// span returns the indices of [0, n) that lie within radius of centre.
func span(centre, radius float64, n int) (first, end int) {
	clamp := func(v float64) int { return int(min(max(v, 0), float64(n))) }
	return clamp(math.Ceil(centre - radius)), clamp(math.Floor(centre+radius) + 1)
}

// stepSolver finds the step δ for the model G·exp(δ·φ), where G = peak·g.
type stepSolver struct {
	normal [terms * terms]float64
	step   [terms]float64
}

// hessianSums returns the sums for the Hessian Σ w G (G + newton·(G − I)) φ φᵀ, over peak². With newton 0
// that is Gauss–Newton's, which is safe but converges only linearly, since no PSF is a Gaussian.
func hessianSums(data, model *[5][5]float64, peak, newton float64) (hessian [5][5]float64) {
	for i := range hessian {
		for j := range 5 - i {
			hessian[i][j] = model[i][j] + newton*(model[i][j]-data[i][j]/peak)
		}
	}
	return hessian
}

func (s *stepSolver) solve(data, model *[5][5]float64, peak, newton float64) bool {
	hessian := hessianSums(data, model, peak, newton)
	for a, p := range powers {
		s.step[a] = data[p[0]][p[1]]/peak - model[p[0]][p[1]]
	}
	gram(&s.normal, &hessian)
	factor, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Upper, N: terms, Stride: terms, Data: s.normal[:]})
	if ok {
		step := blas64.Vector{N: terms, Inc: 1, Data: s.step[:]} // two triangular solves; Potrs is slower for one column
		blas64.Trsv(blas.Trans, factor, step)
		blas64.Trsv(blas.NoTrans, factor, step)
	}
	return ok
}

// gram stores Σ w φ φᵀ, given sums[i][j] = Σ w xⁱ yʲ.
func gram(dst *[terms * terms]float64, sums *[5][5]float64) {
	for a, p := range powers {
		for b, q := range powers {
			dst[a*terms+b] = sums[p[0]+q[0]][p[1]+q[1]]
		}
	}
}

// advance takes a step of at most maxStep and returns the full step's length.
func advance(s Shape, step *[terms]float64) (Shape, float64) {
	gx, gy := step[1], step[2]
	dxx, dxy, dyy := -2*step[3], -step[4], -2*step[5] // the change D of C⁻¹
	// The length² is gᵀCg + tr (DC)², which bounds the eigenvalues of DC.
	a, b := dxx*s.Cxx+dxy*s.Cxy, dxx*s.Cxy+dxy*s.Cyy
	c, d := dxy*s.Cxx+dyy*s.Cxy, dxy*s.Cxy+dyy*s.Cyy
	length := math.Sqrt(math.Abs(gx*gx*s.Cxx + 2*gx*gy*s.Cxy + gy*gy*s.Cyy + a*a + 2*b*c + d*d))
	fraction := min(1, maxStep/length)

	pxx, pxy, pyy := inverse(s.Cxx, s.Cxy, s.Cyy)
	s.Cxx, s.Cxy, s.Cyy = inverse(pxx+fraction*dxx, pxy+fraction*dxy, pyy+fraction*dyy)
	s.X += fraction * (s.Cxx*gx + s.Cxy*gy)
	s.Y += fraction * (s.Cxy*gx + s.Cyy*gy)
	return s, length
}
