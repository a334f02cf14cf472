package options

import (
	"cmp"
	"errors"
)

// MaxPupilDiameterM rejects diameters that were given in another unit.
const MaxPupilDiameterM = 100

// Pupil names a pupil's file or describes it. The zero value means no pupil.
type Pupil struct {
	File             string  `json:"pupil" name:"pupil" placeholder:"PUPIL.fits" help:"Image of the telescope's transmitted amplitude; may be gzipped or padded."`
	DiameterM        float64 `json:"pupil_diameter" name:"pupil-diameter" placeholder:"METRES" help:"Diameter of the aperture. Without a pupil file, it describes a circular one."`
	Obscuration      float64 `json:"pupil_obscuration" name:"pupil-obscuration" placeholder:"RATIO" help:"Diameter of the central obstruction over that of the aperture."`
	Struts           int     `json:"pupil_struts" name:"pupil-struts" placeholder:"N" help:"Number of evenly spaced struts, the first along +x."`
	StrutWidthM      float64 `json:"pupil_strut_width" name:"pupil-strut-width" placeholder:"METRES" help:"Width of a strut (default: 1% of the diameter)."`
	Flip             bool    `json:"pupil_flip" name:"pupil-flip" help:"Mirror the pupil's x axis, before rotating it."`
	AngleDeg         float64 `json:"pupil_angle" name:"pupil-angle" placeholder:"DEGREES" help:"Rotate the pupil from +x towards +y."`
	PixelScaleArcsec float64 `json:"pixel_scale" name:"pixel-scale" placeholder:"ARCSEC" help:"Side of a detector pixel, in place of that in the stars' file."`
	WavelengthNM     float64 `json:"pupil_wavelength" name:"pupil-wavelength" placeholder:"NM" help:"Wavelength of stars that have no SEDs."`
}

// Given reports whether there is a pupil. A pixel scale alone is none.
func (o Pupil) Given() bool { return o != Pupil{PixelScaleArcsec: o.PixelScaleArcsec} }

// Validate reports the first option that is out of its range, or that contradicts another.
func (o Pupil) Validate() error {
	err := cmp.Or(
		checkRange("PupilOptions.DiameterM (in metres)", o.DiameterM, 0.01, MaxPupilDiameterM),
		checkRange("PupilOptions.Obscuration", o.Obscuration, 0, 0.95),
		checkRange("PupilOptions.Struts", o.Struts, 0, 64),
		checkRange("PupilOptions.StrutWidthM (in metres)", o.StrutWidthM, 0, MaxPupilDiameterM),
		checkRange("PupilOptions.AngleDeg", o.AngleDeg, -360, 360),
		checkRange("PupilOptions.PixelScaleArcsec (in arcseconds)", o.PixelScaleArcsec, 1e-4, 100),
		checkRange("PupilOptions.WavelengthNM (in nm)", o.WavelengthNM, 50, 1e6),
	)
	switch {
	case err != nil || !o.Given():
		return err
	case o.File == "" && o.DiameterM == 0:
		return errors.New("the pupil's options need a pupil: pass PupilOptions.File=FILE, or PupilOptions.DiameterM=METRES for a circular one")
	case o.File != "" && (o.Obscuration != 0 || o.Struts != 0 || o.StrutWidthM != 0):
		return errors.New("PupilOptions.Obscuration and PupilOptions.Struts describe a pupil that has no file: pass them or PupilOptions.File, not both")
	case o.StrutWidthM != 0 && o.Struts == 0:
		return errors.New("PupilOptions.StrutWidthM needs PupilOptions.Struts")
	}
	return nil
}
