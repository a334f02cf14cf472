// Package parallel spreads independent tasks over a fixed number of workers.
package parallel

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// GuaranteedWorkers is the largest thread count that is granted on every machine,
// so that a test of several workers also has them on one core.
const GuaranteedWorkers = 4

// Workers resolves a thread option: zero or less means every core. More workers
// than cores would only take scratch memory.
func Workers(threads int) int {
	if threads <= 0 {
		return coreCount()
	}
	return min(threads, max(coreCount(), GuaranteedWorkers))
}

// coreCount is read once, since scratch is sized by it and GOMAXPROCS may change.
var coreCount = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })

// For calls task(worker, i) for every i in [0, n) and returns when all calls
// have. The worker index, below Workers(threads), selects scratch memory. Which
// worker gets which task varies, so a repeatable result needs each task to
// write its own output, to be combined afterwards in the order of i.
//
// If a task panics, no further task starts, and For panics in the calling
// goroutine once the running tasks have returned.
func For(threads, n int, task func(worker, i int)) {
	workers := min(Workers(threads), n)
	if workers <= 1 {
		for i := range n {
			task(0, i)
		}
		return
	}
	l := &loop{n: n, task: task}
	l.finished.Add(1)
	for range workers - 1 {
		if claimIdleWorker() {
			jobQueue <- l
		} else {
			go runWorker(l)
		}
	}
	l.drain(0)
	spinUntil(func() bool { return int(l.done.Load()) == n })
	l.finished.Wait()
	if message := l.panicMessage.Load(); message != nil {
		panic(*message)
	}
}

// Try is For with tasks that can fail. It starts no task once ctx is cancelled,
// and returns the error of ctx, or else that of the lowest i.
func Try(ctx context.Context, threads, n int, task func(worker, i int) error) error {
	failures := make([]error, n)
	For(threads, n, func(worker, i int) {
		if ctx.Err() == nil {
			failures[i] = task(worker, i)
		}
	})
	return cmp.Or(ctx.Err(), cmp.Or(failures...))
}

// Groups is For over groups of tasks, the earlier groups first.
func Groups(threads int, sizes []int, task func(worker, group, i int)) {
	n := 0
	for _, size := range sizes {
		n += size
	}
	For(threads, n, func(worker, i int) {
		group := 0
		for ; i >= sizes[group]; group++ {
			i -= sizes[group]
		}
		task(worker, group, i)
	})
}

// loop is one call of For. It ends with its last task, and waits for no worker that starts late.
type loop struct {
	n                   int
	task                func(worker, i int)
	workers, next, done atomic.Int64
	panicMessage        atomic.Pointer[string]
	finished            sync.WaitGroup
}

// drain runs tasks until none is left. After a panic it counts all unclaimed tasks as done.
func (l *loop) drain(worker int) {
	count := 0
	defer func() {
		if cause := recover(); cause != nil {
			l.panicMessage.CompareAndSwap(nil, new(fmt.Sprintf("%v\n\nin worker %s", cause, debug.Stack())))
			count += max(0, l.n-int(l.next.Swap(int64(l.n))))
		}
		if count > 0 && int(l.done.Add(int64(count))) == l.n {
			l.finished.Done()
		}
	}()
	for i := int(l.next.Add(1)) - 1; i < l.n; i = int(l.next.Add(1)) - 1 {
		count++
		l.task(worker, i)
	}
}

// spinTimeout is about the latency of waking a thread. A fit is a thousand loops
// of under a millisecond, so a worker spins for this long before it blocks or exits.
const spinTimeout = 100 * time.Microsecond

func spinUntil(ready func() bool) bool {
	for start := time.Now(); !ready(); runtime.Gosched() {
		if time.Since(start) > spinTimeout {
			return false
		}
	}
	return true
}

var (
	// idleCount counts the spinning workers that no loop has claimed.
	idleCount atomic.Int64
	jobQueue  = make(chan *loop, 256)
)

func claimIdleWorker() bool {
	for n := idleCount.Load(); n > 0; n = idleCount.Load() {
		if idleCount.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// runWorker drains a loop, and then any that is queued within spinTimeout.
func runWorker(l *loop) {
	dequeue := func() bool {
		select {
		case l = <-jobQueue:
			return true
		default:
			return false
		}
	}
	for {
		l.drain(int(l.workers.Add(1)))
		idleCount.Add(1)
		if !spinUntil(dequeue) {
			if claimIdleWorker() {
				return
			}
			l = <-jobQueue // a loop has just claimed this worker
		}
	}
}
