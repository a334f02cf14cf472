package options

import (
	"encoding/json"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// Setting is an option's keyword and its value in TOML.
type Setting struct{ Name, Value string }

// ListSettings returns the options that are not zero, in the form of a configuration file.
// So that a model depends neither on the machine nor on its directories, it leaves out
// the threads and gives paths by their last element.
func ListSettings(fit Fit, pupil Pupil, input Input) (settings []Setting) {
	add := func(name string, value any) {
		if text, err := json.Marshal(value); err == nil { // these JSON values are TOML too
			settings = append(settings, Setting{name, string(text)})
		}
	}
	fit.Threads = 0
	for _, group := range []reflect.Value{reflect.ValueOf(fit), reflect.ValueOf(pupil), reflect.ValueOf(input)} {
		for _, field := range reflect.VisibleFields(group.Type()) {
			name, value := field.Tag.Get("json"), group.FieldByIndex(field.Index)
			if field.Tag.Get("help") == "" || value.IsZero() || value.CanFloat() && value.Float() >= math.MaxFloat32 {
				continue
			}
			if simplified := simplifyValue(value.Interface()); simplified != "" {
				add(name, simplified)
			}
		}
	}
	if d := fit.Detector; d != nil {
		add("diffusion", d.Diffusion)
		add("diffusion_tail", d.Tail)
		add("coupling", [3]float64{d.CouplingX, d.CouplingY, d.CouplingDiagonal})
	}
	return settings
}

// simplifyValue strips directories from strings and writes a map as its flag takes it. An empty collection gives "".
func simplifyValue(value any) any {
	var items []string
	switch value := value.(type) {
	case string:
		return filepath.Base(value)
	case []string:
		for _, item := range value {
			items = append(items, filepath.Base(item))
		}
		if items == nil {
			return ""
		}
		return items
	case map[string]string:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			items = append(items, key+"="+value[key])
		}
		return strings.Join(items, ",")
	}
	return value
}
