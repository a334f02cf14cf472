package report

import (
	"slices"

	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

// Series holds the modes of change of a series, each with a coefficient for every exposure.
type Series struct {
	Names []string     `json:"names"` // of the exposures' inputs
	MJD   []float64    `json:"mjd"`   // 0 where unknown
	Modes []model.Mode `json:"modes"`
}

// NewSeries returns the part of a report on a series.
func NewSeries(exposures []star.Exposure, modes []model.Mode) *Series {
	s := &Series{Modes: append([]model.Mode{}, modes...)}
	for _, e := range exposures {
		s.Names, s.MJD = append(s.Names, e.Name), append(s.MJD, e.MJD)
	}
	return s
}

// newSeriesPanels returns a chart of each mode: against time if every exposure has a date, else against the exposure's number.
func newSeriesPanels(s *Series) (panels []panel) {
	first := slices.Min(s.MJD)
	dated := first > 0 && slices.Max(s.MJD) > first
	axis := figure.Axis{Label: "exposure"}
	if dated {
		axis.Label = "days since the first exposure"
	}
	for _, mode := range s.Modes {
		points := figure.Series{Style: figure.Dots, Colour: figure.Blue}
		for i, coefficient := range mode.Coefficients {
			x := float64(i + 1)
			if dated {
				x = s.MJD[i] - first
			}
			points.Add(x, coefficient)
		}
		panels = append(panels, newPanel(figure.Chart{Title: mode.Name, X: axis, Y: figure.Axis{Label: mode.Unit}, Series: []figure.Series{points}, Zero: true}, 170))
	}
	return panels
}
