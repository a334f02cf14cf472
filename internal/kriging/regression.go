package kriging

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
)

// regression is a Bayesian linear model of one shape parameter: regressors that all observations
// have, then on a mosaic a plane on each chip. The coefficients of a group share a prior variance.
type regression struct {
	observations []Observation
	regressors   linalg.Mat[float64] // observation × coefficient
	groups       []int               // by coefficient
	planes       []basis.ChipPlane
	planeIndex   map[int]int // by chip
}

// The groups of coefficients. The harmonics of degree d are group firstHarmonicGroup + d.
const (
	freeGroup = iota // its prior is wide, and is not learned
	offsetGroup
	tiltGroup
	termGroup
	firstHarmonicGroup
)

// newRegression returns the model whose regressors are the covariates' columns, and then the listed columns of the design.
func newRegression(observations []Observation, covariates linalg.Mat[float64], design *basis.Design, columns []int) *regression {
	r := &regression{observations: observations, groups: slices.Repeat([]int{freeGroup}, covariates.Cols)}
	for _, column := range columns {
		switch harmonic := column - design.Offset + 1; {
		case column == 0:
			r.groups = append(r.groups, freeGroup)
		case harmonic <= 0:
			r.groups = append(r.groups, termGroup)
		default:
			r.groups = append(r.groups, firstHarmonicGroup+int((math.Sqrt(8*float64(harmonic)+1)-1)/2))
		}
	}
	r.regressors = linalg.NewMat[float64](len(observations), len(r.groups))
	for k := range observations {
		row, values := r.regressors.Row(k), design.Values.Row(k)
		if covariates.Cols > 0 {
			copy(row, covariates.Row(k))
		}
		for i, column := range columns {
			row[covariates.Cols+i] = float64(values[column])
		}
	}
	return r
}

// findPlane returns the index of the first coefficient of observation k's plane, and its regressors: none without planes.
func (r *regression) findPlane(k int, buffer *[3]float64) (first int, values []float64) {
	i, ok := r.planeIndex[r.observations[k].Chip]
	if !ok {
		return 0, nil
	}
	*buffer = r.planes[i].Regressors(r.observations[k].Position)
	return r.regressors.Cols + len(buffer)*i, buffer[:]
}

// regressionFit is the posterior of a regression.
type regressionFit struct {
	coefficients []float64
	covariance   linalg.Mat[float64]
	precision    linalg.Mat[float64] // its inverse, as a lower triangle
	residuals    []float64           // by observation
	nugget       float64             // the variance of the observations beyond their own
	logEvidence  float64
}

// normalEquations are those of one shape, without the prior.
type normalEquations struct {
	matrix        linalg.Mat[float64] // its lower triangle
	right         []float64
	nugget        float64
	logLikelihood float64 // of zero coefficients
}

func (r *regression) buildNormalEquations(j int, nugget float64) normalEquations {
	n, shared := len(r.groups), r.regressors.Cols
	e := normalEquations{matrix: linalg.NewMat[float64](n, n), right: make([]float64, n), nugget: nugget}
	rows, rowCount := linalg.Borrow[float64](batchSize, shared), 0
	defer rows.Release()
	var buffer [3]float64
	for k := range r.observations {
		if o := &r.observations[k]; o.Valid {
			weight := 1 / (o.Variance[j] + nugget)
			linalg.Scale(rows.Row(rowCount), math.Sqrt(weight), r.regressors.Row(k))
			rowCount++
			linalg.Axpy(e.right[:shared], weight*o.Value[j], r.regressors.Row(k))
			first, values := r.findPlane(k, &buffer)
			for a, value := range values {
				row := e.matrix.Row(first + a)
				linalg.Axpy(row[:shared], weight*value, r.regressors.Row(k))
				linalg.Axpy(row[first:][:len(values)], weight*value, values)
				e.right[first+a] += weight * value * o.Value[j]
			}
			e.logLikelihood += (math.Log(weight) - weight*o.Value[j]*o.Value[j]) / 2
		}
		if rowCount == batchSize || rowCount > 0 && k == len(r.observations)-1 {
			linalg.GramAdd(e.matrix.View(0, 0, shared, shared), rows.View(0, 0, rowCount, shared))
			rowCount = 0
		}
	}
	return e
}

// solve returns the posterior under the given prior variances by group, without its residuals.
func (r *regression) solve(e normalEquations, variances []float64) (regressionFit, bool) {
	f := regressionFit{coefficients: make([]float64, len(r.groups)), covariance: e.matrix.Clone(), nugget: e.nugget, logEvidence: e.logLikelihood}
	for i, group := range r.groups {
		f.covariance.Row(i)[i] += 1 / variances[group]
		f.logEvidence -= math.Log(variances[group]) / 2
	}
	f.precision = f.covariance.Clone()
	logDet, ok := linalg.InvertSPD(f.covariance, f.covariance)
	for i := range f.coefficients {
		f.coefficients[i] = linalg.Dot(f.covariance.Row(i), e.right)
	}
	f.logEvidence += (linalg.Dot(f.coefficients, e.right) - logDet) / 2
	return f, ok
}

// fit maximises the evidence of shape j: by MacKay's updates of the prior variances, and Fisher scoring of the nugget.
func (r *regression) fit(j int) (f regressionFit, ok bool) {
	const nuggetUpdates, varianceUpdates, initialVariance, minVariance = 3, 2, 1e-4, 1e-14
	variances, nugget := slices.Repeat([]float64{initialVariance}, slices.Max(r.groups)+1), initialVariance/10
	variances[freeGroup] = 1
	for update := 0; ; update++ {
		equations, totalDOF := r.buildNormalEquations(j, nugget), 0.0
		for range varianceUpdates {
			if f, ok = r.solve(equations, variances); !ok {
				return f, false
			}
			squares, dof := make([]float64, len(variances)), make([]float64, len(variances))
			for i, group := range r.groups {
				squares[group] += f.coefficients[i] * f.coefficients[i]
				dof[group] += 1 - f.covariance.At(i, i)/variances[group]
			}
			for group := freeGroup + 1; group < len(variances); group++ {
				variances[group] = max(squares[group]/max(dof[group], 1e-9), minVariance)
			}
			totalDOF = linalg.Sum(dof)
		}
		f.residuals = r.computeResiduals(j, f.coefficients)
		if update == nuggetUpdates {
			return f, true
		}
		nugget = r.estimateNugget(j, f, totalDOF)
	}
}

// estimateNugget returns the nugget that explains the residuals of a fit with dof degrees of freedom.
// An observation's leverage is taken to follow its weight.
func (r *regression) estimateNugget(j int, f regressionFit, dof float64) float64 {
	const steps = 3
	totalWeight, nugget := 0.0, f.nugget
	for k := range r.observations {
		if o := &r.observations[k]; o.Valid {
			totalWeight += 1 / (o.Variance[j] + f.nugget)
		}
	}
	for range steps {
		var excess, information float64
		for k, residual := range f.residuals {
			if o := &r.observations[k]; o.Valid {
				weight, leverage := 1/(o.Variance[j]+nugget), min(dof/totalWeight/(o.Variance[j]+f.nugget), 0.8)
				excess += weight * (weight*residual*residual - 1 + leverage)
				information += weight * weight * (1 - leverage)
			}
		}
		nugget = max(nugget+excess/information, nugget/3)
	}
	return nugget
}

func (r *regression) computeResiduals(j int, coefficients []float64) []float64 {
	residuals := make([]float64, len(r.observations))
	var buffer [3]float64
	for k := range residuals {
		residuals[k] = r.observations[k].Value[j] - linalg.Dot(r.regressors.Row(k), coefficients[:r.regressors.Cols])
		first, values := r.findPlane(k, &buffer)
		for a, value := range values {
			residuals[k] -= value * coefficients[first+a]
		}
	}
	return residuals
}

// FitSizeSlope regresses the sizes of the observations, which are the stars of design, on the covariates and on the design's first
// functionCount functions. It returns the coefficient of the first covariate, and its standard error, which is +Inf on failure.
func FitSizeSlope(observations []Observation, covariates linalg.Mat[float64], design *basis.Design, functionCount int) (slope, sigma float64) {
	columns := make([]int, functionCount)
	for i := range columns {
		columns[i] = i
	}
	f, ok := newRegression(observations, covariates, design, columns).fit(0)
	if !ok {
		return 0, math.Inf(1)
	}
	return f.coefficients[0], math.Sqrt(f.covariance.At(0, 0))
}
