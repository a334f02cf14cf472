package fit

import (
	"context"
	"fmt"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/likelihood"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/proximal"
	"github.com/lambdarca/lrca/internal/spectral"
)

// finishProximal fits the PSF anew by Algorithm 1 of λ-RCA. It passes on the stars' weights, fluxes and centres,
// the noise, the instrument and the basis, but neither the PSF in it.Theta nor the priors of it.Terms.
func finishProximal(ctx context.Context, p *problem, it iterate, path spectral.Settings) (*model.Params, *model.Record, error) {
	state, functionCount := it.State, countFunctions(it.Terms)
	if it.Instrument.Grid.Refracts() || it.Instrument.RefractsByExposure { // with free centres, a shift of the PSF with colour is degenerate with refraction
		state = state.FixCentres()
	}
	quadratic, err := likelihood.Linearise(ctx, p.data, state, functionCount)
	if err != nil {
		return nil, nil, err
	}
	grid, atomCount := it.Instrument.Grid, it.order.planes
	psf, err := proximal.Solve(ctx, proximal.Problem{
		Quadratic: quadratic, Gram: quadratic.Statistics.Gram.View(0, 0, functionCount, functionCount), PriorMean: it.PriorMean,
		Size: grid.Size, AtomCount: atomCount, FWHMSamples: p.data.FWHMPx / grid.StepPx, Path: path, Rank: p.Rank, Threads: p.Threads,
		Progress: func(done, total int) { p.report(it.State, "proximal steps", done, total) },
	})
	if err != nil {
		return nil, nil, fmt.Errorf("the proximal solver: %w", err)
	}
	c := p.newCompressor(it)
	projection, err := c.ProjectPlanes(atomCount, psf.Planes)
	if err != nil {
		return nil, nil, err
	}
	blend := forward.NewBasisImages(linalg.Heap, 0, psf.Count, atomCount, grid.Size)
	for j := range psf.Count {
		linalg.Mul(blend.Images.View(j*atomCount, 0, atomCount, blend.Images.Cols), linalg.ToFloat32(projection), psf.Images.View(j*psf.Planes, 0, psf.Planes, psf.Images.Cols))
	}
	return p.buildModel(it, c.Decompose(append([]forward.BasisImages{blend}, it.PriorMean...)...), path)
}
