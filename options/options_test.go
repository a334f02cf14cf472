package options

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestFlagMatchesKeyword(t *testing.T) {
	for _, structType := range []reflect.Type{structTypes["Fit"], structTypes["Input"], structTypes["Pupil"]} {
		parser := kong.Must(reflect.New(structType).Interface(), kong.NoDefaultHelp(), kong.KindMapper(reflect.Array, kong.MapperFunc(nil)))
		for _, flag := range parser.Model.Flags {
			if keyword := strings.ReplaceAll(flag.Name, "-", "_"); flag.Tag.Get("json") != keyword {
				t.Errorf("--%s has the json tag %q, want %q", flag.Name, flag.Tag.Get("json"), keyword)
			}
		}
	}
}

func TestFormatOptionNames(t *testing.T) {
	const message = "InputOptions.Catalogs or InputOptions.Select=none, with PupilOptions.PixelScaleArcsec; FitOptions.Unknown, FitOptions.PerChip=true"
	if got, want := FormatAsFlags(message), "--catalog or --select none, with --pixel-scale; FitOptions.Unknown, --per-chip"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := FormatAsKeywords(message), "catalog or select=none, with pixel_scale; FitOptions.Unknown, per_chip=True"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestValidateNamesTheOption(t *testing.T) {
	_, inputError := Input{MinSNR: math.NaN()}.Resolve()
	for name, err := range map[string]error{
		"FitOptions.Reserve":    Fit{Reserve: 1}.Validate(),
		"FitOptions.Warp":       Fit{Warp: new(math.NaN())}.Validate(),
		"FitOptions.Centres":    Fit{Centres: "free"}.Validate(),
		"PupilOptions.Struts":   Pupil{DiameterM: 1, StrutWidthM: 0.1}.Validate(),
		"PupilOptions.AngleDeg": Pupil{DiameterM: 1, AngleDeg: 400}.Validate(),
		"InputOptions.MinSNR":   inputError,
	} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
