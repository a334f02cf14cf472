//go:build unix

package batch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// submitToMock returns the arguments of each call of a mock sbatch that prints reply.
func submitToMock(t *testing.T, reply string, options ...string) (calls []string, err error) {
	directory := t.TempDir()
	script := "#!/bin/sh\necho \"$@\" >>\"$0.calls\"\nprintf '" + reply + "'\n"
	if err := os.WriteFile(filepath.Join(directory, "sbatch"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", directory)
	_, err = open(t, directory, "a", "b", "c").Submit(t.Context(), Slurm{Options: options})
	text, _ := os.ReadFile(filepath.Join(directory, "sbatch.calls"))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' }), err
}

func TestSubmitSummaryFollowsCluster(t *testing.T) {
	calls, err := submitToMock(t, `a site banner\n77;beta\n`, "--clusters=alpha,beta")
	if err != nil || len(calls) != 2 || !strings.Contains(calls[1], "--clusters=alpha,beta --dependency=afterany:77 --clusters=beta") {
		t.Errorf("got %q, %v", calls, err)
	}
}

func TestSubmitThrottlesOnlyTheArray(t *testing.T) {
	for _, options := range [][]string{{"--array=0-7%2"}, {"--array=%2", "--quiet"}, {"-a", "0-7%2"}, {"-a1-3%2"}, {"--arr", "%2"}} {
		calls, err := submitToMock(t, `77\n`, options...)
		if err != nil || len(calls) != 2 || !strings.Contains(calls[0], ".log --array=0-2%2 /dev/stdin") || !strings.Contains(calls[1], ".log --dependency") {
			t.Errorf("%q: got %q, %v", options, calls, err)
		}
	}
	if calls, err := submitToMock(t, `77\n`, "--array=0-7"); err == nil || len(calls) > 0 {
		t.Errorf("with indices and no limit, got %q, %v", calls, err)
	}
}

func TestSubmitStopsWithoutJobID(t *testing.T) {
	if calls, err := submitToMock(t, "", "--test-only"); err == nil || !strings.Contains(err.Error(), "no job ID") || len(calls) != 1 {
		t.Errorf("got %q, %v", calls, err)
	}
}
