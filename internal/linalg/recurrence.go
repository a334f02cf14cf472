package linalg

// AccumulateRows runs a first-order recurrence down the rows of a, or up them if reversed: step k
// adds factors[k] times the row that the step before it updated, or the initial row, to the next row.
func AccumulateRows[T Float](a Mat[T], factors []T, reversed bool) {
	mustMatch(len(factors) == a.Rows-1 && a.hasAllElements())
	first, stride := 0, a.Stride
	if reversed {
		first, stride = (a.Rows-1)*a.Stride, -a.Stride
	}
	if hasRowwise[T](len(factors), a.Cols) {
		addScaledRowsAsm(sizeOf[T]()/8, address(a.Data[first+stride:]), address(a.Data[first:]), address(factors), stride, stride, len(factors), a.Cols)
		return
	}
	for k, factor := range factors {
		previous, row := a.Data[first+k*stride:], a.Data[first+(k+1)*stride:]
		for j := range a.Cols {
			row[j] += factor * previous[j]
		}
	}
}
