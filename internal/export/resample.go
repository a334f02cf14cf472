package export

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/wcs"
)

// chooseOversample returns the first candidate at which a Lanczos interpolant of the given order
// reproduces the PSFs at the region's corners a quarter of a sample off the grid, or else the last.
func chooseOversample(s *Source, candidates []float64, order int, tolerance float64) (oversample float64, err error) {
	const shift = 0.25
	taps := make([]float64, 2*order+1)
	for i := range taps {
		if x := math.Pi * (float64(i-order) + shift); x < math.Pi*float64(order) {
			taps[i] = math.Sin(x) * math.Sin(x/float64(order)) / (x * x)
		}
	}
	linalg.Scale(taps, 1/linalg.Sum(taps), taps)
	var points []Point
	for corner := range 8 {
		points = append(points, s.interpolate(Point{float64(corner & 1), float64(corner >> 1 & 1), float64(corner >> 2)}))
	}
	for _, oversample = range candidates {
		inner := computeOddSize(min(3*s.FWHMPx+1, s.CoverPx), oversample)
		outer := inner + 2*order
		centred, want := linalg.NewMat[float32](len(points), outer*outer), linalg.NewMat[float32](len(points), inner*inner)
		if err := s.Draw(centred.Data, points, Sampling{outer, oversample, 0}); err != nil {
			return 0, err
		}
		if err := s.Draw(want.Data, points, Sampling{inner, oversample, shift / oversample}); err != nil {
			return 0, err
		}
		kernel, image := linalg.NewMat[float64](inner, outer), linalg.NewMat[float64](outer, outer)
		for i := range inner {
			copy(kernel.Row(i)[i:], taps)
		}
		maxError := 0.0
		for k := range points {
			linalg.Convert(image.Data, centred.Row(k))
			maxError = max(maxError, computeRelativeError(linalg.Heap.MulTB(linalg.Heap.Mul(kernel, image), kernel).Data, want.Row(k)))
		}
		if maxError <= tolerance {
			break
		}
	}
	return oversample, nil
}

// lagrangeTaps interpolate an image of three times its Nyquist rate to about 1e-4.
const lagrangeTaps, lagrangeRefinement = 6, 3

// drawOnSky stores each point's PSF on a square grid along the axes of s.Jacobian, whose spacing is step in its unit.
func drawOnSky(dst []float32, s *Source, points []Point, size int, step float64, threads int) error {
	centre := s.interpolate(Point{0.5, 0.5, 0})
	oversample := lagrangeRefinement * math.Sqrt(math.Abs(wcs.Determinant(s.Jacobian(centre[0], centre[1])))) / step
	maps := make([]wcs.Matrix, len(points))
	for i, p := range points {
		maps[i] = wcs.Inverse(s.Jacobian(p[0], p[1]))
		for axis := range maps[i] {
			row := maps[i][axis][:]
			linalg.Scale(row, step*oversample, row)
		}
	}
	side := ComputeSourceSide(maps, size)
	fine := linalg.NewMat[float32](len(points), side*side)
	if err := s.Draw(fine.Data, points, Sampling{side, oversample, 0}); err != nil {
		return err
	}
	parallel.For(threads, len(points), func(_, i int) {
		Resample(linalg.AsMat(dst[i*size*size:], size, size), linalg.AsMat(fine.Row(i), side, side), maps[i])
	})
	return nil
}

// ComputeSourceSide returns the side of a source from which Resample can fill size × size samples through any of the maps.
func ComputeSourceSide(maps []wcs.Matrix, size int) int {
	reach := 0.0
	for _, m := range maps {
		for _, row := range m {
			reach = max(reach, (math.Abs(row[0])+math.Abs(row[1]))*float64(size/2))
		}
	}
	// Rounding up lets nearly equal Jacobians share the model's preparation.
	return 2*(4*int(reach/4+1)+lagrangeTaps/2) + 1
}

// Resample stores the flux in each sample of dst. toSource maps offsets from its middle sample to offsets from that of src.
func Resample(dst, src linalg.Mat[float32], toSource wcs.Matrix) {
	area := float32(math.Abs(wcs.Determinant(toSource)))
	for j := range dst.Rows {
		for i := range dst.Cols {
			x, y := wcs.Apply(toSource, float64(i-dst.Cols/2), float64(j-dst.Rows/2))
			left, a := computeLagrangeWeights(x + float64(src.Cols/2))
			bottom, b := computeLagrangeWeights(y + float64(src.Rows/2))
			var sum float32
			for k, weight := range b {
				v := (*[lagrangeTaps]float32)(src.Row(bottom + k)[left:])
				sum += weight * (a[0]*v[0] + a[1]*v[1] + a[2]*v[2] + a[3]*v[3] + a[4]*v[4] + a[5]*v[5])
			}
			dst.Set(j, i, area*sum)
		}
	}
}

// computeLagrangeWeights returns the index of the first of the six samples around a positive x, and their weights.
func computeLagrangeWeights(x float64) (first int, weights [lagrangeTaps]float32) {
	t := float32(x - math.Floor(x))
	outer, middle, inner := (t+2)*(t-3), (t+1)*(t-2), t*(t-1)
	return int(x) - 2, [lagrangeTaps]float32{
		middle * inner * (3 - t) * (1.0 / 120), outer * inner * (t - 2) * (1.0 / 24), outer * middle * (1 - t) * (1.0 / 12),
		outer * middle * t * (1.0 / 12), outer * inner * (-1 - t) * (1.0 / 24), middle * inner * (t + 2) * (1.0 / 120),
	}
}
