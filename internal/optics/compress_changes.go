package optics

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/parallel"
)

// changeCompression turns the exposures' changes into the terms of a series. It is a Tucker decomposition of
// the PSF's difference from the static one, over exposures, positions and samples. The modes also hold the
// products of changes, so there are more of them than of changing terms.
type changeCompression struct {
	*compression
	cells           *pupilGrid // coarse: the differences need a relative accuracy of only 1%
	dft, derivative forward.Matrix
	// samples are some exposures' changes, and draws from their prior, so that the modes also suit further exposures.
	samples []change
}

func (c *compression) newChangeCompression() *changeCompression {
	size := c.params.Grid.Size
	side := max(changeTuning.minCells, 8*(size*3/32))
	cc := &changeCompression{
		compression: c, cells: c.problem.Pupil.tabulate(side, forward.Orientation{}), dft: newDFTMatrix(side, size, 0.5), derivative: forward.NewDerivativeMatrix(size),
	}
	// The exposures that depart most are the hardest to follow.
	norm := func(x change) float64 { return c.fit.prior.computeChangeCost(&wavefront{changes: []change{x}}) }
	cc.samples = slices.SortedStableFunc(slices.Values(c.fit.changes), func(a, b change) int { return cmp.Compare(norm(b), norm(a)) })
	cc.samples = cc.samples[:min(len(cc.samples), changeTuning.sampleCount*2/3)]
	for random := rand.New(rand.NewPCG(c.problem.Seed, 0)); len(cc.samples) < changeTuning.sampleCount; {
		drawn := c.fit.prior.changes
		for i := range drawn {
			drawn[i] *= random.NormFloat64()
		}
		cc.samples = append(cc.samples, drawn)
	}
	return cc
}

// computeDifferences stores in each row of dst the PSF at one position under a change, less the static one, at the given wavelengths.
func (c *changeCompression) computeDifferences(dst forward.Matrix, changes []change, position basis.Point, wavelengthNM []float64) {
	grid, static := c.params.Grid, c.fit.at(c.problem, position)
	compute := func(images []float32, x change) {
		c.computeImages(images, c.cells, c.dft, x.addTo(slices.Clone(static)), wavelengthNM)
		for i, nm := range wavelengthNM {
			image := linalg.AsMat(images[i*c.planeLen():], grid.Size, grid.Size)
			x.jitter().toChipAxes(forward.Orientation{}, grid.StepPx*grid.Dilation(nm)).applyInSteps(image, c.derivative)
			linalg.Scale(image.Data, 1/linalg.Sum(image.Data), image.Data)
		}
	}
	reference := make([]float32, dst.Cols)
	compute(reference, change{})
	parallel.For(c.problem.Threads, len(changes), func(_, i int) {
		compute(dst.Row(i), changes[i])
		linalg.Sub(dst.Row(i), dst.Row(i), reference)
	})
}

// findPrincipal returns the eigenvalues and the eigenvectors of a Gram matrix that are needed, at least one, where a PSF has the squared norm total.
func findPrincipal(gram forward.Matrix, total float64) ([]float64, linalg.Mat[float64]) {
	converted := linalg.NewMat[float64](gram.Rows, gram.Cols)
	linalg.Convert(converted.Data, gram.Data)
	energies, vectors := linalg.EigenPrincipal(converted)
	count := max(countToKeep(energies, changeTuning.loss*changeTuning.loss*total), 1)
	energies[0] = max(energies[0], 1e-12*total)
	return energies[:count], vectors.View(0, 0, count, vectors.Cols)
}

// findModes returns the modes' coefficients in the samples, which are orthogonal and of mean square 1, their coefficients in the
// exposures, and their amplitudes. It compares the differences at a few positions and one wavelength.
func (c *changeCompression) findModes(planeEnergy float64) (ofSamples, ofExposures linalg.Mat[float64], scales []float64) {
	sites, wavelengthNM := c.params.Field.GridPoints(changeTuning.modeSiteRows), c.knotsNM[(len(c.knotsNM)-1)/2:][:1]
	changes, n := slices.Concat(c.samples, c.fit.changes), len(c.samples)
	differences, products := linalg.NewMat[float32](len(changes), c.planeLen()), linalg.NewMat[float32](len(changes), n)
	for _, site := range sites {
		c.computeDifferences(differences, changes, site, wavelengthNM)
		linalg.MulAddTB(products, differences, differences.View(0, 0, n, differences.Cols))
	}
	energies, vectors := findPrincipal(products.View(0, 0, n, n).Clone(), planeEnergy*float64(n*len(sites)))
	linalg.Scale(vectors.Data, math.Sqrt(float64(n)), vectors.Data)
	rest := linalg.NewMat[float64](len(c.fit.changes), n)
	linalg.Convert(rest.Data, products.Data[n*n:])
	ofExposures = linalg.Heap.MulTB(rest, vectors)
	for e := range ofExposures.Rows {
		linalg.Div(ofExposures.Row(e), ofExposures.Row(e), energies)
	}
	for _, energy := range energies {
		scales = append(scales, math.Sqrt(energy/energies[0]))
	}
	return vectors, ofExposures, scales
}

// expandModes returns each mode's atoms for each orthonormal function of position: (function, mode) × samples.
func (c *changeCompression) expandModes(ctx context.Context, ofSamples, orthonormal linalg.Mat[float64], sites []basis.Point) forward.Matrix {
	length, batchSize := len(c.knotsNM)*c.planeLen(), changeTuning.siteRows
	regression, weights := linalg.ToFloat32(ofSamples), linalg.ToFloat32(orthonormal)
	linalg.Scale(weights.Data, 1/float32(len(sites)*len(c.samples)), weights.Data)
	differences, modes := linalg.NewMat[float32](len(c.samples), length), linalg.NewMat[float32](batchSize, regression.Rows*length)
	expansion := linalg.NewMat[float32](weights.Cols, modes.Cols)
	for first := 0; first < len(sites) && ctx.Err() == nil; first += batchSize {
		for i, site := range sites[first:][:batchSize] {
			c.computeDifferences(differences, c.samples, site, c.knotsNM)
			linalg.Mul(linalg.AsMat(modes.Row(i), regression.Rows, length), regression, differences)
		}
		forward.Multiply(c.problem.Threads, linalg.MulAddTA, expansion, weights.View(first, 0, batchSize, weights.Cols), modes)
	}
	return expansion
}

// appendChanges adds the terms of a series to a model whose first atom is the mean PSF.
func (c *compression) appendChanges(ctx context.Context) error {
	cc, field, mean := c.newChangeCompression(), c.params.Field, c.params.Atoms.Row(0)
	energy, sites := float64(linalg.Dot(mean, mean)), field.GridPoints(changeTuning.siteRows)
	ofSamples, ofExposures, scales := cc.findModes(energy / float64(len(c.knotsNM)))
	harmonicCount := min(field.Len(), changeTuning.maxHarmonics)
	orthonormal, toHarmonics, err := orthonormalise(field.At(sites).View(0, 0, len(sites), harmonicCount))
	if err != nil {
		return err
	}
	expansion := cc.expandModes(ctx, ofSamples, orthonormal, sites)
	if err := ctx.Err(); err != nil {
		return err
	}
	constant := basis.Exposures{Scales: scales, Coefficients: slices.Collect(slices.Chunk(ofExposures.Data, len(scales)))}
	constant.ErrorFactors = cc.computeErrorFactors(ofSamples)
	c.params.Terms = []basis.Named{{Name: basis.ExposureTerm, Basis: &constant}}
	images := slices.Clone(expansion.Row(0)) // by function: each mode, and then each (mode, pattern)
	if harmonicCount > 1 {
		rest := expansion.View(1, 0, harmonicCount-1, expansion.Cols)
		_, vectors := findPrincipal(linalg.Heap.MulTB(rest, rest), energy)
		varying, patterns := constant, *field
		patterns.Weights = linalg.Heap.Mul(linalg.Heap.Mul(vectors, toHarmonics.View(1, 0, harmonicCount-1, harmonicCount)), field.Weights.View(0, 0, harmonicCount, field.Weights.Cols))
		varying.Patterns = &patterns
		c.params.Terms = append(c.params.Terms, basis.Named{Name: basis.ExposureFieldTerm, Basis: &varying})
		for r := range scales {
			images = append(images, linalg.Heap.Mul(linalg.ToFloat32(vectors), rest.View(0, r*len(mean), rest.Rows, len(mean))).Data...)
		}
	}
	c.appendComponents(linalg.AsMat(images, len(images)/len(mean), len(mean)), scales, energy)
	return nil
}

// appendComponents adds an atom, the mean plus a principal image, for as many as the images of the terms' functions need.
func (c *compression) appendComponents(images forward.Matrix, scales []float64, energy float64) {
	gram := linalg.NewMat[float32](images.Rows, images.Rows)
	linalg.MulTB(gram, images, images)
	_, vectors := findPrincipal(gram, energy)
	old, atoms := c.params.Alpha, linalg.Heap.Mul(linalg.ToFloat32(vectors), images)
	alpha := linalg.NewMat[float64](old.Rows+vectors.Rows, old.Cols+images.Rows)
	linalg.Copy(alpha.View(0, 0, old.Rows, old.Cols), old)
	divisors := slices.Clone(scales) // the functions include them, and the images do not
	for _, scale := range scales {
		divisors = append(divisors, slices.Repeat([]float64{scale}, images.Rows/len(scales)-1)...)
	}
	for i := range vectors.Rows {
		linalg.Add(atoms.Row(i), atoms.Row(i), c.params.Atoms.Row(0))
		linalg.Div(alpha.Row(old.Rows + i)[old.Cols:], vectors.Row(i), divisors)
		linalg.Sub(alpha.Row(0), alpha.Row(0), alpha.Row(old.Rows+i))
	}
	c.params.Alpha, c.params.Atoms = alpha, linalg.AsMat(slices.Concat(c.params.Atoms.Data, atoms.Data), alpha.Rows, images.Cols)
}

// Modes returns the changes of a series' exposures: the jitter's covariance, and the Zernike terms.
func (s *Solution) Modes() (modes []model.Mode) {
	for i, term := range changingTerms {
		mode := model.Mode{Name: fmt.Sprint("Z", noll(term)), Unit: "nm rms"}
		if i < jitterTermCount {
			mode = model.Mode{Name: [...]string{"jitter (xx+yy)/2", "jitter (xx-yy)/2", "jitter xy"}[i], Unit: "pixels²"}
		}
		for _, c := range s.fit.changes {
			mode.Coefficients = append(mode.Coefficients, c[i])
		}
		modes = append(modes, mode)
	}
	return modes
}
