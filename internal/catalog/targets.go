package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

var errStopIteration = errors.New("the iteration over the targets was stopped")

// OpenTargets opens a catalogue or a star file as a list of targets. Their SEDs
// follow o or, if that gives none, the photon fractions in its column SED, or else a default
// column such as COLOUR through o.Passband. Their fluxes are those of fluxColumn, unless that is empty.
func OpenTargets(path string, o options.SEDOptions, fluxColumn string) (*star.Targets, error) {
	file, err := Open(path, options.Input{SEDOptions: o, Columns: map[string]string{"flux": fluxColumn}})
	if err != nil {
		return nil, err
	}
	targets, err := listTargets(file, o, fluxColumn)
	if err != nil {
		file.Close()
	}
	return targets, err
}

func listTargets(file *table.File, o options.SEDOptions, fluxColumn string) (*star.Targets, error) {
	tables, err := FindTables(file, options.Input{})
	if err != nil {
		return nil, err
	}
	wavelengthNM, newReader, err := resolveTargetSEDs(tables[0], o)
	if err != nil {
		return nil, err
	}
	onSky := !tables[0].HasPixels()
	targets := &star.Targets{WavelengthNM: wavelengthNM, OnSky: onSky, HasChip: tables[0].Chip != nil || len(tables) > 1, Close: file.Close}
	readers, headers := map[*Table]sedReader{}, make([]fits.Header, len(tables))
	fluxes := map[*Table]*table.Column{}
	for i, t := range tables {
		rowCount, err := t.Len()
		if err == nil {
			readers[t], err = newReader(t)
		}
		if err != nil {
			return nil, err
		}
		fluxes[t] = t.Column(fluxColumn)
		if fluxColumn != "" && fluxes[t] == nil {
			return nil, fmt.Errorf("%s: the flux %s is neither a number nor a column, among %s", t.Name, fluxColumn, t.Names())
		}
		targets.Count += rowCount
		headers[i] = t.Header
	}
	chipIDs := ChipIDs(headers)
	targets.All = func(yield func(star.Target, error) bool) {
		err := ScanRows(context.Background(), tables, func(t *Table, row *table.Row) error {
			target, err := t.readTargetWithSED(row, readers[t], onSky, wavelengthNM)
			if err == nil && fluxColumn != "" {
				target.Flux = row.Float(fluxes[t])
				err = row.Err()
			}
			if t.Chip == nil && len(tables) > 1 {
				target.Chip = chipIDs[slices.Index(tables, t)]
			}
			if err == nil && !yield(target, nil) {
				return errStopIteration
			}
			return err
		})
		if err != nil && !errors.Is(err, errStopIteration) {
			yield(star.Target{}, err)
		}
	}
	return targets, nil
}

func resolveTargetSEDs(first *Table, o options.SEDOptions) (wavelengthNM []float64, newReader func(*Table) (sedReader, error), err error) {
	if o.Given() || o.Passband != nil && first.Column("SED") == nil && resolveSEDColumn(o, first.Table).Given() {
		s, err := NewSpectra(o)
		if err != nil {
			return nil, nil, err
		}
		return s.band.NodesNM, s.newReader, nil
	}
	if column := first.Column("SED"); column != nil && column.FITS != nil && column.FITS.IsNumeric() {
		wavelengthNM, err = star.ReadWavelengths(first.file.FITS, column.FITS)
	}
	return wavelengthNM, func(t *Table) (sedReader, error) {
		column := t.Column("SED")
		if column == nil || wavelengthNM == nil {
			return newConstantReader(nil, nil)
		}
		return func(row *table.Row) ([]float32, error) { return table.Floats[float32](row, column), nil }, nil
	}, err
}

func (t *Table) readTargetWithSED(row *table.Row, readSED sedReader, onSky bool, wavelengthNM []float64) (star.Target, error) {
	target, err := t.ReadTarget(row, t.Chip)
	if err != nil {
		return target, err
	}
	fractions, err := readSED(row)
	target.SED = slices.Clone(fractions)
	if err == nil || target.Dropped != "" {
		err = target.Normalise(row.Index, onSky, wavelengthNM)
	}
	if row.Err() != nil {
		return target, row.Err()
	}
	return target, t.wrapRowError("target", target.ID, row, err)
}
