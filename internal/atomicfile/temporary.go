package atomicfile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/lambdarca/lrca/internal/filelock"
)

// A temporary file's name follows from its target's and a slot number, and its writer holds
// its lock. So the next write to that target finds the files of dead writers without listing
// the directory, and concurrent writers take different slots.

// unfinished holds the paths of this process's temporary files.
var unfinished sync.Map

// RemoveUnfinished removes the temporary files of the writes in progress, for a process that is about to exit.
func RemoveUnfinished() {
	for path := range unfinished.Range {
		_ = os.Remove(path.(string))
	}
}

func temporaryPath(target string, slot int) string {
	digest := sha256.Sum256([]byte(filepath.Base(target)))
	return filepath.Join(filepath.Dir(target), fmt.Sprintf(".lrca-%x-%d.tmp", digest[:8], slot))
}

// createTemporary removes target's stale temporary files, and returns a new one, locked.
func createTemporary(target string) (*os.File, error) {
	const minSweptSlots = 4 // a finished writer leaves a gap before the slots of later ones
	for slot := 0; removeIfStale(temporaryPath(target, slot)) || slot < minSweptSlots; {
		slot++
	}
	for slot := 0; ; slot++ {
		file, err := os.OpenFile(temporaryPath(target, slot), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if !errors.Is(filelock.Try(file), filelock.ErrHeld) && isLinked(file) {
			unfinished.Store(file.Name(), nil)
			return file, nil
		}
		_ = file.Close() // another writer took it for stale before it was locked
	}
}

// removeIfStale removes a regular file that no writer has locked, and reports whether the path existed.
func removeIfStale(path string) (existed bool) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return err == nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }()
	if filelock.Try(file) == nil && isLinked(file) {
		_ = os.Remove(path)
	}
	return true
}

// isLinked reports whether the name that a file was opened by still refers to it.
func isLinked(file *os.File) bool {
	opened, errOpened := file.Stat()
	named, errNamed := os.Lstat(file.Name())
	return errOpened == nil && errNamed == nil && os.SameFile(opened, named)
}

// finishTemporary renames the file to target if it is complete, and otherwise removes it.
// The file stays open, and so locked, until it has lost its temporary name.
func finishTemporary(file *os.File, target string, complete bool) (renameErr error) {
	defer func() { _ = file.Close() }() // Sync has reported any write error
	unfinished.Delete(file.Name())
	if runtime.GOOS == "windows" { // which neither renames nor removes an open file
		_ = file.Close()
	}
	if complete {
		renameErr = os.Rename(file.Name(), target)
	}
	if !complete || renameErr != nil {
		_ = os.Remove(file.Name())
	}
	return renameErr
}
