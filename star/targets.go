package star

import (
	"fmt"
	"iter"
	"strconv"
)

// Target is a position and a spectrum at which to draw the PSF.
type Target struct {
	ID       string
	X, Y     float64 // 1-based detector pixels; NaN if only the sky position is known
	Chip     int
	Exposure int     // from the column EXPOSURE; 0 if that is absent or not a whole number
	RA, Dec  float64 // degrees, NaN if unknown
	Flux     float64 // in image units; 0 unless a column was named
	// SED holds photon fractions at Targets.WavelengthNM, summing to 1, or is nil.
	SED []float32
	// Dropped says why there is nothing to draw: the row is a dropped star that
	// has no position or no SED. It keeps its index, so that rows and planes match.
	Dropped string
}

// Targets is a list of targets that is read as it is used, in constant memory.
type Targets struct {
	Count        int
	WavelengthNM []float64 // nil if the targets have no SEDs
	// OnSky says that the positions are RA and Dec alone, and HasChip that each
	// target names its chip.
	OnSky, HasChip bool
	// All yields the targets in order, each checked and owning its SED, and stops
	// after an error. It may be run more than once.
	All iter.Seq2[Target, error]
	// Close releases the file behind the list.
	Close func()
}

// Normalise checks the target of a 0-based row and brings it to the form that Target documents.
func (t *Target) Normalise(row int, onSky bool, wavelengthNM []float64) (err error) {
	if t.ID == "" {
		t.ID = strconv.Itoa(row + 1)
	}
	a, b := t.X, t.Y
	if onSky {
		a, b = t.RA, t.Dec
	}
	t.SED, err = NormaliseSED(t.SED, wavelengthNM)
	if !isFinite(a) || !isFinite(b) {
		err = fmt.Errorf("position (%g, %g) is not finite; correct it or remove the row", a, b)
	}
	if err == nil {
		t.Dropped = ""
	} else if t.Dropped != "" {
		return nil
	}
	return err
}
