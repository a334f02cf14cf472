package posterior

import (
	"context"
	"errors"
	"math"
)

// ErrDiverged marks an iterate that is not finite.
var ErrDiverged = errors.New("the fit diverged; check that the stamps hold sky-subtracted stars, and that their noise and gain are right")

// Quadratic is χ² to second order in θ.
type Quadratic interface {
	// ComputeGradient stores −½ ∂χ²/∂θ at theta.
	ComputeGradient(ctx context.Context, dst, theta Vector) error
	// ApplyHessian stores ½ ∂²χ²/∂θ² times v.
	ApplyHessian(ctx context.Context, dst, v Vector) error
}

// Posterior is Gaussian, with mean Theta and a covariance that Preconditioner.Apply approximates.
type Posterior struct {
	Theta Vector
	*Preconditioner
	Start // for another solve of the same quadratic
}

// Start is where a solve begins.
type Start struct {
	theta      Vector
	pseudoData Vector // b = H̃θ + g, for which (H̃ + K⁻¹)⁻¹b is about the solution; if it is known, it spares a gradient
}

// Or returns s if it comes from a solve, and otherwise the start at theta.
func (s Start) Or(theta Vector) Start {
	s.theta = theta
	return s
}

// Budget says when Solve stops.
type Budget struct {
	// Tolerance bounds the estimated gap to the minimum, as a fraction of DOF, the model's effective
	// degrees of freedom. The solver's error is then √Tolerance times the statistical error.
	Tolerance, DOF float64
	MaxIterations  int
}

// Convergence reports how Solve ended.
type Convergence struct {
	Iterations int
	Gap        float64 // in the unit of Budget.Tolerance
	Converged  bool
}

// Solve minimises χ² + θᵀK⁻¹θ by preconditioned conjugate gradients. The prior covariance K is
// singular, so the first iterate is one preconditioned step from start, which lies in K's
// range, and K⁻¹ times each direction is carried along.
func Solve(ctx context.Context, q Quadratic, p *Preconditioner, start Start, budget Budget) (Posterior, Convergence, error) {
	v, threads := NewVectors(p.Terms(), 8, p.threads), p.threads
	theta, priorGradient := v[0], v[1]
	residual, z, priorZ := v[2], v[3], v[4]
	direction, priorDirection, product := v[5], v[6], v[7]
	data := start.pseudoData
	if data == nil {
		if err := q.ComputeGradient(ctx, residual, start.theta); err != nil {
			return Posterior{}, Convergence{}, err
		}
		data = residual
		p.AddHessian(data, start.theta)
	}
	p.Apply(theta, priorGradient, data)
	if err := q.ComputeGradient(ctx, residual, theta); err != nil {
		return Posterior{}, Convergence{}, err
	}
	residual.Combine(1, -1, priorGradient, threads)
	var c Convergence
	for previous, length := math.Inf(1), params.initialStep; ; c.Iterations++ {
		p.Apply(z, priorZ, residual)
		gap := residual.Dot(z, threads)
		if math.IsNaN(gap) || math.IsInf(gap, 0) {
			return Posterior{}, c, ErrDiverged
		}
		c.Gap = gap / max(budget.DOF, params.minDOF)
		c.Converged = c.Gap < budget.Tolerance
		direction.Combine(gap/previous, 1, z, threads)
		priorDirection.Combine(gap/previous, 1, priorZ, threads)
		if c.Converged || c.Iterations == budget.MaxIterations {
			// Step lengths change slowly, so most of the last one's serves for a step that needs no product.
			theta.Combine(1, params.lastStep*length, direction, threads)
			priorGradient.Combine(1, params.lastStep*length, priorDirection, threads)
			break
		}
		if err := q.ApplyHessian(ctx, product, direction); err != nil {
			return Posterior{}, c, err
		}
		product.Combine(1, 1, priorDirection, threads)
		curvature := direction.Dot(product, threads)
		if !(curvature > 0) {
			break // rounding has overtaken the residual
		}
		length = gap / curvature
		theta.Combine(1, length, direction, threads)
		priorGradient.Combine(1, length, priorDirection, threads)
		residual.Combine(1, -length, product, threads)
		previous = gap
	}
	p.AddHessian(priorGradient, theta)
	return Posterior{theta, p, Start{pseudoData: priorGradient}}, c, nil
}
