package diag

import (
	"cmp"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/deblend"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/star"
)

// deblendNoise holds the errors that the model is assumed to have while the neighbours are fitted: 2% of a pixel, and 0.03% of the peak.
var deblendNoise = deblend.Noise{Core: 0.02 * 0.02, Neighbour: 0.02 * 0.02, Wing: 3e-4 * 3e-4}

// subtractNeighbours returns c.star less its neighbours, which are fitted with the model at c.target as a fit does.
// Those that the fit recorded keep their positions.
func (c *comparison) subtractNeighbours() (*star.Star, error) {
	s, nx, ny := c.star, c.diagnosis.set.Nx, c.diagnosis.set.Ny
	w := linalg.AcquireWorkspace()
	defer w.Release()
	psf, grid, err := c.model.Transform(w, c.getGrid(), c.target)
	if err != nil {
		return nil, err
	}
	// The stamp is in units of sigma, which keeps any unit of flux within float32.
	sigma := deblend.EstimateNoise(s.MaskedStamp(), nx)
	if !(sigma > 0) {
		return s, nil
	}
	nominal := slices.Clone(s.Weight)
	if nominal == nil {
		nominal = slices.Repeat([]float32{1}, nx*ny)
	}
	typicalWeight := float32(1 / math.Pow(cmp.Or(s.Sigma, sigma), 2))
	if s.Weight != nil {
		_, typicalWeight = linalg.Bounds(nominal)
		linalg.Scale(nominal, 1/typicalWeight, nominal)
	}
	chip := c.diagnosis.set.Chip(s.Chip)
	stamp := deblend.Stamp{Pixels: make([]float32, nx*ny), Weight: slices.Clone(nominal), Mask: s.Mask, PSF: psf, Noise: deblendNoise}
	for i, pixel := range s.Stamp {
		stamp.Pixels[i] = pixel / float32(sigma)
		if star.Masked(pixel) || chip.Saturation > 0 && float64(pixel) >= chip.Saturation {
			stamp.Pixels[i], stamp.Weight[i] = 0, 0
		}
	}
	stamp.Noise.Sky = 1
	stamp.Noise.Photon = c.diagnosis.Noise.PhotonScale * getInverseGain(c) / sigma
	var subtracted deblend.Result
	solver, centre := c.getDeblender(grid), [2]float64{c.target.OffsetX, c.target.OffsetY}
	if c.record != nil && c.record.Blend != nil && c.target.Flux > 0 {
		flux := c.target.Flux / sigma
		sources := []deblend.Source{{Position: centre, Flux: flux}}
		for _, n := range c.record.Blend.Neighbours {
			position := [2]float64{star.Phase(s.X) + float64(n.OffsetX), star.Phase(s.Y) + float64(n.OffsetY)}
			sources = append(sources, deblend.Source{Position: position, Flux: flux * float64(n.FluxRatio)})
		}
		subtracted = solver.SubtractFixed(stamp, sources)
	} else {
		subtracted = solver.Subtract(stamp, solver.ListSources(centre, s.Neighbours))
	}

	result := *s
	result.Stamp, result.Weight, result.Mask = stamp.Pixels, stamp.Weight, nil
	for i, weight := range stamp.Weight {
		result.Stamp[i] *= float32(sigma)
		if weight == 0 {
			result.Stamp[i] = masked
			continue
		}
		light := float64(subtracted.Light[i])
		neighbourVariance := float32(sigma * sigma * light * (stamp.Noise.Photon + stamp.Noise.Neighbour*light))
		result.Weight[i] = 1 / (1/(nominal[i]*typicalWeight) + neighbourVariance)
	}
	return &result, nil
}

// getDeblender returns the solver for a grid, which it builds on first use.
func (c *comparison) getDeblender(grid forward.FourierGrid) *deblend.Solver {
	if c.deblenders[grid] == nil {
		c.deblenders[grid] = deblend.NewSolver(grid, c.diagnosis.set.Nx, c.diagnosis.set.Ny, c.getTypicalShape().FWHM())
	}
	return c.deblenders[grid]
}
