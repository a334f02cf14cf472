package ot

import "github.com/lambdarca/lrca/internal/linalg"

// iteration finds the barycenter β of measures αₖ with weights wₖ. From bₖ = d = 1 it repeats
//
//	aₖ = (αₖ/Kbₖ)^ψ
//	m  = (Σ wₖ·(Kᵀaₖ)^(1−φ))^(1/(1−φ)),   which is Π (Kᵀaₖ)^wₖ for φ = 1
//	β  = d·m
//	d  = d·√(m/Kd)                         only if debiased
//	bₖ = d·(m/Kᵀaₖ)^φ
//
// With ψ = φ = 1 these are the iterative Bregman projections of Benamou et al.
// (2015), and with d those of Janati, Cuturi and Gramfort (2020). Unlike theirs,
// bₖ takes the new d, so every iterate is exact as K tends to the identity.
// With ψ = φ < 1 they are the unbalanced iterations of Chizat et al. (2016).
//
// The debiased unbalanced form keeps ψ = 1, so only the barycenter's side of each
// plan is relaxed. It returns equal measures unchanged, has mass Σ wₖ|αₖ|, and
// tends to the blend Σ wₖαₖ as φ → 0.
type iteration[T linalg.Float] struct {
	domain[T]
	kernels  []gibbs[T] // one for each measure, and one for d
	measures [][]T      // αₖ^ψ
	weights  []float64
	psi, phi T
	debiased bool
}

func newIteration[T linalg.Float](weights []float64, o Options) iteration[T] {
	it := iteration[T]{weights: weights, psi: T(o.exponent()), phi: T(o.exponent()), debiased: o.Debiased}
	if o.Debiased {
		it.psi = 1
	}
	if rest := 1 - it.phi; 1+rest*rest == 1 { // the power mean would be noisier than it is far from its limit
		it.phi = 1
	}
	return it
}

// iterate holds what one iteration reads (b and d) and computes.
type iterate[T linalg.Float] struct {
	plans     []scaling[T]
	d, overKd []T   // if debiased
	fractions [][]T // ∂log m/∂log Kᵀaₖ, if φ < 1
}

func (it *iteration[T]) newIterate(w *linalg.Workspace, rows, cols int) iterate[T] {
	var s iterate[T]
	for range it.weights {
		s.plans = append(s.plans, newScaling[T](w, rows, cols))
		if it.phi < 1 {
			s.fractions = append(s.fractions, w.Slice[T](cols))
		}
	}
	if it.debiased {
		s.d, s.overKd = w.Slice[T](cols), w.Slice[T](cols)
	}
	return s
}

func (it *iteration[T]) start(s *iterate[T]) {
	for _, plan := range s.plans {
		it.fillOnes(plan.b)
	}
	it.fillOnes(s.d)
}

// average takes the first two steps, and stores m.
func (it *iteration[T]) average(mean []T, s *iterate[T]) bool {
	for k := range s.plans {
		if !it.kernels[k].project(&s.plans[k], it.measures[k], it.psi) {
			return false
		}
	}
	scratch := linalg.Borrow[T](1, len(mean))
	defer scratch.Release()
	if it.phi < 1 {
		it.logPowerMean(mean, scratch.Row(0), s)
	} else {
		it.logGeometricMean(mean, scratch.Row(0), s)
	}
	it.fromLog(mean, mean)
	return true
}

func (it *iteration[T]) logGeometricMean(mean, term []T, s *iterate[T]) {
	factor := T(-it.weights[0]) // of what mean holds
	it.toLog(mean, s.plans[0].overKa)
	for k := 1; k < len(s.plans); k, factor = k+1, 1 {
		it.toLog(term, s.plans[k].overKa)
		linalg.Combine(mean, factor, mean, T(-it.weights[k]), term)
	}
	if factor != 1 {
		linalg.Scale(mean, factor, mean)
	}
}

func (it *iteration[T]) logPowerMean(mean, top []T, s *iterate[T]) {
	for k, term := range s.fractions {
		it.toLog(term, s.plans[k].overKa)
		linalg.Scale(term, it.phi-1, term)
	}
	copy(top, s.fractions[0])
	for _, term := range s.fractions[1:] {
		linalg.Max(top, top, term)
	}
	clear(mean)
	for k, term := range s.fractions {
		linalg.Sub(term, term, top)
		linalg.Exp(term, term)
		linalg.Scale(term, T(it.weights[k]), term)
		linalg.Add(mean, mean, term)
	}
	for _, term := range s.fractions {
		linalg.Div(term, term, mean)
	}
	linalg.Log(mean, mean)
	linalg.Combine(mean, 1/(1-it.phi), mean, 1/(1-it.phi), top)
}

// barycenter stores β, out of its domain.
func (it *iteration[T]) barycenter(dst, mean []T, s *iterate[T]) {
	if it.debiased {
		it.times(dst, s.d, mean)
		mean = dst
	}
	it.toPlain(dst, mean)
}

// advance takes the last two steps, from s to next, which may be s.
func (it *iteration[T]) advance(next *iterate[T], mean []T, s *iterate[T]) bool {
	if it.debiased {
		if !it.kernels[len(s.plans)].reciprocal(s.overKd, s.d) {
			return false
		}
		ratio := next.plans[0].b
		it.times(ratio, mean, s.overKd)
		it.times(next.d, s.d, it.power(ratio, ratio, 0.5))
	}
	for k, plan := range next.plans {
		it.times(plan.b, mean, s.plans[k].overKa)
		it.power(plan.b, plan.b, it.phi)
		if it.debiased {
			it.times(plan.b, plan.b, next.d)
		}
	}
	return true
}
