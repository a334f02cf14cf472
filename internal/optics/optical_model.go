package optics

import (
	"cmp"
	"math"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
)

// The unknowns at one point of the field are the instrument's, then the
// Zernike coefficients in nm from Noll's 2 on. All are called terms.
const (
	termDiffusion = iota
	termTail
	termCouplingX
	termCouplingY
	termCouplingDiagonal
	termJitterPlus
	termJitterCross
	termMagnification // the log of the PSF's size over that which the stated scales give
	instrumentTerms
)

// differenceStep differentiates by the instrument's terms, well above float32's rounding.
const differenceStep = 1e-3

type instrument [instrumentTerms]float64

func (v instrument) detector() forward.Detector {
	return forward.Detector{
		Diffusion: v[termDiffusion], Tail: v[termTail],
		CouplingX: v[termCouplingX], CouplingY: v[termCouplingY], CouplingDiagonal: v[termCouplingDiagonal],
	}
}

func (v instrument) jitter() jitter {
	return jitter{plus: v[termJitterPlus], cross: v[termJitterCross]}
}

// opticalModel images broadband stars at one resolution. Every wavelength lands on
// the same grid of the detector, where they are summed. It is immutable.
type opticalModel struct {
	quadrature
	side  int
	cells map[forward.Orientation]*pupilGrid
	// dftMatrices and their transposes are by wavelength.
	dftMatrices, transposes []forward.Matrix
	grid                    forward.FourierGrid // the grid has as many samples, over one period
	derivatives             secondDerivatives   // for jitter
}

// response is what follows the optics: jitter, then the plate scale and the detector.
type response struct {
	jitter   jitter
	change   jitter // in one exposure of a series
	operator *forward.Operator
}

func (c *opticalModel) newResponse(v instrument) response {
	step := math.Exp(v[termMagnification]) * c.grid.PeriodPx / float64(c.grid.Size)
	in := forward.Instrument{Grid: forward.ModelGrid{Size: c.grid.Size, StepPx: step}, Detector: v.detector()}
	return response{jitter: v.jitter(), operator: newMonochromaticOperator(in, c.grid, 0)}
}

func newMonochromaticOperator(in forward.Instrument, grid forward.FourierGrid, wavelengthNM float64) *forward.Operator {
	return forward.NewOperator(in, grid, grid.Transfer(in.Detector), forward.Orientation{}, []float64{wavelengthNM})
}

// responseSlopes holds what the derivatives by the instrument's terms need.
type responseSlopes struct {
	detector  [termJitterPlus][]float32 // of the log of the transfer function
	magnified *forward.Operator         // with termMagnification raised by differenceStep
}

func (c *opticalModel) newResponseSlopes(v instrument) *responseSlopes {
	raise := func(term int) instrument {
		raised := v
		raised[term] += differenceStep
		return raised
	}
	slopes, transfer := &responseSlopes{magnified: c.newResponse(raise(termMagnification)).operator}, c.grid.Transfer(v.detector())
	for t := range slopes.detector {
		slopes.detector[t] = c.grid.Transfer(raise(t).detector())
		for i, raised := range slopes.detector[t] {
			slopes.detector[t][i] = (raised - transfer[i]) / cmp.Or(differenceStep*transfer[i], 1)
		}
	}
	return slopes
}

// opticalWorkspace holds the intermediate images of one star, for one worker.
type opticalWorkspace struct {
	*opticalModel
	orientation             forward.Orientation
	sampler                 *forward.Sampler
	chip                    *pupilGrid
	wavefront, fractions    []float32
	pupils, fields          []complexImage // by wavelength
	intensity, coefficients forward.Matrix
}

func (c *opticalModel) newWorkspace(nx, ny int) *opticalWorkspace {
	size := c.grid.Size
	e := &opticalWorkspace{
		opticalModel: c, sampler: c.grid.NewSampler(nx, ny, 1),
		wavefront: linalg.Make[float32](c.side * c.side), fractions: make([]float32, len(c.dftMatrices)),
		intensity: linalg.NewMat[float32](size, size), coefficients: linalg.NewMat[float32](size, size),
	}
	for range c.dftMatrices {
		e.pupils, e.fields = append(e.pupils, newComplexImage(linalg.Heap, c.side)), append(e.fields, newComplexImage(linalg.Heap, size))
	}
	return e
}

// computeIntensity sets intensity to the optical image of a star of unit flux. It overwrites coefficients.
func (e *opticalWorkspace) computeIntensity(s *Star, coefficientsNM []float32) {
	e.orientation, e.chip = s.Orientation, e.cells[s.Orientation]
	e.chip.computeWavefront(e.wavefront, coefficientsNM)
	e.computeFractions(e.fractions, s.SED)
	e.intensity.Zero()
	for v, dft := range e.dftMatrices {
		e.chip.computeField(e.pupils[v], e.wavefront, e.wavelengthNM[v])
		propagate(e.fields[v], e.pupils[v], dft)
		e.fields[v].computeIntensity(e.coefficients.Data)
		linalg.Axpy(e.intensity.Data, e.fractions[v], e.coefficients.Data)
	}
}

// applyResponse sets coefficients to those of intensity after the response.
func (e *opticalWorkspace) applyResponse(r response) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	r.operator.Apply(asRow(e.coefficients.Data), forward.Matrix{}, asRow(e.intensity.Data))
	blur := w.Slice[float32](e.grid.Len())
	for _, j := range [...]jitter{r.jitter, r.change.halve(), r.change.halve()} {
		if j != (jitter{}) {
			e.derivatives.computeBlur(blur, e.coefficients, j.toChipAxes(e.orientation, 1))
			linalg.Add(e.coefficients.Data, e.coefficients.Data, blur)
		}
	}
}

func asRow(values []float32) forward.Matrix { return linalg.AsMat(values, 1, len(values)) }

// differentiateResponse returns, in a row for each of the instrument's terms, the derivative
// of coefficients. applyResponse must have set them for r, and they are overwritten.
func (e *opticalWorkspace) differentiateResponse(w *linalg.Workspace, r response, slopes *responseSlopes) forward.Matrix {
	rows := w.Mat[float32](instrumentTerms, e.grid.Len())
	for t, factors := range slopes.detector {
		linalg.Prod(rows.Row(t), e.coefficients.Data, factors)
	}
	e.derivatives.computeBlur(rows.Row(termJitterPlus), e.coefficients, jitter{plus: 1}.toChipAxes(e.orientation, 1))
	e.derivatives.computeBlur(rows.Row(termJitterCross), e.coefficients, jitter{cross: 1}.toChipAxes(e.orientation, 1))
	last := rows.Row(termMagnification)
	copy(last, e.coefficients.Data)
	r.operator = slopes.magnified
	e.applyResponse(r)
	linalg.Combine(last, 1/differenceStep, e.coefficients.Data, -1/differenceStep, last)
	return rows
}

// weightFields replaces each field E by its factors in the derivative of the intensity. For a Zernike term Z,
//
//	∂|E|²/∂c = 2·Re(Ē·ik·ℱ{Z·P}) = 2k·(Im E·Re ℱ{Z·P} − Re E·Im ℱ{Z·P}),   k = 2π/λ.
//
// The factor of the real part is left in im, and that of the imaginary part in re.
func (e *opticalWorkspace) weightFields() {
	for v, f := range e.fields {
		gain := e.fractions[v] * float32(4*math.Pi/e.wavelengthNM[v])
		linalg.Scale(f.re, -gain, f.re)
		linalg.Scale(f.im, gain, f.im)
	}
}

// differentiate stores in each row of dst the derivative of the current star's stamp by one term.
// The jitter is too small to change those by the Zernike terms. It overwrites the intermediate images.
func (e *opticalWorkspace) differentiate(dst forward.Matrix, nx int, r response, slopes *responseSlopes) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	stamp := func(t int) forward.Matrix { return linalg.AsMat(dst.Row(t), dst.Cols/nx, nx) }
	byInstrument := e.differentiateResponse(w, r, slopes)
	for t := range instrumentTerms {
		e.sampler.Apply(stamp(t), e.grid.Matrix(byInstrument.Row(t)))
	}
	e.weightFields()
	pupil, field := newComplexImage(w, e.side), newComplexImage(w, e.grid.Size)
	for t := instrumentTerms; t < dst.Rows; t++ {
		e.intensity.Zero()
		for v, dft := range e.dftMatrices {
			pupil.setProduct(e.pupils[v], e.chip.zernikes.Row(t-instrumentTerms))
			propagate(field, pupil, dft)
			linalg.ProdAdd(e.intensity.Data, e.fields[v].im, field.re)
			linalg.ProdAdd(e.intensity.Data, e.fields[v].re, field.im)
		}
		e.applyResponse(response{operator: r.operator})
		e.sampler.Apply(stamp(t), e.coefficients)
	}
}

// computeGradient stores the product of a stamp with each row of differentiate, by
// the adjoint method, for the cost of about one row. It overwrites the intermediate images.
func (e *opticalWorkspace) computeGradient(dst []float32, stamp forward.Matrix, r response, slopes *responseSlopes) {
	w := linalg.AcquireWorkspace()
	defer w.Release()
	coefficients, image := w.Mat[float32](e.grid.Size, e.grid.Size), w.Mat[float32](1, e.grid.Len())
	e.sampler.Adjoint(coefficients, stamp)
	linalg.MulTB(asRow(dst[:instrumentTerms]), asRow(coefficients.Data), e.differentiateResponse(w, r, slopes))
	image.Zero()
	r.operator.AddAdjoint(asRow(coefficients.Data), forward.Matrix{}, image)
	e.weightFields()
	pupil, byCell := newComplexImage(w, e.side), w.Mat[float32](1, e.side*e.side)
	byCell.Zero()
	for v, f := range e.fields {
		f.setProduct(f, image.Data)
		backPropagate(pupil, complexImage{re: f.im, im: f.re}, e.dftMatrices[v], e.transposes[v])
		linalg.ProdAdd(byCell.Data, pupil.re, e.pupils[v].re)
		linalg.ProdAdd(byCell.Data, pupil.im, e.pupils[v].im)
	}
	linalg.MulTB(asRow(dst[instrumentTerms:]), byCell, e.chip.zernikes.View(0, 0, len(dst)-instrumentTerms, byCell.Cols))
}
