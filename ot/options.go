package ot

import (
	"errors"
	"fmt"
	"math"
)

// ErrInput is wrapped by every error that a change of input would remove.
var ErrInput = errors.New("bad transport problem")

func badInput(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInput, fmt.Sprintf(format, args...))
}

// The values of Options.Tolerance and Options.MaxIterations when they are zero.
const (
	DefaultTolerance     = 1e-6
	DefaultMaxIterations = 10000
)

// Options set up an entropic problem. Only Gamma is required.
type Options struct {
	// Gamma is the regularisation γ, in units of cost.
	Gamma float64 `json:"gamma"`
	// Reach, if positive, lets mass appear and vanish rather than move much
	// further than this distance: marginals are held by the penalty Reach²·KL.
	Reach float64 `json:"reach"`
	// Debiased removes the entropic blur from a barycenter.
	Debiased bool `json:"debiased"`
	// Iterations, if positive, runs exactly that many plain Sinkhorn iterations.
	// Otherwise they are accelerated, and run until Tolerance or MaxIterations.
	// A plain barycenter on a Grid does most of a fixed count in float32, unless Tolerance is below the default.
	Iterations int `json:"iterations"`
	// Tolerance bounds the L1 error of the marginals, as a fraction of the mass.
	Tolerance     float64 `json:"tolerance"`
	MaxIterations int     `json:"max_iterations"`
	// LogDomain starts a grid in the log domain, to which it otherwise moves when
	// it must. It changes the result only by rounding.
	LogDomain bool `json:"log_domain"`
	// Threads limits the cores used; zero means all. It does not change the result.
	Threads int `json:"threads"`
}

func (o Options) resolve() (Options, error) {
	switch {
	case !(o.Gamma > 0) || math.IsInf(o.Gamma, 0):
		return o, badInput("gamma is %g; it must be positive and finite", o.Gamma)
	case !(o.Reach >= 0) || math.IsInf(o.Reach, 0):
		return o, badInput("reach is %g; it must be positive and finite, or zero for balanced transport", o.Reach)
	case !(o.Tolerance >= 0) || o.Tolerance >= 1:
		return o, badInput("the tolerance is %g; it must lie between 0 and 1", o.Tolerance)
	case o.Iterations < 0 || o.MaxIterations < 0:
		return o, badInput("the number of iterations is negative")
	}
	if o.Tolerance == 0 {
		o.Tolerance = DefaultTolerance
	}
	if o.MaxIterations == 0 {
		o.MaxIterations = DefaultMaxIterations
	}
	if o.Reach > 0 { // beyond these bounds nothing changes, but for overflow
		o.Reach = min(max(o.Reach, math.Sqrt(minExponent*o.Gamma)), 1e150)
	}
	return o, nil
}

const minExponent = 1e-12

// exponent returns φ = ρ/(ρ + γ), the exponent of a scaling step whose marginal
// is held by ρ·KL, with ρ = Reach². It is 1 for a marginal that is held exactly.
func (o Options) exponent() float64 {
	if o.Reach == 0 {
		return 1
	}
	return max(minExponent, 1/(1+o.Gamma/(o.Reach*o.Reach)))
}
