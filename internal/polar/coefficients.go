package polar

import "github.com/lambdarca/lrca/internal/linalg"

// Shape lays out the coefficients of Fields × Planes images: one for each
// function of field position and each plane across the band.
type Shape struct {
	Fields, Planes int
	// Degree is the highest n, and RoundDegree that of m = 0.
	Degree, RoundDegree int
}

// Rings returns the number of radial functions of order m.
func (s Shape) Rings(m int) int {
	if m == 0 {
		return s.RoundDegree/2 + 1
	}
	return (s.Degree-m)/2 + 1
}

// Phases returns the number of angular functions of order m: the cosine, and for m > 0 the sine.
func Phases(m int) int { return min(m+1, 2) }

// Coefficients hold images in the basis.
type Coefficients struct {
	Shape
	Data []float64
	// Orders views Data. Order m has a row for each (phase, field) and a column for each (plane, ring).
	Orders []linalg.Mat[float64]
}

// New returns zero coefficients.
func (s Shape) New() Coefficients {
	total := 0
	for m := range s.Degree + 1 {
		total += Phases(m) * s.Fields * s.Planes * s.Rings(m)
	}
	c := Coefficients{Shape: s, Data: linalg.Make[float64](total)}
	rest := c.Data
	for m := range s.Degree + 1 {
		order := linalg.AsMat(rest, Phases(m)*s.Fields, s.Planes*s.Rings(m))
		c.Orders, rest = append(c.Orders, order), rest[len(order.Data):]
	}
	return c
}

// Profile returns the coefficients of one image's rings at one order and phase.
func (c Coefficients) Profile(m, phase, field, plane int) []float64 {
	rings := c.Rings(m)
	return c.Orders[m].Row(phase*c.Fields + field)[plane*rings:][:rings]
}

// Resized returns a copy with other numbers of fields and rings, padded with
// zeros. Of fewer planes, each is a copy of the one at the same relative index.
func (c Coefficients) Resized(s Shape) Coefficients {
	resized := s.New()
	for m := range min(c.Degree, s.Degree) + 1 {
		for phase := range Phases(m) {
			for image := range min(c.Fields, s.Fields) * s.Planes {
				field, plane := image/s.Planes, image%s.Planes
				copy(resized.Profile(m, phase, field, plane), c.Profile(m, phase, field, plane*(c.Planes-1)/max(s.Planes-1, 1)))
			}
		}
	}
	return resized
}
