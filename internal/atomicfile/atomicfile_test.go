package atomicfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func writing(text string, result error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return errors.Join(err, result)
	}
}

func TestWrite(t *testing.T) {
	directory := t.TempDir()
	path, link := filepath.Join(directory, "file"), filepath.Join(directory, "link")
	if err := errors.Join(os.WriteFile(path, []byte("old"), 0o600), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	expect := func(want string) {
		t.Helper()
		got, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(directory)
		if info, _ := os.Stat(path); string(got) != want || len(entries) != 2 || info.Mode().Perm() != 0o600 {
			t.Errorf("the file holds %q with mode %v, among %v", got, info.Mode(), entries)
		}
	}
	if err := Write(path, writing("half", io.ErrShortWrite)); !errors.Is(err, io.ErrShortWrite) {
		t.Error(err)
	}
	expect("old")
	if err := Write(link, writing("new", nil)); err != nil {
		t.Error(err)
	}
	expect("new")
}

func TestWriteCompressesGzipPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file.fits.gz")
	if err := Write(path, writing("text", nil)); err != nil {
		t.Fatal(err)
	}
	stored, _ := os.ReadFile(path)
	unzipped, err := gzip.NewReader(bytes.NewReader(stored))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(unzipped); err != nil || string(got) != "text" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWriteRemovesOnlyStaleTemporaryFiles(t *testing.T) {
	directory := t.TempDir()
	path := filepath.Join(directory, "file")
	live, err := createTemporary(path)
	if err = errors.Join(err, os.WriteFile(temporaryPath(path, 2), nil, 0o600), Write(path, writing("new", nil))); err != nil {
		t.Fatal(err)
	}
	if got, _ := filepath.Glob(filepath.Join(directory, ".*")); !slices.Equal(got, []string{live.Name()}) {
		t.Errorf("the temporary files are %q, want only %s", got, live.Name())
	}
	if err := finishTemporary(live, path, false); err != nil {
		t.Error(err)
	}
}

func TestConcurrentWritesLeaveOneWholeFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	var writers sync.WaitGroup
	for _, letter := range "abcd" {
		writers.Go(func() {
			for range 20 {
				if err := Write(path, writing(strings.Repeat(string(letter), 1000), nil)); err != nil {
					t.Error(err)
				}
				if got, _ := os.ReadFile(path); len(got) != 1000 || bytes.Count(got, got[:1]) != 1000 {
					t.Errorf("the file holds %q", got)
				}
			}
		})
	}
	writers.Wait()
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("the directory holds %v", entries)
	}
}
