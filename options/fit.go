// Package options declares every option of lrca once, with its range and its default.
//
// A field's json tag is its Python keyword and, with - for _, its command-line flag.
// Its help tag documents it for all three. Zero values select the defaults.
package options

import (
	"cmp"
	"math"
)

// The names of the solvers.
const (
	SolverEvidence = "evidence" // conjugate gradients under a prior learned from the stars
	SolverProximal = "proximal" // Algorithm 1 of λ-RCA: Condat–Vũ and forward–backward
)

// MaxHarmonics bounds the spatial basis, and with it a model's size and drawing time.
const MaxHarmonics = 1000

// Fit configures a fit. The zero value learns everything from the stars.
type Fit struct {
	Transport string  `json:"transport" placeholder:"NAME" help:"Path across the band: barycenter, unbalanced, dilation or none (achromatic RCA)."`
	Centres   string  `json:"centres" aliases:"centers" placeholder:"fit|fixed" help:"Refit the stars' centres (default), or keep them fixed at X and Y."`
	Reserve   float64 `json:"reserve" placeholder:"FRACTION" help:"Fraction of the stars to hold back for validation."`
	Seed      uint64  `json:"seed" placeholder:"N" help:"Chooses the reserved stars."`
	PerChip   bool    `json:"per_chip" help:"Fit each chip of a mosaic by itself. A chip without enough usable stars gets no model."`
	Threads   int     `json:"threads" placeholder:"N" help:"Cores to use (default: all). The model does not depend on it."`

	Overrides `embed:"" group:"Overrides of what is learned"`
}

// Overrides replace what a fit would learn. Zero or nil means learn it.
type Overrides struct {
	Solver        string      `json:"solver" placeholder:"NAME" help:"evidence (default), or proximal for the original steps of λ-RCA."`
	SamplingPx    float64     `json:"sampling" name:"sampling" placeholder:"PIXELS" help:"Spacing of the model's samples at the middle of the band."`
	Exponent      *float64    `json:"exponent" placeholder:"P" help:"Size goes as wavelength to this power."`
	RefractionPx  *[2]float64 `json:"refraction" name:"refraction" placeholder:"X,Y" help:"Shift in pixels, per unit of (λ_ref/λ)² − 1."`
	Warp          *float64    `json:"warp" placeholder:"K" help:"The path's parameter is linear in wavelength to this power."`
	Rank          int         `json:"rank" placeholder:"N" help:"Number of components."`
	Harmonics     int         `json:"harmonics" placeholder:"N" help:"Number of functions of position; 1 is a constant PSF."`
	PriorStrength float64     `json:"prior_strength" placeholder:"FACTOR" help:"Multiplies the learned smoothness over the field."`
	Gamma         float64     `json:"gamma" placeholder:"G" help:"Entropic regularisation of transport, in squared model samples."`
	Iterations    int         `json:"iterations" placeholder:"N" help:"Sinkhorn iterations."`
	Detector      *Detector   `json:"detector" kong:"-"`
}

// Detector is the part of the response that does not scale with wavelength. The
// zero value is an ideal square pixel.
type Detector struct {
	// Diffusion is the variance per axis of the blur, in px². A pixel that is
	// sharper than a square has a slightly negative one.
	Diffusion float64
	// Tail makes the blur heavier-tailed than a Gaussian: it is the relative
	// variance of Diffusion over the depths at which photons convert.
	Tail float64
	// CouplingX, CouplingY and CouplingDiagonal are the fractions of a pixel's
	// signal that each such neighbour reads (inter-pixel capacitance).
	CouplingX, CouplingY, CouplingDiagonal float64
}

// Progress reports a finished step of a fit.
type Progress struct {
	Stage       string
	Done, Total int     // steps of this stage
	ChiSquared  float64 // per pixel, or 0 if not known yet
}

// FixedCentres reports whether X and Y are trusted, so that the model keeps any offset of the PSF from them.
func (o Fit) FixedCentres() bool { return o.Centres == "fixed" }

// Validate reports the first option that is out of its range, without reading any file.
func (o Fit) Validate() error {
	detector, refraction := cmp.Or(o.Detector, &Detector{}), cmp.Or(o.RefractionPx, &[2]float64{})
	return cmp.Or(
		checkChoice("FitOptions.Transport", o.Transport, "barycenter", "unbalanced", "dilation", "none"),
		checkChoice("FitOptions.Centres", o.Centres, "fit", "fixed"),
		checkChoice("FitOptions.Solver", o.Solver, SolverEvidence, SolverProximal),
		checkRange("FitOptions.Reserve", o.Reserve, 0, 0.99),
		checkRange("FitOptions.Threads", o.Threads, 0, 4096),
		checkRange("FitOptions.SamplingPx", o.SamplingPx, 0.2, 20),
		checkRange("the diffusion", detector.Diffusion, -0.08, 25),
		checkRange("the diffusion tail", detector.Tail, 0, 4),
		checkRange("the coupling in x", detector.CouplingX, -0.2, 0.2),
		checkRange("the coupling in y", detector.CouplingY, -0.2, 0.2),
		checkRange("the diagonal coupling", detector.CouplingDiagonal, -0.2, 0.2),
		checkRange("FitOptions.Exponent", *cmp.Or(o.Exponent, new(0.0)), -1, 2),
		checkRange("the length of FitOptions.RefractionPx", math.Hypot(refraction[0], refraction[1]), 0, 100),
		checkRange("FitOptions.Warp", *cmp.Or(o.Warp, new(0.0)), -6, 6),
		checkRange("FitOptions.Rank", o.Rank, 0, MaxHarmonics),
		checkRange("FitOptions.Harmonics", o.Harmonics, 0, MaxHarmonics),
		checkRange("FitOptions.PriorStrength", o.PriorStrength, 1e-6, 1e6),
		checkRange("FitOptions.Gamma", o.Gamma, 0.1, 10),
		checkRange("FitOptions.Iterations", o.Iterations, 0, 1000),
	)
}
