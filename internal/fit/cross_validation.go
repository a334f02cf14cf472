package fit

import (
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/posterior"
	"github.com/lambdarca/lrca/star"
)

// validationParams holds the tuned constants of the cross-validation of the variation over the field.
var validationParams = struct {
	// The variation's relative rms must be above minAmplitude to matter. Beyond maxErrorRatio
	// times the model's error in a star, it cannot come from fitting those errors, and needs no test.
	minAmplitude, maxErrorRatio float64
	strengths                   []float64 // of its prior; the last removes it
	tolerance                   float64   // of the solves
}{minAmplitude: 1e-3, maxErrorRatio: 3, strengths: []float64{1, 8, 64, 1e4}, tolerance: 0.05}

// selectHeldOut returns one in holdoutPeriod of the used stars, of every brightness, in order. It leaves enough to fit.
func selectHeldOut(stars likelihood.Stars) (heldOut []int) {
	used := sortByBrightness(stars, stars.Used())
	for i := 1; i < len(used) && len(used)-len(heldOut) > star.MinStars; i += comparisonParams.holdoutPeriod {
		heldOut = append(heldOut, used[i])
	}
	slices.Sort(heldOut)
	return heldOut
}

// reserveStars returns a copy of the stars in which the listed ones are reserved.
func reserveStars(stars likelihood.Stars, indices []int) likelihood.Stars {
	stars = slices.Clone(stars)
	for _, k := range indices {
		stars[k].Reserved = true
	}
	return stars
}

// measureVariation returns the weighted rms over the stars of the harmonics' term, relative to the mean PSF.
func measureVariation(it iterate) float64 {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	images := it.Theta.Synthesise(w, it.Terms)
	mean, term := images[0].Images.Data, images[len(images)-1]
	products, total := w.MulTB(term.ByFunction(), term.ByFunction()), 0.0
	for i, product := range products.Data {
		total += float64(product) * it.quadratic.Statistics.Gram.At(term.Offset+i/term.Count, term.Offset+i%term.Count)
	}
	return math.Sqrt(total / float64(linalg.Dot(mean, mean)))
}

// crossValidate returns it with the harmonics' prior as strong as best predicts held-out stars. The evidence takes
// the noise model as exact, so it would fit what single stars have of their own, such as blends, as variation.
func crossValidate(ctx context.Context, p *problem, it iterate) (iterate, error) {
	heldOut, last := selectHeldOut(it.Stars), len(it.Terms)-1
	if it.order.harmonics < 2 || p.PriorStrength > 0 || len(heldOut) == 0 {
		return it, nil
	}
	if amplitude := measureVariation(it); amplitude < validationParams.minAmplitude || amplitude > validationParams.maxErrorRatio*it.Noise.CoreError() {
		return it, nil
	}
	training := it
	training.start = posterior.Start{}
	training.Stars = reserveStars(it.Stars, heldOut)
	q, err := likelihood.Linearise(ctx, p.data, training.State, countFunctions(it.Terms))
	if err != nil {
		return it, ctx.Err() // too few stars are left to test anything
	}
	var best []float64
	it.Terms = slices.Clone(it.Terms)
	for _, strength := range validationParams.strengths {
		training.Terms = slices.Clone(it.Terms)
		training.Terms[last].Prior = it.Terms[last].Prior.WithStrength(strength)
		var post posterior.Posterior
		if post, _, err = p.solve(ctx, &training, q, validationParams.tolerance, scheduleParams.maxStepIterations); err != nil {
			return it, err
		}
		training.Theta, training.start = post.Theta, post.Start
		chiSquared, err := computeChiSquared(ctx, p, training.State, it.Noise, heldOut)
		if err != nil || best != nil && !(sumChiSquaredDecrease(it.Stars, best, chiSquared) > 0) {
			return it, err
		}
		if best == nil || sumChiSquaredDecrease(it.Stars, best, chiSquared) > comparisonParams.minDeltaChiSquared {
			best, it.Terms[last] = chiSquared, training.Terms[last]
		}
	}
	return it, nil
}
