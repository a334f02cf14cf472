// Package study answers, by simulation, the questions that λ-RCA's authors left open.
package study

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/sim"
)

// Options steer a study. The zero value works.
type Options struct {
	Seed    uint64 // of the simulation; 0 is the same as 1
	Stars   int    // in each catalogue; 300 by default
	Threads int
	// Progress, if set, is told of each step before it starts.
	Progress func(done, total int)
}

const defaultStars = 300

// Result is a table and a figure.
type Result struct {
	Caption string
	Table   [][]string // the first row names the columns
	picture func(io.Writer) error
}

var studies = map[string]func(context.Context, Options) (*Result, error){
	"hypothesis":  hypothesis,
	"weights":     weights,
	"first-guess": firstGuess,
	"sed-error":   sedError,
	"leakage":     leakage,
	"series":      studySeries,
}

// Check refuses a name that Run does not know.
func Check(name string) error {
	if studies[name] == nil {
		return fmt.Errorf("unknown study %q: use one of %s", name, strings.Join(slices.Sorted(maps.Keys(studies)), ", "))
	}
	return nil
}

// Run carries out the named study.
func Run(ctx context.Context, name string, o Options) (*Result, error) {
	if err := Check(name); err != nil {
		return nil, err
	}
	return studies[name](ctx, o)
}

// setup returns the talk's telescope with the study's stars.
func (o Options) setup() sim.Setup {
	s := sim.Talk()
	s.Seed, s.Stars, s.Threads = cmp.Or(o.Seed, s.Seed), cmp.Or(o.Stars, defaultStars), o.Threads
	return s
}

func (o Options) step(done, total int) {
	if o.Progress != nil {
		o.Progress(done, total)
	}
}

func (r *Result) chart(charts ...figure.Chart) *Result {
	r.picture = func(w io.Writer) error { return figure.WriteCharts(w, charts...) }
	return r
}

// WritePNG writes the figure.
func (r *Result) WritePNG(w io.Writer) error { return r.picture(w) }

// WriteCSV writes the table.
func (r *Result) WriteCSV(w io.Writer) error { return csv.NewWriter(w).WriteAll(r.Table) }

// String is the caption and the table, in aligned columns.
func (r *Result) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(&text, r.Caption)
	for _, row := range r.Table {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // writing to a builder cannot fail
	return text.String()
}

func fixed(digits int, value float64) string { return fmt.Sprintf("%.*f", digits, value) }
