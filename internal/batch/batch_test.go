package batch

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca"
)

// open makes a batch whose lines are a file name and then what its fit does.
func open(t *testing.T, directory string, lines ...string) *Batch {
	list := filepath.Join(t.TempDir(), "list")
	if err := os.WriteFile(list, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	b, err := Open(list, directory, func(words []string) (Work, error) {
		return Work{Inputs: words[:1], Files: words[:1], Listed: func() []string { return nil }, Fit: func(context.Context, int, io.Writer) (*lrca.Model, *lrca.Diagnosis, error) {
			switch words[len(words)-1] {
			case "panics":
				panic("index out of range")
			case "fails":
				return nil, nil, errors.New("no stars")
			case "stops":
				return nil, nil, context.Canceled
			}
			model, err := lrca.ReadModel("../../testdata/model-v1.fits")
			return model, nil, err
		}}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestNamesAreDistinctAndIgnoreOrder(t *testing.T) {
	names := func(lines ...string) (names []string) {
		for _, e := range open(t, t.TempDir(), lines...).exposures {
			names = append(names, strings.ToLower(e.Output))
		}
		return names
	}
	forward := names("x.fits.fz", "a/stars.fits", "b/Stars.cat", "a/stars.fits")
	if forward[0] != "x-model.fits" || len(slices.Compact(slices.Sorted(slices.Values(forward)))) != 4 {
		t.Errorf("got %q", forward)
	}
	if backward := names("b/Stars.cat", "a/stars.fits"); backward[0] != forward[2] || backward[1] != forward[1] {
		t.Errorf("got %q, then %q", forward, backward)
	}
}

func TestOutcomesAreKeptApartAndRecalled(t *testing.T) {
	b := open(t, t.TempDir(), "a panics", "b fails", "c works", "d stops")
	outcomes, err := b.Run(t.Context(), Shard{Count: 1}, 4, func(int, Outcome) {})
	if err != nil {
		t.Fatal(err)
	}
	for i, recalled := range b.LoadOutcomes(1) {
		if want := []string{Failed, Failed, Done, Pending}[i]; outcomes[i].Status != want || recalled != outcomes[i] {
			t.Errorf("line %d: got %+v, recalled %+v, want %s", i+1, outcomes[i], recalled, want)
		}
	}
}
