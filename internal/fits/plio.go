package fits

import "errors"

var errPLIO = errors.New("the PLIO data are damaged")

// decodePLIO expands an IRAF line list, in which surveys store masks (FITS 4.0,
// §10.4.3). After a header, each 16-bit word holds an instruction and 12 bits of
// data. The instructions write runs of zeros or of a current value, and change it.
func decodePLIO(dst []int32, data []byte) error {
	const (
		zeros = iota
		set
		raise
		lower
		run
		zerosThenOne
		raiseThenOne
		lowerThenOne
	)
	word := func(i int) int { return int(integerAt('I', data, i)) }
	if len(data) < 2*5 {
		return errPLIO
	}
	first, end := word(1), word(4)<<15+word(3)
	if first < 0 || end > len(data)/2 {
		return errPLIO
	}
	clear(dst)
	value, at := int32(1), 0
	write := func(count int) {
		for end := min(at+count, len(dst)); at < end; at++ {
			dst[at] = value
		}
	}
	for i := first; i < end; i++ {
		switch instruction, n := word(i)>>12&7, word(i)&0xfff; instruction {
		case zeros:
			at += n
		case set:
			if i++; i == end {
				return errPLIO
			}
			value = int32(word(i)<<12 + n)
		case run:
			write(n)
		case zerosThenOne:
			at += max(n-1, 0)
			write(1)
		case raise, raiseThenOne:
			value += int32(n)
			write(instruction / raiseThenOne)
		case lower, lowerThenOne:
			value -= int32(n)
			write(instruction / lowerThenOne)
		}
	}
	return nil
}
