package survey

import (
	"maps"
	"math"
	"slices"

	"github.com/lambdarca/lrca/diag"
)

const (
	// trendBins have equal counts, of at least minBinStars so that the scatter gives a usable error.
	trendBins, minBinStars = 12, 10
	// The focal plane has about one cell for minCellStars stars, and at most maxCells, which a chart can show.
	minCellStars, maxCells = 10, 2500
)

// accumulator holds the running mean and sum of squared deviations (Welford's algorithm) of the finite values added.
type accumulator struct{ count, mean, squares float64 }

func (a *accumulator) add(value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return
	}
	a.count++
	deviation := value - a.mean
	a.mean += deviation / a.count
	a.squares += deviation * (value - a.mean)
}

// estimate returns the mean with its standard error, which is 0 below two values.
func (a *accumulator) estimate() diag.Estimate {
	return diag.Estimate{Value: a.mean, Error: math.Sqrt(a.squares / max(a.count*(a.count-1), 1))}
}

// Means are the mean residuals of a group of stars, along the field's axes.
type Means struct {
	Stars int           `json:"stars"`
	Size  diag.Estimate `json:"size"` // T(star)/T(model) − 1
	E1    diag.Estimate `json:"e1"`
	E2    diag.Estimate `json:"e2"`
}

// residualAccumulator accumulates the residuals of Means.
type residualAccumulator [3]accumulator

// computeResiduals returns the size and ellipticity residuals of the shapes that start at two columns.
func (r *row) computeResiduals(starColumn, modelColumn int) [3]float64 {
	star, model := r.shape(starColumn), r.shape(modelColumn)
	return [3]float64{star.Size/model.Size - 1, star.E1 - model.E1, star.E2 - model.E2}
}

func (a *residualAccumulator) add(r *row) {
	for i, value := range r.computeResiduals(fieldStarColumn, fieldModelColumn) {
		a[i].add(value)
	}
}

func (a *residualAccumulator) means() Means {
	return Means{int(a[0].count), a[0].estimate(), a[1].estimate(), a[2].estimate()}
}

// TrendBin is the stars around one value of a property.
type TrendBin struct {
	At float64 `json:"at"`
	Means
}

// trend bins stars by one column. The first pass collects its values, which give the edges for the second.
type trend struct {
	column    int
	values    []float32
	edges     []float32 // between the bins
	at        []accumulator
	residuals []residualAccumulator
}

func (t *trend) collect(r *row) {
	if !math.IsNaN(r.values[t.column]) {
		t.values = append(t.values, float32(r.values[t.column]))
	}
}

func (t *trend) fixEdges() {
	slices.Sort(t.values)
	count := min(max(len(t.values)/minBinStars, 1), trendBins)
	for b := 1; b < count; b++ {
		t.edges = append(t.edges, t.values[b*len(t.values)/count-1])
	}
	t.values = nil
	t.at, t.residuals = make([]accumulator, count), make([]residualAccumulator, count)
}

func (t *trend) add(r *row) {
	if value := r.values[t.column]; !math.IsNaN(value) {
		bin, _ := slices.BinarySearch(t.edges, float32(value))
		t.at[bin].add(value)
		t.residuals[bin].add(r)
	}
}

func (t *trend) listBins() []TrendBin {
	bins := []TrendBin{}
	for b, at := range t.at {
		if at.count > 0 {
			bins = append(bins, TrendBin{at.mean, t.residuals[b].means()})
		}
	}
	return bins
}

// Cell is the stars of all exposures in one rectangle of a chip.
type Cell struct {
	Chip int `json:"chip"`
	// X and Y are the stars' mean position on the chip, and FieldX and FieldY that in the field.
	X      float64 `json:"x"`
	Y      float64 `json:"y"`
	FieldX float64 `json:"field_x"`
	FieldY float64 `json:"field_y"`
	Means
}

// focalPlane stacks stars by chip position. The first pass finds the chips' extents, which give the cells for the second.
type focalPlane struct {
	extents map[int][2][2]float64 // by chip: the minimum and maximum on each axis
	pitchPx float64
	cells   map[[3]int]*cellAccumulator // by chip, row and column
}

type cellAccumulator struct {
	position  [4]accumulator
	residuals residualAccumulator
}

func (f *focalPlane) collect(r *row) {
	chip := int(r.values[chipColumn])
	extent, seen := f.extents[chip]
	for axis := range extent {
		value := r.values[xColumn+axis]
		if !seen {
			extent[axis] = [2]float64{value, value}
		}
		extent[axis] = [2]float64{min(extent[axis][0], value), max(extent[axis][1], value)}
	}
	f.extents[chip] = extent
}

func (f *focalPlane) fixPitch(starCount int) {
	area := 0.0
	for _, chip := range slices.Sorted(maps.Keys(f.extents)) {
		extent := f.extents[chip]
		area += (extent[0][1] - extent[0][0] + 1) * (extent[1][1] - extent[1][0] + 1)
	}
	f.pitchPx = math.Sqrt(area / float64(min(max(starCount/minCellStars, 1), maxCells)))
}

func (f *focalPlane) add(r *row) {
	key := [3]int{int(r.values[chipColumn])}
	for axis, extent := range f.extents[key[0]] {
		length := extent[1] - extent[0] + 1
		key[2-axis] = int((r.values[xColumn+axis] - extent[0]) / length * max(math.Floor(length/f.pitchPx), 1))
	}
	if f.cells[key] == nil {
		f.cells[key] = &cellAccumulator{}
	}
	cell := f.cells[key]
	for i := range cell.position {
		cell.position[i].add(r.values[xColumn+i])
	}
	cell.residuals.add(r)
}

func (f *focalPlane) listCells() (cells []Cell) {
	for _, key := range slices.SortedFunc(maps.Keys(f.cells), func(a, b [3]int) int { return slices.Compare(a[:], b[:]) }) {
		at := f.cells[key].position
		cells = append(cells, Cell{key[0], at[0].mean, at[1].mean, at[2].mean, at[3].mean, f.cells[key].residuals.means()})
	}
	return cells
}
