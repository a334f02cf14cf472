package likelihood

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
)

// powerParams holds the tuned constants of the stars' power spectrum.
var powerParams = struct {
	sampleSize   int     // the brightest stars, which hold most of the weight
	minAmplitude float64 // of a transfer function, below which it is lost in the model's other errors
	taperStart   float64 // fraction of the window's radius beyond which it fades, so that its edge adds no power
}{sampleSize: 96, minAmplitude: 5e-4, taperStart: 0.4}

// PowerSpectrum is that of a weighted stack of unit-flux stars about their centres, in rings of spatial frequency.
type PowerSpectrum struct {
	Spacing float64 // of the rings, in cycles per pixel
	// Signal is the energy that the stars share, and Noise that of the stack's error, which is measured from their scatter.
	Signal, Noise []float64
	// EdgeLevel is the stack's mean along the window's border, over its peak.
	EdgeLevel float64
}

// FindCutoff returns the frequency, from lowest on, up to which the signal most exceeds the noise, and that excess of energy.
func (p PowerSpectrum) FindCutoff(lowest float64) (cutoff, excess float64) {
	cutoff, total := lowest, 0.0
	for ring := int(math.Ceil(lowest / p.Spacing)); ring < len(p.Signal); ring++ {
		area := 2 * math.Pi * (float64(ring) + 0.5) * square(p.Spacing)
		total += p.Signal[ring] - p.Noise[ring] - area*square(powerParams.minAmplitude)
		if total > excess {
			cutoff, excess = float64(ring+1)*p.Spacing, total
		}
	}
	return cutoff, excess
}

// stack holds the brightest stars' images, to be transformed up to a frequency.
type stack struct {
	sources []int
	weights []float64 // by source
	images  matrix
	centres [][2]float64
}

func newStack(d *Dataset, s State) *stack {
	weights, sources := EstimateStarWeights(d, s), s.Stars.Used()
	slices.SortStableFunc(sources, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	sources = sources[:min(len(sources), powerParams.sampleSize)]
	slices.Sort(sources)
	return &stack{sources, weights, linalg.NewMat[float32](len(sources), s.Window.Len()), make([][2]float64, len(sources))}
}

// MeasureStarPower returns the spectrum of the stars up to the pixels' Nyquist frequency, beyond which aliases would count.
func MeasureStarPower(d *Dataset, s State) PowerSpectrum {
	st, unused := newStack(d, s), make([]float32, s.Window.Len())
	for i, k := range st.sources {
		d.loadStamp(st.images.Row(i), unused, &d.Sources[k], s.Window, 0)
		linalg.Scale(st.images.Row(i), float32(1/s.Stars[k].Flux), st.images.Row(i))
		st.centres[i] = s.Stars[k].Centre()
	}
	return st.transform(s.Window, 0.5, d.Threads)
}

// MeasureResidualPower returns the spectrum of the stars' residuals up to maxFrequency.
func MeasureResidualPower(ctx context.Context, d *Dataset, s State, maxFrequency float64) (PowerSpectrum, error) {
	st := newStack(d, s)
	err := VisitStamps(ctx, d, s, st.sources, func(k int, stamp FittedStamp) {
		i, _ := slices.BinarySearch(st.sources, k)
		for j, weight := range stamp.Weight {
			if weight > 0 {
				st.images.Set(i, j, stamp.Residual[j])
			}
		}
		st.centres[i] = stamp.Centre()
	})
	return st.transform(s.Window, maxFrequency, d.Threads), err
}

func (st *stack) measureEdgeLevel(w Window) float64 {
	sum, edge := make([]float32, w.Len()), 0.0
	for i, k := range st.sources {
		linalg.Axpy(sum, float32(st.weights[k]), st.images.Row(i))
	}
	for i, value := range sum {
		if x, y := i%w.Nx, i/w.Nx; x == 0 || y == 0 || x == w.Nx-1 || y == w.Ny-1 {
			edge += float64(value) / float64(2*(w.Nx+w.Ny-2))
		}
	}
	_, peak := linalg.Bounds(sum)
	return edge / float64(peak)
}

// transform uses that, for weights w of unit sum and transforms F, |Σ w F|² − Σ w²|F|² has no term in a single star's noise.
func (st *stack) transform(w Window, maxFrequency float64, threads int) PowerSpectrum {
	grid := forward.NewFourierGrid(float64(max(w.Nx, w.Ny))/2, maxFrequency)
	fade := func(i, n int) float64 {
		return square(math.Cos(math.Pi / 2 * max(math.Abs(float64(i-n/2))/float64(n/2+1)-powerParams.taperStart, 0) / (1 - powerParams.taperStart)))
	}
	taper, samplers := make([]float32, w.Len()), make([]*forward.Sampler, parallel.Workers(threads))
	for i := range taper {
		taper[i] = float32(fade(i%w.Nx, w.Nx) * fade(i/w.Nx, w.Ny))
	}
	for i := range samplers {
		samplers[i] = grid.NewSampler(w.Nx, w.Ny, 1)
	}
	edgeLevel := st.measureEdgeLevel(w)
	transforms := linalg.NewMat[float32](st.images.Rows, grid.Len())
	parallel.For(threads, st.images.Rows, func(worker, i int) {
		linalg.Prod(st.images.Row(i), st.images.Row(i), taper)
		samplers[worker].SetCentre(st.centres[i][0], st.centres[i][1])
		samplers[worker].Adjoint(grid.Matrix(transforms.Row(i)), linalg.AsMat(st.images.Row(i), w.Ny, w.Nx))
	})
	var total, totalSquares float64
	for _, k := range st.sources {
		total, totalSquares = total+st.weights[k], totalSquares+square(st.weights[k])
	}
	mean, squares := make([]float32, grid.Len()), make([]float32, grid.Len())
	for i, k := range st.sources {
		row := transforms.Row(i)
		linalg.Scale(row, float32(st.weights[k]/total), row)
		linalg.Add(mean, mean, row)
		linalg.ProdAdd(squares, row, row)
	}
	half, ringCount := grid.Size/2, int(maxFrequency*grid.PeriodPx)
	p := PowerSpectrum{1 / grid.PeriodPx, make([]float64, ringCount), make([]float64, ringCount), edgeLevel}
	parseval := square(grid.PeriodPx / 2)
	for i, value := range mean {
		if ring := int(math.Hypot(float64(i%half)+0.5, float64(i/grid.Size%half)+0.5)); ring < ringCount {
			signal := (square(float64(value)) - float64(squares[i])) / (1 - totalSquares/square(total))
			p.Signal[ring] += parseval * signal
			p.Noise[ring] += parseval * (square(float64(value)) - signal)
		}
	}
	return p
}
