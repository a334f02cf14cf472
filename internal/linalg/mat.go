// Package linalg holds the vector loops, matrix products and dense symmetric
// algebra that everything hot runs on.
//
// All functions are single-threaded, safe for concurrent use on distinct
// outputs and allocation-free in steady state. Mismatched shapes panic.
// In the elementwise loops, dst may be one of the inputs but must not otherwise
// overlap them. Loops over matrices finish each row before they read the next.
//
// Each loop has a plain Go form and generated assembly for AVX2 and AVX-512, and
// the matrix product also for NEON. The best that the processor runs is chosen at
// start-up; LRCA_KERNEL=avx2 or plain selects a slower one, and the build tag
// purego leaves the assembly out. Results differ between these by rounding, and
// never depend on alignment. AVX2 and AVX-512 treat subnormal numbers as zero.
package linalg

import "unsafe"

// Float is an element type.
type Float interface{ float32 | float64 }

// Mat is a row-major matrix: element (i, j) is Data[i*Stride+j]. It is passed
// by value, and copies share their elements.
type Mat[T Float] struct {
	Rows, Cols, Stride int
	Data               []T
}

// cacheLine is the alignment in bytes at which no vector load straddles two lines.
const cacheLine = 64

// sizeOf returns the size of T in bytes, a constant in each instantiation.
func sizeOf[T Float]() int {
	var x T
	return int(unsafe.Sizeof(x))
}

// Make returns n zeros that start on a cache line.
func Make[T Float](n int) []T {
	data := make([]T, n+cacheLine/sizeOf[T]())
	skip := int(-uintptr(unsafe.Pointer(&data[0]))%cacheLine) / sizeOf[T]()
	return data[skip : skip+n : skip+n]
}

// NewMat returns a contiguous zero matrix that starts on a cache line.
func NewMat[T Float](rows, cols int) Mat[T] {
	return AsMat(Make[T](rows*cols), rows, cols)
}

// AsMat views the first rows·cols elements of data as a contiguous matrix.
func AsMat[T Float](data []T, rows, cols int) Mat[T] {
	return Mat[T]{Rows: rows, Cols: cols, Stride: cols, Data: data[:rows*cols]}
}

// Row returns row i, sharing its elements.
func (m Mat[T]) Row(i int) []T {
	return m.Data[i*m.Stride : i*m.Stride+m.Cols]
}

// At returns element (i, j).
func (m Mat[T]) At(i, j int) T { return m.Data[i*m.Stride+j] }

// Set sets element (i, j).
func (m Mat[T]) Set(i, j int, v T) { m.Data[i*m.Stride+j] = v }

// View returns the rows×cols block whose first element is (i, j), sharing its elements.
func (m Mat[T]) View(i, j, rows, cols int) Mat[T] {
	if i|j|rows|cols < 0 || i+rows > m.Rows || j+cols > m.Cols {
		panic("linalg: view outside the matrix")
	}
	if rows == 0 || cols == 0 {
		return Mat[T]{Rows: rows, Cols: cols}
	}
	first := i*m.Stride + j
	return Mat[T]{rows, cols, m.Stride, m.Data[first : first+(rows-1)*m.Stride+cols]}
}

// Zero sets every element to zero.
func (m Mat[T]) Zero() {
	if m.Stride == m.Cols {
		clear(m.Data[:m.Rows*m.Cols])
		return
	}
	for i := range m.Rows {
		clear(m.Row(i))
	}
}

// Clone returns a contiguous copy.
func (m Mat[T]) Clone() Mat[T] {
	c := NewMat[T](m.Rows, m.Cols)
	Copy(c, m)
	return c
}

// ToFloat32 returns a contiguous copy in float32.
func ToFloat32(a Mat[float64]) Mat[float32] {
	rounded := NewMat[float32](a.Rows, a.Cols)
	for i := range a.Rows {
		Convert(rounded.Row(i), a.Row(i))
	}
	return rounded
}

// Copy sets dst = a.
func Copy[T Float](dst, a Mat[T]) {
	mustMatch(dst.Rows == a.Rows && dst.Cols == a.Cols)
	for i := range a.Rows {
		copy(dst.Row(i), a.Row(i))
	}
}

// hasShape reports whether m is a complete rows×cols matrix.
func (m *Mat[T]) hasShape(rows, cols int) bool {
	return m.Rows == rows && m.Cols == cols && m.hasAllElements()
}

// hasAllElements reports whether Data holds every element, which assembly cannot check.
func (m *Mat[T]) hasAllElements() bool {
	return m.Rows == 0 || m.Cols == 0 || m.Rows|m.Cols|m.Stride >= 0 && (m.Rows-1)*m.Stride+m.Cols <= len(m.Data)
}
