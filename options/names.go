package options

import (
	"reflect"
	"regexp"
	"strings"
)

// Messages name an option as Go callers write it: PupilOptions.PixelScaleArcsec or,
// with a value, InputOptions.Select=none or FitOptions.PerChip=true. The other front ends translate such names.
var (
	namePattern = regexp.MustCompile(`\b(Fit|Input|SED|Pupil|Output)Options\.([A-Z]\w*)(=true|=?)`)
	structTypes = map[string]reflect.Type{
		"Fit": reflect.TypeFor[Fit](), "Input": reflect.TypeFor[Input](),
		"SED": reflect.TypeFor[SEDOptions](), "Pupil": reflect.TypeFor[Pupil](), "Output": reflect.TypeFor[Output](),
	}
)

// FormatAsFlags rewrites the options that a message names as command-line flags.
func FormatAsFlags(message string) string {
	return replaceNames(message, func(keyword, assignment string) string {
		return "--" + strings.ReplaceAll(keyword, "_", "-") + map[string]string{"=": " "}[assignment]
	})
}

// FormatAsKeywords rewrites the options that a message names as Python keywords.
func FormatAsKeywords(message string) string {
	return replaceNames(message, func(keyword, assignment string) string {
		return keyword + strings.Replace(assignment, "true", "True", 1)
	})
}

func replaceNames(message string, format func(keyword, assignment string) string) string {
	return namePattern.ReplaceAllStringFunc(message, func(name string) string {
		match := namePattern.FindStringSubmatch(name)
		if field, ok := structTypes[match[1]].FieldByName(match[2]); ok {
			return format(field.Tag.Get("json"), match[3])
		}
		return name
	})
}
