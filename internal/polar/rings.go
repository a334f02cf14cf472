package polar

import "github.com/lambdarca/lrca/internal/linalg"

// SampleRings returns the image of each (order, phase, ring) of a shape up to maxOrder, on size × size samples.
func SampleRings(s Shape, size, maxOrder int) linalg.Mat[float32] {
	s.Fields, s.Planes = 0, 1
	for m := range maxOrder + 1 {
		s.Fields += Phases(m) * s.Rings(m)
	}
	unit, index := s.New(), 0
	for m := range maxOrder + 1 {
		for i := range Phases(m) * s.Rings(m) {
			unit.Profile(m, i/s.Rings(m), index, 0)[i%s.Rings(m)] = 1
			index++
		}
	}
	images := linalg.NewMat[float32](s.Fields, size*size)
	NewGrid(s, size, 1).Sample(images, unit)
	return images
}
