package export

import (
	"cmp"
	"math"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
)

// WritePSFEx writes a table PSF_DATA for each source, and returns the maximum error of their polynomials.
func WritePSFEx(w *fits.Writer, sources []*Source, settings Settings) (maxError float64, err error) {
	for i, s := range sources {
		chipError, err := writePSFExChip(w, s, i+1, settings)
		if err != nil {
			return 0, err
		}
		maxError = max(maxError, chipError)
	}
	return maxError, w.Err()
}

// fitPSFEx returns a source's polynomial in PSFEx's variables, with the planes rounded as the file stores them.
func fitPSFEx(s *Source, settings *Settings) (p *polynomial, maxError float64, err error) {
	p = &polynomial{source: s, degree: 2, zero: s.interpolate(Point{0.5, 0.5}), scale: Point{s.Max[0] - s.Min[0], s.Max[1] - s.Min[1], 1}}
	if s.Draw == nil {
		settings.Size, settings.Oversample = cmp.Or(settings.Size, tuning.coreSize), cmp.Or(settings.Oversample, 1)
		p.planes = linalg.NewMat[float64](len(listTerms(p.degree, 0)), settings.Size*settings.Size)
		return p, 0, nil
	}
	if settings.Oversample == 0 { // Integers put the detector's pixels on samples, where Lanczos-3 is exact.
		settings.Oversample, err = chooseOversample(s, []float64{1, 2, 3, 6}, 3, tuning.psfexSamplingError)
		if err != nil {
			return nil, 0, err
		}
	}
	settings.Size = cmp.Or(settings.Size, computeOddSize(s.CoverPx, settings.Oversample))
	p.draw = func(dst []float32, points []Point, size int) error {
		return s.Draw(dst, points, Sampling{size, settings.Oversample, 0})
	}
	if err := p.chooseDegrees(settings.Size, tuning.psfexMaxDegree, cmp.Or(settings.Tolerance, tuning.psfexTolerance)); err != nil {
		return nil, 0, err
	}
	terms := listTerms(p.degree, 0)
	for t, term := range terms { // PSFEx has y in the outer loop
		terms[t] = exponents{term[1], term[0]}
	}
	if err := p.fit(terms, settings.Size); err != nil {
		return nil, 0, err
	}
	linalg.Convert(p.planes.Data, linalg.ToFloat32(p.planes).Data)
	maxError, err = p.measureError(settings.Size)
	return p, maxError, err
}

func writePSFExChip(w *fits.Writer, s *Source, number int, settings Settings) (maxError float64, err error) {
	p, maxError, err := fitPSFEx(s, &settings)
	if err != nil {
		return 0, err
	}
	usedCount, chiSquared := summariseStars(s)
	var h fits.Header
	h.Add("EXTVER", number, "")
	h.Add("LOADED", len(s.Stars), "number of stars given")
	h.Add("ACCEPTED", usedCount, "number of stars used")
	h.Add("CHI2", chiSquared, "their mean chi-square per pixel")
	h.Add("POLNAXIS", 2, "number of variables")
	for axis, name := range []string{"X_IMAGE", "Y_IMAGE"} {
		h.Add(fits.Nth("POLGRP", axis+1), 1, "its group")
		h.Add(fits.Nth("POLNAME", axis+1), name, "its name")
		h.Add(fits.Nth("POLZERO", axis+1), p.zero[axis], "its offset")
		h.Add(fits.Nth("POLSCAL", axis+1), p.scale[axis], "its scale")
	}
	h.Add("POLNGRP", 1, "number of groups")
	h.Add("POLDEG1", p.degree, "degree of the polynomial")
	h.Add("PSF_FWHM", s.FWHMPx, "[pixel] width of the PSF")
	h.Add("PSF_SAMP", 1/settings.Oversample, "[pixel] spacing of the samples")
	h.Add("PSFNAXIS", 3, "number of axes of PSF_MASK")
	shape := []int{settings.Size, settings.Size, p.planes.Rows}
	for axis, n := range shape {
		h.Add(fits.Nth("PSFAXIS", axis+1), n, "its size along this one")
	}
	h.Add("CHIP", s.Chip.ID, "the chip")
	h.Add("POLERR", maxError, "worst relative difference from the lrca model")
	h.AddComment("The pixel response is included: in GalSim, use method='no_pixel'.")
	// PSFEx's samples are fluxes per pixel, not per sample.
	mask := linalg.ToFloat32(p.planes).Data
	linalg.Scale(mask, float32(settings.Oversample*settings.Oversample), mask)
	w.Table("PSF_DATA", h, fits.Numbers("PSF_MASK", mask, shape...))
	return maxError, nil
}

// summariseStars returns the number of a source's stars that were used, and their mean χ² per pixel.
func summariseStars(s *Source) (usedCount int, chiSquared float64) {
	for _, record := range s.Stars {
		if record.Status == model.StatusUsed && !math.IsNaN(record.ChiSquared) {
			usedCount++
			chiSquared += (record.ChiSquared - chiSquared) / float64(usedCount)
		}
	}
	return usedCount, chiSquared
}
