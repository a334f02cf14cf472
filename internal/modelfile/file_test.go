package modelfile

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/model/modeltest"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

func init() {
	basis.Definitions = append(basis.Definitions, basis.Definition{Name: "slope", Zero: func() basis.Basis { return new(modeltest.FluxSlope) }})
}

func newContents() *Contents {
	sky, _ := wcs.Parse(fits.Header{{Key: "CTYPE1", Value: "RA---TAN"}, {Key: "CTYPE2", Value: "DEC--TAN"}, {Key: "CRVAL1", Value: 150.25}})
	return &Contents{
		Chips: []star.Chip{{ID: 3, Nx: 10, Ny: 20, Gain: 2, WCS: sky}, {ID: 7}}, PixelScaleArcsec: 0.1, PerChip: true, WavelengthNM: []float64{500, 900},
		Parts: []Part{
			{Chip: 3, Params: modeltest.Params(), Settings: []model.Setting{
				{Key: "RANK", Value: 3, Comment: "components"}, {Key: "PRIOR", Value: 0.1}, {Key: "SOLVER", Value: "it's"}, {Key: "FIXED", Value: true},
			}},
			{Chip: 7, Params: modeltest.ParamsWithTerm(0.125), Zernikes: &model.Zernikes{Noll: []int{4, 5}, CoefficientsNM: [][]float64{{1, 2, 3}, {4, 5, 6}}}},
		},
		Stars: []model.StarRecord{
			{ID: "a", Chip: 3, X: 1, Y: 2, Status: "used", Flux: 3, Sky: 4, OffsetX: 5, OffsetY: 6, ChiSquared: 7, BadPixels: 8,
				Blend: &star.Blend{Neighbours: []star.Neighbour{{OffsetX: 1, OffsetY: -2, FluxRatio: 0.5}, {OffsetX: 3, OffsetY: 4, FluxRatio: 6}}}},
			{ID: "007", Chip: 7, Status: "binary"},
		},
		Notes: []string{"χ² is 2."},
	}
}

func encodeBytes(t testing.TB, c *Contents) []byte {
	var out bytes.Buffer
	if err := Encode(&out, c); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func decodeBytes(data []byte) (*Contents, error) {
	file, err := fits.Decode("model.fits", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	return Decode(file)
}

func TestRoundTrip(t *testing.T) {
	got, err := decodeBytes(encodeBytes(t, newContents()))
	if err != nil || !reflect.DeepEqual(got, newContents()) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryScalarParameterIsStored(t *testing.T) {
	c, next := newContents(), 0.0
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Float64:
			next++
			v.SetFloat(next / 7)
		case reflect.Pointer:
			fill(v.Elem())
		case reflect.Array:
			for i := range v.Len() {
				fill(v.Index(i))
			}
		case reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		}
	}
	fill(reflect.ValueOf(c.Parts[0].Params))
	if got, err := decodeBytes(encodeBytes(t, c)); err != nil || next == 0 || !reflect.DeepEqual(got, c) {
		t.Errorf("a parameter was lost: %v", err)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	const block = 2880
	data := encodeBytes(t, newContents())
	for n := 0; n < len(data); n += block {
		if _, err := decodeBytes(data[:n]); err == nil {
			t.Errorf("the first %d of %d bytes read as a model", n, len(data))
		}
	}
}

func TestDecodeErrors(t *testing.T) {
	data := encodeBytes(t, newContents())
	edit := func(from, to string) []byte { return bytes.Replace(data, []byte(from), []byte(to), 1) }
	flipped := bytes.Clone(data)
	headerEnd := bytes.Index(data, []byte("TRANSPRT"))
	headerEnd += bytes.Index(data[headerEnd:], []byte("END     "))
	flipped[headerEnd+2880] ^= 1 // in the first block of the atoms
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"newer":       {edit(" 2 / version", " 3 / version"), ErrNewer},
		"older":       {edit(" 2 / version", " 1 / version"), ErrDamaged},
		"transport":   {edit("'dilation'", "'none    '"), ErrDamaged},
		"WCS":         {edit("150.25", "150.26"), ErrDamaged},
		"pixel scale": {edit("0.1 / arcsec", "0.2 / arcsec"), ErrDamaged},
		"term name":   {edit("'slope", "'Slope"), ErrDamaged},
		"term data":   {edit("0.125", "0.126"), ErrDamaged},
		"foreign":     {edit(versionKey, "SOMEKEY "), ErrNotModel},
		"card":        {edit("700.0", "701.0"), ErrDamaged},
		"pixel":       {flipped, ErrDamaged},
	} {
		if _, err := decodeBytes(c.data); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestDecodeUnknownTermNeedsNewerRelease(t *testing.T) {
	c := newContents()
	c.Parts[1].Params.Terms[0].Name = "future"
	if _, err := decodeBytes(encodeBytes(t, c)); !errors.Is(err, ErrNewer) || errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encodeBytes(f, newContents()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeBytes(data); err == nil && len(c.Parts) == 0 {
			t.Error("a model has no parts")
		}
	})
}
