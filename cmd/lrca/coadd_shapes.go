package main

import (
	"bufio"
	"errors"
	"fmt"
	"math"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/parallel"
)

// printShapes prints a row for each target, which is NaN if no exposure covers it.
func (c *coaddCommand) printShapes(env *environment, series *lrca.Series, targets []lrca.CoaddTarget, o lrca.CoaddOptions) error {
	shapes := make([]lrca.Shapes, len(targets))
	err := parallel.Try(env.ctx, c.Threads, len(targets), func(_, i int) (err error) {
		if shapes[i], err = series.MeasureCoadd(env.ctx, targets[i], o); err != nil && !errors.Is(err, lrca.ErrOffChips) {
			return fmt.Errorf("target %d: %w", i+1, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	uncovered := 0
	for _, s := range shapes {
		if math.IsNaN(s.Pixel.Size) {
			uncovered++
		}
	}
	if uncovered == len(targets) {
		return fmt.Errorf("no exposure covers any of the %d targets", len(targets))
	}
	if uncovered > 0 {
		fmt.Fprintf(env.stderr, "%d of %d targets are covered by no exposure; their shapes are NaN.\n", uncovered, len(targets))
	}
	out := bufio.NewWriter(env.stdout) // its first error sticks until Flush
	fmt.Fprintln(out, "row,ra,dec,"+shapeColumns)
	for i, s := range shapes {
		fmt.Fprintf(out, "%d,%.7f,%.7f,%s\n", i+1, targets[i].RA, targets[i].Dec, formatShapes(s))
	}
	return out.Flush()
}
