package star

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/lambdarca/lrca/internal/sed"
)

// Limits on a set.
const (
	MinStars       = 5 // usable ones
	MaxStars       = 2_000_000
	MinStampSide   = 5
	MaxStampSide   = 512
	MaxStampPixels = 1 << 30 // of all stamps together
	MaxWavelengths = 1 << 20
	MaxChips       = 2000
)

// maskedBelow marks masked pixels, which SExtractor sets to −1e30.
const maskedBelow = -1e29

// Reasons for dropping a star, found in its central 3×3 pixels.
const (
	MaskedCore = "masked core" // most of them are masked
	Saturated  = "saturated"   // one reaches the chip's level
)

// ErrTooFewStars marks a set with fewer than MinStars usable stars.
var ErrTooFewStars = errors.New("too few usable stars")

// Masked reports whether a pixel is NaN, infinite or below −1e29.
func Masked(pixel float32) bool { return !(pixel >= maskedBelow && pixel <= math.MaxFloat32) }

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// Validate checks that the set can be fitted, and returns it in the form that
// Star documents: every masked or weightless pixel NaN with weight 0, SEDs summing
// to 1 and binned if their grid is fine,
// a missing ID replaced by the row number from 1, and stars with a masked or saturated
// core dropped. The receiver is untouched, and shares the slices that needed no change.
// Validating twice changes nothing. With ErrTooFewStars it still returns the set.
func (s *Set) Validate() (*Set, error) { return s.ValidateAtLeast(MinStars) }

// ValidateAtLeast is Validate with another minimum number of usable stars.
func (s *Set) ValidateAtLeast(minStars int) (*Set, error) {
	clean, err := s.normalised()
	if err != nil {
		return nil, err
	}
	if usable := clean.Usable(); usable < minStars {
		return clean, fmt.Errorf("%w: %d of %d%s; a fit needs at least %d",
			ErrTooFewStars, usable, len(s.Stars), clean.firstDropped(), minStars)
	}
	if len(clean.WavelengthNM) > 0 && minStars > 0 && clean.ComputeMeanSED() == nil {
		return clean, fmt.Errorf("%w: none of the %d has a colour or an SED; check their source, or fit without one", ErrTooFewStars, clean.Usable())
	}
	return clean, nil
}

// Usable counts the stars that are not dropped.
func (s *Set) Usable() int {
	usable := 0
	for i := range s.Stars {
		if s.Stars[i].Dropped == "" {
			usable++
		}
	}
	return usable
}

func (s *Set) firstDropped() string {
	for _, star := range s.Stars {
		if star.Dropped != "" {
			return fmt.Sprintf(" (first dropped: star %s, %s)", star.ID, star.Dropped)
		}
	}
	return ""
}

// CheckSize refuses a number of stamps or a stamp size beyond the limits.
func CheckSize(stars, nx, ny int) error {
	switch {
	case min(nx, ny) < MinStampSide || max(nx, ny) > MaxStampSide:
		return fmt.Errorf("stamps are %d×%d pixels; cut them %d to %d on a side", nx, ny, MinStampSide, MaxStampSide)
	case stars > MaxStars || int64(stars)*int64(nx*ny) > MaxStampPixels:
		return fmt.Errorf("%d stamps of %d×%d are beyond the limit of %d stars and %d pixels; use fewer or smaller ones",
			stars, nx, ny, MaxStars, MaxStampPixels)
	}
	return nil
}

func (s *Set) normalised() (*Set, error) {
	clean, err := newSetBuilder(s, len(s.Stars))
	if err != nil {
		return nil, err
	}
	for i, star := range s.Stars {
		if err := clean.add(star); err != nil {
			return nil, fmt.Errorf("%s: %w", Label("star", star.ID, i), err)
		}
	}
	return clean.finish(), nil
}

// setBuilder builds a normalised set star by star, so that long spectra never pile up.
type setBuilder struct {
	Set
	binner *sed.Binner
}

func newSetBuilder(s *Set, stars int) (*setBuilder, error) {
	if err := cmp.Or(CheckSize(stars, s.Nx, s.Ny), CheckWavelengths(s.WavelengthNM), checkChips(s.Chips), s.Pointing.validate()); err != nil {
		return nil, err
	}
	if !isFinite(s.Gain) || s.Gain < 0 || !isFinite(s.PixelScaleArcsec) || s.PixelScaleArcsec < 0 {
		return nil, fmt.Errorf("gain is %g and pixel scale %g; each must be positive, or 0 if unknown", s.Gain, s.PixelScaleArcsec)
	}
	c := &setBuilder{*s, sed.NewBinner(s.WavelengthNM)}
	c.Stars = make([]Star, 0, stars)
	return c, nil
}

func (c *setBuilder) add(star Star) error {
	if star.ID == "" {
		star.ID = strconv.Itoa(len(c.Stars) + 1)
	}
	if err := c.normalise(&star); err != nil {
		return err
	}
	if c.binner != nil && star.SED != nil {
		star.SED = c.binner.Bin(star.SED)
	}
	c.Stars = append(c.Stars, star)
	return nil
}

// finish drops the ends of a binned grid at which no star has photons.
func (c *setBuilder) finish() *Set {
	if c.binner == nil {
		return &c.Set
	}
	first, end := 0, len(c.binner.NodesNM)
	dark := func(v int) bool {
		return !slices.ContainsFunc(c.Stars, func(k Star) bool { return k.SED != nil && k.SED[v] > 0 })
	}
	for first < end-1 && dark(first) {
		first++
	}
	for first < end-1 && dark(end-1) {
		end--
	}
	c.WavelengthNM = c.binner.NodesNM[first:end]
	for i, star := range c.Stars {
		if star.SED != nil {
			c.Stars[i].SED = star.SED[first:end]
		}
	}
	return &c.Set
}

// Label names the star or target of a 0-based row in a message.
func Label(noun, id string, row int) string {
	if number := strconv.Itoa(row + 1); id != "" && id != number {
		return fmt.Sprintf("%s %s (row %s)", noun, id, number)
	}
	return fmt.Sprintf("%s %d", noun, row+1)
}

func (s *Set) normalise(star *Star) (err error) {
	if err := s.checkExposure(star); err != nil {
		return err
	}
	dropped := star.Dropped != ""
	if pixels := s.Nx * s.Ny; len(star.Stamp) != pixels && (!dropped || star.Stamp != nil) ||
		len(star.Weight) != pixels && star.Weight != nil {
		return fmt.Errorf("the stamp has %d pixels and %d weights; %d×%d needs %d",
			len(star.Stamp), len(star.Weight), s.Nx, s.Ny, pixels)
	}
	if err := star.normaliseNeighbours(); err != nil {
		return err
	}
	star.maskPixels()
	if dropped {
		star.SED, _ = NormaliseSED(star.SED, s.WavelengthNM) // nil if it is unusable
		return nil
	}
	if !isFinite(star.X) || !isFinite(star.Y) {
		return fmt.Errorf("position (%g, %g) is not finite; correct it or remove the star", star.X, star.Y)
	}
	if !isFinite(star.Sigma) || star.Sigma < 0 {
		return fmt.Errorf("sky noise SIGMA is %g; give a positive value, or 0 to have it estimated", star.Sigma)
	}
	if !slices.ContainsFunc(star.SED, func(fraction float32) bool { return !math.IsNaN(float64(fraction)) }) {
		star.SED = nil // unknown, which Encode writes as NaN
	} else if star.SED, err = NormaliseSED(star.SED, s.WavelengthNM); err != nil {
		return err
	}
	star.Dropped = CoreFault(star.MaskedStamp(), s.Nx, s.ChipOf(star).Saturation)
	return nil
}

// maskPixels makes the stamp and the weights agree on what is masked, copying them first.
func (s *Star) maskPixels() {
	copied := false
	for i, pixel := range s.Stamp {
		weighted := s.Weight != nil
		if !Masked(pixel) && (!weighted || s.Weight[i] > 0 && !Masked(s.Weight[i])) {
			continue
		}
		if math.IsNaN(float64(pixel)) && (!weighted || s.Weight[i] == 0) {
			continue
		}
		if !copied {
			s.Stamp, s.Weight, copied = slices.Clone(s.Stamp), slices.Clone(s.Weight), true
		}
		s.Stamp[i] = float32(math.NaN())
		if weighted {
			s.Weight[i] = 0
		}
	}
}

// CoreFault returns MaskedCore, Saturated or "" for a stamp of nx columns. A saturation of 0 is unknown.
func CoreFault(stamp []float32, nx int, saturation float64) string {
	masked, ny := 0, len(stamp)/nx
	for y := ny/2 - 1; y <= ny/2+1; y++ {
		for _, pixel := range stamp[y*nx+nx/2-1:][:3] {
			if Masked(pixel) {
				masked++
			} else if saturation > 0 && float64(pixel) >= saturation {
				return Saturated
			}
		}
	}
	if masked > 9/2 {
		return MaskedCore
	}
	return ""
}

// CheckWavelengths requires positive, finite, increasing nodes.
func CheckWavelengths(wavelengthNM []float64) error {
	if len(wavelengthNM) > MaxWavelengths {
		return fmt.Errorf("%d wavelengths are beyond the limit of %d; bin the spectra", len(wavelengthNM), MaxWavelengths)
	}
	previous := 0.0
	for i, nm := range wavelengthNM {
		if !isFinite(nm) || nm <= previous {
			return fmt.Errorf("wavelength %d is %g nm; wavelengths must be positive and increasing", i+1, nm)
		}
		previous = nm
	}
	return nil
}

// NormaliseSED checks photon fractions at the given nodes and returns them summing
// to 1: the same slice if they already do, and nil if there are no nodes.
func NormaliseSED(fractions []float32, wavelengthNM []float64) ([]float32, error) {
	if len(fractions) != len(wavelengthNM) {
		return nil, fmt.Errorf("the SED has %d values for %d wavelengths; give one for each", len(fractions), len(wavelengthNM))
	}
	if len(fractions) == 0 {
		return nil, nil
	}
	total := 0.0
	for i, fraction := range fractions {
		switch {
		case !isFinite(float64(fraction)):
			return nil, fmt.Errorf("the SED is not finite at %g nm; give photon fractions of 0 or more", wavelengthNM[i])
		case fraction < 0:
			return nil, fmt.Errorf("the SED is negative (%g) at %g nm; give photon fractions of 0 or more", fraction, wavelengthNM[i])
		}
		total += float64(fraction)
	}
	if total == 0 {
		return nil, errors.New("the SED is empty (zero at every wavelength); give it photons in the band")
	}
	const rounding = 1e-6 // above what float32 fractions can be off by
	if math.Abs(total-1) < rounding {
		return fractions, nil
	}
	scaled := make([]float32, len(fractions))
	for i, fraction := range fractions {
		scaled[i] = float32(float64(fraction) / total)
	}
	return scaled, nil
}
