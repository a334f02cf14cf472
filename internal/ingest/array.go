package ingest

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
)

// Image is an image in memory, with rows of Nx pixels. Variance and Mask may be nil.
type Image struct {
	Nx, Ny           int
	Pixels, Variance []float32
	Mask             []int32
	Header           map[string]any // FITS keywords, with values of type bool, float64 or string
}

// ReadImage is Read for an image in memory. It reads it as a FITS file with the planes SCI, VARIANCE and MASK.
func ReadImage(ctx context.Context, image Image, o options.Input) (*star.Set, []string, error) {
	const name = "the image"
	if o.Series {
		return nil, nil, errors.New("InputOptions.Series needs a file for each exposure; an array is one image")
	}
	var encoded bytes.Buffer
	encoded.Grow(4*(len(image.Pixels)+len(image.Variance)+len(image.Mask)) + 1<<15)
	w := fits.NewWriter(&encoded)
	w.Primary(nil)
	fits.WriteImage(w, "SCI", nil, image.Pixels, image.Nx, image.Ny)
	if image.Variance != nil {
		fits.WriteImage(w, "VARIANCE", nil, image.Variance, image.Nx, image.Ny)
	}
	if image.Mask != nil {
		fits.WriteImage(w, "MASK", nil, image.Mask, image.Nx, image.Ny)
	}
	if err := w.Close(); err != nil {
		return nil, nil, err
	}
	file, err := fits.Decode(name, bytes.NewReader(encoded.Bytes()), int64(encoded.Len()))
	if err != nil {
		return nil, nil, err
	}
	// In the primary header, keywords such as BZERO do not apply to the pixels a second time.
	for _, key := range slices.Sorted(maps.Keys(image.Header)) {
		file.HDUs[0].Header.Add(strings.TrimPrefix(strings.ToUpper(key), "HIERARCH "), image.Header[key], "")
	}
	return read(&reader{Input: o, ctx: ctx, inMemory: file}, []string{name})
}
