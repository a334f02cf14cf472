package ot

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
)

// The largest problems accepted.
const (
	MaxSide    = 1 << 14 // of a Grid
	MaxPixels  = 1 << 24 // in a Grid
	MaxEntries = 1 << 29 // in a stored kernel or a dense plan: 4 GiB
)

// Geometry gives the cost of moving mass from each source to each target. It is
// a Grid, Clouds or Costs.
type Geometry interface {
	// measure checks the geometry and describes it.
	measure() (extent, error)
	// cost returns one cost.
	cost(source, target int) float64
	// rows gives fast access to many.
	rows() costRows
	// coarsen merges the sources, and the targets, in groups of about four neighbours.
	coarsen() (coarse Geometry, sources, targets grouping)
	// selves returns the geometries among the sources and among the targets.
	selves() (sources, targets Geometry, err error)
}

// costRows returns the costs from source i, in scratch or in memory that must not
// be changed. It is safe for concurrent use.
type costRows func(scratch []float64, i int) []float64

// extent describes a geometry.
type extent struct {
	sources, targets int
	minimum, maximum float64 // bounds on the costs
}

// storable refuses a geometry whose costs or plan would not fit in a matrix.
func (e extent) storable() error {
	if e.sources > MaxEntries/e.targets {
		return badInput("%d×%d is more than the %d entries that a dense matrix may have", e.sources, e.targets, MaxEntries)
	}
	return nil
}

// Matrix holds Rows × Cols numbers, row after row.
type Matrix struct {
	Rows, Cols int
	Data       []float64
}

func (m Matrix) at(i int) []float64 { return m.Data[i*m.Cols:][:m.Cols] }

// bounds checks the matrix and returns its minimum and maximum elements.
func (m Matrix) bounds(name string) (lo, hi float64, err error) {
	if m.Rows < 1 || m.Cols < 1 || len(m.Data)%m.Cols != 0 || len(m.Data)/m.Cols != m.Rows {
		return 0, 0, badInput("%s are %d×%d and have %d elements", name, m.Rows, m.Cols, len(m.Data))
	}
	const limit = 1e100 // squares and sums stay finite
	lo, hi = math.Inf(1), math.Inf(-1)
	for i := range m.Rows {
		row := m.at(i)
		l, h := linalg.Bounds(row)
		if lo, hi = min(lo, l), max(hi, h); max(-lo, hi) <= limit && !math.IsNaN(linalg.Sum(row)) {
			continue
		}
		for j, v := range row {
			if !(math.Abs(v) <= limit) {
				return 0, 0, badInput("%s hold %g in row %d, column %d; they must be finite, and at most %g", name, v, i, j, limit)
			}
		}
	}
	return lo, hi, nil
}

// Grid is the geometry of images: measures hold Rows × Cols pixels, row after
// row. Its costs are never stored, and its kernel is applied axis by axis.
type Grid struct{ Rows, Cols int }

func (g Grid) measure() (extent, error) {
	if min(g.Rows, g.Cols) < 1 || max(g.Rows, g.Cols) > MaxSide || g.Rows*g.Cols > MaxPixels {
		return extent{}, badInput("the grid is %d×%d; it may have 1 to %d pixels a side and %d in all", g.Rows, g.Cols, MaxSide, MaxPixels)
	}
	return extent{g.Rows * g.Cols, g.Rows * g.Cols, 0, g.cost(0, g.Rows*g.Cols-1)}, nil
}

func (g Grid) cost(i, j int) float64 {
	down, across := i/g.Cols-j/g.Cols, i%g.Cols-j%g.Cols
	return float64(down*down + across*across)
}

func (g Grid) rows() costRows {
	squares := make([]float64, 2*g.Cols) // of the offsets from −Cols on
	for j := range squares {
		squares[j] = float64((j - g.Cols) * (j - g.Cols))
	}
	return func(scratch []float64, i int) []float64 {
		for row := range g.Rows {
			down := float64(row - i/g.Cols)
			linalg.AddScalar(scratch[row*g.Cols:][:g.Cols], down*down, squares[g.Cols-i%g.Cols:][:g.Cols])
		}
		return scratch
	}
}

func (g Grid) selves() (sources, targets Geometry, err error) { return g, g, nil }

// Clouds is the geometry of two sets of points, each a row of coordinates.
type Clouds struct{ From, To Matrix }

func (c Clouds) measure() (extent, error) {
	e := extent{sources: c.From.Rows, targets: c.To.Rows}
	if _, _, err := c.From.bounds("the first points"); err != nil {
		return e, err
	}
	if _, _, err := c.To.bounds("the second points"); err != nil {
		return e, err
	}
	if c.From.Cols != c.To.Cols {
		return e, badInput("the first points have %d coordinates and the second %d", c.From.Cols, c.To.Cols)
	}
	for axis := range c.From.Cols {
		lo, hi := math.Inf(1), math.Inf(-1)
		for _, m := range []Matrix{c.From, c.To} {
			for i := range m.Rows {
				lo, hi = min(lo, m.at(i)[axis]), max(hi, m.at(i)[axis])
			}
		}
		e.maximum += (hi - lo) * (hi - lo)
	}
	return e, nil
}

func (c Clouds) cost(i, j int) (sum float64) {
	for axis, x := range c.From.at(i) {
		offset := c.To.at(j)[axis] - x
		sum += offset * offset
	}
	return sum
}

func (c Clouds) rows() costRows {
	axes := linalg.NewMat[float64](c.To.Cols, c.To.Rows)
	linalg.Transpose(axes, linalg.AsMat(c.To.Data, c.To.Rows, c.To.Cols))
	return func(scratch []float64, i int) []float64 {
		work := linalg.Borrow[float64](1, len(scratch))
		defer work.Release()
		offsets := work.Row(0)
		clear(scratch)
		for axis, x := range c.From.at(i) {
			linalg.AddScalar(offsets, -x, axes.Row(axis))
			linalg.ProdAdd(scratch, offsets, offsets)
		}
		return scratch
	}
}

func (c Clouds) selves() (sources, targets Geometry, err error) {
	return Clouds{c.From, c.From}, Clouds{c.To, c.To}, nil
}

// Costs is the geometry of a matrix with a row for each source and a column for
// each target. A divergence or a debiased barycenter needs it to be symmetric.
type Costs Matrix

func (c Costs) measure() (extent, error) {
	lo, hi, err := Matrix(c).bounds("the costs")
	return extent{c.Rows, c.Cols, lo, hi}, err
}

func (c Costs) cost(i, j int) float64 { return c.Data[i*c.Cols+j] }

func (c Costs) rows() costRows {
	return func(_ []float64, i int) []float64 { return Matrix(c).at(i) }
}

func (c Costs) selves() (sources, targets Geometry, err error) {
	symmetric := c.Rows == c.Cols
	for i := 0; symmetric && i < c.Rows; i++ {
		for j, v := range Matrix(c).at(i)[:i] {
			w := c.Data[j*c.Cols+i]
			symmetric = symmetric && math.Abs(v-w) <= 1e-6*max(math.Abs(v), math.Abs(w))
		}
	}
	if !symmetric {
		err = badInput("debiasing needs the costs within each measure: give a symmetric matrix, points or images")
	}
	return c, c, err
}

// onOneSupport refuses a geometry whose sources are not its targets.
func onOneSupport(g Geometry) error {
	if c, ok := g.(Clouds); ok && !slices.Equal(c.From.Data, c.To.Data) {
		return badInput("a debiased barycenter must lie on the same points as its measures")
	}
	_, _, err := g.selves()
	return err
}

func check(g Geometry, o Options) (extent, Options, error) {
	o, err := o.resolve()
	if err != nil {
		return extent{}, o, err
	}
	e, err := g.measure()
	return e, o, err
}
