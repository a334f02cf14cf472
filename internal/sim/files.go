package sim

import (
	"context"
	"encoding/csv"
	"io"
	"path/filepath"
	"slices"

	"github.com/lambdarca/lrca/internal/atomicfile"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/star"
)

// targetList is the rows of a file of targets.
type targetList struct {
	targets []star.Target
	kinds   []string
	band    Band
	setup   *Setup
}

func (t *Telescope) listTargets(band Band, perKind int) targetList {
	list := targetList{band: band, setup: &t.setup}
	for _, kind := range Kinds {
		list.targets = append(list.targets, t.targets(band, kind, perKind)...)
		list.kinds = append(list.kinds, slices.Repeat([]string{string(kind)}, perKind)...)
	}
	return list
}

// exposureOf deals the targets to the exposures of a series in turn.
func (l targetList) exposureOf(row int) int { return 1 + row%l.setup.Series.Exposures }

// WriteFiles observes the stars and writes, in a directory that exists: stars.fits, or stars-01.fits and so
// on for a series; targets.fits, with perKind targets of each kind, and their PSFs in truth.fits;
// pupil.fits, unless there is seeing; and faults.csv or faults-01.csv, if stars can have faults.
// It returns the paths.
func (t *Telescope) WriteFiles(ctx context.Context, directory string, perKind int) (paths []string, err error) {
	addPath := func(name string) string {
		paths = append(paths, filepath.Join(directory, name))
		return paths[len(paths)-1]
	}
	var exposures []*Telescope
	for i, suffix := range t.setup.Series.ListFileSuffixes() {
		exposures = append(exposures, t)
		if t.setup.Series.Exposures > 0 {
			exposures[i] = t.Exposure(i + 1)
		}
		set, truths := exposures[i].observe(ctx)
		err = ctx.Err()
		if err == nil {
			err = set.WriteFile(addPath("stars" + suffix + ".fits"))
		}
		if err == nil && len(t.setup.Flaws.Faults) > 0 {
			err = atomicfile.Write(addPath("faults"+suffix+".csv"), func(w io.Writer) error { return encodeFaults(w, set, truths) })
		}
		if err != nil {
			return paths, err
		}
	}
	err = fits.WriteFile(addPath("targets.fits"), t.listTargets(t.setup.listedBand(), perKind).encode)
	if err == nil {
		err = fits.WriteFile(addPath("truth.fits"), func(w *fits.Writer) error { return t.listTargets(t.setup.Band, perKind).encodeTruth(ctx, w, exposures) })
	}
	if mask, n := t.Mask(); err == nil && mask != nil {
		err = fits.WriteFile(addPath("pupil.fits"), func(w *fits.Writer) error {
			fits.WriteImage(w, "", fits.Header{{Key: "DIAMETER", Value: t.setup.Pupil.DiameterM, Comment: "[m]"}}, mask, n, n)
			return nil
		})
	}
	return paths, err
}

func (l targetList) encode(w *fits.Writer) error {
	n := len(l.targets)
	fields := []fits.Field{
		fits.Strings("KIND", l.kinds),
		fits.Cells("X", n, func(i int) []float64 { return []float64{l.targets[i].X} }),
		fits.Cells("Y", n, func(i int) []float64 { return []float64{l.targets[i].Y} }),
		fits.Cells("SED", n, func(i int) []float32 { return l.targets[i].SED }, l.band.Nodes),
	}
	if l.setup.Mosaic.Columns > 0 {
		fields = append(fields, fits.Cells("CHIP", n, func(i int) []int32 { return []int32{int32(l.targets[i].Chip)} }))
	}
	if l.setup.Series.Exposures > 0 {
		fields = append(fields, fits.Cells("EXPOSURE", n, func(i int) []int32 { return []int32{int32(l.exposureOf(i))} }))
	}
	w.Table("TARGETS", nil, fields...)
	star.WriteWavelengths(w, l.band.WavelengthNM())
	return w.Err()
}

func (l targetList) encodeTruth(ctx context.Context, w *fits.Writer, exposures []*Telescope) error {
	const batchSize = 256
	fits.BeginImage[float32](w, "", fits.Header{
		{Key: "PIXSCALE", Value: l.setup.Detector.PixelScaleArcsec, Comment: "[arcsec] side of a detector pixel"},
		{Key: "OVERSAMP", Value: TruthOversample, Comment: "samples per detector pixel"},
	}, TruthSize, TruthSize, len(l.targets))
	for first := 0; first < len(l.targets); first += batchSize {
		psfs := make([][]float32, min(batchSize, len(l.targets)-first))
		err := parallel.Try(ctx, l.setup.Threads, len(psfs), func(_, i int) error {
			row := first + i
			psfs[i] = exposures[row%len(exposures)].PSFs(l.targets[row:row+1], TruthOversample, TruthSize)[0]
			return nil
		})
		if err != nil {
			return err
		}
		fits.WritePixels(w, slices.Concat(psfs...))
	}
	return l.encode(w)
}

func encodeFaults(w io.Writer, set *star.Set, truths []Truth) error {
	rows := [][]string{{"ID", "FAULT"}}
	for i, truth := range truths {
		if truth.Fault != "" {
			rows = append(rows, []string{set.Stars[i].ID, string(truth.Fault)})
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
