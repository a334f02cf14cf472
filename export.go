package lrca

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lambdarca/lrca/internal/export"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/wcs"
)

// ExportOptions say what [Model.Export] writes.
type ExportOptions struct {
	Format string // "piff", "psfex" or "stdpsf"
	// Target gives the wavelength or the SED, and the flux. Its position and chip are ignored.
	Target Target
	Chips  []int // all if empty; "stdpsf" holds one
	// ColourName, for "piff", makes the colour a property of this name, in place of the target's spectrum.
	ColourName  string
	Colours     *options.ColourSystem // by default the model's
	ColourRange [2]float64            // by default Colours.Range
	// Tolerance is the relative error that the interpolation over the chip may have. By default it is 0.002 or less.
	Tolerance float64
	// Oversample and Size are by default the smallest that suit the format's readers. NoPixel is ignored.
	DrawOptions
}

// ExportResult describes an exported file.
type ExportResult struct {
	MaxError float64  // the maximum relative difference between its interpolated stamps and the model
	Notes    []string // what its user should know
}

// Export stores the model for Piff, for PSFEx's readers, or for photutils.
func (m *Model) Export(ctx context.Context, path string, o ExportOptions) (result ExportResult, err error) {
	sources, err := newExportSources(ctx, m, &o)
	if err != nil {
		return result, err
	}
	result.Notes = slices.Concat(describeCoverage(m, o.Chips), describeIgnoredSpectrum(m, o.ColourName != "" || o.Target.hasSpectrum()))
	settings := o.settings()
	err = fits.WriteFile(path, func(w *fits.Writer) (err error) {
		switch o.Format {
		case "psfex":
			result.MaxError, err = export.WritePSFEx(w, sources, settings)
		case "piff":
			sources = slices.DeleteFunc(sources, func(s *export.Source) bool { return s.Draw == nil })
			result.MaxError, err = export.WritePiff(w, sources, o.ColourName, settings)
		case "stdpsf":
			if len(sources) > 1 {
				return fmt.Errorf("the format stdpsf holds one chip, and the model has %d; give a chip", len(sources))
			}
			var wings export.Wings
			result.MaxError, wings, err = export.WriteSTDPSF(w, sources[0], settings)
			result.Notes = append(result.Notes, fmt.Sprintf("The fluxes count %.1f%% ± %.1f%% of the light beyond %.0f pixels, estimated from the wings.",
				100*wings.Beyond, 100*wings.Error, wings.RadiusPx))
		default:
			err = fmt.Errorf("unknown format %q: use piff, psfex or stdpsf", o.Format)
		}
		return err
	})
	if o.ColourName != "" {
		result.Notes = append(result.Notes, fmt.Sprintf("The file holds %s from %.2f to %.2f; clip colours to that range.", o.ColourName, o.ColourRange[0], o.ColourRange[1]))
	}
	return result, err
}

// WritePSFEx is [Model.Export] in the format "psfex", and returns its MaxError. A chip without a model gets zeros.
func (m *Model) WritePSFEx(ctx context.Context, path string, spectrum Target, chips []int, o DrawOptions) (maxError float64, err error) {
	result, err := m.Export(ctx, path, ExportOptions{Format: "psfex", Target: spectrum, Chips: chips, DrawOptions: o})
	return result.MaxError, err
}

func (o *ExportOptions) settings() export.Settings {
	return export.Settings{Size: o.Size, Oversample: o.Oversample, Tolerance: o.Tolerance, Threads: o.Threads}
}

func checkExportSampling(m *Model, o DrawOptions) error {
	if _, err := m.Resolve(DrawOptions{Oversample: o.Oversample, Size: cmp.Or(o.Size, 1)}); err != nil {
		return err
	}
	if o.Size != 0 && (o.Size%2 == 0 || o.Size > export.MaxSize) {
		return fmt.Errorf("the size is %d; an export needs an odd one up to %d, since GalSim centres an even one between samples", o.Size, export.MaxSize)
	}
	return nil
}

// resolveColours checks the options of the colour property, and fills in their defaults.
func (o *ExportOptions) resolveColours(m *Model) error {
	if o.ColourName == "" {
		if o.ColourRange != [2]float64{} {
			return errors.New("a range of colours needs the name of the colour's property")
		}
		return nil
	}
	if o.Colours == nil && m.Passband() != nil {
		o.Colours = m.Passband().Colours
	}
	switch {
	case o.Format != "piff":
		return fmt.Errorf("the format %s holds one spectrum, and the colour %s is not a number", o.Format, o.ColourName)
	case o.Target.hasSpectrum():
		return errors.New("give a spectrum or the name of a colour, not both")
	case o.Colours == nil:
		return ErrNoColours
	}
	o.ColourRange = cmp.Or(o.ColourRange, o.Colours.Range)
	if !(o.ColourRange[0] < o.ColourRange[1]) {
		return fmt.Errorf("the range of colours is %g to %g; give an increasing one", o.ColourRange[0], o.ColourRange[1])
	}
	return nil
}

// newExportSources checks and resolves the options, and returns the PSF of each of their chips.
func newExportSources(ctx context.Context, m *Model, o *ExportOptions) ([]*export.Source, error) {
	if err := cmp.Or(checkExportSampling(m, o.DrawOptions), o.resolveColours(m)); err != nil {
		return nil, err
	}
	if !(o.Tolerance >= 0 && o.Tolerance < 1) {
		return nil, fmt.Errorf("the tolerance is %g%%; give one between 0 and 100%%", 100*o.Tolerance)
	}
	var sources []*export.Source
	for _, chip := range listChips(m, o.Chips) {
		s := &export.Source{Chip: chip, Max: export.Point{1, 1}}
		for _, record := range m.contents.Stars {
			if record.Chip == chip.ID || len(m.contents.Chips) < 2 {
				s.Stars = append(s.Stars, record)
			}
		}
		if _, err := m.part(chip.ID); err == nil || len(o.Chips) > 0 {
			if err := connectSource(ctx, m, s, o); err != nil {
				return nil, err
			}
		}
		sources = append(sources, s)
	}
	return sources, nil
}

// connectSource makes a source draw from the model.
func connectSource(ctx context.Context, m *Model, s *export.Source, o *ExportOptions) error {
	p, err := m.part(s.Chip.ID)
	if err != nil {
		return err
	}
	lo, hi := getChipBounds(s.Chip, p.Params)
	s.Min, s.Max = export.Point{lo[0], lo[1], o.ColourRange[0]}, export.Point{hi[0], hi[1], o.ColourRange[1]}
	s.CoverPx, s.ExtentPx = p.Params.CoverPx(), p.Params.ExtentPx()
	d := p.Params.Detector
	s.DetectorVariance = d.Diffusion + d.CouplingX + d.CouplingY + 4*d.CouplingDiagonal
	var shiftPx [2]float64
	newTarget := func(point export.Point, offsetPx float64) (t Target, err error) {
		t = o.Target
		t.Chip, t.X, t.Y = s.Chip.ID, point[0], point[1]
		t.OffsetX, t.OffsetY = offsetPx+shiftPx[0], offsetPx+shiftPx[1]
		if o.ColourName != "" {
			t.SED.WavelengthNM = o.Colours.WavelengthNM
			t.SED.Photons, err = o.Colours.ComputeSED(point[2])
		}
		return t, err
	}
	s.Draw = func(dst []float32, points []export.Point, sampling export.Sampling) (err error) {
		targets := make([]Target, len(points))
		for i, point := range points {
			if targets[i], err = newTarget(point, sampling.OffsetPx); err != nil {
				return err
			}
		}
		return stripTargetIndex(m.DrawAll(ctx, dst, targets, DrawOptions{Size: sampling.Size, Oversample: sampling.Oversample, Exact: o.Exact, Threads: o.Threads}))
	}
	s.Jacobian = func(x, y float64) wcs.Matrix {
		if jacobian, ok := m.Jacobian(Target{X: x, Y: y, Chip: s.Chip.ID}); ok {
			return jacobian
		}
		return wcs.Matrix{{1, 0}, {0, 1}}
	}
	centre, err := newTarget(export.Point{(lo[0] + hi[0]) / 2, (lo[1] + hi[1]) / 2, s.Min[2]}, 0)
	if err != nil {
		return err
	}
	shape, err := measureMoments(m, centre)
	s.FWHMPx, s.CentrePx = shape.FWHM(), [2]float64{shape.X, shape.Y}
	// Photometry reports the position of the PSF's origin. With free centres the fit holds that at the centroid
	// only to a few hundredths of a pixel if the stars are undersampled. Refraction's shift is real, and stays.
	isAstrometric := slices.ContainsFunc(p.Settings, func(s model.Setting) bool { return s.Key == "FIXCENTR" && s.Value == true })
	if o.Format == "stdpsf" && !isAstrometric && !p.Params.Grid.Refracts() {
		shiftPx, s.CentrePx = [2]float64{-shape.X, -shape.Y}, [2]float64{}
	}
	return err
}
