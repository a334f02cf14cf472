package posterior

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/polar"
)

// The preconditioner takes the terms as independent and the instrument as known. That overstates how well
// the mean PSF's change with wavelength is known, in two ways that this file corrects.

// minKeptColour is the fraction of the information on colour that no term takes, which keeps its inverse finite.
const minKeptColour = 1e-3

// Linearisation is what a Preconditioner was built from.
type Linearisation struct {
	Instrument forward.Instrument
	Unknowns   Unknowns // the parts of the instrument that were learned
	Mean       polar.Coefficients
	Statistics *Statistics
}

// marginaliseMean returns the mean's posterior of order m with the other terms and the instrument integrated out.
func (s *Preconditioner) marginaliseMean(w *linalg.Workspace, at Linearisation, radial *radialResponse, m int) (order, bool) {
	p := s.blocks[0]
	o, spectrum := p.orders[m], radial.computeRoundSpectrum(at.Mean)
	respond := func(p *block) []matrix {
		responses := radial.computeResponse(w, m, p.Rings(m))
		radial.projectOutNuisance(w, responses, m, spectrum)
		return responses
	}
	// A term's variation can follow the colours of bright stars. It then acts as noise in the rings that measure colour.
	ringCount := len(at.Statistics.Weight)
	noise := newIdentity(ringCount)
	for _, other := range s.blocks[1:] {
		if m >= len(other.orders) {
			continue
		}
		fractions := w.Mul(linalg.AsMat(at.Statistics.ColourProducts[other.Offset:], 1, other.Fields), other.modes)
		linalg.Prod(fractions.Data, fractions.Data, fractions.Data)
		variances, rings := w.Mul(fractions, other.orders[m].shrink).Data, w.MulTA(other.orders[m].lu, respond(other)[0])
		for k, variance := range variances {
			linalg.Scale(rings.Row(k), math.Sqrt(variance), rings.Row(k))
		}
		// With the fraction P of the information lost, the noise grows by (I − P)⁻¹ − I.
		kept := newIdentity(ringCount)
		linalg.Axpy(kept.Data, -(1 - minKeptColour), w.MulTA(rings, rings).Data)
		if _, ok := linalg.InvertSPD(kept, kept); !ok {
			return o, false
		}
		linalg.Add(noise.Data, noise.Data, kept.Data)
		linalg.Sub(noise.Data, noise.Data, newIdentity(ringCount).Data)
	}
	if _, ok := linalg.InvertSPD(noise, noise); !ok {
		return o, false
	}
	linalg.Sub(noise.Data, noise.Data, newIdentity(ringCount).Data)
	hessian, colour := w.Clone(o.hessian), respond(p)[1]
	if o.constraints.Rows > 0 {
		linalg.MulAddTA(hessian, o.constraints, o.constraints)
	}
	linalg.MulAddTB(hessian, w.Mul(colour, noise), colour)

	// Each parameter of the instrument is a further direction of the prior.
	var directions matrix
	if m == 0 {
		directions = p.computeInstrumentDirections(at)
	}
	prior, factor := p.newPriorFactor(w, m), w.Mat[float64](o.lu.Rows, o.lu.Cols)
	prior.multiply(w, factor, newIdentity(factor.Cols))
	l := linalg.NewMat[float64](factor.Rows, factor.Cols+directions.Rows)
	linalg.Copy(l.View(0, 0, l.Rows, factor.Cols), factor)
	if directions.Rows > 0 {
		linalg.Transpose(l.View(0, factor.Cols, l.Rows, directions.Rows), directions)
	}
	o.u, o.shrink = linalg.NewMat[float64](l.Cols, l.Cols), linalg.NewMat[float64](1, l.Cols)
	ok := o.diagonalise(w, w.MulTA(l, w.Mul(hessian, l)), p.gains)
	o.lu = linalg.Heap.Mul(l, o.u)
	return o, ok
}

func newIdentity(n int) matrix {
	identity := linalg.NewMat[float64](n, n)
	for i := range n {
		identity.Set(i, i, 1)
	}
	return identity
}

// computeInstrumentDirections returns, for each learned parameter of the detector and for a
// learned exponent, the change of the round mean that equals one prior σ of it.
func (p *block) computeInstrumentDirections(at Linearisation) matrix {
	const step = 1e-3 // of the finite differences, in σ
	in, unknown := at.Instrument, at.Unknowns
	unknown.Step = false // it only chooses the basis
	parameters := unknown.parameters(p.Prior, false)
	if unknown.Exponent && in.Grid.Exponent != diffraction {
		parameters = append(parameters, unknown.newExponentParameter())
	}
	// The rings' spectra are orthogonal under the weight ρ/(1 − ρ²)².
	rings := p.Rings(0)
	frequencies, weights := make([]float64, 2*rings+8), make([]float64, 2*rings+8)
	quad.Legendre{}.FixedLocations(frequencies, weights, 0, 1)
	for i, rho := range frequencies {
		weights[i] *= rho / ((1 - rho*rho) * (1 - rho*rho))
	}
	computeSpectra := func(dilation float64) matrix {
		spectra, scaled := linalg.NewMat[float64](rings, len(frequencies)), slices.Clone(frequencies)
		linalg.Scale(scaled, dilation, scaled)
		polar.Spectra(spectra, 0, scaled, slices.Repeat([]float64{1}, len(scaled)))
		return spectra
	}
	spectra, analysis := computeSpectra(1), computeSpectra(1)
	for n := range rings {
		linalg.Prod(analysis.Row(n), analysis.Row(n), weights)
		linalg.Scale(analysis.Row(n), 1/step/linalg.Dot(analysis.Row(n), spectra.Row(n)), analysis.Row(n))
	}
	var directions []float64
	sin, cos := math.Sincos(math.Pi / 8) // at which a square's fourth harmonic vanishes
	for _, parameter := range parameters {
		changed := candidate{in, slices.Clone(p.Prior.variance.value), slices.Clone(p.Prior.coupling.value)}
		*parameter.address(&changed) += step * parameter.sigma
		changed.Detector.CouplingY += changed.Detector.CouplingX - in.Detector.CouplingX
		for plane := 0; plane < p.Planes && changed.Instrument != in; plane++ {
			nm, profile := in.Grid.ReferenceNM*math.Exp(p.planes[plane].logRatio), linalg.AsMat(at.Mean.Profile(0, 0, 0, plane), 1, rings)
			difference := linalg.Heap.Mul(profile, computeSpectra(changed.Grid.Dilation(nm)/in.Grid.Dilation(nm)))
			for i, rho := range frequencies {
				f := rho * in.Grid.Cutoff(nm)
				difference.Data[i] *= changed.Detector.Response(f*cos, f*sin) / in.Detector.Response(f*cos, f*sin)
			}
			linalg.Sub(difference.Data, difference.Data, linalg.Heap.Mul(profile, spectra).Data)
			directions = append(directions, linalg.Heap.MulTB(difference, analysis).Data...)
		}
	}
	return linalg.AsMat(directions, len(directions)/(p.Planes*rings), p.Planes*rings)
}
