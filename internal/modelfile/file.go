// Package modelfile reads and writes the model file, which docs/outputs.md describes.
package modelfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// Version is that of the model files that this release writes. It reads every earlier one.
const Version = len(decoders)

// decoders holds the decoder of each version, from 1.
var decoders = [...]func(*fits.File) (*Contents, error){decodeV1, decodeV2}

const (
	versionKey  = "LRCAMODL" // marks a model file
	checksumKey = "CRC32"
)

// Errors in a model file.
var (
	ErrNotModel = errors.New("not an lrca model")
	ErrNewer    = errors.New("written by a newer lrca")
	ErrDamaged  = errors.New("the model is damaged")
)

// Contents is all that a model file holds.
type Contents struct {
	Chips            []star.Chip
	PixelScaleArcsec float64           // 0 if unknown
	WavelengthNM     []float64         // the nodes of the stars' SEDs, or nil
	Passband         *options.Passband // nil if unknown
	// Exposures and Modes are those of a series. Its Chips place the chips in the field, and each exposure has its own WCS.
	Exposures []star.Exposure
	Modes     []model.Mode
	// FieldChips, in a model that comes from a series, are the series' Chips. They then define the field in place of Chips.
	FieldChips []star.Chip
	// Parts has one model of the whole field or, if PerChip, one for each chip that could be fitted.
	PerChip bool
	Parts   []Part
	Stars   []model.StarRecord
	Notes   []string
	// Release is the version of lrca that made the fit, and Options its resolved options. Format 1 has neither.
	Release string
	Options []options.Setting
}

// Part is the result of one fit.
type Part struct {
	Chip     int
	Params   *model.Params
	Settings []model.Setting
	Zernikes *model.Zernikes
}

// IsModel reports whether a file says that it is a model.
func IsModel(file *fits.File) bool { return file.Primary().Value(versionKey) != nil }

// Encode writes a model file. Equal contents give equal bytes.
func Encode(out io.Writer, c *Contents) error {
	var primary fits.Header
	primary.Add(versionKey, Version, "version of the lrca model format")
	primary.Add(releaseKey, c.Release, "version of lrca that made the fit")
	primary.Add("PERCHIP", c.PerChip, "each chip has a model of its own")
	primary.Add("NPARTS", len(c.Parts), "number of models, told apart by EXTVER")
	if c.PixelScaleArcsec > 0 {
		primary.Add("PIXSCALE", c.PixelScaleArcsec, "arcsec per pixel")
	}
	primary.Add(checksumKey, int(checksumSharedV2(c)), "checksum of these cards and the shared tables")
	w := fits.NewWriter(out)
	w.Primary(primary)
	writeStars(w, c.Stars)
	w.Table(notesTable, nil, fits.Strings("NOTE", c.Notes))
	writeOptions(w, c.Options)
	star.WriteWavelengths(w, c.WavelengthNM)
	star.WritePassband(w, c.Passband)
	if err := cmp.Or(star.WriteChips(w, c.Chips), writeSeries(w, c)); err != nil {
		return err
	}
	for i, part := range c.Parts {
		if err := writePart(w, part, i+1); err != nil {
			return err
		}
	}
	return w.Close()
}

// Decode reads a model file.
func Decode(file *fits.File) (*Contents, error) {
	version := file.Primary().IntOr(versionKey, 0)
	switch {
	case version < 1:
		return nil, fmt.Errorf("%s: %w; make one with lrca fit", file.Name, ErrNotModel)
	case version > Version:
		return nil, fmt.Errorf("%s: %w (format %d; this one reads up to %d); upgrade lrca", file.Name, ErrNewer, version, Version)
	}
	c, err := decoders[version-1](file)
	if err != nil && !errors.Is(err, ErrNewer) {
		return nil, Damaged(err)
	}
	return c, err
}

// Damaged marks the cause as a fault in a model file.
func Damaged(cause error) error {
	return fmt.Errorf("%w: %w; copy or fit it again", ErrDamaged, cause)
}

// readContents reads the HDUs that every version has, and each part by the version's own function.
func readContents(file *fits.File, readPart func(*partReader) Part) (*Contents, error) {
	primary := file.Primary()
	c := &Contents{PerChip: primary.Bool("PERCHIP"), PixelScaleArcsec: primary.FloatOr("PIXSCALE", 0)}
	partCount := primary.IntOr("NPARTS", 0)
	if partCount < 1 || partCount > 1 && !c.PerChip {
		return nil, fmt.Errorf("%s: NPARTS is %d", file.Name, partCount)
	}
	var errs [5]error
	c.Stars, errs[0] = readStars(file)
	c.Notes, errs[1] = readNotes(file)
	if nodes, err := file.Table(star.WavelengthTable); err == nil {
		c.WavelengthNM, errs[2] = fits.ReadColumn[float64](nodes, "WAVELENGTH")
	}
	c.Chips, errs[3] = star.ReadChips(file)
	c.Release = primary.Text(releaseKey)
	c.Options, errs[4] = readOptions(file)
	err := cmp.Or(errs[:]...)
	for number := 1; number <= partCount && err == nil; number++ {
		r := &partReader{file: file, number: number}
		c.Parts = append(c.Parts, readPart(r))
		err = r.err
	}
	return c, err
}
