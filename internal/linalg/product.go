package linalg

// Mul sets dst = a·b. In all products dst must not overlap a or b.
func Mul[T Float](dst, a, b Mat[T]) { multiply(&dst, &a, &b, asIs, assign) }

// MulTA sets dst = aᵀ·b.
func MulTA[T Float](dst, a, b Mat[T]) { multiply(&dst, &a, &b, transposed, assign) }

// MulTB sets dst = a·bᵀ.
func MulTB[T Float](dst, a, b Mat[T]) { multiplyTB(&dst, &a, &b, assign) }

// MulAdd adds a·b to dst.
func MulAdd[T Float](dst, a, b Mat[T]) { multiply(&dst, &a, &b, asIs, add) }

// MulAddTA adds aᵀ·b to dst.
func MulAddTA[T Float](dst, a, b Mat[T]) { multiply(&dst, &a, &b, transposed, add) }

// MulAddTB adds a·bᵀ to dst.
func MulAddTB[T Float](dst, a, b Mat[T]) { multiplyTB(&dst, &a, &b, add) }

// update says what a product does to dst. Its value is the sign of an accumulation.
type update int

const (
	assign   update = 0
	add      update = 1
	subtract update = -1
)

// continued returns the update for the later terms of a sum.
func (u update) continued() update {
	if u == assign {
		return add
	}
	return u
}

const asIs, transposed = false, true

// job is the product of an m×k and a k×n matrix, with strides in elements.
type job[T Float] struct {
	dst, a, b                []T
	dstRow, aRow, aCol, bRow int
	m, n, k                  int
	update                   update
}

// Block sizes. A panel of b, blockDepth rows by four vectors, stays in the
// first-level cache, and blocks of a and b stay in the second.
const (
	smallBytes  = 128 << 10 // of b: up to this, blocking gains nothing
	blockDepth  = 128
	blockHeight = 240
	blockBytes  = 2048 // in a row of b
	streamDepth = 32   // rows of b that the prefetcher follows at once
	packHeight  = 32   // rows of dst from which a compact copy of b pays
)

func multiply[T Float](dst, a, b *Mat[T], transposeA bool, u update) {
	j := job[T]{dst.Data, a.Data, b.Data, dst.Stride, a.Stride, 1, b.Stride, a.Rows, b.Cols, a.Cols, u}
	if transposeA {
		j.aRow, j.aCol, j.m, j.k = 1, a.Stride, a.Cols, a.Rows
	}
	mustMatch(dst.Rows == j.m && dst.Cols == j.n && b.Rows == j.k && dst.hasAllElements() && a.hasAllElements() && b.hasAllElements())
	switch {
	case j.m == 0 || j.n == 0:
	case j.k == 0:
		if u == assign {
			dst.Zero()
		}
	case j.n == 1 && j.m > 1 && transposeA && j.dstRow == 1: // dstᵀ = bᵀ·a fills the vectors
		row := AsMat(dst.Data, 1, j.m)
		multiply(&row, b, a, transposed, u)
	case j.n == 1 && !transposeA && j.bRow == 1 && x86():
		row := AsMat(b.Data, 1, j.k)
		dots(dst, a, &row, u)
	case j.k*j.n*sizeOf[T]() <= smallBytes && j.m <= 4*blockHeight:
		j.run()
	case j.m < packHeight:
		j.streamed()
	default:
		j.packed(b, asIs)
	}
}

// dotDepth is the length of rows, in bytes, from which inner products beat a transpose.
// They do from a quarter of it if a row of dst is at most narrow bytes, and would leave vectors half empty.
const dotDepth, narrow = 2048, 128

func multiplyTB[T Float](dst, a, b *Mat[T], u update) {
	mustMatch(dst.Rows == a.Rows && dst.Cols == b.Rows && a.Cols == b.Cols && dst.hasAllElements() && a.hasAllElements() && b.hasAllElements())
	switch depth := a.Cols * sizeOf[T](); {
	case a.Rows == 0 || b.Rows == 0 || a.Cols == 0:
		if u == assign && dst.Cols > 0 {
			dst.Zero()
		}
	case x86() && (depth >= dotDepth || depth >= dotDepth/4 && b.Rows*sizeOf[T]() <= narrow || min(a.Rows, b.Rows) <= 2):
		dots(dst, a, b, u)
	default:
		j := job[T]{dst.Data, a.Data, nil, dst.Stride, a.Stride, 1, 0, a.Rows, b.Rows, a.Cols, u}
		j.packed(b, transposed)
	}
}

// dots updates dst with a·bᵀ, in blocks of a that stay in the second-level cache.
func dots[T Float](dst, a, b *Mat[T], u update) {
	const height = 48
	depth := a.Cols
	if a.Rows > 4 && b.Rows > 4 {
		depth = evenly(depth, 3*dotDepth/sizeOf[T](), cacheLine/sizeOf[T]())
	}
	for p := 0; p < a.Cols; p += depth {
		for i := 0; i < a.Rows; i += height {
			dotsAsm(variant[T](), address(dst.Data[i*dst.Stride:]), address(a.Data[i*a.Stride+p:]), address(b.Data[p:]),
				dst.Stride, a.Stride, b.Stride, min(height, a.Rows-i), b.Rows, min(depth, a.Cols-p), int(u), float64(u))
		}
		u = u.continued()
	}
}

// evenly returns the size, a multiple of unit, of the fewest equal blocks of at most limit that cover n.
func evenly(n, limit, unit int) int {
	if n <= limit {
		return n
	}
	blocks := (n + limit - 1) / limit
	return (n + blocks*unit - 1) / (blocks * unit) * unit
}

// streamed reads a large b once, in place, a few rows at a time.
func (j *job[T]) streamed() {
	for p := 0; p < j.k; p += streamDepth {
		part := j.block(0, 0, p, j.m, j.n, streamDepth)
		part.b = j.b[p*j.bRow:]
		part.run()
	}
}

// packed copies one block of b after another to compact memory, and applies all of a to it.
func (j *job[T]) packed(b *Mat[T], transposeB bool) {
	depth, width := evenly(j.k, blockDepth, 1), min(j.n, blockBytes/sizeOf[T]())
	pack := Borrow[T](depth, width)
	defer pack.Release()
	for col := 0; col < j.n; col += width {
		for p := 0; p < j.k; p += depth {
			block := pack.View(0, 0, min(depth, j.k-p), min(width, j.n-col))
			if transposeB {
				Transpose(block, b.View(col, p, block.Cols, block.Rows))
			} else {
				Copy(block, b.View(p, col, block.Rows, block.Cols))
			}
			for i := 0; i < j.m; i += blockHeight {
				part := j.block(i, col, p, blockHeight, width, depth)
				part.b, part.bRow = block.Data, block.Stride
				part.runCompact()
			}
		}
	}
}

// runCompact is run, on a copy of a if that is transposed and its rows lie pages apart.
func (j *job[T]) runCompact() {
	if j.aCol*sizeOf[T]() > blockBytes && j.n*sizeOf[T]() > blockBytes/4 {
		pack := Borrow[T](j.k, j.m)
		defer pack.Release()
		Copy(pack.Mat, Mat[T]{j.k, j.m, j.aCol, j.a})
		j.a, j.aCol = pack.Data, pack.Stride
	}
	j.run()
}

// block returns the part of j, of at most the given sizes, that starts at element
// (i, col) of dst and at term p of its sums. The caller sets b.
func (j *job[T]) block(i, col, p, m, n, k int) job[T] {
	part := *j
	part.dst, part.a = j.dst[i*j.dstRow+col:], j.a[i*j.aRow+p*j.aCol:]
	part.m, part.n, part.k = min(m, j.m-i), min(n, j.n-col), min(k, j.k-p)
	if p > 0 {
		part.update = j.update.continued()
	}
	return part
}

// run does a job that has no empty side, without blocking.
func (j *job[T]) run() {
	switch active {
	case plain:
		j.plain()
	case neon:
		j.neon()
	default:
		// Masked stores are slow with AVX2, so a last panel that needs both of its vectors overlaps the previous one instead.
		width := cacheLine / sizeOf[T]()
		if rest := j.n % width; active == avx2 && j.update == assign && j.n > width && rest > width/2 {
			j.runColumns(0, j.n-rest)
			j.runColumns(j.n-width, width)
			return
		}
		j.runColumns(0, j.n)
	}
}

// runColumns computes count columns of dst with x86 assembly.
func (j *job[T]) runColumns(first, count int) {
	productAsm(variant[T](), address(j.dst[first:]), address(j.a), address(j.b[first:]),
		j.dstRow, j.aRow, j.aCol, j.bRow, j.m, count, j.k, int(j.update), float64(j.update))
}

// neon has no masks, so the columns that do not fill a vector pass through scratch.
func (j *job[T]) neon() {
	productNeon(sizeOf[T]()/8, address(j.dst), address(j.a), address(j.b),
		j.dstRow, j.aRow, j.aCol, j.bRow, j.m, j.n, j.k, int(j.update), float64(j.update))
	lanes := 16 / sizeOf[T]()
	rest := j.n % lanes
	if rest == 0 {
		return
	}
	pad := Borrow[T](j.m+j.k, lanes)
	defer pad.Release()
	dst, padDst, padB := Mat[T]{j.m, rest, j.dstRow, j.dst[j.n-rest:]}, pad.View(0, 0, j.m, rest), pad.View(j.m, 0, j.k, rest)
	Copy(padDst, dst)
	Copy(padB, Mat[T]{j.k, rest, j.bRow, j.b[j.n-rest:]})
	tail := job[T]{padDst.Data, j.a, padB.Data, pad.Stride, j.aRow, j.aCol, pad.Stride, j.m, lanes, j.k, j.update}
	tail.neon()
	Copy(dst, padDst)
}

func (j *job[T]) plain() {
	sign := T(j.update.continued())
	for i := range j.m {
		dst := j.dst[i*j.dstRow:][:j.n]
		if j.update == assign {
			clear(dst)
		}
		for p := range j.k {
			Axpy(dst, sign*j.a[i*j.aRow+p*j.aCol], j.b[p*j.bRow:][:j.n])
		}
	}
}

// Transpose sets dst = aᵀ. They must not overlap.
func Transpose[T Float](dst, a Mat[T]) {
	mustMatch(dst.Rows == a.Cols && dst.Cols == a.Rows && dst.hasAllElements() && a.hasAllElements())
	if x86() && min(a.Rows, a.Cols)*sizeOf[T]() >= 32 {
		height := evenly(a.Rows, 64, 8) // so that the lines of a being read stay cached
		for i := 0; i < a.Rows; i += height {
			first := min(i, a.Rows-32/sizeOf[T]())
			transposeAsm(variant[T](), address(dst.Data[first:]), address(a.Data[first*a.Stride:]),
				dst.Stride, a.Stride, min(height, a.Rows-first), a.Cols)
		}
		return
	}
	for i := range a.Rows {
		for j := range a.Cols {
			dst.Data[j*dst.Stride+i] = a.Data[i*a.Stride+j]
		}
	}
}
