package ot

import "github.com/lambdarca/lrca/internal/linalg"

// tape records every iterate. Its derivatives are those of logarithms, in which
// a sum Kx becomes the average K(x·ẋ)/Kx and every other step is linear.
type tape[T linalg.Float] struct {
	iteration[T]
	grid     Grid
	options  Options
	gibbs    linearGibbs[T]
	images   [][]T // αₖ
	iterates []iterate[T]
	result   []T
	mass     T // of the result, if it is scaled
}

func (t *tape[T]) allocate() {
	size := t.grid.Rows * t.grid.Cols
	t.gibbs, t.result = newLinearGibbs[T](t.grid, t.options.Gamma), linalg.Make[T](size)
	t.kernels = []gibbs[T]{t.gibbs}
	for range t.weights {
		t.kernels, t.images = append(t.kernels, t.gibbs), append(t.images, linalg.Make[T](size))
		t.measures = append(t.measures, nil)
		if t.psi < 1 {
			t.measures[len(t.measures)-1] = linalg.Make[T](size)
		}
	}
	for range t.options.Iterations {
		t.iterates = append(t.iterates, t.newIterate(linalg.Heap, size, size))
	}
	t.start(&t.iterates[0])
}

// image returns the kth of images that lie one after another.
func (t *tape[T]) image(images []float32, k int) []float32 {
	return images[k*len(t.result):][:len(t.result)]
}

func (t *tape[T]) forward(dst, images []float32) bool {
	if t.gibbs == nil {
		t.allocate()
	}
	t.mass = 0
	for k, measure := range t.images {
		linalg.Convert(measure, t.image(images, k))
		t.mass += T(t.weights[k]) * linalg.Sum(measure)
		t.measures[k] = t.power(t.measures[k], measure, t.psi)
	}
	last := len(t.iterates) - 1
	for n := range t.iterates {
		s := &t.iterates[n]
		if !t.average(t.result, s) || n < last && !t.advance(&t.iterates[n+1], t.result, s) {
			return false
		}
	}
	t.barycenter(t.result, t.result, &t.iterates[last])
	if t.psi == 1 {
		linalg.Scale(t.result, t.mass/linalg.Sum(t.result), t.result)
	}
	linalg.Convert(dst, t.result)
	return true
}

// normalise scales x to a largest magnitude of 1, which keeps its products with
// the scalings in range, and returns the factor that undoes this.
func normalise[T linalg.Float](x linalg.Mat[T]) T {
	minimum, _ := limits[T]()
	peak := T(minimum)
	for k := range x.Rows {
		lo, hi := linalg.Bounds(x.Row(k))
		peak = max(peak, -lo, hi)
	}
	for k := range x.Rows {
		linalg.Scale(x.Row(k), 1/peak, x.Row(k))
	}
	return peak
}

// derivatives holds a derivative for each of the logarithms of αₖ, bₖ, d and m.
// Those of aₖ and Kᵀaₖ pass through the place of bₖ.
type derivatives[T linalg.Float] struct {
	linalg.Scratch[T]
	measures, b linalg.Mat[T]
	d, m, zero  []T
}

func (t *tape[T]) borrow() derivatives[T] {
	count, size := len(t.weights), len(t.result)
	s := linalg.Borrow[T](2*count+3, size)
	v := derivatives[T]{s, s.View(3, 0, count, size), s.View(3+count, 0, count, size), s.Row(0), s.Row(1), s.Row(2)}
	clear(v.zero)
	return v
}

func (t *tape[T]) tangent(dst, change []float32) {
	v := t.borrow()
	defer v.Release()
	var massChange T
	for k, measure := range t.images {
		x := v.measures.Row(k)
		linalg.Convert(x, t.image(change, k))
		massChange += T(t.weights[k]) * linalg.Sum(x)
		linalg.Div(x, x, measure)
	}
	scale := normalise(v.measures)
	clear(v.d)
	for n := range t.iterates {
		s := &t.iterates[n]
		for k, plan := range s.plans {
			b, a := v.b.Row(k), v.measures.Row(k)
			if n > 0 {
				t.gibbs.Sandwich(b, a, -1, plan.overKb, plan.b, b)
				a = b
			}
			t.gibbs.Sandwich(b, v.zero, t.psi, plan.overKa, plan.a, a)
			t.addWeighted(v.m, s, k, b, k == 0)
		}
		if n == len(t.iterates)-1 {
			break
		}
		if t.debiased && n > 0 {
			t.gibbs.Sandwich(v.d, v.d, -0.5, s.overKd, s.d, v.d)
		}
		if t.debiased {
			linalg.Axpy(v.d, 0.5, v.m)
		}
		linalg.Combine(v.m, t.phi, v.m, 1, v.d)
		for k := range s.plans {
			linalg.Combine(v.b.Row(k), -t.phi, v.b.Row(k), 1, v.m)
		}
	}
	linalg.Combine(v.m, scale, v.m, scale, v.d)
	if t.psi == 1 {
		linalg.AddScalar(v.m, (massChange-linalg.Dot(v.m, t.result))/t.mass, v.m)
	}
	linalg.Prod(v.m, v.m, t.result)
	linalg.Convert(dst, v.m)
}

// addWeighted adds x·∂log m/∂log Kᵀaₖ to dst, which counts as zero if fresh.
func (t *tape[T]) addWeighted(dst []T, s *iterate[T], k int, x []T, fresh bool) {
	switch {
	case t.phi < 1 && fresh:
		linalg.Prod(dst, s.fractions[k], x)
	case t.phi < 1:
		linalg.ProdAdd(dst, s.fractions[k], x)
	case fresh:
		linalg.Scale(dst, T(t.weights[k]), x)
	default:
		linalg.Axpy(dst, T(t.weights[k]), x)
	}
}

func (t *tape[T]) adjoint(dst, byResult []float32) {
	v := t.borrow()
	defer v.Release()
	linalg.Convert(v.m, byResult)
	var byMass T
	if t.psi == 1 {
		byMass = linalg.Dot(v.m, t.result) / t.mass
		linalg.AddScalar(v.m, -byMass, v.m)
	}
	linalg.Prod(v.m, v.m, t.result)
	scale := normalise(linalg.AsMat(v.m, 1, len(v.m)))
	copy(v.d, v.m)
	v.measures.Zero()
	v.b.Zero()
	// The rows of v.b hold −φ times the gradients by log bₖ.
	for n := len(t.iterates) - 1; n >= 0; n-- {
		s := &t.iterates[n]
		if n < len(t.iterates)-1 {
			t.advanceAdjoint(&v, s, n > 0)
		}
		for k, plan := range s.plans {
			b := v.b.Row(k)
			t.addWeighted(b, s, k, v.m, false)
			t.gibbs.Sandwich(b, v.zero, t.psi, plan.a, plan.overKa, b)
			linalg.Add(v.measures.Row(k), v.measures.Row(k), b)
			if n > 0 {
				t.gibbs.Sandwich(b, v.zero, t.phi, plan.b, plan.overKb, b)
			}
		}
	}
	for k, measure := range t.images {
		x := v.measures.Row(k)
		linalg.Div(x, x, measure)
		linalg.Scale(x, scale, x)
		linalg.AddScalar(x, T(t.weights[k])*byMass, x)
		linalg.Convert(t.image(dst, k), x)
	}
}

// advanceAdjoint is the adjoint of advance: it carries the gradients by the next b and d to m and d.
func (t *tape[T]) advanceAdjoint(v *derivatives[T], s *iterate[T], needD bool) {
	linalg.Scale(v.m, -1, v.b.Row(0))
	for k := 1; k < v.b.Rows; k++ {
		linalg.Sub(v.m, v.m, v.b.Row(k))
	}
	if t.debiased {
		linalg.Axpy(v.d, 1/t.phi, v.m)
		linalg.Axpy(v.m, 0.5, v.d)
		if needD {
			t.gibbs.Sandwich(v.d, v.d, -0.5, s.d, s.overKd, v.d)
		}
	}
}
