package likelihood

import (
	"context"
	"slices"
	"sort"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// starsPerProjection bounds the memory of the stars' Fourier coefficients, of which each has one set for each mode.
const starsPerProjection = 64

// Span is a range of consecutive basis functions.
type Span struct{ Offset, Count int }

// Modes are changes of the PSF that are linear in a few coefficients.
type Modes struct {
	Spans [][]Span // the basis functions of each mode
	// Derivatives holds, by source, the derivative of each basis function by the coefficient of its mode.
	Derivatives matrix
}

// Projection is a star's χ² as a function of a change δ of the modes' coefficients, with its
// nuisance parameters integrated out: ChiSquared − 2·Gradientᵀδ + δᵀ·Hessian·δ.
type Projection struct {
	Zone
	Gradient []float32 // nil if the star could not be fitted
	Hessian  matrix
}

// Projector compares stars with a PSF whose images are fixed, while the values of its basis functions may change.
// It is for one goroutine at a time.
type Projector struct {
	data *Dataset
	psf  forward.FourierCoefficients
	// factors, unless empty, says that the images are of components, and holds the factor of each in each basis function.
	factors matrix
	last    *combination // memoised, since a new exposure's iterations all need the same
}

// combination holds the images that weights give to the components of a group of chips.
type combination struct {
	group           int
	weights, images matrix
}

// NewProjector returns the projector of a state's images.
func NewProjector(d *Dataset, s State) Projector { return NewComponentProjector(d, s, matrix{}) }

// NewComponentProjector returns the projector of a state whose images are a model's components, which
// may be far fewer than its basis functions. factors is function × component.
func NewComponentProjector(d *Dataset, s State, factors matrix) Projector {
	return Projector{d, computeCoefficients(d, s), factors, new(combination)}
}

// ToComponents returns s with a design whose values are the weights of the projector's images.
func (p Projector) ToComponents(s State) State {
	if p.factors.Rows > 0 {
		design := *s.Design
		design.Values = linalg.Heap.Mul(design.Values, p.factors)
		s.Design = &design
	}
	return s
}

// UpdateStars is the function UpdateStars, for a state with the projector's images.
func (p Projector) UpdateStars(ctx context.Context, s State) (State, error) {
	updated, err := updateStars(ctx, p.data, p.ToComponents(s), p.psf)
	updated.Design = s.Design
	return updated, err
}

// Project returns, by source, the projection on the modes of each of the listed ones, which are in order.
func (p Projector) Project(ctx context.Context, s State, modes Modes, sources []int) ([]Projection, error) {
	s = p.ToComponents(s)
	d, projections := p.data, make([]Projection, len(s.Stars))
	shapeModes := make([][]matrix, len(p.psf))
	if s.Noise.StarShapes {
		shapeModes = computeShapeModes(d, s.Fourier, p.psf)
	}
	w, images := linalg.AcquireWorkspace(), make([]matrix, len(modes.Spans))
	defer w.Release()
	for r := 0; r < len(images) && p.factors.Rows == 0; r++ {
		images[r] = w.Mat[float32](min(starsPerProjection, len(sources)), s.Fourier.Len())
	}
	for len(sources) > 0 {
		group := d.Sources[sources[0]].Group
		batch := sources[:sort.Search(min(len(sources), starsPerProjection), func(i int) bool { return d.Sources[sources[i]].Group > group })]
		sources = sources[len(batch):]
		if p.factors.Rows > 0 {
			p.combineComponents(images, modes, batch)
		} else {
			p.computeModeImages(images, modes, batch, newExposureRefraction(d, &s))
		}
		err := mapReduceStars(ctx, d, &s, nil, p.psf, batch, func(b *starSolver, _, k int, psf matrix) {
			star := s.Stars[k]
			if b.fit(k, &star, psf, shapeModes[group], false) && b.marginalise(0) {
				row, _ := slices.BinarySearch(batch, k)
				projections[k] = b.project(s.Fourier, images, row)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return projections, nil
}

// computeModeImages stores in row i of images[r] the Fourier coefficients of mode r for source batch[i].
func (p Projector) computeModeImages(images []matrix, modes Modes, batch []int, refraction *exposureRefraction) {
	d := p.data
	psf, colourCount := p.psf[d.Sources[batch[0]].Group], d.Spectra.Colours.Rows
	factors := linalg.Borrow[float32](len(batch), psf.Rows)
	defer factors.Release()
	for i, k := range batch {
		fillFactors(factors.Row(i), modes.Derivatives.Row(k), d.Spectra.factors.Row(k))
	}
	for r, spans := range modes.Spans {
		rows := images[r].View(0, 0, len(batch), psf.Cols)
		rows.Zero()
		for _, span := range spans {
			first, count := span.Offset*colourCount, span.Count*colourCount
			forward.Multiply(d.Threads, linalg.MulAdd, rows, factors.View(0, first, len(batch), count), psf.View(first, 0, count, psf.Cols))
			refraction.apply(rows, psf.View(first, 0, count, psf.Cols), modes.Derivatives, span, batch, false)
		}
	}
}

// combineComponents sets images to those of computeModeImages, but for the mean star's SED. That
// error in a derivative does not bias the coefficients, and costs a negligible part of the information.
func (p Projector) combineComponents(images []matrix, modes Modes, batch []int) {
	group, weights := p.data.Sources[batch[0]].Group, linalg.NewMat[float32](len(images)*len(batch), p.factors.Cols)
	for r, spans := range modes.Spans {
		for i, k := range batch {
			row := weights.View(r*len(batch)+i, 0, 1, weights.Cols)
			for _, span := range spans {
				linalg.MulAdd(row, modes.Derivatives.View(k, span.Offset, 1, span.Count), p.factors.View(span.Offset, 0, span.Count, weights.Cols))
			}
		}
	}
	if psf := p.psf[group]; group != p.last.group || !slices.Equal(weights.Data, p.last.weights.Data) {
		*p.last = combination{group, weights, linalg.NewMat[float32](weights.Rows, psf.Cols)}
		meanColour := matrix{Rows: weights.Cols, Cols: psf.Cols, Stride: p.data.Spectra.Colours.Rows * psf.Stride, Data: psf.Data}
		forward.Multiply(p.data.Threads, linalg.Mul, p.last.images, weights, meanColour)
	}
	for r := range images {
		images[r] = p.last.images.View(r*len(batch), 0, len(batch), p.last.images.Cols)
	}
}

// project follows fit and marginalise. The star's modes are in one row of the images.
func (b *starSolver) project(grid forward.FourierGrid, images []matrix, row int) Projection {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	stamps, weighted := w.Mat[float32](len(images), len(b.weight)), w.Mat[float32](len(images), len(b.weight))
	p := Projection{Gradient: make([]float32, len(images))}
	for r, image := range images {
		b.sampler.Apply(b.asStamp(stamps.Row(r)), grid.Matrix(image.Row(row)))
		linalg.Prod(weighted.Row(r), stamps.Row(r), b.weight)
		p.Gradient[r] = linalg.Dot(weighted.Row(r), b.residual)
	}
	absorbed := w.MulTB(stamps, b.absorbed.View(0, 0, b.activeCount, len(b.weight)))
	p.Hessian = linalg.Heap.MulTB(stamps, weighted)
	linalg.Sub(p.Hessian.Data, p.Hessian.Data, w.MulTB(absorbed, absorbed).Data)
	for i, weight := range b.weight {
		if weight > 0 {
			p.ChiSquared += float64(weight * b.residual[i] * b.residual[i])
			p.PixelCount++
		}
	}
	return p
}
