package sim

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/lambdarca/lrca/internal/parallel"
)

// Telescope is one realisation of a Setup. It is safe for concurrent use.
type Telescope struct {
	setup        Setup
	wavelengthNM []float64
	terms        []smoothField
	width        int // of the frame, in samples
	light        light
	responses    []response // one per node
	plane        *focalPlane
	exposure     int       // of a series, or 0
	jitter       linearMap // takes a unit Gaussian to the jitter; zero for none
}

// The purposes that each have a random stream of their own.
const (
	opticsStream = iota
	layoutStream
	starStream
	targetStream // and the next two, one for each Kind
	chipStream   = iota + 2
	coaddStream
	turbulenceStream
	exposureStream
)

func (t *Telescope) random(purpose, index int) *rand.Rand {
	// The first values of nearby PCG seeds are correlated, so they only seed the stream.
	stream := uint64(purpose)<<32 | uint64(index)
	if purpose == starStream || purpose >= turbulenceStream {
		stream |= uint64(t.exposure) << 40
	}
	seeds := rand.NewPCG(t.setup.Seed, stream)
	return rand.New(rand.NewPCG(seeds.Uint64(), seeds.Uint64()))
}

// New draws the instrument's aberrations or seeing from the seed.
func New(s Setup) (*Telescope, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	t := &Telescope{setup: s, wavelengthNM: s.Band.WavelengthNM()}
	// The frame is periodic, so its period must leave the next image well outside a stamp.
	period := 1.8 * float64(max(s.StampSize, TruthSize/TruthOversample))
	step := s.Seeing.FWHMArcsec / s.Detector.PixelScaleArcsec / samplesPerFWHM
	if step == 0 {
		step = nyquistPerNM(&s) * s.Band.MinNM
	}
	t.width = max(96, 32*int(math.Ceil(period/step/32)))
	if s.Pupil.Samples > 0 {
		t.width = 2 * s.Pupil.Samples
	}
	if t.width > maxFrameWidth {
		return nil, fmt.Errorf("stamps of %d pixels are too wide for a PSF this narrow: use smaller ones", s.StampSize)
	}
	var err error
	t.plane, err = newFocalPlane(&s, t.random(chipStream, 0))
	if err != nil {
		return nil, err
	}
	if s.Seeing.FWHMArcsec > 0 {
		t.light = newAtmosphere(t, t.width)
	} else {
		t.terms = s.Aberrations.coefficients(t.random(opticsStream, 0))
		t.light = newDiffraction(&s, t.terms, t.width/2)
	}
	t.tabulateResponses()
	return t, nil
}

func (t *Telescope) tabulateResponses() {
	t.responses = make([]response, len(t.wavelengthNM))
	parallel.For(t.setup.Threads, len(t.responses), func(_, node int) {
		t.responses[node] = newResponse(t.light.computePlacement(t.wavelengthNM[node]), t.width, t.setup.Detector.BlurPixels)
	})
}

// Setup returns the telescope's description.
func (t *Telescope) Setup() Setup { return t.setup }

// WavelengthNM returns the nodes of the true spectra, and of the targets'. Do not change them.
func (t *Telescope) WavelengthNM() []float64 { return t.wavelengthNM }

// Mask returns the n×n pupil that the light went through, or nil under seeing. Do not change it.
func (t *Telescope) Mask() (amplitude []float32, n int) {
	if d, ok := t.light.(*diffraction); ok {
		return d.mask, d.n
	}
	return nil, 0
}

// WavefrontNM returns the Zernike coefficients at a position on the first chip, from FirstNoll on, without its height.
// The image is |FT(A·exp(2πi W/λ))|² with the kernel exp(−2πi u·x).
func (t *Telescope) WavefrontNM(x, y float64) []float64 {
	coefficients, at := make([]float64, len(t.terms)), t.plane.locate(0, x, y)
	for i := range t.terms {
		coefficients[i] = t.terms[i].at(at.u, at.v)
	}
	return coefficients
}
