package uncertainty

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/linalg"
)

// noiseResponse is the derivative of the moments by the random numbers of one covariance.Noise.
type noiseResponse struct {
	stream      uint32
	derivatives matrix
}

// respondToNoise returns the response to the errors of the terms' functions, given the moments' derivatives by those.
func (p *Propagator) respondToNoise(c basis.Covariates, byFunction matrix) (responses []noiseResponse) {
	first := 0
	for _, term := range p.psf.Params().Terms {
		own := byFunction.View(0, first, momentCount, term.Len())
		first += term.Len()
		if stream, changes := p.evaluateNoise(term.Basis, c); changes.Rows > 0 {
			responses = append(responses, noiseResponse{stream, linalg.Heap.MulTB(own, linalg.ToFloat32(changes))})
		}
	}
	return responses
}

// respondToUnresolved returns the response to what the model lacks in an exposure, given the moments' derivatives by the core's samples.
func (p *Propagator) respondToUnresolved(exposure int, byPlane matrix, c *core) []noiseResponse {
	row, ok := basis.FindExposureRow(exposure, len(p.posterior.Exposures))
	if !ok || p.posterior.Unresolved == nil {
		return nil
	}
	return []noiseResponse{{getUnresolvedStream(p.posterior, row), linalg.Heap.MulTB(byPlane, c.unresolved)}}
}

func getUnresolvedStream(posterior *covariance.Posterior, row int) uint32 {
	return ^posterior.Exposures[row].Stream
}

// expandUnresolved returns the images of one standard deviation of the unresolved changes, as resampleImages does.
func expandUnresolved(u *covariance.Unresolved, planeCount, side int) matrix {
	images := expandImages(&u.Blurs, planeCount, side)
	linalg.Scale(images.Data, float32(math.Sqrt(u.Excess)), images.Data)
	return images
}

// drawUnresolved returns the coefficients of the images of posterior.Unresolved, over a field and in every exposure.
func drawUnresolved(posterior *covariance.Posterior, field *basis.Harmonics, seed uint64) basis.Named {
	const side = 4 // opposite edges of the field are then independent
	b := &basis.ShortRange{Min: field.Min, Max: field.Max, Nodes: [2]int{side, side}}
	for row := range posterior.Exposures {
		b.Values = append(b.Values, drawSmoothField(newRandom(seed, getUnresolvedStream(posterior, row)), b.Nodes, side*side*basis.ShapeCount))
	}
	return basis.Named{Name: basis.ShortRangeTerm, Basis: b}
}

// expandDeviations returns the standard deviations of the short-range error, as a basis.
func expandDeviations(s *covariance.ShortRange) *basis.ShortRange {
	b := &basis.ShortRange{Min: s.Min, Max: s.Max, Nodes: s.Nodes}
	for _, noise := range s.Deviations {
		row := noise.Factor.Expand[float32]().Row(0)
		b.Values = append(b.Values, slices.Repeat(row, s.Nodes[0]*s.Nodes[1]*basis.ShapeCount/len(row)))
	}
	return b
}

// respondToShortRange is respondToUnresolved for the short-range error.
func (p *Propagator) respondToShortRange(at basis.Covariates, byPlane matrix, c *core) []noiseResponse {
	if p.deviations == nil {
		return nil
	}
	row, ok := basis.FindExposureRow(at.Exposure, len(p.deviations.Values))
	if !ok {
		return nil
	}
	deviations, derivatives := linalg.NewMat[float64](1, basis.ShapeCount), linalg.Heap.MulTB(byPlane, c.shortRange)
	p.deviations.Evaluate(deviations.Data, at)
	for i := range derivatives.Rows {
		linalg.Prod(derivatives.Row(i), derivatives.Row(i), linalg.ToFloat32(deviations).Data)
	}
	return []noiseResponse{{p.posterior.ShortRange.Deviations[row].Stream, derivatives}}
}

// drawShortRange returns the coefficients of the short-range error's images.
func drawShortRange(s *covariance.ShortRange, seed uint64) basis.Named {
	b := expandDeviations(s)
	for row, values := range b.Values {
		linalg.Prod(values, values, drawSmoothField(newRandom(seed, s.Deviations[row].Stream), b.Nodes, len(values)))
	}
	return basis.Named{Name: basis.ShortRangeTerm, Basis: b}
}

// evaluateNoise returns the change of a basis's functions at c by each of its random numbers, or no rows if it has none.
func (p *Propagator) evaluateNoise(term basis.Basis, c basis.Covariates) (stream uint32, changes linalg.Mat[float64]) {
	switch b := term.(type) {
	case *basis.Exposures:
		row, ok := basis.FindExposureRow(c.Exposure, len(b.Coefficients))
		if !ok || b.Len() == 0 {
			break
		}
		factor, values := p.posterior.Exposures[row].Factor.Expand[float64](), make([]float64, b.Len())
		b.EvaluateDerivatives(values, c)
		changes = linalg.NewMat[float64](factor.Rows, b.Len())
		for i := range changes.Data {
			changes.Data[i] = factor.Data[i/b.PatternCount()] * values[i%b.Len()]
		}
		return p.posterior.Exposures[row].Stream, changes
	case *basis.ChipSteps:
		i := slices.IndexFunc(b.Planes, func(plane basis.ChipPlane) bool { return plane.Chip == c.Chip })
		if i < 0 {
			break
		}
		factor, regressors := p.posterior.Chips[i].Factor.Expand[float64](), b.Planes[i].Regressors(c.Position)
		values := linalg.Heap.MulTB(linalg.AsMat(factor.Data, factor.Rows*b.Len(), len(regressors)), linalg.AsMat(regressors[:], 1, len(regressors)))
		return p.posterior.Chips[i].Stream, linalg.AsMat(values.Data, factor.Rows, b.Len())
	}
	return 0, changes
}

// sumNoise adds the responses that share their random numbers.
func sumNoise(responses []response) (totals []noiseResponse) {
	indices := map[[2]int]int{}
	for _, r := range responses {
		for _, n := range r.byNoise {
			key := [2]int{int(n.stream), n.derivatives.Cols}
			if i, ok := indices[key]; ok {
				linalg.Add(totals[i].derivatives.Data, totals[i].derivatives.Data, n.derivatives.Data)
				continue
			}
			indices[key], totals = len(totals), append(totals, noiseResponse{n.stream, n.derivatives.Clone()})
		}
	}
	return totals
}

// perturbBasis returns a basis with a draw of its errors added.
func perturbBasis(term basis.Basis, posterior *covariance.Posterior, seed uint64) basis.Basis {
	draw := func(noise covariance.Noise) []float64 {
		factor := noise.Factor.Expand[float64]()
		return linalg.Heap.Mul(drawNormal[float64](newRandom(seed, noise.Stream), 1, factor.Rows), factor).Data
	}
	switch b := term.(type) {
	case *basis.Exposures:
		perturbed := *b
		perturbed.Coefficients = nil
		for e, coefficients := range b.Coefficients {
			row := draw(posterior.Exposures[e])
			if len(coefficients) == len(row) { // as in Evaluate, a damaged row counts as zeros
				linalg.Add(row, row, coefficients)
			}
			perturbed.Coefficients = append(perturbed.Coefficients, row)
		}
		return &perturbed
	case *basis.ChipSteps:
		perturbed := &basis.ChipSteps{Planes: slices.Clone(b.Planes)}
		for i := range b.Planes {
			for j, change := range draw(posterior.Chips[i]) {
				perturbed.Planes[i].Factors[j/basis.PlaneRegressorCount][j%basis.PlaneRegressorCount] += change
			}
		}
		return perturbed
	}
	return term
}

// drawSmoothField returns length values of a basis.ShortRange, correlated over about two nodes, the distance between
// stars. Their bilinear interpolant has a mean variance of 1.
func drawSmoothField(random *rand.Rand, nodes [2]int, length int) []float32 {
	// Along an axis, the kernel (1, 2, 1) gives a variance of 6 and a correlation of 2/3, of which interpolation keeps 8/9.
	const variance = 6 * 8.0 / 9
	kernel, width := [...]float32{1, 2, 1}, nodes[0]*basis.ShapeCount
	white, field := drawNormal[float32](random, nodes[1]+2, width+2*basis.ShapeCount), make([]float32, length)
	for y := range nodes[1] {
		for i := range len(kernel) * len(kernel) {
			dy, dx := i/len(kernel), i%len(kernel)
			linalg.Axpy(field[y*width:][:width], kernel[dy]*kernel[dx]/variance, white.Row(y + dy)[dx*basis.ShapeCount:][:width])
		}
	}
	return field
}

func newRandom(seed uint64, stream uint32) *rand.Rand {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	binary.LittleEndian.PutUint32(key[8:], stream)
	return rand.New(rand.NewChaCha8(key))
}

func drawNormal[T linalg.Float](random *rand.Rand, rows, cols int) linalg.Mat[T] {
	z := linalg.NewMat[T](rows, cols)
	for i := range z.Data {
		z.Data[i] = T(random.NormFloat64())
	}
	return z
}
