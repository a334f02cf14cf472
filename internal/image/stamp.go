package image

import (
	"github.com/lambdarca/lrca/star"
)

// ExtractStamp returns the sky-subtracted nx×ny pixels about x, y.
func (c *Chip) ExtractStamp(nx, ny int, x, y float64) Raster {
	stamp, sigma, level := c.image.Crop(nx, ny, x, y), c.SkyNoise(x, y), &c.sky.level
	first, last := level.locateColumn(float64(stamp.X0)), level.locateColumn(float64(stamp.X0+nx))
	for row := range ny {
		y := level.locateRow(float64(stamp.Y0 + row))
		left := level.interpolate(first, y)
		slope := (level.interpolate(last, y) - left) / float64(nx)
		for column, pixel := range stamp.Pixels[row*nx:][:nx] {
			if pixel == 0 && isZeroAGap(left, sigma) {
				pixel = nan32
			}
			stamp.Pixels[row*nx+column] = pixel - float32(left+slope*float64(column))
		}
	}
	return stamp
}

// ExtractStar sets k's Stamp, Sigma and, if the chip has a noise plane, Weight.
func (c *Chip) ExtractStar(k *star.Star, nx, ny int) {
	k.Stamp, k.Sigma = c.ExtractStamp(nx, ny, k.X, k.Y).Pixels, c.SkyNoise(k.X, k.Y)
	k.Weight = c.extractWeights(k.Stamp, nx, ny, k.X, k.Y)
}
