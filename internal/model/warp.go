package model

import (
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// profileWarper is forward.Warper for coefficients on an expansion's profiles.
type profileWarper struct {
	// Each maps a leading profile (row) to all: times the coordinate, differentiated, and both in that order.
	coordinate, derivative, both forward.Matrix
}

func newProfileWarper(warper *forward.Warper, profiles forward.Matrix) profileWarper {
	coordinate, derivative := warper.Operators()
	leading := profiles.View(0, 0, min(tuning.warpedProfiles, profiles.Rows), profiles.Cols)
	project := func(operator forward.Matrix) forward.Matrix {
		return linalg.Heap.MulTB(linalg.Heap.MulTB(leading, operator), profiles)
	}
	return profileWarper{project(coordinate), project(derivative), project(linalg.Heap.Mul(derivative, coordinate))}
}

// apply warps a leading square of coefficients in place. The change comes from its leading profiles alone.
func (pw profileWarper) apply(w *linalg.Workspace, coefficients forward.Matrix, e forward.Warp) {
	side, n := coefficients.Rows, min(pw.both.Rows, coefficients.Rows)
	crop := func(operator forward.Matrix) forward.Matrix { return operator.View(0, 0, n, side) }
	scale := func(factor float64) forward.Matrix {
		scaled := w.Mat[float32](n, n)
		linalg.Copy(scaled, coefficients.View(0, 0, n, n))
		linalg.Scale(scaled.Data, float32(-factor), scaled.Data)
		return scaled
	}
	xx, xy, yx, yy := scale(e[0][0]), scale(e[0][1]), scale(e[1][0]), scale(e[1][1])
	linalg.MulAdd(coefficients.View(0, 0, n, side), xx, crop(pw.both))
	linalg.MulAddTA(coefficients.View(0, 0, side, n), crop(pw.both), yy)
	linalg.MulAddTA(coefficients, crop(pw.coordinate), w.Mul(xy, crop(pw.derivative)))
	linalg.MulAddTA(coefficients, crop(pw.derivative), w.Mul(yx, crop(pw.coordinate)))
}
