package optics

import (
	"math"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// The parameters of one star.
const (
	starFlux = iota
	starSky
	starX
	starY
	starParameters
)

// starWorkspace is one worker's scratch memory for a residualEvaluator.
type starWorkspace struct {
	*residualEvaluator
	model, jacobian  *opticalWorkspace
	sqrtWeight, data []float32      // √weight and the weighted pixels of the window
	nuisance         forward.Matrix // the weighted derivatives by the star's own parameters
	residual         []float32      // weighted
	pixels           float64        // not masked
	flux             float64
	centre           [2]float64
}

func (b *residualEvaluator) newStarWorkspace() *starWorkspace {
	n := b.nx * b.ny
	return &starWorkspace{
		residualEvaluator: b, model: b.model.newWorkspace(b.nx, b.ny), jacobian: b.jacobian.newWorkspace(b.nx, b.ny),
		sqrtWeight: linalg.Make[float32](n), data: linalg.Make[float32](n), nuisance: linalg.NewMat[float32](starParameters, n),
		residual: linalg.Make[float32](n),
	}
}

// loadWindow cuts out the window nearest the star's centre.
func (s *starWorkspace) loadWindow(star *Star) {
	corner := func(axis, stamp, window int) int {
		first := min(max(stamp/2-window/2+int(math.Round(star.Offset[axis])), 0), stamp-window)
		s.centre[axis] = star.Offset[axis] + float64(stamp/2-window/2-first)
		return first
	}
	left, bottom := corner(0, s.Nx, s.nx), corner(1, s.Ny, s.ny)
	s.pixels = 0
	for j := range s.ny {
		from := (bottom+j)*s.Nx + left
		for i, w := range star.Weight[from : from+s.nx] {
			at := j*s.nx + i
			s.sqrtWeight[at], s.data[at] = 0, 0
			if w > 0 {
				s.sqrtWeight[at] = float32(math.Sqrt(float64(w)))
				s.data[at] = s.sqrtWeight[at] * star.Stamp[from+i]
				s.pixels++
			}
		}
	}
}

// fitNuisance fits the star's flux, sky and centre to the model of e, and returns χ². It
// leaves residual set, and the rows of nuisance orthonormal.
func (s *starWorkspace) fitNuisance(e *opticalWorkspace, star *Star, coefficientsNM []float32, r response) float64 {
	s.loadWindow(star)
	e.computeIntensity(star, coefficientsNM)
	e.applyResponse(r)
	own, residual := s.freeParameters(), s.residual
	image := func(i int) forward.Matrix { return linalg.AsMat(s.nuisance.Row(i), s.ny, s.nx) }
	for range imageTuning.maxCentringSteps {
		e.sampler.SetCentre(s.centre[0], s.centre[1])
		e.sampler.ApplyWithDerivatives(image(starFlux), image(starX), image(starY), e.coefficients)
		for i := range own.Rows {
			linalg.Prod(own.Row(i), own.Row(i), s.sqrtWeight)
		}
		copy(own.Row(starSky), s.sqrtWeight)
		copy(residual, s.data)
		solution := regress(residual, own)
		s.flux = solution[starFlux]
		if s.flux <= 0 {
			break
		}
		dx, dy := solution[starX]/s.flux, solution[starY]/s.flux
		step := math.Hypot(dx, dy)
		if step < imageTuning.centreTolerancePx {
			break
		}
		s.centre[0] += dx * min(1, imageTuning.maxCentringStepPx/step)
		s.centre[1] += dy * min(1, imageTuning.maxCentringStepPx/step)
	}
	return float64(linalg.Dot(residual, residual))
}

func (s *starWorkspace) freeParameters() forward.Matrix {
	if s.FixedCentres {
		return s.nuisance.View(0, 0, starX, s.nuisance.Cols)
	}
	return s.nuisance
}

// regress removes the rows of basis from data by modified Gram–Schmidt, which
// leaves them orthonormal, and returns how much of each the data held.
func regress(data []float32, basis forward.Matrix) (solution [starParameters]float64) {
	var upper [starParameters][starParameters]float64
	remove := func(from, unit []float32) float64 {
		overlap := linalg.Dot(from, unit)
		linalg.Axpy(from, -overlap, unit)
		return float64(overlap)
	}
	for i := range basis.Rows {
		row := basis.Row(i)
		for j := range i {
			upper[j][i] = remove(row, basis.Row(j))
		}
		upper[i][i] = max(math.Sqrt(float64(linalg.Dot(row, row))), 1e-30)
		linalg.Scale(row, float32(1/upper[i][i]), row)
		solution[i] = remove(data, row)
	}
	for i := basis.Rows - 1; i >= 0; i-- {
		solution[i] = (solution[i] - linalg.Dot(upper[i][i+1:], solution[i+1:])) / upper[i][i]
	}
	return solution
}

// computeGradient stores Jᵀr for the star of the last fitNuisance, with r its weighted residual and J the derivatives by the terms.
func (s *starWorkspace) computeGradient(dst []float32, star *Star, coefficientsNM []float32, r response, slopes *responseSlopes) {
	s.jacobian.computeIntensity(star, coefficientsNM)
	s.jacobian.applyResponse(r)
	s.jacobian.sampler.SetCentre(s.centre[0], s.centre[1])
	linalg.Prod(s.residual, s.residual, s.sqrtWeight)
	s.jacobian.computeGradient(dst, linalg.AsMat(s.residual, s.ny, s.nx), r, slopes)
	linalg.Scale(dst, float32(s.flux), dst)
}

// computeCurvature returns the lower triangle of JᵀJ, packed, with J the derivatives by
// the first terms, less what the star's own parameters can imitate.
func (s *starWorkspace) computeCurvature(star *Star, coefficientsNM []float32, terms int, r response, slopes *responseSlopes) []float32 {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	s.fitNuisance(s.jacobian, star, coefficientsNM, r)
	rows, own := w.Mat[float32](terms, s.nx*s.ny), s.freeParameters()
	s.jacobian.differentiate(rows, s.nx, r, slopes)
	linalg.Scale(s.data, float32(s.flux), s.sqrtWeight)
	for t := range terms {
		linalg.Prod(rows.Row(t), rows.Row(t), s.data)
	}
	overlap := w.MulTB(rows, own)
	linalg.Scale(overlap.Data, -1, overlap.Data)
	linalg.MulAdd(rows, overlap, own)
	products, packed := w.MulTB(rows, rows), make([]float32, 0, pairIndex(terms, 0))
	for i := range terms {
		packed = append(packed, products.Row(i)[:i+1]...)
	}
	return packed
}
