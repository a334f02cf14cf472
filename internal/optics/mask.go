package optics

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/options"
)

const (
	minMaskSide = 16
	maxMaskSide = 16384
	// darkFraction of the peak amplitude is what interpolation may leave in a mask's padding.
	darkFraction = 0.01
	// spanningFraction of the image's side is lit if the image spans the aperture, without padding.
	spanningFraction = 0.98
)

// square is a region of an image, in pixels from the corner of the first one.
type square struct{ x, y, side float64 }

// readMask sets the amplitude from the first image of a FITS file, and the diameter if it is not yet known.
func (p *Pupil) readMask(path string) error {
	file, err := fits.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	images := file.OfKind(fits.ImageHDU)
	if len(images) == 0 {
		return file.HDUs[0].Errorf("holds no image: PupilOptions.File must be an image of the transmitted amplitude")
	}
	hdu := images[0]
	if shape := hdu.Shape; len(shape) < 2 || min(shape[0], shape[1]) < minMaskSide || max(shape[0], shape[1]) > maxMaskSide ||
		slices.ContainsFunc(shape[2:], func(n int) bool { return n != 1 }) {
		return hdu.Errorf("has shape %v: a pupil is one image of %d to %d pixels a side", shape, minMaskSide, maxMaskSide)
	}
	pixels, err := fits.ReadImage[float32](hdu)
	if err != nil {
		return err
	}
	for i, v := range pixels {
		if math.IsNaN(float64(v)) { // as wavefront maps mark the outside
			pixels[i] = 0
		}
	}
	peak := slices.Max(pixels)
	if peak <= 0 || peak > math.MaxFloat32 || slices.Min(pixels) < -peak/2 {
		return hdu.Errorf("has values from %g to %g: a pupil is 0 where it is dark and positive where it transmits", slices.Min(pixels), peak)
	}
	linalg.Scale(pixels, 1/peak, pixels)
	mask := linalg.AsMat(pixels, hdu.Shape[1], hdu.Shape[0])
	region := findAperture(mask)
	if region.side < minMaskSide {
		return hdu.Errorf("its aperture is %g pixels across: a pupil needs at least %d", region.side, minMaskSide)
	}
	p.Amplitude = downsample(mask, region)
	p.DiameterM = cmp.Or(p.DiameterM, diameterM(hdu.Header, region.side), diameterM(file.Primary(), region.side))
	if p.DiameterM == 0 {
		return hdu.Errorf("gives no scale (DIAMETER in metres, up to %d): set PupilOptions.DiameterM", options.MaxPupilDiameterM)
	}
	return nil
}

// diameterM returns the diameter that a header states, or 0. PUPLSCAL and
// GalSim's GS_SCALE are metres per pixel; the latter is 1 where it was never set.
func diameterM(h fits.Header, sidePx float64) float64 {
	for _, d := range []float64{h.FloatOr("DIAMETER", 0), h.FloatOr("PUPLSCAL", 0) * sidePx, h.FloatOr("GS_SCALE", 0) * sidePx} {
		if d > 0 && d <= options.MaxPupilDiameterM && d != sidePx {
			return d
		}
	}
	return 0
}

// findAperture returns the square around the lit pixels, or the whole image if they nearly fill it.
func findAperture(mask linalg.Mat[float32]) square {
	left, right, bottom, top := mask.Cols, 0, mask.Rows, 0
	for j := range mask.Rows {
		for i, v := range mask.Row(j) {
			if v > darkFraction {
				left, right, bottom, top = min(left, i), max(right, i+1), min(bottom, j), max(top, j+1)
			}
		}
	}
	side := float64(max(right-left, top-bottom))
	if mask.Rows == mask.Cols && side >= spanningFraction*float64(mask.Cols) {
		return square{side: float64(mask.Cols)}
	}
	return square{(float64(left+right) - side) / 2, (float64(bottom+top) - side) / 2, side}
}

// downsample averages a region over at most maskSize cells a side. Areas are exact,
// so a strut thinner than a cell still blocks its fraction of the light.
func downsample(mask linalg.Mat[float32], region square) linalg.Mat[float32] {
	n := min(maskSize, int(region.side))
	cell := region.side / float64(n)
	// Each pass averages rows, and transposes.
	for _, first := range []float64{region.y, region.x} {
		rows := linalg.NewMat[float32](n, mask.Cols)
		for j := range n {
			lo, hi := first+float64(j)*cell, first+float64(j+1)*cell
			for from := max(int(lo), 0); from < mask.Rows && float64(from) < hi; from++ {
				overlap := min(hi, float64(from+1)) - max(lo, float64(from))
				linalg.Axpy(rows.Row(j), float32(overlap/cell), mask.Row(from))
			}
		}
		mask = linalg.NewMat[float32](rows.Cols, n)
		linalg.Transpose(mask, rows)
	}
	return mask
}
