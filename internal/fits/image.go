package fits

import (
	"cmp"
	"io"
	"slices"
)

// chunkBytes is how much is read or encoded at a time.
const chunkBytes = 1 << 18

// CheckImage refuses what the header alone shows that ReadImage cannot read.
func (h *HDU) CheckImage() (err error) {
	switch {
	case h.Kind != ImageHDU:
		err = h.Errorf("is not an image")
	case countElements(h.Shape) > MaxValues:
		err = h.Errorf("an image of %v pixels is beyond the limit of %d; cut it into parts", h.Shape, MaxValues)
	case h.compressed:
		_, err = newTiling(cmp.Or(h.cube, h))
	}
	return err
}

// ReadImage returns an image's pixels, laid out as hdu.Shape says, with BSCALE
// and BZERO applied and NaN where they are undefined.
func ReadImage[T Real](hdu *HDU) ([]T, error) { return ReadImageOn[T](hdu, 1) }

// ReadImageOn is ReadImage with tiles decoded on so many threads: 0 for every core.
func ReadImageOn[T Real](hdu *HDU, threads int) ([]T, error) {
	if err := hdu.CheckImage(); err != nil {
		return nil, err
	}
	if hdu.compressed {
		return readTiles[T](hdu, threads)
	}
	stored := newEncoding(pixelCodes[hdu.Header.IntOr("BITPIX", 0)], hdu.Header, "BSCALE", "BZERO", "BLANK")
	width := codeBytes[stored.code]
	pixels := make([]T, int(countElements(hdu.Shape)))
	size := int64(width) * int64(len(pixels))
	r := io.NewSectionReader(hdu.data, int64(hdu.planeIndex)*size, size)
	raw := make([]byte, min(chunkBytes, width*len(pixels)))
	for part := range slices.Chunk(pixels, chunkBytes/width) {
		if _, err := io.ReadFull(r, raw[:width*len(part)]); err != nil {
			return nil, hdu.Errorf("%w", err)
		}
		decode(part, raw, &stored)
	}
	return pixels, nil
}

// SplitPlanes returns each plane of an image of two or more axes as an image of two axes, which ReadImage reads alone.
func (h *HDU) SplitPlanes(maxCount int) ([]*HDU, error) {
	count := countElements(h.Shape[2:])
	if count > float64(maxCount) {
		return nil, h.Errorf("a cube of %.0f planes is beyond the limit of %d; split it", count, maxCount)
	}
	planes := make([]*HDU, int(count))
	for i := range planes {
		plane := *h
		plane.Shape, plane.cube, plane.planeIndex = h.Shape[:2], h, i
		planes[i] = &plane
	}
	return planes, planes[0].CheckImage()
}

// ReadBytes returns the data of an uncompressed image of 8-bit values, as they are stored.
func ReadBytes(hdu *HDU) ([]byte, error) {
	if err := hdu.CheckImage(); err != nil {
		return nil, err
	}
	if hdu.compressed || hdu.Header.IntOr("BITPIX", 0) != 8 {
		return nil, hdu.Errorf("is not an uncompressed image with BITPIX 8")
	}
	data := make([]byte, int(countElements(hdu.Shape)))
	if _, err := io.ReadFull(io.NewSectionReader(hdu.data, 0, int64(len(data))), data); err != nil {
		return nil, hdu.Errorf("%w", err)
	}
	return data, nil
}
