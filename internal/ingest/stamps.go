package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/npy"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/star"
)

// readStamps builds the set from star files or arrays of stamps, which hold only stars.
func readStamps(r *reader, inputs []input) error {
	for i, in := range inputs {
		var part *star.Set
		var t *catalog.Table
		var err error
		if in.kind == starFile {
			part, t, err = readStarFile(in)
		} else {
			part, t, err = readArrays(r, in.path, r.Catalogs[i])
		}
		if err != nil {
			return err
		}
		for row := range part.Stars {
			r.origins = append(r.origins, catalog.Origin{Table: t, Row: row})
		}
		if i == 0 {
			r.set = part
		} else if err := mergeSet(r.set, part); err != nil {
			return fmt.Errorf("%s: differs from %s in %w; fit them separately or, if they are exposures of one instrument, with InputOptions.Series", in.path, inputs[0].path, err)
		}
	}
	if r.Gain > 0 || r.Saturation > 0 {
		var chips []star.Chip
		for _, id := range r.set.ChipIDs() {
			chip := r.set.Chip(id)
			chip.Gain, chip.Saturation = cmp.Or(r.Gain, chip.Gain), cmp.Or(r.Saturation, chip.Saturation)
			chips = append(chips, chip)
		}
		r.set.Chips, r.set.Gain = chips, cmp.Or(r.Gain, r.set.Gain)
	}
	nx, ny := r.set.Nx, r.set.Ny
	if err := r.setStampSize(inputs[0].path, nx, ny); err != nil || r.Stamp == 0 {
		return err
	}
	for i := range r.set.Stars {
		k := &r.set.Stars[i]
		k.Mask = star.CropMask(k.Mask, nx, r.Stamp, r.Stamp)
		for _, pixels := range []*[]float32{&k.Stamp, &k.Weight} {
			if *pixels != nil {
				*pixels = image.NewStamp(*pixels, nx, ny, 0, 0).Crop(r.Stamp, r.Stamp, 0, 0).Pixels
			}
		}
	}
	return nil
}

func readStarFile(in input) (*star.Set, *catalog.Table, error) {
	set, err := star.Decode(in.FITS)
	if err != nil {
		return nil, nil, err
	}
	stars := in.FITS.Find(star.StarsTable)
	t, err := catalog.NewTable(in.File, in.Tables[slices.IndexFunc(in.Tables, func(t *table.Table) bool { return t.FITS.HDU == stars })], nil)
	return set, t, err
}

// mergeSet adds more stars of the same instrument to s.
func mergeSet(s, part *star.Set) error {
	switch {
	case s.Nx != part.Nx || s.Ny != part.Ny:
		return errors.New("the size of its stamps")
	case !slices.Equal(s.WavelengthNM, part.WavelengthNM):
		return errors.New("the wavelengths of its SEDs")
	}
	if !reflect.DeepEqual(s.Pointing, part.Pointing) {
		s.Pointing = nil // the stars are of several exposures
	}
	if !reflect.DeepEqual(s.Passband, part.Passband) {
		s.Passband = nil // a colour would be ambiguous
	}
	known := s.ChipIDs()
	for _, id := range part.ChipIDs() {
		if chip := part.Chip(id); !slices.Contains(known, id) {
			s.Chips = append(s.Chips, chip)
		} else if !reflect.DeepEqual(chip, s.Chip(id)) {
			return fmt.Errorf("the gain or WCS of chip %d", id)
		}
	}
	s.Stars = append(s.Stars, part.Stars...)
	return nil
}

// readArrays pairs a NumPy cube, with the stars on its first or last axis, with their positions.
func readArrays(r *reader, path, positions string) (*star.Set, *catalog.Table, error) {
	cube, err := npy.Read[float32](path)
	if err != nil {
		return nil, nil, err
	}
	tables, err := r.openCatalog(positions)
	if err != nil {
		return nil, nil, err
	}
	t, set := tables[0], &star.Set{}
	if !t.HasPixels() {
		return nil, nil, fmt.Errorf("%s: has no columns X and Y; give the stamps' pixel positions", t.Name)
	}
	err = catalog.ScanRows(r.ctx, tables[:1], func(_ *catalog.Table, row *table.Row) error {
		s, err := t.ReadTarget(row, t.Chip)
		set.Stars = append(set.Stars, star.Star{ID: s.ID, X: s.X, Y: s.Y, Chip: s.Chip, RA: s.RA, Dec: s.Dec})
		if len(set.Stars) > star.MaxStars {
			return fmt.Errorf("%s: has more rows than the limit of %d stars", t.Name, star.MaxStars)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	n, shape := len(set.Stars), cube.Shape
	if len(shape) != 3 || shape[0] != n && shape[2] != n {
		return nil, nil, fmt.Errorf("%s: has the shape %v, but %s has %d positions; give a cube of (stars, rows, columns)", path, shape, positions, n)
	}
	if shape[0] != n {
		starsLast := linalg.AsMat(slices.Clone(cube.Data), shape[0]*shape[1], n)
		linalg.Transpose(linalg.AsMat(cube.Data, n, shape[0]*shape[1]), starsLast)
		shape = []int{n, shape[0], shape[1]}
	}
	set.Nx, set.Ny = shape[2], shape[1]
	for i := range set.Stars {
		pixels := set.Nx * set.Ny
		set.Stars[i].Stamp = cube.Data[i*pixels:][:pixels:pixels]
	}
	return set, t, nil
}
