package model

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

const (
	// blockLen is the number of coefficients that are kept or skipped together.
	blockLen = 64
	// A summand's squared factor is bucketed by its binary exponent, from 2^maxExponent down.
	maxExponent, bucketCount = 4, 44
)

// truncatedExpansion expands a PSF's Fourier coefficients in covariates and wavelength:
//
//	F(c, β) = Uᵀ [ Σ_k a_k(c) Σ_s μ_s(β) summand_ks ] U,   μ_s = Σ_v β_v P_s(u(λ_v))
//
// The a_k are the coefficients of the modes, P_s the Legendre polynomials in log λ, and the
// rows of U the principal profiles of the summands along an axis. Summands decay with k, with s
// and with the distance from element (0, 0), and a broad SED has small μ_s. So each is stored in
// order of that distance, and a target adds only the prefix that its factor a_k μ_s makes
// significant: about a fortieth of the whole.
type truncatedExpansion struct {
	degreeCount int // the number of polynomials
	modes       modes
	profiles    forward.Matrix // U
	warper      func() profileWarper
	summands    []summand // by k, then s
	// lastBucket holds each summand's last bucket that adds anything, or −1. It is
	// separate from the summands so that skipping most of them touches little memory.
	lastBucket  []int8
	usedDegrees []int   // by k: the summands from this s on are empty
	order       []int32 // the index in the square of each stored coefficient
	sides       []int   // of the leading square that holds the first n blocks

	samplers     sync.Map // *profileSampler by samplerKey
	samplerCount atomic.Int32
}

type summand struct {
	values      []float32
	blockCounts [bucketCount]uint16 // how many to add, by bucket
}

// newSummand finds, for each bucket of the factor z, the n that minimises z²·(energy beyond n blocks) + threshold·n.
func newSummand(sorted []float32, threshold float32) (s summand, lastBucket int8) {
	n := min(len(sorted)/blockLen, math.MaxUint16)
	energies := make([]float32, n)
	for i := range energies {
		block := sorted[i*blockLen:][:blockLen]
		energies[i] = linalg.Dot(block, block)
	}
	factor, lastBucket := float32(1<<maxExponent), -1
	for bucket := range s.blockCounts {
		var cost, minCost float32
		for i := n - 1; i >= 0; i-- {
			cost += factor*energies[i] - threshold
			if cost <= minCost {
				minCost, n = cost, i
			}
		}
		if n == 0 {
			break
		}
		s.blockCounts[bucket], lastBucket = uint16(n), int8(bucket)
		factor /= 2
	}
	s.values = linalg.Make[float32](int(s.blockCounts[0]) * blockLen)
	copy(s.values, sorted)
	return s, lastBucket
}

// exponentBucket returns maxExponent − ⌈log₂ z²⌉, which is large for z = 0.
func exponentBucket(z float32) int {
	const exponentShift, exponentBias = 23, 126
	return max(maxExponent+exponentBias-int(math.Float32bits(z*z)>>exponentShift), 0)
}

// termLists is the memory in which a sum's terms are listed and sorted.
type termLists struct {
	listed, sorted []linalg.Prefix[float32]
	starts         []int // in sorted, by block count
}

// sortByLength returns the listed terms, longest first, by a stable counting sort.
func (l *termLists) sortByLength(maxBlockCount int) []linalg.Prefix[float32] {
	l.starts = slices.Grow(l.starts[:0], maxBlockCount+1)
	starts := l.starts[:maxBlockCount+1]
	clear(starts)
	for _, term := range l.listed {
		starts[len(term.Values)/blockLen-1]++
	}
	for i := maxBlockCount - 1; i >= 0; i-- {
		starts[i] += starts[i+1]
	}
	l.sorted = slices.Grow(l.sorted[:0], len(l.listed))[:len(l.listed)]
	for _, term := range l.listed {
		start := &starts[len(term.Values)/blockLen]
		l.sorted[*start] = term
		*start++
	}
	return l.sorted
}

// sum returns the leading square of the sum in brackets that is not zero. moments are the μ_s.
func (e *truncatedExpansion) sum(w *linalg.Workspace, lists *termLists, features []float64, moments []float32) forward.Matrix {
	terms, filled := lists.listed[:0], 0
	for k, coefficient := range e.modes.computeCoefficients(w, features) {
		summands, lastBucket := e.summands[k*len(moments):], e.lastBucket[k*len(moments):][:len(moments)]
		for s, moment := range moments[:e.usedDegrees[k]] {
			z := float32(coefficient) * moment
			bucket := exponentBucket(z)
			if bucket > int(lastBucket[s]) {
				continue
			}
			n := int(summands[s].blockCounts[bucket]) * blockLen
			filled = max(filled, n)
			terms = append(terms, linalg.Prefix[float32]{Values: summands[s].values[:n], Factor: z})
		}
	}
	lists.listed = terms
	sorted := w.Slice[float32](filled)
	linalg.SumPrefixes(sorted, lists.sortByLength(filled/blockLen))
	side := e.sides[filled/blockLen]
	square := w.Mat[float32](side, e.profiles.Rows)
	scatter(square.Data, e.order[:filled], sorted)
	return square.View(0, 0, side, side)
}

// scatter sets dst to values at the indices, and to zero elsewhere.
func scatter(dst []float32, indices []int32, values []float32) {
	clear(dst)
	values = values[:len(indices)]
	for i, index := range indices {
		dst[index] = values[i]
	}
}
