package proximal

import (
	"context"
	"slices"

	"github.com/lambdarca/lrca/internal/compress"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/prox"
	"github.com/lambdarca/lrca/internal/spectral"
)

// atomStep is the update of the atoms. Those of component i > 0 are the mean plus a multiple of eigen-PSF i.
type atomStep struct {
	*proximalSolver
	paths              []spectral.Interpolator // by component
	blend              matrix                  // plane × atom
	toAtoms, fromAtoms matrix                  // component × component
	// Transport sees each atom plus the offset, which must be above the floors. Both are nil for a path that takes signed atoms.
	offset, floors []float32
	dual           []float32
}

func newAtomStep(s *proximalSolver) (*atomStep, error) {
	a := &atomStep{proximalSolver: s, toAtoms: newIdentity(s.alpha.Rows), fromAtoms: newIdentity(s.alpha.Rows)}
	for i := range s.alpha.Rows {
		path, err := spectral.NewInterpolator(s.Path, s.AtomCount, s.Size)
		if err != nil {
			return nil, err
		}
		a.paths = append(a.paths, path)
		if i > 0 {
			a.toAtoms.Set(i, 0, 1)
			a.toAtoms.Set(i, i, params.atomAmplitude)
			a.fromAtoms.Set(i, 0, -1/params.atomAmplitude)
			a.fromAtoms.Set(i, i, 1/params.atomAmplitude)
		}
	}
	a.blend = linalg.ToFloat32(spectral.Resample(s.AtomCount, a.paths[0].Planes()))
	if a.paths[0].OnSimplex() {
		atoms := linalg.NewMat[float32](len(s.x)/s.area, s.area)
		a.computeAtoms(atoms.Data, s.x)
		a.offset = compress.ComputePositivityOffset(atoms, s.Size)
		a.floors = make([]float32, s.area)
		linalg.Scale(a.floors, params.floorFraction-1, a.offset)
	}
	return a, nil
}

func (a *atomStep) computeAtoms(atoms, x []float32) {
	linalg.Mul(a.asComponents(atoms), a.toAtoms, a.asComponents(x))
	a.synthesise(atoms, atoms)
}

func (a *atomStep) computeAtomsAdjoint(x, atoms []float32) {
	linalg.MulTA(a.asComponents(x), a.toAtoms, a.asComponents(atoms))
	a.analyse(x, x)
}

// computePlanes returns the planes of the mean and of each eigen-PSF, in w. Condat–Vũ meets the floors only
// in the limit, so the path joins the nearest feasible atoms, and the floor violation and the offset follow the blend.
func (a *atomStep) computePlanes(w *linalg.Workspace, x []float32) matrix {
	atoms, feasible := a.asComponents(w.Slice[float32](len(x))), a.asComponents(w.Slice[float32](len(x)))
	planes := w.Mat[float32](a.alpha.Rows, a.blend.Rows*a.area)
	a.computeAtoms(atoms.Data, x)
	parallel.For(a.Threads, planes.Rows, func(_, i int) {
		copy(feasible.Row(i), atoms.Row(i))
		if a.floors != nil {
			for atom := range slices.Chunk(feasible.Row(i), a.area) {
				linalg.Max(atom, atom, a.floors)
				linalg.Add(atom, atom, a.offset)
				linalg.Scale(atom, 1/linalg.Sum(atom), atom)
			}
		}
		a.paths[i].Forward(planes.Row(i), feasible.Row(i))
		floorViolation := linalg.AsMat(atoms.Row(i), a.AtomCount, a.area)
		linalg.Sub(floorViolation.Data, atoms.Row(i), feasible.Row(i))
		linalg.MulAdd(linalg.AsMat(planes.Row(i), a.blend.Rows, a.area), a.blend, floorViolation)
	})
	return w.Mul(a.fromAtoms, planes)
}

// computeGradient stores the gradient of ½χ² + ½Σ x²/v, through the adjoint of the path at the feasible atoms.
func (a *atomStep) computeGradient(ctx context.Context, dst, x []float32) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	byFunction := w.MulTA(a.alpha, a.computePlanes(w, x))
	a.computeImageGradient(ctx, byFunction)
	byPlanes := w.Mul(w.MulTA(a.fromAtoms, a.alpha), byFunction)
	byAtoms := a.asComponents(w.Slice[float32](len(x)))
	parallel.For(a.Threads, byPlanes.Rows, func(_, i int) { a.paths[i].Adjoint(byAtoms.Row(i), byPlanes.Row(i)) })
	a.computeAtomsAdjoint(dst, byAtoms.Data)
	a.addRidgeGradient(dst, x)
}

// update runs Condat–Vũ, with diagonal steps that meet half of its step condition.
func (a *atomStep) update(ctx context.Context) error {
	errorVariances := a.computeErrorVariances()
	steps := slices.Clone(errorVariances)
	if err := scaleSteps(ctx, steps, steps, 1, func(dst, direction []float32) { a.applyHessian(ctx, dst, direction) }); err != nil {
		return err
	}
	penalty, err := a.buildPenalty(ctx, steps, errorVariances)
	if err != nil {
		return err
	}
	if a.dual == nil {
		a.dual = make([]float32, len(penalty.Steps))
	}
	problem := prox.Problem{
		Steps:    steps,
		Gradient: func(dst, x []float32) { a.computeGradient(ctx, dst, x) },
		Prox:     func(x []float32) { a.projectFlux(x, steps, a.flux) },
	}
	_, err = prox.CondatVu(ctx, problem, penalty, a.x, a.dual, params.atoms)
	return err
}
