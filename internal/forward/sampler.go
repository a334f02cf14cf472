package forward

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Sampler evaluates Fourier coefficients on a regular grid. It holds scratch memory and the
// current centre, so each worker needs its own.
type Sampler struct {
	grid      FourierGrid
	transform transform
	x, y      samplerAxis
}

// samplerAxis is one direction of a Sampler.
type samplerAxis struct {
	axis
	sampleCount int
	stepPx      float64
	// phase is for the current centre, and derivative for the derivative by it.
	phase, derivative phase
	// centred and shifted are the waves, as Fourier grid size × samples, without and with the phase. Waves allocates them.
	centred, shifted Matrix
}

// NewSampler returns a sampler of nx × ny points, stepPx apart, with the image
// centred on [ny/2][nx/2]. Each sample is the flux in a square of side stepPx.
func (c FourierGrid) NewSampler(nx, ny int, stepPx float64) *Sampler {
	gains := make([]float32, c.Size/2)
	linalg.Fill(gains, float32(2*stepPx/c.PeriodPx))
	newAxis := func(n int) samplerAxis {
		return samplerAxis{axis: c.newAxis(n, stepPx, gains), sampleCount: n, stepPx: stepPx, phase: make(phase, c.Size), derivative: make(phase, c.Size)}
	}
	s := &Sampler{grid: c, transform: c.newTransform(linalg.Heap, nx, ny), x: newAxis(nx), y: newAxis(ny)}
	s.transform.x, s.transform.y = &s.x.axis, &s.y.axis
	s.SetCentre(0, 0)
	return s
}

// SetCentre puts the image's centre dx, dy pixels from sample [ny/2][nx/2].
func (s *Sampler) SetCentre(dx, dy float64) {
	s.x.setCentre(s.grid, dx)
	s.y.setCentre(s.grid, dy)
}

// setCentre allows for the middle of an even number of samples lying half a step before sample n/2.
func (a *samplerAxis) setCentre(grid FourierGrid, offsetPx float64) {
	grid.evaluateWaves(a.phase, -offsetPx-float64(1-a.sampleCount%2)*a.stepPx/2)
}

// differentiate returns the phase's derivative by the centre.
func (a *samplerAxis) differentiate(grid FourierGrid) phase {
	half, spacing := grid.Size/2, float32(2*math.Pi/grid.PeriodPx)
	for m := range half {
		omega := (float32(m) + 0.5) * spacing
		a.derivative[m], a.derivative[half+m] = omega*a.phase[half+m], -omega*a.phase[m]
	}
	return a.derivative
}

// Apply stores the samples of Fourier coefficients.
func (s *Sampler) Apply(stamp, coefficients Matrix) {
	s.transform.synthesise(stamp, coefficients, s.x.phase, s.y.phase)
}

// ApplyWithDerivatives is Apply, and also stores the stamp's derivatives by the centre.
func (s *Sampler) ApplyWithDerivatives(stamp, byX, byY, coefficients Matrix) {
	mixed := s.transform.synthesiseY(stamp.Rows, coefficients, s.y.phase)
	s.transform.synthesiseX(stamp, mixed, s.x.phase)
	s.transform.synthesiseX(byX, mixed, s.x.differentiate(s.grid))
	s.transform.synthesise(byY, coefficients, s.x.phase, s.y.differentiate(s.grid))
}

// Adjoint stores the adjoint of Apply in coefficients.
func (s *Sampler) Adjoint(coefficients, stamp Matrix) {
	s.transform.analyse(coefficients, stamp, s.x.phase, s.y.phase)
}

// Waves returns the factors of Apply at the current centre: stamp = yᵀ·coefficients·x. They are valid until its next call.
func (s *Sampler) Waves() (x, y Matrix) { return s.x.computeWaves(s.grid), s.y.computeWaves(s.grid) }

func (a *samplerAxis) computeWaves(grid FourierGrid) Matrix {
	half, n := grid.Size/2, a.sampleCount
	if a.centred.Rows == 0 {
		a.centred, a.shifted = linalg.NewMat[float32](grid.Size, n), linalg.NewMat[float32](grid.Size, n)
		for row := range grid.Size {
			parity, waves := row/half, a.centred.Row(row)
			for i, value := range a.synthesis[parity].Row(row % half)[:(n+1)/2] {
				waves[n/2+i], waves[(n-1)/2-i] = value, value*float32(1-2*parity)
			}
		}
	}
	linalg.RotateRows(a.shifted.View(half, 0, half, n), a.shifted.View(0, 0, half, n),
		a.centred.View(half, 0, half, n), a.centred.View(0, 0, half, n), a.phase[:half], a.phase[half:])
	return a.shifted
}
