package uncertainty

import (
	"math"

	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/polar"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/wcs"
)

// planKey is what the adjoint of a drawing depends on, besides the spectrum.
type planKey struct {
	reachSteps   int // of the moments' weight, in the model's finest spacing
	orientation  forward.Orientation
	refractionPx [2]float64
}

// plan takes a function of a stamp back to the centre of the model's planes. It is immutable.
type plan struct {
	*core
	stampSide int
	stepPx    float64
	grid      forward.FourierGrid
	waves     matrix // at the stamp's samples, along either axis
	operator  *forward.Operator
}

// core holds the posterior's images on the central side × side samples, which the moments' weight covers.
type core struct {
	side int
	// rings has a row for each (order, phase, ring) of shape.
	shape      polar.Shape
	rings      matrix
	images     []matrix // of each block that has no orders, at the propagator's planes
	terms      matrix   // the same for each function of the model's terms
	unresolved matrix   // and for a series' unresolved changes
	shortRange matrix   // and for the short-range error
}

func (p *Propagator) findPlan(t model.Target, s moments.Shape, toImage [2][2]float64) *plan {
	m := p.psf.Params()
	stepPx := 0.5 / m.Cutoff()
	s = s.Transform(wcs.Inverse(toImage))
	reachPx := math.Hypot(s.X, s.Y) + params.reachSigma*math.Sqrt(max(s.Cxx, s.Cyy))
	key := planKey{2 * int(math.Ceil(min(reachPx, m.ExtentPx())/stepPx/2)), t.Orientation, m.GetRefractionPx(t.Exposure)}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.plans[key] != nil {
		return p.plans[key]
	}
	if len(p.plans) >= params.maxPlans {
		clear(p.plans)
	}
	// The detector and the band limit spread the weight by a few samples.
	side := min(2*key.reachSteps+4, m.Grid.Size)
	if p.cores[side] == nil {
		p.cores[side] = p.newCore(side)
	}
	instrument, grid := m.Instrument(), forward.NewFourierGrid(float64(key.reachSteps)*stepPx, m.Cutoff())
	instrument.Grid.RefractionPx = key.refractionPx
	created := &plan{core: p.cores[side], stampSide: 2*key.reachSteps + 1, stepPx: stepPx, grid: grid}
	created.waves, _ = grid.NewSampler(created.stampSide, 1, stepPx).Waves()
	created.operator = forward.NewOperator(instrument, grid, grid.Transfer(m.Detector), key.orientation, p.nodesNM)
	p.plans[key] = created
	return created
}

func (p *Propagator) newCore(side int) *core {
	degree := max(int(math.Pi*float64(side)/2), covariance.MaxMomentOrder)
	c := &core{side: side, shape: polar.Shape{Planes: 1, Degree: degree, RoundDegree: degree}, images: make([]matrix, len(p.blocks))}
	c.rings = polar.SampleRings(c.shape, side, covariance.MaxMomentOrder)
	for i, b := range p.blocks {
		if len(b.Orders) == 0 {
			c.images[i] = expandImages(b.Block, p.planes, side)
		}
	}
	if p.posterior.Unresolved != nil {
		c.unresolved = expandUnresolved(p.posterior.Unresolved, p.planes, side)
	}
	if p.posterior.ShortRange != nil {
		c.shortRange = expandImages(&p.posterior.ShortRange.Blurs, p.planes, side)
	}
	m := p.psf.Params()
	if len(m.Terms) > 0 {
		planes, planeCount := p.psf.Planes()
		alpha := linalg.ToFloat32(m.Alpha.View(0, m.Field.Len(), m.Alpha.Rows, m.Alpha.Cols-m.Field.Len()).Clone())
		c.terms = linalg.Heap.MulTA(alpha, resampleImages(planes, planeCount, p.planes, side))
	}
	return c
}

// expandImages is resampleImages for those of a block without orders.
func expandImages(b *covariance.Block, planeCount, side int) matrix {
	return resampleImages(b.Images.Expand[float32](), b.Planes, planeCount, side)
}

// resampleImages returns rows of images with another number of planes, cropped or padded about their centre to a side.
func resampleImages(images matrix, fromPlanes, toPlanes, side int) matrix {
	resampled, weights := linalg.NewMat[float32](images.Rows, toPlanes*side*side), linalg.ToFloat32(spectral.Resample(fromPlanes, toPlanes))
	for i := range images.Rows {
		planes := forward.ResizePlanes(linalg.AsMat(images.Row(i), fromPlanes, images.Cols/fromPlanes), side)
		linalg.Mul(linalg.AsMat(resampled.Row(i), toPlanes, side*side), weights, planes)
	}
	return resampled
}

// pullBack returns the moments' derivatives by the core's samples, a row for each (moment, plane).
func (pl *plan) pullBack(w *linalg.Workspace, gradient *moments.Gradient, toImage [2][2]float64, spectrum matrix, planes int) matrix {
	for i := range toImage {
		linalg.Scale(toImage[i][:], pl.stepPx, toImage[i][:])
	}
	byStamp, byPlane := w.Mat[float32](momentCount, pl.stampSide*pl.stampSide), w.Mat[float32](momentCount*planes, pl.side*pl.side)
	gradient.Sample(byStamp, pl.stampSide, toImage)
	byPlane.Zero()
	for i := range momentCount {
		coefficients := w.MulTB(w.Mul(pl.waves, linalg.AsMat(byStamp.Row(i), pl.stampSide, pl.stampSide)), pl.waves)
		pl.operator.AddAdjoint(linalg.AsMat(coefficients.Data, 1, pl.grid.Len()), spectrum, byPlane.View(i*planes, 0, planes, byPlane.Cols))
	}
	return byPlane
}

func expandBlock(stored *covariance.Block) block {
	b := block{Block: stored, spatial: stored.Spatial.Expand[float32]()}
	if len(b.Orders) == 0 {
		b.variances = linalg.NewMat[float32](b.spatial.Rows, b.Images.Rows())
		linalg.Fill(b.variances.Data, 1)
		return b
	}
	count := 0
	for m, o := range b.Orders[:min(len(b.Orders), covariance.MaxMomentOrder+1)] {
		b.factors, count = append(b.factors, o.Factor.Expand[float32]()), count+polar.Phases(m)*o.Factor.Rows()
	}
	b.variances, count = linalg.NewMat[float32](b.spatial.Rows, count), 0
	for m := range b.factors {
		variances := b.ComputeVariances(m)
		for range polar.Phases(m) {
			linalg.Copy(b.variances.View(0, count, variances.Rows, variances.Cols), variances)
			count += variances.Cols
		}
	}
	return b
}

// respondByOrder returns the moments' derivatives by a polar block's images, given those by the core's rings in each (moment, plane).
func (c *core) respondByOrder(w *linalg.Workspace, b *block, byRing matrix) matrix {
	planes := byRing.Rows / momentCount
	weights, own := linalg.ToFloat32(spectral.Resample(b.Planes, planes)), w.Mat[float32](momentCount*b.Planes, byRing.Cols)
	for i := range momentCount {
		linalg.MulTA(own.View(i*b.Planes, 0, b.Planes, own.Cols), weights, byRing.View(i*planes, 0, planes, own.Cols))
	}
	byImage, firstRing, firstImage := linalg.NewMat[float32](momentCount, b.variances.Cols), 0, 0
	for m, factor := range b.factors {
		rings := factor.Cols / b.Planes
		shared, padded := min(rings, c.shape.Rings(m)), w.Mat[float32](own.Rows, rings)
		padded.Zero()
		for range polar.Phases(m) {
			linalg.Copy(padded.View(0, 0, own.Rows, shared), own.View(0, firstRing, own.Rows, shared))
			linalg.MulTB(byImage.View(0, firstImage, momentCount, factor.Rows), linalg.AsMat(padded.Data, momentCount, factor.Cols), factor)
			firstRing, firstImage = firstRing+c.shape.Rings(m), firstImage+factor.Rows
		}
	}
	return byImage
}
