package batch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/atomicfile"
	"github.com/lambdarca/lrca/internal/filelock"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/survey"
)

// The statuses of an exposure.
const (
	Done    = "done"
	Failed  = "failed"
	Pending = "pending"
)

// Outcome is the result of an exposure.
type Outcome struct {
	Status  string
	Message string // the error, or the fit's notes and warnings
	Seconds float64
	// Diagnosis has the verdict and the summaries alone.
	Diagnosis *diag.Diagnosis
	Stars     int
	// Reused says that an earlier run made the model.
	Reused bool `json:"-"`
}

// Shard is the exposures whose index modulo Count is Index.
type Shard struct{ Index, Count int }

// Run fits a shard's exposures that are not done, and returns the outcomes of all:
// pending outside the shard, and for those that the end of ctx cut off. It reports each
// of its own, by line, from one goroutine at a time.
func (b *Batch) Run(ctx context.Context, shard Shard, threads int, report func(line int, o Outcome)) ([]Outcome, error) {
	for _, name := range []string{"receipts", "locks", "residuals"} {
		if err := os.MkdirAll(b.statePath(name), 0o777); err != nil {
			return nil, err
		}
	}
	outcomes := make([]Outcome, b.Len())
	var indices []int
	for i := range outcomes {
		if outcomes[i].Status = Pending; i%shard.Count == shard.Index {
			indices = append(indices, i)
		}
	}
	var reporting sync.Mutex
	parallel.For(threads, len(indices), func(_, k int) {
		if ctx.Err() != nil {
			return
		}
		e, outcome := &b.exposures[indices[k]], &outcomes[indices[k]]
		// Exposures are the unit of parallel work; only spare cores go inside one.
		*outcome = b.runExposure(ctx, e, max(1, parallel.Workers(threads)/len(indices)))
		reporting.Lock()
		defer reporting.Unlock()
		report(e.line, *outcome)
	})
	return outcomes, nil
}

// LoadOutcomes returns the outcomes as earlier runs left them.
func (b *Batch) LoadOutcomes(threads int) []Outcome {
	outcomes := make([]Outcome, b.Len())
	parallel.For(threads, b.Len(), func(_, i int) { outcomes[i] = b.loadOutcome(&b.exposures[i]) })
	return outcomes
}

// runExposure fits an exposure unless it is done, after waiting for any other run that is fitting it.
func (b *Batch) runExposure(ctx context.Context, e *exposure, threads int) Outcome {
	if e.err != nil {
		return newFailure(e.err)
	}
	lock, err := filelock.Acquire(ctx, b.statePath("locks", e.Output))
	if err != nil {
		return newFailure(err)
	}
	defer func() { _ = lock.Close() }()
	if outcome := b.loadOutcome(e); outcome.Status == Done {
		outcome.Reused = true
		return outcome
	}
	if err := b.checkReplacement(e); err != nil {
		return newFailure(err)
	}
	return b.fit(ctx, e, threads)
}

// newFailure returns the outcome of an error: pending for a cancellation, and otherwise failed.
func newFailure(err error) Outcome {
	if errors.Is(err, context.Canceled) {
		return Outcome{Status: Pending}
	}
	return Outcome{Status: Failed, Message: err.Error()}
}

func (b *Batch) fit(ctx context.Context, e *exposure, threads int) Outcome {
	start, earlier := time.Now(), b.loadCheckpoint(e.Output)
	// If the fit fails, the model of an earlier run stays, and so do its digest and source.
	r := checkpoint{Inputs: b.digests.digestInputs(e), Model: earlier.Model, Source: earlier.Source}
	if err := b.makeModel(ctx, e, threads, &r); err != nil {
		r.Outcome = newFailure(err)
	}
	if r.Status == Pending {
		return r.Outcome
	}
	r.Seconds = time.Since(start).Seconds()
	err := atomicfile.Write(b.checkpointPath(e.Output), func(w io.Writer) error { return json.NewEncoder(w).Encode(r) })
	if err != nil && r.Status == Done {
		return newFailure(err)
	}
	return r.Outcome
}

func (b *Batch) makeModel(ctx context.Context, e *exposure, threads int, r *checkpoint) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in lrca: %v", cause)
		}
	}()
	var onInput strings.Builder
	model, d, err := e.Fit(ctx, threads, &onInput)
	if err != nil {
		return err
	}
	path := b.modelPath(e.Output)
	if err := model.Write(path); err != nil {
		return err
	}
	if err := survey.WriteResiduals(b.residualsPath(e.Output), d); err != nil {
		return err
	}
	notes := append(strings.FieldsFunc(onInput.String(), func(r rune) bool { return r == '\n' }), model.Notes()...)
	if d != nil {
		r.Diagnosis = &diag.Diagnosis{Verdict: d.Verdict, Used: d.Used, Reserved: d.Reserved}
		for _, fault := range d.Verdict.Faults {
			notes = append(notes, fault.Finding)
		}
	}
	r.Status = Done
	r.Message = strings.Join(notes, " | ")
	r.Stars = len(model.Stars())
	r.Model = digestFile(path)
	r.Source = b.identifySource(e)
	return nil
}
