package ingest

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/selection"
	"github.com/lambdarca/lrca/internal/table"
)

var imageTuning = struct {
	maxPending, marginPx int
	maxShiftPx           float64
}{
	maxPending: 1 << 16, // sources that are queued before their images are loaded; bounds the memory
	marginPx:   2,       // a star's central 3×3 pixels must be on the image
	maxShiftPx: 0.7,     // or FWHM/5 for a skewed PSF: a larger median shift suggests 0-based positions or a wrong WCS
}

// imageReader reads stars from images, with one chip in memory at a time.
type imageReader struct {
	*reader
	images       []*image.Chip
	loadedIndex  int
	pending      [][]catalog.Source // for each chip
	pendingCount int
	positions    [][][2]float64 // of all sources, for each chip
}

func readImages(r *reader, inputs []input) error {
	ir := &imageReader{reader: r}
	var headers []fits.Header
	var names []string
	chipIndices := make([][]int, max(len(r.Catalogs), 1)) // of each catalogue
	for i, in := range inputs {
		chips, err := openChips(r, in, i)
		if err != nil {
			return err
		}
		chipHeaders, err := readImageHeaders(r, in, chips)
		if err != nil {
			return err
		}
		headers = append(headers, chipHeaders...)
		for _, chip := range chips {
			chipIndices[i%len(chipIndices)] = append(chipIndices[i%len(chipIndices)], len(ir.images))
			ir.images, names = append(ir.images, chip), append(names, chip.Science.String())
		}
	}
	if err := r.initChips(headers, names); err != nil {
		return err
	}
	ir.positions = make([][][2]float64, len(ir.images))
	ir.pending = make([][]catalog.Source, len(ir.images))
	side := r.Stamp
	for i, path := range r.Catalogs {
		tables, err := r.openCatalog(path)
		if err == nil && side == 0 && tables[0].Vignet != nil {
			side, _, err = tables[0].StampShape()
		}
		if err == nil {
			err = ir.scanCatalog(tables, chipIndices[i])
		}
		if err != nil {
			return err
		}
	}
	if len(r.Catalogs) == 0 {
		if err := detectSources(ir); err != nil {
			return err
		}
	}
	if err := ir.measurePending(); err != nil {
		return err
	}
	result, err := ir.selectStars(slices.Concat(r.Catalogs, []string{inputs[0].path})[0])
	if err != nil {
		return err
	}
	if math.Hypot(result.ShiftX, result.ShiftY) > max(imageTuning.maxShiftPx, result.FWHM/5) {
		r.addNote("the stars lie (%+.1f, %+.1f) pixels from the catalogue's positions; check the WCS, or pass InputOptions.ZeroBased if it counts from 0",
			result.ShiftX, result.ShiftY)
	}
	profileSide, err := ir.measureProfileSide(result)
	if err != nil {
		return err
	}
	side = cmp.Or(side, profileSide)
	if err := r.setStampSize(names[0], side, side); err != nil {
		return err
	}
	listNeighbours(r.set, result.Sources, ir.positions, r.Threads)
	return ir.extractStamps(result.Sources, profileSide)
}

// openChips returns the chips of input i, with the maps of the options, else those of its own file.
func openChips(r *reader, in input, i int) ([]*image.Chip, error) {
	chips, err := image.OpenChips(in.FITS, in.selector, !r.NoMaps)
	if err != nil {
		return nil, err
	}
	for role, names := range [][]string{image.Weight: r.Weights, image.Variance: r.Variances, image.RMS: r.RMS, image.Mask: r.Masks} {
		if len(names) == 0 {
			continue
		}
		path, selector := fits.SplitSelector(names[i])
		file, err := fits.Open(path)
		if err != nil {
			return nil, err
		}
		r.openFiles = append(r.openFiles, file)
		if err := image.AttachMaps(chips, file, selector, image.Role(role)); err != nil {
			return nil, err
		}
	}
	if names := chips[0].ListImplicitMaps(); names != nil {
		r.addNote("%s: its maps are used: %s", in.path, strings.Join(names, ", "))
	}
	return chips, nil
}

// scanCatalog queues the rows of a catalogue on the chips with these indices.
func (r *imageReader) scanCatalog(tables []*catalog.Table, chipIndices []int) error {
	for i, t := range tables {
		indices := chipIndices
		if len(tables) == len(chipIndices) {
			indices = chipIndices[i : i+1]
		}
		assign, err := r.newChipAssigner(t, indices, len(tables) == 1 || len(tables) == len(chipIndices))
		if err != nil {
			return err
		}
		if len(indices) == 1 { // SExtractor may have been given a gain that the image's header lacks
			chip := &r.set.Chips[indices[0]]
			chip.Gain = cmp.Or(r.Gain, findPositive(t.Header, "SEXGAIN"), chip.Gain)
			r.set.Gain = r.set.Chips[0].Gain
		}
		err = r.scanSources(t, func(source catalog.Source, _ *table.Row) error {
			assign(source)
			if r.pendingCount >= imageTuning.maxPending {
				return r.measurePending()
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// loadChip loads a chip's image, and releases the previous one.
func (r *imageReader) loadChip(chipIndex int) error {
	if r.loadedIndex != chipIndex {
		r.images[r.loadedIndex].Release()
	}
	r.loadedIndex = chipIndex
	chip := r.images[chipIndex]
	isFirstLoad := !chip.HasSky()
	err := cmp.Or(r.ctx.Err(), chip.Load(r.MaskBits, r.Threads))
	if err == nil && isFirstLoad {
		subtractSkyFromSaturation(&r.set.Chips[chipIndex], chip.SkyLevel())
		r.notes = append(r.notes, chip.Notes...)
		// The header's gain is often the detector's, while the image is in other units.
		r.set.Chips[chipIndex].Gain = cmp.Or(r.Gain, chip.MeasuredGain(), r.set.Chips[chipIndex].Gain)
		r.set.Gain = r.set.Chips[0].Gain
	}
	return err
}

func (r *imageReader) measurePending() error {
	for chipIndex, batch := range r.pending {
		if len(batch) == 0 {
			continue
		}
		if err := r.loadChip(chipIndex); err != nil {
			return err
		}
		r.selector.Measure(batch, func(i int) selection.Cutout {
			chip, x, y := r.images[chipIndex], batch[i].X, batch[i].Y
			return selection.Cutout{
				Crop:  func(side int) image.Raster { return chip.ExtractStamp(side, side, x, y) },
				Sigma: chip.SkyNoise(x, y), Correlation: chip.NoiseCorrelation(), Saturation: r.set.Chips[chipIndex].Saturation,
			}
		})
	}
	clear(r.pending)
	r.pendingCount = 0
	return nil
}
