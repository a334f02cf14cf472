package model

import (
	"math"
	"sync"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

// profileSampler evaluates an expansion's profiles at the samples of one axis of a stamp. It is immutable.
// They are band-limited in the PSF's offset, so within a pixel a few Chebyshev nodes interpolate them.
type profileSampler struct {
	samplerKey
	profiles forward.Matrix
	centred  forward.Matrix
	knots    []float64             // the offset plus ½
	atKnots  func() forward.Matrix // a row per knot, which holds a matrix like centred
}

// getSampler returns the cached sampler of an axis.
func (e *truncatedExpansion) getSampler(key samplerKey) *profileSampler {
	if cached, ok := e.samplers.Load(key); ok {
		return cached.(*profileSampler)
	}
	if e.samplerCount.Add(1) > tuning.maxSamplers {
		e.samplers.Clear()
		e.samplerCount.Store(0)
	}
	cached, _ := e.samplers.LoadOrStore(key, newProfileSampler(key, e.profiles))
	return cached.(*profileSampler)
}

func newProfileSampler(key samplerKey, profiles forward.Matrix) *profileSampler {
	maxPhase := math.Pi * float64(key.grid.Size) / (2 * key.grid.PeriodPx) // of the highest frequency, at half a pixel
	s := &profileSampler{samplerKey: key, profiles: profiles, knots: spectral.Knots(int(maxPhase) + tuning.spareOffsetKnots)}
	s.centred = newPaddedMatrix(linalg.Heap, profiles.Rows, key.sampleCount)
	s.computeAt(s.centred, 0)
	s.atKnots = sync.OnceValue(func() forward.Matrix {
		table := linalg.NewMat[float32](len(s.knots), profiles.Rows*s.centred.Stride)
		for i, knot := range s.knots {
			s.computeAt(linalg.AsMat(table.Row(i), profiles.Rows, s.centred.Stride), knot-0.5)
		}
		return table
	})
	return s
}

// computeAt stores the leading profiles, for a PSF at offsetPx, in the leading columns of dst.
func (s *profileSampler) computeAt(dst forward.Matrix, offsetPx float64) {
	linalg.Mul(dst.View(0, 0, dst.Rows, s.sampleCount), s.profiles.View(0, 0, dst.Rows, s.profiles.Cols), s.computeWaves(offsetPx))
}

// evaluate returns the first count profiles, a row each, for a PSF at offsetPx.
func (s *profileSampler) evaluate(w *linalg.Workspace, count int, offsetPx float64) forward.Matrix {
	if offsetPx == 0 {
		return s.centred.View(0, 0, count, s.sampleCount)
	}
	values := w.Mat[float32](count, s.centred.Stride)
	if math.Abs(offsetPx) > 0.5 {
		s.computeAt(values, offsetPx)
		return values.View(0, 0, count, s.sampleCount)
	}
	precise, weights := w.Slice[float64](len(s.knots)), w.Mat[float32](1, len(s.knots))
	spectral.Lagrange(precise, s.knots, offsetPx+0.5)
	linalg.Convert(weights.Data, precise)
	linalg.Mul(linalg.AsMat(values.Data, 1, len(values.Data)), weights, s.atKnots().View(0, 0, len(s.knots), len(values.Data)))
	return values.View(0, 0, count, s.sampleCount)
}
