package deblend

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/robust"
)

// EstimateNoise returns about the standard deviation of the sky in a crowded stamp of nx columns, with NaN at masked
// pixels. It takes mixed second differences, which the wings of sources hardly raise. It is NaN if there are none.
func EstimateNoise(pixels []float32, nx int) float64 {
	const lag = 2 // beyond most of the correlation that resampling leaves
	w, offset := linalg.AcquireWorkspace(), lag*nx+lag
	defer w.Release()
	n := len(pixels) - offset
	if n <= 0 {
		return math.NaN()
	}
	differences := w.Slice[float32](n)
	linalg.Sub(differences, pixels[:n], pixels[lag:][:n])
	linalg.Sub(differences, differences, pixels[lag*nx:][:n])
	linalg.Add(differences, differences, pixels[offset:])
	magnitudes := differences[:0]
	for first := 0; first < n; first += nx {
		for _, difference := range differences[first:][:nx-lag] {
			if magnitude := math.Abs(float64(difference)); magnitude > 0 {
				magnitudes = append(magnitudes, float32(magnitude))
			}
		}
	}
	return robust.SigmaPerMAD * float64(robust.Median(magnitudes)) / 2
}
