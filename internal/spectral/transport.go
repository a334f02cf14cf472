package spectral

import (
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/ot"
)

// transport joins neighbouring atoms by debiased barycenters. Its planes stand
// at twice as many knots: the atoms themselves, and a barycenter between each two.
// On the model grid mass moves so little that a polynomial follows the path between those.
type transport struct {
	blend
	size        int // of a flat image
	barycenters []*ot.Unrolled
	byPair      []float32
}

func newTransport(s Settings, atoms, size int) (Interpolator, error) {
	if atoms < 2 {
		return nil, fmt.Errorf("the %s path needs at least 2 atoms per component, not %d", s.Name, atoms)
	}
	options := ot.Options{Gamma: s.Gamma, Iterations: s.Iterations, Debiased: true}
	if s.Name == Unbalanced {
		options.Reach = s.Reach
	}
	t := &transport{blend: blend{Knots(2*atoms - 1)}, size: size * size, byPair: make([]float32, 2*size*size)}
	for i := 1; i < len(t.knots); i += 2 {
		weight := (t.knots[i] - t.knots[i-1]) / (t.knots[i+1] - t.knots[i-1])
		barycenter, err := ot.NewUnrolled(ot.Grid{Rows: size, Cols: size}, []float64{1 - weight, weight}, options)
		if err != nil {
			return nil, fmt.Errorf("the %s path: %w", s.Name, err)
		}
		t.barycenters = append(t.barycenters, barycenter)
	}
	return t, nil
}

func (t *transport) frames(all []float32, first, count int) []float32 {
	return all[first*t.size:][:count*t.size]
}

func (t *transport) Forward(planes, atoms []float32) {
	for i := range len(t.barycenters) + 1 {
		copy(t.frames(planes, 2*i, 1), t.frames(atoms, i, 1))
	}
	for i, barycenter := range t.barycenters {
		if between := t.frames(planes, 2*i+1, 1); barycenter.Forward(between, t.frames(atoms, i, 2)) != nil {
			linalg.Fill(between, float32(math.NaN()))
		}
	}
}

func (t *transport) Adjoint(byAtoms, byPlanes []float32) {
	for i := range len(t.barycenters) + 1 {
		copy(t.frames(byAtoms, i, 1), t.frames(byPlanes, 2*i, 1))
	}
	for i, barycenter := range t.barycenters {
		barycenter.Adjoint(t.byPair, t.frames(byPlanes, 2*i+1, 1))
		linalg.Add(t.frames(byAtoms, i, 2), t.frames(byAtoms, i, 2), t.byPair)
	}
}

func (*transport) OnSimplex() bool { return true }
