package sim

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/star"
)

// Layout is how stars are spread over each chip.
type Layout string

// The layouts.
const (
	Uniform   Layout = "uniform"
	Clustered Layout = "clustered" // nine in ten lie in three clumps
	Collinear Layout = "collinear" // all lie on one slanted line
)

// Layouts lists them all.
var Layouts = []Layout{Uniform, Clustered, Collinear}

// Truth is what the catalogue does not say about a star.
type Truth struct {
	X, Y  float64   // the optical centre
	Flux  float64   // in stamp units, with the light beyond the stamp
	SED   []float32 // at Telescope.WavelengthNM
	Fault Fault
}

// Stars observes the catalogue. A star does not depend on how many follow it.
func (t *Telescope) Stars() (*star.Set, []Truth) { return t.observe(context.Background()) }

// observe leaves the remaining stars empty once the context is cancelled.
func (t *Telescope) observe(ctx context.Context) (*star.Set, []Truth) {
	s, listed := &t.setup, t.setup.listedBand()
	set := &star.Set{Nx: s.StampSize, Ny: s.StampSize, Stars: make([]star.Star, s.Stars),
		Gain: s.Detector.Gain, PixelScaleArcsec: s.Detector.PixelScaleArcsec}
	if !s.Flaws.NoSEDs {
		set.WavelengthNM = listed.WavelengthNM()
	}
	for _, c := range t.plane.chips {
		set.Chips = append(set.Chips, c.Chip)
	}
	if set.Chips != nil && s.Seeing.FWHMArcsec > 0 {
		set.Pointing = &star.Pointing{ZenithAngleDeg: s.Seeing.ZenithDeg, ParallacticAngleDeg: s.Seeing.ParallacticDeg}
	}
	truths, flux := make([]Truth, s.Stars), t.fluxAtSNR()
	parallel.For(s.Threads, s.Stars, func(_, i int) {
		if ctx.Err() != nil {
			return
		}
		random, truth, observed := t.random(starStream, i), &truths[i], &set.Stars[i]
		photons := starSpectrum(random, s.TemperatureK)
		truth.X, truth.Y = t.position(random, s.Layout)
		chipID := t.drawChip(random)
		at := t.plane.locate(chipID, truth.X, truth.Y)
		truth.SED, truth.Flux = s.Band.fractions(photons), flux(logUniform(random, s.SNR))
		if truth.Fault = s.Flaws.drawFault(random); truth.Fault == Clipped {
			truth.Flux = flux(s.SNR[1]) * (1 + random.Float64())
		}
		*observed = star.Star{
			ID: strconv.Itoa(i + 1), Chip: chipID, RA: math.NaN(), Dec: math.NaN(), Sigma: s.Detector.SkyElectrons / s.Detector.Gain,
			X: truth.X + s.Flaws.CentrePixels*random.NormFloat64(), Y: truth.Y + s.Flaws.CentrePixels*random.NormFloat64(),
		}
		tilt := s.Flaws.SEDBias + s.Flaws.SEDScatter*random.NormFloat64()
		if !s.Flaws.NoSEDs {
			observed.SED = listed.fractions(func(nm float64) float64 { return photons(nm) * math.Exp(tilt*listed.across(nm)) })
		}
		if s.Monochromatic {
			truth.SED = s.Band.Mono(i % s.Band.Nodes)
			observed.SED = truth.SED
		}
		for node := 0; node < len(truth.SED) && s.Flaws.PositionsFollowLight; node++ {
			dx, dy := at.toPixels.apply(t.responses[node].dx, t.responses[node].dy)
			observed.X += float64(truth.SED[node]) * dx
			observed.Y += float64(truth.SED[node]) * dy
		}
		centre := point{truth.X - math.Round(observed.X), truth.Y - math.Round(observed.Y), truth.Flux}
		n := s.StampSize + 2
		ideal := t.render(grid{n, 1, true}, at, truth.SED, truth.Fault.sources(random, centre, t.coreWidth())...)
		observed.Stamp = couple(linalg.AsMat(ideal, n, n), 1, s.Flaws.SizeGrowth/2*truth.Flux/flux(s.SNR[1]), 0)
		t.addNoise(random, observed.Stamp)
		truth.Fault.corrupt(random, linalg.AsMat(observed.Stamp, s.StampSize, s.StampSize), observed.Sigma)
	})
	return set, truths
}

// coreWidth is about the FWHM of the PSF, in pixels.
func (t *Telescope) coreWidth() float64 {
	samples := 2.0
	if t.setup.Seeing.FWHMArcsec > 0 {
		samples = samplesPerFWHM
	}
	return math.Hypot(samples*t.responses[len(t.responses)/2].step, 1)
}

// fluxAtSNR solves SNR² = F² / (F + σ²/Σp²) for the flux, with the PSF p of the field's middle.
func (t *Telescope) fluxAtSNR() func(snr float64) float64 {
	d, band := t.setup.Detector, t.setup.Band
	middle := float64(d.Pixels) / 2
	psf := t.render(grid{t.setup.StampSize, 1, false}, t.plane.locate(0, middle, middle), band.Mono(band.Nodes/2), point{flux: 1})
	sky := d.SkyElectrons * d.SkyElectrons / float64(linalg.Dot(psf, psf))
	return func(snr float64) float64 { return snr * (snr + math.Sqrt(snr*snr+4*sky)) / 2 / d.Gain }
}

func (t *Telescope) position(random *rand.Rand, layout Layout) (x, y float64) {
	u, v := random.Float64(), random.Float64()
	switch {
	case layout == Collinear:
		v = 0.2 + 0.6*u
	case layout == Clustered && random.Float64() < 0.9:
		clump := t.random(layoutStream, random.IntN(3))
		near := func() float64 { return math.Abs(math.Remainder(0.15+0.7*clump.Float64()+0.06*random.NormFloat64(), 2)) }
		u, v = near(), near()
	}
	side := float64(t.setup.Detector.Pixels - 1)
	return 1 + u*side, 1 + v*side
}

// drawChip returns a random chip's ID, or 0 for a single detector.
func (t *Telescope) drawChip(random *rand.Rand) int {
	if t.plane.chips == nil {
		return 0
	}
	return 1 + random.IntN(len(t.plane.chips))
}

// addNoise counts the photons of star and sky, then subtracts an imperfect sky.
func (t *Telescope) addNoise(random *rand.Rand, stamp []float32) {
	d := t.setup.Detector
	sky, offset := d.SkyElectrons*d.SkyElectrons, t.setup.Flaws.Sky*d.SkyElectrons*random.NormFloat64()
	for i, value := range stamp {
		electrons := float64(value)*d.Gain + sky
		switch {
		case t.setup.Noiseless:
		case t.setup.MatchedNoise:
			electrons += math.Sqrt(max(electrons, 0)) * random.NormFloat64()
		default:
			electrons = distuv.Poisson{Lambda: max(electrons, 0), Src: random}.Rand()
		}
		stamp[i] = float32((electrons - sky + offset) / d.Gain)
	}
}
