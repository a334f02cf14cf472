package forward

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/lambdarca/lrca/internal/linalg"
)

func TestWarperMatchesMappedGaussian(t *testing.T) {
	image, grid, e := ModelGrid{Size: 40, StepPx: 0.5}, NewFourierGrid(9, 1), Warp{{0.004, -0.007}, {0.002, -0.006}}
	got, want := linalg.NewMat[float32](grid.Size, grid.Size), linalg.NewMat[float32](grid.Size, grid.Size)
	original := newGaussianImage(image, 4, -1.5)
	mapped := original.Clone()
	a, b, c, d := 1+e[0][0], e[0][1], e[1][0], 1+e[1][1]
	for i := range mapped.Data {
		x, y, determinant := image.Coordinate(i%image.Size), image.Coordinate(i/image.Size), a*d-b*c
		dx, dy := (d*x-b*y)/determinant-4, (a*y-c*x)/determinant+1.5
		mapped.Data[i] = float32(math.Exp(-(dx*dx+dy*dy)/8) / (8 * math.Pi * determinant))
	}
	projection, transform := grid.newProjection(image, 0), grid.newTransform(linalg.Heap, image.Size, image.Size)
	projection.apply(&transform, got, original, make([]float32, len(original.Data)))
	projection.apply(&transform, want, mapped, make([]float32, len(mapped.Data)))
	before := measureDistance(got.Data, want.Data)
	grid.NewWarper().Apply(got, e)
	if after := measureDistance(got.Data, want.Data); !(after < 0.03*before) {
		t.Errorf("the warp takes the error from %g to %g", before, after)
	}

	r := rand.New(rand.NewPCG(5, 6))
	x, y := random(r, grid.Size, grid.Size), random(r, grid.Size, grid.Size)
	ax, aty := x.Clone(), y.Clone()
	grid.NewWarper().Apply(ax, e)
	grid.NewWarper().Adjoint(aty, e)
	checkAdjoint(t, "warp", x.Data, ax.Data, y.Data, aty.Data)
}

// measureDistance returns |got − want| / |want|.
func measureDistance(got, want []float32) float64 {
	difference := make([]float32, len(got))
	linalg.Sub(difference, got, want)
	return math.Sqrt(float64(linalg.Dot(difference, difference) / linalg.Dot(want, want)))
}

func TestFieldOperatorPermutationsMatchOwnOperators(t *testing.T) {
	r, grid := rand.New(rand.NewPCG(7, 8)), NewFourierGrid(5, 0.9)
	var orientations []Orientation
	for i := range 8 {
		orientations = append(orientations, NewOrientation(float64(i+1)*math.Pi/2, i >= 4))
	}
	spectra, images := linalg.AsMat([]float64{1}, 1, 1), NewBasisImages(linalg.Heap, 0, 2, 1, 12)
	images.Images = random(r, 2, 12*12)
	for _, detector := range []Detector{{}, {CouplingX: 0.05}} {
		in := Instrument{Grid: ModelGrid{Size: 12, StepPx: 0.6, ReferenceNM: 700, RefractionPx: [2]float64{0.4, -1}}, Detector: detector}
		op := NewFieldOperator(in, grid, []float64{500}, spectra, orientations, 1)
		var ax, y []float32
		var src FourierCoefficients
		for g, got := range op.Apply(linalg.Heap, images) {
			want := NewFieldOperator(in, grid, []float64{500}, spectra, orientations[g:g+1], 1).Apply(linalg.Heap, images)[0]
			if distance := measureDistance(got.Data, want.Data); !(distance < 1e-5) {
				t.Errorf("%+v with %+v: off by %g", orientations[g], detector, distance)
			}
			src = append(src, random(r, got.Rows, got.Cols))
			ax, y = append(ax, got.Data...), append(y, src[g].Data...)
		}
		aty := NewBasisImages(linalg.Heap, 0, 2, 1, 12)
		op.Adjoint(src, aty)
		checkAdjoint(t, "field operator", images.Images.Data, ax, y, aty.Images.Data)
	}
}

func TestOrientationSplit(t *testing.T) {
	const degree = math.Pi / 180
	for angle, want := range map[float64][2]float64{0: {0, 0}, -0.75: {0, -0.75}, 90.5: {90, 0.5}, 21.25: {22, -0.75}} {
		group, remainder := NewOrientation(angle*degree, true).Split()
		if group != NewOrientation(want[0]*degree, true) || !(math.Abs(remainder-want[1]*degree) < 1e-12) {
			t.Errorf("%g° is split into %+v and %g°", angle, group, remainder/degree)
		}
	}
}
