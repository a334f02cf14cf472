package linalg

import (
	"math/bits"
	"sync"
	"unsafe"
)

// Workspace is a pooled bump allocator for scratch memory. Its matrices have undefined
// elements and are valid until Release. It is for one goroutine at a time.
// A nil Workspace allocates zeroed matrices on the heap.
type Workspace struct {
	block []float64 // its own, which stays with it in the pool
	free  []float64 // the unused end of block, or of a chunk
	taken []*chunk
}

// chunk is memory that a workspace borrows when its block is full. Fresh memory costs a page fault for every
// 4 kB, so chunks are pooled by size, for any workspace to reuse. Those of class c hold computeChunkLen(c) elements.
type chunk struct {
	data  []float64
	class int
}

const (
	blockLen = 1 << 15 // 256 kB, which holds the scratch of most tasks
	// classesPerOctave bounds the unused end of a new chunk, and spareClasses is how many larger classes may serve a request.
	classesPerOctave, spareClasses = 4, 4
)

var (
	workspaces = sync.Pool{New: func() any { return &Workspace{block: Make[float64](blockLen)} }}
	chunks     [classesPerOctave * bits.UintSize]sync.Pool
)

func computeChunkLen(class int) int {
	return (blockLen + class%classesPerOctave*blockLen/classesPerOctave) << (class / classesPerOctave)
}

// acquireChunk returns a chunk of at least n elements.
func acquireChunk(n int) *chunk {
	class := 0
	for computeChunkLen(class) < n {
		class++
	}
	for spare := range spareClasses + 1 {
		if pooled, ok := chunks[class+spare].Get().(*chunk); ok {
			return pooled
		}
	}
	return &chunk{Make[float64](computeChunkLen(class)), class}
}

// AcquireWorkspace returns an empty workspace.
func AcquireWorkspace() *Workspace {
	w := workspaces.Get().(*Workspace)
	w.free = w.block
	return w
}

// Release returns w and its chunks to their pools.
func (w *Workspace) Release() {
	for _, c := range w.taken {
		chunks[c.class].Put(c)
	}
	clear(w.taken)
	w.taken, w.free = w.taken[:0], nil
	workspaces.Put(w)
}

// Slice returns n elements that start on a cache line.
func (w *Workspace) Slice[T Float](n int) []T {
	if w == nil || n <= 0 {
		return Make[T](n)
	}
	return unsafe.Slice((*T)(w.allocate((n*sizeOf[T]()+cacheLine-1)/cacheLine*cacheLine/8)), n)
}

// allocate returns the address of n float64 elements.
func (w *Workspace) allocate(n int) unsafe.Pointer {
	source := w.free
	if n > len(source) {
		w.taken = append(w.taken, acquireChunk(n))
		source = w.taken[len(w.taken)-1].data
	}
	if n <= len(w.free) || len(source)-n > len(w.free) {
		w.free = source[n:]
	}
	return unsafe.Pointer(&source[0])
}

// Mat returns a contiguous matrix.
func (w *Workspace) Mat[T Float](rows, cols int) Mat[T] {
	return AsMat(w.Slice[T](rows*cols), rows, cols)
}

// Clone returns a contiguous copy of a.
func (w *Workspace) Clone[T Float](a Mat[T]) Mat[T] {
	c := w.Mat[T](a.Rows, a.Cols)
	Copy(c, a)
	return c
}

// Transpose returns aᵀ.
func (w *Workspace) Transpose[T Float](a Mat[T]) Mat[T] {
	c := w.Mat[T](a.Cols, a.Rows)
	Transpose(c, a)
	return c
}

// Mul returns a·b.
func (w *Workspace) Mul[T Float](a, b Mat[T]) Mat[T] {
	c := w.Mat[T](a.Rows, b.Cols)
	Mul(c, a, b)
	return c
}

// MulTA returns aᵀ·b.
func (w *Workspace) MulTA[T Float](a, b Mat[T]) Mat[T] {
	c := w.Mat[T](a.Cols, b.Cols)
	MulTA(c, a, b)
	return c
}

// MulTB returns a·bᵀ.
func (w *Workspace) MulTB[T Float](a, b Mat[T]) Mat[T] {
	c := w.Mat[T](a.Rows, b.Rows)
	MulTB(c, a, b)
	return c
}

// Heap is the nil Workspace, for results that outlive a task.
var Heap *Workspace

// Scratch is a workspace that holds one matrix.
type Scratch[T Float] struct {
	Mat[T]
	workspace *Workspace
}

// Borrow returns a matrix whose stride is an odd number of cache lines, so
// that a column spreads over all sets of the cache.
func Borrow[T Float](rows, cols int) Scratch[T] {
	w, line := AcquireWorkspace(), cacheLine/sizeOf[T]()
	stride := ((cols+line-1)/line | 1) * line
	return Scratch[T]{Mat[T]{Rows: rows, Cols: cols, Stride: stride, Data: w.Slice[T](rows * stride)}, w}
}

// Release releases the matrix's workspace.
func (s Scratch[T]) Release() { s.workspace.Release() }
