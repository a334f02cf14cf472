// Package ingest builds a star set from input files. It drives the packages catalog, image and selection:
// catalogues are streamed, only the brightest candidates are stored, and only the selected stars get stamps.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/npy"
	"github.com/lambdarca/lrca/internal/selection"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// reader is the state of one call of Read.
type reader struct {
	options.Input
	ctx       context.Context
	notes     []string
	openFiles []interface{ Close() }
	inMemory  *fits.File // the only input, or nil

	set          *star.Set
	origins      []catalog.Origin // of each star
	observedYear float64          // the exposure's date, or 0 if unknown
	hasHead      bool             // a .head file has replaced the WCS from which a catalogue's sky positions came
	selector     *selection.Selector
	isDetecting  bool // there is no catalogue
	rowCount     int  // of all catalogues so far
	scale        int  // of the sizes from which the measurement of sources starts
}

// inputKind describes the content of an input.
type inputKind string

const (
	starFile    inputKind = "a star file"
	stampArray  inputKind = "an array of stamps"
	imageFile   inputKind = "an image"
	catalogFile inputKind = "a catalogue"
)

// input is an open file. The selector chooses among its images.
type input struct {
	*table.File
	path, selector string
	kind           inputKind
}

// Read returns the validated stars of the inputs, and notes for the user on what was left out.
// The inputs are of one kind, and several catalogues or images are the chips of one exposure,
// unless they are a series.
func Read(ctx context.Context, names []string, o options.Input) (*star.Set, []string, error) {
	return read(&reader{Input: o, ctx: ctx}, names)
}

func read(r *reader, names []string) (_ *star.Set, _ []string, err error) {
	r.Input, err = r.Resolve()
	if err != nil {
		return nil, nil, err
	}
	if r.Series {
		return readSeries(r.ctx, names, r.Input)
	}
	defer r.close()
	err = readStars(r, names)
	if err == nil {
		err = ApplyPointing(r.set, r.Pointing)
	}
	if err != nil {
		return nil, r.notes, err
	}
	solveMissingWCS(r)
	set, err := r.set.ValidateAtLeast(*cmp.Or(r.MinStars, new(star.MinStars)))
	if errors.Is(err, star.ErrTooFewStars) {
		advice := "Give more stars"
		if r.Select == options.SelectAuto {
			advice = "Check any catalogue's positions, guide the selection with InputOptions.MinSNR or InputOptions.MaxFWHM, " +
				"or pass InputOptions.Select=none to keep every row"
		}
		err = fmt.Errorf("%w. %s", err, advice)
	}
	if err != nil {
		return set, r.notes, fmt.Errorf("%s: %w", strings.Join(names, ", "), err)
	}
	return set, r.notes, nil
}

func (r *reader) close() {
	for _, file := range r.openFiles {
		file.Close()
	}
}

func (r *reader) addNote(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// readStars reads the pixels and the SEDs. It checks the SED options first, since the pixels take longer.
func readStars(r *reader, names []string) error {
	if !r.Given() && r.Colours == "" {
		return readPixels(r, names)
	}
	spectra, err := catalog.NewSpectra(r.SEDOptions)
	if err == nil {
		err = readPixels(r, names)
	}
	if err != nil {
		return err
	}
	notes, err := spectra.Attach(r.ctx, r.set, r.origins, r.observedYear, r.Input)
	r.notes = append(r.notes, notes...)
	return err
}

func (r *reader) openInput(name string) (in input, err error) {
	if r.inMemory != nil {
		return input{File: &table.File{FITS: r.inMemory}, path: name, kind: imageFile}, nil
	}
	in.path, in.selector = fits.SplitSelector(name)
	if npy.Is(in.path) {
		in.kind = stampArray
		return in, nil
	}
	in.kind = catalogFile
	in.File, err = r.openTables(in.path)
	if err != nil || in.FITS == nil {
		return in, err
	}
	hasImage := slices.ContainsFunc(in.FITS.HDUs, func(h *fits.HDU) bool { return len(h.Shape) > 1 })
	if stars := in.FITS.Find(star.StarsTable); stars != nil && stars.Kind == fits.TableHDU && (!hasImage || len(r.Catalogs) == 0) {
		in.kind = starFile
	} else if hasImage {
		in.kind = imageFile
	}
	return in, nil
}

func (r *reader) openTables(path string) (*table.File, error) {
	file, err := catalog.Open(path, r.Input)
	if err == nil {
		r.openFiles = append(r.openFiles, file)
	}
	return file, err
}

func (r *reader) openCatalog(path string) ([]*catalog.Table, error) {
	file, err := r.openTables(path)
	if err != nil {
		return nil, err
	}
	return catalog.FindTables(file, r.Input)
}

func readPixels(r *reader, names []string) error {
	if len(names) == 0 {
		return errors.New("there is no input; give a star file, an LDAC catalogue or an image")
	}
	var inputs []input
	for _, name := range names {
		in, err := r.openInput(name)
		if err != nil {
			return err
		}
		inputs = append(inputs, in)
		if in.selector != "" && in.kind != imageFile {
			r.addNote("%s: is %s, which is read whole; [%s] selects only among images", in.path, in.kind, in.selector)
		}
		if in.kind != inputs[0].kind {
			return fmt.Errorf("%s is %s but %s is %s; give inputs of one kind, and an image's catalogue with InputOptions.Catalogs",
				names[0], inputs[0].kind, name, in.kind)
		}
	}
	if err := checkFileCounts(&r.Input, inputs); err != nil {
		return err
	}
	switch inputs[0].kind {
	case imageFile:
		return readAtBestScale(r, inputs, readImages)
	case catalogFile:
		return readAtBestScale(r, inputs, readVignettes)
	}
	r.Select = options.SelectNone
	return readStamps(r, inputs)
}

// readAtBestScale calls readInputs for a PSF of ordinary size and, if that finds too few stars, for a much wider one, such as a defocused ring.
func readAtBestScale(r *reader, inputs []input, readInputs func(*reader, []input) error) error {
	const wideScale = 4
	wide := reader{Input: r.Input, ctx: r.ctx, inMemory: r.inMemory, notes: slices.Clone(r.notes), scale: wideScale}
	if err := readInputs(r, inputs); err != nil || r.Select == options.SelectNone || r.set.Usable() >= star.MinStars {
		return err
	}
	err := readInputs(&wide, inputs)
	r.openFiles = append(r.openFiles, wide.openFiles...)
	if err == nil && wide.set.Usable() >= star.MinStars {
		r.set, r.origins, r.notes = wide.set, wide.origins, wide.notes
	}
	return r.ctx.Err()
}

// checkFileCounts checks the numbers of catalogues and maps against the inputs.
func checkFileCounts(o *options.Input, inputs []input) error {
	first, n := inputs[0], len(inputs)
	switch {
	case first.kind == stampArray && len(o.Catalogs) == 0:
		return fmt.Errorf("%s: is %s; give the positions of its stars with InputOptions.Catalogs", first.path, first.kind)
	case first.kind != imageFile && first.kind != stampArray && len(o.Catalogs) > 0:
		return fmt.Errorf("%s: is %s; InputOptions.Catalogs applies to an image or to .npy stamps", first.path, first.kind)
	case len(o.Catalogs) != n && (len(o.Catalogs) > 1 || first.kind == stampArray):
		return fmt.Errorf("there are %d catalogues for %d inputs; give one in InputOptions.Catalogs for each", len(o.Catalogs), n)
	case min(len(o.Weights), 1)+min(len(o.Variances), 1)+min(len(o.RMS), 1) > 1:
		return errors.New("InputOptions.Weights, InputOptions.Variances and InputOptions.RMS each give the noise; pass one of them")
	}
	for _, maps := range [][]string{o.Weights, o.Variances, o.RMS, o.Masks} {
		if len(maps) > 0 && first.kind != imageFile {
			return fmt.Errorf("%s: is %s; a noise map or a mask applies to an image", first.path, first.kind)
		}
		if len(maps) > 0 && len(maps) != n {
			return fmt.Errorf("%s: there are %d such maps for %d images; give one for each", maps[0], len(maps), n)
		}
	}
	return nil
}
