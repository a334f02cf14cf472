package fit

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/posterior"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

// newProblem measures the stars without a model, and returns the first iterate: a round profile.
// A zero resolution is measured from the stars.
func newProblem(set *star.Set, opts Options, required resolution) (*problem, iterate, error) {
	// A prior mean keeps its own convention, and the optics are fitted in each chip's pixels.
	distorted := opts.Pupil == nil && (opts.Init == nil || opts.Init.Distorted != 0)
	data, err := likelihood.NewDataset(set, distorted, opts.Threads)
	if err != nil {
		return nil, iterate{}, err
	}
	p, it := &problem{Options: opts, data: data}, iterate{order: newModelOrder()}
	var harmonics *basis.Harmonics
	tasks := [...]func(){ // the harmonics are one eigenproblem, which keeps a core busy meanwhile
		func() { it.State, err = data.Initialise(selectReserved(p), p.FixedCentres()) },
		func() { harmonics = newHarmonics(p) },
	}
	parallel.For(opts.Threads, len(tasks), func(_, i int) { tasks[i]() })
	if err != nil {
		return nil, iterate{}, err
	}
	it = initialiseSpectra(p, it)
	if p.resolution = required; required == (resolution{}) {
		p.resolution = measureResolution(p, it)
	}
	it = initialiseInstrument(p, it)
	p.starWeights = likelihood.EstimateStarWeights(data, it.State)
	it.Design = basis.NewDesign(harmonics, buildTermBases(data), data.Covariates, p.starWeights, p.Threads)
	it = p.resize(it)

	// The profile has power-law wings, and a core of the stars' width.
	fluxes, fwhm := it.Terms[0].Modes.Fluxes(), data.FWHMPx/it.Instrument.Grid.StepPx
	for plane := range it.order.planes {
		profile := it.Theta[0].Profile(0, 0, 0, plane)
		for k := range profile {
			radius := (2*float64(k) + 2) / (1.6 * fwhm)
			profile[k] = math.Pow(1+radius*radius, -2)
		}
		linalg.Scale(profile, 1/linalg.Dot(profile, fluxes), profile)
	}
	return p, it, nil
}

// selectReserved returns the sources that are held back for validation, and leaves enough to fit.
func selectReserved(p *problem) []int {
	n := len(p.data.Sources)
	count := min(int(math.Ceil(p.Reserve*float64(n)-1e-9)), max(n-star.MinStars, 0))
	return rand.New(rand.NewPCG(p.Seed, 1)).Perm(n)[:count]
}

// initialiseSpectra makes the model chromatic if the stars' colours can support that.
func initialiseSpectra(p *problem, it iterate) iterate {
	if p.data.Set.WavelengthNM == nil {
		p.notes = append(p.notes, "The stars have no SEDs or colours, so the model is achromatic: it gives every source the mean star's PSF.")
		p.data.Spectra = likelihood.NewAchromaticSpectra(p.data, spectral.Band{})
		return it
	}
	spectra := likelihood.CompressSpectra(p.data)
	given := p.Exponent != nil || p.Pupil != nil || p.Init != nil && p.Init.Path.Name != spectral.None
	const fallback = "show how the PSF changes with wavelength, and the model is achromatic. Add stars of other colours, or give the pupil or the exponent."
	switch {
	case p.Transport == spectral.None:
	case !spectra.Band.Chromatic() || !given && spectra.Scatter < instrumentParams.minColourScatter:
		p.notes = append(p.notes, "The stars are all of one colour, so they cannot "+fallback)
	case !given && len(it.Stars.Select((*likelihood.StarState).IsUsedWithColour)) < instrumentParams.minChromaticStars:
		p.notes = append(p.notes, "The stars are too few to "+fallback)
	default:
		p.data.Spectra, it.order.planes = spectra, chromaticPlanes
		it.Instrument.Band = spectral.Band{MinNM: spectra.Band.MinNM, MaxNM: spectra.Band.MaxNM, Warp: valueOr(p.Warp, instrumentParams.initialWarp)}
		it.Instrument.Grid = forward.ModelGrid{ReferenceNM: spectra.ReferenceNM, Exponent: valueOr(p.Exponent, 1)}
		return initialiseRefraction(p, it)
	}
	p.data.Spectra = likelihood.NewAchromaticSpectra(p.data, spectra.Band)
	return it
}

// initialiseInstrument sets the sampling from the stars' size, and says which parts of the instrument are to be learned.
func initialiseInstrument(p *problem, it iterate) iterate {
	step := estimateOpticalFWHMPx(p.data.FWHMPx) / 3 // a transfer function ends near 1.5/FWHM
	resolved := step > 1 || it.Stars.PhasesVary()
	if !resolved {
		step *= 1.35 // that of a perfect aperture
		p.notes = append(p.notes, "The stars are undersampled and all fall at one pixel phase, so they fix the PSF only at that phase; between pixels it is interpolated.")
	}
	nominal := step
	step = cmp.Or(p.SamplingPx, min(step, p.resolution.maxStepPx(it)))
	it.order = it.order.scaleDegrees(max(nominal/step, 1))
	it.Instrument.Grid.StepPx = step
	it.Instrument.Detector = valueOr((*forward.Detector)(p.Detector), forward.Detector{Diffusion: 0.05})
	it.Window = it.Window.Crop(int(float64(instrumentParams.maxGridSize/2) * step))
	p.unknowns = posterior.Unknowns{
		StepPx: step, FWHMPx: p.data.FWHMPx, Step: resolved && p.SamplingPx == 0, Detector: resolved && p.Detector == nil,
		Exponent:      resolved && it.Instrument.Band.Chromatic() && p.Exponent == nil,
		SeeingLogOdds: computeSeeingLogOdds(p, it),
	}
	if it.Instrument.Band.Chromatic() && p.unknowns.SeeingLogOdds >= refractionParams.wideLogOdds {
		it.Instrument.Grid.Exponent = valueOr(p.Exponent, refractionParams.seeingExponent)
	}
	return it
}
