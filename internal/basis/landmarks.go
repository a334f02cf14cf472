package basis

import (
	"math"
	"slices"
)

// maxMargin limits how far past the outermost stars the field is taken to reach, as a share of its side.
const maxMargin = 0.05

// FindBounds returns the stars' bounding box, widened by a few times the gap that n
// uniform points leave at an edge.
func FindBounds(stars []Point) (lo, hi Point) {
	lo, hi = stars[0], stars[0]
	for _, p := range stars {
		lo, hi = Point{min(lo[0], p[0]), min(lo[1], p[1])}, Point{max(hi[0], p[0]), max(hi[1], p[1])}
	}
	share := min(maxMargin, 0.01+4/float64(len(stars)))
	for axis := range 2 {
		margin := share * (hi[axis] - lo[axis])
		lo[axis] -= margin
		hi[axis] += margin
	}
	return lo, hi
}

// spread picks up to count landmarks, each the candidate farthest from those
// before it. The candidates are the stars and a grid over the field, which
// fills the stars' gaps so that no harmonic can grow large unseen.
func spread(stars []Point, lo, hi Point, count int) []Point {
	candidates := slices.Concat(stars, grid(lo, hi, 2*int(math.Sqrt(float64(count)))+1))
	gaps := slices.Repeat([]float64{math.Inf(1)}, len(candidates))
	var landmarks []Point
	for next := len(stars); len(landmarks) < count && gaps[next] > 0; {
		chosen := candidates[next]
		landmarks = append(landmarks, chosen)
		widest := -1.0
		for i, p := range candidates {
			dx, dy := p[0]-chosen[0], p[1]-chosen[1]
			if gaps[i] = min(gaps[i], dx*dx+dy*dy); gaps[i] > widest {
				next, widest = i, gaps[i]
			}
		}
	}
	return landmarks
}

func grid(lo, hi Point, side int) []Point {
	points := make([]Point, side*side)
	for i := range points {
		u, v := float64(i%side)/float64(side-1), float64(i/side)/float64(side-1)
		points[i] = Point{lo[0] + u*(hi[0]-lo[0]), lo[1] + v*(hi[1]-lo[1])}
	}
	return points
}
