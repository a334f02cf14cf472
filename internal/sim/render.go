package sim

import (
	"math"

	fft "gonum.org/v1/gonum/dsp/fourier"

	"github.com/lambdarca/lrca/internal/linalg"
)

// light is the image that falls on the detector. At each wavelength it is a
// square frame that is periodic, band-limited and of unit sum.
type light interface {
	computePlacement(wavelengthNM float64) placement
	// at returns the frame at each of the increasing wavelengths, at a site
	// and in its chip's axes. A frame is valid until the next is asked for.
	at(w *linalg.Workspace, at site, wavelengthNM []float64) func(i int) linalg.Mat[float32]
}

// placement is the spacing of a frame's samples and the offset of its middle one, in pixels along the field's axes.
type placement struct{ step, dx, dy float64 }

// phases is how finely a response is tabulated. Linear interpolation is then good to 2e-5.
const phases = 128

// response is, along one axis, the fraction of a frame sample's light that a pixel
// collects: the periodic sinc, convolved with the pixel and the charge diffusion.
type response struct {
	placement
	// table has a row for each phase p from 0 to phases. Its element j is the
	// response at j + p/phases samples, over two periods.
	table linalg.Mat[float32]
}

func newResponse(p placement, width int, blurPixels float64) response {
	fine := width * phases
	transfer := make([]complex128, fine/2+1)
	for k := range width / 2 {
		f, pixel := float64(k)/(float64(width)*p.step), 1.0
		if k > 0 {
			pixel = math.Sin(math.Pi*f) / (math.Pi * f)
		}
		transfer[k] = complex(pixel*gaussianBump(2*math.Pi*blurPixels*f)/(float64(width)*p.step), 0)
	}
	values := fft.NewFFT(fine).Sequence(nil, transfer)
	table := linalg.NewMat[float32](phases+1, 2*width)
	for phase := range table.Rows {
		for j := range table.Cols {
			table.Set(phase, j, float32(values[(j*phases+phase)%fine]))
		}
	}
	return response{p, table}
}

// fill stores the matrix that takes the frame to samples 1/oversample pixel
// apart, for an image whose centre is offset pixels from the middle one.
func (r *response) fill(dst linalg.Mat[float32], oversample int, offset, scale float64) {
	width := dst.Cols
	for i := range dst.Rows {
		start := -float64(width/2) - (float64(i-dst.Rows/2)/float64(oversample)-offset)/r.step
		whole := math.Floor(start)
		phase, upper := math.Modf(min((start-whole)*phases, phases-1e-9))
		first := (int(whole)%width + width) % width
		rows := r.table.View(int(phase), first, 2, width)
		linalg.Combine(dst.Row(i), float32(scale*(1-upper)), rows.Row(0), float32(scale*upper), rows.Row(1))
	}
}

// point is a point source: its offset in pixels from the middle sample, and its flux.
type point struct{ dx, dy, flux float64 }

// grid is a square of size×size samples, oversample to a pixel, whose middle is [size/2][size/2].
type grid struct {
	size, oversample int
	collectsCharge   bool // the samples are pixels, with the brighter-fatter effect
}

// render returns what a pixel centred on each sample would collect from the points.
func (t *Telescope) render(g grid, at site, fractions []float32, points ...point) []float32 {
	var nodes []int
	var wavelengthNM []float64
	for node, fraction := range fractions {
		if fraction != 0 {
			nodes, wavelengthNM = append(nodes, node), append(wavelengthNM, t.wavelengthNM[node])
		}
	}
	w := linalg.AcquireWorkspace()
	defer w.Release()
	n := g.size + 2*g.oversample // a pixel more on each side, for the coupling
	sum, rows, cols, half := w.Mat[float32](n, n), w.Mat[float32](n, t.width), w.Mat[float32](n, t.width), w.Mat[float32](n, t.width)
	sum.Zero()
	frames := t.light.at(w, at, wavelengthNM)
	points = t.applyJitter(at, points)
	for i, node := range nodes {
		frame, r := frames(i), &t.responses[node]
		dx, dy := at.toPixels.apply(r.dx, r.dy)
		for _, p := range points {
			r.fill(rows, g.oversample, p.dy+dy, p.flux*float64(fractions[node]))
			r.fill(cols, g.oversample, p.dx+dx, 1)
			linalg.Mul(half, rows, frame)
			linalg.MulAddTB(sum, half, cols)
		}
	}
	if d := t.setup.Detector; g.collectsCharge && d.BrighterFatter != 0 {
		displaceCharge(w, sum, d.BrighterFatter*d.Gain)
	}
	return couple(sum, g.oversample, t.setup.Detector.CouplingEdge, t.setup.Detector.CouplingCorner)
}

// couple returns the image less its border, after each sample has given a fraction
// to those that lie pitch samples away along the axes and the diagonals.
func couple(image linalg.Mat[float32], pitch int, edge, corner float64) []float32 {
	n := image.Rows - 2*pitch
	out := linalg.NewMat[float32](n, n)
	for tap, fraction := range [9]float64{corner, edge, corner, edge, 1 - 4*(edge+corner), edge, corner, edge, corner} {
		if fraction == 0 {
			continue
		}
		from := image.View(tap/3*pitch, tap%3*pitch, n, n)
		for row := range n {
			linalg.Axpy(out.Row(row), float32(fraction), from.Row(row))
		}
	}
	return out.Data
}
