package compress

import (
	"math"

	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// DescribeDeviation returns errors whose variance is the square of a PSF's difference from the posterior mean, on the central
// size × size samples. Added to the posterior's, they give that PSF's mean squared error. The mean over the field is
// one block. The variation is another, which is separable. Both PSFs must have the same planes and functions.
func (c Compressor) DescribeDeviation(psf, mean Components, size int) []covariance.Block {
	planeLen := c.Instrument.Grid.Size * c.Instrument.Grid.Size
	expand := func(x Components) matrix {
		images := forward.ResizePlanes(linalg.AsMat(x.Images.Data, x.Images.Rows*x.Images.Cols/planeLen, planeLen), size)
		return linalg.Heap.MulTA(linalg.ToFloat32(x.Alpha), linalg.AsMat(images.Data, x.Images.Rows, len(images.Data)/x.Images.Rows))
	}
	difference := expand(psf)
	linalg.Sub(difference.Data, difference.Data, expand(mean).Data)
	newBlock := func(spatial linalg.Mat[float64], images matrix) covariance.Block {
		alpha, _ := c.Design.ToModel(spatial)
		return covariance.NewImageBlock(alpha, images, size)
	}
	n, constant := difference.Rows-1, linalg.NewMat[float64](1, difference.Rows)
	constant.Data[0] = 1
	blocks := []covariance.Block{newBlock(constant, difference.View(0, 0, 1, difference.Cols))}
	if n == 0 {
		return blocks
	}
	// The rows of white go with functions that are white over the field.
	toWhite, fromWhite := c.computeWhitening(n)
	white, gram := linalg.Heap.Mul(linalg.ToFloat32(fromWhite), difference.View(1, 0, n, difference.Cols)), linalg.NewMat[float64](n, n)
	linalg.Convert(gram.Data, linalg.Heap.MulTB(white, white).Data)
	powers, vectors := linalg.EigenPrincipal(gram)
	vectors = vectors.View(0, 0, min(n, params.maxDeviationRank), n)
	total, spatial := linalg.Sum(powers[:vectors.Rows]), linalg.NewMat[float64](vectors.Rows, n+1)
	if !(total > 0) {
		return blocks
	}
	linalg.Mul(spatial.View(0, 1, vectors.Rows, n), vectors, toWhite)
	for i := range spatial.Rows {
		linalg.Scale(spatial.Row(i), math.Sqrt(max(powers[i], 0)/total), spatial.Row(i))
	}
	return append(blocks, newBlock(spatial, linalg.Heap.Mul(linalg.ToFloat32(vectors), white)))
}
