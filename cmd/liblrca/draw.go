//go:build cgo

package main

import (
	"errors"
	"math"
	"slices"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

func init() {
	register("resolve", resolve)
	register("draw", draw)
	register("shapes", shapes)
	register("realisation", drawRealisation)
	register("flags", flags)
	register("cube", cube)
	register("export", export)
	register("locate", locate)
}

// targetLen numbers make a target: x, y, chip, wavelength or colour, the offset's x and y, the exposure and the flux.
const targetLen = 8

// sampling is how and from what model to draw.
type sampling struct {
	Model      uint64  `json:"model"`
	Oversample float64 `json:"oversample"`
	Size       int64   `json:"size"`
	Threads    int32   `json:"threads"`
	NoPixel    bool    `json:"no_pixel"`
	Exact      bool    `json:"exact"`
	InPhase    bool    `json:"in_phase"`
	ByColour   bool    `json:"by_colour"`
}

func (s sampling) model() *lrca.Model { return lookupModel(uintptr(s.Model)) }

func (s sampling) options() lrca.DrawOptions {
	return lrca.DrawOptions{Oversample: s.Oversample, Size: int(s.Size), NoPixel: s.NoPixel, Exact: s.Exact, Threads: int(s.Threads)}
}

// drawRequest has the layout of _REQUEST in python/lrca/_model.py.
type drawRequest struct {
	sampling
	Targets, Nodes, Photons int64 // how many of each
}

// targets joins positions with their colours, or with one row of photons for all or for each.
func (s sampling) targets(positions, nodes []float64, photons []float32) ([]lrca.Target, error) {
	passband := s.model().Passband()
	hasColours := passband != nil && passband.Colours != nil
	if s.ByColour && !hasColours && lrca.IsChromatic(s.model()) {
		return nil, errors.New("the model was fitted without colours; pass sed=lrca.SED.make(bandpass, colour=…, filters=…, mag_system=…)")
	}
	list := make([]lrca.Target, len(positions)/targetLen)
	for i := range list {
		p, spectrum := positions[i*targetLen:], lrca.SED{WavelengthNM: nodes, Photons: photons}
		if len(photons) > len(nodes) {
			spectrum.Photons = photons[i*len(nodes):][:len(nodes)]
		}
		list[i] = lrca.Target{X: p[0], Y: p[1], Chip: int(p[2]), WavelengthNM: p[3], SED: spectrum, OffsetX: p[4], OffsetY: p[5], Exposure: int(p[6]), Flux: p[7]}
		if s.ByColour {
			list[i].WavelengthNM = 0
		}
		if s.ByColour && hasColours {
			fractions, err := passband.Colours.ComputeSED(p[3])
			if err != nil {
				return nil, stripSingleIndex(list, &lrca.TargetError{Index: i, Err: err})
			}
			list[i].SED = lrca.SED{WavelengthNM: passband.Colours.WavelengthNM, Photons: fractions}
		}
		if s.InPhase {
			list[i] = list[i].InPhase()
		}
	}
	return list, nil
}

// readTargets reads the call's first three arrays: positions, wavelengths and photons.
func (s sampling) readTargets(c *call) ([]lrca.Target, error) {
	return s.targets(array[float64](c, 0), array[float64](c, 1), array[float32](c, 2))
}

func (s sampling) classify(list []lrca.Target) []lrca.Flags {
	const targetsPerTask = 4096
	model, all := s.model(), make([]lrca.Flags, len(list))
	parallel.For(int(s.Threads), (len(list)+targetsPerTask-1)/targetsPerTask, func(_, task int) {
		for i := task * targetsPerTask; i < min((task+1)*targetsPerTask, len(list)); i++ {
			all[i] = model.Flags(list[i])
		}
	})
	return all
}

// stripSingleIndex drops the index from the error of an only target.
func stripSingleIndex(list []lrca.Target, err error) error {
	if targetError, ok := errors.AsType[*lrca.TargetError](err); ok && len(list) == 1 {
		return targetError.Err
	}
	return err
}

func resolve(_ *call, s sampling) (any, error) {
	options, err := s.model().Resolve(s.options())
	return options.Size, err
}

// arrayRequest is a sampling of targets that may be elements of an array.
type arrayRequest struct {
	sampling
	IsArray bool `json:"is_array"`
}

// computeRows has compute fill a row of the call's fourth array for each target, and attaches the
// targets' flags. In an array, a target without a PSF gets NaN, where a single one is an error.
func computeRows[T linalg.Float](c *call, r arrayRequest, compute func(dst []T, list []lrca.Target) error) error {
	list, err := r.readTargets(c)
	if err != nil || len(list) == 0 {
		attach(c, []lrca.Flags{})
		return err
	}
	dst, all := array[T](c, 3), r.classify(list)
	attach(c, all)
	// A copy of the first defined target stands in for each undefined one, which keeps the rows in place.
	isUndefined := func(f lrca.Flags) bool { return r.IsArray && f&lrca.FlagNoPSF != 0 }
	if first := slices.IndexFunc(all, func(f lrca.Flags) bool { return !isUndefined(f) }); first >= 0 {
		for i, f := range all {
			if isUndefined(f) {
				list[i] = list[first]
			}
		}
		err = compute(dst, list)
		if targetError, ok := errors.AsType[*lrca.TargetError](err); ok {
			targetError.Index = max(targetError.Index, first)
		}
	}
	width := len(dst) / len(list)
	for i, f := range all {
		if isUndefined(f) {
			linalg.Fill(dst[i*width:][:width], T(math.NaN()))
		}
	}
	return stripSingleIndex(list, err)
}

func draw(c *call, r arrayRequest) (any, error) {
	return nil, computeRows(c, r, func(dst []float32, list []lrca.Target) error { return r.model().DrawAll(c.ctx, dst, list, r.options()) })
}

func shapes(c *call, r arrayRequest) (any, error) {
	return nil, computeRows(c, r, func(dst []float64, list []lrca.Target) error {
		measured, err := r.model().Shapes(c.ctx, list, int(r.Threads))
		out := dst[:0]
		for _, m := range measured {
			out = appendShapes(out, m)
		}
		return err
	})
}

// appendShapes appends the fields of _SHAPES in python/lrca/_model.py.
func appendShapes(values []float64, shapes lrca.Shapes) []float64 {
	for _, s := range []lrca.Shape{shapes.Pixel, shapes.Sky, shapes.PixelError, shapes.SkyError} {
		values = append(values, s.Size, s.E1, s.E2)
	}
	return values
}

type realisationKeywords struct {
	Model uintptr `json:"model"`
	Seed  uint64  `json:"seed"`
}

// drawRealisation attaches the bytes of a model that is drawn from the posterior.
func drawRealisation(c *call, keywords realisationKeywords) (any, error) {
	model, err := lrca.DrawRealisation(lookupModel(keywords.Model), keywords.Seed)
	if err != nil {
		return nil, err
	}
	return nil, attachModel(c, model)
}

func flags(c *call, s sampling) (any, error) {
	list, err := s.readTargets(c)
	attach(c, s.classify(list))
	return nil, err
}

// cube attaches the flags of a target, and its planes by wavelength or, if it has a spectrum, its one PSF on the same grid.
func cube(c *call, s sampling) (any, error) {
	list, err := s.readTargets(c)
	if err != nil {
		return nil, err
	}
	var planes *lrca.Cube
	t := list[0]
	if t.WavelengthNM == 0 && t.SED.Photons == nil {
		planes, err = s.model().Cube(t, s.options())
	} else {
		planes, err = lrca.DrawPlane(s.model(), t, s.options())
	}
	if err != nil {
		return nil, err
	}
	attach(c, s.classify(list))
	attach(c, planes.Samples)
	value := map[string]any{"wavelengths": planes.WavelengthNM, "size": planes.Size, "oversample": planes.Oversample}
	if jacobian, ok := s.model().Jacobian(t); ok {
		value["jacobian"] = jacobian
	}
	return value, nil
}

type exportKeywords struct {
	sampling
	Path string `json:"path"`
}

// export writes the STDPSF file of a target's chip and spectrum, and returns the notes.
func export(c *call, k exportKeywords) (any, error) {
	list, err := k.readTargets(c)
	if err != nil {
		return nil, err
	}
	o := lrca.ExportOptions{Format: "stdpsf", Target: list[0], Chips: []int{list[0].Chip}, DrawOptions: k.options()}
	result, err := k.model().Export(c.ctx, k.Path, o)
	return result.Notes, err
}

// locate turns rows of RA, Dec and a spare number into x, y and chip. In an
// array, a position that is near no chip gets NaN, NaN and −1.
func locate(c *call, r arrayRequest) (any, error) {
	for row := range slices.Chunk(array[float64](c, 0), 3) {
		t, err := r.model().Locate(row[0], row[1])
		if r.IsArray && errors.Is(err, lrca.ErrOffChips) {
			t = lrca.Target{X: math.NaN(), Y: math.NaN(), Chip: -1}
		} else if err != nil {
			return nil, err
		}
		row[0], row[1], row[2] = t.X, t.Y, float64(t.Chip)
	}
	return nil, nil
}
