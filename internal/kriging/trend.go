package kriging

import (
	"maps"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// addChipPlanes extends the regression by a plane on each chip, if there are several.
func (r regression) addChipPlanes() *regression {
	byChip := map[int][]basis.Point{}
	for _, o := range r.observations {
		byChip[o.Chip] = append(byChip[o.Chip], o.Position)
	}
	if len(byChip) < 2 {
		return &r
	}
	r.planeIndex, r.groups = map[int]int{}, slices.Clone(r.groups)
	for _, chip := range slices.Sorted(maps.Keys(byChip)) {
		plane := basis.ChipPlane{Chip: chip}
		plane.Min, plane.Max = basis.FindBounds(byChip[chip])
		r.planeIndex[chip] = len(r.planes)
		r.planes, r.groups = append(r.planes, plane), append(r.groups, offsetGroup, tiltGroup, tiltGroup)
	}
	return &r
}

// predictChipPart returns the chip's part of observation k as predicted without it, by the Sherman–Morrison formula.
func (r *regression) predictChipPart(j, k int, f regressionFit) (part float64) {
	shared := r.regressors.Row(k)
	first, values := r.findPlane(k, new([3]float64))
	var influence, variance float64
	for a, value := range values {
		row := f.covariance.Row(first + a)
		cross := value * linalg.Dot(row[:len(shared)], shared)
		part += value * f.coefficients[first+a]
		influence += cross + value*linalg.Dot(row[first:][:len(values)], values)
		variance += cross
	}
	variance += influence
	for a, value := range shared {
		variance += value * linalg.Dot(f.covariance.Row(a)[:len(shared)], shared)
	}
	if o := &r.observations[k]; o.Valid {
		part -= influence * f.residuals[k] / (o.Variance[j] + f.nugget - variance)
	}
	return part
}

// Smooth is the part of the shapes that the harmonics follow, without its mean.
type Smooth struct {
	design  *basis.Design
	factors linalg.Mat[float64] // shape × column of the design
}

// evaluate returns the shapes, a row for each point.
func (s Smooth) evaluate(points []basis.Point) linalg.Mat[float64] {
	values := linalg.NewMat[float64](len(points), basis.ShapeCount)
	for first := 0; first < len(points); first += 1024 {
		batch := points[first:min(first+1024, len(points))]
		linalg.MulTB(values.View(first, 0, len(batch), basis.ShapeCount), s.design.At(batch, s.factors.Cols), s.factors)
	}
	return values
}

// RemoveTrend subtracts from the observations, which are the stars of design, a smooth trend and
// a plane on each chip. It returns the trend, and the planes or nil if they are not significant.
func RemoveTrend(observations []Observation, design *basis.Design, threads int) (Smooth, *basis.ChipSteps) {
	if len(sampleValid(observations, params.minStars)) < params.minStars/2 {
		return Smooth{}, nil
	}
	columns := []int{0}
	for i := range min(params.maxHarmonics, design.Harmonics.Len(), len(observations)/8) - 1 {
		columns = append(columns, design.Offset+i)
	}
	harmonics := newRegression(observations, linalg.Mat[float64]{}, design, columns)
	t := harmonics.addChipPlanes()
	steps := &basis.ChipSteps{Planes: t.planes, StarValues: linalg.NewMat[float64](len(observations), basis.ShapeCount)}
	smooth := Smooth{design, linalg.NewMat[float64](basis.ShapeCount, design.Offset+len(columns)-1)}
	for range t.planes {
		const n = basis.ShapeCount * basis.PlaneRegressorCount
		steps.ErrorFactors = append(steps.ErrorFactors, linalg.NewMat[float64](n, n))
	}
	var gains Shape
	var residuals [basis.ShapeCount][]float64
	parallel.For(threads, basis.ShapeCount, func(_, j int) {
		f, ok := t.fit(j)
		if !ok {
			return
		}
		residuals[j] = f.residuals
		storeErrorFactors(steps.ErrorFactors, j, f)
		copy(smooth.factors.Row(j)[design.Offset:], f.coefficients[1:len(columns)])
		if len(t.planes) > 0 {
			without, _ := harmonics.fit(j)
			gains[j] = f.logEvidence - without.logEvidence
		}
		for i := range t.planes {
			copy(t.planes[i].Factors[j][:], f.coefficients[len(columns)+3*i:])
		}
		for k := 0; k < len(observations) && len(t.planes) > 0; k++ {
			steps.StarValues.Set(k, j, t.predictChipPart(j, k, f))
		}
	})
	for j := range residuals {
		for k, residual := range residuals[j] {
			observations[k].Value[j] = residual
		}
	}
	if len(t.planes) == 0 || !(2*linalg.Sum(gains[:]) > params.minSignificance*params.minSignificance) {
		return smooth, nil
	}
	scale := findScale(steps.StarValues)
	linalg.Scale(steps.StarValues.Data, scale, steps.StarValues.Data)
	for i := range t.planes {
		linalg.Scale(steps.ErrorFactors[i].Data, scale, steps.ErrorFactors[i].Data)
		for j := range basis.ShapeCount {
			linalg.Scale(t.planes[i].Factors[j][:], scale, t.planes[i].Factors[j][:])
		}
	}
	return smooth, steps
}
