package parallel

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Loops run inside loops, at once and after pauses, so that workers pass between them in every state.
func TestForRunsEachTaskOnceWithExclusiveWorkerIndex(t *testing.T) {
	For(3, 600, func(_, round int) {
		time.Sleep(time.Duration(round%5) * spinTimeout / 2)
		threads := []int{0, 1, 3, 200}[round%4]
		counts, busy := make([]int, round%100), make([]atomic.Bool, Workers(threads))
		For(threads, len(counts), func(worker, i int) {
			if busy[worker].Swap(true) {
				t.Errorf("worker %d has two tasks", worker)
			}
			counts[i]++
			busy[worker].Store(false)
		})
		for i, count := range counts {
			if count != 1 {
				t.Errorf("threads %d: task %d ran %d times", threads, i, count)
			}
		}
	})
}

func TestGroupsIndexTasksWithinEachGroup(t *testing.T) {
	var got [][2]int
	Groups(1, []int{2, 0, 1}, func(_, group, i int) { got = append(got, [2]int{group, i}) })
	if want := [][2]int{{0, 0}, {0, 1}, {2, 0}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// All workers meet at a barrier, so each runs one task. One panics while the others are still running.
func TestForRaisesWorkerPanicInCallerAfterAllTasksReturn(t *testing.T) {
	for failing := range GuaranteedWorkers {
		var barrier sync.WaitGroup
		barrier.Add(GuaranteedWorkers)
		var running atomic.Int64
		var cause any
		func() {
			defer func() { cause = recover() }()
			For(GuaranteedWorkers, 1000, func(worker, i int) {
				running.Add(1)
				defer running.Add(-1)
				if i < GuaranteedWorkers {
					barrier.Done()
					barrier.Wait()
				}
				if worker == failing {
					panic("injected failure")
				}
				time.Sleep(5 * time.Millisecond)
			})
		}()
		if text := fmt.Sprint(cause); !strings.Contains(text, "injected failure") || !strings.Contains(text, "parallel_test.go") {
			t.Errorf("worker %d: recovered %q, want the panic value and the worker's stack", failing, text)
		}
		if count := running.Load(); count != 0 {
			t.Errorf("worker %d: %d tasks were still running after For", failing, count)
		}
	}
}

func TestTryReturnsErrorOfLowestIndexOrContext(t *testing.T) {
	fail := func(_, i int) error {
		if i%7 == 5 {
			return fmt.Errorf("task %d", i)
		}
		return nil
	}
	if err := Try(t.Context(), 3, 100, fail); fmt.Sprint(err) != "task 5" {
		t.Errorf("got %v, want the error of task 5", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Try(ctx, 3, 100, func(_, _ int) error { panic("started after cancellation") }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want %v", err, context.Canceled)
	}
}
