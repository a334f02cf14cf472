// Package uncertainty turns a model's posterior into the errors of a drawn PSF's moments, and into realisations of the model.
package uncertainty

import (
	"errors"
	"slices"
	"sync"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/moments"
	"github.com/lambdarca/lrca/internal/spectral"
)

type matrix = forward.Matrix

// momentCount is that of Cxx, Cxy and Cyy.
const momentCount = len(moments.Covariance{})

// params holds the tuned constants of the propagation.
var params = struct {
	reachSigma      float64 // of the moments' weight; it is below 1% of its peak beyond
	wavelengthNodes int     // interpolate the response across the band, over which it is smooth
	maxPlans        int     // bounds the memory of the cached operators
}{reachSigma: 4, wavelengthNodes: 7, maxPlans: 256}

// ErrNoPosterior marks a model without a posterior.
var ErrNoPosterior = errors.New("the model has no posterior, as in a file of format 1 or a realisation; fit the stars again to get one")

// Propagator carries a posterior to adaptive moments, to first order. It is safe for concurrent use.
type Propagator struct {
	psf        *model.Model
	posterior  *covariance.Posterior
	planes     int // the most of any image
	nodesNM    []float64
	blocks     []block
	deviations *basis.ShortRange // of the short-range error, or nil

	mutex sync.Mutex
	plans map[planKey]*plan
	cores map[int]*core // by side
}

// block is a covariance.Block, expanded.
type block struct {
	*covariance.Block
	spatial matrix
	factors []matrix // by order
	// variances has a row for each spatial mode, and a column for each (order, phase, image).
	variances matrix
}

// decode returns a model's posterior.
func decode(p *model.Params) (*covariance.Posterior, error) {
	if p.Posterior == nil {
		return nil, ErrNoPosterior
	}
	posterior, err := p.Posterior.Decode()
	if err != nil {
		return nil, err
	}
	return posterior, posterior.Check(p.Grid.Size, p.Alpha.Cols, p.Terms)
}

// NewPropagator returns a model's propagator. Without a posterior, its covariances are NaN.
func NewPropagator(psf *model.Model) (*Propagator, error) {
	posterior, err := decode(psf.Params())
	if errors.Is(err, ErrNoPosterior) {
		return &Propagator{psf: psf}, nil
	}
	if err != nil {
		return nil, err
	}
	return NewPropagatorFor(psf, posterior), nil
}

// NewPropagatorFor returns the propagator of a posterior that suits a model, in place of its own.
func NewPropagatorFor(psf *model.Model, posterior *covariance.Posterior) *Propagator {
	p := &Propagator{psf: psf, posterior: posterior, planes: countPlanes(psf, posterior), plans: map[planKey]*plan{}, cores: map[int]*core{}}
	if posterior.ShortRange != nil {
		p.deviations = expandDeviations(posterior.ShortRange)
	}
	for i := range posterior.Blocks {
		p.blocks = append(p.blocks, expandBlock(&posterior.Blocks[i]))
	}
	band, nodeCount := psf.Params().Band, 1
	if psf.Chromatic() {
		nodeCount = max(params.wavelengthNodes, p.planes+1)
	}
	for _, t := range spectral.Knots(nodeCount) {
		p.nodesNM = append(p.nodesNM, band.WavelengthNM(t))
	}
	return p
}

func countPlanes(psf *model.Model, posterior *covariance.Posterior) int {
	_, count := psf.Planes()
	for _, b := range posterior.Blocks {
		count = max(count, b.Planes)
	}
	if posterior.ShortRange != nil {
		count = max(count, posterior.ShortRange.Blurs.Planes)
	}
	if posterior.Unresolved != nil {
		count = max(count, posterior.Unresolved.Blurs.Planes)
	}
	return count
}

// response is the derivative of three moments by a posterior's random numbers, through one drawn PSF.
type response struct {
	// For each block, the value of each spatial mode, and the moments' derivatives by the coefficient of each image.
	spatial [][]float32
	byImage []matrix
	byNoise []noiseResponse
}

// respond returns the response of an image's moments through one of its sources.
func (p *Propagator) respond(t Source, gradient *moments.Gradient) response {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	plan := p.findPlan(t.Target, gradient.Shape, t.ToImage)
	byPlane := plan.pullBack(w, gradient, t.ToImage, p.interpolateSpectrum(t.Target, t.Weight), p.planes)
	byRing, values := w.MulTB(byPlane, plan.rings), p.psf.Params().EvaluateFunctions(t.Covariates)
	functions := w.Mat[float32](1, len(values))
	linalg.Convert(functions.Data, values)
	byPlane = linalg.AsMat(byPlane.Data, momentCount, p.planes*byPlane.Cols)
	var r response
	for i := range p.blocks {
		b := &p.blocks[i]
		r.spatial = append(r.spatial, linalg.Heap.MulTB(functions, b.spatial).Data)
		if len(b.Orders) > 0 {
			r.byImage = append(r.byImage, plan.respondByOrder(w, b, byRing))
			continue
		}
		r.byImage = append(r.byImage, linalg.Heap.MulTB(byPlane, plan.images[i]))
	}
	if plan.terms.Rows > 0 {
		r.byNoise = p.respondToNoise(t.Covariates, w.MulTB(byPlane, plan.terms))
	}
	r.byNoise = slices.Concat(r.byNoise, p.respondToUnresolved(t.Exposure, byPlane, plan.core), p.respondToShortRange(t.Covariates, byPlane, plan.core))
	return r
}

// interpolateSpectrum returns the weights of nodesNM that stand for a target's spectrum. They sum to total.
func (p *Propagator) interpolateSpectrum(t model.Target, total float64) matrix {
	n, band := len(p.nodesNM), p.psf.Params().Band
	if n == 1 {
		return linalg.AsMat([]float32{float32(total)}, 1, 1)
	}
	sums, weights, knots := linalg.NewMat[float64](1, n), make([]float64, n), spectral.Knots(n)
	for v, photons := range t.Shares {
		spectral.Lagrange(weights, knots, linalg.ClampScalar(band.T(t.WavelengthNM[v]), 0, 1))
		linalg.Axpy(sums.Data, float64(photons), weights)
	}
	linalg.Scale(sums.Data, total/linalg.Sum(sums.Data), sums.Data)
	return linalg.ToFloat32(sums)
}

// computeCovariance returns that of the moments of an image, from the response through each of the PSFs that it sums.
func (p *Propagator) computeCovariance(responses []response) (c moments.Covariance) {
	for i, b := range p.blocks {
		for _, r := range responses {
			w := linalg.AcquireWorkspace()
			// Σ_i v_i·v'_i·variance_ik is the covariance of image k's coefficient between two PSFs.
			products, partners := w.Mat[float32](len(responses), b.spatial.Rows), w.Mat[float32](momentCount, b.variances.Cols)
			for other := range responses {
				linalg.Prod(products.Row(other), r.spatial[i], responses[other].spatial[i])
			}
			covariances := w.Mul(products, b.variances)
			partners.Zero()
			for row := range len(responses) * momentCount {
				other, moment := row/momentCount, row%momentCount
				linalg.ProdAdd(partners.Row(moment), covariances.Row(other), responses[other].byImage[i].Row(moment))
			}
			addProducts(&c, r.byImage[i], partners)
			w.Release()
		}
	}
	for _, total := range sumNoise(responses) {
		addProducts(&c, total.derivatives, total.derivatives)
	}
	return c
}

// addProducts adds a·bᵀ.
func addProducts(c *moments.Covariance, a, b matrix) {
	for i := range c {
		for j := range c {
			c[i][j] += float64(linalg.Dot(a.Row(i), b.Row(j)))
		}
	}
}
