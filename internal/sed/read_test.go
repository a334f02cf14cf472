package sed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/fits"
	"gonum.org/v1/gonum/floats"
)

func TestReadBandsSelectsColumnAndUnit(t *testing.T) {
	const bands = "wavelength(nm) g r\n400 1 0\n500 1 0\n500 0 1\n700 0 1\n"
	const nearInfrared = "8000 1\n10000 1\n" // 0.9 µm in ångströms, 9 µm in nm
	for _, c := range []struct {
		text, selector, unit string
		spectraNM            [2]float64
		wantNM               float64 // the mean wavelength of the throughput
		wantError            string
	}{
		{text: bands, selector: "[r]", wantNM: 600},
		{text: bands, selector: "[2]", wantNM: 450},
		{text: bands, wantError: "name the column"},
		{text: bands, selector: "[z]", wantError: "no column of values z"},
		{text: bands, selector: "[r]", unit: "um", wantError: "contradicts"},
		{text: "400 1 0\n500 1 0\n", wantNM: 450},
		{text: "wave filter total\n400 0 1\n500 1 1\n", wantNM: 450},
		{text: "320 99.99\n500 99.99\n500 0.6\n700 0.6\n700 99.99\n1100 99.99\n", wantNM: 600},
		{text: "400 99.99\n500 99.99\n500 80\n500 0\n900 0\n", wantNM: 450},
		{text: nearInfrared, wantError: "ambiguous"},
		{text: nearInfrared, spectraNM: [2]float64{115, 2500}, wantNM: 900},
		{text: nearInfrared, spectraNM: [2]float64{115, 30000}, wantError: "ambiguous"},
		{text: "# \"lambda\" is in Angstroms\n" + nearInfrared, wantNM: 900},
		{text: "# WAVELENGTH_UNIT\tnm\nWAVELENGTH THROUGHPUT\n" + nearInfrared, wantNM: 9000},
		{text: "# lambda in nm\n# wavelength in AA\n" + nearInfrared, wantError: "ambiguous"},
	} {
		got, err := ReadBands([]string{write(t, t.TempDir(), "band.dat", c.text) + c.selector}, c.unit, c.spectraNM)
		if c.wantError != "" || err != nil {
			if c.wantError == "" || !strings.Contains(fmt.Sprint(err), c.wantError) {
				t.Errorf("%+v: got the error %v", c, err)
			}
			continue
		}
		fractions := must(got[0].BinSpectrum(Curve{[]float64{100, 30000}, []float64{1, 1}}))
		near(t, c.text, meanNM(got[0].NodesNM, fractions), c.wantNM, 1e-4*c.wantNM)
	}
}

func TestReadBandsUnitServesOnlyCurvesThatStateNone(t *testing.T) {
	bands := must(ReadBands([]string{"550:900", write(t, t.TempDir(), "z.dat", "8000 1\n10000 1")}, "angstrom", [2]float64{}))
	if bands[0].MinNM() != 550 || bands[1].MinNM() != 800 {
		t.Errorf("the bands start at %g and %g nm, want 550 and 800", bands[0].MinNM(), bands[1].MinNM())
	}
}

func TestReadBandsNeedsNameOfOneOfSeveralTables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bands.fits")
	err := fits.WriteFile(path, func(w *fits.Writer) error {
		for i, name := range []string{"G", "R"} {
			w.Table(name, nil, fits.Numbers("wavelength", []int32{int32(400 + 150*i), 700}), fits.Numbers("throughput", []float32{1, 1}))
		}
		return nil
	})
	if _, errRead := ReadBands([]string{path}, "", [2]float64{}); err != nil || !strings.Contains(fmt.Sprint(errRead), "name the table") {
		t.Errorf("got %v, %v; want a request for the table's name", err, errRead)
	}
	if got := flat(path + "[r]").MinNM(); got != 550 {
		t.Errorf("table R starts at %g nm, want 550", got)
	}
}

func TestReadBandsCorpusUnitsInComments(t *testing.T) {
	corpus := os.Getenv("LRCA_CORPUS")
	if corpus == "" {
		t.Skip("LRCA_CORPUS is not set")
	}
	for name, wantNM := range map[string]float64{"hst_wfpc2_f555w.csv": 545, "decam_z.par": 920, "NISP_Y_throughput.dat": 1080} {
		band := flat(filepath.Join(corpus, "real/sed", name))
		near(t, name, floats.Dot(band.weights, band.centroidsNM)/floats.Sum(band.weights), wantNM, 15)
	}
}
