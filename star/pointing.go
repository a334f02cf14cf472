package star

import (
	"fmt"

	"github.com/lambdarca/lrca/internal/fits"
)

// Pointing gives the strength and the direction of atmospheric refraction.
type Pointing struct {
	// ZenithAngleDeg is the angle between the field and the zenith, in [0, 90).
	ZenithAngleDeg float64
	// ParallacticAngleDeg is the direction to the zenith, from north through east.
	ParallacticAngleDeg float64
}

// validate accepts nil, which is an unknown pointing.
func (p *Pointing) validate() error {
	if p == nil || p.ZenithAngleDeg >= 0 && p.ZenithAngleDeg < 90 && isFinite(p.ParallacticAngleDeg) {
		return nil
	}
	return fmt.Errorf("the zenith angle ZD is %g° and the parallactic angle PARANG %g°; ZD must be in [0, 90) and PARANG finite",
		p.ZenithAngleDeg, p.ParallacticAngleDeg)
}

// readPointing returns nil unless a star file's primary header has both ZD and PARANG.
func readPointing(header fits.Header) *Pointing {
	zenithAngle, hasZenithAngle := header.Float("ZD")
	parallacticAngle, hasParallacticAngle := header.Float("PARANG")
	if !hasZenithAngle || !hasParallacticAngle {
		return nil
	}
	return &Pointing{zenithAngle, parallacticAngle}
}

func (p *Pointing) appendCards(header *fits.Header) {
	if p != nil {
		header.Add("ZD", p.ZenithAngleDeg, "[deg] zenith angle")
		header.Add("PARANG", p.ParallacticAngleDeg, "[deg] direction to the zenith, north through east")
	}
}
