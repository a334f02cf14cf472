package batch

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// checkpoint is the stored outcome of an exposure.
type checkpoint struct {
	Outcome
	Inputs string // digest of the line's words and of the files that its fit may read
	Model  string // digest of the model file
	Source string // identifies the exposure that the model is of; see Batch.identifySource
}

// statePath returns a path in the directory where the batch keeps its own files.
func (b *Batch) statePath(names ...string) string {
	return filepath.Join(b.outputDirectory, ".lrca-batch", filepath.Join(names...))
}

// digestFile returns "" for a name that is not a readable file, such as a column's.
func digestFile(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// digestCache reads each input once, however many lines share it.
type digestCache struct{ byPath sync.Map }

func (d *digestCache) digestInputs(e *exposure) string {
	text := fmt.Appendf(nil, "%q", e.words)
	for _, path := range slices.Concat(e.Files, e.Listed()) {
		digest, _ := d.byPath.LoadOrStore(path, sync.OnceValue(func() string { return digestFile(path) }))
		text = fmt.Appendf(text, " %q %s", path, digest.(func() string)())
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

func (b *Batch) checkpointPath(name string) string { return b.statePath("receipts", name+".json") }

// loadCheckpoint returns the checkpoint of a model's name, which is empty if there is none.
func (b *Batch) loadCheckpoint(name string) (r checkpoint) {
	data, err := os.ReadFile(b.checkpointPath(name))
	if err != nil || json.Unmarshal(data, &r) != nil {
		return checkpoint{}
	}
	return r
}

// loadOutcome returns the stored outcome if it still holds, and else a pending one.
func (b *Batch) loadOutcome(e *exposure) Outcome {
	if e.err != nil {
		return newFailure(e.err)
	}
	r := b.loadCheckpoint(e.Output)
	if r.Inputs != "" && r.Inputs == b.digests.digestInputs(e) && (r.Status != Done || r.Model == digestFile(b.modelPath(e.Output))) {
		return r.Outcome
	}
	if err := b.checkReplacement(e); err != nil {
		return newFailure(err)
	}
	return Outcome{Status: Pending}
}
