package image

import (
	"math"

	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/star"
)

var profileTuning = struct {
	starCount                                                                              int
	fwhms, majorFWHMs, minSide, maxSide, maxSideFWHMs, growth, outerRatio, maxWingFraction float64
}{
	starCount:       24,    // the median of this many bright stars is insensitive to neighbours
	fwhms:           8,     // a seeing profile has fallen to 1e-4 of its peak at the edge
	majorFWHMs:      6,     // a trailed or double profile ends more abruptly
	minSide:         25,    // contains the first diffraction rings of an undersampled PSF
	maxSide:         127,   // bounds the cost of the fit ...
	maxSideFWHMs:    4,     // ... unless the core needs more
	growth:          1.15,  // of the radius in each step, and the relative width of an annulus
	outerRatio:      1.5,   // radius of the annulus that serves as the local sky
	maxWingFraction: 0.045, // of the flux, per e-fold in radius; Kolmogorov and Airy wings are below it at the first radius
}

// ComputeCoreSide returns the odd side of the stamps for a PSF without a halo. The widths are NaN if unknown.
func ComputeCoreSide(fwhm, majorFWHM float64) int {
	tuning := &profileTuning
	if math.IsNaN(fwhm) {
		return int(tuning.minSide)
	}
	side := max(tuning.minSide, tuning.fwhms*fwhm, tuning.majorFWHMs*majorFWHM)
	return int(min(side, max(tuning.maxSide, tuning.maxSideFWHMs*fwhm), star.MaxStampSide-1)) | 1
}

// MeasureProfileSide enlarges side until the stamp contains the halo of the stars at these positions, brightest first.
//
// At radius r, the profile I holds 2πr²·I(r) of flux per e-fold in radius. The difference I(r) − I(1.5 r)
// stands in for I(r), so that an error in the sky cancels. The stamp grows while that flux is significant.
func (c *Chip) MeasureProfileSide(positions [][2]float64, side int) int {
	tuning := &profileTuning
	positions = positions[:min(tuning.starCount, (len(positions)+1)/2)]
	for float64(side) < tuning.maxSide {
		var fractions []float64
		for _, position := range positions {
			if fraction := c.measureWingFraction(position, float64(side)/2); fraction-fraction == 0 {
				fractions = append(fractions, fraction)
			}
		}
		median, sigma := robust.Scatter(fractions)
		if !(median > max(tuning.maxWingFraction, 3*sigma/math.Sqrt(float64(len(fractions))))) {
			break
		}
		side = int(min(tuning.growth*float64(side), tuning.maxSide)) | 1
	}
	return side
}

// measureWingFraction returns 2πr²·(I(r) − I(1.5 r)) over the flux within r. I is the median in an annulus.
func (c *Chip) measureWingFraction(position [2]float64, radius float64) float64 {
	tuning := &profileTuning
	halfWidth := (tuning.growth - 1) * radius / 2
	outerRadius := tuning.outerRatio * radius
	half := int(outerRadius + halfWidth)
	stamp := c.ExtractStamp(2*half+1, 2*half+1, position[0], position[1])
	var inner, outer []float32
	flux := 0.0
	for i, pixel := range stamp.Pixels {
		if star.Masked(pixel) {
			continue
		}
		dx, dy := float64(stamp.X0+i%stamp.Nx)-position[0], float64(stamp.Y0+i/stamp.Nx)-position[1]
		r := math.Sqrt(dx*dx + dy*dy)
		if r < radius {
			flux += float64(pixel)
		}
		if math.Abs(r-radius) < halfWidth {
			inner = append(inner, pixel)
		} else if math.Abs(r-outerRadius) < halfWidth {
			outer = append(outer, pixel)
		}
	}
	return 2 * math.Pi * radius * radius * float64(robust.Median(inner)-robust.Median(outer)) / flux
}
