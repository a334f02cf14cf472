package modelfile

import (
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
)

// The HDUs of one part, which share an EXTVER.
const (
	atomsImage      = "ATOMS"
	alphaImage      = "ALPHA"
	harmonicsImage  = "HARMONICS"
	landmarksTable  = "LANDMARKS"
	settingsHeader  = "SETTINGS"
	refractionTable = "REFRACTION"
	zernikesTable   = "ZERNIKES"
	posteriorImage  = "POSTERIOR"
)

// writePart writes the HDUs of a part in the current version.
func writePart(w *fits.Writer, part Part, number int) error {
	p := part.Params
	var terms []encodedTerm
	for _, term := range p.Terms {
		data, err := basis.Encode(term)
		if err != nil {
			return fmt.Errorf("term %q: %w", term.Name, err)
		}
		terms = append(terms, encodedTerm{term.Name, data})
	}
	own := fits.Header{{Key: "EXTVER", Value: number}}
	header := slices.Clone(own)
	header.Add("TRANSPRT", p.Path.Name, "path between a component's atoms")
	header.Add("NITER", p.Path.Iterations, "Sinkhorn iterations")
	for _, s := range listScalarsV2(p) {
		header.Add(s.key, *s.value, s.comment)
	}
	header.Add("CHIP", part.Chip, "the chip, if PERCHIP")
	header.Add(checksumKey, int(checksumPartV2(part, terms)), "checksum of the parameters")
	fits.WriteImage(w, atomsImage, header, p.Atoms.Clone().Data, p.Grid.Size, p.Grid.Size, p.AtomsPerComponent(), p.Atoms.Rows)
	fits.WriteImage(w, alphaImage, own, p.Alpha.Clone().Data, p.Alpha.Cols, p.Alpha.Rows)
	fits.WriteImage(w, harmonicsImage, own, p.Field.Weights.Clone().Data, p.Field.Weights.Cols, p.Field.Weights.Rows)
	for i, term := range terms {
		named := slices.Concat(own, fits.Header{{Key: "BASIS", Value: term.name, Comment: "the term; the data are its basis as JSON"}})
		fits.WriteImage(w, fits.Nth(termImage, i+1), named, term.data, len(term.data))
	}
	landmarks := p.Field.Landmarks
	w.Table(landmarksTable, own, fits.Cells("XY", len(landmarks), func(row int) []float64 { return landmarks[row][:] }, 2).WithUnit("pixel"))
	if shifts := p.ExposureRefractionPx; shifts != nil {
		w.Table(refractionTable, own, fits.Cells("XY", len(shifts), func(row int) []float64 { return shifts[row][:] }, 2).WithUnit("pixel"))
	}
	if z := part.Zernikes; z != nil {
		w.Table(zernikesTable, own,
			fits.Cells("NOLL", len(z.Noll), func(row int) []int32 { return []int32{int32(z.Noll[row])} }),
			fits.Numbers("COEFF", slices.Concat(z.CoefficientsNM...), p.Field.Len()).WithUnit("nm"))
	}
	if err := writePosterior(w, own, p.Posterior); err != nil {
		return err
	}
	// The settings come last and are required, so that a file cut between two HDUs is noticed.
	settings := slices.Clone(own)
	for _, s := range part.Settings {
		if x, ok := s.Value.(float64); ok && (math.IsNaN(x) || math.IsInf(x, 0)) {
			s.Value = fmt.Sprint(x) // a card holds only finite numbers
		}
		settings.Add(s.Key, s.Value, s.Comment)
	}
	fits.BeginImage[uint8](w, settingsHeader, settings)
	return w.Err()
}

// partReader reads the HDUs of one part. It keeps its first error, after which its methods do nothing.
type partReader struct {
	file   *fits.File
	number int
	err    error
}

func (r *partReader) find(name string) *fits.HDU {
	for _, hdu := range r.file.HDUs {
		if hdu.Name == name && hdu.Header.IntOr("EXTVER", 1) == r.number {
			return hdu
		}
	}
	return nil
}

// require returns an HDU with the given number of axes, or nil after an error.
func (r *partReader) require(name string, axes int) *fits.HDU {
	hdu := r.find(name)
	if r.err == nil && (hdu == nil || hdu.Header.IntOr("NAXIS", 0) != axes) {
		r.err = fmt.Errorf("%s has no extension %s of %d axes", r.file.Name, name, axes)
	}
	if r.err != nil {
		return nil
	}
	return hdu
}

// readMatrix returns an image with a row per index of its last axis.
func (r *partReader) readMatrix[T linalg.Float](name string, axes int) (m linalg.Mat[T]) {
	if hdu := r.require(name, axes); hdu != nil {
		var pixels []T
		pixels, r.err = fits.ReadImage[T](hdu)
		if len(pixels) > 0 {
			rows := hdu.Shape[axes-1]
			m = linalg.AsMat(pixels, rows, len(pixels)/rows)
		}
	}
	return m
}

// readBytes returns an image of bytes along one axis.
func (r *partReader) readBytes(name string) (data []byte) {
	if hdu := r.require(name, 1); hdu != nil {
		data, r.err = fits.ReadBytes(hdu)
	}
	return data
}

// readRows returns a column whose cells hold the given number of values.
func (r *partReader) readRows(name, column string, width int) [][]float64 {
	hdu := r.require(name, 2)
	if hdu == nil {
		return nil
	}
	var table *fits.Table
	var values []float64
	table, r.err = hdu.Table()
	if r.err == nil {
		values, r.err = fits.ReadColumn[float64](table, column)
	}
	if r.err == nil && len(values) != width*table.NumRows {
		r.err = hdu.Errorf("column %s does not have %d values a row", column, width)
	}
	if r.err != nil {
		return nil
	}
	return slices.Collect(slices.Chunk(values, max(width, 1)))
}

// readPart reads the HDUs that every version has, and the given scalars.
func (r *partReader) readPart(listScalars func(*model.Params) []scalar) Part {
	p := &model.Params{
		Atoms: r.readMatrix[float32](atomsImage, 4),
		Alpha: r.readMatrix[float64](alphaImage, 2),
		Field: &basis.Harmonics{Weights: r.readMatrix[float64](harmonicsImage, 2)},
	}
	for _, xy := range r.readRows(landmarksTable, "XY", 2) {
		p.Field.Landmarks = append(p.Field.Landmarks, basis.Point(xy))
	}
	part := Part{Params: p}
	if r.find(zernikesTable) != nil {
		part.Zernikes = &model.Zernikes{CoefficientsNM: r.readRows(zernikesTable, "COEFF", p.Field.Len())}
		for _, noll := range r.readRows(zernikesTable, "NOLL", 1) {
			part.Zernikes.Noll = append(part.Zernikes.Noll, int(noll[0]))
		}
	}
	settings, atoms := r.require(settingsHeader, 0), r.require(atomsImage, 4)
	if r.err == nil && len(p.Atoms.Data) == 0 {
		r.err = atoms.Errorf("there are no atoms")
	}
	if r.err != nil {
		return part
	}
	part.Chip, part.Settings = atoms.Header.IntOr("CHIP", 0), readSettings(settings.Header)
	p.Grid.Size, p.Path.Name, p.Path.Iterations = atoms.Shape[0], atoms.Header.Text("TRANSPRT"), atoms.Header.IntOr("NITER", 0)
	for _, s := range listScalars(p) {
		*s.value = atoms.Header.FloatOr(s.key, math.NaN())
	}
	return part
}

func (r *partReader) verifyChecksum(compute func() uint32) {
	if atoms := r.require(atomsImage, 4); atoms != nil && int(compute()) != atoms.Header.IntOr(checksumKey, -1) {
		r.err = atoms.Errorf("the parameters do not match their checksum")
	}
}

func readSettings(header fits.Header) []model.Setting {
	structural := []string{"XTENSION", "BITPIX", "NAXIS", "PCOUNT", "GCOUNT", "EXTNAME", "EXTVER", "LONGSTRN", "CHECKSUM", "DATASUM"}
	var settings []model.Setting
	for _, card := range header {
		if integer, ok := card.Value.(int64); ok {
			card.Value = int(integer)
		}
		if card.Value != nil && !slices.Contains(structural, card.Key) {
			settings = append(settings, model.Setting(card))
		}
	}
	return settings
}
