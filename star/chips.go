package star

import (
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/wcs"
)

// ChipsTable names the table of chips, in star and model files.
const ChipsTable = "CHIPS"

// Chip is one detector.
type Chip struct {
	ID     int
	Nx, Ny int      // in pixels, or 0 if unknown
	WCS    *wcs.WCS // nil if unknown
	Gain   float64  // electrons per stamp unit, or 0 to use the set's
	// Saturation is the sky-subtracted value from which pixels are clipped, or 0 if unknown.
	Saturation float64
}

// Centre returns the position of the middle of the chip.
func (c Chip) Centre() (x, y float64) { return float64(c.Nx+1) / 2, float64(c.Ny+1) / 2 }

// Chip returns what is known about a chip, with the set's gain if it has none of its own.
func (s *Set) Chip(id int) Chip {
	chip := Chip{ID: id}
	if i := slices.IndexFunc(s.Chips, func(c Chip) bool { return c.ID == id }); i >= 0 {
		chip = s.Chips[i]
	}
	if chip.Gain == 0 {
		chip.Gain = s.Gain
	}
	return chip
}

// ChipIDs lists the set's chips, then any others that its stars name.
func (s *Set) ChipIDs() []int {
	ids := mapSlice(s.Chips, func(c Chip) int { return c.ID })
	ids = append(ids, mapSlice(s.Stars, func(k Star) int { return k.Chip })...)
	seen := map[int]bool{}
	return slices.DeleteFunc(ids, func(id int) bool {
		duplicate := seen[id]
		seen[id] = true
		return duplicate
	})
}

// OnChip returns the stars of one chip, as a set of their own.
func (s *Set) OnChip(id int) *Set {
	part, chip := *s, s.Chip(id)
	part.Chips, part.Gain = []Chip{chip}, chip.Gain
	part.Stars = nil
	for _, star := range s.Stars {
		if star.Chip == id {
			part.Stars = append(part.Stars, star)
		}
	}
	return &part
}

// Layout places the set's chips in one field.
func (s *Set) Layout() (*Layout, error) { return NewLayout(mapSlice(s.ChipIDs(), s.Chip)) }

func checkChips(chips []Chip) error {
	seen := map[int]bool{}
	for _, c := range chips {
		switch {
		case seen[c.ID]:
			return fmt.Errorf("chip %d is listed twice; give each chip its own number", c.ID)
		case !isFinite(c.Gain) || !isFinite(c.Saturation) || min(c.Gain, c.Saturation, float64(c.Nx), float64(c.Ny)) < 0:
			return fmt.Errorf("chip %d has size %d×%d, gain %g and saturation %g; each must be positive, or 0 if unknown",
				c.ID, c.Nx, c.Ny, c.Gain, c.Saturation)
		}
		seen[c.ID] = true
	}
	return nil
}

// WriteChips writes the table of chips, unless nothing is known of any. Column
// WCS holds header cards.
func WriteChips(w *fits.Writer, chips []Chip) error {
	if len(chips) == 0 || len(chips) == 1 && chips[0] == (Chip{}) {
		return w.Err()
	}
	return WriteChipTable(w, ChipsTable, chips)
}

// WriteChipTable writes chips as a table of the given name.
func WriteChipTable(w *fits.Writer, name string, chips []Chip) error {
	headers := make([]string, len(chips))
	for i, chip := range chips {
		if chip.WCS == nil {
			continue
		}
		var err error
		if headers[i], err = chip.WCS.Header().Encode(); err != nil {
			return err
		}
	}
	w.Table(name, nil,
		fits.Numbers("CHIP", mapSlice(chips, func(c Chip) int32 { return int32(c.ID) })),
		fits.Numbers("NX", mapSlice(chips, func(c Chip) int32 { return int32(c.Nx) })),
		fits.Numbers("NY", mapSlice(chips, func(c Chip) int32 { return int32(c.Ny) })),
		fits.Numbers("GAIN", mapSlice(chips, func(c Chip) float64 { return c.Gain })),
		fits.Numbers("SATURATE", mapSlice(chips, func(c Chip) float64 { return c.Saturation })),
		fits.Strings("WCS", headers))
	return w.Err()
}

// ReadChips reads the table of chips, or returns nil if the file has none.
func ReadChips(file *fits.File) ([]Chip, error) { return ReadChipTable(file, ChipsTable, MaxChips) }

// ReadChipTable is ReadChips for a table of the given name, with up to maxRows rows.
func ReadChipTable(file *fits.File, name string, maxRows int) ([]Chip, error) {
	if file.Find(name) == nil {
		return nil, nil
	}
	table, err := file.Table(name)
	if err != nil {
		return nil, err
	}
	ids, err := table.Numeric("CHIP")
	if err != nil {
		return nil, err
	}
	if table.NumRows > maxRows {
		return nil, table.Errorf("%d chips are beyond the limit of %d", table.NumRows, maxRows)
	}
	var chips []Chip
	for row, err := range table.Rows() {
		if err != nil {
			return nil, err
		}
		known := func(name string) float64 {
			if value := table.Column(name).Float(row); !math.IsNaN(value) {
				return value
			}
			return 0
		}
		chip := Chip{Nx: int(known("NX")), Ny: int(known("NY")), Gain: known("GAIN"), Saturation: known("SATURATE")}
		if chip.ID, err = ChipID(ids.Float(row)); err != nil {
			return nil, table.Errorf("%w", err)
		}
		if cards := table.Column("WCS").Text(row); cards != "" {
			if chip.WCS, err = wcs.Parse(fits.ParseHeader(cards)); err != nil {
				return nil, table.Errorf("chip %d: %w", chip.ID, err)
			}
		}
		chips = append(chips, chip)
	}
	return chips, nil
}
