// Package output decides whether a path may be written: an existing, non-empty file is
// replaced only by an output of its own kind, and an input never.
package output

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lambdarca/lrca/options"
)

// KindError reports an existing file of another kind than the output.
type KindError struct {
	Path           string
	Existing, Kind Kind
}

func (e *KindError) Error() string {
	return fmt.Sprintf("cannot write %s to %s: it holds %s; choose another name, or pass OutputOptions.Overwrite=true", e.Kind, e.Path, e.Existing)
}

// Unwrap makes the error match fs.ErrExist.
func (e *KindError) Unwrap() error { return fs.ErrExist }

// Check refuses, before any long work, an output that is one of the inputs under any name, is a directory,
// lies in a directory that does not exist, or would replace a file of another kind. An empty path passes.
func Check(o options.Output, path string, kind Kind, inputs ...string) error {
	existing, err := os.Stat(path)
	if err != nil {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
		return nil
	}
	if existing.IsDir() {
		return fmt.Errorf("cannot write %s: it is a directory; name a file", path)
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(info, existing) {
			return fmt.Errorf("cannot write %s: it is the input %s; choose another name", path, input)
		}
	}
	if o.Overwrite || !existing.Mode().IsRegular() || existing.Size() == 0 {
		return nil
	}
	existingKind, err := Identify(path)
	if err != nil {
		return fmt.Errorf("cannot identify the file that the output would replace: %w", err)
	}
	if existingKind != kind {
		return &KindError{path, existingKind, kind}
	}
	return nil
}
