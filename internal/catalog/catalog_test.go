package catalog

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func openTable(t *testing.T, content string) *Table {
	t.Helper()
	file, err := Open(writeFile(t, "stars.csv", content), options.Input{})
	if err != nil {
		t.Fatal(err)
	}
	tables, err := FindTables(file, options.Input{})
	if err != nil {
		t.Fatal(err)
	}
	return tables[0]
}

func TestUseProperMotions(t *testing.T) {
	// In ten years the star moves 1″ east and 2″ south, at a declination where cos δ is ½.
	moved, unmoved := wcs.Towards(30+2.0/3600, 60-2.0/3600), wcs.Towards(30, 60)
	for _, c := range []struct {
		content   string
		epoch     float64
		want      wcs.Direction
		wantError string
	}{
		{content: "ra,dec,pmra,pmdec,ref_epoch\n30,60,100,-200,2016", want: moved},
		{content: "ra,dec,pmra,pmdec,epoch\n30,60,100,-200,J2016.0", want: moved},
		{content: "ra,dec,pmra,pmdec,epoch\n30,60,100,-200,57388.5", want: moved},
		{content: "RA_ICRS,DE_ICRS,pmRA (arcsec/yr),pmDE (arcsec/yr)\n30,60,0.1,-0.2", epoch: 2016, want: moved},
		{content: "ra,dec,pmra,pmdec,ref_epoch\n30,60,,,2016", want: unmoved},
		{content: "ra,dec,pmra,pmdec\n30,60,100,-200", wantError: "InputOptions.Epoch"},
		{content: "ra,dec,pmra (deg/yr),pmdec\n30,60,100,-200", epoch: 2016, wantError: "mas/yr"},
	} {
		stars, got := openTable(t, c.content), wcs.Direction{}
		_, err := stars.UseProperMotions(2026, c.epoch)
		if err == nil {
			err = stars.Each(func(row *table.Row) error {
				got = wcs.Towards(stars.readSky(row))
				return nil
			})
		}
		if (err == nil) != (c.wantError == "") || !strings.Contains(fmt.Sprint(err), c.wantError) || !(got.ChordArcsec(c.want) < 1e-3) {
			t.Errorf("%q: %g″ from the expected position, %v", c.content, got.ChordArcsec(c.want), err)
		}
	}
}

func TestFindObservationYear(t *testing.T) {
	for _, card := range []fits.Card{{Key: "MJD-OBS", Value: 61041.0}, {Key: "DATE-OBS", Value: "2026-01-01T03:00:00"}} {
		if got := FindObservationYear(fits.Header{card}); !(math.Abs(got-2026) < 0.003) {
			t.Errorf("%s: got %g, want 2026", card.Key, got)
		}
	}
}

func TestAttachMatchesOnlyStatedIDs(t *testing.T) {
	o := options.Input{Bandpass: "500:900", Colours: writeFile(t, "colours.csv", "id,teff\n1,3000\n2,9000\n")}
	spectra, err := NewSpectra(o.SEDOptions)
	if err != nil {
		t.Fatal(err)
	}
	attach := func(content string) (*star.Set, error) {
		stars := openTable(t, content)
		set := &star.Set{Stars: []star.Star{{ID: "1", RA: math.NaN()}, {ID: "2", RA: math.NaN()}}}
		_, err := spectra.Attach(t.Context(), set, []Origin{{stars, 0}, {stars, 1}}, 0, o)
		return set, err
	}
	if _, err := attach("x,y\n5,5\n9,9\n"); !strings.Contains(fmt.Sprint(err), "no column of IDs") {
		t.Errorf("without IDs: got %v", err)
	}
	if set, err := attach("id,x,y\n1,5,5\n,9,9\n"); err != nil || set.Stars[0].SED == nil || set.Stars[1].SED != nil || set.Stars[1].Dropped != "" {
		t.Errorf("with an empty ID: got %+v, %v", set.Stars, err)
	}
}

const headSample = "CRVAL1  =   1.5E+02 / solved\r\nCD1_1 = 2\r\nCOMMENT a=b\r\nEND     \r\nCRVAL1  = 151\r\nEND\r\n"

func TestHeadReplacesCardsOfItsChip(t *testing.T) {
	head, err := ReadHead(strings.TrimSuffix(writeFile(t, "image.head", headSample), "head") + "fits.fz")
	if err != nil || head == nil {
		t.Fatal(head, err)
	}
	own := fits.Header{{Key: "CRVAL1", Value: 1.0}, {Key: "CD1_2", Value: 3.0}}
	for i, want := range []string{"150 2 0", "151 0 3"} {
		header, err := head.Apply(own, i, 2)
		if got := fmt.Sprint(header.FloatOr("CRVAL1", 0), header.FloatOr("CD1_1", 0), header.FloatOr("CD1_2", 0)); err != nil || got != want {
			t.Errorf("chip %d: got %s, %v; want %s", i, got, err, want)
		}
	}
	if _, err := head.Apply(own, 0, 3); !strings.Contains(fmt.Sprint(err), "2 sections for 3 chips") {
		t.Errorf("got %v", err)
	}
}

func FuzzHead(f *testing.F) {
	f.Add(headSample + "CTYPE1  = 'RA---TAN'\nCTYPE2  = 'DEC--TAN'\nPC001001= 2\nPV1_3   = 10\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, section := range parseHead(text) {
			solution, err := wcs.Parse(wcs.Inherit(section, nil))
			if err != nil {
				continue
			}
			if _, err := wcs.Parse(solution.Header()); err != nil {
				t.Fatalf("the cards of a valid solution are invalid: %v", err)
			}
		}
	})
}
