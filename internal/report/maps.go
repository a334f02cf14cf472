package report

import (
	"fmt"
	"html/template"
	"math"
	"math/cmplx"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/figure"
)

// Beyond maxMapPoints stars, a map shows their means in a grid of mapCells × mapCells.
const (
	mapCells     = 14
	maxMapPoints = 250
)

// colourKey is the bar under a map.
type colourKey struct {
	Low, High string
	Stops     template.CSS
}

func newKey(scale figure.Scale, low, high string) *colourKey {
	stops := make([]string, len(scale))
	for i, c := range scale {
		stops[i] = fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B)
	}
	return &colourKey{low, high, template.CSS(strings.Join(stops, ","))}
}

// fieldMap holds stars, or means over cells, by column.
type fieldMap struct {
	x, y                  []float64
	size, modelSize       []float64
	ellipticity, modelled []complex128
	left, bottom, sidePx  float64
}

func newFieldMap(sample []*diag.Measurement) *fieldMap {
	m := &fieldMap{left: math.Inf(1), bottom: math.Inf(1)}
	for _, s := range sample {
		m.left, m.bottom = min(m.left, s.X), min(m.bottom, s.Y)
	}
	for _, s := range sample {
		m.sidePx = max(m.sidePx, s.X-m.left, s.Y-m.bottom, 1)
	}
	if len(sample) <= maxMapPoints {
		for i, s := range sample {
			m.add(s.X, s.Y, sample[i:i+1])
		}
		return m
	}
	var cells [mapCells * mapCells][]*diag.Measurement
	pitch := m.sidePx / mapCells * (1 + 1e-9)
	for _, s := range sample {
		at := int((s.Y-m.bottom)/pitch)*mapCells + int((s.X-m.left)/pitch)
		cells[at] = append(cells[at], s)
	}
	for at, stars := range cells {
		if stars != nil {
			m.add(m.left+pitch*(float64(at%mapCells)+0.5), m.bottom+pitch*(float64(at/mapCells)+0.5), stars)
		}
	}
	return m
}

// add appends the mean of some stars, weighted by their noise.
func (m *fieldMap) add(x, y float64, stars []*diag.Measurement) {
	var total, size, modelSize float64
	var ellipticity, modelled complex128
	for _, s := range stars {
		w := 1 / (s.ShapeNoise * s.ShapeNoise)
		total, size, modelSize = total+w, size+w*s.Star.Size, modelSize+w*s.Model.Size
		ellipticity, modelled = ellipticity+complex(w*s.Star.E1, w*s.Star.E2), modelled+complex(w*s.Model.E1, w*s.Model.E2)
	}
	m.x, m.y = append(m.x, x), append(m.y, y)
	m.size, m.modelSize = append(m.size, size/total), append(m.modelSize, modelSize/total)
	m.ellipticity, m.modelled = append(m.ellipticity, ellipticity/complex(total, 0)), append(m.modelled, modelled/complex(total, 0))
}

// mapPanels shows star, model and residual, first in size and then in ellipticity.
func mapPanels(sample []*diag.Measurement) []panel {
	if len(sample) == 0 {
		return nil
	}
	m := newFieldMap(sample)
	sizeErrors, shapeErrors := make([]float64, len(m.x)), make([]complex128, len(m.x))
	for i := range m.x {
		sizeErrors[i], shapeErrors[i] = 100*(m.size[i]/m.modelSize[i]-1), m.ellipticity[i]-m.modelled[i]
	}
	both := slices.Concat(m.size, m.modelSize)
	low, high := magnitudeQuantile(0.02, both), magnitudeQuantile(0.98, both)
	limit, longest := figure.Round(magnitudeQuantile(0.9, sizeErrors)+1e-9), typicalLength(m.ellipticity)
	return []panel{
		m.colours("Size of the stars", m.size, figure.Sequential[:5], low, high, "%.3g px²"),
		m.colours("Size of the model", m.modelSize, figure.Sequential[:5], low, high, "%.3g px²"),
		m.colours("Size residual", sizeErrors, figure.Diverging, -limit, limit, "%+.2g%%"),
		m.whiskers("Ellipticity of the stars", m.ellipticity, longest),
		m.whiskers("Ellipticity of the model", m.modelled, longest),
		m.whiskers("Ellipticity residual", shapeErrors, typicalLength(shapeErrors)),
	}
}

func typicalLength(ellipticities []complex128) float64 {
	lengths := make([]float64, len(ellipticities))
	for i, e := range ellipticities {
		lengths[i] = cmplx.Abs(e)
	}
	return figure.Round(magnitudeQuantile(0.7, lengths) + 1e-9)
}

func (m *fieldMap) panel(title string, series ...figure.Series) panel {
	margin := 0.02 * m.sidePx
	around := func(values []float64) []float64 {
		return []float64{slices.Min(values) - margin, slices.Max(values) + margin}
	}
	return newPanel(figure.Chart{Title: title, Square: true, Series: series,
		X: figure.Axis{Label: "x (pixels)", Include: around(m.x)}, Y: figure.Axis{Label: "y (pixels)", Include: around(m.y)}}, 250)
}

func (m *fieldMap) colours(title string, values []float64, scale figure.Scale, low, high float64, format string) panel {
	dots := figure.Series{X: m.x, Y: m.y, Style: figure.Dots}
	for _, v := range values {
		dots.Fill = append(dots.Fill, scale.At((v-low)/(high-low)))
	}
	p := m.panel(title, dots)
	p.Key = newKey(scale, fmt.Sprintf(format, low), fmt.Sprintf(format, high))
	return p
}

// whiskers lie along the major axis. One of the given ellipticity is as long as a
// cell, as is the red one under the map, and none is longer than two.
func (m *fieldMap) whiskers(title string, ellipticities []complex128, unit float64) panel {
	cell := m.sidePx / mapCells
	strokes := figure.Series{Style: figure.Segments, Colour: figure.Ink}
	for i, e := range ellipticities {
		half := cmplx.Rect(cell/2*min(cmplx.Abs(e)/unit, 2), cmplx.Phase(e)/2)
		strokes.Add(m.x[i]-real(half), m.y[i]-imag(half))
		strokes.Add(m.x[i]+real(half), m.y[i]+imag(half))
	}
	y := m.bottom - 0.6*cell
	p := m.panel(title, strokes, figure.Series{X: []float64{m.left, m.left + cell}, Y: []float64{y, y}, Style: figure.Line, Colour: figure.Red})
	p.Caption = fmt.Sprintf("The red bar is |e| = %.2g", unit)
	return p
}
