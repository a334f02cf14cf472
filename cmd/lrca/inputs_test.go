package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	spectrum = "wavelength(nm) flux(Jy)\n400 1\n1000 2\n"
	// spectral are the options that give the test stars the spectra of listSpectra.
	spectral = "stars.fits --colours tables/list.csv --bandpass 550:900"
	quick    = " --transport none --harmonics 1 --sampling 1 --diffusion 0 --centres fixed"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// listSpectra enters a new directory with the test stars, their model, and a table that names a file for each star.
func listSpectra(t *testing.T) {
	directory := t.TempDir()
	if err := os.CopyFS(directory, os.DirFS(filepath.Join("..", "..", "testdata"))); err != nil {
		t.Fatal(err)
	}
	t.Chdir(directory)
	if err := os.Mkdir("tables", 0o700); err != nil {
		t.Fatal(err)
	}
	list := "id,x,y,spectrum\n"
	for id := range 100 {
		list += fmt.Sprintf("%d,5000,5000,%d.sed\n", id, id%2)
	}
	write(t, "tables/list.csv", list)
	write(t, "tables/0.sed", spectrum)
	write(t, "tables/1.sed", spectrum)
}

func command(line string) (string, error) {
	var out strings.Builder
	err := run(&environment{context.Background(), &out, io.Discard}, strings.Fields(line))
	return out.String(), err
}

func TestNoOutputReplacesASpectrumThatAColumnNames(t *testing.T) {
	listSpectra(t)
	write(t, "exposures", spectral+quick+" -o 1.sed\n")
	for line, want := range map[string]string{
		"stars " + spectral + " -o tables/1.sed":                                        "it is the input",
		"fit " + spectral + " --sed SPECTRUM -o tables/1.sed":                           "it is the input",
		"report fit-v1.fits " + spectral + " -o tables/1.sed":                           "it is the input",
		"draw fit-v1.fits --targets tables/list.csv --bandpass 550:900 -o tables/1.sed": "it is the input",
		"batch exposures -o tables":                                                     "1 of 1 exposures are not done",
	} {
		if _, err := command(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", line, err)
		}
		if now, _ := os.ReadFile("tables/1.sed"); string(now) != spectrum {
			t.Fatalf("%s replaced the spectrum", line)
		}
	}
}

func TestBatchRefitsWhenASpectrumChanges(t *testing.T) {
	listSpectra(t)
	write(t, "exposures", spectral+quick+"\n")
	for step, c := range []struct {
		spectrum string
		kept     bool
	}{{spectrum, false}, {spectrum, true}, {spectrum + "1100 3\n", false}} {
		write(t, "tables/1.sed", c.spectrum)
		if out, err := command("batch exposures -o models"); err != nil || strings.Contains(out, "earlier") != c.kept {
			t.Errorf("run %d: %s%v", step+1, out, err)
		}
	}
}
