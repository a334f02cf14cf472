package table

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	// sexagesimal matches 10:00:01.2, 10 00 01.2, 10h00m01.2s and +02°00′01″. The seconds are optional.
	sexagesimal = regexp.MustCompile(`^([-+−]?) ?(\d{1,3})([:hd°] ?| +)(\d{1,2}(?:[.,]\d*)?)(?:(?:[:m'′] ?| +)(\d{1,2}(?:[.,]\d*)?)(?:[s"″]|'')?|[m'′]?)$`)

	errNotAngle = errors.New("which is not an angle; give decimal degrees, h:m:s for right ascension or d:m:s for declination")

	degreesPerUnit = map[string]float64{
		"": 1, "°": 1, "d:m:s": 1, "dms": 1, "dd:mm:ss": 1, "j2000": 1, "icrs": 1,
		"h": 15, "hr": 15, "hrs": 15, "hour": 15, "hours": 15, "hourangle": 15, "h:m:s": 15, "hms": 15, "hh:mm:ss": 15,
		"rad": 180 / math.Pi, "radian": 180 / math.Pi, "radians": 180 / math.Pi,
	}
)

// DegreesPerUnit returns the size of the column's unit, or 0 if that is no unit of position on the sky.
func (c *Column) DegreesPerUnit() float64 {
	unit := strings.ToLower(strings.Trim(c.Unit, `"' `))
	if strings.HasPrefix(unit, "deg") { // such as "degrees J2000"
		return 1
	}
	return degreesPerUnit[unit]
}

// Degrees returns an angle that is a number in the column's unit, or is sexagesimal. A sexagesimal right
// ascension is in hours unless it is marked as degrees. The result is NaN if the cell is empty or c is nil.
func (r *Row) Degrees(c *Column, isRightAscension bool) float64 {
	if c == nil {
		return math.NaN()
	}
	content := r.read(c)
	if !isSexagesimal(content.text) {
		return r.firstNumber(c, content) * c.DegreesPerUnit()
	}
	angle, unitMark, ok := ParseSexagesimal(content.text)
	limit := 90.0
	if isRightAscension {
		limit = 360
	}
	if unitMark == "h" || isRightAscension && unitMark == "" && !strings.HasPrefix(strings.Trim(c.Unit, `"`), "d:") {
		angle *= 15
	}
	if !ok || math.Abs(angle) > limit {
		r.failCell(c, content.text, errNotAngle)
		return math.NaN()
	}
	return angle
}

// ParseSexagesimal returns the value of sexagesimal text in the unit of its first field, and
// that field's mark: "h", "d", "°" or none. It reports false for any other text.
func ParseSexagesimal(text string) (value float64, unitMark string, ok bool) {
	match := sexagesimal.FindStringSubmatch(text)
	if match == nil {
		return 0, "", false
	}
	var parts [3]float64
	for i, field := range []string{match[2], match[4], match[5]} {
		parts[i], _ = strconv.ParseFloat(strings.Replace(field, ",", ".", 1), 64)
	}
	value = parts[0] + parts[1]/60 + parts[2]/3600
	if match[1] != "" && match[1] != "+" {
		value = -value
	}
	// Rounding writes 59.996 seconds as 60.00.
	return value, strings.Trim(match[3], ": "), parts[1] <= 60 && parts[2] <= 60
}

func isSexagesimal(text string) bool {
	return strings.ContainsAny(text, ": hd°") && !isNumber(text) && sexagesimal.MatchString(text)
}
