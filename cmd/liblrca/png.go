//go:build cgo

package main

import (
	"bytes"
	"image/png"
	"slices"

	"github.com/lambdarca/lrca/internal/figure"
)

func init() { register("encode_png", encodePNG) }

// encodePNG attaches the square stamp in the call's array as a PNG, on the report's colour scale.
func encodePNG(c *call, s sampling) (any, error) {
	stamp := array[float32](c, 0)
	var file bytes.Buffer
	err := png.Encode(&file, figure.Light(stamp, int(s.Size), slices.Max(stamp)))
	c.replies = append(c.replies, file.Bytes())
	return nil, err
}
