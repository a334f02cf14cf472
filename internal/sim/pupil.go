package sim

import (
	"math"
	"math/rand/v2"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Pupil is a round aperture with a central obscuration and evenly spaced radial struts.
type Pupil struct {
	DiameterM   float64
	Obscuration float64 // as a fraction of the diameter
	Struts      int
	StrutWidth  float64 // as a fraction of the diameter
	AngleDeg    float64 // of the first strut, from +x towards +y
	// Samples is the number of cells across the simulated pupil. If 0, it is just
	// enough for the stamps.
	Samples int
}

// Mask returns the transmitted amplitude on n×n cells that span the aperture.
func (p Pupil) Mask(n int) []float32 {
	const fine = 6 // points along each side of a cell
	struts := make([][2]float64, p.Struts)
	for i := range struts {
		struts[i][1], struts[i][0] = math.Sincos(math.Pi * (p.AngleDeg/180 + 2*float64(i)/float64(p.Struts)))
	}
	open := func(u, v float64) bool {
		for _, s := range struts {
			if u*s[0]+v*s[1] > 0 && math.Abs(v*s[0]-u*s[1]) < p.StrutWidth {
				return false
			}
		}
		return u*u+v*v <= 1 && u*u+v*v >= p.Obscuration*p.Obscuration
	}
	mask := make([]float32, n*n)
	for row := range n * fine {
		for col := range n * fine {
			if open(cellCentre(col, n*fine), cellCentre(row, n*fine)) {
				mask[row/fine*n+col/fine] += 1.0 / (fine * fine)
			}
		}
	}
	return mask
}

// cellCentre is the middle of cell i of n that span [−1, 1].
func cellCentre(i, n int) float64 { return float64(2*i+1)/float64(n) - 1 }

// FirstNoll is the Noll index of the first simulated Zernike term, defocus.
const FirstNoll = 4

// Aberrations describe a random wavefront that varies smoothly over the field.
type Aberrations struct {
	RMSNM    float64 // over the unit disc and the field
	Varying  float64 // the fraction of that rms which varies over the field
	Cycles   float64 // the typical number of waves across the field, along each axis
	LastNoll int
}

// coefficients returns the random field of each term. Terms weaken as the inverse square of their radial order.
func (a Aberrations) coefficients(random *rand.Rand) []smoothField {
	fields := make([]smoothField, max(0, a.LastNoll-FirstNoll+1))
	var fixed, varying float64
	for i := range fields {
		order, _ := nollOrders(FirstNoll + i)
		strength := 1 / float64(order*order)
		fields[i] = newSmoothField(random, a.Cycles)
		fields[i].mean, fields[i].rms = strength*random.NormFloat64(), strength
		fixed, varying = math.Hypot(fixed, fields[i].mean), math.Hypot(varying, strength)
	}
	for i := range fields {
		fields[i].mean *= a.RMSNM * math.Sqrt(1-a.Varying*a.Varying) / fixed
		fields[i].rms *= a.RMSNM * a.Varying / varying
	}
	return fields
}

// nollOrders returns the radial order n and the azimuthal order m ≥ 0 of Noll's term j.
func nollOrders(j int) (n, m int) {
	for (n+1)*(n+2)/2 < j {
		n++
	}
	index := j - n*(n+1)/2 // from 1, within the order
	return n, n%2 + 2*((index-n%2)/2)
}

// zernike is Noll's term j, of unit rms on the unit disc. Even j take the cosine.
func zernike(j int, u, v float64) float64 {
	n, m := nollOrders(j)
	factorial := func(k int) float64 { return math.Gamma(float64(k + 1)) }
	radial, sign := 0.0, 1.0
	for k := 0; k <= (n-m)/2; k, sign = k+1, -sign {
		radial += sign * factorial(n-k) / (factorial(k) * factorial((n+m)/2-k) * factorial((n-m)/2-k)) *
			math.Pow(math.Hypot(u, v), float64(n-2*k))
	}
	sin, cos := math.Sincos(float64(m) * math.Atan2(v, u))
	switch {
	case m == 0:
		return math.Sqrt(float64(n+1)) * radial
	case j%2 == 0:
		return math.Sqrt(float64(2*n+2)) * radial * cos
	}
	return math.Sqrt(float64(2*n+2)) * radial * sin
}

// zernikeMaps returns a row for each term, over the open cells of an n×n mask.
func zernikeMaps(terms int, mask []float32, n int) linalg.Mat[float32] {
	maps := linalg.NewMat[float32](terms, n*n)
	for term := range terms {
		for cell, amplitude := range mask {
			if amplitude > 0 {
				maps.Set(term, cell, float32(zernike(FirstNoll+term, cellCentre(cell%n, n), cellCentre(cell/n, n))))
			}
		}
	}
	return maps
}
