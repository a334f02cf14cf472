package detection

import (
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/robust"
)

var cleanTuning = struct {
	stackSize, radiusPx int
	tolerance           float32
}{
	stackSize: 25, // sources whose pattern is stacked; the highest peaks show it best
	radiusPx:  32, // holds the bright rings and lobes of a sampled diffraction pattern
	tolerance: 2,  // allows for the variation of such features with colour and position
}

// removeDiffractionPeaks deletes the peaks that the typical pattern of a higher peak explains. peaks are by descending height.
func (d *detector) removeDiffractionPeaks(peaks []peak) []peak {
	radius := cleanTuning.radiusPx
	pattern := d.stackPeaks(peaks[:min(cleanTuning.stackSize, (len(peaks)+1)/2)], radius)
	if pattern == nil {
		return peaks
	}
	cells := map[[2]int][]peak{} // of side radius
	return slices.DeleteFunc(peaks, func(p peak) bool {
		x, y := p.column, p.row
		var explained float32
		for i := range 9 {
			for _, higher := range cells[[2]int{x/radius + i%3 - 1, y/radius + i/3 - 1}] {
				if dx, dy := x-higher.column, y-higher.row; max(dx, -dx, dy, -dy) <= radius {
					explained += higher.height * pattern[(dy+radius)*(2*radius+1)+dx+radius]
				}
			}
		}
		if p.height < cleanTuning.tolerance*explained {
			return true
		}
		cell := [2]int{x / radius, y / radius}
		cells[cell] = append(cells[cell], p)
		return false
	})
}

// stackPeaks returns the lower quartile of the filtered pixels about the peaks, each over its height. Unlike
// the median, it stays free of neighbours in a crowded field. It returns nil for fewer than three peaks.
func (d *detector) stackPeaks(peaks []peak, radius int) (pattern []float32) {
	if len(peaks) < 3 {
		return nil
	}
	workspace := linalg.AcquireWorkspace()
	defer workspace.Release()
	var stack [][]float32
	for _, p := range peaks {
		stack = append(stack, d.filterAbout(workspace, p, radius).Pixels)
	}
	values := make([]float32, len(peaks))
	for i := range stack[0] {
		for n, p := range peaks {
			values[n] = stack[n][i] / p.height
		}
		pattern = append(pattern, max(robust.Quantile(values, 0.25), 0))
	}
	return pattern
}
