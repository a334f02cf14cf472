package main

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/lambdarca/lrca"
)

func TestEveryFitOptionHasAFlag(t *testing.T) {
	var c fitCommand
	_, err := newParser(&c).Parse(strings.Fields(`stars.fits -o model.fits --transport none --solver proximal
		--centres fixed --reserve 0.1 --seed 1 --threads 1 --per-chip --init ../../testdata/model-v1.fits --pupil-diameter 1 --sampling 1
		--diffusion 0.1 --diffusion-tail 0.2 --coupling 0.01,0.02,0.03 --exponent -0.2 --refraction -1,2 --warp 0 --rank 1
		--harmonics 1 --prior-strength 1 --gamma 1 --iterations 1`))
	if err != nil {
		t.Fatal(err)
	}
	o, err := c.Fit.loadOptions()
	if err != nil {
		t.Fatal(err)
	}
	for _, field := range reflect.VisibleFields(reflect.TypeOf(o)) {
		if reflect.ValueOf(o).FieldByIndex(field.Index).IsZero() && field.Name != "Progress" {
			t.Errorf("no flag sets %s", field.Name)
		}
	}
	want := lrca.Detector{Diffusion: 0.1, Tail: 0.2, CouplingX: 0.01, CouplingY: 0.02, CouplingDiagonal: 0.03}
	if *o.Detector != want || *o.Exponent != -0.2 || *o.RefractionPx != [2]float64{-1, 2} {
		t.Errorf("got %+v, %v, %v", *o.Detector, *o.Exponent, *o.RefractionPx)
	}
}

func TestErrorsNameFlags(t *testing.T) {
	for _, flag := range []string{"--reserve", "--min-snr", "--pupil-diameter"} {
		_, err := command("fit ../../testdata/stars.fits -o " + filepath.Join(t.TempDir(), "model.fits") + " " + flag + " -1")
		if err == nil || !strings.Contains(err.Error(), flag+" ") {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}
