package deblend

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// skyTermCount counts the sky's level and its slopes along x and y.
const skyTermCount = 3

// component is a source with its images.
type component struct {
	Source
	images   matrix     // the PSF, and its derivatives by x and y
	drawnAt  [2]float64 // the position of images
	coverage float32    // the fraction of the stamp within the PSF's reach
}

// scene is the state of the fit of one stamp.
type scene struct {
	solver *Solver
	Stamp
	w          *linalg.Workspace
	components []component
	isFixed    bool // the sources keep their positions, and have no derivatives
	sky        [skyTermCount]float64
	peak       float64 // of the PSF
	pedestal   float32 // of the PSF, which is taken off its images
	wingLevel  float64 // as in Result
	peakPower  float64 // as in Result
	fluxSigma  float64 // of the fluxes' prior
	scatter    float64 // of the filtered residual, in units of its nominal noise; at least 1
	// light is that of all sources, and neighbourLight that of all but the star.
	light, neighbourLight []float32
	// excessVariance is what the neighbours add to a pixel's variance, and weight is the inverse of the total.
	excessVariance, weight []float32
	residual               []float32
	// visible is 1 at the filter's nodes where enough of a source would be seen, and otherwise 0.
	// snr is the filtered residual, and inverseNoise the factor that normalises it. They are empty until needed, and snr after evaluate.
	visible, snr, inverseNoise matrix
}

func newScene(w *linalg.Workspace, s *Solver, stamp Stamp, start []Source, isFixed bool) *scene {
	n := s.nx * s.ny
	c := &scene{
		solver: s, Stamp: stamp, w: w, isFixed: isFixed, scatter: 1,
		light: w.Slice[float32](n), neighbourLight: w.Slice[float32](n),
		excessVariance: w.Slice[float32](n), weight: w.Slice[float32](n), residual: w.Slice[float32](n),
	}
	pedestal, wingLevel := s.measurePedestal(stamp.PSF)
	c.wingLevel = wingLevel
	if stamp.PinsSky {
		c.pedestal = float32(pedestal)
	}
	for _, source := range start {
		c.addSource(source)
	}
	_, peak := linalg.Bounds(c.components[0].images.Row(0))
	_, brightest := linalg.Bounds(stamp.Pixels)
	c.peak = float64(peak)
	c.fluxSigma = tuning.fluxPriorScale * max(float64(brightest), math.Sqrt(stamp.Noise.Sky)) / c.peak
	return c
}

// measurePedestal returns the constant that the PSF has beyond wings that fall as a power of the radius, from its means on two rings.
// It also returns those wings at the outer ring, or +Inf if the stamp is too small to show them.
func (s *Solver) measurePedestal(psf matrix) (pedestal, wingLevel float64) {
	if s.rings[0] == nil {
		return 0, math.Inf(1)
	}
	inner, outer := float64(linalg.Dot(s.rings[0], psf.Data)), float64(linalg.Dot(s.rings[1], psf.Data))
	wingLevel = max(inner-outer, 0) / (math.Pow(tuning.innerRing, -tuning.wingIndex) - 1)
	return outer - wingLevel, wingLevel
}

func (c *scene) addSource(source Source) {
	imageCount := 3
	if c.isFixed {
		imageCount = 1
	}
	c.components = append(c.components, component{Source: source, images: c.w.Mat[float32](imageCount, c.solver.nx*c.solver.ny)})
	c.draw(&c.components[len(c.components)-1])
}

// draw evaluates a component's images at its position. They are 0 beyond reachPx, where the Fourier series repeats.
func (c *scene) draw(p *component) {
	getImage := func(i int) matrix { return linalg.AsMat(p.images.Row(i), c.solver.ny, c.solver.nx) }
	p.drawnAt = p.Position
	c.solver.sampler.SetCentre(p.Position[0], p.Position[1])
	if c.isFixed {
		c.solver.sampler.Apply(getImage(0), c.PSF)
	} else {
		c.solver.sampler.ApplyWithDerivatives(getImage(0), getImage(1), getImage(2), c.PSF)
	}
	linalg.AddScalar(p.images.Row(0), -c.pedestal, p.images.Row(0))
	reachPx := c.solver.reachPx
	if p == &c.components[0] {
		reachPx = c.solver.starReachPx
	}
	findRange := func(position float64, n int) (first, end int) {
		centre := position + float64(n/2)
		return min(max(int(math.Ceil(centre-reachPx)), 0), n), min(max(int(math.Floor(centre+reachPx))+1, 0), n)
	}
	left, right := findRange(p.Position[0], c.solver.nx)
	top, bottom := findRange(p.Position[1], c.solver.ny)
	p.coverage = float32((right-left)*(bottom-top)) / float32(c.solver.nx*c.solver.ny)
	for i := range p.images.Rows {
		image := getImage(i)
		clear(image.Data[:top*c.solver.nx])
		clear(image.Data[bottom*c.solver.nx:])
		if top < bottom { // the end of one row and the start of the next are adjacent
			clear(image.Row(top)[:left])
			for y := top + 1; y < bottom; y++ {
				clear(image.Data[(y-1)*c.solver.nx+right : y*c.solver.nx+left])
			}
			clear(image.Row(bottom - 1)[right:])
		}
	}
}

// evaluate stores the light, the weights and the residual at the present parameters.
func (c *scene) evaluate() {
	clear(c.light)
	clear(c.neighbourLight)
	c.peakPower, c.snr = 0, matrix{}
	for j := range c.components {
		p, sum := &c.components[j], c.neighbourLight
		if square(p.Position[0]-p.drawnAt[0])+square(p.Position[1]-p.drawnAt[1]) > square(tuning.linearStepFWHM*c.solver.fwhmPx) {
			c.draw(p)
		}
		if j == 0 {
			sum = c.light
		} else {
			c.peakPower += square(p.Flux*c.peak) * float64(p.coverage)
		}
		linalg.Axpy(sum, float32(p.Flux), p.images.Row(0))
		for axis, position := range p.Position {
			if position != p.drawnAt[axis] {
				linalg.Axpy(sum, float32(p.Flux*(position-p.drawnAt[axis])), p.images.Row(1+axis))
			}
		}
	}
	c.Noise.computeVariance(c.excessVariance, c.neighbourLight, c.residual, c.Noise.Neighbour, c.Noise.Wing*c.peakPower)
	c.Noise.computeVariance(c.weight, c.light, c.residual, c.Noise.Core, c.Noise.Wing*square(c.components[0].Flux*c.peak))
	linalg.Add(c.weight, c.weight, c.excessVariance)
	c.invertVariance(c.weight)
	linalg.Add(c.light, c.light, c.neighbourLight)
	linalg.Sub(c.residual, c.Pixels, c.light)
	for t, value := range c.sky {
		linalg.Axpy(c.residual, float32(-value), c.solver.skyImages.Row(t))
	}
}

// computeVariance stores Photon·L + core·L² + constant for the light L. It overwrites positive.
func (n Noise) computeVariance(dst, light, positive []float32, core, constant float64) {
	linalg.Clamp(positive, light, 0, math.MaxFloat32)
	linalg.Scale(dst, float32(core), positive)
	linalg.AddScalar(dst, float32(n.Photon), dst)
	linalg.Prod(dst, dst, positive)
	linalg.AddScalar(dst, float32(constant), dst)
}

// invertVariance replaces v by 1/(Sky/w + v) = w/(Sky + v·w), which is 0 where the sky's weight w is.
func (c *scene) invertVariance(v []float32) {
	linalg.Prod(v, v, c.Weight)
	linalg.AddScalar(v, float32(c.Noise.Sky), v)
	linalg.Div(v, c.Weight, v)
}

// subtractNeighbours writes the result to the stamp.
func (c *scene) subtractNeighbours() {
	for i, isUnexplained := range c.findUnexplained() {
		if isUnexplained && (c.Mask != nil && c.Mask[i] || 2*c.neighbourLight[i] > c.light[i] && c.light[i]*c.light[i]*c.weight[i] > 1) {
			c.Weight[i] = 0
		}
	}
	linalg.Sub(c.Pixels, c.Pixels, c.neighbourLight)
	for t := range skyTermCount {
		if t > 0 || c.PinsSky {
			linalg.Axpy(c.Pixels, float32(-c.sky[t]), c.solver.skyImages.Row(t))
		}
	}
}
