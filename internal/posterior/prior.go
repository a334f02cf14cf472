package posterior

import (
	"math"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/polar"
	"github.com/lambdarca/lrca/internal/spectral"
)

// Orders fall in classes that behave alike. To first order, an aberration's
// effect on odd orders goes as 1/λ and that on even orders as 1/λ².
const (
	round = iota
	odd
	even
	classes
)

func classOf(m int) int {
	if m == 0 {
		return round
	}
	return even - m%2
}

// hinges are the degrees at which the power law of the variances may bend.
var hinges = [...]float64{3, 7, 13, 22, 36, 60}

// Kind says what a term's basis functions are.
type Kind int

// The kinds of term.
const (
	Mean         Kind = iota // the constant
	Smooth                   // harmonics, whose variance falls with their roughness
	Exchangeable             // functions in no order
)

// Prior is a Gaussian prior on one term's coefficients. It is immutable outside this package.
// The coefficient of ring n at wavelength λ is
//
//	(λ/λ_ref)^−g(n) · (a_n + b_n·t̂(λ)),   a_n = ρ(n)·a_(n−2) + σ(n, m)·z,
//
// with b like a, t̂ the centred t, and z white. So a mode fades smoothly
// outward, and its colour dependence follows from its mean strength, which the
// stars measure far better. Each basis function scales the variances by a factor of its own.
type Prior struct {
	kind     Kind
	strength float64 // multiplies the precision
	mixing   matrix  // a factor of the functions' covariance; empty while they are independent
	// variance holds the terms of log σ², at these indices.
	variance                       hyperparameters
	first, colour, byOrder, orders int
	// coupling holds ρ and g: for each class, each one's value and its slope in depth.
	coupling  hyperparameters
	lastSteps [classes * couplingTerms]float64
	// spatial holds the terms of each basis function's log variance.
	spatial hyperparameters
}

const (
	roundEnvelope = 0 // the index of its first term; the other orders' envelope follows it
	envelopeTerms = 2 + len(hinges)
	couplingTerms = 4
	fieldTrends   = 3
	fixedSigma    = 1e-4 // the sigma of a hyperparameter that is not learned
)

// NewPrior returns the hyperprior's mode for a term of a PSF or, at a scale below 1, of a correction
// to one. Each hyperparameter is given as a mean and a σ, broad enough for seeing and for diffraction.
func NewPrior(kind Kind, scale float64) *Prior {
	p, varying := &Prior{kind: kind, strength: 1}, kind != Mean
	v := &p.variance
	for _, amplitude := range [2]float64{0.1, 0.01} { // of round and other orders
		if varying {
			amplitude = 0.01
		}
		v.appendParameters(1, 2*math.Log(scale*amplitude), 4)
		v.appendParameters(1, -5, 3)
		v.appendParameters(len(hinges), 0, 2)
	}
	p.first = v.appendParameters(classes, 0, 1.5)
	p.colour = len(v.value)
	for range classes {
		v.appendParameters(1, -2, 1.3)
		v.appendParameters(1, 0, 0.7)
	}
	p.byOrder = v.appendParameters(2, 0, 1.5)
	p.orders = len(v.value)
	for class := range classes {
		p.coupling.appendParameters(1, 0.7, 0.3)
		p.coupling.appendParameters(1, 0, 0.3)
		if class == round && !varying {
			p.coupling.appendParameters(2, 0, fixedSigma) // each star's own flux hides it
		} else {
			p.coupling.appendParameters(1, 0, 1)
			p.coupling.appendParameters(1, -0.4, 1)
		}
	}
	p.spatial.appendParameters(1, 0, 10)
	p.spatial.appendParameters(1, -2, 2)
	p.spatial.appendParameters(1, -1, 2)
	return p
}

// StartRigid returns the prior at a point where the profile hardly changes with wavelength, as seeing's. Its hyperprior stays.
func (p Prior) StartRigid() *Prior {
	p.variance = p.variance.clone()
	for class := range classes {
		p.variance.value[p.colour+2*class] = params.seeingLogColour
	}
	return &p
}

// WithStrength returns the prior with its precision multiplied by strength.
func (p Prior) WithStrength(strength float64) *Prior {
	p.strength = strength
	return &p
}

// Strength returns the factor on the learned precision.
func (p *Prior) Strength() float64 { return p.strength }

// extend returns a deep copy in which each order of shape has two hyperparameters,
// for its core and its wings, and each basis function has one.
func (p Prior) extend(shape polar.Shape) *Prior {
	p.variance, p.coupling, p.spatial = p.variance.clone(), p.coupling.clone(), p.spatial.clone()
	sigma := 1.0
	if p.kind == Mean {
		sigma = 2 // spikes and single aberrations favour some orders strongly
	}
	p.variance.appendParameters(max(0, p.orders+2*(shape.Degree+1)-len(p.variance.value)), 0, sigma)
	p.spatial.appendParameters(max(0, fieldTrends+shape.Fields-len(p.spatial.value)), 0, 0.7)
	if p.mixing.Rows != shape.Fields {
		p.mixing = matrix{}
	}
	return &p
}

// restrictToSeeing holds at their means the hyperparameters of how odd orders change with wavelength. That
// change is degenerate with the refraction, between orders that the preconditioner takes as independent.
func (p *Prior) restrictToSeeing() {
	for i := range 2 {
		p.variance.fix(p.colour + 2*odd + i)
		p.coupling.fix(odd*couplingTerms + 2 + i)
	}
}

// logRadius is a ring's distance from the centre on a logarithmic scale: 0 at the centre, and 1 at the second Airy ring.
func logRadius(n float64) float64 { return math.Log(1 + n/5) }

// hingeLogRadii holds the logRadius of each of the hinges.
var hingeLogRadii = func() (radii [len(hinges)]float64) {
	for i, hinge := range hinges {
		radii[i] = logRadius(hinge)
	}
	return radii
}()

// appendVarianceTerms appends the terms of log σ² for a ring's a (tilt 0) or b (tilt 1), by rising index.
func (p *Prior) appendVarianceTerms(terms []coefficient, m, ring, tilt int) []coefficient {
	n, class := float64(m+2*ring), classOf(m)
	x, envelope := logRadius(n), roundEnvelope
	anisotropic := m > 0 || p.kind != Mean
	if anisotropic {
		envelope += envelopeTerms
	}
	terms = append(terms, coefficient{envelope, 1}, coefficient{envelope + 1, x})
	for i, hinge := range hinges {
		if n > hinge {
			terms = append(terms, coefficient{envelope + 2 + i, x - hingeLogRadii[i]})
		}
	}
	if ring == 0 {
		terms = append(terms, coefficient{p.first + class, 1})
	}
	if tilt == 1 {
		terms = append(terms, coefficient{p.colour + 2*class, 1}, coefficient{p.colour + 2*class + 1, x - 1})
	}
	if anisotropic {
		far := linalg.ClampScalar(x-1, 0, 1)
		terms = append(terms, coefficient{p.byOrder, float64(m) / (n + 2)}, coefficient{p.byOrder + 1, float64(m % 2)},
			coefficient{p.orders + 2*m, 1 - far}, coefficient{p.orders + 2*m + 1, far})
	}
	return terms
}

// orderTerms returns the terms of log σ² for each (tilt, ring) of order m.
func (p *Prior) orderTerms(m, rings, planes int) [][]coefficient {
	terms := make([][]coefficient, min(planes, 2)*rings)
	free := make([]coefficient, len(terms)*(envelopeTerms+7))
	for i := range terms {
		terms[i] = p.appendVarianceTerms(free[:0], m, i%rings, i/rings)
		free = free[len(terms[i]):]
	}
	return terms
}

// deviations returns σ for the orderTerms of order m.
func (p *Prior) deviations(m int, terms [][]coefficient, planes int) []float64 {
	sigma, rings := make([]float64, len(terms)), len(terms)/min(planes, 2)
	for i := range sigma {
		sigma[i] = float64(m + 2*(i%rings) + 3)
	}
	linalg.Log(sigma, sigma)
	for i, logOrder := range sigma {
		// No ring holds much more than all the light.
		maxLogSigma := 1 - 1.5*logOrder + float64(i/rings)
		sigma[i] = linalg.ClampScalar(evaluateSum(p.variance.value, terms[i])/2, -25, maxLogSigma)
	}
	linalg.Exp(sigma, sigma)
	return sigma
}

// couplings returns the terms of order m's ρ and g. Under diffraction, g is learned about 1.
func (p *Prior) couplings(m int, exponent float64) [couplingTerms]float64 {
	terms := [couplingTerms]float64(p.coupling.value[classOf(m)*couplingTerms:])
	if m > 0 || p.kind != Mean {
		terms[2] += max(exponent, 0)
	}
	return terms
}

// knot is a plane's position in the band.
type knot struct {
	logRatio float64 // log λ/λ_ref
	tilt     float64 // t̂, which is close to logRatio
}

func computeKnots(in forward.Instrument, planes int) []knot {
	all := make([]knot, planes)
	if planes == 1 {
		return all
	}
	reference := in.Grid.ReferenceNM
	for i, t := range spectral.Knots(planes) {
		all[i] = knot{math.Log(in.Band.WavelengthNM(t) / reference), (t - in.Band.T(reference)) * math.Log(in.Band.MaxNM/in.Band.MinNM)}
	}
	return all
}

// spatialTerms returns the terms of the log variance of function j, counted from the first that is not constant.
func (p *Prior) spatialTerms(j int) []coefficient {
	if p.kind != Smooth {
		return []coefficient{{0, 1}, {fieldTrends + j, 1}}
	}
	// A square field has d+1 harmonics of degree d.
	degree := math.Sqrt(2*float64(j)+3.25) - 0.5
	return []coefficient{{0, 1}, {1, math.Log(degree)}, {2, degree - 1}, {fieldTrends + j, 1}}
}

func (p *Prior) spatialDeviations(fields int) []float64 {
	sigma := make([]float64, fields)
	for j := range sigma {
		sigma[j] = 1
		if p.kind != Mean {
			sigma[j] = math.Exp(linalg.ClampScalar(evaluateSum(p.spatial.value, p.spatialTerms(j))/2, -15, 5))
		}
	}
	return sigma
}
