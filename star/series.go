package star

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// MaxExposures is the limit on the exposures of a series.
const MaxExposures = 20_000

// The exposures of a series may differ by these ratios, and still be of one instrument and band.
const (
	MaxPixelScaleRatio = 1.02
	maxWavelengthRatio = 1.12 // of their stars' mean wavelength; adjacent broad bands differ by 1.15 or more
)

// Exposure is one exposure of a series.
type Exposure struct {
	Name     string  // of its input
	MJD      float64 // modified Julian date, or 0 if unknown
	Chips    []Chip  // with this exposure's WCS and gain
	Pointing *Pointing
}

// ChipOf returns the chip of a star, as it was in the star's exposure.
func (s *Set) ChipOf(star *Star) Chip {
	if star.Exposure < 1 || star.Exposure > len(s.Exposures) {
		return s.Chip(star.Chip)
	}
	return (&Set{Chips: s.Exposures[star.Exposure-1].Chips, Gain: s.Gain}).Chip(star.Chip)
}

func (s *Set) checkExposure(star *Star) error {
	if count := len(s.Exposures); star.Exposure < min(count, 1) || star.Exposure > count {
		return fmt.Errorf("its Exposure is %d, and the set lists %d Exposures, which are numbered from 1", star.Exposure, count)
	}
	return nil
}

// Join returns the series whose exposures are the given sets, numbered from 1. They must be of one instrument
// and band. The chips lie in the field as in the first of the sets that have the most chips. Smaller stamps
// are padded with masked pixels, and the SEDs are put on the union of the sets' wavelengths.
func Join(sets []*Set) (*Set, error) {
	if len(sets) == 0 || len(sets) > MaxExposures {
		return nil, fmt.Errorf("a series has %d exposures; give 1 to %d", len(sets), MaxExposures)
	}
	series, starCount := &Set{}, 0
	for i, set := range sets {
		exposure := Exposure{Name: set.Name, MJD: set.MJD, Chips: mapSlice(set.ChipIDs(), set.Chip), Pointing: set.Pointing}
		if len(set.Exposures) > 0 {
			return nil, fmt.Errorf("exposure %d is itself a series", i+1)
		}
		if len(exposure.Chips) > len(series.Chips) {
			series.Chips = exposure.Chips
		}
		series.Exposures = append(series.Exposures, exposure)
		series.Passband = cmp.Or(series.Passband, set.Passband)
		series.Nx, series.Ny = max(series.Nx, set.Nx), max(series.Ny, set.Ny)
		series.PixelScaleArcsec = cmp.Or(series.PixelScaleArcsec, set.PixelScaleArcsec)
		series.WavelengthNM = slices.Compact(slices.Sorted(slices.Values(slices.Concat(series.WavelengthNM, set.WavelengthNM))))
		starCount += len(set.Stars)
	}
	if err := CheckSize(starCount, series.Nx, series.Ny); err != nil {
		return nil, err
	}
	series.Stars = make([]Star, 0, starCount)
	var wavelengthsNM []float64
	for i, set := range sets {
		clean, err := set.normalised()
		if err == nil {
			err = appendExposure(series, clean, i+1)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", series.Exposures[i].Label(i+1), err)
		}
		wavelengthsNM = append(wavelengthsNM, computeMeanWavelengthNM(clean))
	}
	return series, checkOneBand(series.Exposures, wavelengthsNM)
}

// Label names the exposure of a given number in a message.
func (e Exposure) Label(number int) string {
	if e.Name == "" {
		return fmt.Sprintf("exposure %d", number)
	}
	return fmt.Sprintf("exposure %d (%s)", number, e.Name)
}

func appendExposure(series, set *Set, number int) error {
	if ratio := set.PixelScaleArcsec / series.PixelScaleArcsec; ratio > 0 && max(ratio, 1/ratio) > MaxPixelScaleRatio {
		return fmt.Errorf("its pixels are %.4g arcsec and the first exposure's %.4g; a series is of one instrument", set.PixelScaleArcsec, series.PixelScaleArcsec)
	}
	if len(set.WavelengthNM) == 0 && len(series.WavelengthNM) > 0 {
		return errors.New("its stars have no SEDs and those of other exposures do; give SEDs to all or to none")
	}
	known := mapSlice(series.Chips, func(c Chip) int { return c.ID })
	for _, id := range set.ChipIDs() {
		if !slices.Contains(known, id) {
			return fmt.Errorf("it has chip %d, and the exposure with the most chips has %v; one exposure must have all the chips of a series", id, known)
		}
	}
	for _, star := range set.Stars {
		star.Exposure = number
		star.Stamp = padStamp(star.Stamp, set, series, float32(math.NaN()))
		star.Weight = padStamp(star.Weight, set, series, 0)
		star.Mask = padStamp(star.Mask, set, series, false)
		star.SED = moveSED(star.SED, set.WavelengthNM, series.WavelengthNM)
		series.Stars = append(series.Stars, star)
	}
	return nil
}

// padStamp returns pixels in a stamp of another set's size, with the same central pixel.
func padStamp[T any](pixels []T, from, to *Set, fill T) []T {
	if pixels == nil || from.Nx == to.Nx && from.Ny == to.Ny {
		return pixels
	}
	padded := slices.Repeat([]T{fill}, to.Nx*to.Ny)
	for y := range from.Ny {
		copy(padded[(y+to.Ny/2-from.Ny/2)*to.Nx+to.Nx/2-from.Nx/2:], pixels[y*from.Nx:][:from.Nx])
	}
	return padded
}

// moveSED returns photon fractions on other nodes, each on the first that is not below its own.
func moveSED(fractions []float32, fromNM, toNM []float64) []float32 {
	if fractions == nil || slices.Equal(fromNM, toNM) {
		return fractions
	}
	moved := make([]float32, len(toNM))
	for v, nm := range fromNM {
		index, _ := slices.BinarySearch(toNM, nm)
		moved[min(index, len(toNM)-1)] += fractions[v]
	}
	return moved
}

// computeMeanWavelengthNM returns the mean over the stars that have SEDs, or NaN if there are none.
func computeMeanWavelengthNM(set *Set) float64 {
	var sum, photons float64
	for _, star := range set.Stars {
		for v, fraction := range star.SED {
			sum += float64(fraction) * set.WavelengthNM[v]
			photons += float64(fraction)
		}
	}
	return sum / photons
}

func checkOneBand(exposures []Exposure, wavelengthsNM []float64) error {
	blue, red := linalg.Bounds(wavelengthsNM)
	if red <= maxWavelengthRatio*blue {
		return nil
	}
	i, j := slices.Index(wavelengthsNM, blue), slices.Index(wavelengthsNM, red)
	return fmt.Errorf("the stars' mean wavelength is %.0f nm in %s and %.0f nm in %s; a series is of one band",
		blue, exposures[i].Label(i+1), red, exposures[j].Label(j+1))
}
