package posterior

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/linalg"
)

// ExportFactors returns the factors of each term's posterior covariance. toModel converts rows
// of factors of the design's first functionCount columns to those of the model's functions.
func (s *Preconditioner) ExportFactors(at Linearisation, functionCount int, toModel func(matrix) matrix) []covariance.Block {
	blocks := make([]covariance.Block, len(s.blocks))
	for i, p := range s.blocks {
		spatial := linalg.NewMat[float64](p.Fields, functionCount)
		linalg.Transpose(spatial.View(0, p.Offset, p.Fields, p.Fields), p.modes)
		gains := slices.Clone(p.gains)
		if p.Prior.kind == Smooth {
			spatial, gains = p.appendTruncatedModes(spatial, gains)
		}
		blocks[i] = covariance.Block{
			Spatial: covariance.Quantise(toModel(spatial)), Planes: p.Planes, Size: p.Modes.Size,
			Orders: make([]covariance.Order, len(p.orders)), RoundDegree: p.RoundDegree,
		}
		if p.Fields > 1 {
			blocks[i].Gains = linalg.ToFloat32(linalg.AsMat(gains, 1, len(gains))).Data
		}
	}
	tables := linalg.AcquireWorkspace()
	defer tables.Release()
	var radial *radialResponse
	if at.Statistics.ColourProducts != nil && at.Mean.Planes > 1 {
		radial = newHankel(tables, at.Statistics, 2, len(at.Statistics.Weight), s.threads).newRadialResponse(at.Instrument, at.Mean.Planes)
	}
	s.forEachOrder(func(w *linalg.Workspace, part, m int) {
		p := s.blocks[part]
		o := p.orders[m]
		if part == 0 && radial != nil && (m == 0 || m == 2) {
			if marginal, ok := s.marginaliseMean(w, at, radial, m); ok {
				o = marginal
			}
		}
		blocks[part].Orders[m] = p.exportOrder(w, &o, m)
	})
	return blocks
}

// exportOrder returns the columns of L·U. Beyond the orders of the moments, it leaves out the weakest, which halves their size.
func (p *block) exportOrder(w *linalg.Workspace, o *order, m int) (stored covariance.Order) {
	const maxLostVariance = 0.02
	factor := w.Mat[float64](o.lu.Cols, o.lu.Rows)
	linalg.Transpose(factor, o.lu)
	variances := w.Mul(linalg.AsMat(p.gains, 1, p.Fields), o.shrink).Data // a gain is its mode's mean square over the stars
	for k := range variances {
		variances[k] *= linalg.Dot(factor.Row(k), factor.Row(k))
	}
	threshold, allowed := 0.0, maxLostVariance*linalg.Sum(variances)
	for _, variance := range slices.Sorted(slices.Values(variances)) {
		if m <= covariance.MaxMomentOrder || !(allowed > 0) {
			break
		}
		threshold, allowed = variance, allowed-variance
	}
	count, gain := 0, slices.Max(p.gains)
	for k, shrink := range o.shrink.Row(slices.Index(p.gains, gain)) {
		if variances[k] < threshold {
			continue
		}
		copy(factor.Row(count), factor.Row(k))
		count++
		if p.Fields > 1 && gain > 0 {
			stored.Values = append(stored.Values, float32((1/shrink-1)/gain))
		}
	}
	stored.Factor = covariance.Quantise(factor.View(0, 0, count, factor.Cols))
	return stored
}

// appendTruncatedModes adds spatial modes, of gain 0, for the prior variance of the harmonics beyond the
// last. The model cannot evaluate those, so the harmonics of the last whole degree stand in for them.
func (p *block) appendTruncatedModes(spatial matrix, gains []float64) (matrix, []float64) {
	const reach = 3 // times as many harmonics hold nearly all of that variance
	count := min(int(math.Sqrt(2*float64(p.Fields))), p.Fields)
	sumTrend := func(first, end int) (total float64) {
		for j := first; j < end; j++ {
			total += math.Exp(min(evaluateSum(p.Prior.spatial.value, p.Prior.spatialTerms(j)[1:fieldTrends]), 10))
		}
		return total
	}
	last := p.modes.Data[(p.Fields-count)*p.Fields:]
	variance := linalg.Dot(last, last) * min(sumTrend(p.Fields, reach*p.Fields)/sumTrend(p.Fields-count, p.Fields), 1)
	extended := linalg.NewMat[float64](spatial.Rows+count, spatial.Cols)
	copy(extended.Data, spatial.Data)
	for i := range count {
		extended.Set(spatial.Rows+i, p.Offset+p.Fields-1-i, math.Sqrt(variance/float64(count)))
	}
	return extended, append(gains, make([]float64, count)...)
}
