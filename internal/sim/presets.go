package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// presets change the talk's setting into each named one.
var presets = map[string]func(*Setup){
	// A Euclid-like telescope: 100 stamps of 22×22 pixels, 11 wavelengths.
	"talk": func(*Setup) {},
	// The same, with ten times the stars.
	"euclid": euclid,
	// The same, with a catalogue as flawed as a real one.
	"dirty": func(s *Setup) {
		euclid(s)
		s.Flaws = DirtyFlaws()
	},
	// The same telescope behind a filter that leaks beyond the band of the catalogue's SEDs.
	"leaky": func(s *Setup) {
		s.Stars, s.StampSize = 300, 25
		s.Band = Band{MinNM: 450, MaxNM: 1000, Nodes: 23, Throughput: LeakyThroughput}
		s.Flaws.AssumedBand = Band{MinNM: 550, MaxNM: 900, Nodes: 15, Throughput: LeakyThroughput}
	},
	// A large obscuration, six struts, coupled pixels and a band of more than an octave.
	"infrared": func(s *Setup) {
		s.Pupil = Pupil{DiameterM: 2, Obscuration: 0.38, Struts: 6, StrutWidth: 0.03, AngleDeg: 11}
		s.Aberrations.RMSNM = 90
		s.Detector = Detector{Pixels: 2048, PixelScaleArcsec: 0.13, BlurPixels: 0.15,
			CouplingEdge: 0.02, CouplingCorner: 0.002, Gain: 2.2, SkyElectrons: 25}
		s.Band = Band{MinNM: 1000, MaxNM: 2200, Nodes: 17}
		s.Stars, s.StampSize = 250, 27
	},
	// A small clear aperture in the blue, with pixels of 2λ/D.
	"coarse": func(s *Setup) {
		s.Pupil = Pupil{DiameterM: 0.5}
		s.Aberrations.RMSNM = 25
		s.Detector.Pixels, s.Detector.PixelScaleArcsec, s.Detector.BlurPixels = 4096, 0.33, 0.35
		s.Band = Band{MinNM: 330, MaxNM: 480, Nodes: 9}
		s.Stars, s.StampSize = 400, 15
	},
	// Pixels of λ/3D that resolve the rings, and few, bright stars.
	"fine": func(s *Setup) {
		s.Pupil = Pupil{DiameterM: 2.4, Obscuration: 0.33, Struts: 4, StrutWidth: 0.02, AngleDeg: 45}
		s.Detector.Pixels, s.Detector.PixelScaleArcsec, s.Detector.BlurPixels = 1024, 0.024, 0.45
		s.Band = Band{MinNM: 700, MaxNM: 960, Nodes: 9}
		s.Stars, s.StampSize, s.SNR = 60, 41, [2]float64{100, 1500}
	},
	// Strong aberrations that change quickly over the field.
	"aberrated": func(s *Setup) {
		s.Pupil = Pupil{DiameterM: 1, Obscuration: 0.25, Struts: 4, StrutWidth: 0.015, AngleDeg: 20}
		s.Aberrations = Aberrations{RMSNM: 110, Varying: 0.8, Cycles: 0.5, LastNoll: 28}
		s.Band = Band{MinNM: 600, MaxNM: 850, Nodes: 11}
		s.Stars, s.StampSize = 500, 28
	},
	// Well-sampled seeing in a wide red band, low in the sky.
	"seeing": func(s *Setup) {
		s.Pupil, s.Aberrations = Pupil{}, Aberrations{}
		s.Seeing = Seeing{FWHMArcsec: 0.75, SizeScatter: 0.04, Shear: 0.025, Cycles: 0.5, ZenithDeg: 40, ParallacticDeg: 25}
		s.Detector.Pixels, s.Detector.PixelScaleArcsec, s.Detector.SkyElectrons = 4000, 0.2, 30
		s.Band = Band{MinNM: 480, MaxNM: 720, Nodes: 13}
		s.Stars, s.StampSize = 300, 33
	},
	// A short exposure of a 4 m telescope on 12 chips, with turbulence, chip heights, brighter-fatter, refraction and distortion.
	"mosaic": func(s *Setup) {
		ground(s)
		s.Mosaic = Mosaic{Columns: 4, Rows: 3, GapPixels: 100, AngleDeg: 20, TurnedChips: true, Distortion: 0.005, HeightNM: 100}
		s.Seeing.Turbulence = Turbulence{Size: 0.005, Shear: 0.004, LengthPixels: 700, AxisRatio: 2.5, WindDeg: 60}
		s.Seeing.ZenithDeg, s.Seeing.ParallacticDeg = 35, 50
		s.Detector.BrighterFatter, s.Flaws.PositionsFollowLight = 5e-7, true
		s.Stars = 1440
	},
	// The mean of four shifted exposures with different seeing.
	"coadd": func(s *Setup) {
		ground(s)
		s.Seeing.Coadd = Coadd{Inputs: 4, SizeScatter: 0.15, Shear: 0.02}
		s.Detector.Pixels, s.Stars = 4096, 800
	},
	// The Euclid-like telescope in 40 exposures of 20 stars, with changing focus, astigmatism, coma and jitter.
	"series": func(s *Setup) {
		s.Series = Series{Exposures: 40, DefocusNM: 20, AstigmatismNM: 6, ComaNM: 3, JitterPixels: 0.12}
		s.Stars, s.StampSize = 20, 25
	},
	// Twenty exposures of 25 stars on four chips, each with its own seeing, turbulence and pointing.
	"ground-series": func(s *Setup) {
		ground(s)
		s.Mosaic = Mosaic{Columns: 2, Rows: 2, GapPixels: 100, HeightNM: 100}
		s.Seeing.Turbulence, s.Seeing.ZenithDeg = Turbulence{Size: 0.003, Shear: 0.002, LengthPixels: 1500, AxisRatio: 2}, 45
		s.Series = Series{Exposures: 20, SeeingScatter: 0.15, JitterPixels: 0.3, MovingZenith: true}
		s.Stars, s.Flaws.PositionsFollowLight = 25, true
	},
}

// ground is a 4 m telescope in the g band, at the zenith.
func ground(s *Setup) {
	s.Pupil, s.Aberrations = Pupil{}, Aberrations{}
	s.Seeing = Seeing{FWHMArcsec: 0.9, SizeScatter: 0.02, Shear: 0.015, Cycles: 0.4}
	s.Detector.Pixels, s.Detector.PixelScaleArcsec, s.Detector.SkyElectrons = 2048, 0.263, 30
	s.Band = Band{MinNM: 400, MaxNM: 550, Nodes: 9}
	s.StampSize, s.SNR = 29, [2]float64{40, 1300}
}

func euclid(s *Setup) { s.Stars, s.StampSize, s.Band.Nodes = 1000, 32, 29 }

// DirtyFlaws returns the flaws of a catalogue that nobody has cleaned.
func DirtyFlaws() Flaws {
	return Flaws{CentrePixels: 0.1, Sky: 0.1, SEDScatter: 0.05,
		Faults: map[Fault]float64{Binary: 0.04, Galaxy: 0.04, Clipped: 0.03, CosmicRay: 0.06, Masked: 0.05}}
}

// Preset returns a named setup, with seed 1.
func Preset(name string) (Setup, error) {
	change, ok := presets[name]
	if !ok {
		return Setup{}, fmt.Errorf("unknown preset %q: use one of %s", name, strings.Join(slices.Sorted(maps.Keys(presets)), ", "))
	}
	setup := Talk()
	change(&setup)
	return setup, nil
}

// Talk returns the setting in which λ-RCA was first presented.
func Talk() Setup {
	return Setup{
		Seed:        1,
		Pupil:       Pupil{DiameterM: 1.2, Obscuration: 0.33, Struts: 3, StrutWidth: 0.015, AngleDeg: 17},
		Aberrations: Aberrations{RMSNM: 55, Varying: 0.6, Cycles: 0.4, LastNoll: 22},
		Detector:    Detector{Pixels: 24000, PixelScaleArcsec: 0.1, BlurPixels: 0.3, Gain: 1, SkyElectrons: 11},
		Band:        Band{MinNM: 550, MaxNM: 900, Nodes: 11},
		Stars:       100, StampSize: 22, Layout: Uniform,
		SNR: [2]float64{50, 500}, TemperatureK: [2]float64{3000, 10000},
		Flaws: Flaws{CentrePixels: 0.05},
	}
}
