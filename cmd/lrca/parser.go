package main

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

// newParser returns a parser that accepts negative values, as in --exponent -0.2, and arrays, as in --at 1,2.
func newParser(grammar any, extra ...kong.Option) *kong.Kong {
	return kong.Must(grammar, append(extra, kong.WithHyphenPrefixedParameters(true), kong.KindMapper(reflect.Array, kong.MapperFunc(decodeArray)))...)
}

// decodeArray fills an array of float64 from comma-separated numbers.
func decodeArray(ctx *kong.DecodeContext, array reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("numbers", &text); err != nil {
		return err
	}
	words := strings.Split(text, ",")
	if len(words) != array.Len() {
		return fmt.Errorf("takes %d numbers between commas, not %d", array.Len(), len(words))
	}
	for i, word := range words {
		value, err := strconv.ParseFloat(strings.TrimSpace(word), 64)
		if err != nil {
			return fmt.Errorf("%q is not a number", word)
		}
		array.Index(i).SetFloat(value)
	}
	return nil
}
