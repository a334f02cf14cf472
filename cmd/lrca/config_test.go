package main

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/lambdarca/lrca"
)

func TestConfigEqualsFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "c.toml", "\ufeff"+strings.ReplaceAll(`output = "m.fits"
		seed = 1
		reserve = 0.5
		per_chip = true
		centers = "fixed"
		temperature = 5800
		catalog = "a,b.csv"
		weight = ["w,1.fits", "w2.fits"]
		filters = ["g.dat", "r.dat"]
		columns = {x = 1, y = "ROW"}
		json = true
		[fit]
		seed = 2
		refraction = [-1, 2.5]
		exponent = 0
		[report]
		gain = 3`, "\n", "\r\n"))
	var fromFile, fromFlags commands
	_, err := newParser(&fromFile).Parse(strings.Fields("fit s.fits --reserve 0.1 --config c.toml"))
	check(t, err)
	_, err = newParser(&fromFlags).Parse(strings.Fields(`fit s.fits -o m.fits --seed 2 --reserve 0.1 --per-chip --centres fixed --temperature 5800
		--catalog a,b.csv --weight w,1.fits --weight w2.fits --filters g.dat,r.dat --columns x=1,y=ROW --refraction -1,2.5 --exponent 0`))
	check(t, err)
	fromFile.Fit.Fit.Config = ""
	if !reflect.DeepEqual(fromFile.Fit, fromFlags.Fit) {
		t.Errorf("got %+v, want %+v", fromFile.Fit, fromFlags.Fit)
	}
}

var invalidConfigs = map[string]string{
	"reserv = 0.2":                 `unknown key "reserv"`,
	"[report]\nreserve = 0.2":      `[report]: unknown key "reserve"`,
	"[draw]\nsize = 5":             `unknown key "draw"`,
	"seed = 1\nreserve = 0,2":      "line 2",
	"rank = 'many'":                "rank",
	"refraction = [1]":             "takes 2 numbers",
	"solver = ['a', 'b']":          "not an array",
	"solver = {a = 1}":             "no table",
	"min_snr = 1\nmin-snr = 2":     "twice",
	"\xff\xfes\x00e\x00e\x00d\x00": "UTF-8",
}

func TestParseConfigNamesTheCause(t *testing.T) {
	for text, want := range invalidConfigs {
		if _, err := parseConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseConfig(f *testing.F) {
	for text := range invalidConfigs {
		f.Add([]byte(text))
	}
	f.Add([]byte("columns = {x = 1}\nweight = ['a']\n[fit]\ncoupling = [0, 0, 0]\nper_chip = true"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if c, err := parseConfig(text); err == nil && c[""] == nil {
			t.Error("the configuration has no top level")
		}
	})
}

func TestModelRecordsOptionsThatRepeatTheFit(t *testing.T) {
	listSpectra(t)
	_, err := command("fit stars.fits --reserve 0.25 -o flags.fits" + quick)
	check(t, err)
	model, err := lrca.ReadModel("flags.fits")
	check(t, err)
	_, recorded, _ := strings.Cut(model.Describe(), "lrca "+lrca.Version()+", with the options\n")
	recorded, _, _ = strings.Cut(recorded, "Note:")
	if !strings.Contains(recorded, `solver = "evidence"`) {
		t.Errorf("the default solver is missing from %q", recorded)
	}
	write(t, "recorded.toml", recorded+"[batch]\noutput = 'models'\n")
	write(t, "exposures", "stars.fits\n")
	_, err = command("batch exposures --config recorded.toml")
	check(t, err)
	want, _ := os.ReadFile("flags.fits")
	if got, _ := os.ReadFile("models/stars-model.fits"); string(got) != string(want) {
		t.Errorf("the recorded options give another model:\n%s", recorded)
	}
	write(t, "recorded.toml", "seed = 5\n"+recorded)
	if out, err := command("batch exposures --config recorded.toml -o models"); err != nil || strings.Contains(out, "earlier") {
		t.Errorf("after a change of the file, got %s%v", out, err)
	}
}
