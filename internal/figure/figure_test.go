package figure

import (
	"bytes"
	"image/color"
	"image/png"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/plot"
)

func TestTicksAreRoundNumbers(t *testing.T) {
	for want, ticks := range map[string][]plot.Tick{
		"-0.2 -0.1 0 0.1 0.2 0.3": linearTicks(-0.25, 0.33),
		"0 0.05 0.1":              linearTicks(-0.01, 0.14),
		"30 100 300":              logTicks(27, 340),
	} {
		var labels []string
		for _, tick := range ticks {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestStampImageOrientationAndMaskColour(t *testing.T) {
	picture := Signed([]float32{-9, 0, 1, float32(math.NaN())}, 2, 1)
	got := []color.Color{picture.At(0, 1), picture.At(1, 1), picture.At(0, 0), picture.At(1, 0)}
	if want := []color.Color{Diverging[0], Diverging[2], Diverging[4], Grey}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestChartOmitsNonFinitePoints(t *testing.T) {
	chart := Chart{Title: "<b>", Y: Axis{Log: true}, Series: []Series{{X: []float64{1, 2, 3, 4}, Y: []float64{5, math.NaN(), -1, 5}, Colour: Blue}}}
	if svg := chart.SVG(200, 200); strings.Count(svg, "fill:#0072B2") != 2 || strings.Contains(svg, "NaN") || strings.Contains(svg, "<b>") {
		t.Errorf("got %s", svg)
	}
	var file bytes.Buffer
	if err := WriteCharts(&file, chart, Chart{}); err != nil {
		t.Fatal(err)
	}
	if size, err := png.DecodeConfig(&file); err != nil || size.Width < 2*size.Height {
		t.Errorf("got %+v, %v", size, err)
	}
}
