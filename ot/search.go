package ot

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// candidates holds the targets j of minimum Cᵢⱼ − gⱼ for one source i, best first.
type candidates struct {
	count int
	best  [8]candidate
}

type candidate struct {
	reducedCost float64
	target      int
}

// add inserts a candidate, which must be below the last threshold, and returns the next.
func (o *candidates) add(reducedCost float64, target int) (threshold float64) {
	at := min(o.count, len(o.best)-1)
	for o.count = at + 1; at > 0 && o.best[at-1].reducedCost > reducedCost; at-- {
		o.best[at] = o.best[at-1]
	}
	if o.best[at] = (candidate{reducedCost, target}); o.count < len(o.best) {
		return math.Inf(1)
	}
	return o.best[len(o.best)-1].reducedCost
}

// newSearch returns the function that fills a source's empty candidates, the first of
// them exactly. g is −∞ at targets to be left out.
func newSearch(geometry Geometry, g []float64) func(o *candidates, source int) {
	if grid, ok := geometry.(Grid); ok {
		return grid.search(g)
	}
	costs := geometry.rows()
	return func(o *candidates, source int) {
		scratch := linalg.Borrow[float64](1, len(g))
		defer scratch.Release()
		threshold := math.Inf(1)
		for j, cost := range costs(scratch.Row(0), source)[:len(g)] {
			if reducedCost := cost - g[j]; reducedCost < threshold {
				threshold = o.add(reducedCost, j)
			}
		}
	}
}

// search on a grid first finds the best target within each row, for sources in each column.
func (grid Grid) search(g []float64) func(o *candidates, source int) {
	best := make([]candidate, len(g)) // by column, then row
	var halve func(row, first, end, lo, hi int)
	halve = func(row, first, end, lo, hi int) { // the best target moves right as the source does
		if first == end {
			return
		}
		col, minimum, at := (first+end)/2, math.Inf(1), lo
		for k := lo; k <= hi; k++ {
			if reducedCost := float64((k-col)*(k-col)) - g[row*grid.Cols+k]; reducedCost < minimum {
				minimum, at = reducedCost, k
			}
		}
		best[col*grid.Rows+row] = candidate{minimum, row*grid.Cols + at}
		halve(row, first, col, lo, at)
		halve(row, col+1, end, at, hi)
	}
	for row := range grid.Rows {
		halve(row, 0, grid.Cols, 0, grid.Cols-1)
	}
	return func(o *candidates, source int) {
		threshold, from := math.Inf(1), source/grid.Cols
		for row, b := range best[source%grid.Cols*grid.Rows:][:grid.Rows] {
			if reducedCost := b.reducedCost + float64((row-from)*(row-from)); reducedCost < threshold {
				threshold = o.add(reducedCost, b.target)
			}
		}
	}
}
