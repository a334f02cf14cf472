package covariance

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/lambdarca/lrca/internal/linalg"
)

// Matrix is stored to 16 bits. Each row of Data is a float32 scale and then Cols int16 values, little-endian.
type Matrix struct {
	Cols int
	Data []byte
}

const scaleBytes = 4

// Quantise returns the stored form of a.
func Quantise[T linalg.Float](a linalg.Mat[T]) Matrix {
	m := Matrix{Cols: a.Cols}
	m.Data = make([]byte, a.Rows*m.rowBytes())
	for i := 0; i < a.Rows && a.Cols > 0; i++ {
		lo, hi := linalg.Bounds(a.Row(i))
		scale := float32(max(-lo, hi)) / math.MaxInt16
		if !(scale > 1e-30) {
			continue
		}
		row, inverse := m.Data[i*m.rowBytes():], 1/scale
		binary.LittleEndian.PutUint32(row, math.Float32bits(scale))
		for j, value := range a.Row(i) {
			const offset = 1 << 15 // makes the value positive, so that truncation rounds it
			binary.LittleEndian.PutUint16(row[scaleBytes+2*j:], uint16(int32(float32(value)*inverse+(offset+0.5))-offset))
		}
	}
	return m
}

func (m Matrix) rowBytes() int { return scaleBytes + 2*m.Cols }

// Rows returns the number of rows.
func (m Matrix) Rows() int { return len(m.Data) / m.rowBytes() }

// Expand returns the values.
func (m Matrix) Expand[T linalg.Float]() linalg.Mat[T] {
	a := linalg.NewMat[T](m.Rows(), m.Cols)
	for i := range a.Rows {
		row := m.Data[i*m.rowBytes():]
		scale := T(math.Float32frombits(binary.LittleEndian.Uint32(row)))
		for j := range a.Cols {
			a.Set(i, j, scale*T(int16(binary.LittleEndian.Uint16(row[scaleBytes+2*j:]))))
		}
	}
	return a
}

// Hash returns a number that tells matrices apart.
func (m Matrix) Hash() uint32 { return crc32.ChecksumIEEE(m.Data) }

// hasCols reports whether the matrix has at least one whole row, of the given length.
func (m Matrix) hasCols(cols int) bool {
	return m.Cols == cols && cols > 0 && len(m.Data) > 0 && len(m.Data)%m.rowBytes() == 0
}
