package study

import (
	"context"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/fit"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/ot"
	"github.com/lambdarca/lrca/star"
)

const (
	pathPositions = 8
	pathWeights   = 21 // values of t that are tried
	// The pixel grid is the talk's: 22 pixels, sampled twice as finely.
	pathSide, pathOversample = 44, 2
)

// candidate is a way to predict the middle of the band from its ends.
type candidate struct {
	name    string
	colour  color.Color
	inFrame bool        // it joins optical images at steps of λ/2D; otherwise PSFs on the pixel grid
	options *ot.Options // nil for a linear blend
}

// The entropic barycenter has the settings of λ-RCA's authors.
var candidates = []candidate{
	{"blend", figure.Grey, false, nil},
	{"entropic barycenter", figure.Red, false, &ot.Options{Gamma: 0.3, Iterations: 10}},
	{"debiased barycenter", figure.Purple, false, &ot.Options{Gamma: 0.3, Iterations: 300, Debiased: true}},
	{"frame: dilation", figure.Blue, true, nil},
	{"frame: barycenter", figure.Orange, true, &ot.Options{Gamma: 0.3, Iterations: 30, Debiased: true}},
	{"frame: unbalanced", figure.Green, true, &ot.Options{Gamma: 0.3, Iterations: 30, Debiased: true, Reach: 1}},
}

// between returns the image at t, given the two ends one after the other.
func (c candidate) between(ends []float32, t float64) ([]float32, error) {
	image := make([]float32, len(ends)/2)
	if c.options == nil {
		linalg.Combine(image, float32(1-t), ends[:len(image)], float32(t), ends[len(image):])
		return image, nil
	}
	barycenter, err := ot.NewUnrolled(ot.Grid{Rows: pathSide, Cols: pathSide}, []float64{1 - t, t}, *c.options)
	if err != nil {
		return nil, err
	}
	return image, barycenter.Forward(image, ends)
}

// prediction is how well a candidate can do at each wavelength.
type prediction struct {
	candidate
	errors, weights []float64 // the least error, in percent, and the t that gives it
}

// truthAt returns the images that the candidate joins at a position, one per node, positive and of unit sum.
func (c candidate) truthAt(telescope *sim.Telescope, at star.Target) [][]float32 {
	band := telescope.Setup().Band
	images := make([][]float32, band.Nodes)
	for node := range images {
		if at.SED = band.Mono(node); c.inFrame {
			images[node] = telescope.Frame(at.X, at.Y, node, pathSide)
		} else {
			images[node] = telescope.PSFs([]star.Target{at}, pathOversample, pathSide)[0]
		}
		linalg.Clamp(images[node], images[node], 1e-9, 1)
		linalg.Scale(images[node], 1/linalg.Sum(images[node]), images[node])
	}
	return images
}

// predict finds, for each wavelength, the one t that serves all positions best. Errors are measured on the detector.
func (c candidate) predict(ctx context.Context, telescope *sim.Telescope) (prediction, error) {
	nodes, ts := len(telescope.WavelengthNM()), floats.Span(make([]float64, pathWeights), 0, 1)
	detect := slices.Repeat([]func([]float32) []float32{func(psf []float32) []float32 { return psf }}, nodes)
	for node := range detect {
		if c.inFrame {
			detect[node] = telescope.Detector(node, pathSide)
		}
	}
	squares := linalg.NewMat[float64](nodes, len(ts))
	for _, at := range telescope.Targets(sim.MonoKind, pathPositions) {
		truth := c.truthAt(telescope, at)
		ends := slices.Concat(truth[0], truth[nodes-1])
		for node := range truth {
			truth[node] = detect[node](truth[node])
		}
		err := parallel.Try(ctx, telescope.Setup().Threads, len(ts), func(_, k int) error {
			image, err := c.between(ends, ts[k])
			for node := 0; node < nodes && err == nil; node++ {
				squares.Row(node)[k] += math.Pow(sim.PixError(detect[node](image), truth[node]), 2) / pathPositions
			}
			return err
		})
		if err != nil {
			return prediction{}, err
		}
	}
	p := prediction{candidate: c}
	for node := range nodes {
		at, minimum := parabolicMinimum(squares.Row(node))
		p.errors, p.weights = append(p.errors, math.Sqrt(max(minimum, 0))), append(p.weights, at*ts[1])
	}
	return p, nil
}

// parabolicMinimum refines the index and the value of the least sample, unless that is at an end.
func parabolicMinimum(y []float64) (at, minimum float64) {
	i := floats.MinIdx(y)
	if i == 0 || i == len(y)-1 {
		return float64(i), y[i]
	}
	slope, curvature := (y[i+1]-y[i-1])/2, y[i+1]+y[i-1]-2*y[i]
	return float64(i) - slope/curvature, y[i] - slope*slope/curvature/2
}

func predictAll(ctx context.Context, o Options, tried []candidate) (*sim.Telescope, []prediction, error) {
	telescope, err := sim.New(o.setup())
	predictions := make([]prediction, len(tried))
	for i := 0; i < len(tried) && err == nil; i++ {
		o.step(i, len(tried))
		predictions[i], err = tried[i].predict(ctx, telescope)
	}
	return telescope, predictions, err
}

// byWavelength makes a table and a chart of curves over the band.
func byWavelength(caption string, chart figure.Chart, digits int) *Result {
	r := &Result{Caption: caption, Table: [][]string{{"nm"}}}
	for _, nm := range chart.Series[0].X {
		r.Table = append(r.Table, []string{fixed(0, nm)})
	}
	for _, s := range chart.Series {
		r.Table[0] = append(r.Table[0], s.Label)
		for i, y := range s.Y {
			r.Table[1+i] = append(r.Table[1+i], fixed(digits, y))
		}
	}
	return r
}

var wavelengthAxis = figure.Axis{Label: "wavelength (nm)"}

// hypothesis predicts each true monochromatic PSF from the true ones at the band's ends.
func hypothesis(ctx context.Context, o Options) (*Result, error) {
	telescope, predictions, err := predictAll(ctx, o, candidates)
	if err != nil {
		return nil, err
	}
	var all []figure.Series
	charts := []figure.Chart{{Title: "On the pixel grid"}, {Title: "In the diffraction frame"}}
	for _, p := range predictions {
		series, chart := figure.Series{Label: p.name, Colour: p.colour, X: telescope.WavelengthNM(), Y: p.errors}, &charts[0]
		if all = append(all, series); p.inFrame {
			chart = &charts[1]
		}
		chart.X, chart.Y, chart.Series = wavelengthAxis, figure.Axis{Label: "error (%)", Include: []float64{0}}, append(chart.Series, series)
	}
	const caption = "Error (%, rms over the field) of the PSF at each wavelength, predicted from the band's ends with the best weight."
	return byWavelength(caption, figure.Chart{Series: all}, 2).chart(charts...), nil
}

// weights sets the best t of each path beside the linear map, and the one that the default fit learns from stars.
func weights(ctx context.Context, o Options) (*Result, error) {
	telescope, predictions, err := predictAll(ctx, o, candidates[2:5])
	if err != nil {
		return nil, err
	}
	stars, _ := telescope.Stars()
	params, _, err := fit.Run(ctx, stars, fit.Options{Threads: o.Threads})
	if err != nil {
		return nil, err
	}
	nm := telescope.WavelengthNM()
	linear := figure.Series{Label: "linear", Colour: figure.Grey, Style: figure.Dashed}
	learned := figure.Series{Label: "learned", Colour: figure.Ink, Style: figure.Line}
	for _, at := range nm {
		linear.Add(at, spectral.Band{MinNM: nm[0], MaxNM: nm[len(nm)-1], Warp: 1}.T(at))
		learned.Add(at, params.Band.T(at))
	}
	chart := figure.Chart{Title: "The best weight", X: wavelengthAxis, Y: figure.Axis{Label: "t"}, Series: []figure.Series{linear, learned}}
	for _, p := range predictions {
		chart.Series = append(chart.Series, figure.Series{Label: p.name, Colour: p.colour, Style: figure.Dots, X: nm, Y: p.weights})
	}
	excess := figure.Chart{Title: "Its excess over the linear one", X: wavelengthAxis, Y: figure.Axis{Label: "difference in t"}}
	for _, s := range chart.Series {
		s.Y = floats.SubTo(make([]float64, len(nm)), s.Y, linear.Y)
		excess.Series = append(excess.Series, s)
	}
	caption := "The weight t of the red end: linear in λ, learned from the stars (linear in λ^" + fixed(2, params.Band.Warp) + "), and the best for each path."
	return byWavelength(caption, chart, 3).chart(chart, excess), nil
}
