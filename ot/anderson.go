package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// anderson accelerates an iteration x → g(x) (Anderson 1965): the next x is the
// combination Σ θᵢ·g(xᵢ) of recent steps, with Σ θᵢ = 1, that minimises ‖Σ θᵢ·rᵢ‖ for the
// residuals r = g(x) − x. The norm weighs each element by its mass.
//
// That linear model fails far from the solution and where there is little mass.
// So no element leaves g(x) by more than a trusted distance, and a step that
// increases the residual too much is rejected.
type anderson struct {
	images, residuals linalg.Mat[float64] // rings of rows
	products          linalg.Mat[float64] // of the residuals
	count, last       int
	extrapolated      bool
	best, trust       float64
}

const (
	minDepth, maxDepth = 4, 16
	historyEntries     = 1 << 23 // in each ring, unless that is below minDepth
	ridge              = 1e-7
	maxResidualGrowth  = 3 // times the best residual, at which a step is rejected
	maxTrust           = 10
)

func newAnderson(w *linalg.Workspace, size int) *anderson {
	depth := min(max(historyEntries/size, minDepth), maxDepth)
	return &anderson{images: w.Mat[float64](depth, size), residuals: w.Mat[float64](depth, size),
		products: linalg.NewMat[float64](depth, depth)}
}

func (a *anderson) restart(trust float64) {
	a.count, a.extrapolated, a.best, a.trust = 0, false, math.Inf(1), trust
}

// rejectExtrapolation reports whether x was an extrapolation whose residual, of the given
// size, is too great or NaN. It then replaces x by the plain step.
func (a *anderson) rejectExtrapolation(x []float64, size float64) bool {
	if !a.extrapolated || size <= maxResidualGrowth*a.best {
		return false
	}
	copy(x, a.images.Row(a.last))
	a.restart(a.trust / 4)
	return true
}

// advance replaces x, given g(x), the residual and its size.
func (a *anderson) advance(x, image, residual, masses []float64, size float64) {
	a.best, a.last = min(a.best, size), a.count%a.images.Rows
	a.count++
	n, newest := min(a.count, a.images.Rows), a.residuals.View(a.last, 0, 1, len(x))
	copy(a.images.Row(a.last), image)
	linalg.Sqrt(newest.Data, masses)
	linalg.Prod(newest.Data, newest.Data, residual)
	linalg.MulTB(a.products.View(a.last, 0, 1, n), newest, a.residuals.View(0, 0, n, len(x)))
	for i := range n {
		a.products.Set(i, a.last, a.products.At(a.last, i))
	}

	gram, theta := a.products.View(0, 0, n, n).Clone(), linalg.NewMat[float64](n, 1)
	for i := range n {
		gram.Set(i, i, gram.At(i, i)*(1+ridge))
	}
	if a.extrapolated = n > 1 && linalg.Cholesky(gram); !a.extrapolated {
		copy(x, image)
		return
	}
	linalg.Fill(theta.Data, 1)
	linalg.CholeskySolve(gram, theta)
	linalg.MulTA(linalg.AsMat(x, 1, len(x)), theta, a.images.View(0, 0, n, len(x)))
	linalg.Combine(x, 1/linalg.Sum(theta.Data), x, -1, image)
	linalg.Clamp(x, x, -a.trust, a.trust)
	linalg.Add(x, x, image)
	a.trust = min(1.3*a.trust, maxTrust)
}
