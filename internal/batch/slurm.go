package batch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdarca/lrca/internal/atomicfile"
)

const (
	// exposuresPerTask makes a task long beside the seconds that Slurm takes to start it.
	exposuresPerTask = 20
	// maxTasks is below Slurm's default MaxArraySize.
	maxTasks = 1000
)

// Slurm says how to submit a batch.
type Slurm struct {
	Tasks   int      // of the array; 0 chooses
	Options []string // for sbatch
	Flags   []string // for lrca batch in each job
	Wait    bool     // until the summary is written
}

// Submit queues a job array that runs this program on shards of the list, and a job
// that writes the summary after it. It returns the array's ID. The tasks read a copy
// of the list, so the original may change meanwhile.
func (b *Batch) Submit(ctx context.Context, s Slurm) (string, error) {
	userOptions, throttle, err := filterSbatchOptions(s.Options)
	if err != nil {
		return "", err
	}
	program, errProgram := os.Executable()
	here, errHere := os.Getwd()
	logs, errLogs := filepath.Abs(b.statePath("slurm"))
	if err := errors.Join(errProgram, errHere, errLogs, os.MkdirAll(logs, 0o777)); err != nil {
		return "", err
	}
	list := filepath.Join(logs, fmt.Sprintf("list-%x.txt", sha256.Sum256(b.list)))
	if err := atomicfile.Write(list, func(w io.Writer) error { _, err := w.Write(b.list); return err }); err != nil {
		return "", err
	}
	tasks := min(s.Tasks, b.Len())
	if tasks <= 0 {
		tasks = min(max((b.Len()+exposuresPerTask-1)/exposuresPerTask, min(b.Len(), 8)), maxTasks)
	}
	pattern := filepath.Join(strings.ReplaceAll(logs, "%", "%%"), "%j.log")
	// Paths reach the script as arguments, never as its text.
	submit := func(flags string, options ...string) (job, error) {
		script := "#!/bin/sh\ncd \"$1\" && shift && exec \"$@\" --threads=\"${SLURM_CPUS_PER_TASK:-1}\" " + flags + "\n"
		arguments := slices.Concat([]string{"--parsable", "--job-name=lrca", "--output=" + pattern}, userOptions, options,
			[]string{"/dev/stdin", here, program, "batch", "--output=" + b.outputDirectory, list}, s.Flags)
		return sbatch(ctx, script, arguments)
	}
	array, err := submit(fmt.Sprintf(`--shard="$SLURM_ARRAY_TASK_ID,%d"`, tasks), fmt.Sprintf("--array=0-%d%s", tasks-1, throttle))
	if err != nil {
		return "", err
	}
	after := []string{"--dependency=afterany:" + array.id}
	if array.cluster != "" { // job IDs are per cluster
		after = append(after, "--clusters="+array.cluster)
	}
	if s.Wait {
		after = append(after, "--wait")
	}
	// With --wait, sbatch exits as the job did, which is with 1 if an exposure failed.
	if summary, err := submit("--status", after...); summary.id == "" || ctx.Err() != nil {
		return array.id, fmt.Errorf("job array %s is queued; lrca batch --status writes its summary later: %w", array.id, cmp.Or(err, ctx.Err()))
	}
	return array.id, nil
}

// arrayOption matches sbatch's -a and --array, which getopt lets a user abbreviate, and captures any attached value.
var arrayOption = regexp.MustCompile(`^(?:-a|--ar(?:r|ra|ray)?(?:=|$))(.*)`)

// filterSbatchOptions removes the options that would break the submission: --quiet, which hides the job's ID,
// and --array, of which it returns the limit on running tasks as "%N".
func filterSbatchOptions(options []string) (kept []string, throttle string, err error) {
	for i := 0; i < len(options); i++ {
		match := arrayOption.FindStringSubmatch(options[i])
		if match == nil {
			if options[i] != "-Q" && options[i] != "--quiet" {
				kept = append(kept, options[i])
			}
			continue
		}
		value := match[1]
		if value == "" && i+1 < len(options) {
			i++
			value = options[i]
		}
		_, limit, _ := strings.Cut(value, "%")
		if n, err := strconv.Atoi(limit); err != nil || n < 1 {
			return nil, "", fmt.Errorf("sbatch's --array is %q, but lrca numbers the tasks; "+
				"give their count with --tasks, and limit those that run at once with --sbatch=--array=%%N", value)
		}
		throttle = "%" + limit
	}
	return kept, throttle, nil
}

// job is what sbatch --parsable prints. The cluster is empty unless sbatch chose one.
type job struct{ id, cluster string }

// jobLine skips any other lines that a site's sbatch prints.
var jobLine = regexp.MustCompile(`(?m)^(\d+)(?:;(\S+))?\s*$`)

// sbatch returns the job, if it was queued, even with an error.
func sbatch(ctx context.Context, script string, arguments []string) (job, error) {
	var stderr strings.Builder
	command := exec.CommandContext(ctx, "sbatch", arguments...)
	command.Stdin, command.Stderr = strings.NewReader(script), &stderr
	// This variable is a default for --array, and would make an array of the summary.
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "SBATCH_ARRAY_INX=") })
	out, err := command.Output()
	var queued job
	if match := jobLine.FindStringSubmatch(string(out)); match != nil {
		queued = job{match[1], match[2]}
	} else if err == nil {
		err = errors.New("it printed no job ID, as with --test-only, so lrca submits nothing more")
	}
	if err != nil {
		return queued, fmt.Errorf("sbatch: %w\n%s", err, strings.TrimSpace(stderr.String()))
	}
	return queued, nil
}
