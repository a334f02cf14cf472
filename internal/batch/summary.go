package batch

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/atomicfile"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/options"
)

// SummaryPath returns where WriteSummary writes.
func (b *Batch) SummaryPath() string { return filepath.Join(b.outputDirectory, "summary.csv") }

// CheckSummary refuses a summary.csv that no batch wrote, since a name so common may be that of the user's own table.
func (b *Batch) CheckSummary(guard options.Output) error {
	if !exists(b.SummaryPath()) || guard.Overwrite {
		return nil
	}
	text, err := os.ReadFile(b.SummaryPath())
	if len(text) > 0 && !bytes.HasPrefix(text, []byte("line,status,model,")) {
		return &output.KindError{Path: b.SummaryPath(), Existing: output.Unknown, Kind: "a batch's summary"}
	}
	return err
}

// WriteSummary writes the table of outcomes, a row per exposure.
func (b *Batch) WriteSummary(outcomes []Outcome) error {
	header := []string{"line", "status", "model", "stars", "used", "reserved", "verdict", "chi2"}
	for _, r := range diag.Residuals {
		header = append(header, string(r)+"_mean", string(r)+"_rms")
	}
	rows := [][]string{append(header, "seconds", "message", "arguments")}
	for i, o := range outcomes {
		e, row := &b.exposures[i], make([]string, len(header))
		row[0], row[1] = strconv.Itoa(e.line), o.Status
		if o.Status == Done {
			row[2], row[3] = escapeCell(e.Output), strconv.Itoa(o.Stars)
			copy(row[4:], residualCells(o.Diagnosis))
		}
		rows = append(rows, slices.Concat(row, []string{fmt.Sprintf("%.2f", o.Seconds), escapeCell(options.FormatAsFlags(o.Message)), escapeCell(e.text)}))
	}
	if err := os.MkdirAll(b.outputDirectory, 0o777); err != nil {
		return err
	}
	return atomicfile.Write(b.SummaryPath(), func(w io.Writer) error { return csv.NewWriter(w).WriteAll(rows) })
}

// residualCells describe the reserved stars if there are enough, and else the used ones.
func residualCells(d *diag.Diagnosis) []string {
	if d == nil {
		return nil
	}
	sample := d.Used
	if d.Reserved.Measured >= diag.MinReserved {
		sample = d.Reserved
	}
	cells := []string{strconv.Itoa(d.Used.Count), strconv.Itoa(d.Reserved.Count), string(d.Verdict.Grade), fmt.Sprintf("%.3f", sample.ChiSquared)}
	for _, r := range diag.Residuals {
		cells = append(cells, fmt.Sprintf("%.6f", sample.Of(r).Mean.Value), fmt.Sprintf("%.6f", sample.Of(r).RMS))
	}
	return cells
}

// escapeCell keeps a user's text on one line, and keeps a spreadsheet from taking it for a formula.
func escapeCell(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}
