package posterior

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// learnFunctionVariances adapts the prior over the term's functions, and returns their degrees of freedom.
func (p *block) learnFunctionVariances(stats []orderStats, correlate bool) []float64 {
	all := stats[0]
	for _, l := range stats[1:] {
		linalg.Add(all.products.Data, all.products.Data, l.products.Data)
		linalg.Add(all.dof, all.dof, l.dof)
		linalg.Add(all.dofSquared, all.dofSquared, l.dofSquared)
	}
	// fractions[j][i] is function j's fraction of spatial mode i.
	fractions, totals := p.rotation.Clone(), make([]float64, p.Fields)
	linalg.Prod(fractions.Data, fractions.Data, fractions.Data)
	for j := range p.Fields {
		linalg.Add(totals, totals, fractions.Row(j))
	}
	fields, dof, rotated := make([]varianceStats, p.Fields), make([]float64, p.Fields), linalg.Heap.Mul(p.rotation, all.products)
	for j := range fields {
		linalg.Div(fractions.Row(j), fractions.Row(j), totals)
		dof[j] = linalg.Dot(fractions.Row(j), all.dof)
		fields[j] = varianceStats{p.Prior.spatialTerms(j), linalg.Dot(rotated.Row(j), p.rotation.Row(j)), dof[j], linalg.Dot(fractions.Row(j), all.dofSquared)}
		dof[j] = min(dof[j], fields[j].squares)
	}
	switch {
	case p.Prior.kind != Mean && correlate:
		p.learnMixing(all)
	case p.Prior.kind != Mean:
		p.Prior.spatial.fitShape(fields)
	}
	return dof
}

// fitShape fits variances but for their overall level, term 0, which the rings' variances have already moved.
func (h *hyperparameters) fitShape(stats []varianceStats) {
	change := slices.Clone(h.value)
	h.fitVariances(stats)
	linalg.Sub(change, h.value, change)
	mean, total := 0.0, 1e-9
	for _, t := range stats {
		mean, total = mean+evaluateSum(change, t.logVariance)*t.dof, total+t.dof
	}
	h.value[0] -= mean / total
	h.mean[0] = h.value[0]
}

// learnMixing is MacKay's update of a whole covariance, shrunk towards the
// independent one. A few aberrations drive all of the PSF's modes, so the modes
// share a few patterns over the field: this is a soft cut to the rank of the variation.
func (p *block) learnMixing(all orderStats) {
	independent, covariance := linalg.Heap.MulTA(p.rotation, p.rotation), all.products
	if _, ok := linalg.InvertSPD(independent, independent); !ok {
		return
	}
	linalg.Axpy(covariance.Data, params.covariancePrior, independent.Data)
	for i := range p.Fields {
		for j := range p.Fields {
			covariance.Row(i)[j] /= math.Sqrt((all.dof[i] + params.covariancePrior) * (all.dof[j] + params.covariancePrior))
		}
	}
	if linalg.Cholesky(covariance) {
		p.Prior.mixing = linalg.Heap.Mul(p.rotation, covariance)
	}
}
