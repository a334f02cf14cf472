package sim

import (
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/star"
)

// The sampling at which PSFs are scored.
const (
	TruthSize       = 63
	TruthOversample = 3
)

// Kind is the sort of spectrum that a target has.
type Kind string

// The kinds of target.
const (
	StarKind   Kind = "star"
	GalaxyKind Kind = "galaxy"
	MonoKind   Kind = "mono" // one wavelength
)

// Kinds lists them all.
var Kinds = []Kind{StarKind, GalaxyKind, MonoKind}

// Targets returns n targets of a kind, spread over the whole detector, with SEDs
// at WavelengthNM. The monochromatic ones step through the band, ends included.
func (t *Telescope) Targets(kind Kind, n int) []star.Target { return t.targets(t.setup.Band, kind, n) }

// ListedTargets returns the same sources as Targets, with SEDs at the wavelengths of
// the stars' catalogue. Monochromatic targets keep within those, in both lists.
func (t *Telescope) ListedTargets(kind Kind, n int) []star.Target {
	return t.targets(t.setup.listedBand(), kind, n)
}

func (t *Telescope) targets(band Band, kind Kind, n int) []star.Target {
	targets := make([]star.Target, n)
	for i := range targets {
		random := t.random(targetStream+slices.Index(Kinds, kind), i)
		target := star.Target{ID: string(kind) + strconv.Itoa(i+1), RA: math.NaN(), Dec: math.NaN()}
		target.X, target.Y = t.position(random, Uniform)
		target.Chip = t.drawChip(random)
		switch kind {
		case StarKind:
			target.SED = band.fractions(starSpectrum(random, t.setup.TemperatureK))
		case GalaxyKind:
			target.SED = band.fractions(galaxySpectrum(random))
		case MonoKind:
			const steps = 8
			listed := t.setup.listedBand()
			nm := listed.WavelengthNM()[(i%steps*(listed.Nodes-1)+steps/2-1)/(steps-1)]
			target.SED = band.Mono(floats.NearestIdxForSpan(band.Nodes, band.MinNM, band.MaxNM, nm))
		}
		targets[i] = target
	}
	return targets
}

// PSFs returns the true PSF of each target, whose SED is at WavelengthNM and not
// all zero. It includes the pixel response, has its optical centre on
// [size/2][size/2], and its samples are fractions of the total flux. It is that of a faint source.
func (t *Telescope) PSFs(targets []star.Target, oversample, size int) [][]float32 {
	psfs := make([][]float32, len(targets))
	parallel.For(t.setup.Threads, len(targets), func(_, i int) {
		source := point{flux: 1 / float64(oversample*oversample)}
		psfs[i] = t.render(grid{size, oversample, false}, t.plane.locate(targets[i].Chip, targets[i].X, targets[i].Y), targets[i].SED, source)
	})
	return psfs
}

// StarImage returns the noise-free stamp of a target with a flux in stamp units, with the brighter-fatter effect.
func (t *Telescope) StarImage(target star.Target, flux float64, size int) []float32 {
	return t.render(grid{size, 1, true}, t.plane.locate(target.Chip, target.X, target.Y), target.SED, point{flux: flux})
}
