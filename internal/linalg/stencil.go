package linalg

// MaxRadius is the most taps that a Stencil has on each side of its centre.
const MaxRadius = 3

// Stencil is a short, symmetric, separable filter K on contiguous images, which
// count as zero beyond their edges. In its methods dst may be any of the inputs.
type Stencil[T Float] struct {
	Rows, Cols int
	Radius     int                // from 1 to MaxRadius
	Taps       [MaxRadius]float64 // at distances 1, 2, …; the centre tap is 1
}

// Reciprocal sets dst = 1/Kx.
func (s *Stencil[T]) Reciprocal(dst, x []T) {
	mustMatch(len(dst) == s.Rows*s.Cols && len(x) == len(dst))
	memory, pad := s.pad()
	defer memory.Release()
	if x86() {
		reciprocalAsm(variant[T](), address(dst), address(x), address(pad), memory.Stride,
			s.Rows, s.Cols, s.Radius, s.Taps[0], s.Taps[1], s.Taps[2])
		return
	}
	s.plain(memory.Mat, func(row []T, first int) { copy(row, x[first:]) }, func(row []T, first int) {
		for j, v := range row {
			dst[first+j] = 1 / v
		}
	})
}

// Sandwich sets dst = base + a·p·K(q·x). Exchanging p and q gives the adjoint.
func (s *Stencil[T]) Sandwich(dst, base []T, a T, p, q, x []T) {
	n := s.Rows * s.Cols
	mustMatch(len(dst) == n && len(base) == n && len(p) == n && len(q) == n && len(x) == n)
	memory, pad := s.pad()
	defer memory.Release()
	if x86() {
		sandwichAsm(variant[T](), address(dst), address(base), address(p), address(q), address(x), address(pad), memory.Stride,
			s.Rows, s.Cols, s.Radius, s.Taps[0], s.Taps[1], s.Taps[2], float64(a))
		return
	}
	s.plain(memory.Mat, func(row []T, first int) { Prod(row, q[first:][:s.Cols], x[first:][:s.Cols]) }, func(row []T, first int) {
		for j, v := range row {
			dst[first+j] = base[first+j] + a*p[first+j]*v
		}
	})
}

// pad borrows room for an image whose rows are a cache line apart or more, with
// a zero row above it and zero rows below, and returns where the image starts.
func (s *Stencil[T]) pad() (memory Scratch[T], image []T) {
	mustMatch(s.Rows > 0 && s.Cols > 0 && s.Radius > 0 && s.Radius <= MaxRadius)
	memory = Borrow[T](s.Rows+s.Radius+1, s.Cols+cacheLine/sizeOf[T]())
	clear(memory.Data[:memory.Stride])
	image = memory.Data[memory.Stride : memory.Rows*memory.Stride]
	clear(image[s.Rows*memory.Stride:])
	return memory, image
}

// plain filters the rows that read supplies, and hands the results to write.
func (s *Stencil[T]) plain(memory Mat[T], read, write func(row []T, first int)) {
	line := memory.Row(0)
	row := line[MaxRadius:][:s.Cols]
	across := memory.View(1, 0, s.Rows+s.Radius, s.Cols)
	for i := range s.Rows {
		read(row, i*s.Cols)
		copy(across.Row(i), row)
		for r := 1; r <= s.Radius; r++ {
			Axpy(across.Row(i), T(s.Taps[r-1]), line[MaxRadius-r:][:s.Cols])
			Axpy(across.Row(i), T(s.Taps[r-1]), line[MaxRadius+r:][:s.Cols])
		}
	}
	for i := range s.Rows {
		copy(row, across.Row(i))
		for r := 1; r <= s.Radius; r++ {
			Axpy(row, T(s.Taps[r-1]), across.Row(i+r))
			if i >= r {
				Axpy(row, T(s.Taps[r-1]), across.Row(i-r))
			}
		}
		write(row, i*s.Cols)
	}
}
