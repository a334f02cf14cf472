package export

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/wcs"
)

var (
	identifierPattern = regexp.MustCompile(`^[A-Za-z_]\w{0,63}$`)
	// Piff has these as properties of a star or as parameters of draw.
	piffReservedNames = []string{"x", "y", "u", "v", "ra", "dec", "chipnum", "flux", "center", "offset", "stamp_size", "image", "logger", "self"}
)

// WritePiff writes the sources as a file for piff.read, and returns the maximum error of their polynomials. Each
// is a PixelGrid on the sky, interpolated by a BasisPolynomial in x, y and, unless it is empty, the property colourName.
func WritePiff(w *fits.Writer, sources []*Source, colourName string, settings Settings) (maxError float64, err error) {
	keys := []string{"x", "y"}
	if colourName != "" {
		if !identifierPattern.MatchString(colourName) || slices.Contains(piffReservedNames, colourName) {
			return 0, fmt.Errorf("the colour's name %q cannot be a keyword of Piff's draw; give one such as GI_COLOR", colourName)
		}
		keys = append(keys, colourName)
	}
	chipIDs := make([]int64, len(sources))
	for i, s := range sources {
		chipIDs[i] = int64(s.Chip.ID)
	}
	if len(sources) > 1 {
		w.Table("psf", nil, newTextField("type", "SingleChip"), newIntField("single_psf", 0))
		w.Table("psf_chipnums", nil, fits.Numbers("chipnums", chipIDs))
	}
	for _, s := range sources {
		name := "psf"
		if len(sources) > 1 {
			name = fmt.Sprintf("psf_%d", s.Chip.ID)
		}
		chipError, err := writePiffChip(w, name, s, keys, settings)
		if err != nil {
			return 0, err
		}
		maxError = max(maxError, chipError)
	}
	writePiffWCS(w, sources, chipIDs) // the table psf comes first, and identifies the format
	return maxError, w.Err()
}

func writePiffChip(w *fits.Writer, name string, s *Source, keys []string, settings Settings) (maxError float64, err error) {
	if settings.Oversample == 0 {
		settings.Oversample, err = chooseOversample(s, []float64{1, 1.25, 1.5, 2, 2.5, 3, 4, 6}, tuning.piffLanczosOrder, tuning.piffSamplingError)
		if err != nil {
			return 0, err
		}
	}
	size, step := cmp.Or(settings.Size, computeOddSize(s.ExtentPx+2, settings.Oversample)), getPixelScale(s)/settings.Oversample
	p := &polynomial{source: s, scale: Point{1, 1, 1}, draw: func(dst []float32, points []Point, size int) error {
		return drawOnSky(dst, s, points, size, step, settings.Threads)
	}}
	if err := p.chooseDegrees(size, limitRawDegree(s), cmp.Or(settings.Tolerance, tuning.piffTolerance)); err != nil {
		return 0, err
	}
	if err := p.fit(listTerms(p.degree, p.colourDegree), size); err != nil {
		return 0, err
	}
	if maxError, err = p.measureError(size); err != nil {
		return 0, err
	}
	var header fits.Header
	header.Add("POLERR", maxError, "worst relative difference from the lrca model")
	if p.colourDegree > 0 {
		header.Add("COLMIN", s.Min[2], "minimum colour that the polynomial spans")
		header.Add("COLMAX", s.Max[2], "maximum colour")
	}
	usedCount, chiSquared := summariseStars(s)
	pixelCount := usedCount * int(4*s.CoverPx*s.CoverPx)
	w.Table(name, header, newTextField("type", "Simple"), newIntField("model", 0), newIntField("interp", 0), newIntField("outliers", 0))
	w.Table(name+"_chisq", nil, fits.Numbers("chisq", []float64{chiSquared * float64(pixelCount)}), newIntField("dof", pixelCount),
		newIntField("nremoved", len(s.Stars)-usedCount))
	// fit_flux keeps Piff from renormalising, so a cropped grid has the fluxes of a drawn stamp.
	w.Table(name+"_model", nil, newTextField("type", "PixelGrid"), fits.Numbers("scale", []float64{step}), newIntField("size", size),
		newIntField("centered", 0), newIntField("fit_flux", 1), newTextField("interp", fmt.Sprintf("Lanczos(%d)", tuning.piffLanczosOrder)))
	orders := []int64{int64(p.degree), int64(p.degree), int64(p.colourDegree)}[:len(keys)]
	w.Table(name+"_interp", nil, newTextField("type", "BasisPolynomial"), fits.Numbers("order", orders, len(keys)), fits.StringArray("keys", keys))
	solution := linalg.NewMat[float64](p.planes.Cols, p.planes.Rows)
	linalg.Transpose(solution, p.planes)
	w.Table(name+"_interp_solution", nil, fits.Numbers("q", solution.Data, solution.Cols, solution.Rows))
	return maxError, nil
}

// getPixelScale returns the side of a pixel at the middle of a source's region, in the unit of its Jacobian.
func getPixelScale(s *Source) float64 {
	centre := s.interpolate(Point{0.5, 0.5})
	return math.Sqrt(math.Abs(wcs.Determinant(s.Jacobian(centre[0], centre[1]))))
}

// limitRawDegree returns the highest degree at which Piff's raw powers keep three digits. The monomials of
// T_n over a range of centre c and half-width h reach about (4|c|/h + 2)ⁿ times its value.
func limitRawDegree(s *Source) int {
	const lostDigits = 13
	growth := 2.0
	for axis := range 2 {
		growth = max(growth, 4*math.Abs(s.Max[axis]+s.Min[axis])/(s.Max[axis]-s.Min[axis])+2)
	}
	return min(max(int(lostDigits/math.Log10(growth)), 2), tuning.piffMaxDegree)
}

func newTextField(name, value string) fits.Field { return fits.Strings(name, []string{value}) }

func newIntField(name string, value int) fits.Field { return fits.Numbers(name, []int64{int64(value)}) }
