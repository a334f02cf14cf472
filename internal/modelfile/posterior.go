package modelfile

import (
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/fits"
)

// writePosterior writes a part's posterior, if it has one, with a checksum of its own.
func writePosterior(w *fits.Writer, header fits.Header, posterior *covariance.Stored) error {
	if posterior == nil {
		return nil
	}
	data, err := posterior.Encode()
	if err != nil {
		return fmt.Errorf("the posterior: %w", err)
	}
	header = slices.Clone(header)
	header.Add(checksumKey, int(crc32.ChecksumIEEE(data)), "checksum of the data, which are JSON")
	fits.WriteImage(w, posteriorImage, header, data, len(data))
	return nil
}

// readPosterior returns the part's posterior, still encoded, or nil.
func (r *partReader) readPosterior() *covariance.Stored {
	hdu := r.find(posteriorImage)
	if hdu == nil {
		return nil
	}
	data := r.readBytes(posteriorImage)
	if r.err == nil && int(crc32.ChecksumIEEE(data)) != hdu.Header.IntOr(checksumKey, -1) {
		r.err = hdu.Errorf("the posterior does not match its checksum")
	}
	return covariance.Open(data)
}
