package figure

import (
	"image"
	"image/color"
	"math"
)

// Scale maps [0, 1] to colours, through evenly spaced stops.
type Scale []color.NRGBA

// Sequential runs from dark to light, and Diverging from blue through white to red.
var (
	Sequential = Scale{{4, 5, 20, 255}, {58, 22, 104, 255}, {142, 40, 122, 255}, {222, 78, 88, 255}, {250, 160, 80, 255}, {253, 250, 200, 255}}
	Diverging  = Scale{{28, 78, 150, 255}, {120, 170, 215, 255}, {244, 243, 241, 255}, {236, 140, 110, 255}, {165, 24, 36, 255}}
)

// At returns the colour of a value, which is clipped to the scale. NaN is grey.
func (s Scale) At(value float64) color.NRGBA {
	if math.IsNaN(value) {
		return Grey
	}
	stop, upper := math.Modf(min(max(value, 0), 1-1e-9) * float64(len(s)-1))
	a, b := s[int(stop)], s[int(stop)+1]
	mix := func(a, b uint8) uint8 { return uint8(math.Round(float64(a)*(1-upper) + float64(b)*upper)) }
	return color.NRGBA{mix(a.R, b.R), mix(a.G, b.G), mix(a.B, b.B), 255}
}

// Light pictures a stamp on a scale that is logarithmic over the three decades below a peak.
func Light(stamp []float32, nx int, peak float32) image.Image {
	const depth = 1000
	return picture(stamp, nx, func(v float64) color.NRGBA {
		return Sequential.At(math.Asinh(depth*v/float64(peak)) / math.Asinh(depth))
	})
}

// Signed pictures a stamp on a linear scale from −limit to limit.
func Signed(stamp []float32, nx int, limit float32) image.Image {
	return picture(stamp, nx, func(v float64) color.NRGBA { return Diverging.At(0.5 + 0.5*v/float64(limit)) })
}

// picture puts the stamp's first row at the bottom, as astronomers do.
func picture(stamp []float32, nx int, colour func(float64) color.NRGBA) image.Image {
	ny := len(stamp) / nx
	out := image.NewNRGBA(image.Rect(0, 0, nx, ny))
	for i, v := range stamp {
		out.SetNRGBA(i%nx, ny-1-i/nx, colour(float64(v)))
	}
	return out
}
