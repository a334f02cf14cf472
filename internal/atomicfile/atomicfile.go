// Package atomicfile replaces a file in one step, so that a failed or
// interrupted write leaves the old contents as they were.
package atomicfile

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const bufferBytes = 1 << 18

// Write gives fill a buffered temporary file beside path, and renames it to
// path once fill has succeeded and the data are on disk. An existing file keeps
// its permissions, and a link keeps pointing at it. A device or pipe, which
// cannot be replaced, is written directly. A path that ends in .gz is compressed.
// Errors from fill come back unchanged.
func Write(path string, fill func(io.Writer) error) (err error) {
	target := path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	old, err := os.Stat(target)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return writeDirectly(path, fill)
	}
	file, err := createTemporary(target)
	if err != nil {
		return wrapWriteError(path, err)
	}
	complete := false
	defer func() { err = cmp.Or(wrapWriteError(path, finishTemporary(file, target, complete)), err) }()
	if exists {
		if err := file.Chmod(old.Mode().Perm()); err != nil {
			return wrapWriteError(path, err)
		}
	}
	if err := fillBuffered(path, file, fill); err != nil {
		return err
	}
	err = file.Sync()
	complete = err == nil
	return wrapWriteError(path, err)
}

func writeDirectly(path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return wrapWriteError(path, err)
	}
	return errors.Join(fillBuffered(path, file, fill), wrapWriteError(path, file.Close()))
}

func fillBuffered(path string, file *os.File, fill func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(namedWriter{path, file}, bufferBytes)
	if !strings.EqualFold(filepath.Ext(path), ".gz") {
		if err := fill(buffered); err != nil {
			return err
		}
		return buffered.Flush()
	}
	zipped := gzip.NewWriter(buffered)
	if err := fill(zipped); err != nil {
		return err
	}
	return cmp.Or(zipped.Close(), buffered.Flush())
}

// namedWriter puts the output's path in its errors.
type namedWriter struct {
	path string
	file *os.File
}

func (w namedWriter) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	return n, wrapWriteError(w.path, err)
}

// wrapWriteError names the file that the caller asked for in place of the temporary one.
func wrapWriteError(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
