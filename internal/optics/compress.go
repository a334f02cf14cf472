package optics

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/spectral"
)

// computeImages stores the PSF of Zernike coefficients at each wavelength, each of unit sum.
func (c *compression) computeImages(dst []float32, cells *pupilGrid, dft forward.Matrix, coefficientsNM []float32, wavelengthNM []float64) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	wavefront, pupil, field := w.Slice[float32](len(cells.amplitude)), newComplexImage(w, cells.side), newComplexImage(w, c.params.Grid.Size)
	cells.computeWavefront(wavefront, coefficientsNM)
	for i, nm := range wavelengthNM {
		frame := dst[i*c.planeLen():][:c.planeLen()]
		cells.computeField(pupil, wavefront, nm)
		propagate(field, pupil, dft)
		field.computeIntensity(frame)
		linalg.Scale(frame, 1/linalg.Sum(frame), frame)
	}
}

// compression turns a solution into a model, step by step.
type compression struct {
	*Solution
	params    model.Params
	tolerance float64 // relative to the PSF's norm
	cells     *pupilGrid
	dft       forward.Matrix
	sites     []basis.Point
	knotsNM   []float64
}

// Compress returns the solution as an ordinary model over a band, on a basis of
// the problem's field. The atoms, harmonics and components are as few as keep
// the loss well below the fit's own uncertainty.
func (s *Solution) Compress(ctx context.Context, band spectral.Band, basis *basis.Harmonics, leastHarmonics int) (*model.Params, error) {
	c := s.newCompression(band, basis.GridPoints(compressionTuning.siteRows))
	c.chooseKnots()
	orthonormal, toHarmonics, err := orthonormalise(basis.At(c.sites))
	if err != nil {
		return nil, err
	}
	expansion := c.expand(ctx, orthonormal)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	gram := c.computeGram(expansion)
	energies := make([]float64, gram.Rows)
	for h := range energies {
		energies[h] = gram.At(h, h)
	}
	count := max(countToKeep(energies[1:], c.tolerance*c.tolerance*energies[0])+1, min(leastHarmonics, len(energies)))
	kept := *basis
	kept.Weights = basis.Weights.View(0, 0, count, basis.Weights.Cols).Clone()
	c.params.Field, toHarmonics = &kept, toHarmonics.View(0, 0, count, count)
	c.factorise(expansion.View(0, 0, count, expansion.Cols), gram, toHarmonics)
	if len(s.fit.changes) > 0 {
		if err := c.appendChanges(ctx); err != nil {
			return nil, err
		}
	}
	c.applyJitter()
	return &c.params, nil
}

func (s *Solution) newCompression(band spectral.Band, sites []basis.Point) *compression {
	p, v := s.problem, s.fit.instrument()
	c := &compression{Solution: s, sites: sites, tolerance: max(compressionTuning.lossFraction*s.uncertainty, compressionTuning.minLoss)}
	blue, red := cmp.Or(band.MinNM, p.WavelengthNM[0]), band.MaxNM
	step := math.Exp(v[termMagnification]) * 0.5 / p.Cutoff(blue)
	size := min(8*int(math.Ceil(float64(max(p.Nx, p.Ny)+2)/step/8)), compressionTuning.maxFrameSize)
	c.params = model.Params{Grid: forward.ModelGrid{Size: size, StepPx: step}, Detector: v.detector(), Path: spectral.Settings{Name: spectral.None}}
	if p.Detector != nil { // exactly, where the prior only held it very near
		c.params.Detector = *p.Detector
	}
	if band.Chromatic() {
		// The phase is linear in 1/λ.
		c.params.Band, c.params.Path.Name = spectral.Band{MinNM: blue, MaxNM: red, Warp: -1}, spectral.Dilation
		c.params.Grid.ReferenceNM, c.params.Grid.Exponent = math.Sqrt(blue*red), 1
		c.params.Grid.StepPx *= math.Sqrt(red / blue)
	}
	side := max(96, size)
	c.cells, c.dft = p.Pupil.tabulate(side, forward.Orientation{}), newDFTMatrix(side, size, 0.5)
	return c
}

func (c *compression) planeLen() int { return c.params.Grid.Size * c.params.Grid.Size }

// chooseKnots adds atoms until they predict a wavelength near the band's middle, where the gaps are widest.
func (c *compression) chooseKnots() {
	band := c.params.Band
	c.knotsNM = c.problem.WavelengthNM[:1]
	if !band.Chromatic() {
		return
	}
	for atoms := 2; atoms <= compressionTuning.maxAtoms; atoms++ {
		knots, weights := spectral.Knots(atoms), make([]float64, atoms)
		between := (knots[atoms/2-1] + knots[atoms/2]) / 2
		spectral.Lagrange(weights, knots, between)
		c.knotsNM = nil
		for _, t := range knots {
			c.knotsNM = append(c.knotsNM, band.WavelengthNM(t))
		}
		frames := linalg.NewMat[float32](atoms+1, c.planeLen())
		var squaredError, total float32
		for i := 0; i < len(c.sites); i += 3*compressionTuning.siteRows + 7 {
			c.computeImages(frames.Data, c.cells, c.dft, c.fit.at(c.problem, c.sites[i]), append(slices.Clip(c.knotsNM), band.WavelengthNM(between)))
			truth := frames.Row(atoms)
			total += linalg.Dot(truth, truth)
			for a, weight := range weights {
				linalg.Axpy(truth, -float32(weight), frames.Row(a))
			}
			squaredError += linalg.Dot(truth, truth)
		}
		if math.Sqrt(float64(squaredError/total)) < compressionTuning.bandAveraging*c.tolerance {
			return
		}
	}
}

// orthonormalise returns Q = values·Tᵀ, whose columns have unit mean square and
// are orthogonal, and the lower triangular T. The first stays constant.
func orthonormalise(values linalg.Mat[float64]) (q, t linalg.Mat[float64], err error) {
	n := values.Cols
	gram, t := linalg.NewMat[float64](n, n), linalg.NewMat[float64](n, n)
	linalg.Gram(gram, values)
	linalg.Scale(gram.Data, 1/float64(values.Rows), gram.Data)
	for h := 1; h < n; h++ {
		gram.Row(h)[h] += 1e-9 // for harmonics that coincide on a narrow field
	}
	if !linalg.Cholesky(gram) {
		return q, t, fmt.Errorf("the Gram matrix of %d harmonics over the field is not positive definite", n)
	}
	linalg.InvertLower(t, gram)
	return linalg.Heap.MulTB(values, t), t, nil
}

// expand returns the atoms that go with each orthonormal function of position.
func (c *compression) expand(ctx context.Context, orthonormal linalg.Mat[float64]) forward.Matrix {
	length := len(c.knotsNM) * c.planeLen()
	expansion, frames := linalg.NewMat[float32](orthonormal.Cols, length), linalg.NewMat[float32](2*compressionTuning.siteRows, length)
	weights := linalg.ToFloat32(orthonormal)
	linalg.Scale(weights.Data, 1/float32(len(c.sites)), weights.Data)
	for first := 0; first < len(c.sites) && ctx.Err() == nil; first += frames.Rows {
		parallel.For(c.problem.Threads, frames.Rows, func(_, i int) {
			c.computeImages(frames.Row(i), c.cells, c.dft, c.fit.at(c.problem, c.sites[first+i]), c.knotsNM)
		})
		linalg.MulAddTA(expansion, weights.View(first, 0, frames.Rows, weights.Cols), frames)
	}
	return expansion
}

// computeGram returns the products of the expansion's rows as the detector sees them,
// for it hides much of their fine structure.
func (c *compression) computeGram(expansion forward.Matrix) linalg.Mat[float64] {
	frame, size := c.params.Grid, c.params.Grid.Size
	gram, detected := linalg.NewMat[float64](expansion.Rows, expansion.Rows), linalg.NewMat[float64](expansion.Rows, size*size)
	image, part := linalg.NewMat[float32](1, size*size), gram.Clone()
	for a, nm := range c.knotsNM {
		grid := forward.FourierGrid{Size: size, PeriodPx: float64(size) * frame.StepPx * frame.Dilation(nm)}
		operator := newMonochromaticOperator(c.params.Instrument(), grid, nm)
		for h := range expansion.Rows {
			operator.Apply(image, forward.Matrix{}, expansion.View(h, a*size*size, 1, size*size))
			linalg.Convert(detected.Row(h), image.Data)
		}
		linalg.MulTB(part, detected, detected)
		linalg.Axpy(gram.Data, 1/part.At(0, 0), part.Data)
	}
	return gram
}

// countToKeep returns how many of the energies to keep, for the rest to sum to at most maxLoss.
func countToKeep(energies []float64, maxLoss float64) int {
	n, lost := len(energies), 0.0
	for ; n > 0; n-- {
		lost += energies[n-1]
		if lost > maxLoss {
			break
		}
	}
	return n
}

// factorise sets the components. The first is the mean PSF, and each other is
// the mean plus a principal mode of the variation, which has zero sum.
func (c *compression) factorise(expansion forward.Matrix, gram, toHarmonics linalg.Mat[float64]) {
	count := expansion.Rows
	modes := linalg.NewMat[float64](1, count)
	if count > 1 {
		energies, vectors := linalg.EigenPrincipal(gram.View(1, 1, count-1, count-1).Clone())
		modes = linalg.NewMat[float64](1+countToKeep(energies, c.tolerance*c.tolerance*gram.At(0, 0)), count)
		for i := 1; i < modes.Rows; i++ {
			copy(modes.Row(i)[1:], vectors.Row(i-1))
		}
	}
	alpha := linalg.Heap.Mul(modes, toHarmonics)
	alpha.Set(0, 0, 1)
	for i := range modes.Rows {
		modes.Set(i, 0, 1)
		if i > 0 {
			linalg.Sub(alpha.Row(0), alpha.Row(0), alpha.Row(i))
		}
	}
	c.params.Alpha, c.params.Atoms = alpha, linalg.Heap.Mul(linalg.ToFloat32(modes), expansion)
}

// applyJitter blurs every atom by the static jitter.
func (c *compression) applyJitter() {
	frame := c.params.Grid
	derivative := forward.NewDerivativeMatrix(frame.Size)
	for i, atom := range slices.Collect(slices.Chunk(c.params.Atoms.Data, c.planeLen())) {
		step := frame.StepPx * frame.Dilation(c.knotsNM[i%len(c.knotsNM)])
		c.fit.instrument().jitter().toChipAxes(forward.Orientation{}, step).apply(linalg.AsMat(atom, frame.Size, frame.Size), derivative)
		linalg.Scale(atom, 1/linalg.Sum(atom), atom)
	}
}

// Zernikes projects each fitted term on the harmonics of a basis. It returns nil for a basis that Compress rejects.
func (s *Solution) Zernikes(basis *basis.Harmonics) *model.Zernikes {
	sites := basis.GridPoints(compressionTuning.siteRows)
	orthonormal, toHarmonics, err := orthonormalise(basis.At(sites))
	if err != nil {
		return nil
	}
	terms, _ := s.fit.prior.extent()
	terms -= instrumentTerms
	values := linalg.NewMat[float64](len(sites), terms)
	for i, site := range sites {
		linalg.Convert(values.Row(i), s.fit.at(s.problem, site)[:terms])
	}
	linalg.Scale(values.Data, 1/float64(len(sites)), values.Data)
	coefficients := linalg.Heap.Mul(linalg.Heap.MulTA(values, orthonormal), toHarmonics)
	z := &model.Zernikes{}
	for t := range terms {
		if row := coefficients.Row(t); linalg.Dot(row, row) > 0 {
			z.Noll, z.CoefficientsNM = append(z.Noll, noll(instrumentTerms+t)), append(z.CoefficientsNM, row)
		}
	}
	return z
}
