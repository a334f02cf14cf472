// Package spectral is P of the model: how a component's atoms give its PSF, on the
// model grid, at every t of the band.
//
// Every path works in two steps. It maps the atoms to a few planes, which may
// be nonlinear and slow but is done once per component; the PSF at any t is then
// the polynomial through the planes at Knots.
package spectral

import (
	"fmt"
	"slices"
)

// The names of the paths.
const (
	None       = "none"       // one atom and no dilation: RCA
	Dilation   = "dilation"   // a polynomial blend of signed atoms
	Barycenter = "barycenter" // debiased Wasserstein barycenters of atoms on the simplex
	Unbalanced = "unbalanced" // the same, where mass may also appear and vanish
)

// Settings define a path. They are parameters of the model, not tolerances:
// Sinkhorn starts cold and stops after exactly Iterations, in fit and draw alike.
type Settings struct {
	Name       string
	Gamma      float64 // entropic regularisation, in squared model samples
	Iterations int
	Reach      float64 // how far the unbalanced path moves mass, in model samples
}

// Interpolator joins the atoms of one component. Images are flat, and sets of
// them are concatenated. An Interpolator holds scratch memory, so each worker needs its own.
type Interpolator interface {
	// Planes returns the number of planes.
	Planes() int
	// Forward stores the planes of the atoms. They are NaN if the atoms do not suit the path.
	Forward(planes, atoms []float32)
	// Adjoint stores the gradient by the atoms of the last Forward, given that by its planes.
	Adjoint(byAtoms, byPlanes []float32)
	// OnSimplex reports whether each atom must be positive with unit sum.
	OnSimplex() bool
}

// NewInterpolator returns the path through the given number of atoms, each size × size.
func NewInterpolator(s Settings, atoms, size int) (Interpolator, error) {
	if err := CheckName(s.Name); err != nil {
		return nil, err
	}
	if s.Name == None || s.Name == Dilation {
		return blend{Knots(atoms)}, nil
	}
	return newTransport(s, atoms, size)
}

// CheckName rejects a name that no path has.
func CheckName(name string) error {
	if !slices.Contains([]string{Barycenter, Unbalanced, Dilation, None}, name) {
		return fmt.Errorf("unknown transport %q: use %s, %s, %s or %s", name, Barycenter, Unbalanced, Dilation, None)
	}
	return nil
}

// blend is the polynomial in t through the atoms.
type blend struct{ knots []float64 }

func (b blend) Planes() int                       { return len(b.knots) }
func (blend) Forward(planes, atoms []float32)     { copy(planes, atoms) }
func (blend) Adjoint(byAtoms, byPlanes []float32) { copy(byAtoms, byPlanes) }
func (blend) OnSimplex() bool                     { return false }
