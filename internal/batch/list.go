// Package batch fits a list of exposures into one directory, so that a run can be
// stopped at any moment and resumed, here or as a Slurm job array.
//
// Each exposure is fitted under a lock, so that concurrent runs share the work.
// A model appears in the directory by a rename, and a checkpoint follows it. The checkpoint
// has digests of the line, its inputs and the model; an exposure is redone unless
// all still match.
package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/shlex"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/options"
)

// MaxListBytes bounds the list.
const MaxListBytes = 64 << 20

// Work is what one line asks for.
type Work struct {
	Output string   // the model's name in the directory, or "" to name it after Files[0]
	Inputs []string // the inputs that hold the exposure, as the line gives them
	Files  []string // all files that the line names
	Guard  options.Output
	// Listed returns the other files that Fit may read. It has to read some of Files to find them.
	Listed func() []string
	// Fit returns the model, and its diagnosis if there is one. It writes lines on its input to notes.
	Fit func(ctx context.Context, threads int, notes io.Writer) (*lrca.Model, *lrca.Diagnosis, error)
}

// exposure is a line of the list.
type exposure struct {
	Work
	line  int
	text  string
	words []string
	err   error // why the line cannot run
}

// Batch is a list of exposures and the directory of their models.
type Batch struct {
	outputDirectory string
	list            []byte
	exposures       []exposure
	digests         digestCache
}

// Open reads a list whose lines are split as a shell would, without any expansion,
// and given to parse. A bad line fails alone, when it is run.
func Open(list, directory string, parse func(words []string) (Work, error)) (*Batch, error) {
	file, err := os.Open(list)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	b := &Batch{outputDirectory: directory}
	if b.list, err = io.ReadAll(io.LimitReader(file, MaxListBytes+1)); err != nil {
		return nil, err
	}
	text := strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(string(b.list))
	if len(b.list) > MaxListBytes || strings.ContainsRune(text, 0) || strings.HasPrefix(text, "SIMPLE  =") {
		return nil, fmt.Errorf("%s is not UTF-8 text of at most %d MB; give a list with one fit's inputs and options on each line", list, MaxListBytes>>20)
	}
	for i, line := range strings.Split(text, "\n") {
		e := exposure{line: i + 1, text: strings.TrimSpace(line)}
		if e.words, e.err = shlex.Split(line); e.err != nil {
			e.err = errors.New("the line ends inside a quotation, or with a backslash")
		} else if len(e.words) == 0 {
			continue
		} else {
			e.Work, e.err = parse(e.words)
		}
		b.exposures = append(b.exposures, e)
	}
	if len(b.exposures) == 0 {
		return nil, fmt.Errorf("%s lists no exposures; put one fit's inputs and options on each line", list)
	}
	b.assignOutputNames()
	return b, b.checkOutputs(list)
}

// Len returns the number of exposures.
func (b *Batch) Len() int { return len(b.exposures) }
