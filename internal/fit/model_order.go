package fit

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/polar"
	"github.com/lambdarca/lrca/options"
)

// modelOrder is the size of the PSF's basis.
type modelOrder struct {
	planes         int
	planesSelected bool   // they are those of the model
	harmonics      int    // with the constant; 0 before the PSF varies at all
	degrees        [2]int // polar, of the mean and of the variation over the field
	history        []orderTrial
}

func newModelOrder() modelOrder { return modelOrder{planes: 1, degrees: orderParams.initialDegrees} }

// scaleDegrees multiplies the polar degrees, so that their modes reach as far on a finer grid.
func (o modelOrder) scaleDegrees(factor float64) modelOrder {
	o.degrees[0] = min(int(factor*float64(o.degrees[0])), samplingParams.maxDegree)
	o.degrees[1] = min(int(factor*float64(o.degrees[1])), maxVariationDegree)
	return o
}

// maxVariationDegree bounds the time of the variation over the field.
const maxVariationDegree = 50

// orderTrial is the model's relative error in the stars' cores, with a number of harmonics.
type orderTrial struct {
	harmonics, starCount int
	coreError            float64
}

func newOrderTrial(it iterate) orderTrial {
	return orderTrial{max(len(it.harmonicDOF()), 1), len(it.Stars.Select((*likelihood.StarState).IsInSubsample)), it.Noise.CoreError()}
}

// smoothTerms returns the indices of the mean and, if it was solved for, the variation over the field.
func (it iterate) smoothTerms() []int {
	if last := len(it.dof) - 1; last > len(it.Design.Terms) {
		return []int{0, last}
	}
	return []int{0}[:min(len(it.dof), 1)]
}

// harmonicDOF returns the degrees of freedom of each harmonic in the last solve.
func (it iterate) harmonicDOF() (dof []float64) {
	for _, term := range it.smoothTerms() {
		dof = append(dof, it.dof[term].ByFunction...)
	}
	return dof
}

// maxHarmonics bounds the spatial detail by what the stars could support.
func (p *problem) maxHarmonics() int {
	return cmp.Or(p.Harmonics, min(options.MaxHarmonics, 6+len(p.data.Sources)*4/9))
}

func newHarmonics(p *problem) *basis.Harmonics {
	harmonics := basis.NewHarmonics(basis.Positions(p.data.Covariates), min(p.maxHarmonics(), max(p.Harmonics, orderParams.preparedHarmonics)))
	if harmonics.Len() < p.Harmonics {
		return harmonics.Refine(orderParams.refinedWidth, p.Harmonics)
	}
	return harmonics
}

// selectModelOrder raises the polar degrees whose outermost rings carry signal. It adds
// harmonics if the roughest still carry signal, and removes them if they carry next to none.
func selectModelOrder(p *problem, it iterate) iterate {
	// The degrees are bounded so that the basis costs no more time than the stars do.
	maxVariation := int(linalg.ClampScalar(7*math.Cbrt(float64(len(it.Stars))), 26, maxVariationDegree))
	maxDegrees := [2]int{max(2*maxVariation-16, orderParams.initialDegrees[0]), maxVariation}
	threshold := orderParams.basisGrowthDOF
	for i, term := range it.smoothTerms() {
		dof := it.dof[term]
		if n := len(dof.ByDegree); n > it.order.degrees[i] && linalg.Sum(dof.ByDegree[n-4:]) > 5*threshold*math.Sqrt(float64(len(dof.ByFunction))) {
			it.order.degrees[i] = max(it.order.degrees[i], min(it.order.degrees[i]+orderParams.degreeSteps[i], maxDegrees[i]))
		}
	}
	dof, available := it.harmonicDOF(), it.Design.Harmonics.Len()
	n, limit := len(dof), findStalledOrder(it.order.history)
	switch {
	case p.Harmonics > 0 || n <= 1:
		n = cmp.Or(p.Harmonics, orderParams.initialHarmonics)
	case limit > 0:
		n = min(n, max(limit, orderParams.initialHarmonics))
	default:
		degree := min(int(math.Sqrt(2*float64(n))), n-1) // the last whole degree has about √2n functions
		switch roughest := linalg.Sum(dof[n-degree:]) / float64(degree); {
		case roughest > 3*threshold && n == available && n < p.maxHarmonics() && it.PriorMean == nil:
			return refineHarmonics(p, it, n+2*degree+3)
		case roughest > threshold:
			n += 2*degree + 3
		case roughest > threshold/3:
			n += degree + 1
		case roughest < 0.05 && n > 6:
			n -= degree
		}
	}
	it.order.harmonics = min(n, available)
	return it
}

// findStalledOrder returns the first number of harmonics that left the error high, and lowered it only by the
// fraction of the stars that they could fit one by one; or 0. Such stars differ from their
// neighbours, as in a drizzled image, and the evidence would take that for ever finer structure.
func findStalledOrder(history []orderTrial) int {
	for i := 1; i < len(history); i++ {
		before, after := history[i-1], history[i]
		fraction := float64(after.harmonics-before.harmonics) / float64(after.starCount)
		if fraction > 0 && after.coreError > max(orderParams.maxStalledError, before.coreError*(0.97-fraction/2)) {
			return after.harmonics
		}
	}
	return 0
}

// refineHarmonics moves the variation to up to count harmonics of a narrower affinity, if that supports more of them.
func refineHarmonics(p *problem, it iterate, count int) iterate {
	coarse := it.Design.Harmonics
	prepared := orderParams.preparedHarmonics
	if coarse.Len() >= prepared {
		prepared = coarse.Len() * 3 / 2
	}
	fine := coarse.Refine(orderParams.refinedWidth, min(prepared, p.maxHarmonics()))
	if fine.Len() <= coarse.Len() {
		return it
	}
	old := it.Theta[len(it.Theta)-1]
	it.order.harmonics = min(count, fine.Len())
	// Both designs are centred with the same weights, so the mean stays as it is.
	it.Design = basis.NewDesign(fine, it.Design.Terms, p.data.Covariates, p.starWeights, p.Threads)
	shape := old.Shape
	shape.Fields = it.order.harmonics - 1
	projection, theta := fine.Project(coarse, it.order.harmonics).View(1, 1, old.Fields, shape.Fields), shape.New()
	for m, order := range old.Orders {
		for phase := range polar.Phases(m) {
			linalg.MulTA(theta.Orders[m].View(phase*shape.Fields, 0, shape.Fields, order.Cols), projection, order.View(phase*old.Fields, 0, old.Fields, order.Cols))
		}
	}
	it.Theta = append(slices.Clone(it.Theta[:len(it.Theta)-1]), theta)
	return it
}
