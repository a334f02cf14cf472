package star

import (
	"errors"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/wcs"
)

// chipAt returns a chip of 1000×800 pixels whose centre lies so many pixels along the plane's first axis.
func chipAt(id int, offsetPx, angleRad float64, mirrored bool) Chip {
	const scale = 5e-5
	rotation := forward.Orientation{AngleRad: angleRad, Mirrored: mirrored}
	ax, ay := rotation.Apply(1, 0)
	bx, by := rotation.Apply(0, 1)
	header := fits.Header{{Key: "CTYPE1", Value: "RA---TAN"}, {Key: "CTYPE2", Value: "DEC--TAN"}}
	for key, value := range map[string]float64{
		"CRVAL2": 70, "CRPIX1": 500.5 - offsetPx*ax, "CRPIX2": 400.5 - offsetPx*ay,
		"CD1_1": -scale * ax, "CD1_2": -scale * ay, "CD2_1": scale * bx, "CD2_2": scale * by,
	} {
		header.Add(key, value, "")
	}
	w, _ := wcs.Parse(header)
	return Chip{ID: id, Nx: 1000, Ny: 800, WCS: w}
}

func TestLayoutOfAMosaic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var chips []Chip
		for i := range 2 {
			angle := float64(rapid.IntRange(0, 359).Draw(t, "degrees")) * math.Pi / 180
			chips = append(chips, chipAt(5+i, 1500*float64(i), angle, rapid.Bool().Draw(t, "mirrored")))
		}
		layout, err := NewLayout(chips)
		if err != nil {
			t.Fatal(err)
		}
		x, y := rapid.Float64Range(1, 1000).Draw(t, "x"), rapid.Float64Range(1, 800).Draw(t, "y")
		if at, _ := layout.Field(5, x, y); !(math.Hypot(at[0]-x, at[1]-y) <= 0.01) || layout.Orientation(5) != (forward.Orientation{}) {
			t.Fatalf("the first chip is at %v, turned by %v", at, layout.Orientation(5))
		}
		// A step in the field, taken in the second chip's axes, is that step.
		dx, dy := layout.Orientation(6).Apply(3, 4)
		from, _ := layout.Field(6, x, y)
		if to, _ := layout.Field(6, x+dx, y+dy); !(math.Hypot(to[0]-from[0]-3, to[1]-from[1]-4) <= 1e-3) {
			t.Fatalf("the step leads from %v to %v", from, to)
		}
		if id, px, py, err := layout.Locate(chips[1].WCS.Sky(x, y)); err != nil || id != 6 || !(math.Hypot(px-x, py-y) <= 1e-6) {
			t.Fatalf("located on chip %d at %v, %v: %v", id, px, py, err)
		}
		if j, ok := layout.Jacobian(6, x, y); !ok || !(math.Abs(math.Abs(wcs.Determinant(j))-0.18*0.18) <= 1e-5) {
			t.Fatalf("the Jacobian is %v", j)
		}
	})
}

func TestLayoutRefusals(t *testing.T) {
	first := chipAt(1, 0, 0, false)
	for want, second := range map[string]Chip{"twice": first, "overlap": chipAt(2, 100, 1, false), "lacks": {ID: 2}} {
		if _, err := NewLayout([]Chip{first, second}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	single, _ := NewLayout([]Chip{first})
	if _, _, _, err := single.Locate(0, 71); !errors.Is(err, ErrOffChips) {
		t.Error(err)
	}
	if _, err := single.Field(2, 1, 1); err == nil {
		t.Error("chip 1 answered to 2")
	}
	plain, _ := NewLayout(nil)
	if at, err := plain.Field(7, 3, 4); err != nil || at != [2]float64{3, 4} {
		t.Error(at, err)
	}
}

func TestLayoutDistortionCompletesTheJacobian(t *testing.T) {
	chips := []Chip{chipAt(1, 0, 0.2, false), chipAt(2, 1500, 1.8, true)}
	header := chips[1].WCS.Header()
	for i, card := range header {
		if value, _ := header.Float(card.Key); card.Key == "CD1_2" {
			header[i].Value = 1.02 * value
		}
	}
	chips[1].WCS, _ = wcs.Parse(header)
	layout, err := NewLayout(chips)
	if err != nil {
		t.Fatal(err)
	}
	dx, dy := layout.Orientation(2).Apply(3, 4)
	extraX, extraY := wcs.Apply(layout.Distortion(2, 100, 700), dx, dy)
	from, _ := layout.Field(2, 100, 700)
	to, _ := layout.Field(2, 100+dx+extraX, 700+dy+extraY)
	if !(math.Hypot(to[0]-from[0]-3, to[1]-from[1]-4) <= 1e-4 && math.Hypot(extraX, extraY) > 0.03) {
		t.Errorf("the step, corrected by (%g, %g), leads from %v to %v", extraX, extraY, from, to)
	}
}
