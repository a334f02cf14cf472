// Package export writes drawn PSFs in the formats that other tools read. docs/outputs.md describes them.
package export

import (
	"github.com/lambdarca/lrca/internal/fits"
)

// StampHeader states the conventions of drawn PSFs.
func StampHeader(size int, oversample float64, noPixel, inPhase bool) fits.Header {
	var header fits.Header
	header.Add("OVERSAMP", oversample, "samples per detector pixel")
	header.Add("PIXRESP", !noPixel, "the pixel response is included")
	header.Add("CENTRE", size/2+1, "the middle sample on each axis, counted from 1")
	header.Add("OFFSET", inPhase, "the PSFs have their positions' sub-pixel phase")
	if inPhase {
		header.AddComment("The middle sample is the centre of the pixel nearest each position.")
	} else {
		header.AddComment("Each PSF is centred on the middle sample.")
	}
	if noPixel {
		header.AddComment("Convolve by the square pixel, as GalSim's drawImage does by default.")
	} else {
		header.AddComment("Do not convolve by the pixel again: in GalSim, use method='no_pixel'.")
	}
	header.AddComment("Samples are fractions of the total flux: a cropped PSF sums below 1.")
	return header
}
