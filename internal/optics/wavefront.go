package optics

import (
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
)

const (
	maxOrder  = 10 // radial, so up to Noll's 66
	maxDegree = 10 // over the field
	maxTerms  = instrumentTerms + (maxOrder+1)*(maxOrder+2)/2 - 1
)

// termsUpTo returns the number of terms that includes the Zernikes of a radial order.
func termsUpTo(order int) int { return instrumentTerms + zernikeCount(order) - 1 }

// noll returns Noll's index of a Zernike term.
func noll(term int) int { return term - instrumentTerms + 2 }

// wavefront holds the values of all unknowns: a row per term and a column per polynomial.
type wavefront struct {
	linalg.Mat[float64]
	origin  instrument // what the instrument's terms are added to
	changes []change   // by exposure of a series
}

func newWavefront() *wavefront {
	return &wavefront{Mat: linalg.NewMat[float64](maxTerms, polynomialCount(maxDegree))}
}

func (w *wavefront) newZero() *wavefront {
	return &wavefront{linalg.NewMat[float64](w.Rows, w.Cols), w.origin, w.changes}
}

func (w *wavefront) value(u unknown) *float64 { return &w.Row(u.term)[polynomialIndex(u.a, u.b)] }

func (w *wavefront) instrument() (v instrument) {
	for t := range v {
		v[t] = w.origin[t] + w.At(t, 0)
	}
	return v
}

// at returns the Zernike coefficients at a position, from Noll's 2 on.
func (w *wavefront) at(p *Problem, position basis.Point) []float32 {
	polynomials, coefficients := make([]float64, w.Cols), make([]float32, maxTerms-instrumentTerms)
	p.evaluatePolynomials(polynomials, position)
	for t := range coefficients {
		coefficients[t] = float32(linalg.Dot(w.Row(instrumentTerms+t), polynomials))
	}
	return coefficients
}

// flipEvenOrders returns −W(−x, −y), which has the same images if the pupil is
// symmetric about its centre: the terms of even order change sign.
func (w *wavefront) flipEvenOrders() *wavefront {
	twin := &wavefront{w.Clone(), w.origin, slices.Clone(w.changes)}
	for e := range twin.changes {
		for i := jitterTermCount; i < changeCount; i++ {
			if (unknown{term: changingTerms[i]}).order()%2 == 0 {
				twin.changes[e][i] *= -1
			}
		}
	}
	for t := instrumentTerms; t < maxTerms; t++ {
		if (unknown{term: t}).order()%2 == 0 {
			linalg.Scale(twin.Row(t), -1, twin.Row(t))
		}
	}
	return twin
}

// restricted returns the wavefront with all but the given unknowns at zero.
func (w *wavefront) restricted(unknowns []unknown) *wavefront {
	kept := w.newZero()
	for _, u := range unknowns {
		*kept.value(u) = *w.value(u)
	}
	return kept
}
