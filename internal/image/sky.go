package image

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
)

var skyTuning = struct {
	cellPx, largeImagePx, blockPx, minBlocks, noiseRows, noiseLagPx, compactSidePx int
	minValidFraction, sourceSigmas                                                 float64
}{
	cellPx:           64,   // large beside a star, small beside a detector's gradients
	largeImagePx:     1024, // larger images have cells of twice the side
	blockPx:          8,    // means of blocks show the wings of stars, which the noise of single pixels hides
	minBlocks:        12,   // source-free blocks that a cell needs for a mean of its own
	noiseRows:        16,   // sampled in each cell, for a noise estimate good to about 3%
	noiseLagPx:       4,    // beyond the correlation that resampling leaves, and short beside a gradient
	compactSidePx:    35,   // the exclusion of blocks adjacent to a source covers stamps up to this side
	minValidFraction: 0.1,  // of a cell's pixels; a cell with fewer takes its neighbours' values
	sourceSigmas:     3,    // a block this far above the sky contains a source
}

// sky is an image's background level and noise.
type sky struct {
	level, noise mesh
	isBlank      []bool  // for each cell of noise: it is masked or constant
	correlation  float64 // of the noise in adjacent pixels
	weightScale  float64 // converts relative weights to inverse variances
}

// estimateSky measures each cell. A median filter then fills in masked and constant cells, and removes those that a large object biased.
func estimateSky(image Raster, weights []float32, threads int) *sky {
	cellPx := skyTuning.cellPx
	if min(image.Nx, image.Ny) > skyTuning.largeImagePx {
		cellPx *= 2
	}
	s := &sky{noise: newMesh(image, cellPx)}
	s.measureNoise(image, weights, threads)
	for _, sigma := range s.noise.values {
		s.isBlank = append(s.isBlank, math.IsNaN(sigma))
	}
	s.level = measureLevel(newMesh(image, cellPx), s.listBlocks(image, threads), threads)
	s.noise.applyMedianFilter()
	var rows []float32
	for y := 0; y < image.Ny; y += image.Ny/skyTuning.noiseRows | 1 {
		rows = appendFinite(rows, image.Pixels[y*image.Nx:][:image.Nx])
	}
	s.correlation = EstimateCorrelation(rows)
	return s
}

// listBlocks returns the block means, with NaN in blank cells.
func (s *sky) listBlocks(image Raster, threads int) Raster {
	blocks := computeBlockMeans(image, threads)
	for cell, isBlank := range s.isBlank {
		left, right, top, bottom := s.noise.computeBounds(cell, blocks)
		for y := top; y < bottom && isBlank; y++ {
			linalg.Fill(blocks.Pixels[y*blocks.Nx:][left:right], nan32)
		}
	}
	return blocks
}

// RefineSky estimates the sky level again for stars whose light fills stamps of this side: without
// the circles of that diameter about the positions, and in cells too large to follow a halo.
func (c *Chip) RefineSky(positions [][2]float64, side, threads int) {
	if side <= skyTuning.compactSidePx {
		return
	}
	blocks, blockPx := c.sky.listBlocks(c.image, threads), float64(skyTuning.blockPx)
	radius := float64(side) / 2 / blockPx
	for _, position := range positions {
		x, y := (position[0]-0.5)/blockPx-0.5, (position[1]-0.5)/blockPx-0.5
		for row := max(int(y-radius), 0); row <= min(int(y+radius), blocks.Ny-1); row++ {
			for column := max(int(x-radius), 0); column <= min(int(x+radius), blocks.Nx-1); column++ {
				if math.Hypot(float64(column)-x, float64(row)-y) <= radius {
					blocks.Pixels[row*blocks.Nx+column] = nan32
				}
			}
		}
	}
	if float64(len(appendFinite(nil, blocks.Pixels))) >= skyTuning.minValidFraction*float64(len(blocks.Pixels)) {
		c.sky.level = measureLevel(newMesh(c.image, max(int(c.sky.noise.width), 2*side)), blocks, threads)
	}
}

func (s *sky) measureNoise(image Raster, weights []float32, threads int) {
	noise, rowStep := s.noise.values, int(s.noise.height)/skyTuning.noiseRows|1
	scales, buffers := make([]float64, len(noise)), make([][]float32, parallel.Workers(threads))
	parallel.For(threads, len(noise), func(worker, cell int) {
		left, right, top, bottom := s.noise.computeBounds(cell, image)
		values := buffers[worker][:0]
		var variances []float32
		for y := top; y < bottom; y += rowStep {
			values = appendFinite(values, image.Pixels[y*image.Nx:][left:right])
			for x := left; x < right && weights != nil; x += skyTuning.noiseLagPx {
				if weight := weights[y*image.Nx+x]; weight > 0 {
					variances = append(variances, 1/weight)
				}
			}
		}
		buffers[worker] = values
		if float64(rowStep*len(values)) < skyTuning.minValidFraction*float64((right-left)*(bottom-top)) {
			values = nil
		}
		noise[cell] = EstimateNoise(values)
		variance, _ := computeClippedMoments(variances)
		scales[cell] = variance / (noise[cell] * noise[cell])
	})
	s.weightScale = robust.FiniteMedian(scales, 1)
	hasNoise := slices.ContainsFunc(noise, func(sigma float64) bool { return sigma > 0 })
	for cell, sigma := range noise {
		if hasNoise && sigma == 0 {
			noise[cell] = math.NaN()
		}
	}
}

// computeBlockMeans bins an image by skyTuning.blockPx. A block is NaN if more than half of it is masked.
func computeBlockMeans(image Raster, threads int) Raster {
	blockPx := skyTuning.blockPx
	blocks := Raster{Nx: (image.Nx + blockPx - 1) / blockPx, Ny: (image.Ny + blockPx - 1) / blockPx}
	blocks.Pixels = make([]float32, blocks.Nx*blocks.Ny)
	buffers := make([][]float32, parallel.Workers(threads))
	parallel.For(threads, blocks.Ny, func(worker, row int) {
		strip := image.Pixels[row*blockPx*image.Nx : min((row+1)*blockPx, image.Ny)*image.Nx]
		buffers[worker] = append(buffers[worker][:0], strip[:image.Nx]...)
		sums := buffers[worker]
		for line := range slices.Chunk(strip[image.Nx:], image.Nx) {
			linalg.Add(sums, sums, line)
		}
		var finite []float32
		for column := range blocks.Nx {
			left, right := column*blockPx, min((column+1)*blockPx, image.Nx)
			count := (right - left) * len(strip) / image.Nx
			var sum float32
			for _, columnSum := range sums[left:right] {
				sum += columnSum
			}
			mean := sum / float32(count)
			if mean-mean != 0 {
				finite = finite[:0]
				for line := range slices.Chunk(strip, image.Nx) {
					finite = appendFinite(finite, line[left:right])
				}
				if 2*len(finite) >= count {
					mean = linalg.Sum(finite) / float32(len(finite))
				}
			}
			blocks.Pixels[row*blocks.Nx+column] = mean
		}
	})
	return blocks
}

// measureLevel takes clipped means of blocks. A bias of 0.01 σ in the sky is a measurable
// pedestal under the PSF, so a second pass excludes the blocks adjacent to any source.
func measureLevel(level mesh, blocks Raster, threads int) mesh {
	forEachCell := func(pixels []float32, visit func(cell int, values []float32)) {
		parallel.For(threads, len(level.values), func(_, cell int) {
			left, right, top, bottom := level.computeBounds(cell, blocks)
			values := make([]float32, 0, (right-left)*(bottom-top))
			for y := top; y < bottom; y++ {
				values = appendFinite(values, pixels[y*blocks.Nx:][left:right])
			}
			visit(cell, values)
		})
	}
	forEachCell(blocks.Pixels, func(cell int, values []float32) { level.values[cell], _ = computeClippedMoments(values) })
	level.applyMedianFilter()
	getCentre := func(block int) float64 { return float64(block*skyTuning.blockPx) + float64(skyTuning.blockPx+1)/2 }
	for i := range blocks.Pixels {
		blocks.Pixels[i] -= float32(level.interpolate(level.locateColumn(getCentre(i%blocks.Nx)), level.locateRow(getCentre(i/blocks.Nx))))
	}
	offsets, scatters := make([]float64, len(level.values)), make([]float64, len(level.values))
	forEachCell(blocks.Pixels, func(cell int, values []float32) { offsets[cell], scatters[cell] = computeClippedMoments(values) })
	sourceFree := slices.Clone(blocks.Pixels)
	for i, mean := range blocks.Pixels {
		if cell := level.findCell(getCentre(i%blocks.Nx), getCentre(i/blocks.Nx)); float64(mean) > offsets[cell]+skyTuning.sourceSigmas*scatters[cell] {
			blocks.visitNeighbours(i, func(j int) { sourceFree[j] = nan32 })
		}
	}
	forEachCell(sourceFree, func(cell int, values []float32) {
		if len(values) >= skyTuning.minBlocks {
			offsets[cell], _ = computeClippedMoments(values)
		}
		level.values[cell] += offsets[cell]
	})
	level.applyMedianFilter()
	return level
}

func appendFinite(values, line []float32) []float32 {
	if sum := linalg.Sum(line); sum-sum == 0 {
		return append(values, line...)
	}
	for _, pixel := range line {
		if pixel-pixel == 0 {
			values = append(values, pixel)
		}
	}
	return values
}

// EstimateNoise returns the standard deviation of the noise in concatenated rows of finite
// pixels, from differences skyTuning.noiseLagPx apart. It overwrites the pixels.
func EstimateNoise(pixels []float32) float64 { return measureDifferences(pixels, skyTuning.noiseLagPx) }

// EstimateCorrelation returns the correlation of the noise in adjacent pixels, in [0, 1), from rows as for EstimateNoise.
func EstimateCorrelation(pixels []float32) float64 {
	ratio := measureDifferences(slices.Clone(pixels), 1) / EstimateNoise(pixels)
	if !(ratio > 0 && ratio < 1) {
		return 0
	}
	return 1 - ratio*ratio
}

// measureDifferences returns the clipped standard deviation of differences at a lag, over √2. It overwrites the pixels.
func measureDifferences(pixels []float32, lag int) float64 {
	differences := pixels[:max(len(pixels)-lag, 0)]
	for i := range differences {
		differences[i] -= pixels[i+lag]
	}
	_, sigma := computeClippedMoments(differences)
	return sigma / math.Sqrt2
}

// computeClippedMoments returns the 3σ-clipped mean and standard deviation of finite values, or NaN if there are none.
func computeClippedMoments(values []float32) (mean, sigma float64) {
	const sampleSize = 40                       // of the subsample that gives the starting values
	const clipSigmas, clippedSigma = 3., 0.9866 // the standard deviation of a unit Gaussian clipped there
	if len(values) == 0 {
		return math.NaN(), math.NaN()
	}
	sample := make([]float32, 0, 2*sampleSize)
	for i := 0; i < len(values); i += len(values)/sampleSize | 1 {
		sample = append(sample, values[i])
	}
	mean = float64(robust.Median(sample))
	sigma = float64(robust.Quantile(sample, 0.84)-robust.Quantile(sample, 0.16)) / 2
	for _, values := range [][]float32{sample, values, values} {
		low, high := float32(mean-clipSigmas*sigma), float32(mean+clipSigmas*sigma)
		var count, sum, squares float64
		for _, value := range values {
			if value >= low && value <= high {
				d := float64(value) - mean
				count++
				sum += d
				squares += d * d
			}
		}
		if count > 0 {
			mean, sigma = mean+sum/count, math.Sqrt(max(squares/count-sum*sum/(count*count), 0))/clippedSigma
		}
	}
	return mean, sigma
}
