//go:build !(linux || darwin || freebsd)

package filelock

import (
	"errors"
	"os"
)

// Try reports that this system has no flock.
func Try(*os.File) error { return errors.ErrUnsupported }
