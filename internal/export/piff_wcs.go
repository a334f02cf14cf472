package export

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/wcs"
)

// writePiffWCS writes each chip's WCS as a pickle and, if any is celestial, the pointing.
func writePiffWCS(w *fits.Writer, sources []*Source, chipIDs []int64) {
	pickles := make([]string, len(sources))
	var pointing wcs.Direction
	for i, s := range sources {
		pickles[i] = base64.StdEncoding.EncodeToString([]byte(pickleWCS(s)))
		if s.Chip.WCS != nil {
			centre := s.interpolate(Point{0.5, 0.5})
			for axis, component := range s.Chip.WCS.Direction(centre[0], centre[1]) {
				pointing[axis] += component
			}
		}
	}
	repeat := func(name string, value float64) fits.Field {
		return fits.Numbers(name, slices.Repeat([]float64{value}, len(sources)))
	}
	fields := []fits.Field{
		fits.Numbers("chipnums", chipIDs), fits.Numbers("nchunks", slices.Repeat([]int64{1}, len(sources))), fits.Strings("wcs_str_0000", pickles),
	}
	if pointing != (wcs.Direction{}) {
		const degreesPerHour = 15
		ra, dec := pointing.RADec()
		fields = append(fields, repeat("ra", ra/degreesPerHour), repeat("dec", dec))
	}
	w.Table("psf_wcs", nil, fields...)
}

// pickleWCS returns a Python pickle, of protocol 0, that calls one of GalSim's WCS constructors.
func pickleWCS(s *Source) string {
	if s.Chip.WCS == nil {
		return fmt.Sprintf("cgalsim\nPixelScale\n(F%v\ntR.", getPixelScale(s))
	}
	header := s.Chip.WCS.Header()
	var cards strings.Builder
	for _, card := range header {
		cards.WriteString(pickleValue(card.Key) + pickleValue(card.Value))
	}
	// FitsWCS prefers GalSim's own fast reader, which ignores CROTA2, LONPOLE and a matrix without its first element.
	constructor := "AstropyWCS"
	if header.FloatOr("LONPOLE", 180) == 180 && (header.Value("CD1_1") != nil || header.Value("PC1_1") != nil) {
		constructor = "FitsWCS"
	}
	// The header is the fourth parameter of both.
	return fmt.Sprintf("cgalsim\n%s\n(NNNcgalsim\nFitsHeader\n((%sdtRtR.", constructor, cards.String())
}

// pickleValue returns the opcode that pushes a card's key or value. Line ends and backslashes are escaped, so text stays text.
func pickleValue(value any) string {
	switch v := value.(type) {
	case string:
		var text strings.Builder
		for _, r := range v {
			if r < ' ' || r > '~' || r == '\\' {
				fmt.Fprintf(&text, `\U%08x`, r)
			} else {
				text.WriteRune(r)
			}
		}
		return "V" + text.String() + "\n"
	case float64:
		return fmt.Sprintf("F%v\n", v)
	}
	return fmt.Sprintf("I%d\n", value)
}
