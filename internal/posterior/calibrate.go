package posterior

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/polar"
)

// Unknowns says which parts of an instrument to learn.
type Unknowns struct {
	Step, Detector, Exponent bool
	// StepPx is a rough value of the frame's step, from the stars' size FWHMPx.
	StepPx, FWHMPx float64
	// The step stays within these bounds.
	MinStepPx, MaxStepPx float64
	// SeeingLogOdds is twice the log of the prior odds of a pure dilation against diffraction. It may be +Inf.
	SeeingLogOdds float64
}

// The exponents of diffraction and of Kolmogorov seeing.
const diffraction, seeing = 1, -0.2

// expectsSeeing reports whether the prior odds of seeing exceed about 150.
func (u Unknowns) expectsSeeing() bool { return u.SeeingLogOdds > 10 }

// exponentSigma is the prior's width about seeing's exponent. The turbulence's outer scale lowers
// that by up to 0.15, and the optics raise it as much; a dilation that may not be seeing is freer.
func (u Unknowns) exponentSigma() float64 {
	if u.expectsSeeing() {
		return 0.1
	}
	return 0.3
}

// calibration is the round part of the mean star, by colour, and the search for the instrument that explains it.
type calibration struct {
	*hankel
	planes, rings int
	data          matrix // colour × ring, in units of the noise
	spectrum      []float64
	terms         [][]coefficient
	threads       int
}

// candidate is an instrument with the prior of the round mean.
type candidate struct {
	forward.Instrument
	variance, coupling []float64
}

// boundedParameter is one unknown number of a candidate, with its prior and its bounds.
type boundedParameter struct {
	address             func(*candidate) *float64
	mean, sigma, lo, hi float64
}

// Calibrate returns the instrument of maximum evidence, and the mean's prior adapted to it.
// stats holds the residuals of the given mean and instrument.
func Calibrate(in forward.Instrument, unknown Unknowns, prior *Prior, mean polar.Coefficients, stats *Statistics, threads int) (forward.Instrument, *Prior) {
	prior = prior.extend(mean.Shape)
	c := newCalibration(in, unknown, mean, stats, threads)
	c.terms = prior.orderTerms(0, c.rings, c.planes)
	start := candidate{in, prior.variance.value, prior.coupling.value}
	if unknown.Step {
		start.Grid.StepPx = min(in.Grid.StepPx, unknown.MaxStepPx)
	}
	if unknown.Exponent {
		start.Grid.Exponent = diffraction
	}
	best, cost := start, math.Inf(1)
	if !unknown.Exponent || !math.IsInf(unknown.SeeingLogOdds, 1) {
		best, cost = c.minimiseLM(start, prior, unknown.parameters(prior, mean.Planes > 1))
	}
	if unknown.Exponent {
		// The alternative is a pure dilation, since with a free profile the stars' colours say little of the exponent.
		// Where seeing is likely but not certain, the profile stays free, or diffraction would win by that freedom alone.
		tilted := unknown.expectsSeeing() && !math.IsInf(cost, 1)
		start.Grid.Exponent, start.variance = min(in.Grid.Exponent, 0), slices.Clone(start.variance)
		if !tilted {
			start.variance[prior.colour], start.variance[prior.colour+1] = params.rigidLogColour, 0
		}
		dilation, dilationCost := c.minimiseLM(start, prior, append(unknown.parameters(prior, tilted), unknown.newExponentParameter()))
		if dilationCost < cost+unknown.SeeingLogOdds {
			copy(dilation.variance[prior.colour:][:2], prior.variance.value[prior.colour:])
			best = dilation
		}
	}
	prior.variance.value, prior.coupling.value = best.variance, best.coupling
	return best.Instrument, prior
}

func (u Unknowns) newExponentParameter() boundedParameter {
	return boundedParameter{func(t *candidate) *float64 { return &t.Grid.Exponent }, seeing, u.exponentSigma(), -0.6, diffraction}
}

func (u Unknowns) parameters(prior *Prior, tilted bool) []boundedParameter {
	var parameters []boundedParameter
	if u.Step {
		parameters = append(parameters, boundedParameter{func(t *candidate) *float64 { return &t.Grid.StepPx }, u.StepPx, 0.25 * u.StepPx, u.MinStepPx, u.MaxStepPx})
	}
	if u.Detector {
		area := max(1, 2*u.StepPx*u.StepPx) // a broad PSF can hide a broad blur
		parameters = append(parameters,
			boundedParameter{func(t *candidate) *float64 { return &t.Detector.Diffusion }, 0.05, 0.1, -0.02, area},
			boundedParameter{func(t *candidate) *float64 { return &t.Detector.Tail }, 0, 0.3, 0, 2},
			boundedParameter{func(t *candidate) *float64 { return &t.Detector.CouplingX }, 0, 0.015, 0, 0.08})
	}
	free := []int{roundEnvelope, roundEnvelope + 1}
	if tilted {
		free = append(free, prior.colour)
	}
	for _, i := range free {
		parameters = append(parameters, boundedParameter{func(t *candidate) *float64 { return &t.variance[i] }, prior.variance.mean[i], prior.variance.sigma[i], -40, 10})
	}
	return append(parameters, boundedParameter{func(t *candidate) *float64 { return &t.coupling[0] }, prior.coupling.mean[0], prior.coupling.sigma[0], -0.5, 1.2})
}

func newCalibration(in forward.Instrument, unknown Unknowns, mean polar.Coefficients, stats *Statistics, threads int) *calibration {
	rings := min(len(stats.Weight), int(float64(params.coreDegree)/math.Pi*unknown.StepPx/stats.RingPx))
	c := &calibration{hankel: newHankel(linalg.Heap, stats, 0, rings, 1), planes: mean.Planes, rings: min(mean.Rings(0), params.coreDegree), threads: threads}
	core := mean.Resized(polar.Shape{Fields: 1, Planes: mean.Planes, RoundDegree: 2 * (c.rings - 1)})
	radial := c.newRadialResponse(in, c.planes)
	c.spectrum, c.data = radial.computeRoundSpectrum(core), linalg.NewMat[float64](stats.Colours.Rows, rings)
	var colours []matrix
	for q, response := range radial.computeResponse(linalg.Heap, 0, c.rings) {
		colours = append(colours, c.data.View(q, 0, 1, rings))
		linalg.Mul(colours[q], core.Orders[0], response)
	}
	radial.projectOutNuisance(linalg.Heap, colours[1:], 0, c.spectrum)
	for q := range colours {
		for ring, weight := range stats.Weight[:rings] {
			if weight > 0 {
				c.data.Row(q)[ring] += stats.Residual.At(q, ring) / math.Sqrt(weight)
			}
		}
	}
	return c
}

// objectiveValue is −2 log evidence = |residual|² + logDet, where residual holds the rings' residuals and z.
type objectiveValue struct {
	residual []float64
	logDet   float64
}

// computeJointResponse returns the response of each (plane, ring) on the weighted rings of all colours, allocated in w.
func (c *calibration) computeJointResponse(w *linalg.Workspace, in forward.Instrument) matrix {
	radial := c.newRadialResponse(in, c.planes)
	responses := radial.computeResponse(w, 0, c.rings)
	// The stars' fluxes are free, but their mean is what sets the model's.
	radial.projectOutNuisance(w, responses[1:], 0, c.spectrum)
	joint := w.Mat[float64](c.planes*c.rings, len(c.data.Data))
	for q, response := range responses {
		linalg.Copy(joint.View(0, q*response.Cols, joint.Rows, response.Cols), response)
	}
	return joint
}

// evaluateObjective takes t's joint response, or an empty matrix if that is not known.
func (c *calibration) evaluateObjective(t candidate, prior Prior, response matrix) objectiveValue {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	prior.variance.value, prior.coupling.value = t.variance, t.coupling
	if response.Rows == 0 {
		response = c.computeJointResponse(w, t.Instrument)
	}
	l := newPriorFactor(w, 0, prior.deviations(0, c.terms, c.planes), prior.couplings(0, t.Grid.Exponent), computeKnots(t.Instrument, c.planes))
	design := l.multiplyTransposed(w, response)
	data := linalg.AsMat(c.data.Data, design.Cols, 1)
	normal, z := w.MulTB(design, design), w.Mul(design, data)
	if !factorWithRidge(normal, 1) {
		return objectiveValue{make([]float64, design.Rows+design.Cols), math.Inf(1)}
	}
	linalg.CholeskySolve(normal, z)
	residual := w.MulTA(z, design).Data
	linalg.Sub(residual, residual, data.Data)
	v := objectiveValue{residual: slices.Concat(residual, z.Data)}
	for i := range normal.Rows {
		v.logDet += 2 * math.Log(normal.At(i, i))
	}
	return v
}

// change returns the candidate with each parameter moved by steps[i] times its σ.
func (t candidate) change(parameters []boundedParameter, steps []float64) candidate {
	t.variance, t.coupling = slices.Clone(t.variance), slices.Clone(t.coupling)
	for i, d := range parameters {
		if at := d.address(&t); steps[i] != 0 {
			*at = linalg.ClampScalar(*at+steps[i]*d.sigma, d.lo, d.hi+1e-3*d.sigma)
			if at == &t.Detector.CouplingX {
				t.Detector.CouplingY = *at
			}
		}
	}
	return t
}

func (t *candidate) cost(v objectiveValue, parameters []boundedParameter) float64 {
	cost := linalg.Dot(v.residual, v.residual) + v.logDet
	for _, d := range parameters {
		cost += math.Pow((*d.address(t)-d.mean)/d.sigma, 2)
	}
	return cost
}

// minimiseLM is Levenberg–Marquardt with forward differences.
func (c *calibration) minimiseLM(t candidate, prior *Prior, parameters []boundedParameter) (candidate, float64) {
	n, current, damping := len(parameters), c.evaluateObjective(t, *prior, matrix{}), 1.0
	for range 25 {
		const differenceStep = 1e-4
		jacobian, negativeGradient := linalg.NewMat[float64](n, len(current.residual)), make([]float64, n)
		w := linalg.AcquireWorkspace()
		currentResponse := c.computeJointResponse(w, t.Instrument)
		parallel.For(c.threads, n, func(_, i int) {
			steps := make([]float64, n)
			steps[i] = differenceStep
			moved, response := t.change(parameters, steps), matrix{}
			if moved.Instrument == t.Instrument {
				response = currentResponse
			}
			v, d := c.evaluateObjective(moved, *prior, response), parameters[i]
			linalg.Sub(jacobian.Row(i), v.residual, current.residual)
			linalg.Scale(jacobian.Row(i), 1/differenceStep, jacobian.Row(i))
			at := *d.address(&t)
			negativeGradient[i] = -linalg.Dot(jacobian.Row(i), current.residual) - (v.logDet-current.logDet)/(2*differenceStep) - (at-d.mean)/d.sigma
			if at <= d.lo && negativeGradient[i] < 0 || at >= d.hi {
				clear(jacobian.Row(i))
				negativeGradient[i] = min(negativeGradient[i], 0)
			}
		})
		w.Release()
		gain := 0.0
		for try := 0; try < 8 && gain <= 0; try++ {
			normal, steps := linalg.Heap.MulTB(jacobian, jacobian), slices.Clone(negativeGradient)
			if factorWithRidge(normal, 1+damping) {
				linalg.CholeskySolve(normal, linalg.AsMat(steps, n, 1))
				next := t.change(parameters, steps)
				v := c.evaluateObjective(next, *prior, matrix{})
				if gain = t.cost(current, parameters) - next.cost(v, parameters); gain > 0 {
					t, current, damping = next, v, damping/16
				}
			}
			damping = 4*damping + 0.1
		}
		if !(gain > params.minObjectiveGap) {
			break
		}
	}
	return t, t.cost(current, parameters)
}
