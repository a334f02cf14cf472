package image

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
)

// maxMaskedPercent bounds a usable mask: one that marks more is inverted, or has bits that are not defects.
const maxMaskedPercent = 90

// informativeBits are the names of LSST's mask bits that mark sources or a coadd's history, and no defect.
var informativeBits = []string{
	"DETECTED", "DETECTED_NEGATIVE", "NOT_DEBLENDED", "BRIGHT_OBJECT", "INEXACT_PSF", "SENSOR_EDGE", "REJECTED", "CLIPPED",
	"INJECTED", "INJECTED_CORE", "FAKE", "OBJECTS", "STARSIGNAL",
}

const (
	euclidInformativeBits = 1<<13 | 1<<18 | 1<<20 | 1<<23 | 1<<24 // EXTOBJ, STARSIGNAL, CTICORRECTION, STITCHBLOCK, OBJECTS
	jwstDefectBits        = 1<<0 | 1<<1 | 1<<9                    // DO_NOT_USE, SATURATED, NON_SCIENCE; the others qualify valid data
)

// getRoleName returns the part of a map's name that gives its role.
func getRoleName(hdu *fits.HDU) string {
	name := cmp.Or(strings.TrimPrefix(hdu.Name, fits.CompressedImageName), hdu.Header.Text("EXTTYPE"))
	return strings.ToUpper(name[strings.LastIndexAny(name, "._-")+1:])
}

// findDefectBits returns all bits but those that the headers or the instrument's convention declare to be no defects.
func (c *Chip) findDefectBits() uint32 {
	header, bits := slices.Concat(c.mask.Header, c.Science.Header, c.primary), uint32(math.MaxUint32)
	switch name := getRoleName(c.mask.HDU); {
	case name == "FLG":
		bits &^= euclidInformativeBits
	case name == "DQ" && header.Text("TELESCOP") == "JWST":
		bits = jwstDefectBits
	}
	for _, name := range informativeBits {
		if bit, ok := header.Int("MP_" + name); ok && bit >= 0 {
			bits &^= 1 << bit
		}
	}
	return bits
}

func (c *Chip) loadMask(bits uint32, threads int) error {
	bits = cmp.Or(bits, c.findDefectBits())
	if bits == math.MaxUint32 {
		return c.applyMask(threads, func(flags float32) bool { return flags != 0 })
	}
	return c.applyMask(threads, func(flags float64) bool { return uint32(int64(flags))&bits != 0 })
}

func (c *Chip) applyMask[T fits.Real](threads int, isBad func(T) bool) error {
	mask, err := fits.ReadImageOn[T](c.mask.HDU, threads)
	if err != nil {
		return err
	}
	var badCount, validCount int
	for i, flags := range mask {
		if pixel := c.image.Pixels[i]; pixel == pixel && pixel != 0 { // NaN and 0 fill the parts without data
			validCount++
			if isBad(flags) {
				badCount++
			}
		}
	}
	// An explicit mask may exclude a whole chip.
	if 100*badCount > maxMaskedPercent*validCount && (badCount < validCount || !c.mask.isExplicit) {
		problem := fmt.Sprintf("marks %d%% of the pixels as bad", 100*badCount/validCount)
		if c.mask.isExplicit {
			return c.mask.Errorf("%s; pass InputOptions.MaskBits, or InputOptions.Weights if 0 marks the bad ones", problem)
		}
		c.Notes = append(c.Notes, fmt.Sprintf("%s: %s, and is not used; select its bits with InputOptions.MaskBits", c.mask.HDU, problem))
		c.mask.HDU = nil
		return nil
	}
	for i, flags := range mask {
		if isBad(flags) {
			c.image.Pixels[i] = nan32
		}
	}
	return nil
}
