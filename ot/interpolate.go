package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Interpolate returns the image at time t, from 0 to 1, as the masses of a plan
// move in straight lines (McCann 1997). Each is shared among the four nearest
// pixels, which keeps the total and the centroid.
func (g Grid) Interpolate(plan []Move, t float64) ([]float64, error) {
	if err := checkMotion(g, plan, t); err != nil {
		return nil, err
	}
	between := func(from, to int) (below int, weights [2]float64) {
		whole, fraction := math.Modf(float64(from) + t*float64(to-from))
		return int(whole), [2]float64{1 - fraction, fraction}
	}
	image := make([]float64, g.Rows*g.Cols)
	for _, m := range plan {
		row, rowFractions := between(m.From/g.Cols, m.To/g.Cols)
		col, colFractions := between(m.From%g.Cols, m.To%g.Cols)
		for i, down := range rowFractions {
			for j, across := range colFractions {
				if down*across > 0 {
					image[(row+i)*g.Cols+col+j] += m.Mass * down * across
				}
			}
		}
	}
	return image, nil
}

// Interpolate returns where each mass of a plan is at time t, from 0 to 1, as it
// moves in a straight line (McCann 1997): one row for each Move.
func (c Clouds) Interpolate(plan []Move, t float64) (Matrix, error) {
	if err := checkMotion(c, plan, t); err != nil {
		return Matrix{}, err
	}
	points := newMatrix(len(plan), c.From.Cols)
	for k, m := range plan {
		linalg.Combine(points.at(k), 1-t, c.From.at(m.From), t, c.To.at(m.To))
	}
	return points, nil
}

func checkMotion(g Geometry, plan []Move, t float64) error {
	e, err := g.measure()
	if err != nil {
		return err
	}
	if !(t >= 0 && t <= 1) {
		return badInput("the time is %g; it must lie from 0 to 1", t)
	}
	for _, m := range plan {
		if m.From < 0 || m.From >= e.sources || m.To < 0 || m.To >= e.targets {
			return badInput("a move from %d to %d is outside the geometry of %d×%d", m.From, m.To, e.sources, e.targets)
		}
	}
	return nil
}
