// Package filelock takes advisory locks, which end when the file is closed or its process dies.
package filelock

import (
	"context"
	"errors"
	"os"
	"time"
)

// ErrHeld reports that another open file holds the lock. Any other error of Try
// means that the system or the file system has no locks.
var ErrHeld = errors.New("the file is locked")

const pollInterval = 50 * time.Millisecond

// Acquire opens or creates the file at path and waits for its lock. Closing the file releases it.
// Where there are no locks, it returns the file unlocked.
func Acquire(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	for errors.Is(Try(file), ErrHeld) {
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		case <-time.After(pollInterval):
		}
	}
	return file, nil
}
