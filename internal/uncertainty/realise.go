package uncertainty

import (
	"math/rand/v2"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/polar"
	"github.com/lambdarca/lrca/internal/spectral"
)

// Realise returns the parameters of one draw from a model's posterior, or [ErrNoPosterior]. The errors are added to
// the planes of the transport path, so the result is a blend of signed atoms. It has no posterior of its own.
func Realise(psf *model.Model, seed uint64) (*model.Params, error) {
	p := *psf.Params()
	posterior, err := decode(&p)
	if err != nil {
		return nil, err
	}
	planes, ownCount := psf.Planes()
	planeCount := countPlanes(psf, posterior)
	// There is one image for each basis function.
	images := linalg.Heap.MulTA(linalg.ToFloat32(p.Alpha), resampleImages(planes, ownCount, planeCount, p.Grid.Size))
	mean := slices.Clone(images.Row(0))
	for i := range posterior.Blocks {
		b := &posterior.Blocks[i]
		drawn := drawBlock(b, newRandom(seed, b.Stream()))
		linalg.MulAddTA(images, b.Spatial.Expand[float32](), resampleImages(drawn, b.Planes, planeCount, p.Grid.Size))
	}
	if p.Path.Name != spectral.None {
		p.Path = spectral.Settings{Name: spectral.Dilation}
	}
	p.Terms, p.Posterior = slices.Clone(p.Terms), nil
	for i, term := range p.Terms {
		p.Terms[i].Basis = perturbBasis(term.Basis, posterior, seed)
	}
	appendTerm := func(term basis.Named, added matrix) {
		p.Terms = append(p.Terms, term)
		images = linalg.AsMat(slices.Concat(images.Data, added.Data), images.Rows+added.Rows, images.Cols)
	}
	if u := posterior.Unresolved; u != nil {
		appendTerm(drawUnresolved(posterior, p.Field, seed), expandUnresolved(u, planeCount, p.Grid.Size))
	}
	if s := posterior.ShortRange; s != nil {
		appendTerm(drawShortRange(s, seed), expandImages(&s.Blurs, planeCount, p.Grid.Size))
	}
	p.Atoms, p.Alpha = buildAtoms(images, mean, planeCount)
	return &p, nil
}

// drawBlock returns a random image for each spatial mode.
func drawBlock(b *covariance.Block, random *rand.Rand) matrix {
	count := b.Spatial.Rows()
	if len(b.Orders) == 0 {
		z := drawNormal[float32](random, count, b.Images.Rows())
		return linalg.Heap.Mul(z, b.Images.Expand[float32]())
	}
	coefficients := b.Shape(count).New()
	for m, o := range b.Orders {
		deviations, factor := b.ComputeVariances(m), o.Factor.Expand[float32]()
		linalg.Sqrt(deviations.Data, deviations.Data)
		for phase := range slices.Chunk(coefficients.Orders[m].Data, count*factor.Cols) {
			z := drawNormal[float32](random, count, factor.Rows)
			linalg.Prod(z.Data, z.Data, deviations.Data)
			linalg.Convert(phase, linalg.Heap.Mul(z, factor).Data)
		}
	}
	images := linalg.NewMat[float32](count*b.Planes, b.Size*b.Size)
	polar.NewGrid(coefficients.Shape, b.Size, 1).Sample(images, coefficients)
	return linalg.AsMat(images.Data, count, b.Planes*images.Cols)
}

// buildAtoms overwrites the images of the basis functions with atoms of unit flux, and returns them with their
// coefficients, which sum to 1. The flux that the errors have added is taken back in proportion to the mean PSF.
func buildAtoms(images matrix, mean []float32, planeCount int) (matrix, linalg.Mat[float64]) {
	alpha, planeLen := linalg.NewMat[float64](images.Rows, images.Rows), images.Cols/planeCount
	for j := range images.Rows {
		if j > 0 {
			linalg.Add(images.Row(j), images.Row(j), images.Row(0))
			alpha.Set(0, j, -1)
		}
		alpha.Set(j, j, 1)
		for first := 0; first < images.Cols; first += planeLen {
			plane := images.Row(j)[first:][:planeLen]
			linalg.Axpy(plane, 1-linalg.Sum(plane), mean[first:][:planeLen])
		}
	}
	return images, alpha
}
