// Package detection finds the sources in an image: it applies a matched filter to the
// sky-subtracted pixels, and takes the significant peaks that a saddle separates from any higher one.
package detection

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
)

// MaxSources is the number of a chip's highest peaks that are returned.
const MaxSources = 1 << 20

var tuning = struct {
	stripRows, pilotCount, pilotRadiusPx, noiseRows, noiseColumns                 int
	filterSigmaPx, maxFilterSigmaPx, filterRadius, refilterRatio, filterFraction  float64
	thresholdSigmas, prominenceSigmas, prominenceFraction, isophote, marginSigmas float64
}{
	stripRows:          256,  // rows that are filtered at a time; their margins add little
	pilotCount:         40,   // highest peaks from which the PSF's width is estimated
	pilotRadiusPx:      56,   // of the square in which it is
	noiseRows:          24,   // sampled rows, and ...
	noiseColumns:       256,  // ... columns, which give the noise of the filtered image to 2%
	filterSigmaPx:      1.2,  // keeps 80% of the S/N for a FWHM from 1.4 to 5.6 pixels
	maxFilterSigmaPx:   20,   // bounds the cost
	filterRadius:       2.5,  // in σ; truncation there costs 0.1% of the S/N
	refilterRatio:      2,    // a PSF this much wider than the first filter gets a filter of its own ...
	filterFraction:     0.9,  // ... slightly narrower, which deblends better and still merges its lobes or its ring
	thresholdSigmas:    5,    // noise gives a few peaks in 4k×4k pixels
	prominenceSigmas:   3,    // a peak must stand this far above the saddle towards a higher one ...
	prominenceFraction: 0.05, // ... and this fraction of its height, which exceeds a bright source's photon noise
	isophote:           0.25, // of a peak: below the saddle of a double or an annular PSF
	marginSigmas:       10,   // in filter σ: a peak without a higher pixel in a region of this radius is isolated
}

// peak is a local maximum of the filtered image.
type peak struct {
	column, row int // 1-based
	height      float32
	x, y        float64 // 1-based centroid
}

func comparePositions(a, b peak) int { return cmp.Or(a.row-b.row, a.column-b.column) }

// detector filters one chip. It holds no image: windows are filtered where they are needed.
type detector struct {
	chip        *image.Chip
	nx, ny      int
	filterSigma float64
	kernel      []float32
	noiseGain   float64 // standard deviation of the filtered noise over that of a pixel
}

func newDetector(chip *image.Chip, filterSigma float64) *detector {
	d := &detector{chip: chip, filterSigma: filterSigma, kernel: newKernel(filterSigma)}
	d.nx, d.ny = chip.Size()
	d.noiseGain = d.measureNoiseGain()
	return d
}

// Detect returns the 1-based positions of the sources on a loaded chip, in the order of its rows.
func Detect(ctx context.Context, chip *image.Chip, threads int) ([][2]float64, error) {
	d := newDetector(chip, tuning.filterSigmaPx)
	peaks, err := d.findPeaks(ctx, threads)
	if sigma := d.estimatePSFSigma(peaks); err == nil && sigma > tuning.refilterRatio*tuning.filterSigmaPx {
		d = newDetector(chip, min(tuning.filterFraction*sigma, tuning.maxFilterSigmaPx))
		peaks, err = d.findPeaks(ctx, threads)
	}
	peaks = d.removeDiffractionPeaks(peaks)
	slices.SortFunc(peaks, comparePositions)
	positions := make([][2]float64, len(peaks))
	for i, p := range peaks {
		positions[i] = [2]float64{p.x, p.y}
	}
	return positions, err
}

// findPeaks returns the deblended peaks of the filtered image, by descending height.
func (d *detector) findPeaks(ctx context.Context, threads int) ([]peak, error) {
	strips := make([][]peak, (d.ny+tuning.stripRows-1)/tuning.stripRows)
	err := parallel.Try(ctx, threads, len(strips), func(_, strip int) error {
		first := strip*tuning.stripRows + 1
		strips[strip] = d.scanRows(first, min(tuning.stripRows, d.ny-first+1))
		return nil
	})
	peaks := slices.Concat(strips...)
	slices.SortFunc(peaks, func(a, b peak) int { return cmp.Or(cmp.Compare(b.height, a.height), comparePositions(a, b)) })
	return peaks[:min(len(peaks), MaxSources)], err
}

// measureNoiseGain takes the filtered noise from the lower half of the pixels, which sources do not
// reach. Correlated noise raises it above the value for white noise, Σk², by up to the gain of 1.
func (d *detector) measureNoiseGain() float64 {
	workspace := linalg.AcquireWorkspace()
	defer workspace.Release()
	var sample []float64
	for y := 1; y <= d.ny; y += d.ny/tuning.noiseRows + 1 {
		row := d.filterWindow(workspace, 1, y, d.nx, 1).Pixels
		for x := 0; x < d.nx; x += d.nx/tuning.noiseColumns + 1 {
			if ratio := float64(row[x]) / d.chip.SkyNoise(float64(x+1), float64(y)); ratio != 0 && ratio-ratio == 0 {
				sample = append(sample, ratio)
			}
		}
	}
	whiteGain := float64(linalg.Dot(d.kernel, d.kernel))
	if gain := robust.Median(sample) - robust.Quantile(sample, 0.1587); gain > whiteGain {
		return min(gain, 1)
	}
	return whiteGain
}

// scanRows returns the peaks in count rows from the 1-based row first.
func (d *detector) scanRows(first, count int) (peaks []peak) {
	const segmentPx = 64 // over which the noise is constant
	workspace := linalg.AcquireWorkspace()
	defer workspace.Release()
	margin := int(tuning.marginSigmas * d.filterSigma)
	region := newFlood(d.filterWindow(workspace, 0, first-margin, d.nx+2, count+2*margin))
	for row := first; row < first+count; row++ {
		for left := 1; left <= d.nx; left += segmentPx {
			noise := float32(d.noiseGain * d.chip.SkyNoise(float64(left+segmentPx/2), float64(row)))
			threshold, start := float32(tuning.thresholdSigmas)*noise, (row-region.Y0)*region.Nx+left
			segment := region.Pixels[start:][:min(segmentPx, d.nx-left+1)]
			if _, highest := linalg.Bounds(segment); highest <= threshold {
				continue
			}
			for i, height := range segment {
				if height > threshold && region.isLocalMaximum(start+i) {
					level := height - max(float32(tuning.prominenceSigmas)*noise, float32(tuning.prominenceFraction)*height)
					if level < height && region.fill(start+i, level, height, 3*margin*margin) {
						peaks = append(peaks, region.locatePeak(level))
					}
				}
			}
		}
	}
	return peaks
}

// estimatePSFSigma returns the major-axis σ of the Gaussian with the isophotes of the highest
// peaks. It takes their lower quartile, since galaxies, blends and saturated stars are larger.
func (d *detector) estimatePSFSigma(peaks []peak) float64 {
	var sigmas []float64
	for _, p := range peaks[:min(tuning.pilotCount, (len(peaks)+1)/2)] {
		workspace := linalg.AcquireWorkspace()
		region := newFlood(d.filterAbout(workspace, p, tuning.pilotRadiusPx))
		// The fragments of one PSF are of similar height; a much higher pixel is another source's.
		if region.fill(len(region.Pixels)/2, float32(tuning.isophote)*p.height, 2*p.height, len(region.Pixels)) {
			// The isophote of a Gaussian is a disc of radius² −2σ² ln(level), whose variance is radius²/4.
			variance := region.computeMajorVariance() / (-math.Log(tuning.isophote) / 2)
			sigmas = append(sigmas, math.Sqrt(max(variance-d.filterSigma*d.filterSigma, 0)))
		}
		workspace.Release()
	}
	return robust.Quantile(sigmas, 0.25)
}
