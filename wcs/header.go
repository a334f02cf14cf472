package wcs

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
)

const (
	maxOrder = 9 // of SIP; TPV stops at 7
	tpvTerms = 40
)

// ErrAbsent marks a header without axes of RA and Dec.
var ErrAbsent = errors.New("the header has no WCS in RA and Dec")

// reader notes the cards that it is asked for, which are those that define the map.
type reader struct {
	header, used fits.Header
	err          error // the first card that is present but holds no number
}

func (r *reader) number(key string, fallback float64) float64 {
	value, ok := r.header.Float(key)
	if !ok {
		if r.header.Value(key) != nil && r.err == nil && key != "EQUINOX" {
			r.err = fmt.Errorf("WCS keyword %s is %q; give it a number", key, fmt.Sprint(r.header.Value(key)))
		}
		return fallback
	}
	r.used.Add(key, value, "")
	return value
}

func (r *reader) text(key string) string {
	value := r.header.Text(key)
	if value != "" {
		r.used.Add(key, value, "")
	}
	return strings.ToUpper(strings.TrimSpace(value))
}

func (r *reader) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return r.header.Value(key) != nil })
}

// New returns the WCS that FITS keywords define, such as CTYPE1, CRPIX1, CRVAL1, CD1_1 and PV1_1.
// Values are strings, float64 or int.
func New(keywords map[string]any) (*WCS, error) {
	var header fits.Header
	for key, value := range keywords {
		header.Add(strings.ToUpper(key), value, "")
	}
	return Parse(header)
}

// Parse reads the WCS of an image's header.
func Parse(header fits.Header) (*WCS, error) {
	r := &reader{header: renameLegacyKeys(header)}
	types := [2]string{r.text("CTYPE1"), r.text("CTYPE2")}
	longitude := 0
	if strings.HasPrefix(types[0], "DEC-") {
		longitude = 1
	}
	projection, isRA := strings.CutPrefix(types[longitude], "RA---")
	if !isRA || types[1-longitude] != "DEC--"+projection {
		return nil, ErrAbsent
	}
	w := &WCS{crpix: [2]float64{r.number("CRPIX1", 0), r.number("CRPIX2", 0)}, cd: r.linear(longitude)}
	if err := w.readDistortion(r, projection, longitude); err != nil {
		return nil, err
	}
	for _, key := range []string{"CUNIT1", "CUNIT2"} {
		if unit := r.text(key); unit != "" && !strings.HasPrefix(unit, "DEG") {
			return nil, fmt.Errorf("WCS keyword %s is %q; give the WCS in degrees", key, unit)
		}
	}
	centre := [2]float64{r.number("CRVAL1", 0), r.number("CRVAL2", 0)}
	ra, dec := centre[longitude], centre[1-longitude]
	if det := Determinant(w.cd); det == 0 || math.IsInf(det, 0) || math.IsNaN(det) || math.Abs(dec) > 90 {
		return nil, errors.New("the WCS has a singular CD matrix or a declination beyond 90°; solve the astrometry again")
	}
	pole := 180.0
	if dec == 90 {
		pole = 0 // Calabretta and Greisen (2002), §2.2
	}
	pole = r.number("LONPOLE", pole)
	if w.tpv[0] == nil { // the longitude axis may hold the fiducial point and LONPOLE (§2.5)
		parameter := func(m int, fallback float64) float64 {
			return r.number(fmt.Sprintf("PV%d_%d", longitude+1, m), fallback)
		}
		if parameter(1, 0) != 0 || parameter(2, 90) != 90 {
			return nil, fmt.Errorf("the WCS moves the fiducial point with PV%d_1 or PV%[1]d_2, which is not read; solve the astrometry again", longitude+1)
		}
		pole = parameter(3, pole)
	}
	sin, cos := math.Sincos((pole - 180) * radPerDeg)
	w.toPlane[0][longitude], w.toPlane[0][1-longitude] = -3600*cos, -3600*sin
	w.toPlane[1][longitude], w.toPlane[1][1-longitude] = -3600*sin, 3600*cos
	r.text("RADESYS")
	r.number("EQUINOX", 0)
	if r.err != nil {
		return nil, r.err
	}
	w.tangent, w.cards = NewTangent(ra, dec), r.used
	return w, nil
}

// Header returns the cards that Parse makes the same map from.
func (w *WCS) Header() fits.Header { return slices.Clone(w.cards) }

// linear reads PC with CDELT, else CD, else the latitude axis's CROTA with CDELT: the order of WCSLIB.
func (r *reader) linear(longitude int) Matrix {
	matrix := func(stem string, diagonal float64) Matrix {
		return Matrix{
			{r.number(stem+"1_1", diagonal), r.number(stem+"1_2", 0)},
			{r.number(stem+"2_1", 0), r.number(stem+"2_2", diagonal)},
		}
	}
	hasPC := r.has("PC1_1", "PC1_2", "PC2_1", "PC2_2")
	if !hasPC && r.has("CD1_1", "CD1_2", "CD2_1", "CD2_2") {
		return matrix("CD", 0)
	}
	dx, dy := r.number("CDELT1", 1), r.number("CDELT2", 1)
	if hasPC {
		pc := matrix("PC", 1)
		return Matrix{{dx * pc[0][0], dx * pc[0][1]}, {dy * pc[1][0], dy * pc[1][1]}}
	}
	sin, cos := math.Sincos(r.number(fits.Nth("CROTA", 2-longitude), 0) * radPerDeg)
	if longitude == 1 {
		sin = -sin
	}
	return Matrix{{dx * cos, -dy * sin}, {dx * sin, dy * cos}}
}

func (w *WCS) readDistortion(r *reader, projection string, longitude int) (err error) {
	switch projection {
	case "TAN-SIP":
		if w.sip[0], err = r.sip("A"); err == nil {
			w.sip[1], err = r.sip("B")
		}
		return err
	case "TAN":
		// SCAMP long wrote TPV under this name. TAN's own parameters stop at number 4 of the longitude axis.
		own, other := fmt.Sprintf("PV%d_", longitude+1), fmt.Sprintf("PV%d_", 2-longitude)
		if !r.has(own+"5", other+"0", other+"1", other+"2") {
			return nil
		}
	case "TPV":
	default:
		return fmt.Errorf("the WCS projection %q is not read; solve the astrometry as TAN, TPV or TAN-SIP", projection)
	}
	w.tpv = [2]polynomial{r.tpv(1), r.tpv(2)}
	return nil
}

func (r *reader) sip(name string) (polynomial, error) {
	order := r.header.IntOr(name+"_ORDER", 0)
	if order < 0 || order > maxOrder {
		return nil, fmt.Errorf("WCS keyword %s_ORDER is %d; SIP allows up to %d", name, order, maxOrder)
	}
	r.used.Add(name+"_ORDER", order, "")
	var p polynomial
	for i := range order + 1 {
		for j := range order + 1 - i {
			if c := r.number(fmt.Sprintf("%s_%d_%d", name, i, j), 0); c != 0 {
				p = append(p, term{i: i, j: j, c: c})
			}
		}
	}
	return p, nil
}

// tpv reads an axis's terms. Each degree n lists xⁿ, xⁿ⁻¹y … yⁿ and then, if it
// is odd, rⁿ, where x is the axis's own coordinate.
func (r *reader) tpv(axis int) polynomial {
	p, index := polynomial{}, 0
	add := func(t term) {
		if index == 1 {
			t.c = 1
		}
		if t.c = r.number(fmt.Sprintf("PV%d_%d", axis, index), t.c); t.c != 0 {
			p = append(p, t)
		}
		index++
	}
	for degree := 0; index < tpvTerms; degree++ {
		for j := range degree + 1 {
			add(term{i: degree - j, j: j})
		}
		if degree%2 == 1 {
			add(term{k: degree})
		}
	}
	return p
}
