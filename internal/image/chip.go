package image

import (
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/robust"
)

// plane is a map of a chip. Its HDU is nil if the chip has none.
type plane struct {
	*fits.HDU
	role       Role
	isExplicit bool // named by an option. One that the image's file supplied is skipped if it is unusable
}

// Chip is one detector's image. Its pixels are in memory between Load and Release.
type Chip struct {
	Science *fits.HDU
	// Notes describe the maps that were skipped. They are complete after the first Load.
	Notes []string

	noise, mask    plane
	primary        fits.Header
	image, weights Raster
	// The variance of a pixel is varianceUnit·(1/weight), of which varianceUnit·photonSlope·signal is the source's.
	varianceUnit, photonSlope float64
	sky                       *sky
}

func (c *Chip) attach(hdu *fits.HDU, role Role, isExplicit bool) {
	if role == Mask {
		c.mask = plane{hdu, role, isExplicit}
	} else {
		c.noise = plane{hdu, role, isExplicit}
	}
}

// ListImplicitMaps returns the names of the maps that the chip takes from its own file.
func (c *Chip) ListImplicitMaps() (names []string) {
	for _, p := range []plane{c.noise, c.mask} {
		if p.HDU != nil && !p.isExplicit {
			names = append(names, getRoleName(p.HDU))
		}
	}
	return names
}

// Load reads the pixels, with NaN for bad ones, and estimates the sky on the first call.
// maskBits are the mask's bits that mark a defect; 0 selects them by the mask's conventions.
func (c *Chip) Load(maskBits uint32, threads int) (err error) {
	if c.image.Pixels != nil {
		return nil
	}
	c.image = Raster{Nx: c.Science.Shape[0], Ny: c.Science.Shape[1], X0: 1, Y0: 1}
	c.weights = c.image
	c.image.Pixels, err = fits.ReadImageOn[float32](c.Science, threads)
	if err == nil && c.mask.HDU != nil {
		err = c.loadMask(maskBits, threads)
	}
	if err == nil && c.noise.HDU != nil {
		err = c.loadWeights(threads)
	}
	if err == nil && c.sky == nil {
		c.sky = estimateSky(c.image, c.weights.Pixels, threads)
	}
	return err
}

// Release frees the pixels and keeps the sky.
func (c *Chip) Release() { c.image.Pixels, c.weights.Pixels = nil, nil }

// Size returns the number of columns and rows.
func (c *Chip) Size() (nx, ny int) { return c.Science.Shape[0], c.Science.Shape[1] }

// HasSky reports whether the chip has been loaded before.
func (c *Chip) HasSky() bool { return c.sky != nil }

// SkyLevel returns the median of the sky.
func (c *Chip) SkyLevel() float64 { return robust.FiniteMedian(c.sky.level.values, 0) }

// SkyNoise returns the standard deviation of the sky at a position.
func (c *Chip) SkyNoise(x, y float64) float64 { return c.sky.noise.values[c.sky.noise.findCell(x, y)] }

// NoiseCorrelation returns the correlation of the sky noise in adjacent pixels.
func (c *Chip) NoiseCorrelation() float64 { return c.sky.correlation }

// isZeroAGap reports whether a pixel of exactly 0 is too far below the sky to be data.
func isZeroAGap(level, sigma float64) bool { return level > 6*sigma && sigma > 0 }
