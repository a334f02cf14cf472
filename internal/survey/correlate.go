package survey

import (
	"context"
	"math"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/correlation"
)

const radPerArcmin = math.Pi / 180 / 60

// Separation describes a bin of pairs.
type Separation struct {
	FromArcmin float64 `json:"from_arcmin"`
	ToArcmin   float64 `json:"to_arcmin"`
	MeanArcmin float64 `json:"mean_arcmin"`
	Pairs      float64 `json:"pairs"`
}

// RhoBin holds ρ₀ = ⟨e, e⟩ and the five statistics of [diag.RhoBin], along the sky's axes.
type RhoBin struct {
	Separation
	Rho0 diag.Estimate    `json:"rho0"`
	Rho  [5]diag.Estimate `json:"rho"`
}

// TauBin holds the correlations of the galaxies' ellipticity with the stars' e, δe and q (Gatti et al. 2021).
type TauBin struct {
	Separation
	Tau0 diag.Estimate `json:"tau0"`
	Tau2 diag.Estimate `json:"tau2"`
	Tau5 diag.Estimate `json:"tau5"`
}

func newSeparation(bins correlation.Bins, index int, sum *correlation.Sum) Separation {
	return Separation{bins.Edge(index) / radPerArcmin, bins.Edge(index+1) / radPerArcmin, sum.MeanSeparation() / radPerArcmin, sum.Pairs}
}

// correlate fills in the bins that have pairs.
func (v *Validation) correlate(ctx context.Context, stars *correlation.Tree, galaxies *galaxyCatalog, o Options) error {
	bins := correlation.Bins{Min: o.MinSeparation * radPerArcmin, Max: o.MaxSeparation * radPerArcmin, Count: o.Bins}
	sums, err := correlation.SumPairs(ctx, stars, nil, bins, o.Threads)
	if err != nil {
		return err
	}
	meanSquares := stars.ComputeMeanSquares()
	for b, sum := range sums {
		if sum.Pairs > 0 {
			var rho [6]diag.Estimate
			for k, f := range diag.RhoFieldPairs {
				rho[k].Value, rho[k].Error = sum.Auto(f[0], f[1], meanSquares[f[0]]*meanSquares[f[1]])
			}
			v.Rho = append(v.Rho, RhoBin{newSeparation(bins, b, &sum), rho[0], [5]diag.Estimate(rho[1:])})
		}
	}
	if galaxies == nil {
		return nil
	}
	clear(sums)
	err = galaxies.forEachChunk(ctx, func(points []correlation.Point) error {
		chunkSums, err := correlation.SumPairs(ctx, correlation.NewTree(points), stars, bins, o.Threads)
		for b := range chunkSums {
			sums[b].Add(&chunkSums[b])
		}
		return err
	})
	v.Galaxies = galaxies.count
	v.Notes = append(v.Notes, galaxies.listNotes()...)
	for b, sum := range sums {
		if sum.Pairs > 0 {
			var tau [correlation.FieldCount]diag.Estimate // in the order of diag.ComputeRhoFields
			for f := range tau {
				tau[f].Value, tau[f].Error = sum.Cross(0, f, galaxies.weightedSquares/galaxies.squaredWeights*meanSquares[f])
			}
			v.Tau = append(v.Tau, TauBin{newSeparation(bins, b, &sum), tau[1], tau[0], tau[2]})
		}
	}
	if len(v.Tau) == 0 {
		v.Notes = append(v.Notes, "No galaxy is within the range of separations of a star, so there are no τ statistics.")
	}
	return err
}
