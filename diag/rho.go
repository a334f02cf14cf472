package diag

import (
	"context"
	"math"

	"github.com/lambdarca/lrca/internal/correlation"
	"github.com/lambdarca/lrca/wcs"
)

const (
	rhoBins = 10
	// rhoRange is the ratio of the widest separation, the field's diagonal, to the narrowest.
	rhoRange = 100
	// flatRad is the field's diagonal on the sphere that the pairs are summed on. Curvature changes them by its square.
	flatRad = 1e-4
)

// RhoBin holds the ρ statistics (Rowe 2010; Jarvis et al. 2016) of the pairs of
// stars in a range of separations. With a star's ellipticity e, its residual δe
// and q = e·(T(star) − T(model))/T(star), they are the correlations ξ₊ of
//
//	ρ₁: δe, δe    ρ₂: e, δe    ρ₃: q, q    ρ₄: δe, q    ρ₅: e, q
//
// Stars are weighted as for the mean of δe.
type RhoBin struct {
	FromPx float64 `json:"from_px"`
	ToPx   float64 `json:"to_px"`
	Pairs  float64 `json:"pairs"`
	// Rho has the errors of uncorrelated stars.
	Rho [5]Estimate `json:"rho"`
}

// RhoFieldPairs indexes the two fields of ρ₀ = ⟨e, e⟩ and of ρ₁ to ρ₅ in the result of ComputeRhoFields.
var RhoFieldPairs = [6][2]int{{1, 1}, {0, 0}, {1, 0}, {2, 2}, {0, 2}, {1, 2}}

// ComputeRhoFields returns δe, e and q.
func ComputeRhoFields(star, model Shape) [correlation.FieldCount]complex64 {
	e := complex(star.E1, star.E2)
	return [...]complex64{complex64(e - complex(model.E1, model.E2)), complex64(e), complex64(e * complex(1-model.Size/star.Size, 0))}
}

// Rho returns the bins that have pairs, out of ten that are even in the logarithm of the separation.
func Rho(sample []*Measurement, threads int) []RhoBin {
	bins := []RhoBin{}
	left, bottom, right, top := math.Inf(1), math.Inf(1), math.Inf(-1), math.Inf(-1)
	for _, m := range sample {
		left, right = min(left, m.X), max(right, m.X)
		bottom, top = min(bottom, m.Y), max(top, m.Y)
	}
	radPerPx := flatRad / math.Hypot(right-left, top-bottom)
	if len(sample) < 2 || math.IsInf(radPerPx, 0) {
		return bins
	}
	points, weights := make([]correlation.Point, len(sample)), newSeries(sample, E1.Of).weights
	for i, m := range sample {
		const degreesPerRad = 180 / math.Pi
		direction := wcs.Towards(-(m.X-left)*radPerPx*degreesPerRad, (m.Y-bottom)*radPerPx*degreesPerRad)
		points[i] = correlation.Point{Direction: direction, Weight: float32(weights[i] / weights[0]), Fields: ComputeRhoFields(m.Star, m.Model)}
	}
	tree, edges := correlation.NewTree(points), correlation.Bins{Min: flatRad / rhoRange, Max: flatRad, Count: rhoBins}
	sums, _ := correlation.SumPairs(context.Background(), tree, nil, edges, threads) // it fails only if cancelled
	meanSquares := tree.ComputeMeanSquares()
	for b, sum := range sums {
		if sum.Pairs == 0 {
			continue
		}
		bin := RhoBin{FromPx: edges.Edge(b) / radPerPx, ToPx: edges.Edge(b+1) / radPerPx, Pairs: sum.Pairs}
		for k, f := range RhoFieldPairs[1:] {
			bin.Rho[k].Value, bin.Rho[k].Error = sum.Auto(f[0], f[1], meanSquares[f[0]]*meanSquares[f[1]])
		}
		bins = append(bins, bin)
	}
	return bins
}
