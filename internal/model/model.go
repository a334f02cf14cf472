package model

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/spectral"
)

// Model draws the PSF that Params define. It is immutable, and safe to share
// between goroutines.
type Model struct {
	given      *Params
	params     *Params // to draw with: given, with a single exposure's modes summed
	planeCount int
	planes     linalg.Mat[float32] // a row per component, of planeCount images
	modes      func() modes
	plans      sync.Map     // *renderPlan by planKey
	cachedLen  atomic.Int64 // about how many numbers the plans hold
	caches     sync.Pool    // of *drawCache
}

func countPreparationThreads(threads int) int {
	return min(parallel.Workers(threads), parallel.Workers(0), tuning.maxPreparationThreads)
}

// New prepares a model on at most the given number of threads. The model keeps p,
// which must not change afterwards.
func New(p *Params, threads int) (*Model, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	interpolator, planes, err := p.RunPaths(threads)
	if err != nil {
		return nil, err
	}
	m := &Model{given: p, params: p.sumModes(), planeCount: interpolator.Planes(), planes: planes}
	m.modes = sync.OnceValue(m.findModes)
	m.caches.New = func() any { return new(drawCache) }
	return m, nil
}

// RunPaths returns the model's interpolator and the planes of its atoms, a row per component.
func (p *Params) RunPaths(threads int) (spectral.Interpolator, linalg.Mat[float32], error) {
	interpolators := make([]spectral.Interpolator, min(countPreparationThreads(threads), p.Atoms.Rows))
	for i := range interpolators {
		var err error
		interpolators[i], err = spectral.NewInterpolator(p.Path, p.AtomsPerComponent(), p.Grid.Size)
		if err != nil {
			return nil, linalg.Mat[float32]{}, err
		}
	}
	planes := linalg.NewMat[float32](p.Atoms.Rows, interpolators[0].Planes()*p.planeLen())
	parallel.For(len(interpolators), p.Atoms.Rows, func(worker, i int) {
		interpolators[worker].Forward(planes.Row(i), p.Atoms.Row(i))
	})
	if !finite(linalg.Sum(planes.Data)) {
		return nil, linalg.Mat[float32]{}, errors.New("the atoms are not finite, or do not suit the transport")
	}
	return interpolators[0], planes, nil
}

// Params returns the model's parameters, which must not be changed.
func (m *Model) Params() *Params { return m.given }

// Planes returns those of the components' paths, a row for each component, and their number in a row. They must not be changed.
func (m *Model) Planes() (linalg.Mat[float32], int) { return m.planes, m.planeCount }

// Chromatic reports whether the PSF depends on wavelength.
func (m *Model) Chromatic() bool { return m.params.Chromatic() }
