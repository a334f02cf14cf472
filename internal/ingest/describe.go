package ingest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/npy"
	"github.com/lambdarca/lrca/internal/table"
	"github.com/lambdarca/lrca/star"
	"github.com/lambdarca/lrca/wcs"
)

// Describe returns the text of lrca info on what a star file, a catalogue, an image or an array holds.
func Describe(path string) (string, error) {
	r := &reader{ctx: context.Background()}
	defer r.close()
	in, err := r.openInput(path)
	if err != nil {
		return "", err
	}
	switch in.kind {
	case stampArray:
		array, err := npy.Read[float32](in.path)
		return fmt.Sprintf("%s: a NumPy array of shape %v\n", path, array.Shape), err
	case starFile:
		err = describeStars(r, in)
	case imageFile:
		describeImages(r, in)
	default:
		err = describeTables(r, in)
	}
	return strings.Join(r.notes, "\n") + "\n", err
}

func describeStars(r *reader, in input) error {
	set, err := star.Decode(in.FITS)
	if err != nil {
		return err
	}
	r.addNote("%s: a star file of %d stars, %d of them usable, in stamps of %d×%d", in.path, len(set.Stars), set.Usable(), set.Nx, set.Ny)
	dropped, onChip := catalog.Counts{}, map[int]int{}
	for _, k := range set.Stars {
		if k.Dropped != "" {
			dropped[k.Dropped]++
		} else {
			onChip[k.Chip]++
		}
	}
	if len(dropped) > 0 {
		r.addNote("dropped: %s", dropped)
	}
	if nm := set.WavelengthNM; nm != nil {
		r.addNote("SEDs: %d wavelengths from %.6g to %.6g nm", len(nm), nm[0], nm[len(nm)-1])
	} else {
		r.addNote("SEDs: none, so a fit is achromatic")
	}
	if set.PixelScaleArcsec > 0 {
		r.addNote("pixel scale: %.4g″", set.PixelScaleArcsec)
	}
	if p := set.Pointing; p != nil {
		r.addNote("pointing: %.1f° from the zenith, parallactic angle %.1f°", p.ZenithAngleDeg, p.ParallacticAngleDeg)
	}
	for _, id := range set.ChipIDs() {
		r.addNote("chip %d: %d usable stars, %s", id, onChip[id], describeChip(set.Chip(id)))
	}
	return nil
}

func describeChip(chip star.Chip) (text string) {
	if chip.Nx > 0 {
		text += fmt.Sprintf("%d×%d pixels, ", chip.Nx, chip.Ny)
	}
	if chip.Gain > 0 {
		text += fmt.Sprintf("gain %.4g, ", chip.Gain)
	}
	if chip.Saturation > 0 {
		text += fmt.Sprintf("saturation %.6g, ", chip.Saturation)
	}
	if chip.WCS == nil {
		return text + "no WCS"
	}
	ra, dec := chip.WCS.Sky(chip.Centre())
	return text + fmt.Sprintf("%.4g″ a pixel at RA %.5f, Dec %+.5f", chip.WCS.ScaleArcsec(chip.Centre()), ra, dec)
}

func describeImages(r *reader, in input) {
	r.addNote("%s: an image file", in.path)
	for _, hdu := range in.FITS.OfKind(fits.ImageHDU) {
		facts := describeChip(r.parseChip(wcs.Inherit(hdu.Header, in.FITS.Primary()), hdu.String()))
		if len(hdu.Shape) != 2 {
			facts = fmt.Sprintf("axes %v", hdu.Shape)
		}
		if compression := hdu.Header.Text("ZCMPTYPE"); compression != "" {
			facts += ", " + compression + " tiles"
		}
		r.addNote("HDU %s: %s", strings.TrimSpace(fmt.Sprint(hdu.Index, " ", hdu.Name)), facts)
	}
}

func describeTables(r *reader, in input) error {
	if len(in.Tables) == 0 {
		r.addNote("%s: a FITS file without images or tables", in.path)
	}
	positions, _ := catalog.FindTables(in.File, r.Input) // a table without positions is described too
	for _, t := range slices.DeleteFunc(slices.Clone(in.Tables), catalog.IsLDACHeader) {
		rowCount, err := t.Len()
		r.addNote("%s: a table of %d rows, with %s", t.Name, rowCount, t.Names())
		if i := slices.IndexFunc(positions, func(p *catalog.Table) bool { return p.Table == t }); i >= 0 && err == nil {
			err = describeColumns(r, positions[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func describeColumns(r *reader, o *catalog.Table) error {
	for _, pair := range [][2]*table.Column{{o.X, o.Y}, {o.RA, o.Dec}} {
		if pair[0] != nil && pair[1] != nil && pair[0].Name != "" {
			r.addNote("  positions: %s, %s", pair[0].Name, pair[1].Name)
		}
	}
	if o.Vignet == nil {
		r.addNote("  stamps: no VIGNET, so it serves as InputOptions.Catalogs or as targets")
	} else if nx, ny, err := o.StampShape(); err == nil {
		r.addNote("  stamps: VIGNET of %d×%d", nx, ny)
	} else {
		return err
	}
	if o.Header != nil {
		r.addNote("  image: %s, sky noise %.4g", describeChip(r.parseChip(o.Header, o.Name)), findPositive(o.Header, "SEXBKDEV"))
	}
	return nil
}
