package modelfile

import (
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/options"
)

const (
	optionsTable = "OPTIONS"
	releaseKey   = "LRCAVERS"
)

func writeOptions(w *fits.Writer, settings []options.Setting) {
	names, values := make([]string, len(settings)), make([]string, len(settings))
	for i, setting := range settings {
		names[i], values[i] = setting.Name, setting.Value
	}
	w.Table(optionsTable, nil, fits.Strings("NAME", names), fits.Strings("VALUE", values))
}

// readOptions returns nil for a file without the table, as those of version 1 are.
func readOptions(file *fits.File) (settings []options.Setting, err error) {
	if file.Find(optionsTable) == nil {
		return nil, nil
	}
	table, err := file.Table(optionsTable)
	if err != nil {
		return nil, err
	}
	for row, err := range table.Rows() {
		if err != nil {
			return nil, err
		}
		settings = append(settings, options.Setting{Name: table.Column("NAME").Text(row), Value: unescape(table.Column("VALUE").Text(row))})
	}
	return settings, nil
}
