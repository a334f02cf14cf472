package linalg

import "testing"

func TestSumPrefixes(t *testing.T) {
	atEachLevel(t, testSumPrefixes[float32], testSumPrefixes[float64])
}

func testSumPrefixes[T Float](t *testing.T) {
	r, blockLen := newRandom(), prefixBlockBytes/sizeOf[T]()
	for count := range 8 {
		blockCount := 1 + r.IntN(5)
		dst, intact := guarded[T](r, 1, blockCount*blockLen)
		terms := make([]Prefix[T], count)
		for i := range terms {
			blockCount = max(0, blockCount-r.IntN(2))
			terms[i] = Prefix[T]{random[T](r, 1, blockCount*blockLen).Row(0), T(r.NormFloat64())}
		}
		SumPrefixes(dst.Row(0), terms)
		assertNear(t, "sum", dst, 30*epsilon[T](), func(_, j int) (sum float64) {
			for _, term := range terms {
				if j < len(term.Values) {
					sum += float64(term.Factor) * float64(term.Values[j])
				}
			}
			return sum
		})
		if !intact() {
			t.Errorf("%d terms: a write went outside dst", count)
		}
	}
}
