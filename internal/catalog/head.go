package catalog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/wcs"
)

// maxHeadBytes allows 2000 chips of 400 cards each.
const maxHeadBytes = 1 << 26

// listHeadPaths returns the names that the .head file of an image or an LDAC catalogue may have. SExtractor
// and SCAMP replace the last extension; a file that was compressed afterwards has one more.
func listHeadPaths(path string) []string {
	replaceExtension := func(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) + ".head" }
	paths := []string{replaceExtension(path)}
	if extension := filepath.Ext(path); slices.Contains([]string{".fz", ".gz", ".bz2"}, extension) {
		paths = append(paths, replaceExtension(strings.TrimSuffix(path, extension)))
	}
	return paths
}

// Head is the astrometric solution that SCAMP stores beside a file, with one section for each chip.
type Head struct {
	Path     string
	sections []fits.Header
}

// ReadHead returns the .head file beside path, or nil if there is none.
func ReadHead(path string) (*Head, error) {
	for _, headPath := range listHeadPaths(path) {
		file, err := os.Open(headPath)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(io.LimitReader(file, maxHeadBytes+1))
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		if len(text) > maxHeadBytes {
			return nil, fmt.Errorf("%s: is beyond the limit of %d MiB", headPath, maxHeadBytes>>20)
		}
		return &Head{headPath, parseHead(string(text))}, nil
	}
	return nil, nil
}

// parseHead reads one card in each line, or cards of 80 characters without line ends. END closes a section.
func parseHead(text string) (sections []fits.Header) {
	const cardBytes = 80
	var section fits.Header
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(text, "\ufeff"), func(r rune) bool { return r == '\n' || r == '\r' }) {
		for card := range slices.Chunk([]byte(line), cardBytes) {
			key, value, hasValue := strings.Cut(string(card), "=")
			switch key = strings.TrimSpace(key); {
			case key == "END":
				sections, section = append(sections, section), nil
			case hasValue && len(key) <= 8: // a card that was typed may have its = in any column
				section = append(section, fits.ParseHeader(fmt.Sprintf("%-8s=%s", key, value))...)
			}
		}
	}
	if len(section) > 0 {
		sections = append(sections, section)
	}
	return sections
}

// Apply returns the header of chip number index, of chipCount in the file, with the cards of its section in place of its own.
func (h *Head) Apply(header fits.Header, index, chipCount int) (fits.Header, error) {
	if len(h.sections) != chipCount {
		return nil, fmt.Errorf("%s: has %d sections for %d chips; run SCAMP again, or remove it", h.Path, len(h.sections), chipCount)
	}
	return wcs.Inherit(h.sections[index], header), nil
}

// SectionCount returns the number of chips that the file describes.
func (h *Head) SectionCount() int { return len(h.sections) }
