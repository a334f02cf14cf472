package catalog

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
)

// ListFiles returns every path that reading the inputs may open.
func ListFiles(o options.Input, inputs []string) []string {
	return append(ListNamedFiles(o, inputs), ListSpectrumFiles(o, inputs)...)
}

// ListNamedFiles returns the paths that inputs and options name, and the .head files beside the inputs. Some may be column names instead.
func ListNamedFiles(o options.Input, inputs []string) []string {
	files := slices.Concat(inputs, o.Catalogs, o.Weights, o.Variances, o.RMS, o.Masks, []string{o.Bandpass, o.SED}, o.Filters, []string{o.Colours})
	templates, _ := os.ReadDir(o.Templates)
	for _, entry := range templates {
		files = append(files, filepath.Join(o.Templates, entry.Name()))
	}
	for i, file := range files {
		files[i], _ = fits.SplitSelector(file)
	}
	for _, input := range files[:len(inputs)] {
		for _, path := range listHeadPaths(input) {
			if _, err := os.Stat(path); err == nil {
				files = append(files, path)
			}
		}
	}
	return slices.DeleteFunc(files, func(path string) bool { return path == "" })
}

// ListSpectrumFiles returns the spectrum files that a column of the stars' table names, if the
// options use one. That takes a pass over the table. Read errors are left for the actual read to report.
func ListSpectrumFiles(o options.Input, inputs []string) []string {
	if o.Bandpass == "" || cmp.Or(o.SpectralType, o.Temperature, o.Colour) != "" {
		return nil
	}
	if o.Colours != "" {
		inputs = []string{o.Colours}
	} else if len(o.Catalogs) > 0 {
		inputs = o.Catalogs
	}
	files := map[string]bool{}
	for _, name := range inputs {
		path, _ := fits.SplitSelector(name)
		file, err := Open(path, o)
		if err != nil {
			continue
		}
		for _, t := range file.Tables {
			if column := t.Column(resolveSEDColumn(o.SEDOptions, t).SED); column != nil && column.Count == 1 {
				_ = t.Each(func(row *table.Row) error {
					if name := row.Text(column); name != "" {
						path, _ := fits.SplitSelector(resolvePath(file, name))
						files[path] = true
					}
					return nil
				})
			}
		}
		file.Close()
	}
	return slices.Sorted(maps.Keys(files))
}

// resolvePath returns the path of a file that a cell names, relative to the table's directory.
func resolvePath(file *table.File, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(file.Path), name)
}
