package sed

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func flat(name string) *Band { return must(ReadBands([]string{name}, "", [2]float64{}))[0] }

func meanNM(nodes []float64, fractions []float32) (mean float64) {
	for v, fraction := range fractions {
		mean += nodes[v] * float64(fraction)
	}
	return mean
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func write(t testing.TB, directory, name, text string) string {
	path := filepath.Join(directory, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A spectrum that is flat in each convention has photons ∝ λᵖ, whose mean is known.
func TestConventions(t *testing.T) {
	band := flat("500:900")
	mean := func(p float64) float64 {
		if p == -1 {
			return 400 / math.Log(1.8)
		}
		return (p + 1) / (p + 2) * (math.Pow(900, p+2) - math.Pow(500, p+2)) / (math.Pow(900, p+1) - math.Pow(500, p+1))
	}
	for _, c := range []struct {
		text  string
		units Units
		power float64
	}{
		{"400 1\n1000 1", Units{Flux: "photons"}, 0},
		{"4000 1\n10000 1", Units{Flux: "flambda"}, 1},
		{"1.0 1\n0.4 1", Units{Flux: "fnu"}, -1},
		{"100 1\n20000 1", Units{"angstrom", "fnu"}, -1},
		{"# Wavelength(nm) Flux(erg/s/cm^2/nm)\n100 1\n20000 1", Units{}, 1},
		{"err,fnu,wavelength_angstrom\n0,1,100\n0,1,20000", Units{}, -1},
		{"wave [um];flux [mJy]\n0,4;1\n1;1", Units{}, -1},
		{"# %ECSV 1.0\n# ---\n# datatype:\n# - {name: w, unit: nm}\n# - {name: f, unit: erg / (Angstrom s cm2)}\nw f\n100 1\n20000 1", Units{}, 1},
		{"# Wavelengths are in Angstroms; flux in Jy.\n100 1\n20000 1", Units{}, -1},
		{"# flux in Jy\n400 1\n1000 1", Units{Flux: "flambda"}, 1},
		{"wavelength,star_err,star\n400,5,1\n1000,0,1", Units{Flux: "photons"}, 0},
	} {
		fractions, err := band.ReadSED(write(t, t.TempDir(), "s.dat", c.text), c.units)
		if err != nil {
			t.Fatalf("%q: %v", c.text, err)
		}
		near(t, c.text, meanNM(band.NodesNM, fractions), mean(c.power), 2e-3)
	}
}

func TestReadInvalidCurvesFail(t *testing.T) {
	for _, c := range []struct{ text, flux, want string }{
		{"400 1\n1000 1", "", "pass SEDOptions.FluxUnit flambda, fnu or photons"},
		{"400 1\n1000 1", "joules", `SEDOptions.FluxUnit is "joules"`},
		{"100 1\n20000 1", "fnu", "pass SEDOptions.SEDUnit"},
		{"400 1\n800 1", "fnu", "extend it from 500 to 900 nm"},
		{"20 1\n30 1", "fnu", "misses the band"},
		{"400 0\n1000 0", "fnu", "empty"},
		{"400 1\n1000 -1", "fnu", "negative"},
		{"400 1\n800 1\n700 1\n1000 1", "fnu", "out of order"},
		{"wavelength flux(Jy)\n400 1\n1000 1", "flambda", "Jy, which contradicts SEDOptions.FluxUnit=flambda"},
		{"# Central wavelength: 550 nm\n100 1\n20000 1", "fnu", "ambiguous"},
		{"wavelength g5v k0v\n400 1 1\n1000 1 2", "fnu", "name the column"},
		{"wavelength(Hz) flux\n400 1\n1000 1", "fnu", "Hz"},
	} {
		_, err := flat("500:900").ReadSED(write(t, t.TempDir(), "s.dat", c.text), Units{Flux: c.flux})
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "s.dat") {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestBinningKeepsTheMeanWavelength(t *testing.T) {
	band := flat("500:900")
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.Float64Range(501, 899).Draw(t, "line")
		fractions := must(band.BinSpectrum(Curve{[]float64{400, line - 0.01, line, line + 0.01, 1000}, []float64{0, 0, 1, 0, 0}}))
		grid, fine := lattice(500, 900, 1e-3), make([]float32, len(lattice(500, 900, 1e-3)))
		at := rapid.IntRange(0, len(grid)-1).Draw(t, "at")
		fine[at] = 1
		binner := NewBinner(grid)
		if !(math.Abs(meanNM(band.NodesNM, fractions)-line) <= 1e-3) || !(math.Abs(meanNM(binner.NodesNM, binner.Bin(fine))-grid[at]) <= 1e-3) {
			t.Fatal("the mean moved")
		}
	})
}

func planck(kelvin float64) Curve {
	return tabulate(300, 1100, func(nm float64) float64 { return math.Pow(nm, -4) / (math.Exp(1.4388e7/(nm*kelvin)) - 1) })
}

func TestTemperaturesAndColours(t *testing.T) {
	band := must(NewBand(Curve{[]float64{400, 540, 550, 900, 1000}, []float64{0, 0.01, 0.8, 0.5, 0}}))
	colours := must(NewColours(band, [2]*Band{flat("449.99:450.01"), flat("799.99:800.01")}, "AB", nil))
	for _, kelvin := range []float64{2800, 5800, 30000} {
		want := meanNM(band.NodesNM, must(band.BinSpectrum(planck(kelvin))))
		near(t, "the mean of a black body", meanNM(band.NodesNM, must(band.Blackbody(kelvin))), want, 0.05)
		fnu := func(nm float64) float64 { return math.Pow(nm, -3) / math.Expm1(1.4388e7/(nm*kelvin)) }
		near(t, "the mean of its colour", meanNM(band.NodesNM, must(colours.ComputeSED(-2.5*math.Log10(fnu(450)/fnu(800))))), want, 0.05)
	}
	if _, err := colours.ComputeSED(99); err == nil {
		t.Error("the colour 99 has an SED")
	}
}

func TestSpectralTypes(t *testing.T) {
	band, directory := flat("500:900"), t.TempDir()
	// Photons rise linearly to the given value from 1, so the mean is known.
	for name, red := range map[string]float64{"G0V.dat": 1, "k0v.dat": 3, "ukk0iii.dat": 7, "sbc.sed": 0, "ukm10iii.dat": 9, "ukm1iii.dat": 5, "ukm2p5v.dat": 6, "ukm2v.dat": 4, "ukb57v.dat": 2} {
		write(t, directory, name, fmt.Sprintf("500 1\n900 %g", red))
	}
	write(t, directory, "README.txt", "Four spectra.")
	mean := func(red float64) float64 { return 500 + 400*(1+2*red)/(3+3*red) }
	templates := must(OpenTemplates(directory, Units{Flux: "photons"}))
	for name, want := range map[string]float64{"g0 V": mean(1), "G2.5": 0.75*mean(1) + 0.25*mean(3), "G9III": mean(7), "Sbc": mean(0),
		"M1III": mean(5), "M10III": mean(9), "M2V": mean(4), "M2.5V": mean(6), "B6V": mean(2),
	} {
		near(t, name, meanNM(band.NodesNM, must(templates.ComputeSED(band, name))), want, 1e-3)
	}
	if _, err := templates.ComputeSED(band, "T5V"); !errors.Is(err, ErrNoTemplate) {
		t.Error(err)
	}
}

func TestCorpusCurves(t *testing.T) {
	corpus := os.Getenv("LRCA_CORPUS")
	if corpus == "" {
		t.Skip("LRCA_CORPUS is not set")
	}
	for name, want := range map[string][4]float64{ // rows, the first row, the last wavelength
		"Euclid_VIS.vis.dat": {551, 4369.19, 0.00056679011507854, 9865.96}, "NISP_Y_throughput.dat": {341, 905, 7.5113e-08, 1245},
		"ACS_wfc_F814W.dat": {329, 400, 0, 1060}, "CWW_Sbc_ext.sed": {480, 91, 0.77622, 22050},
		"vega.txt": {3192, 89.945099, 3.983435e-15, 2200.8}, "calspec_grw70d5824.fits": {3991, 1140.56, 1.4641e-12, 24976.7},
		"synphot_acs_hrc_f555w.fits": {10000, 3480, 0, 10500}, "pickles/o5v.fits": {1895, 1150, 12.3542, 10620},
		"pickles/a0v.fits": {1895, 1150, 0.181751, 10620}, "pickles/g5v.fits": {1895, 1150, 0.003386, 10620},
	} {
		p := must(readPoints(filepath.Join(corpus, "real/sed", name), append(throughputNames, fluxNames...)))
		for i, got := range []float64{float64(len(p.Values)), p.Wavelengths[0], p.Values[0], p.Wavelengths[len(p.Values)-1]} {
			near(t, name, got, want[i], 1e-5*want[i])
		}
	}
}

func FuzzCurves(f *testing.F) {
	f.Add("# wavelength(nm) flam\n400 1\n600 2\n600 0\n1000 1\n")
	f.Add("# lambda is in Angstroms\n# flux (Jy)\nwave,g,g_err\n4000,99.99,0\n6000,0.5,0\n10000,1,0\n")
	directory, fixed := f.TempDir(), flat("500:900")
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, directory, "curve.dat", text)
		fractions, err := fixed.ReadSED(path, Units{Flux: "fnu"})
		if bands, bandErr := ReadBands([]string{path}, "", [2]float64{300, 1100}); err != nil && bandErr == nil {
			fractions, err = bands[0].Blackbody(5000)
		}
		total := 0.0
		for _, fraction := range fractions {
			total += math.Abs(float64(fraction))
		}
		if err == nil {
			near(t, "the sum of fractions", total, 1, 1e-4)
		}
	})
}
