// Package modeltest makes a small model whose PSF is known in closed form.
package modeltest

import (
	"math"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/spectral"
)

// blobs holds the x, y, σx and σy of each component's blue and red atom, in frame steps.
var blobs = [][2][4]float64{
	{{0, 0, 1.9, 1.7}, {0, 0, 1.7, 1.6}},
	{{2, 1, 1.8, 2.4}, {1.5, 1, 1.7, 2.1}},
	{{-1, 2.5, 2.5, 1.8}, {-1, 2, 2.2, 1.8}},
}

func gaussian(b [4]float64, x, y float64) float64 {
	u, v := (x-b[0])/b[2], (y-b[1])/b[3]
	return math.Exp(-(u*u+v*v)/2) / (2 * math.Pi * b[2] * b[3])
}

// Params returns a lopsided mixture of Gaussians that varies over a field of
// 1000×1000 pixels and a band of 500 to 900 nm, seen by an ideal pixel.
func Params() *model.Params {
	const size = 32
	p := &model.Params{
		Grid:  forward.ModelGrid{Size: size, StepPx: 0.5, ReferenceNM: 700, Exponent: 1, RefractionPx: [2]float64{0.2, -0.1}},
		Band:  spectral.Band{MinNM: 500, MaxNM: 900, Warp: 1},
		Path:  spectral.Settings{Name: spectral.Dilation},
		Atoms: linalg.NewMat[float32](len(blobs), 2*size*size),
		Field: basis.NewHarmonics([]basis.Point{{1, 1}, {1000, 1}, {1, 1000}, {1000, 1000}}, 3),
		Alpha: linalg.AsMat([]float64{0.6, -0.08, 0.02, 0.25, 0.05, 0.04, 0.15, 0.03, -0.06}, 3, 3),
	}
	for i, atoms := range blobs {
		for at := range p.Atoms.Cols {
			x, y := p.Grid.Coordinate(at%size), p.Grid.Coordinate(at/size%size)
			p.Atoms.Set(i, at, float32(gaussian(atoms[at/(size*size)], x, y)))
		}
	}
	return p
}

// Brightness returns the PSF of Params before the pixel, per squared pixel, at a
// field position and a wavelength, as a function of the distance from its centre.
func Brightness(p *model.Params, at basis.Point, wavelengthNM float64) func(x, y float64) float64 {
	harmonics := p.Field.At([]basis.Point{at}).Row(0)
	step, red, dispersion := 0.5*wavelengthNM/700, (wavelengthNM-500)/400, 700*700/(wavelengthNM*wavelengthNM)-1
	return func(x, y float64) (sum float64) {
		x, y = (x-0.2*dispersion)/step, (y+0.1*dispersion)/step
		for i, atoms := range blobs {
			sum += linalg.Dot(p.Alpha.Row(i), harmonics) * ((1-red)*gaussian(atoms[0], x, y) + red*gaussian(atoms[1], x, y))
		}
		return sum / (step * step)
	}
}

// FluxSlope is a basis of one function, Scale · flux.
type FluxSlope struct{ Scale float64 }

// Len returns 1.
func (*FluxSlope) Len() int { return 1 }

// Evaluate stores Scale · flux.
func (b *FluxSlope) Evaluate(dst []float64, c basis.Covariates) { dst[0] = b.Scale * c.Flux }

// ParamsWithTerm is Params with a term that moves a weight equal to the flux from the first component to the second.
func ParamsWithTerm(scale float64) *model.Params {
	p := Params()
	alpha := linalg.AsMat([]float64{3: -1 / scale, 7: 1 / scale, 11: 0}, 3, 4)
	linalg.Copy(alpha.View(0, 0, 3, 3), p.Alpha)
	p.Alpha, p.Terms = alpha, []basis.Named{{Name: "slope", Basis: &FluxSlope{scale}}}
	return p
}
