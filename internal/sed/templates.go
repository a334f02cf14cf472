package sed

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ErrNoTemplate marks a spectral type that the templates do not reach.
var ErrNoTemplate = errors.New("no template for the spectral type")

// Templates is a directory of spectra, each read when first needed. It is for one goroutine and one band.
type Templates struct {
	units Units
	files []*template
}

type template struct {
	path, name string
	spectralType
	fractions []float32
}

// spectralType is a position in the Morgan–Keenan system.
type spectralType struct {
	subtypes   float64 // from O0; NaN for another name
	luminosity string
}

var (
	templateName = regexp.MustCompile(`^([^.].*?)\.(?:fits?|dat|txt|sed|spec|e?csv|ascii|tbl|vot|xml|parquet)(?:\.gz)?$`)
	// Pickles's files begin with uk. They spell M2.5 as m2p5, M10 as m10, and the range B5 to B7 as b57.
	typeName = regexp.MustCompile(`^(?:uk)?([obafgkmlt])(10|\d(?:[.p]\d+)?)(?:[-/]?(\d))?(iv|v|i{1,3})?`)
)

func foldType(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "")) }

func parseType(name string) spectralType {
	match := typeName.FindStringSubmatch(name[strings.LastIndexByte(name, '_')+1:])
	if match == nil {
		return spectralType{subtypes: math.NaN()}
	}
	from, _ := strconv.ParseFloat(strings.Replace(match[2], "p", ".", 1), 64)
	to, _ := strconv.ParseFloat(match[3], 64)
	return spectralType{10*float64(strings.Index("obafgkmlt", match[1])) + (from+max(from, to))/2, cmp.Or(match[4], "v")}
}

// OpenTemplates lists a directory of files such as g5v.fits.
func OpenTemplates(directory string, units Units) (*Templates, error) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	t := &Templates{units: units}
	for _, entry := range entries {
		match := templateName.FindStringSubmatch(foldType(entry.Name()))
		if match != nil && !entry.IsDir() && match[1] != "readme" {
			t.files = append(t.files, &template{filepath.Join(directory, entry.Name()), match[1], parseType(match[1]), nil})
		}
	}
	if len(t.files) == 0 {
		return nil, fmt.Errorf("%s: has no templates; give a directory of spectra named like g5v.fits or g5v.dat", directory)
	}
	return t, nil
}

// ReadRangeNM returns the range of the first template, as the function ReadRangeNM does.
func (t *Templates) ReadRangeNM() [2]float64 { return ReadRangeNM(t.files[0].path, t.units) }

func (t *Templates) each(band *Band, visit func(photons Curve) error) error {
	for _, file := range t.files {
		photons, err := readSpectrum(file.path, t.units, band)
		if err != nil {
			return err
		}
		if err := visit(photons); err != nil {
			return fmt.Errorf("%s: %w", file.path, err)
		}
	}
	return nil
}

func (t *Templates) readSED(band *Band, file *template) (_ []float32, err error) {
	if file.fractions == nil {
		file.fractions, err = band.ReadSED(file.path, t.units)
	}
	return file.fractions, err
}

// ComputeSED returns the SED of the template with this name. Failing that it blends
// the two nearest spectral types, of the same luminosity class if they are near.
func (t *Templates) ComputeSED(band *Band, name string) ([]float32, error) {
	name = foldType(name)
	if i := slices.IndexFunc(t.files, func(file *template) bool { return file.name == name }); i >= 0 {
		return t.readSED(band, t.files[i])
	}
	want := parseType(name)
	earlier, later := t.around(want.subtypes, want.luminosity)
	if earlier == nil {
		earlier, later = t.around(want.subtypes, "")
	}
	if earlier == nil {
		return nil, fmt.Errorf("%w %.20s", ErrNoTemplate, strings.ToUpper(name))
	}
	a, err := t.readSED(band, earlier)
	if err != nil || earlier.subtypes == later.subtypes {
		return a, err
	}
	b, err := t.readSED(band, later)
	if err != nil {
		return nil, err
	}
	return blend(a, b, (want.subtypes-earlier.subtypes)/(later.subtypes-earlier.subtypes)), nil
}

// around returns the nearest templates on each side of a type, within a class
// of it. If one side has none, the other serves for both, within two subtypes.
func (t *Templates) around(subtypes float64, luminosity string) (earlier, later *template) {
	const reach, endReach = 10, 2
	for _, file := range t.files {
		if !(math.Abs(file.subtypes-subtypes) <= reach) || luminosity != "" && file.luminosity != luminosity {
			continue
		}
		if file.subtypes <= subtypes && (earlier == nil || file.subtypes > earlier.subtypes) {
			earlier = file
		}
		if file.subtypes >= subtypes && (later == nil || file.subtypes < later.subtypes) {
			later = file
		}
	}
	if earlier != nil && later != nil {
		return earlier, later
	}
	if only := cmp.Or(earlier, later); only != nil && math.Abs(only.subtypes-subtypes) <= endReach {
		return only, only
	}
	return nil, nil
}
