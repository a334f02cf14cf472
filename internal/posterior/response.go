package posterior

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/polar"
)

// Statistics sums the stars on rings about their centres, as if each had unit flux.
type Statistics struct {
	Gram linalg.Mat[float64] // the weighted mean over the stars of the products of all basis functions
	// ColourProducts is the weighted mean of each basis function times the second colour's factor, or nil if there is only one colour.
	ColourProducts []float64
	RingPx         float64   // the spacing of the rings, which start at 0
	Weight         []float64 // the inverse variance of each ring
	// Colours holds spectra at WavelengthNM: the stars' mean, then uncorrelated
	// departures from it of one standard deviation.
	WavelengthNM []float64
	Colours      linalg.Mat[float64]
	// Residual is the weighted sum of star − model on each ring, for each colour.
	Residual      linalg.Mat[float64]
	Cutoff        float64 // the highest frequency that the fit sees, in cycles per pixel
	NuisanceModes []NuisanceMode
}

// NuisanceMode is a mode of the PSF of which a per-star parameter absorbs a fraction.
// The mode has the given order, and is a derivative of the round mean: the flux
// is (0, 0), the centre (1, 1), the size (0, 2) and the ellipticity (2, 2). The
// sky, which is flat, is (0, −1).
type NuisanceMode struct {
	Order, Derivative int
	Fraction          float64
}

// hankel takes spectra to the weighted rings of the Statistics.
type hankel struct {
	*Statistics
	frequencies []float64
	orders      []matrix // frequency × ring
}

// newHankel covers the inner rings, for images that reach about as far. It is allocated in w.
func newHankel(w *linalg.Workspace, s *Statistics, degree, rings, threads int) *hankel {
	n := 8 * int(math.Ceil((3*s.Cutoff*s.RingPx*float64(rings)+10)/8))
	h := &hankel{Statistics: s, frequencies: make([]float64, n), orders: make([]matrix, degree+1)}
	widths, rootWeights, table := make([]float64, n), make([]float64, rings), w.Mat[float64](degree+1, n*rings)
	quad.Legendre{}.FixedLocations(h.frequencies, widths, 0, s.Cutoff)
	linalg.Sqrt(rootWeights, s.Weight[:rings])
	for m := range h.orders {
		h.orders[m] = linalg.AsMat(table.Row(m), n, rings)
	}
	parallel.For(threads, n, func(_, i int) {
		scratch := linalg.AcquireWorkspace()
		defer scratch.Release()
		z, scales, bessel := scratch.Slice[float64](rings), scratch.Slice[float64](rings), scratch.Mat[float64](degree+1, rings)
		for ring := range z {
			z[ring] = 2 * math.Pi * h.frequencies[i] * s.RingPx * max(float64(ring), 1e-3)
		}
		polar.Bessel(bessel, z)
		linalg.Scale(bessel.Row(0), math.Sqrt2, bessel.Row(0)) // the mean of cos² mθ is ½ but for m = 0
		linalg.Scale(scales, 2*math.Sqrt2*h.frequencies[i]*widths[i], rootWeights)
		linalg.ScaleColumns(table.View(0, i*rings, degree+1, rings), bessel, scales)
	})
	return h
}

// radialResponse maps polar coefficients to the weighted rings, for one instrument.
type radialResponse struct {
	*hankel
	planes          int
	gridFrequencies []float64 // for each (wavelength, frequency), the latter in units of the model grid's Nyquist
	mix             matrix    // (colour, plane) × wavelength
	transfer        []float64 // the detector's root mean square over angle, for each (wavelength, frequency)
}

func (h *hankel) newRadialResponse(in forward.Instrument, planes int) *radialResponse {
	v := &radialResponse{hankel: h, planes: planes, mix: linalg.NewMat[float64](h.Colours.Rows*planes, len(h.WavelengthNM))}
	blend, n := in.PlaneWeights(h.WavelengthNM, planes), len(h.frequencies)
	v.gridFrequencies = make([]float64, len(h.WavelengthNM)*n)
	for node, nm := range h.WavelengthNM {
		linalg.Scale(v.gridFrequencies[node*n:][:n], 1/in.Grid.Cutoff(nm), h.frequencies)
		for row := range v.mix.Rows {
			v.mix.Set(row, node, h.Colours.At(row/planes, node)*blend.At(node, row%planes))
		}
	}
	// Two directions in an octant average the harmonics below 16.
	sinA, cosA := math.Sincos(math.Pi / 16)
	sinB, cosB := math.Sincos(3 * math.Pi / 16)
	for _, f := range h.frequencies {
		v.transfer = append(v.transfer, math.Hypot(in.Detector.Response(f*cosA, f*sinA), in.Detector.Response(f*sinB, f*cosB))/math.Sqrt2)
	}
	v.transfer = slices.Repeat(v.transfer, len(h.WavelengthNM))
	return v
}

// computeSpectra returns the detected spectrum of each (colour, plane, ring) of order m.
func (v *radialResponse) computeSpectra(w *linalg.Workspace, m, rings int) matrix {
	n := len(v.frequencies)
	mono, spectra := w.Mat[float64](rings, len(v.gridFrequencies)), w.Mat[float64](v.mix.Rows, rings*n)
	polar.Spectra(mono, m, v.gridFrequencies, v.transfer)
	for ring := range rings {
		linalg.Mul(spectra.View(0, ring*n, spectra.Rows, n), v.mix, linalg.AsMat(mono.Row(ring), v.mix.Cols, n))
	}
	return linalg.AsMat(spectra.Data, v.mix.Rows*rings, n)
}

// computeResponse returns, for each colour, the weighted rings of each (plane, ring) of order m.
func (v *radialResponse) computeResponse(w *linalg.Workspace, m, rings int) []matrix {
	all, rows := w.Mul(v.computeSpectra(w, m, rings), v.orders[m]), v.planes*rings
	colours := make([]matrix, v.Colours.Rows)
	for q := range colours {
		colours[q] = all.View(q*rows, 0, rows, all.Cols)
	}
	return colours
}

// newRefractionResponse returns the response to what refraction adds. A shift δ(λ) turns a mode's
// change with wavelength into a change of the mean star at the neighbouring orders,
// of mean square ½k²·|Σ β δ(λ) Φ(λ)|². Counting it at the mode's own order keeps
// the preconditioner from being far too weak.
func (v *radialResponse) newRefractionResponse(in forward.Instrument) *radialResponse {
	stats := *v.Statistics
	stats.Colours = v.Colours.View(0, 0, 1, v.Colours.Cols).Clone()
	dispersion, fractions := make([]float64, len(v.WavelengthNM)), stats.Colours.Data
	for node, nm := range v.WavelengthNM {
		dispersion[node] = in.Grid.Dispersion(nm)
	}
	linalg.AddScalar(dispersion, -linalg.Dot(dispersion, fractions), dispersion)
	linalg.Prod(fractions, fractions, dispersion)
	extra := (&hankel{&stats, v.frequencies, v.orders}).newRadialResponse(in, v.planes)
	linalg.Prod(extra.transfer, extra.transfer, slices.Repeat(v.frequencies, len(v.WavelengthNM)))
	linalg.Scale(extra.transfer, params.refractionWeight*math.Sqrt2*math.Pi*math.Hypot(in.Grid.RefractionPx[0], in.Grid.RefractionPx[1]), extra.transfer)
	return extra
}

// computeRoundSpectrum returns the detected spectrum of the round part of the mean star.
func (v *radialResponse) computeRoundSpectrum(mean polar.Coefficients) []float64 {
	round, spectra := mean.Orders[0], v.computeSpectra(linalg.Heap, 0, mean.Rings(0))
	return linalg.Heap.Mul(round, spectra.View(0, 0, round.Cols, spectra.Cols)).Data
}

// computeNuisanceMode returns the weighted rings of a NuisanceMode.
func (v *radialResponse) computeNuisanceMode(w *linalg.Workspace, m, derivative int, roundSpectrum []float64) matrix {
	spectrum := w.Clone(linalg.AsMat(roundSpectrum, 1, len(roundSpectrum)))
	for range derivative {
		linalg.Prod(spectrum.Data, spectrum.Data, v.frequencies)
		linalg.Scale(spectrum.Data, 2*math.Pi, spectrum.Data)
	}
	mode := w.Mul(spectrum, v.orders[m])
	if derivative < 0 {
		linalg.Sqrt(mode.Data, v.Weight[:mode.Cols])
	}
	return mode
}

// computeCentroidShifts returns how far each (plane, ring) of order 1 moves the centre that is fitted to a response, in units of unitPx.
func (v *radialResponse) computeCentroidShifts(w *linalg.Workspace, response matrix, roundSpectrum []float64, unitPx float64) matrix {
	mode := v.computeNuisanceMode(w, 1, 1, roundSpectrum)
	linalg.Scale(mode.Data, 1/(unitPx*linalg.Dot(mode.Data, mode.Data)), mode.Data)
	return linalg.Heap.MulTB(mode, response)
}

// projectOutNuisance takes from the responses of order m what the stars' own parameters absorb.
func (v *radialResponse) projectOutNuisance(w *linalg.Workspace, responses []matrix, m int, roundSpectrum []float64) {
	ringCount := v.orders[m].Cols
	modes, factors := w.Mat[float64](len(v.NuisanceModes), ringCount), make([]float64, 0, len(v.NuisanceModes))
	for _, f := range v.NuisanceModes {
		if f.Order != m {
			continue
		}
		mode := modes.Row(len(factors))
		copy(mode, v.computeNuisanceMode(w, m, f.Derivative, roundSpectrum).Data)
		for i := range factors { // Gram–Schmidt
			linalg.Axpy(mode, -linalg.Dot(modes.Row(i), mode), modes.Row(i))
		}
		if norm := math.Sqrt(linalg.Dot(mode, mode)); norm > 0 {
			linalg.Scale(mode, 1/norm, mode)
		}
		factors = append(factors, math.Sqrt(1-f.Fraction)-1)
	}
	if len(factors) == 0 {
		return
	}
	modes = modes.View(0, 0, len(factors), ringCount)
	scaled := w.Mat[float64](modes.Rows, ringCount)
	linalg.ScaleRows(scaled, modes, factors)
	for _, response := range responses {
		linalg.MulAdd(response, w.MulTB(response, modes), scaled)
	}
}
