package fits

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func openReal(t *testing.T, name string) *File {
	corpus := os.Getenv("LRCA_CORPUS")
	if corpus == "" {
		t.Skip("LRCA_CORPUS is not set")
	}
	file, err := Open(filepath.Join(corpus, "real", name))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(file.Close)
	return file
}

// expectValues compares the sum and the maximum of the unmasked values, the
// count of the others, and then one value, with what astropy reads.
func expectValues(t *testing.T, name string, values []float64, one float64, want [4]float64) {
	got := [4]float64{3: one}
	for _, value := range values {
		if value < -1e29 {
			got[2]++
		} else {
			got[0], got[1] = got[0]+value, max(got[1], value)
		}
	}
	if !slices.EqualFunc(got[:], want[:], func(a, b float64) bool { return math.Abs(a-b) <= 2e-6*math.Abs(b) }) {
		t.Errorf("%s: got %v, want %v", name, got, want)
	}
}

func TestRealImages(t *testing.T) {
	m13 := [4]float64{13293397, 3618, 0, 114}
	for name, want := range map[string][4]float64{
		"images/decam_rice_ooi.fits": {20527075, 13554.07, 0, 165.3748}, "images/decam_rice_oow.fits": {1941.7805, 0.02252092, 0, 0.02018715},
		"images/decam_rice_ood.fits": {}, "images/90prime_rice_ooi.fits": {158653.14, 152.0287, 0, 11.56081},
		"images/m13.fits": m13, "images/m13_rice.fits": m13, "images/m13_gzip.fits": m13,
		"images/stis_raw_uint16.fits": {4115095, 1515, 0, 1509}, "images/scale.fits": {223202.77, 2726.615, 0, 509.415},
		"images/tpv.fits.gz": {7.3915429e+08, 63921.95, 0, 2713.057}, "optics/euclid_pupil_plane.fits.gz": {2888076, 1, 0, 0},
	} {
		hdu := openReal(t, name).OfKind(ImageHDU)[0]
		pixels, err := ReadImage[float64](hdu)
		if err != nil {
			t.Fatal(err)
		}
		expectValues(t, name, pixels, pixels[hdu.Shape[0]+2], want)
	}
	if err := openReal(t, "images/m13_hcomp.fits").HDUs[1].CheckImage(); err == nil || !strings.Contains(err.Error(), "funpack") {
		t.Error(err)
	}
}

func TestRealTables(t *testing.T) {
	for _, c := range []struct {
		name, table, stamps, first string
		want                       [4]float64
	}{
		{"ldac/decam_psfcat.fits", "LDAC_OBJECTS", "VIGNET", "XWIN_IMAGE", [4]float64{1305906, 1416.755, 5418, 1188.0822}},
		{"ldac/90prime_se.fits", "LDAC_OBJECTS", "VIGNET", "X_IMAGE", [4]float64{3451.4389, 140.9775, 1601, 42.2095}},
		{"ldac/decam_novignet.fits", "LDAC_OBJECTS", "VIGNET", "X_IMAGE", [4]float64{3: 1442.4364}},
		{"psfex/des_00154912_12.psf", "PSF_DATA", "PSF_MASK", "", [4]float64{1.1566601, 0.04826128}},
	} {
		table, err := openReal(t, c.name).Table(c.table)
		if err != nil {
			t.Fatal(err)
		}
		stamps, _ := ReadColumn[float64](table, c.stamps)
		first, _ := ReadColumn[float64](table, c.first)
		expectValues(t, c.name, stamps, append(first, 0)[0], c.want)
	}
}
