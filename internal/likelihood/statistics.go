package likelihood

import (
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/posterior"
)

// stackedColours is the number of colours that inform the preconditioner.
const stackedColours = 2

// radialAccumulator sums the stars for posterior.Statistics, with one row per slot.
type radialAccumulator struct {
	cutoff, ringPx float64
	ringCount      int
	rings          linalg.Mat[float64] // each ring's weight, then its weighted residual times each colour
	absorbed       linalg.Mat[float64] // each nuisance parameter's absorbed fraction, times the star's weight
	weights        []float64           // by source
}

func newRadialAccumulator(d *Dataset, s State) *radialAccumulator {
	a := &radialAccumulator{cutoff: float64(s.Fourier.Size) / 2 / s.Fourier.PeriodPx, weights: make([]float64, len(s.Stars))}
	a.ringPx = 1 / (solverParams.ringsPerCycle * a.cutoff)
	a.ringCount = int((math.Hypot(float64(s.Window.Nx), float64(s.Window.Ny))/2+1)/a.ringPx) + 2
	a.rings = linalg.NewMat[float64](slotCount, (1+min(d.Spectra.Colours.Rows, stackedColours))*a.ringCount)
	a.absorbed = linalg.NewMat[float64](slotCount, nuisanceCount)
	return a
}

// add counts source k, whose residual in b is already weighted. Each pixel is split between two rings.
func (a *radialAccumulator) add(b *starSolver, slot, k int, s *StarState) {
	b.measureRadii(s)
	own := linalg.Borrow[float32](1, 2*a.ringCount)
	defer own.Release()
	own.Zero()
	last, perPx := float32(a.ringCount-2), float32(1/a.ringPx)
	for i, radius := range b.radius {
		position := min(radius*perPx, last)
		ring := int(position)
		pair, outer := own.Data[2*ring:][:4], position-float32(ring)
		w, r := b.weight[i], b.residual[i]
		pair[0], pair[1] = pair[0]+w-outer*w, pair[1]+r-outer*r
		pair[2], pair[3] = pair[2]+outer*w, pair[3]+outer*r
	}
	sums := linalg.AsMat(a.rings.Row(slot), a.rings.Cols/a.ringCount, a.ringCount)
	for ring := range a.ringCount {
		sums.Row(0)[ring] += float64(own.Data[2*ring])
		for q := 1; q < sums.Rows; q++ {
			sums.Row(q)[ring] += float64(b.data.Spectra.factors.At(k, q-1) * own.Data[2*ring+1])
		}
	}
	a.weights[k] = s.RobustWeight * b.normal.At(flux, flux)
	for e := range b.activeCount {
		a.absorbed.Row(slot)[e] += a.weights[k] * b.computeAbsorbedFraction(e)
	}
}

// summarise returns the statistics, for the first functionCount basis functions.
func (a *radialAccumulator) summarise(d *Dataset, s State, functionCount int) (*posterior.Statistics, error) {
	for slot := 1; slot < slotCount; slot++ {
		linalg.Add(a.rings.Row(0), a.rings.Row(0), a.rings.Row(slot))
		linalg.Add(a.absorbed.Row(0), a.absorbed.Row(0), a.absorbed.Row(slot))
	}
	sums, total := linalg.AsMat(a.rings.Row(0), a.rings.Cols/a.ringCount, a.ringCount), linalg.Sum(a.weights)
	linalg.Scale(a.weights, 1/total, a.weights)
	fraction := func(e int) float64 {
		return linalg.ClampScalar(a.absorbed.At(0, e)/total, 0, 1) * (1 - solverParams.minKept)
	}

	// With covariance = C·Cᵀ, the colours C⁻¹c are uncorrelated under these weights.
	n := sums.Rows - 1
	covariance, whitening := computeWeightedGram(a.weights, d.Spectra.factors, n), linalg.NewMat[float64](n, n)
	for q := range n {
		covariance.Row(q)[q] += 1e-9
	}
	if !linalg.Cholesky(covariance) {
		return nil, fmt.Errorf("the stars' total weight is %g: %w", total, posterior.ErrDiverged)
	}
	linalg.InvertLower(whitening, covariance)
	return &posterior.Statistics{
		Gram: computeWeightedGram(a.weights, s.Design.Values, functionCount), RingPx: a.ringPx, Cutoff: a.cutoff, Weight: sums.Row(0),
		ColourProducts: computeColourProducts(a.weights, d.Spectra.factors, whitening, s.Design.Values, functionCount),
		WavelengthNM:   d.Spectra.WavelengthNM, Colours: linalg.Heap.MulTA(covariance, d.Spectra.Colours.View(0, 0, n, d.Spectra.Colours.Cols)),
		Residual: linalg.Heap.Mul(whitening, sums.View(1, 0, n, sums.Cols)),
		NuisanceModes: []posterior.NuisanceMode{
			{Order: 0, Derivative: 0, Fraction: 1 - solverParams.gaugeWeight},
			{Order: 0, Derivative: -1, Fraction: fraction(sky)},
			{Order: 0, Derivative: 2, Fraction: max(fraction(size), fraction(colour))},
			{Order: 1, Derivative: 1, Fraction: fraction(centreX)},
			{Order: 2, Derivative: 2, Fraction: fraction(shear1)},
		},
	}, nil
}

// computeWeightedGram returns Σ_k weights_k·v_k·v_kᵀ, over the first n elements of each row v_k of vectors.
func computeWeightedGram(weights []float64, vectors matrix, n int) linalg.Mat[float64] {
	const batchSize = 256
	gram, rows := linalg.NewMat[float64](n, n), linalg.NewMat[float64](batchSize, n)
	for first := 0; first < len(weights); first += batchSize {
		batch := weights[first:min(first+batchSize, len(weights))]
		for i, weight := range batch {
			linalg.Convert(rows.Row(i), vectors.Row(first + i)[:n])
			linalg.Scale(rows.Row(i), math.Sqrt(weight), rows.Row(i))
		}
		linalg.GramAdd(gram, rows.View(0, 0, len(batch), n))
	}
	return gram
}

// computeColourProducts returns posterior.Statistics.ColourProducts. Row 1 of whitening gives a star's factor of the second colour.
func computeColourProducts(weights []float64, factors matrix, whitening linalg.Mat[float64], values matrix, functionCount int) []float64 {
	if whitening.Rows < 2 {
		return nil
	}
	weighted, products := linalg.NewMat[float32](1, len(weights)), make([]float64, functionCount)
	for k, weight := range weights {
		weighted.Data[k] = float32(weight * (whitening.At(1, 0)*float64(factors.At(k, 0)) + whitening.At(1, 1)*float64(factors.At(k, 1))))
	}
	linalg.Convert(products, linalg.Heap.Mul(weighted, values.View(0, 0, values.Rows, functionCount)).Data)
	return products
}
