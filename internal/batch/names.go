package batch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/output"
)

func (b *Batch) modelPath(name string) string { return filepath.Join(b.outputDirectory, name) }

// assignOutputNames gives each model without a name that of its first input. Lines that would
// share one get a digest of their words too, so that no name depends on a line's index. A name
// that another exposure's model has in the directory gets a digest of the source.
func (b *Batch) assignOutputNames() {
	stem := func(e *exposure) string {
		name := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(e.Files[0]), ".gz"), ".fz")
		return strings.TrimSuffix(name, filepath.Ext(name))
	}
	var unnamed []*exposure
	uses := map[string]int{}
	for i := range b.exposures {
		if e := &b.exposures[i]; e.err == nil && e.Output == "" {
			unnamed = append(unnamed, e)
			uses[strings.ToLower(stem(e))]++
		}
	}
	repeats := map[string]int{}
	for _, e := range unnamed {
		name := stem(e)
		if uses[strings.ToLower(name)] > 1 {
			digest := sha256.Sum256(fmt.Appendf(nil, "%q", e.words))
			name += fmt.Sprintf("-%x", digest[:4])
		}
		if repeats[name]++; repeats[name] > 1 {
			name += fmt.Sprint("-", repeats[name])
		}
		if b.findOtherSource(e, name+"-model.fits") != "" {
			digest := sha256.Sum256([]byte(b.identifySource(e)))
			name += fmt.Sprintf("-%x", digest[:4])
		}
		e.Output = name + "-model.fits"
	}
}

// identifySource returns an exposure's inputs, relative to the output directory so that the two can move together.
func (b *Batch) identifySource(e *exposure) string {
	paths := make([]string, len(e.Inputs))
	for i, input := range e.Inputs {
		paths[i] = canonicalPath(input)
		if relative, err := filepath.Rel(canonicalPath(b.outputDirectory), paths[i]); err == nil {
			paths[i] = relative
		}
	}
	return strings.Join(paths, " ")
}

// findOtherSource returns the source of the existing model of a name, or "" unless it is known to be another exposure than e.
func (b *Batch) findOtherSource(e *exposure, name string) string {
	r := b.loadCheckpoint(name)
	if r.Source == "" || r.Source == b.identifySource(e) || !exists(b.modelPath(name)) || r.Inputs == b.digests.digestInputs(e) {
		return ""
	}
	return r.Source
}

// checkReplacement refuses to replace another exposure's model, or a file of another kind. Unidentifiable
// data under a name that has a checkpoint are a damaged model.
func (b *Batch) checkReplacement(e *exposure) error {
	if source := b.findOtherSource(e, e.Output); source != "" && !e.Guard.Overwrite {
		return fmt.Errorf("%s is the model of %s; give this line another -o, or pass --overwrite", e.Output, source)
	}
	err := output.Check(e.Guard, b.modelPath(e.Output), output.Model)
	if mismatch, ok := errors.AsType[*output.KindError](err); ok && mismatch.Existing == output.Unknown && b.loadCheckpoint(e.Output).Model != "" {
		return nil
	}
	return err
}

// checkOutputs fails the lines whose model would replace an input or another line's model.
func (b *Batch) checkOutputs(list string) error {
	owners := map[string]string{canonicalPath(list): "the list"}
	// Reading every catalogue is slow, and only a file that the batch did not write can be at risk.
	mayOverwriteInput := slices.ContainsFunc(b.exposures, func(e exposure) bool {
		return e.err == nil && exists(b.modelPath(e.Output)) && b.loadCheckpoint(e.Output).Status != Done
	})
	for _, e := range b.exposures {
		files := e.Files
		if mayOverwriteInput && e.err == nil {
			files = slices.Concat(files, e.Listed())
		}
		for _, file := range files {
			owners[canonicalPath(file)] = fmt.Sprint("an input of line ", e.line)
		}
	}
	if what, ok := owners[canonicalPath(b.SummaryPath())]; ok {
		return fmt.Errorf("%s is %s; choose another directory", b.SummaryPath(), what)
	}
	owners[canonicalPath(b.SummaryPath())], owners[canonicalPath(b.statePath())] = "the summary", "the batch's own directory"
	for i := range b.exposures {
		e := &b.exposures[i]
		if e.err != nil {
			continue
		}
		id := canonicalPath(b.modelPath(e.Output))
		if !filepath.IsLocal(e.Output) || filepath.Base(e.Output) != e.Output || e.Output == "." {
			e.err = fmt.Errorf("-o %s: give a bare file name; models go into %s", e.Output, b.outputDirectory)
		} else if what, ok := owners[id]; ok {
			e.err = fmt.Errorf("%s is %s; give this line another -o", e.Output, what)
		} else {
			owners[id] = fmt.Sprint("the model of line ", e.line)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// canonicalPath returns the same text for any two names of a file, which need not exist yet.
func canonicalPath(path string) string {
	path, _ = filepath.Abs(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return resolved
	}
	return filepath.Join(canonicalPath(filepath.Dir(path)), filepath.Base(path))
}
