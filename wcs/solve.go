package wcs

import (
	"errors"

	"gonum.org/v1/gonum/mat"

	"github.com/lambdarca/lrca/internal/fits"
)

// Solve returns the TAN map without distortion that best takes pixels to their directions.
func Solve(pixels [][2]float64, directions []Direction) (*WCS, error) {
	const minStars, maxCondition = 3, 1e6
	errCollinear := errors.New("three stars that are not in a line are needed")
	n := len(pixels)
	if n < minStars {
		return nil, errCollinear
	}
	var middle Direction
	var mean [2]float64
	for i, d := range directions {
		middle = Direction{middle[0] + d[0], middle[1] + d[1], middle[2] + d[2]}
		mean = [2]float64{mean[0] + pixels[i][0]/float64(n), mean[1] + pixels[i][1]/float64(n)}
	}
	ra, dec := middle.RADec()
	tangent, from, to := NewTangent(ra, dec), mat.NewDense(n, 2, nil), mat.NewDense(n, 2, nil)
	for i, d := range directions {
		west, north := tangent.Project(d)
		from.SetRow(i, []float64{pixels[i][0] - mean[0], pixels[i][1] - mean[1]})
		to.SetRow(i, []float64{-west / 3600, north / 3600})
	}
	var transposed mat.Dense
	if !(mat.Cond(from, 2) < maxCondition) || transposed.Solve(from, to) != nil {
		return nil, errCollinear
	}
	return Parse(fits.Header{
		{Key: "CTYPE1", Value: "RA---TAN"}, {Key: "CTYPE2", Value: "DEC--TAN"}, {Key: "CRVAL1", Value: ra}, {Key: "CRVAL2", Value: dec},
		{Key: "CRPIX1", Value: mean[0]}, {Key: "CRPIX2", Value: mean[1]},
		{Key: "CD1_1", Value: transposed.At(0, 0)}, {Key: "CD1_2", Value: transposed.At(1, 0)},
		{Key: "CD2_1", Value: transposed.At(0, 1)}, {Key: "CD2_2", Value: transposed.At(1, 1)},
	})
}
