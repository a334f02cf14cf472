package forward

import (
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// ResizePlanes returns square planes, one in each row, cropped or padded with zeros about their centre to an even side.
func ResizePlanes(planes Matrix, side int) Matrix {
	old := int(math.Sqrt(float64(planes.Cols)))
	resized, shared := linalg.NewMat[float32](planes.Rows, side*side), min(old, side)
	centre := func(plane []float32, n int) Matrix {
		return linalg.AsMat(plane, n, n).View((n-shared)/2, (n-shared)/2, shared, shared)
	}
	for i := range planes.Rows {
		linalg.Copy(centre(resized.Row(i), side), centre(planes.Row(i), old))
	}
	return resized
}
