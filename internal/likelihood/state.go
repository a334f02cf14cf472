package likelihood

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/posterior"
)

// The nuisance parameters of each star. All but the flux have a zero-mean prior, whose variance is learned.
const (
	flux    = iota // relative to StarState.Flux
	centreX        // pixels from StarState.priorCentre
	centreY
	sky    // in units of the sky's noise
	colour // an error in the SED, in standard deviations of the stars' colours
	// The rest are relative changes of the second moments that no other star shares.
	size
	shear1
	shear2
	nuisanceCount
)

// StarState is what a fit has estimated of one source.
type StarState struct {
	Reserved         bool
	UnknownColour    bool    // the star has no SED, though others have
	OutsideSubsample bool    // of the present iteration
	Flux             float64 // in units of the sky's noise
	// RobustWeight scales the star's weight. It is 0 if there is a rejectionReason.
	RobustWeight float64
	// SkipRejection gives the star full weight in the next update, as when a new term is about to explain it.
	SkipRejection   bool
	rejectionReason string
	priorCentre     [2]float64 // in pixels from the stamp's centre
	nuisance        [nuisanceCount]float64
	skyVariance     float64 // over Source.sigma²; 1 if the input gives the noise
	badPixels       []int32
	Residuals       ResidualStats
	deblended       *deblendedStamp // nil unless the neighbours are subtracted
}

// IsUsed reports whether the model learns from the star.
func (s *StarState) IsUsed() bool { return !s.Reserved && !s.OutsideSubsample && s.RobustWeight > 0 }

// IsUsedWithColour reports whether the model learns its change with wavelength from the star.
func (s *StarState) IsUsedWithColour() bool { return s.IsUsed() && !s.UnknownColour }

// IsInSubsample reports whether the present iteration fits the star.
func (s *StarState) IsInSubsample() bool { return !s.OutsideSubsample }

// Centre returns the star's centre, in pixels from the stamp's.
func (s *StarState) Centre() [2]float64 {
	return [2]float64{s.priorCentre[0] + s.nuisance[centreX], s.priorCentre[1] + s.nuisance[centreY]}
}

// Stars holds the state of each of a Dataset's sources.
type Stars []StarState

// Select returns the indices of the stars that pass a test.
func (stars Stars) Select(keep func(*StarState) bool) []int {
	var indices []int
	for k := range stars {
		if keep(&stars[k]) {
			indices = append(indices, k)
		}
	}
	return indices
}

// Used returns the indices of the stars that the model learns from.
func (stars Stars) Used() []int { return stars.Select((*StarState).IsUsed) }

// restrict returns a copy of the stars whose subsample is the listed ones.
func (stars Stars) restrict(sources []int) Stars {
	stars = slices.Clone(stars)
	for k := range stars {
		stars[k].OutsideSubsample = true
	}
	for _, k := range sources {
		stars[k].OutsideSubsample = false
	}
	return stars
}

// Collect returns a value of each used star.
func (stars Stars) Collect(value func(k int, s *StarState) float64) []float64 {
	values := make([]float64, 0, len(stars))
	for k := range stars {
		if stars[k].IsUsed() {
			values = append(values, value(k, &stars[k]))
		}
	}
	return values
}

// State is a point of the fit. It is passed by value: a function that changes
// one of its slices copies it first, so that earlier states stay valid.
type State struct {
	Instrument forward.Instrument
	// ExposureRefractionPx is the refraction of each exposure of a series, beyond the instrument's, or nil.
	ExposureRefractionPx [][2]float64
	Window               Window
	Fourier              forward.FourierGrid
	Design               *basis.Design
	// BrighterFatter is the strength of forward.ChargeDisplacement per image unit of flux.
	BrighterFatter float64
	// The PSF is PriorMean, which may be empty, plus each of Terms with its coefficients in Theta.
	PriorMean []forward.BasisImages
	Terms     []posterior.Term
	Theta     posterior.Vector
	Stars     Stars
	Noise     Noise
	gram      linalg.Mat[float64] // that of the last linearisation
}

// Synthesise returns the images of the PSF, allocated in w.
func (s State) Synthesise(w *linalg.Workspace) []forward.BasisImages {
	return append(s.Theta.Synthesise(w, s.Terms), s.PriorMean...)
}

// FixCentres returns the state with each star's centre fixed at its present value.
func (s State) FixCentres() State {
	s.Stars, s.Noise.FixedCentres = slices.Clone(s.Stars), true
	for k := range s.Stars {
		star := &s.Stars[k]
		star.priorCentre = star.Centre()
		clear(star.nuisance[centreX : centreY+1])
	}
	return s
}

// NewOperator returns the forward operator of an instrument, for the stars' colours and chips.
func (d *Dataset) NewOperator(in forward.Instrument, grid forward.FourierGrid) *forward.FieldOperator {
	return forward.NewFieldOperator(in, grid, d.Spectra.WavelengthNM, d.Spectra.Colours, d.Orientations, d.Threads)
}

// BuildRecords returns the outcome for every star of the input.
func BuildRecords(d *Dataset, state State) []model.StarRecord {
	nan, records := math.NaN(), make([]model.StarRecord, len(d.Set.Stars))
	for row, s := range d.Set.Stars {
		records[row] = model.StarRecord{
			ID: s.ID, Chip: s.Chip, Exposure: s.Exposure, X: s.X, Y: s.Y, Status: s.Dropped,
			Flux: nan, Sky: nan, OffsetX: nan, OffsetY: nan, ChiSquared: nan,
		}
	}
	for k, source := range d.Sources {
		s, r := &state.Stars[k], &records[source.row]
		r.Status = cmp.Or(s.rejectionReason, model.StatusUsed)
		if s.Reserved && s.rejectionReason == "" {
			r.Status = model.StatusReserved
		}
		if all := s.Residuals.Total(); all.PixelCount > 0 {
			r.Flux, r.Sky = s.Flux*source.sigma, (state.Noise.pedestal+s.nuisance[sky])*source.sigma
			if s.deblended != nil && state.Noise.pinsSky {
				r.Sky += s.deblended.Sky * source.sigma
			}
			r.OffsetX, r.OffsetY = s.Centre()[0]-source.phase()[0], s.Centre()[1]-source.phase()[1]
			r.Blend = s.deblended.buildBlend(source.phase())
			r.ChiSquared, r.BadPixels = all.ChiSquared/all.PixelCount, len(s.badPixels)
		}
	}
	return records
}
