package export

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/spectral"
)

// exponents are the degrees of one term in x, y and colour.
type exponents [3]int

func (e exponents) degree() int { return e[0] + e[1] + e[2] }

// listTerms returns the terms up to a total degree and a degree in colour, with x in the outer loop and colour in the inner.
func listTerms(degree, colourDegree int) (terms []exponents) {
	for i := range degree + 1 {
		for j := range degree + 1 - i {
			for k := range min(colourDegree, degree-i-j) + 1 {
				terms = append(terms, exponents{i, j, k})
			}
		}
	}
	return terms
}

// polynomial approximates stamps by Σ_t plane_t · Π_axis ((p − zero)/scale)^exponent over a source's region. It
// is a truncated Chebyshev series, whose maximum error is close to the minimum possible, converted to monomials.
type polynomial struct {
	source      *Source
	draw        func(dst []float32, points []Point, size int) error
	zero, scale Point

	degree, colourDegree int
	terms                []exponents
	planes               linalg.Mat[float64] // a row per term
}

// chebyshevGrid is a product of Chebyshev–Lobatto nodes, on which the polynomials are orthogonal.
type chebyshevGrid struct {
	points []Point
	// A row per term: its values at the points, and the weights that give its coefficient.
	values, analysis linalg.Mat[float32]
}

// newGrid returns a grid that resolves the terms, with spare nodes against aliasing.
func (p *polynomial) newGrid(terms []exponents, degree, colourDegree int) chebyshevGrid {
	const spareNodes = 5
	counts := [3]int{degree + spareNodes, degree + spareNodes, 1}
	if colourDegree > 0 {
		counts[2] = colourDegree + 3
	}
	pointCount := counts[0] * counts[1] * counts[2]
	g := chebyshevGrid{make([]Point, pointCount), linalg.NewMat[float32](len(terms), pointCount), linalg.NewMat[float32](len(terms), pointCount)}
	linalg.Fill(g.values.Data, 1)
	weights, stride := slices.Repeat([]float32{1}, pointCount), 1
	for axis, count := range counts {
		knots, chebyshev := spectral.Knots(count), linalg.NewMat[float32](max(degree, colourDegree)+1, pointCount)
		for k := range pointCount {
			node := k / stride % count
			g.points[k][axis] = p.source.Min[axis] + knots[node]*(p.source.Max[axis]-p.source.Min[axis])
			if node == 0 || node == count-1 {
				weights[k] /= 2
			}
			for n := range chebyshev.Rows {
				chebyshev.Set(n, k, float32(math.Cos(float64(n)*math.Acos(2*knots[node]-1))))
			}
		}
		for t, term := range terms {
			linalg.Prod(g.values.Row(t), g.values.Row(t), chebyshev.Row(term[axis]))
		}
		stride *= count
	}
	for t := range terms {
		row := g.analysis.Row(t)
		linalg.Prod(row, g.values.Row(t), weights)
		linalg.Scale(row, 1/linalg.Dot(row, g.values.Row(t)), row)
	}
	return g
}

// chooseDegrees sets the lowest degrees at which the cores of the stamps are within the tolerance.
// The total degree is at least 2, since GalSim cannot read a constant.
func (p *polynomial) chooseDegrees(size, maxDegree int, tolerance float64) error {
	maxColourDegree := 0
	if p.source.Max[2] > p.source.Min[2] {
		maxColourDegree = min(tuning.maxColourDegree, maxDegree)
	}
	size = min(size, tuning.coreSize)
	terms := listTerms(maxDegree, maxColourDegree)
	slices.SortStableFunc(terms, func(a, b exponents) int { return a.degree() - b.degree() })
	grid := p.newGrid(terms, maxDegree, maxColourDegree)
	stamps := linalg.NewMat[float32](len(grid.points), size*size)
	if err := p.draw(stamps.Data, grid.points, size); err != nil {
		return err
	}
	coefficients := linalg.Heap.Mul(grid.analysis, stamps)
	linalg.Scale(coefficients.Data, -1, coefficients.Data)

	// The terms that are dropped for their degree in colour may take a third of the tolerance.
	budget := float32(tolerance*tolerance/9) * linalg.Dot(coefficients.Row(0), coefficients.Row(0))
	for p.colourDegree = maxColourDegree; p.colourDegree > 1; p.colourDegree-- {
		for t, term := range terms {
			if term[2] == p.colourDegree {
				budget -= linalg.Dot(coefficients.Row(t), coefficients.Row(t))
			}
		}
		if budget < 0 {
			break
		}
	}

	residuals, errs, first := stamps.Clone(), make([]float64, maxDegree+1), 0
	for degree := range errs {
		end := first
		for ; end < len(terms) && terms[end].degree() == degree; end++ {
			if terms[end][2] > p.colourDegree {
				clear(coefficients.Row(end))
			}
		}
		linalg.MulAddTA(residuals, grid.values.View(first, 0, end-first, stamps.Rows), coefficients.View(first, 0, end-first, stamps.Cols))
		for k := range stamps.Rows {
			errs[degree] = max(errs[degree], math.Sqrt(float64(linalg.Dot(residuals.Row(k), residuals.Row(k))/linalg.Dot(stamps.Row(k), stamps.Row(k)))))
		}
		first = end
	}
	tolerance = max(tolerance, tuning.errorRatio*slices.Min(errs))
	p.degree = max(slices.IndexFunc(errs, func(e float64) bool { return e <= tolerance }), 2)
	p.colourDegree = min(p.colourDegree, p.degree)
	return nil
}

// fit sets the planes of the given terms, which are those of the chosen degrees in any order.
func (p *polynomial) fit(terms []exponents, size int) error {
	const batchSize = 32
	grid := p.newGrid(terms, p.degree, p.colourDegree)
	coefficients, stamps := linalg.NewMat[float32](len(terms), size*size), linalg.NewMat[float32](batchSize, size*size)
	for first := 0; first < len(grid.points); first += batchSize {
		batch := linalg.AsMat(stamps.Data, min(batchSize, len(grid.points)-first), stamps.Cols)
		if err := p.draw(batch.Data, grid.points[first:][:batch.Rows], size); err != nil {
			return err
		}
		linalg.MulAdd(coefficients, grid.analysis.View(0, first, len(terms), batch.Rows), batch)
	}
	expansions := [3]linalg.Mat[float64]{p.expandChebyshev(0), p.expandChebyshev(1), p.expandChebyshev(2)}
	conversion, precise := linalg.NewMat[float64](len(terms), len(terms)), linalg.NewMat[float64](len(terms), size*size)
	for m, monomial := range terms {
		for t, term := range terms {
			conversion.Set(m, t, expansions[0].At(term[0], monomial[0])*expansions[1].At(term[1], monomial[1])*expansions[2].At(term[2], monomial[2]))
		}
	}
	linalg.Convert(precise.Data, coefficients.Data)
	p.terms, p.planes = terms, linalg.Heap.Mul(conversion, precise)
	return nil
}

// expandChebyshev returns in row n the monomial coefficients of T_n over an axis's range, by T_n = 2u·T_(n−1) − T_(n−2).
func (p *polynomial) expandChebyshev(axis int) linalg.Mat[float64] {
	lo, hi := p.source.Min[axis], p.source.Max[axis]
	slope, offset := 2*p.scale[axis]/(hi-lo), (2*p.zero[axis]-lo-hi)/(hi-lo)
	rows := linalg.NewMat[float64](p.degree+1, p.degree+1)
	rows.Set(0, 0, 1)
	for n := 1; n <= p.degree && hi > lo; n++ {
		factor := float64(min(n, 2))
		linalg.Axpy(rows.Row(n), factor*offset, rows.Row(n-1))
		linalg.Axpy(rows.Row(n)[1:], factor*slope, rows.Row(n - 1)[:p.degree])
		if n > 1 {
			linalg.Axpy(rows.Row(n), -1, rows.Row(n-2))
		}
	}
	return rows
}

// measureError returns the maximum error of the planes at the region's corners and at points spread through it.
func (p *polynomial) measureError(size int) (maxError float64, err error) {
	const pointCount, cornerCount = 100, 8
	// Powers of the root of x⁴ = x + 1 step a low-discrepancy sequence in three dimensions.
	const root = 1.2207440846057596
	stamp, monomials := make([]float32, size*size), linalg.NewMat[float64](1, len(p.terms))
	for i := range pointCount {
		var fractions Point
		for axis := range fractions {
			_, fractions[axis] = math.Modf(float64(i) / math.Pow(root, float64(axis+1)))
			if i < cornerCount {
				fractions[axis] = float64(i >> axis & 1)
			}
		}
		point := p.source.interpolate(fractions)
		if err := p.draw(stamp, []Point{point}, size); err != nil {
			return 0, err
		}
		linalg.Fill(monomials.Data, 1)
		for t, term := range p.terms {
			for axis, exponent := range term {
				monomials.Data[t] *= math.Pow((point[axis]-p.zero[axis])/p.scale[axis], float64(exponent))
			}
		}
		maxError = max(maxError, computeRelativeError(linalg.Heap.Mul(monomials, p.planes).Data, stamp))
	}
	return maxError, nil
}
