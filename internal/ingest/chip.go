package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/selection"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// findPositive returns the first of these keywords that holds a positive number, or 0.
func findPositive(header fits.Header, keys ...string) float64 {
	for _, key := range keys {
		if value := header.FloatOr(key, 0); value > 0 {
			return value
		}
	}
	return 0
}

// initChips starts the set and the selection from the images' headers. The saturation levels still include the sky.
func (r *reader) initChips(headers []fits.Header, names []string) error {
	if len(headers) > star.MaxChips {
		return fmt.Errorf("%s: %d chips are beyond the limit of %d", names[0], len(headers), star.MaxChips)
	}
	r.set, r.selector = &star.Set{}, selection.NewSelector(r.Input, len(headers), max(r.scale, 1))
	for i, id := range catalog.ChipIDs(headers) {
		chip := r.parseChip(headers[i], names[i])
		chip.ID = id
		r.set.Chips = append(r.set.Chips, chip)
	}
	r.observedYear = catalog.FindObservationYear(headers[0])
	first := r.set.Chips[0]
	r.set.Gain, r.set.PixelScaleArcsec = first.Gain, findPositive(headers[0], "PIXSCALE", "PIXSCAL1", "GS_SCALE")
	decDeg := math.NaN()
	if first.WCS != nil {
		r.set.PixelScaleArcsec = first.WCS.ScaleArcsec(first.Centre())
		_, decDeg = first.WCS.Sky(first.Centre())
	}
	var err error
	r.set.Pointing, err = parsePointing(headers[0], decDeg)
	if err != nil && r.ZenithAngleDeg == nil {
		r.addNote("%s: the pointing is ignored: %v; give InputOptions.ZenithAngleDeg and InputOptions.ParallacticAngleDeg", names[0], err)
	}
	return nil
}

func (r *reader) parseChip(header fits.Header, name string) star.Chip {
	chip := star.Chip{
		Nx: int(findPositive(header, "ZNAXIS1", "NAXIS1")), Ny: int(findPositive(header, "ZNAXIS2", "NAXIS2")),
		Gain:       cmp.Or(r.Gain, findPositive(header, "SEXGAIN", "EGAIN", "GAIN", "GAINA")),
		Saturation: cmp.Or(r.Saturation, findPositive(header, "SEXSATLV", "SATURATE", "SATLEVEL")),
	}
	var err error
	chip.WCS, err = wcs.Parse(header)
	if err != nil && !errors.Is(err, wcs.ErrAbsent) {
		r.addNote("%s: sky positions are not available: %v", name, err)
	}
	return chip
}

// subtractSkyFromSaturation clears a level below the sky, which must be in other units.
func subtractSkyFromSaturation(chip *star.Chip, sky float64) {
	if chip.Saturation > 0 {
		chip.Saturation = max(chip.Saturation-sky, 0)
	}
}

// solveMissingWCS gives the chips of a mosaic that lack a WCS one from their stars' sky positions, if they have them.
func solveMissingWCS(r *reader) {
	ids := r.set.ChipIDs()
	if len(ids) < 2 || len(ids) > star.MaxChips {
		return
	}
	chips, solvedCount := make([]star.Chip, len(ids)), 0
	for i, id := range ids {
		chip := r.set.Chip(id)
		chips[i] = chip
		if chip.WCS != nil {
			continue
		}
		var pixels [][2]float64
		var directions []wcs.Direction
		for _, k := range r.set.Stars {
			if sum := k.X + k.Y + k.RA + k.Dec; k.Chip == id && sum-sum == 0 {
				pixels, directions = append(pixels, [2]float64{k.X, k.Y}), append(directions, wcs.Towards(k.RA, k.Dec))
				chip.Nx, chip.Ny = max(chip.Nx, image.NearestPixel(k.X)), max(chip.Ny, image.NearestPixel(k.Y))
			}
		}
		if solution, err := wcs.Solve(pixels, directions); err == nil {
			chip.WCS = solution
			chips[i], solvedCount = chip, solvedCount+1
		}
	}
	if solvedCount > 0 {
		r.set.Chips = chips
		r.addNote("%d chips have no WCS; they are located by their stars' RA and DEC, without distortion", solvedCount)
	}
}
