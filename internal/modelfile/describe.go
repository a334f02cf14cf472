package modelfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/model"
)

// Describe returns lines of text about the model.
func (c *Contents) Describe() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	switch {
	case c.PerChip:
		line("a PSF model for each of %d chips, out of %d", len(c.Parts), len(c.Chips))
	case len(c.Chips) > 1:
		line("a PSF model over a mosaic of %d chips", len(c.Chips))
	default:
		line("a PSF model")
	}
	line("  stars       %s", countStatuses(c.Stars))
	if c.PixelScaleArcsec > 0 {
		line("  pixel       %.4g arcsec", c.PixelScaleArcsec)
	}
	if p := c.Passband; p != nil {
		line("  bandpass    stored, %d points", len(p.Throughput.Values))
		if p.Colours != nil {
			line("  colours     stored, in the %s system, from %.2f to %.2f", p.Colours.MagSystem, p.Colours.Range[0], p.Colours.Range[1])
		}
	}
	for _, part := range c.Parts {
		if c.PerChip {
			line("chip %d", part.Chip)
		}
		part.describe(line)
	}
	c.describeSeries(line)
	if c.Release != "" {
		line("fitted by lrca %s, with the options", c.Release)
	}
	for _, setting := range c.Options {
		line("  %s = %s", setting.Name, setting.Value)
	}
	for _, note := range c.Notes {
		line("Note: %s", note)
	}
	return text.String()
}

func (part Part) describe(line func(string, ...any)) {
	p := part.Params
	f, d := p.Grid, p.Detector
	line("  field       x %.0f to %.0f, y %.0f to %.0f; %d harmonics", p.Field.Min[0], p.Field.Max[0], p.Field.Min[1], p.Field.Max[1], p.Field.Len())
	if p.Band.Chromatic() && f.ReferenceNM > 0 {
		line("  band        %g to %g nm; size goes as λ^%.2f; refraction %.3f, %.3f pixels",
			p.Band.MinNM, p.Band.MaxNM, f.Exponent, f.RefractionPx[0], f.RefractionPx[1])
	} else {
		line("  band        achromatic")
	}
	line("  atoms       %d components of %d, each %d×%d samples %.3g pixels apart; transport %s",
		p.Atoms.Rows, p.AtomsPerComponent(), f.Size, f.Size, f.StepPx, p.Path.Name)
	line("  detector    diffusion %.3g pixels² with tail %.2g; coupling %.2g, %.2g, %.2g",
		d.Diffusion, d.Tail, d.CouplingX, d.CouplingY, d.CouplingDiagonal)
	if part.Zernikes != nil {
		line("  wavefront   %d Zernike terms", len(part.Zernikes.Noll))
	}
	for _, s := range part.Settings {
		if x, ok := s.Value.(float64); ok {
			s.Value = fmt.Sprintf("%.4g", x)
		}
		line("  %-11s %-10v %s", s.Key, s.Value, s.Comment)
	}
}

func countStatuses(stars []model.StarRecord) string {
	counts := map[string]int{}
	for _, s := range stars {
		counts[s.Status]++
	}
	parts := []string{fmt.Sprintf("%d used of %d", counts[model.StatusUsed], len(stars))}
	delete(counts, model.StatusUsed)
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
	}
	return strings.Join(parts, "; ")
}
