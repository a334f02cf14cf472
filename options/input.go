package options

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// The values of Selection.Select.
const (
	SelectAuto = "auto"
	SelectNone = "none"
)

// Input says how to make stars of the inputs. The zero value reads a star file or an
// LDAC catalogue. The name of an image or a map may end in [N] or [EXTNAME] to select HDUs.
type Input struct {
	Images     `embed:"" group:"Images and catalogues"`
	Selection  `embed:"" group:"Star selection"`
	SEDOptions `embed:"" group:"Spectra"`
	Photometry `embed:"" group:"Spectra"`
	Pointing   `embed:"" group:"Spectra"`

	Series bool `json:"series" help:"Each input is one exposure of one instrument and band, numbered from 1."`

	Threads  int            `json:"-" kong:"-"` // 0 means every core
	MinStars *int           `json:"-" kong:"-"` // usable ones; nil means as many as a whole fit needs
	Progress func(Progress) `json:"-" kong:"-"` // if set, called after each exposure of a series
}

// Images says how to cut stamps from images.
type Images struct {
	Catalogs   []string          `json:"catalog" name:"catalog" sep:"none" aliases:"catalogue" placeholder:"FILE" help:"Positions on the image, or of the .npy stamps: one for each input, or one for all (default: detect the sources)."`
	Weights    []string          `json:"weight" name:"weight" sep:"none" placeholder:"FILE" help:"Inverse-variance map, to any scale; one for each image."`
	RMS        []string          `json:"rms" sep:"none" placeholder:"FILE" help:"Noise map, in place of a weight map."`
	Variances  []string          `json:"variance" name:"variance" sep:"none" placeholder:"FILE" help:"Variance map, in place of a weight map."`
	Masks      []string          `json:"mask" name:"mask" sep:"none" placeholder:"FILE" help:"Map that is not zero at bad pixels."`
	MaskBits   uint32            `json:"mask_bits" placeholder:"BITS" help:"The bits of the mask that mark a bad pixel (default: all but those known to mark no defect)."`
	NoMaps     bool              `json:"no_maps" help:"Ignore the noise and mask planes in the image's own file."`
	Columns    map[string]string `json:"columns" mapsep:"," placeholder:"x=NAME" help:"Columns for x, y, ra, dec, id and chip, where the usual names fail."`
	ZeroBased  bool              `json:"zero_based" help:"The catalogue's first pixel is 0,0 and not 1,1."`
	Epoch      float64           `json:"epoch" placeholder:"YEAR" help:"Epoch of a catalogue that has proper motions (default: its column REF_EPOCH)."`
	Stamp      int               `json:"stamp" placeholder:"PIXELS" help:"Side of the stamps (default: that of VIGNET, else enough for the stars' profile)."`
	Gain       float64           `json:"gain" placeholder:"E/ADU" help:"Electrons per image unit (default: from the header)."`
	Saturation float64           `json:"saturation" placeholder:"ADU" help:"Level, with the sky, at which pixels saturate (default: from the header)."`
}

// Selection says which rows of a catalogue are stars.
type Selection struct {
	Select   string  `json:"select" placeholder:"auto|none" help:"Select the stars of a catalogue (default), or keep every row."`
	MinSNR   float64 `json:"min_snr" placeholder:"20" help:"Minimum signal-to-noise ratio."`
	MinFWHM  float64 `json:"min_fwhm" placeholder:"PIXELS" help:"Look for the stellar locus above this size."`
	MaxFWHM  float64 `json:"max_fwhm" placeholder:"PIXELS" help:"Look for the stellar locus below this size."`
	MaxStars int     `json:"max_stars" placeholder:"20000" help:"Maximum number of stars to select on a chip, brightest first."`
}

// SEDOptions say how to find the SEDs of stars or targets. At most one of SED,
// SpectralType, Temperature and Colour may be given.
type SEDOptions struct {
	Bandpass     string   `json:"bandpass" placeholder:"FILE" help:"Total throughput of the band, or MIN:MAX in nm for a flat one."`
	SED          string   `json:"sed" placeholder:"FILE|COLUMN" help:"A spectrum, or a column of spectra or of their file names."`
	SpectralType string   `json:"spectral_type" placeholder:"TYPE|COLUMN" help:"A spectral type such as G5V, or a column of them; needs templates."`
	Temperature  string   `json:"temperature" placeholder:"K|COLUMN" help:"A black body's temperature, or a column of them."`
	Colour       string   `json:"colour" aliases:"color" placeholder:"MAG|COLUMN|A-B" help:"A colour, a column of them, or the difference of two columns."`
	Filters      []string `json:"filters" placeholder:"A,B" help:"The two filter curves of the colour A-B."`
	MagSystem    string   `json:"mag_system" placeholder:"ab|vega" help:"The colour's zero point: ab or vega."`
	Templates    string   `json:"templates" placeholder:"DIR" help:"Directory of spectra named by spectral type. Colours follow them in place of black bodies."`
	BandpassUnit string   `json:"bandpass_unit" placeholder:"nm|angstrom|um" help:"Wavelength unit of a bandpass or filter that states none."`
	SEDUnit      string   `json:"sed_unit" placeholder:"nm|angstrom|um" help:"Wavelength unit of spectra that state none."`
	FluxUnit     string   `json:"flux_unit" placeholder:"flambda|fnu|photons" help:"Flux convention of spectra that state none."`
	// Passband, such as a model's, supplies the bandpass and the colour system where the options above do not.
	Passband *Passband `json:"-" kong:"-"`
}

// Photometry joins an external table to the stars.
type Photometry struct {
	Colours           string  `json:"colours" aliases:"colors" placeholder:"TABLE" help:"External photometry to join; the options above then name its columns."`
	Match             string  `json:"match" placeholder:"sky|id" help:"How to join it (default: by sky position if both sides have one)."`
	MatchRadiusArcsec float64 `json:"match_radius" name:"match-radius" placeholder:"1" help:"Radius of a match on the sky, in arcseconds."`
}

// Pointing replaces the angles in the input's header. Nil keeps the header's value.
type Pointing struct {
	ZenithAngleDeg      *float64 `json:"zenith_angle" name:"zenith-angle" placeholder:"DEGREES" help:"Angle between the field and the zenith, for refraction (default: from the header)."`
	ParallacticAngleDeg *float64 `json:"parallactic_angle" name:"parallactic-angle" placeholder:"DEGREES" help:"Direction to the zenith, from north through east (default: from the header)."`
}

// Given reports whether any SED was asked for.
func (o SEDOptions) Given() bool {
	return cmp.Or(o.Bandpass, o.SED, o.SpectralType, o.Temperature, o.Colour, o.Templates) != "" || len(o.Filters) > 0
}

// Resolve checks the options and fills in the defaults.
func (o Input) Resolve() (Input, error) {
	columns := map[string]string{}
	for role, name := range o.Columns {
		role = strings.ToLower(role)
		if !slices.Contains([]string{"x", "y", "ra", "dec", "id", "chip"}, role) {
			return o, fmt.Errorf("InputOptions.Columns has %q; name x, y, ra, dec, id or chip", role)
		}
		columns[role] = name
	}
	o.Columns = columns
	o.Select = strings.ToLower(cmp.Or(o.Select, SelectAuto))
	o.MinSNR = cmp.Or(o.MinSNR, 20)
	o.MaxFWHM = cmp.Or(o.MaxFWHM, math.MaxFloat32)
	o.MaxStars = cmp.Or(o.MaxStars, 20_000)
	o.Match = strings.ToLower(o.Match)
	o.MatchRadiusArcsec = cmp.Or(o.MatchRadiusArcsec, 1)
	return o, cmp.Or(
		checkChoice("InputOptions.Select", o.Select, SelectAuto, SelectNone),
		checkChoice("InputOptions.Match", o.Match, "sky", "id"),
		checkPositive("InputOptions.Stamp", o.Stamp),
		checkEpoch(o.Epoch),
		checkPositive("InputOptions.Gain", o.Gain),
		checkPositive("InputOptions.Saturation", o.Saturation),
		checkPositive("InputOptions.MinSNR", o.MinSNR),
		checkPositive("InputOptions.MinFWHM", o.MinFWHM),
		checkPositive("InputOptions.MaxFWHM", o.MaxFWHM),
		checkPositive("InputOptions.MaxStars", o.MaxStars),
		checkPositive("InputOptions.MatchRadiusArcsec", o.MatchRadiusArcsec),
		checkRange("InputOptions.ZenithAngleDeg", *cmp.Or(o.ZenithAngleDeg, new(0.0)), 0, 89),
		checkRange("InputOptions.ParallacticAngleDeg", *cmp.Or(o.ParallacticAngleDeg, new(0.0)), -360, 360),
	)
}

func checkEpoch(year float64) error {
	if year != 0 && !(year >= 1800 && year <= 2200) {
		return fmt.Errorf("InputOptions.Epoch is %g; give a year from 1800 to 2200", year)
	}
	return nil
}
