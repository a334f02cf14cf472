package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/lambdarca/lrca/internal/atomicfile"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/options"
)

// prepareDirectory creates an output directory, and checks the files that will be written in it.
func prepareDirectory(guard options.Output, directory string, kinds map[string]output.Kind) error {
	err := os.MkdirAll(directory, 0o777)
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		err = cmp.Or(err, output.Check(guard, filepath.Join(directory, name), kinds[name]))
	}
	return err
}

type namedOutput struct {
	name  string
	write func(io.Writer) error
}

// writeInto writes files in a directory, and says so.
func writeInto(env *environment, directory string, outputs ...namedOutput) error {
	for _, file := range outputs {
		path := filepath.Join(directory, file.name)
		if err := atomicfile.Write(path, file.write); err != nil {
			return err
		}
		fmt.Fprintln(env.stdout, "wrote", path)
	}
	return nil
}
