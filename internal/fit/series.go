package fit

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/polar"
	"github.com/lambdarca/lrca/internal/posterior"
	"github.com/lambdarca/lrca/internal/series"
)

// seriesParams holds the tuned constants of the fit of a series.
var seriesParams = struct {
	initialModes, addedModes, maxModes int     // the first suit optics, and the limit bounds the time
	growthIterations                   int     // beyond the default schedule's, in which modes are added
	minSignificance                    float64 // of a mode's information, over what fitting it to noise would give
	maxPatterns                        int     // of the modes over the field: about one for each static aberration
	starsPerFunction                   int     // bounds their number where stars are few
	minSubsampleExposures              float64 // as many exposures, with all their stars, show the modes
	maxPointingChiSquared              float64 // at which the exposures' shears overrule their pointings
	minShortRangeStars                 int     // in the mean exposure, as one exposure alone needs
	toleranceFactor                    float64 // of the later solves, whose errors the alternation would pass to the coefficients
	fieldPriorScale                    float64 // initial size of the modes' variation over the field, relative to the static PSF's
}{
	initialModes: 8, addedModes: 4, maxModes: 20, growthIterations: 3, minSignificance: 1.5,
	maxPatterns: 24, minShortRangeStars: 60, toleranceFactor: 0.5,
	starsPerFunction: 4, minSubsampleExposures: 40, fieldPriorScale: 0.3, maxPointingChiSquared: 10,
}

// tableUpdate says what an iteration does with the table of a series' coefficients.
type tableUpdate int

const (
	keepTable     tableUpdate = iota
	estimateTable             // given the modes
	pruneModes                // and then whiten it, and drop the modes that noise explains
	growModes                 // and then add modes for the next iteration to test, unless most of the last were dropped
)

// newSeriesSchedule returns a schedule that also alternates between the modes and their coefficients.
func newSeriesSchedule(schedule []iterationConfig) []iterationConfig {
	first := slices.IndexFunc(schedule, func(c iterationConfig) bool { return c.calibrate })
	// An exposure's coefficients need its stars from the start, and the alternation needs the iterations that annealing may skip.
	for i := 1; i <= first+1; i++ {
		schedule[i].excludedFraction = schedule[first+2].excludedFraction
	}
	if i := slices.IndexFunc(schedule, func(c iterationConfig) bool { return c.optional }); i >= 0 {
		schedule[i].optional = false
	}
	schedule = slices.Insert(schedule, first+1, slices.Repeat(schedule[first+1:first+2], seriesParams.growthIterations)...)
	grown := first + seriesParams.growthIterations
	for i := range schedule {
		if i > first {
			schedule[i].tolerance *= seriesParams.toleranceFactor
		}
		// Until the modes settle, harmonics would grow to fit what single stars show of their exposures.
		schedule[i].keepOrder = i >= first && i <= grown
		switch {
		case !schedule[i].varyOverField:
		case i > first && i <= grown:
			schedule[i].table = growModes
		case i <= grown+2:
			schedule[i].table = pruneModes
		default:
			schedule[i].table = estimateTable
		}
	}
	return schedule
}

// resolvesShortRange reports whether an exposure has the stars to show variation finer than the modes' patterns.
// Among fewer, neighbours are correlated only through the errors of their exposure's coefficients.
func resolvesShortRange(p *problem) bool {
	count := len(p.data.Set.Exposures)
	return count <= 1 || len(p.data.Sources) >= count*seriesParams.minShortRangeStars
}

// updateTable returns it with the coefficients, and the number of modes, that its stars support.
func updateTable(ctx context.Context, p *problem, it iterate, update tableUpdate) (iterate, error) {
	indices, _ := basis.FindExposures(it.Design.Terms)
	if len(indices) == 0 {
		return addExposureTerm(ctx, p, it)
	}
	projector := likelihood.NewProjector(p.data, it.State)
	if update != estimateTable { // the noise model predates the last solve, and would understate the modes' information
		var err error
		if it.State, err = projector.UpdateStars(ctx, it.State); err != nil {
			return it, err
		}
	}
	estimate, err := series.Update(ctx, p.data, projector, it.State)
	if err != nil {
		return it, err
	}
	if update == estimateTable {
		return applyTable(p, it, estimate.Table), nil
	}
	rotation := estimate.Whiten()
	count := countSignificantModes(it, rotation.Information)
	it = updatePatterns(it)
	it.Theta = slices.Clone(it.Theta)
	for _, index := range indices {
		it.Theta[1+index] = mixModes(it.Theta[1+index], rotation.Mixing)
	}
	table := rotation.Truncate(count)
	it = p.resize(applyTable(p, it, table))
	if update != growModes {
		return it, nil
	}
	// Modes that vary over the field would absorb the errors of the first coefficients, so they come later.
	added := max(seriesParams.addedModes, seriesParams.initialModes-count)
	if len(indices) == 1 {
		it = addFieldTerm(p, it, table)
	} else if count+seriesParams.addedModes/2 < len(rotation.Scales) {
		return it, nil
	}
	table, err = table.Extend(ctx, p.data, it.State, min(added, seriesParams.maxModes-count))
	return applyTable(p, it, table), err
}

// addExposureTerm gives the design its first modes, from the residuals about the mean PSF.
func addExposureTerm(ctx context.Context, p *problem, it iterate) (iterate, error) {
	if len(it.Terms) > 1 { // the first residuals showed no mode
		return it, nil
	}
	it, err := addExposureRefraction(ctx, p, it)
	if err != nil {
		return it, err
	}
	empty := series.Table{Coefficients: linalg.NewMat[float64](len(p.data.Set.Exposures), 0)}
	table, err := empty.Extend(ctx, p.data, it.State, seriesParams.initialModes)
	if err != nil || len(table.Scales) == 0 {
		return it, err
	}
	design := *it.Design
	design.Terms = append(slices.Clip(design.Terms), basis.Named{Name: basis.ExposureTerm, Basis: &basis.Exposures{}})
	it.Design = &design
	return applyTable(p, it, table), nil
}

// addFieldTerm lets the modes vary over the field, starting from no variation.
func addFieldTerm(p *problem, it iterate, table series.Table) iterate {
	modeCount := min(seriesParams.initialModes, len(p.data.Set.Exposures)-1)
	count := min(max(len(it.Stars)/(modeCount*seriesParams.starsPerFunction), 2), seriesParams.maxPatterns)
	design, patterns := *it.Design, series.NewPatterns(it.Design.Harmonics, count)
	if patterns.Len() == 0 {
		return it
	}
	design.Terms = append(slices.Clip(design.Terms), basis.Named{Name: basis.ExposureFieldTerm, Basis: &basis.Exposures{Patterns: patterns}})
	index := len(design.Terms)
	it.Design = &design
	it.Terms = slices.Insert(slices.Clone(it.Terms), index, posterior.Term{Prior: posterior.NewPrior(posterior.Exchangeable, seriesParams.fieldPriorScale), Fluxless: true})
	it.Theta = slices.Insert(slices.Clone(it.Theta), index, polar.Coefficients{Degree: -1})
	it.dof = slices.Insert(slices.Clone(it.dof), index, posterior.EffectiveDOF{})
	return p.resize(applyTable(p, it, table))
}

func applyTable(p *problem, it iterate, table series.Table) iterate {
	it.Design = basis.NewDesign(it.Design.Harmonics, table.Apply(it.Design.Terms), p.data.Covariates, p.starWeights, p.Threads)
	return it
}

// countSignificantModes returns the number of modes, at least 1, whose information exceeds the Marchenko–Pastur
// edge: (1 + √(n/E))² for a mode of n degrees of freedom that is fitted to the noise of E exposures.
func countSignificantModes(it iterate, information []float64) int {
	indices, bases := basis.FindExposures(it.Design.Terms)
	count := len(information)
	for ; count > 1; count-- {
		dof := 0.0
		for i, index := range indices {
			width := bases[i].PatternCount()
			dof += linalg.Sum(it.dof[1+index].ByFunction[(count-1)*width:][:width])
		}
		edge := 1 + math.Sqrt(dof/float64(len(bases[0].Coefficients)))
		if information[count-1] > seriesParams.minSignificance*edge*edge {
			break
		}
	}
	return count
}

// updatePatterns returns it with the modes moved to the patterns over the field that the PSF shows.
func updatePatterns(it iterate) iterate {
	indices, bases := basis.FindExposures(it.Design.Terms)
	if len(bases) < 2 || it.order.harmonics < 2 {
		return it
	}
	w := linalg.AcquireWorkspace()
	defer w.Release()
	images, design := it.Theta.Synthesise(w, it.Terms), *it.Design
	old, moved := bases[1], *bases[1]
	moved.Patterns = series.LearnPatterns(design.Harmonics, images[len(images)-1], old, images[1+indices[1]])
	design.Terms = slices.Clone(design.Terms)
	design.Terms[indices[1]].Basis = &moved
	projection, theta := moved.Patterns.Project(old.Patterns, moved.PatternCount()), it.Theta[1+indices[1]]
	it.Design, it.Theta = &design, slices.Clone(it.Theta)
	it.Theta[1+indices[1]] = theta.New()
	for m, order := range theta.Orders {
		for first := 0; first < order.Rows; first += projection.Rows {
			linalg.MulTA(it.Theta[1+indices[1]].Orders[m].View(first, 0, projection.Rows, order.Cols), projection, order.View(first, 0, projection.Rows, order.Cols))
		}
	}
	return it
}

// mixModes returns coefficients whose modes are mixing times those of c.
func mixModes(c polar.Coefficients, mixing linalg.Mat[float64]) polar.Coefficients {
	mixed := c.New()
	for m, order := range c.Orders {
		length := c.Fields * order.Cols
		for phase := range polar.Phases(m) {
			byMode := func(order linalg.Mat[float64]) linalg.Mat[float64] {
				return linalg.AsMat(order.Data[phase*length:], mixing.Rows, length/mixing.Rows)
			}
			linalg.Mul(byMode(mixed.Orders[m]), mixing, byMode(order))
		}
	}
	return mixed
}

// selectExposures returns the stars with all but a fraction excluded. It excludes whole
// exposures while enough remain, since an exposure's coefficients need all its stars.
func selectExposures(p *problem, stars likelihood.Stars, fraction float64) likelihood.Stars {
	exposureFraction := min(max(fraction, seriesParams.minSubsampleExposures/float64(len(p.data.Set.Exposures))), 1)
	stars = selectSubsample(stars, fraction/exposureFraction)
	for k, c := range p.data.Covariates {
		if _, phase := math.Modf(float64(c.Exposure) * math.Phi); phase >= exposureFraction {
			stars[k].OutsideSubsample = true
		}
	}
	return stars
}

// listModes returns the coefficients of a series' modes, in standard deviations.
func listModes(p *problem, it iterate) (modes []model.Mode) {
	_, bases := basis.FindExposures(it.Design.Terms)
	if len(bases) == 0 || len(p.data.Set.Exposures) == 0 {
		return nil
	}
	for r := range bases[0].Scales {
		mode := model.Mode{Name: fmt.Sprint("mode ", r+1), Unit: "standard deviations"}
		for _, row := range bases[0].Coefficients {
			mode.Coefficients = append(mode.Coefficients, row[r])
		}
		modes = append(modes, mode)
	}
	return modes
}

// listEmptyExposures returns a note on each exposure of a series that has no used star.
func listEmptyExposures(p *problem, it iterate) (notes []string) {
	hasStars := make([]bool, 1+len(p.data.Set.Exposures))
	for _, k := range it.Stars.Used() {
		hasStars[p.data.Covariates[k].Exposure] = true
	}
	for i, e := range p.data.Set.Exposures {
		if !hasStars[i+1] {
			notes = append(notes, fmt.Sprintf("No star was used in %s, so its PSF is unreliable.", e.Label(i+1)))
		}
	}
	return notes
}
