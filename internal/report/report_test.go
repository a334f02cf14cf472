package report

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/model/modeltest"
	"github.com/lambdarca/lrca/star"
)

const markup = `"><script>x</script>`

// build reports on exact images of the test model, of which the first is dropped.
func build(t *testing.T, count int, flux float32, position func(i int) basis.Point) *Report {
	t.Helper()
	psf, err := model.New(modeltest.Params(), 1)
	if err != nil {
		t.Fatal(err)
	}
	layout, _ := star.NewLayout(nil)
	set := &star.Set{Nx: 13, Ny: 11, WavelengthNM: []float64{600, 800}}
	for i := range count {
		at, red := position(i), float32(i%5)/4
		s := star.Star{ID: markup + strconv.Itoa(i), X: at[0], Y: at[1], Sigma: 0.001, SED: []float32{1 - red, red}, Stamp: make([]float32, 13*11)}
		if err := psf.Draw(s.Stamp, model.Grid{Nx: 13, Ny: 11, StepPx: 1}, model.Target{Position: at, WavelengthNM: set.WavelengthNM, Shares: s.SED}); err != nil {
			t.Fatal(err)
		}
		for j := range s.Stamp {
			s.Stamp[j] *= flux * float32(1+i%7)
		}
		set.Stars = append(set.Stars, s)
	}
	set.Stars[0] = star.Star{ID: markup, X: math.NaN(), Y: math.NaN(), Dropped: markup}
	part := func(int) (*model.Model, *star.Layout, error) { return psf, layout, nil }
	d, err := diag.Measure(t.Context(), diag.Fit{Part: part, Layout: layout}, set, 0)
	if err != nil {
		t.Fatal(err)
	}
	r, err := New(d, markup, []string{markup}, []string{markup}, 0)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestReportEscapesTextAndEncodesJSON(t *testing.T) {
	scattered := func(i int) basis.Point { return basis.Point{float64(i * 37 % 1000), float64(i * 91 % 997)} }
	for name, c := range map[string]struct {
		report *Report
		charts int
		grade  diag.Grade
	}{
		"many":          {build(t, 300, 1, scattered), 23, diag.Good},
		"few":           {build(t, 6, 1, scattered), 8, diag.Unchecked},
		"on a line":     {build(t, 30, 1, func(i int) basis.Point { return basis.Point{float64(30 * i), 7} }), 21, diag.Good},
		"in one place":  {build(t, 30, 1, func(int) basis.Point { return basis.Point{5, 5} }), 14, diag.Good},
		"without light": {build(t, 30, 0, scattered), 0, diag.Faulty},
	} {
		var page, numbers strings.Builder
		if err := c.report.WriteHTML(&page); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, bad := range []string{"<script", "ZgotmplZ", "NaN,", "Inf,"} {
			if strings.Contains(page.String(), bad) {
				t.Errorf("%s: the page has %q", name, bad)
			}
		}
		if got := strings.Count(page.String(), "<svg"); got != c.charts || !strings.Contains(page.String(), `class="`+string(c.grade)) {
			t.Errorf("%s: %d charts and %+v, want %d and %s", name, got, c.report.Verdict, c.charts, c.grade)
		}
		var decoded struct{ Stars []struct{ ID string } }
		if err := c.report.WriteJSON(&numbers); err != nil || json.Unmarshal([]byte(numbers.String()), &decoded) != nil || decoded.Stars[0].ID != markup {
			t.Errorf("%s: %v", name, err)
		}
	}
}
