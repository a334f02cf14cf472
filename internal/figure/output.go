package figure

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"io"
	"regexp"

	xdraw "golang.org/x/image/draw"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

const pngDPI = 108 // 1.5 pixels to a point

func textStyle(size vg.Length) draw.TextStyle {
	return draw.TextStyle{Color: Ink, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		XAlign: draw.XCenter, YAlign: draw.YTop, Handler: plot.DefaultTextHandler}
}

// SVG returns the chart as an <svg> element of the given size in points.
func (c Chart) SVG(width, height float64) string {
	canvas := vgsvg.New(vg.Length(width), vg.Length(height))
	c.draw(draw.New(canvas))
	var out bytes.Buffer
	_, _ = canvas.WriteTo(&out) // writing to a buffer cannot fail
	return regexp.MustCompile(`(?s)<svg.*`).FindString(out.String())
}

// WriteCharts writes the charts side by side, as a PNG.
func WriteCharts(w io.Writer, charts ...Chart) error {
	const width, height = 290, 250
	return writePNG(w, width*vg.Length(len(charts)), height, func(c draw.Canvas) {
		tiles := draw.Tiles{Rows: 1, Cols: len(charts), PadX: 6, PadTop: 4, PadLeft: 4}
		for i, chart := range charts {
			chart.draw(tiles.At(c, i, 0))
		}
	})
}

// Gallery is a table of square pictures.
type Gallery struct {
	Title   string
	Columns []string
	Rows    []string
	// Pictures and their Captions are indexed by row and column. Either may be missing.
	Pictures [][]image.Image
	Captions map[[2]int]string
}

// WritePNG draws the gallery.
func (g Gallery) WritePNG(w io.Writer) error {
	const cell, pitch, left, top = 80, 84, 64, 42
	width, height := left+pitch*vg.Length(len(g.Columns))+4, top+pitch*vg.Length(len(g.Rows))+4
	return writePNG(w, width, height, func(c draw.Canvas) {
		c.FillText(textStyle(11.5), vg.Point{X: width / 2, Y: height - 6}, g.Title)
		label := textStyle(10)
		for j, name := range g.Columns {
			c.FillText(label, vg.Point{X: left + pitch*vg.Length(j) + cell/2, Y: height - top + 14}, name)
		}
		label.XAlign, label.YAlign = draw.XRight, draw.YCenter
		for i, name := range g.Rows {
			bottom := height - top - pitch*vg.Length(i) - cell
			c.FillText(label, vg.Point{X: left - 6, Y: bottom + cell/2}, name)
			for j, picture := range g.Pictures[i] {
				corner := vg.Point{X: left + pitch*vg.Length(j), Y: bottom}
				if picture != nil {
					c.DrawImage(vg.Rectangle{Min: corner, Max: corner.Add(vg.Point{X: cell, Y: cell})}, enlarge(picture, cell*pngDPI/72))
				}
				c.FillText(textStyle(9), corner.Add(vg.Point{X: cell / 2, Y: 12}), g.Captions[[2]int{i, j}])
			}
		}
	})
}

// enlarge keeps each sample a sharp square.
func enlarge(picture image.Image, side int) image.Image {
	large := image.NewRGBA(image.Rect(0, 0, side, side))
	xdraw.NearestNeighbor.Scale(large, large.Rect, picture, picture.Bounds(), xdraw.Src, nil)
	return large
}

func writePNG(w io.Writer, width, height vg.Length, paint func(draw.Canvas)) error {
	canvas := vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(pngDPI), vgimg.UseBackgroundColor(color.White))
	paint(draw.New(canvas))
	return (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(w, canvas.Image())
}
