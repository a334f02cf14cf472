package forward

import "github.com/lambdarca/lrca/internal/linalg"

// axis holds the waves of a FourierGrid at evenly spaced samples along one direction. About the samples' middle,
// the cosines see only an image's even part and the sines only its odd part, so the tables cover half of the samples.
// The middle's own position is a rotation of each frequency's pair of coefficients.
type axis struct {
	// The cosines and the sines, as sample × frequency and transposed. Samples count from the middle. analysis
	// has half the weight at a middle sample, which linalg.Fold counts twice, and synthesis is padded with zeros.
	analysis, synthesis [2]Matrix
	frequencyCount      int // of those that are not zero
}

// phase holds cos 2πνδ and then sin 2πνδ for each frequency ν, where δ is the position of an axis's middle. It is nil for δ = 0.
type phase []float32

// vectorLanes is the length of the narrowest vector register, to which the transforms pad their rows.
const vectorLanes = 8

func roundUpToLanes(n int) int { return (n + vectorLanes - 1) / vectorLanes * vectorLanes }

// newAxis returns the axis of sampleCount samples, stepPx apart. gains scales the leading frequencies, and the others are zero.
func (c FourierGrid) newAxis(sampleCount int, stepPx float64, gains []float32) axis {
	half, rowCount := c.Size/2, (sampleCount+1)/2
	waves := linalg.NewMat[float32](rowCount, c.Size)
	for i := range rowCount {
		c.evaluateWaves(waves.Row(i), (float64(i)+float64(1-sampleCount%2)/2)*stepPx)
	}
	a, paddedGains := axis{frequencyCount: len(gains)}, make([]float32, half)
	copy(paddedGains, gains)
	for parity := range 2 {
		table := waves.View(0, parity*half, rowCount, half)
		linalg.ScaleColumns(table, table, paddedGains)
		a.analysis[parity], a.synthesis[parity] = table, linalg.NewMat[float32](half, roundUpToLanes(rowCount))
		linalg.Transpose(a.synthesis[parity].View(0, 0, half, rowCount), table)
	}
	if sampleCount%2 == 1 {
		linalg.Scale(waves.Row(0), 0.5, waves.Row(0))
	}
	return a
}

// transform maps between an image's samples and its Fourier coefficients, one axis after the other:
//
//	coefficients = Yᵀ·image·X in analyse, and image = Y·coefficients·Xᵀ in synthesise,
//
// where X and Y hold the waves at the samples. An image with fewer samples than the axes is their middle.
// It holds scratch memory, so each worker needs its own.
type transform struct {
	x, y *axis
	// blocks holds an image's four parities, and mixed the image by samples in y and by frequencies in x.
	blocks, mixed, rotated []float32
}

// newTransform returns a transform, without axes, for images of at most nx × ny samples.
func (c FourierGrid) newTransform(w *linalg.Workspace, nx, ny int) transform {
	rowCount := ny + ny%2
	return transform{
		blocks: w.Slice[float32](rowCount * 2 * roundUpToLanes((nx+1)/2)),
		mixed:  w.Slice[float32](rowCount * c.Size), rotated: w.Slice[float32](max(rowCount, c.Size) * c.Size),
	}
}

// forEachSpan visits the ranges of columns that hold the frequencies of x that are not zero, of half cosines and as many sines.
func (t *transform) forEachSpan(half int, visit func(first, width int)) {
	if width := roundUpToLanes(t.x.frequencyCount); width < half {
		visit(0, width)
		visit(half, width)
		return
	}
	visit(0, 2*half)
}

// analyse stores the coefficients of an image whose middle has the given phases.
func (t *transform) analyse(coefficients, image Matrix, phaseX, phaseY phase) {
	half, rows, cols := coefficients.Cols/2, (image.Rows+1)/2, (image.Cols+1)/2
	countX, countY := min(roundUpToLanes(t.x.frequencyCount), half), t.y.frequencyCount
	blocks, mixed := linalg.AsMat(t.blocks, 2*rows, 2*roundUpToLanes(cols)), linalg.AsMat(t.mixed, 2*rows, 2*half)
	linalg.Fold(blocks, image)
	cosines, sines := mixed.View(0, 0, 2*rows, countX), mixed.View(0, half, 2*rows, countX)
	linalg.Mul(cosines, blocks.View(0, 0, 2*rows, cols), t.x.analysis[0].View(0, 0, cols, countX))
	linalg.Mul(sines, blocks.View(0, blocks.Cols/2, 2*rows, cols), t.x.analysis[1].View(0, 0, cols, countX))
	if phaseX != nil {
		linalg.RotateColumns(sines, cosines, sines, cosines, phaseX[:countX], phaseX[half:][:countX])
	}
	if min(countX, countY) < half {
		coefficients.Zero()
	}
	t.forEachSpan(half, func(first, width int) {
		cosines, sines := coefficients.View(0, first, countY, width), coefficients.View(half, first, countY, width)
		linalg.MulTA(cosines, t.y.analysis[0].View(0, 0, rows, countY), mixed.View(0, first, rows, width))
		linalg.MulTA(sines, t.y.analysis[1].View(0, 0, rows, countY), mixed.View(rows, first, rows, width))
		if phaseY != nil {
			linalg.RotateRows(sines, cosines, sines, cosines, phaseY[:countY], phaseY[half:][:countY])
		}
	})
}

// synthesise is the adjoint of analyse.
func (t *transform) synthesise(image, coefficients Matrix, phaseX, phaseY phase) {
	t.synthesiseX(image, t.synthesiseY(image.Rows, coefficients, phaseY), phaseX)
}

// synthesiseY is the first half of synthesise, for an image of rowCount rows. Its result is valid until its next call.
func (t *transform) synthesiseY(rowCount int, coefficients Matrix, phaseY phase) (mixed Matrix) {
	half, rows, count := coefficients.Cols/2, (rowCount+1)/2, t.y.frequencyCount
	mixed = linalg.AsMat(t.mixed, 2*rows, 2*half)
	t.forEachSpan(half, func(first, width int) {
		cosines, sines := coefficients.View(0, first, count, width), coefficients.View(half, first, count, width)
		if phaseY != nil {
			rotatedCosines, rotatedSines := linalg.AsMat(t.rotated, count, width), linalg.AsMat(t.rotated[count*width:], count, width)
			linalg.RotateRows(rotatedCosines, rotatedSines, cosines, sines, phaseY[:count], phaseY[half:][:count])
			cosines, sines = rotatedCosines, rotatedSines
		}
		linalg.MulTA(mixed.View(0, first, rows, width), t.y.synthesis[0].View(0, 0, count, rows), cosines)
		linalg.MulTA(mixed.View(rows, first, rows, width), t.y.synthesis[1].View(0, 0, count, rows), sines)
	})
	return mixed
}

// synthesiseX is the second half of synthesise.
func (t *transform) synthesiseX(image, mixed Matrix, phaseX phase) {
	half, width, count := mixed.Cols/2, roundUpToLanes((image.Cols+1)/2), t.x.frequencyCount
	cosines, sines := mixed.View(0, 0, mixed.Rows, count), mixed.View(0, half, mixed.Rows, count)
	if phaseX != nil {
		rotatedCosines, rotatedSines := linalg.AsMat(t.rotated, mixed.Rows, count), linalg.AsMat(t.rotated[mixed.Rows*count:], mixed.Rows, count)
		linalg.RotateColumns(rotatedCosines, rotatedSines, cosines, sines, phaseX[:count], phaseX[half:][:count])
		cosines, sines = rotatedCosines, rotatedSines
	}
	blocks := linalg.AsMat(t.blocks, mixed.Rows, 2*width)
	linalg.Mul(blocks.View(0, 0, mixed.Rows, width), cosines, t.x.synthesis[0].View(0, 0, count, width))
	linalg.Mul(blocks.View(0, width, mixed.Rows, width), sines, t.x.synthesis[1].View(0, 0, count, width))
	linalg.Unfold(image, blocks)
}
