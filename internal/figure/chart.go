// Package figure draws charts and pictures of stamps in one style, as SVG or PNG.
package figure

import (
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Colours that readers with any colour vision can tell apart.
var (
	Blue   = color.NRGBA{0x00, 0x72, 0xb2, 0xff}
	Orange = color.NRGBA{0xe6, 0x8a, 0x00, 0xff}
	Green  = color.NRGBA{0x00, 0x9e, 0x73, 0xff}
	Red    = color.NRGBA{0xc8, 0x3c, 0x14, 0xff}
	Purple = color.NRGBA{0xb0, 0x60, 0x9c, 0xff}
	Grey   = color.NRGBA{0x7a, 0x82, 0x8c, 0xff}
	Ink    = color.NRGBA{0x24, 0x2a, 0x32, 0xff}
	rule   = color.NRGBA{0xe6, 0xe9, 0xed, 0xff}
)

// Style is how a series is drawn.
type Style int

// The styles.
const (
	Marked   Style = iota // a line through dots
	Line                  // a line alone
	Dashed                // a dashed line
	Dots                  // dots alone
	Cloud                 // small, pale dots, which do not set the vertical range
	Segments              // a stroke between each two points
)

// Series is one set of points.
type Series struct {
	Label  string // in the legend, unless empty
	X, Y   []float64
	Error  []float64 // half the height of each error bar, or nil
	Style  Style
	Colour color.Color
	// Fill gives each of the Dots its own colour, which makes the chart a map.
	Fill []color.Color
}

// Add appends a point.
func (s *Series) Add(x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }

// Axis describes one direction of a chart.
type Axis struct {
	Label string
	Log   bool
	// Include are values that the range must cover, besides the data.
	Include []float64
}

// Chart is a set of series on two axes.
type Chart struct {
	Title  string
	X, Y   Axis
	Series []Series
	Zero   bool // draws the line y = 0
	Square bool // gives both axes the same span
}

func (c Chart) draw(canvas draw.Canvas) {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle, p.Title.Padding = c.Title, textStyle(11), 5
	p.BackgroundColor = nil
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = rule, rule
	p.Add(grid)
	xs, ys := slices.Clone(c.X.Include), slices.Clone(c.Y.Include)
	if c.Zero {
		ys = append(ys, 0)
	}
	var legend []Series
	for _, s := range c.Series {
		xs = append(xs, s.X...)
		if s.Style != Cloud {
			ys = append(ys, s.Y...)
		}
		for i, e := range s.Error {
			ys = append(ys, s.Y[i]-e, s.Y[i]+e)
		}
		if s.Label != "" {
			legend = append(legend, s)
		}
	}
	c.X.apply(&p.X, xs)
	c.Y.apply(&p.Y, ys)
	if c.Square {
		grow := (p.X.Max - p.X.Min - (p.Y.Max - p.Y.Min)) / 2
		p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = p.X.Min+min(grow, 0), p.X.Max-min(grow, 0), p.Y.Min-max(grow, 0), p.Y.Max+max(grow, 0)
	}
	if c.Zero {
		p.Add(Series{X: []float64{p.X.Min, p.X.Max}, Y: []float64{0, 0}, Style: Segments, Colour: Grey})
	}
	for _, s := range c.Series {
		p.Add(s)
	}
	p.Draw(drawLegend(draw.Crop(canvas, 2, -8, 2, -2), legend))
}

// drawLegend flows the labels along the canvas's foot, where they hide no data, and returns the rest.
func drawLegend(c draw.Canvas, series []Series) draw.Canvas {
	const key, gap, height = 18, 10, 14
	style := textStyle(9.5)
	style.XAlign, style.YAlign = draw.XLeft, draw.YCenter
	var positions []vg.Point
	at := vg.Point{X: 2 * gap}
	for _, s := range series {
		width := key + 4 + style.Width(s.Label) + gap
		if at.X+width > c.Size().X+gap {
			at = vg.Point{X: 2 * gap, Y: at.Y + height}
		}
		positions, at.X = append(positions, at), at.X+width
	}
	for i, s := range series {
		left := c.Min.Add(vg.Point{X: positions[i].X, Y: at.Y - positions[i].Y + height/2})
		s.stroke(c, left, left.Add(vg.Point{X: key}))
		s.mark(c, 0, left.Add(vg.Point{X: key / 2}))
		c.FillText(style, left.Add(vg.Point{X: key + 4}), s.Label)
	}
	if len(series) == 0 {
		return c
	}
	return draw.Crop(c, 0, 0, at.Y+height+3, 0)
}

func (a Axis) apply(axis *plot.Axis, values []float64) {
	axis.Label.Text, axis.Label.TextStyle.Font, axis.Label.TextStyle.Color = a.Label, textStyle(10).Font, Ink
	axis.Label.Padding, axis.Padding = 3, 0
	axis.Tick.Label.Font, axis.Tick.Label.Color = textStyle(9).Font, Ink
	axis.Color, axis.Tick.Color, axis.Tick.Length = Grey, Grey, 3
	axis.Tick.Marker = plot.TickerFunc(linearTicks)
	values = slices.DeleteFunc(values, func(v float64) bool { return !a.shows(v) })
	if len(values) == 0 {
		values = []float64{1}
	}
	low, high := slices.Min(values), slices.Max(values)
	if a.Log {
		margin := math.Max(math.Pow(high/low, 0.05), 1.1)
		axis.Min, axis.Max, axis.Scale, axis.Tick.Marker = low/margin, high*margin, plot.LogScale{}, plot.TickerFunc(logTicks)
		return
	}
	margin := max(0.05*(high-low), 1e-3*math.Abs(high), 1e-12)
	axis.Min, axis.Max = low-margin, high+margin
}

func (a Axis) shows(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) && (v > 0 || !a.Log) }

// Round returns the least of 1, 2 and 5 times a power of ten that reaches a positive value.
func Round(value float64) float64 {
	decade := math.Pow(10, math.Floor(math.Log10(value)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*decade >= value*(1-1e-9) {
			return factor * decade
		}
	}
	return 10 * decade
}

func tick(value float64) plot.Tick {
	if value == 0 {
		value = 0 // not −0
	}
	return plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'g', 6, 32)}
}

func linearTicks(low, high float64) (ticks []plot.Tick) {
	step := Round((high - low) / 6)
	for i := math.Ceil(low / step); i*step <= high; i++ {
		ticks = append(ticks, tick(i*step))
	}
	return ticks
}

func logTicks(low, high float64) (ticks []plot.Tick) {
	if high/low < 10 {
		return linearTicks(low, high)
	}
	for exponent := math.Floor(math.Log10(low)); exponent <= math.Log10(high); exponent++ {
		for _, factor := range []float64{1, 3} {
			if value := factor * math.Pow(10, exponent); low <= value && value <= high {
				ticks = append(ticks, tick(value))
			}
		}
	}
	return ticks
}

// Plot draws the series, less the points that the axes cannot show.
func (s Series) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	inside := func(i int) bool {
		return p.X.Min <= s.X[i] && s.X[i] <= p.X.Max && p.Y.Min <= s.Y[i] && s.Y[i] <= p.Y.Max
	}
	var line []vg.Point
	for i := range s.X {
		if !inside(i) {
			continue
		}
		at := vg.Point{X: x(s.X[i]), Y: y(s.Y[i])}
		if s.Error != nil {
			c.StrokeLine2(draw.LineStyle{Color: s.Colour, Width: 1}, at.X, y(s.Y[i]-s.Error[i]), at.X, y(s.Y[i]+s.Error[i]))
		}
		s.mark(c, i, at)
		if line = append(line, at); s.Style == Segments && len(line) == 2 {
			s.stroke(c, line...)
			line = nil
		}
	}
	s.stroke(c, line...)
}

func (s Series) stroke(c draw.Canvas, points ...vg.Point) {
	style := draw.LineStyle{Color: s.Colour, Width: 1.5}
	switch s.Style {
	case Dots, Cloud:
		return
	case Dashed:
		style.Dashes = []vg.Length{5, 3}
	case Segments:
		style.Width = 1
	}
	c.StrokeLines(style, points)
}

func (s Series) mark(c draw.Canvas, i int, at vg.Point) {
	dot := draw.GlyphStyle{Color: s.Colour, Radius: 2.5, Shape: draw.CircleGlyph{}}
	switch {
	case s.Fill != nil:
		dot.Color, dot.Radius = s.Fill[i], min(6, 0.42*c.Size().X/vg.Length(math.Sqrt(float64(len(s.X)))))
	case s.Style == Cloud:
		dot.Color, dot.Radius = color.NRGBA{0xc4, 0xca, 0xd2, 0xff}, 1.2
	case s.Style != Marked && s.Style != Dots:
		return
	}
	c.DrawGlyphNoClip(dot, at)
}
