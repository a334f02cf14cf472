package proximal

import (
	"context"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/prox"
)

// updateCoefficients runs forward–backward on ½χ² + ½Σ α²/u + ½κ²‖α‖₀, given the planes of the components.
// The mean and the constant function are left to the atoms. u is the mean α² of each basis function.
func (s *proximalSolver) updateCoefficients(ctx context.Context, planes matrix) error {
	rows, cols := s.alpha.Rows-1, s.alpha.Cols-1
	if rows == 0 {
		return nil
	}
	free := s.alpha.View(1, 1, rows, cols)
	alpha := free.Clone()
	precisions, steps := make([]float32, cols), linalg.NewMat[float32](rows, cols)
	for i := range rows {
		linalg.ProdAdd(precisions, alpha.Row(i), alpha.Row(i))
	}
	for j, sum := range precisions {
		precisions[j] = 1 / (sum/float32(rows) + 1e-10) // a function may have lost all its coefficients
	}
	squares := make([]float32, len(s.curvature))
	for i := range rows {
		linalg.Prod(squares, s.asComponents(s.x).Row(1+i), s.asComponents(s.x).Row(1+i))
		curvature := linalg.Dot(squares, s.curvature)
		for j := range cols {
			steps.Set(i, j, 1/(precisions[j]+curvature*float32(s.Gram.At(1+j, 1+j))))
		}
	}

	// byAlpha turns an operator on the planes of the basis functions into one on α, with the ridge added.
	eigenPSFs := planes.View(1, 0, rows, planes.Cols)
	byAlpha := func(meanFactor float32, operator func(context.Context, matrix)) prox.Map {
		return func(dst, x []float32) {
			w := linalg.AcquireWorkspace()
			defer w.Release()
			byFunction := w.Mat[float32](1+cols, planes.Cols)
			variation := byFunction.View(1, 0, cols, planes.Cols)
			linalg.Scale(byFunction.Row(0), meanFactor, planes.Row(0))
			linalg.MulTA(variation, linalg.AsMat(x, rows, cols), eigenPSFs)
			operator(ctx, byFunction)
			linalg.MulTB(linalg.AsMat(dst, rows, cols), eigenPSFs, variation)
			for i := range rows {
				linalg.ProdAdd(dst[i*cols:][:cols], precisions, x[i*cols:][:cols])
			}
		}
	}
	if err := scaleSteps(ctx, steps.Data, steps.Data, 1, byAlpha(0, s.multiplyImageHessian)); err != nil {
		return err
	}
	thresholds := make([]float32, len(steps.Data))
	linalg.Sqrt(thresholds, steps.Data)
	linalg.Scale(thresholds, params.coefficientThreshold, thresholds)
	problem := prox.Problem{Steps: steps.Data, Gradient: byAlpha(1, s.computeImageGradient), Prox: func(x []float32) { prox.Hard(x, thresholds) }}
	_, err := prox.ForwardBackward(ctx, problem, alpha.Data, params.coefficients)
	linalg.Copy(free, alpha)
	return err
}
