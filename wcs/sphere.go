package wcs

import "math"

const (
	radPerDeg    = math.Pi / 180
	arcsecPerRad = 3600 / radPerDeg
)

// Direction is a point on the sky as a unit vector.
type Direction [3]float64

// Towards returns the direction of a position in degrees.
func Towards(ra, dec float64) Direction {
	sinRA, cosRA := math.Sincos(ra * radPerDeg)
	sinDec, cosDec := math.Sincos(dec * radPerDeg)
	return Direction{cosDec * cosRA, cosDec * sinRA, sinDec}
}

// RADec returns the position in degrees, with RA in [0, 360). The vector may have any length.
func (d Direction) RADec() (ra, dec float64) {
	ra = math.Mod(math.Atan2(d[1], d[0])/radPerDeg+360, 360)
	return ra, math.Atan2(d[2], math.Hypot(d[0], d[1])) / radPerDeg
}

// ChordArcsec returns the straight distance to another direction, which is the angle where it is small.
func (d Direction) ChordArcsec(to Direction) float64 {
	gap := Direction{d[0] - to[0], d[1] - to[1], d[2] - to[2]}
	return math.Sqrt(gap.dot(gap)) * arcsecPerRad
}

func (d Direction) dot(e Direction) float64 { return d[0]*e[0] + d[1]*e[1] + d[2]*e[2] }

// Tangent is the plane that touches the sky at one point, with the gnomonic
// projection onto it. Its coordinates are arcseconds west and north, as in GalSim.
type Tangent struct{ centre, west, north Direction }

// NewTangent returns the plane at a position in degrees.
func NewTangent(ra, dec float64) Tangent {
	return Tangent{Towards(ra, dec), Towards(ra-90, 0), Towards(ra, dec+90)}
}

// Project returns a direction's position on the plane: NaN for the far hemisphere.
func (t Tangent) Project(d Direction) (u, v float64) {
	depth := d.dot(t.centre)
	if !(depth > 0) {
		return math.NaN(), math.NaN()
	}
	return d.dot(t.west) / depth * arcsecPerRad, d.dot(t.north) / depth * arcsecPerRad
}

// Deproject is the inverse of Project.
func (t Tangent) Deproject(u, v float64) (d Direction) {
	u, v = u/arcsecPerRad, v/arcsecPerRad
	length := math.Sqrt(1 + u*u + v*v)
	for i := range d {
		d[i] = (t.centre[i] + u*t.west[i] + v*t.north[i]) / length
	}
	return d
}
