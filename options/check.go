package options

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// checkRange accepts a value in [low, high], and 0, which selects the default.
func checkRange[T int | float64](name string, value, low, high T) error {
	if value == 0 || low <= value && value <= high {
		return nil
	}
	return fmt.Errorf("%s is %v; give a value from %v to %v", name, value, low, high)
}

// checkPositive accepts a finite positive value, and 0, which selects the default.
func checkPositive[T int | float64](name string, value T) error {
	if value >= 0 && !math.IsInf(float64(value), 1) {
		return nil
	}
	return fmt.Errorf("%s is %v; give a positive number", name, value)
}

// checkChoice accepts one of the choices, and "", which selects the default.
func checkChoice(name, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	last := len(choices) - 1
	return fmt.Errorf("%s is %q; give %s or %s", name, value, strings.Join(choices[:last], ", "), choices[last])
}
