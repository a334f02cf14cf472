package export

import (
	"cmp"
	"fmt"
	"math"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/linalg"
)

// stdpsfOversample is fixed by the format.
const stdpsfOversample = 4

// stdpsfSides are the numbers of positions along an axis that are tried. photutils takes a cube of 6×6 for WFPC2's.
var stdpsfSides = []int{2, 3, 4, 5, 7, 9, 13}

// WriteSTDPSF writes a source's PSFs on a grid of positions, as fractions of the total flux
// per pixel. It returns the maximum error of their bilinear interpolation, and the wings.
func WriteSTDPSF(w *fits.Writer, s *Source, settings Settings) (maxError float64, wings Wings, err error) {
	if cmp.Or(settings.Oversample, stdpsfOversample) != stdpsfOversample {
		return 0, wings, fmt.Errorf("the oversampling is %g; the format stdpsf has %d samples to a pixel", settings.Oversample, stdpsfOversample)
	}
	if wings, err = EstimateWings(s); err != nil {
		return 0, wings, err
	}
	size := cmp.Or(settings.Size, computeOddSize(s.CoverPx, stdpsfOversample))
	var axes [2][]float64
	var stamps linalg.Mat[float32]
	for _, side := range stdpsfSides {
		axes = [2][]float64{listPixels(s.Min[0], s.Max[0], side), listPixels(s.Min[1], s.Max[1], side)}
		if stamps, err = drawGrid(s, axes, size); err != nil {
			return 0, wings, err
		}
		if maxError, err = measureBilinearError(s, axes, stamps, size); err != nil {
			return 0, wings, err
		}
		if maxError <= cmp.Or(settings.Tolerance, tuning.stdpsfTolerance) {
			break
		}
	}
	var h fits.Header
	h.Add("NXPSFS", len(axes[0]), "number of positions along x")
	h.Add("NYPSFS", len(axes[1]), "number of positions along y")
	for axis, stem := range []string{"IPSFX", "JPSFY"} {
		for i, pixel := range axes[axis] {
			h.Add(fmt.Sprintf("%s%02d", stem, i+1), int(pixel), "[pixel] 1-based position")
		}
	}
	h.Add("OVERSAMP", stdpsfOversample, "samples per detector pixel")
	h.Add("CHIP", s.Chip.ID, "the chip")
	h.Add("GRIDERR", maxError, "worst relative difference from the lrca model")
	h.Add("WINGRAD", wings.RadiusPx, "[pixel] radius within which the wings were measured")
	h.Add("WINGFRAC", wings.Beyond, "estimated fraction of the flux beyond it")
	h.Add("FLUXSCAL", wings.Scale, "fraction of the flux that the lrca model holds")
	h.Add("PEDESTAL", wings.Pedestal*wings.Scale, "added to each sample; the fitted skies held it")
	h.Add("FLUXERR", wings.Error, "relative uncertainty of total fluxes")
	h.AddComment("Samples are fractions of the total flux in one detector pixel.")
	linalg.Scale(stamps.Data, float32(stdpsfOversample*stdpsfOversample*wings.Scale), stamps.Data)
	linalg.AddScalar(stamps.Data, float32(wings.Pedestal*wings.Scale), stamps.Data)
	fits.WriteImage(w, "", h, stamps.Data, size, size, stamps.Rows)
	return maxError, wings, w.Err()
}

// listPixels returns count distinct integers that span a range evenly.
func listPixels(lo, hi float64, count int) []float64 {
	pixels, first := make([]float64, count), math.Ceil(lo)
	for i := range pixels {
		pixels[i] = first + math.Round(float64(i)*max((math.Floor(hi)-first)/float64(count-1), 1))
	}
	return pixels
}

// drawGrid returns a row for each position, with x in the inner loop.
func drawGrid(s *Source, axes [2][]float64, size int) (linalg.Mat[float32], error) {
	var points []Point
	for _, y := range axes[1] {
		for _, x := range axes[0] {
			points = append(points, Point{x, y})
		}
	}
	stamps := linalg.NewMat[float32](len(points), size*size)
	return stamps, s.Draw(stamps.Data, points, Sampling{size, stdpsfOversample, 0})
}

// measureBilinearError returns the maximum error at the centres of the grid's cells.
func measureBilinearError(s *Source, axes [2][]float64, stamps linalg.Mat[float32], size int) (maxError float64, err error) {
	side := len(axes[0])
	centres := [2][]float64{make([]float64, side-1), make([]float64, side-1)}
	for axis, pixels := range axes {
		linalg.Combine(centres[axis], 0.5, pixels[:side-1], 0.5, pixels[1:])
	}
	want, err := drawGrid(s, centres, size)
	got := make([]float64, size*size)
	for cell := range want.Rows {
		corner := cell + cell/(side-1)
		for i := range got {
			got[i] = float64(stamps.At(corner, i)+stamps.At(corner+1, i)+stamps.At(corner+side, i)+stamps.At(corner+side+1, i)) / 4
		}
		maxError = max(maxError, computeRelativeError(got, want.Row(cell)))
	}
	return maxError, err
}
