package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

const degree = math.Pi / 180

var pointingTuning = struct{ toleranceDeg, cosineTolerance, sdssLatitudeDeg float64 }{
	toleranceDeg:    2.5,   // a wide field's radius, precession, and the motion during an exposure
	cosineTolerance: 0.006, // AIRMASS is often rounded to two decimals
	sdssLatitudeDeg: 32.78, // Apache Point Observatory; SDSS frames do not state it
}

// ApplyPointing replaces set.Pointing, or one of its angles, by the options that are given.
func ApplyPointing(set *star.Set, o options.Pointing) error {
	if o == (options.Pointing{}) {
		return nil
	}
	if set.Pointing != nil {
		o.ZenithAngleDeg = cmp.Or(o.ZenithAngleDeg, &set.Pointing.ZenithAngleDeg)
		o.ParallacticAngleDeg = cmp.Or(o.ParallacticAngleDeg, &set.Pointing.ParallacticAngleDeg)
	}
	if o.ZenithAngleDeg == nil || o.ParallacticAngleDeg == nil {
		return errors.New("the input has no pointing; give both InputOptions.ZenithAngleDeg and InputOptions.ParallacticAngleDeg")
	}
	set.Pointing = &star.Pointing{ZenithAngleDeg: *o.ZenithAngleDeg, ParallacticAngleDeg: *o.ParallacticAngleDeg}
	return nil
}

// parsePointing returns the pointing of an image header, or nil if its keys do not determine one. It
// returns an error if they contradict each other or decDeg, the WCS's declination (NaN if unknown).
//
// With latitude φ, declination δ, hour angle H, zenith angle z and azimuth A (north through east):
//
//	cos z = sin φ sin δ + cos φ cos δ cos H     tan q = cos φ sin H / (sin φ cos δ − cos φ sin δ cos H)
//	sin δ = sin φ cos z + cos φ sin z cos A     tan q = −cos φ sin A / (sin φ sin z − cos φ cos z cos A)
//	sin φ = sin δ cos z + cos δ sin z cos q
func parsePointing(header fits.Header, decDeg float64) (*star.Pointing, error) {
	z := findZenithAngle(header) * degree
	latitude, azimuth := findAngle(header, "OBS-LAT", "OBSGEO-B", "SITELAT", "LATITUDE", "LAT-OBS", "OBSLAT", "GEOLAT"), findAngle(header, "AZ", "AZIMUTH")
	if header.Text("ORIGIN") == "SDSS" {
		latitude, azimuth = pointingTuning.sdssLatitudeDeg, 180-azimuth
	}
	sinLat, cosLat := math.Sincos(latitude * degree)
	sinDec, cosDec := math.Sincos(decDeg * degree)
	sinZ, cosZ := math.Sincos(z)
	var conflicts []string
	// isConsistent compares two sines. It is true if either is unknown.
	isConsistent := func(key string, sine, expected float64) bool {
		slope := math.Sqrt(max(1-expected*expected, 0))
		if math.Abs(sine-expected) > pointingTuning.cosineTolerance+slope*pointingTuning.toleranceDeg*degree {
			conflicts = append(conflicts, key)
			return false
		}
		return true
	}
	newPointing := func(z, q float64) *star.Pointing {
		if !(z >= 0 && z < 90*degree) || math.IsNaN(q) {
			return nil
		}
		return &star.Pointing{ZenithAngleDeg: z / degree, ParallacticAngleDeg: q / degree}
	}

	q := findAngle(header, "PARANG") * degree
	if p := newPointing(z, q); p != nil && isConsistent("PARANG", sinDec*cosZ+cosDec*sinZ*math.Cos(q), sinLat) {
		return p, nil
	}
	var matches []*star.Pointing
	for _, hourAngle := range listHourAngles(header) {
		sinH, cosH := math.Sincos(hourAngle * degree)
		cosine := sinLat*sinDec + cosLat*cosDec*cosH
		if p := newPointing(math.Acos(min(cosine, 1)), math.Atan2(cosLat*sinH, sinLat*cosDec-cosLat*sinDec*cosH)); isConsistent("HA", cosine, cosZ) && p != nil {
			matches = append(matches, p)
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	sinA, cosA := math.Sincos(azimuth * degree)
	if p := newPointing(z, math.Atan2(-cosLat*sinA, sinLat*sinZ-cosLat*cosZ*cosA)); p != nil && isConsistent("AZ", sinLat*cosZ+cosLat*sinZ*cosA, sinDec) {
		return p, nil
	}
	if conflicts != nil {
		return nil, fmt.Errorf("%s disagrees with the zenith angle %.1f°, the latitude %.1f° and the WCS's declination %.1f°", conflicts[0], z/degree, latitude, decDeg)
	}
	return nil, nil
}

// findZenithAngle returns degrees, or NaN.
func findZenithAngle(header fits.Header) float64 {
	for _, z := range []float64{
		findAngle(header, "ZD", "ZENDIST"), 90 - findAngle(header, "ALT", "TELALT"), math.Acos(1/findAngle(header, "AIRMASS")) / degree,
	} {
		if z >= 0 && z < 90 {
			return z
		}
	}
	return math.NaN()
}

// listHourAngles returns the readings of HA, in degrees. Sexagesimal text is in hours, and a number may be in either unit.
func listHourAngles(header fits.Header) []float64 {
	value := findAngle(header, "HA")
	switch _, isNumber := header.Float("HA"); {
	case !isNumber || value == 0:
		return []float64{15 * value}
	case math.Abs(value) > 24:
		return []float64{value}
	}
	return []float64{15 * value, value}
}

// findAngle returns the first of these keys that holds a number or sexagesimal text, or NaN.
func findAngle(header fits.Header, keys ...string) float64 {
	for _, key := range keys {
		if value, ok := header.Float(key); ok {
			return value
		}
		text := strings.TrimSpace(header.Text(key))
		if value, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(value, 0) && !math.IsNaN(value) {
			return value
		}
		if value, _, ok := table.ParseSexagesimal(text); ok {
			return value
		}
	}
	return math.NaN()
}
